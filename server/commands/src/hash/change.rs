//! Removing fields or changing their deadlines, and the commands that read them on the way.

use rondo_resp::Arguments;
use rondo_shard::keys::{Edit, typed};
use rondo_store::Hash;
use rondo_store::hash::Field;
use smallvec::SmallVec;

use super::event;
use super::options::{FieldOptions, only_fields};
use crate::common::deadline::has_passed;
use crate::prelude::*;

/// What a command does to fields that exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Remove,
    /// A removal by a deadline that has already passed.
    ExpireNow,
    ExpireAt(u64),
    Persist,
    /// `HPERSIST`, which the `save` rules see as one change however many fields it has.
    PersistAsOne,
}

impl Change {
    pub fn for_deadline(cx: &Keys, deadline_ms: u64) -> Change {
        if has_passed(cx, deadline_ms) { Change::ExpireNow } else { Change::ExpireAt(deadline_ms) }
    }

    /// Calls `admit` for each name, with `None` for a missing field, and changes the fields it
    /// accepts.
    pub fn apply_to_key(
        self,
        cx: &mut Keys,
        key: &[u8],
        names: Arguments,
        mut admit: impl FnMut(Option<Field>) -> bool,
    ) -> Result<()> {
        match cx.write::<Hash>(key)? {
            Some(mut hash) => {
                hash.expire_fields(names.clone());
                let changed = self.apply(&mut hash, names, admit);
                let count = if self == Change::PersistAsOne { 1 } else { changed.len() };
                self.report(&mut hash, key, &changed, count);
            }
            None => names.for_each(|_| _ = admit(None)),
        }
        Ok(())
    }

    /// Changes fields that the command has just stored. The `save` rules have counted those
    /// already.
    pub fn apply_to_stored<'n>(
        self,
        hash: &mut Edit<Hash>,
        key: &[u8],
        names: impl Iterator<Item = &'n [u8]>,
    ) {
        let changed = self.apply(hash, names, |_| true);
        self.report(hash, key, &changed, 0);
    }

    /// Returns the names of the fields that have changed.
    fn apply<'n>(
        self,
        hash: &mut Edit<Hash>,
        names: impl Iterator<Item = &'n [u8]>,
        mut admit: impl FnMut(Option<Field>) -> bool,
    ) -> SmallVec<[&'n [u8]; 16]> {
        if matches!(self, Change::ExpireNow | Change::ExpireAt(_)) {
            hash.reserve_deadlines();
        }
        let mut changed = SmallVec::new();
        for name in names {
            let field = hash.get(name);
            if !admit(field) || field.is_none() {
                continue;
            }
            match self {
                Change::Remove | Change::ExpireNow => _ = hash.remove(name),
                Change::ExpireAt(deadline_ms) => hash.set_deadline(name, Some(deadline_ms)),
                Change::Persist | Change::PersistAsOne => hash.set_deadline(name, None),
            }
            changed.push(name);
        }
        changed
    }

    fn report(self, hash: &mut Edit<Hash>, key: &[u8], names: &[&[u8]], change_count: usize) {
        if names.is_empty() {
            return;
        }
        let (event_name, command) = match self {
            Change::Remove | Change::ExpireNow => ("hdel", "HDEL"),
            Change::ExpireAt(_) => ("hexpire", "HPEXPIREAT"),
            Change::Persist | Change::PersistAsOne => ("hpersist", "HPERSIST"),
        };
        if self == Change::ExpireNow {
            hash.stats().expired_subkeys += names.len() as u64;
        }
        hash.changed_subkeys(event(event_name), change_count, names.iter().copied());
        hash.effect(|effect| {
            effect.arg(command).arg(key);
            if let Change::ExpireAt(deadline_ms) = self {
                effect.integer(deadline_ms);
            }
            if command != "HDEL" {
                effect.arg("FIELDS").integer(names.len());
            }
            effect.args(names);
        });
    }
}

pub fn hdel(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, mut removed) = (args.key(), SmallVec::<[_; 16]>::new());
    if let Some(mut hash) = cx.write::<Hash>(key)? {
        hash.expire_fields(args.clone().rest());
        removed.extend(args.rest().filter(|name| hash.remove(name)));
        Change::Remove.report(&mut hash, key, &removed, removed.len());
    }
    reply.integer(removed.len());
    Ok(())
}

pub fn hgetdel(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = hash_key(cx, args)?;
    let names = only_fields(args)?;
    reply.array(names.len());
    Change::Remove.apply_to_key(cx, key, names, |field| {
        reply.bulk_or_null(field.map(|field| field.value));
        true
    })
}

pub fn hgetex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = hash_key(cx, args)?;
    let FieldOptions { deadline_ms, has_alternative: persists, fields, .. } =
        FieldOptions::parse_get(cx, args)?;
    let change = deadline_ms.map_or(Change::Persist, |at_ms| Change::for_deadline(cx, at_ms));
    // `HGETEX PERSIST` changes the encoding to `listpackex` in Redis, although `HPERSIST` does not.
    if persists && let Some(mut hash) = cx.write::<Hash>(key)? {
        hash.reserve_deadlines();
    }
    reply.array(fields.len());
    change.apply_to_key(cx, key, fields, |field| {
        reply.bulk_or_null(field.map(|field| field.value));
        deadline_ms.is_some() || persists && field.is_some_and(|field| field.deadline_ms.is_some())
    })
}

/// Reads the key and checks its type, since Redis reports `WRONGTYPE` before any bad argument here.
pub fn hash_key<'a>(cx: &mut Keys, args: &mut Args<'a>) -> Result<&'a [u8]> {
    let key = args.key();
    cx.existing(key).map(typed::<Hash>).transpose()?;
    Ok(key)
}
