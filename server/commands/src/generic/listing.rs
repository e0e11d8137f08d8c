//! `KEYS`, `SCAN` and `RANDOMKEY`. They skip expired keys, and leave their removal to active
//! expiry.

use rondo_resp::{Output, Protocol, glob};
use rondo_store::{CURSOR_BITS, EntryRef, Keyspace};

use super::long_scan::{LongScan, SHORT_COUNT_MAX};
use crate::common::scan;
use crate::database;
use crate::prelude::*;

/// After drawing this many expired keys, `RANDOMKEY` searches for a live one instead.
const DRAWS_MAX: usize = 100;

pub fn keys(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (pattern, mark) = (args.bytes(), reply.mark());
    cx.budget().spend(database::key_count(cx).saturating_mul(work::LOOKUP_NS + pattern.len()))?;
    let mut len = 0;
    for key in live_keys(cx).filter(|key| glob::matches_name(pattern, key)) {
        reply.bulk(key);
        len += 1;
    }
    reply.prepend(mark, |reply| reply.array(len));
    Ok(())
}

/// The shard that `SCAN` goes on with. A scan starts on all shards, so that a small database is
/// returned in one call, as in Redis, however many shards it is spread over.
pub fn shard_of_cursor(text: &[u8]) -> Option<usize> {
    match scan::parse_cursor(text) {
        Some(0) => None,
        cursor => Some((cursor.unwrap_or(0) >> CURSOR_BITS) as usize),
    }
}

/// The cursor's high bits are a shard's number, and its low bits a cursor into that shard's table.
pub fn scan(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (cursor, options) = (scan::cursor(args)?, scan::Options::parse(args)?);
    if cx.is_gathered() {
        start_scan(cx, options, reply);
    } else if options.count.min(database::key_count(cx)) > SHORT_COUNT_MAX {
        cx.walk(LongScan::new(cx, cursor, options), reply);
    } else {
        let mark = reply.mark();
        let (cursor, len) = scan_held_shards(cx, cursor, options, reply);
        reply.prepend(mark, |reply| scan::reply_head(reply, cursor, len));
    }
    Ok(())
}

/// The first page of one shard's keys.
struct FirstPage {
    keys: Output,
    len: usize,
    next_cursor: u64,
    key_count: usize,
}

/// Joins the first pages of the shards for as long as each is all of its shard, up to the count.
fn start_scan(cx: &Keys, options: scan::Options, reply: &mut Reply) {
    let mut keys = Output::default();
    let (next_cursor, len) =
        scan_held_shards(cx, 0, options, &mut Reply::new(&mut keys, Protocol::Resp2));
    let key_count = database::key_count(cx);
    let Some(pages) = cx.gather(FirstPage { keys, len, next_cursor, key_count }) else { return };
    let (mark, mut cursor, mut len, mut key_count) = (reply.mark(), 0, 0, 0);
    for (shard, page) in pages.iter().enumerate() {
        if cursor != first_cursor(shard) || key_count >= options.count && page.key_count > 0 {
            break;
        }
        reply.output().push_all(&page.keys);
        (cursor, len, key_count) = (page.next_cursor, len + page.len, key_count + page.key_count);
    }
    reply.prepend(mark, |reply| scan::reply_head(reply, cursor, len));
}

/// Writes the keys of one page, and returns the next cursor and their number.
fn scan_held_shards(
    cx: &Keys,
    cursor: u64,
    mut options: scan::Options,
    reply: &mut Reply,
) -> (u64, usize) {
    // Few keys are returned at once, however sparse their table is.
    if database::key_count(cx) <= options.count {
        options.count = usize::MAX;
    }
    let is_wanted = |entry| cx.is_listed(entry) && scan::has_type(entry, options.type_name);
    let is_ahead = |&(shard, keyspace): &(usize, &Keyspace)| {
        shard as u64 >= cursor >> CURSOR_BITS && !keyspace.is_empty()
    };
    let mut keyspaces = cx.keyspaces().filter(is_ahead).peekable();
    let (cursor, len) = options.elements(reply, cursor, |cursor, page| {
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
    let next_shard = cx.held().iter().last().map_or(0, |last| (last + 1) % cx.shard_count());
    (if cursor == 0 { first_cursor(next_shard) } else { cursor }, len)
}

pub fn first_cursor(shard: usize) -> u64 {
    (shard as u64) << CURSOR_BITS
}

pub fn randomkey(cx: &mut Keys, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (mut rng, key_count) = (cx.rng(), database::key_count(cx));
    if key_count == cx.hidden_key_count() {
        reply.null();
        return Ok(());
    }
    let draws = (0..DRAWS_MAX).take_while(|_| key_count > 0).filter_map(|_| {
        let keyspace = keyspace_at(cx, rng.usize(..key_count))?;
        Some(keyspace.entry(keyspace.random(&mut rng)?))
    });
    let drawn = draws.filter(|&entry| cx.is_listed(entry)).map(EntryRef::key).next();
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
    entries.filter(|&entry| cx.is_listed(entry)).map(EntryRef::key)
}
