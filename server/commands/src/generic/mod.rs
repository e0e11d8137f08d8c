//! The commands that work on a key of any type, such as `DEL`, `EXPIRE`, `RENAME` and `SCAN`.

mod expire;
mod inspect;
mod listing;
mod long_scan;
mod transfer;
mod unlink_match;

pub(super) use expire::Conditions;
use rondo_shard::keys::FreeReason;

use crate::common::deadline::Unit;
use crate::common::rows::*;
use crate::prelude::*;

pub fn family() -> Family {
    let commands = [counting(), transfers(), deadlines(), inspections(), listings()].concat();
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}

fn counting() -> Vec<Row> {
    let removes = KeyFlags::RM | KeyFlags::DELETE;
    let row = |name, handler, flags| {
        Row::new(name, -2, handler)
            .keys(KeySpec::from(1, flags))
            .route(Route::Split { stride: 1, merge: Merge::Sum })
            .tips("request_policy:multi_shard response_policy:agg_sum")
    };
    vec![
        row("del", del, removes)
            .about("1.0.0", "key...", "Removes keys.")
            .flags(Flags::WRITE)
            .cost(Cost::Bounded),
        row("unlink", unlink, removes)
            .about("4.0.0", "key...", "Removes keys, and frees them in the background.")
            .flags(Flags::WRITE | Flags::FAST),
        row("exists", exists, KeyFlags::RO)
            .about("1.0.0", "key...", "Counts the keys that exist.")
            .flags(Flags::READONLY | Flags::FAST),
        row("touch", touch, KeyFlags::RO)
            .about("3.2.1", "key...", "Marks keys as just used.")
            .flags(Flags::READONLY | Flags::FAST),
    ]
}

fn transfers() -> Vec<Row> {
    let source = KeySpec::at(1, READ_AND_DELETE);
    let destination = KeySpec::at(2, OVERWRITE);
    vec![
        Row::new("rename", 3, transfer::rename)
            .about("1.0.0", "key newkey:key", "Gives a key a new name.")
            .flags(Flags::WRITE)
            .keys(source)
            .keys(destination)
            .cost(Cost::Bounded),
        Row::new("renamenx", 3, transfer::renamenx)
            .about("1.0.0", "key newkey:key", "Gives a key a new name, if that is free.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(source)
            .keys(KeySpec::at(2, KeyFlags::OW | KeyFlags::INSERT)),
        writer("move", 3, transfer::move_key, READ_AND_UPDATE)
            .about("1.0.0", "key db:int", "Moves a key to another database.")
            .flags(Flags::FAST),
        writer("copy", -3, transfer::copy, READ)
            .about("6.2.0", "source:key destination:key [DB db:int] [REPLACE]", "Copies a key.")
            .flags(Flags::DENYOOM)
            .keys(destination)
            .cost(Cost::Bounded),
    ]
}

fn deadlines() -> Vec<Row> {
    let sets = |name, arity, handler| writer(name, arity, handler, UPDATE).flags(Flags::FAST);
    let reads = |name, handler| reader(name, 2, handler).flags(Flags::FAST);
    use Unit::*;
    use expire::{read, set};
    vec![
        sets("expire", -3, |cx, args, reply| set(cx, args, reply, Seconds)).about(
            "1.0.0",
            "key seconds:int [NX|XX|GT|LT] [JITTER jitter-ms:int]",
            "Makes a key expire in some seconds.",
        ),
        sets("pexpire", -3, |cx, args, reply| set(cx, args, reply, Milliseconds)).about(
            "2.6.0",
            "key milliseconds:int [NX|XX|GT|LT] [JITTER jitter-ms:int]",
            "Makes a key expire in some milliseconds.",
        ),
        sets("expireat", -3, |cx, args, reply| set(cx, args, reply, UnixSeconds)).about(
            "1.2.0",
            "key unix-seconds:time [NX|XX|GT|LT] [JITTER jitter-ms:int]",
            "Makes a key expire at a Unix time in seconds.",
        ),
        sets("pexpireat", -3, |cx, args, reply| set(cx, args, reply, UnixMilliseconds)).about(
            "2.6.0",
            "key unix-milliseconds:time [NX|XX|GT|LT] [JITTER jitter-ms:int]",
            "Makes a key expire at a Unix time in milliseconds.",
        ),
        sets("persist", 2, expire::persist).about("2.2.0", "key", "Clears a key's deadline."),
        reads("ttl", |cx, args, reply| read(cx, args, reply, Seconds))
            .about("1.0.0", "key", "Gives the seconds that a key has left.")
            .tips("nondeterministic_output"),
        reads("pttl", |cx, args, reply| read(cx, args, reply, Milliseconds))
            .about("2.6.0", "key", "Gives the milliseconds that a key has left.")
            .tips("nondeterministic_output"),
        reads("expiretime", |cx, args, reply| read(cx, args, reply, UnixSeconds)).about(
            "7.0.0",
            "key",
            "Gives a key's deadline in Unix seconds.",
        ),
        reads("pexpiretime", |cx, args, reply| read(cx, args, reply, UnixMilliseconds)).about(
            "7.0.0",
            "key",
            "Gives a key's deadline in Unix milliseconds.",
        ),
    ]
}

fn inspections() -> Vec<Row> {
    let object = |name, handler, summary| {
        Row::new(name, 3, handler)
            .about("2.2.3", "key", summary)
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, KeyFlags::RO))
            .tips("nondeterministic_output")
    };
    vec![
        fact_reader("type", 2, inspect::type_name).about(
            "1.0.0",
            "key",
            "Names the type of a key's value.",
        ),
        Row::container("object", "2.2.3", "Inspects how a value is kept."),
        object("object|encoding", inspect::encoding, "Names the form in which a value is kept.")
            .cost(Cost::Bounded),
        object("object|freq", inspect::freq, "Gives a key's logarithmic count of uses.")
            .since("4.0.0")
            .cost(Cost::Bounded),
        object("object|idletime", inspect::idletime, "Gives the seconds since a key's last use.")
            .cost(Cost::Bounded),
        object("object|refcount", inspect::refcount, "Counts the keys that hold a value: one.")
            .cost(Cost::Bounded),
    ]
}

