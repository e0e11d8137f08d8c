//! `RENAME`, `MOVE` and `COPY`, which take a value and its deadline to another key or database.

use rondo_model::error::{ClusterError, GenericError};
use rondo_shard::keys::Detached;

use crate::database;
use crate::prelude::*;

const RENAME_FROM: Event = Event::new(EventClasses::GENERIC, "rename_from");
const RENAME_TO: Event = Event::new(EventClasses::GENERIC, "rename_to");
const MOVE_FROM: Event = Event::new(EventClasses::GENERIC, "move_from");
const MOVE_TO: Event = Event::new(EventClasses::GENERIC, "move_to");
const COPY_TO: Event = Event::new(EventClasses::GENERIC, "copy_to");

pub fn rename(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (source, destination) = (args.key(), args.key());
    cx.existing(source).ok_or(Error::NoSuchKey)?;
    if source != destination {
        rename_key(cx, source, destination);
    }
    reply.ok();
    Ok(())
}

pub fn renamenx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (source, destination) = (args.key(), args.key());
    cx.existing(source).ok_or(Error::NoSuchKey)?;
    let is_free = cx.existing(destination).is_none();
    if is_free {
        rename_key(cx, source, destination);
    }
    reply.integer(is_free);
    Ok(())
}

fn rename_key(cx: &mut Keys, source: &[u8], destination: &[u8]) {
    if let Some(value) = cx.detach(source) {
        cx.attach(destination, value, |cx| {
            cx.notify(source, RENAME_FROM);
            cx.notify(destination, RENAME_TO);
        });
    }
}

pub fn move_key(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.settings().forbid_in_cluster(ClusterError::NotAllowed("MOVE"))?;
    let (key, db) = (args.key(), database::number(cx, args)?);
    if db == cx.db() {
        return Err(GenericError::SameObject.into());
    }
    let may_move = cx.existing(key).is_some() && within(cx, db, |cx| cx.existing(key).is_none());
    if may_move && let Some(value) = cx.detach(key) {
        let source_db = cx.db();
        within(cx, db, |cx| {
            cx.attach(key, value, |cx| {
                within(cx, source_db, |cx| cx.notify(key, MOVE_FROM));
                cx.notify(key, MOVE_TO);
            });
        });
    }
    reply.integer(may_move);
    Ok(())
}

pub fn copy(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (source, destination) = (args.key(), args.key());
    let (mut db, mut replaces) = (cx.db(), false);
    while !args.is_empty() {
        if args.flag("REPLACE") {
            replaces = true;
        } else if args.flag("DB") {
            db = database::number(cx, args)?;
        } else {
            return Err(Error::Syntax);
        }
    }
    if (db, destination) == (cx.db(), source) {
        return Err(GenericError::SameObject.into());
    }
    let may_copy = cx.lookup(source).is_some()
        && (replaces || within(cx, db, |cx| cx.existing(destination).is_none()));
    if may_copy && let Some(value) = cx.existing(source).map(Detached::copy_of) {
        within(cx, db, |cx| cx.attach(destination, value, |cx| cx.notify(destination, COPY_TO)));
    }
    reply.integer(may_copy);
    Ok(())
}

fn within<T>(cx: &mut Keys, db: usize, act: impl FnOnce(&mut Keys) -> T) -> T {
    let own_db = cx.db();
    cx.select(db);
    let result = act(cx);
    cx.select(own_db);
    result
}
