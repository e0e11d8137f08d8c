//! `LINSERT`, `LSET`, `LREM` and `LTRIM`.

use rondo_model::error::CollectionError;
use rondo_store::List;
use rondo_store::list::Element;

use super::{event, place_of, places_between, starting_end};
use crate::prelude::*;

pub fn linsert(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, limits) = (args.key(), cx.limits());
    let offset = args.choice(&[("BEFORE", 0), ("AFTER", 1)]).ok_or(Error::Syntax)?;
    let (pivot, element) = (Element::new(args.bytes()), args.bytes());
    let Some(mut list) = cx.write::<List>(key)? else {
        reply.integer(0);
        return Ok(());
    };
    match list.iter().position(|element| element == pivot) {
        Some(place) => {
            list.insert(place + offset, element, &limits);
            list.changed(event("linsert"));
            reply.integer(list.len());
        }
        None => reply.integer(-1),
    }
    Ok(())
}

pub fn lset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (limits, is_replayed) = (cx.limits(), cx.is_replayed());
    let mut list = cx.write::<List>(args.key())?.ok_or(Error::NoSuchKey)?;
    let index = args.integer()?;
    // For a listpack, Redis uses only the low 32 bits of the index but propagates all of it, so a
    // replay tries those bits too.
    let cut_place = || place_of((index as i32).into(), list.len()).filter(|_| is_replayed);
    let place =
        place_of(index, list.len()).or_else(cut_place).ok_or(CollectionError::NoSuchIndex)?;
    list.set(place, args.bytes(), &limits);
    list.changed(event("lset"));
    reply.ok();
    Ok(())
}

pub fn lrem(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    // Older servers accept and propagate the lowest integer as a count, so a replay accepts it.
    let least = if cx.is_replayed() { i64::MIN } else { -i64::MAX };
    let (key, count, limits) = (args.key(), args.integer_between(least, i64::MAX)?, cx.limits());
    let max_count = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let mut removed = 0;
    if let Some(mut list) = cx.write::<List>(key)? {
        removed = list.remove_equal(args.bytes(), starting_end(count), max_count, &limits);
        if removed > 0 {
            list.changed_by(event("lrem"), removed);
        }
    }
    reply.integer(removed);
    Ok(())
}

pub fn ltrim(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, start, stop, limits) = (args.key(), args.integer()?, args.integer()?, cx.limits());
    if let Some(mut list) = cx.write::<List>(key)? {
        let kept = places_between(start, stop, list.len());
        let removed_count = list.len() - kept.len();
        let garbage = list.keep(kept, &limits);
        list.discard(garbage);
        list.changed_by(event("ltrim"), removed_count);
    }
    reply.ok();
    Ok(())
}