fn listings() -> Vec<Row> {
    vec![
        Row::new("keys", 2, listing::keys)
            .about("1.0.0", "pattern:pattern", "Lists all keys that match a pattern.")
            .flags(Flags::READONLY)
            .categories(Categories::DANGEROUS)
            .route(Route::AllShards)
            .tips("request_policy:all_shards nondeterministic_output_order")
            .cost(Cost::Listing),
        Row::new("scan", -2, listing::scan)
            .about(
                "2.8.0",
                "cursor:int [MATCH pattern:pattern] [COUNT count:int] [TYPE type]",
                "Lists keys, a few at a time.",
            )
            .flags(Flags::READONLY)
            .route(Route::Cursor(listing::shard_of_cursor, long_scan::inspect))
            .tips("nondeterministic_output request_policy:special response_policy:special")
            .cost(Cost::Sliced),
        Row::new("unlink.match", 2, unlink_match::unlink_match)
            .about("8.0.0", "pattern:pattern", "Removes the keys that match, while others go on.")
            .flags(Flags::WRITE | Flags::SESSION)
            .categories(Categories::DANGEROUS)
            .route(Route::AllShards)
            .tips("request_policy:all_shards response_policy:agg_sum")
            .cost(Cost::Sliced),
        Row::new("randomkey", 1, listing::randomkey)
            .about("1.0.0", "", "Picks any key.")
            .flags(Flags::READONLY)
            .route(Route::AllShards)
            .tips("request_policy:all_shards response_policy:special nondeterministic_output")
            .cost(Cost::InPlace),
    ]
}

fn del(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count_keys(cx, args, reply, |cx, key| cx.remove(key, FreeReason::Del))
}

fn unlink(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count_keys(cx, args, reply, |cx, key| cx.remove(key, FreeReason::Unlink))
}

fn exists(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count_keys(cx, args, reply, |cx, key| cx.peek(key).is_some())
}

fn touch(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count_keys(cx, args, reply, |cx, key| cx.touch_key(key))
}

fn count_keys(
    cx: &mut Keys,
    args: &mut Args,
    reply: &mut Reply,
    act: impl Fn(&mut Keys, &[u8]) -> bool,
) -> Result<()> {
    let keys = args.rest();
    cx.prefetch(keys.clone());
    reply.integer(keys.filter(|key| act(cx, key)).count());
    Ok(())
}
