//! `KEYS`, `SCAN` and `RANDOMKEY`. They skip expired keys, and leave their removal to active
//! expiry.

use rondo_store::{CURSOR_BITS, EntryRef, Keyspace};

use super::long_scan::{LongScan, SHORT_COUNT_MAX};
use crate::common::scan;
use crate::database;
use crate::prelude::*;

/// After drawing this many expired keys, `RANDOMKEY` searches for a live one instead.
const DRAWS_MAX: usize = 100;

pub fn keys(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (pattern, mark) = (args.bytes(), reply.mark());
    let mut len = 0;
    for key in live_keys(cx).filter(|key| scan::matches(pattern, key)) {
        reply.bulk(key);
        len += 1;
    }
    reply.prepend(mark, |reply| reply.array(len));
    Ok(())
}

/// The cursor's high bits are a shard's number, and its low bits a cursor into that shard's table.
pub fn scan(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (cursor, mut options) = (scan::cursor(args)?, scan::Options::parse(args)?);
    let (key_count, is_long) = (database::key_count(cx), options.count > SHORT_COUNT_MAX);
    match key_count {
        0 => {
            scan::reply_empty(reply);
            return Ok(());
        }
        // A small database is returned in one call, as in Redis, however many shards it is spread
        // over.
        _ if key_count <= options.count => options.count = usize::MAX,
        _ => {}
    }
    if is_long && key_count > SHORT_COUNT_MAX {
        cx.walk(LongScan::new(cx, cursor, options), reply);
        return Ok(());
    }
    let is_wanted = |entry| cx.is_live(entry) && scan::has_type(entry, options.type_name);
    let mut keyspaces =
        cx.keyspaces().filter(|&(shard, _)| shard as u64 >= cursor >> CURSOR_BITS).peekable();
    options.reply(reply, cursor, |cursor, page| {
        let Some(&(shard, keyspace)) = keyspaces.peek() else { return 0 };
        let next = keyspace.scan(cursor.saturating_sub(first_cursor(shard)), |entry| {
            if is_wanted(entry) { page.visit(entry.key(), None) } else { page.skip() }
        });
        if next != 0 {
            return first_cursor(shard) + next;
        }
        keyspaces.next();
        keyspaces.peek().map_or(0, |&(shard, _)| first_cursor(shard))
    });
    Ok(())
}

pub fn first_cursor(shard: usize) -> u64 {
    (shard as u64) << CURSOR_BITS
}

pub fn randomkey(cx: &mut Keys, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (mut rng, key_count) = (cx.rng(), database::key_count(cx));
    let draws = (0..DRAWS_MAX).take_while(|_| key_count > 0).filter_map(|_| {
        let keyspace = keyspace_at(cx, rng.usize(..key_count))?;
        Some(keyspace.entry(keyspace.random(&mut rng)?))
    });
    let drawn = draws.filter(|&entry| cx.is_live(entry)).map(EntryRef::key).next();
    reply.bulk_or_null(drawn.or_else(|| live_keys(cx).next()));
    Ok(())
}

/// The keyspace that holds the key with this index, when the keys of all shards are counted in
/// order.
fn keyspace_at<'c>(cx: &'c Keys, rank: usize) -> Option<&'c Keyspace> {
    let mut end = 0;
    cx.keyspaces().map(|(_, keyspace)| keyspace).find(|keyspace| {
        end += keyspace.len();
        rank < end
    })
}

fn live_keys<'c>(cx: &'c Keys) -> impl Iterator<Item = &'c [u8]> {
    let entries = cx.keyspaces().flat_map(|(_, keyspace)| keyspace.iter());
    entries.filter(|&entry| cx.is_live(entry)).map(EntryRef::key)
}
