//! The hash commands, including those for the deadlines of fields. This file has their rows in the
//! command table, and the others their handlers.

mod change;
mod deadlines;
mod live;
mod options;
mod read;
mod write;

pub(super) use live::LiveHash;
use rondo_store::Hash;

use crate::common::rows::*;
use crate::common::sampling::random_members;
use crate::prelude::*;

const KEY_AND_FIELDS: &str = "key FIELDS numfields:int field...";

pub fn family() -> Family {
    let commands = [writes(), removals(), reads(), listings(), expiries(), lifetimes()].concat();
    Family { group: "hash", categories: Categories::HASH, commands }
}

fn writes() -> Vec<Row> {
    let write = |name, arity, handler, key_use| {
        writer(name, arity, handler, key_use).flags(Flags::DENYOOM | Flags::FAST)
    };
    vec![
        write("hset", -4, write::hset, UPDATE).about(
            "2.0.0",
            "key (field value)...",
            "Stores fields in a hash, and counts the new ones.",
        ),
        write("hmset", -4, write::hmset, UPDATE).about(
            "2.0.0",
            "key (field value)...",
            "Stores fields in a hash.",
        ),
        write("hsetnx", 4, write::hsetnx, INSERT).about(
            "2.0.0",
            "key field value",
            "Stores a field unless it exists.",
        ),
        write("hsetex", -6, write::hsetex, UPDATE).about(
            "8.0.0",
            "key [FNX|FXX] [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|\
             PXAT unix-time-milliseconds:time|KEEPTTL] FIELDS numfields:int (field value)...",
            "Stores fields with a deadline, perhaps only if all or none of them exist.",
        ),
        write("hincrby", 4, write::hincrby, READ_AND_UPDATE).about(
            "2.0.0",
            "key field increment:int",
            "Adds to the integer in a field.",
        ),
        write("hincrbyfloat", 4, write::hincrbyfloat, READ_AND_UPDATE).about(
            "2.6.0",
            "key field increment:double",
            "Adds to the number in a field.",
        ),
    ]
}

fn removals() -> Vec<Row> {
    vec![
        writer("hdel", -3, change::hdel, DELETE)
            .about("2.0.0", "key field...", "Removes fields from a hash.")
            .flags(Flags::FAST),
        writer("hgetdel", -5, change::hgetdel, READ_AND_DELETE)
            .about("8.0.0", KEY_AND_FIELDS, "Reads fields and removes them.")
            .flags(Flags::FAST),
    ]
}

fn reads() -> Vec<Row> {
    vec![
        reader("hget", 3, read::hget).flags(Flags::FAST).about(
            "2.0.0",
            "key field",
            "Reads a field.",
        ),
        reader("hmget", -3, read::hmget).flags(Flags::FAST).about(
            "2.0.0",
            "key field...",
            "Reads fields.",
        ),
        fact_reader("hlen", 2, read::hlen).about("2.0.0", "key", "Counts a hash's fields."),
        fact_reader("hexists", 3, read::hexists).about(
            "2.0.0",
            "key field",
            "Tells whether a hash has a field.",
        ),
        fact_reader("hstrlen", 3, read::hstrlen).about(
            "3.2.0",
            "key field",
            "Counts the bytes of a field's value.",
        ),
    ]
}

fn listings() -> Vec<Row> {
    let whole = |name, handler, summary| {
        reader(name, 2, handler)
            .about("2.0.0", "key", summary)
            .tips("nondeterministic_output_order")
    };
    vec![
        whole("hgetall", read::hgetall, "Reads all fields of a hash with their values.")
            .cost(Cost::LargeRead),
        whole("hkeys", read::hkeys, "Reads the names of all fields of a hash.")
            .cost(Cost::LargeRead),
        whole("hvals", read::hvals, "Reads the values of all fields of a hash.")
            .cost(Cost::LargeRead),
        reader("hrandfield", -2, random_members::<Hash>)
            .about("6.2.0", "key [count:int [WITHVALUES]]", "Reads random fields of a hash.")
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
        reader("hscan", -3, read::hscan)
            .about(
                "2.8.0",
                "key cursor:int [MATCH pattern:pattern] [COUNT count:int] [NOVALUES]",
                "Reads the fields of a hash, some at a time.",
            )
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
    ]
}

fn expiries() -> Vec<Row> {
    let expire = |name, handler, syntax, summary| {
        writer(name, -6, handler, UPDATE).about("7.4.0", syntax, summary).flags(Flags::FAST)
    };
    vec![
        expire(
            "hexpire",
            deadlines::hexpire,
            "key seconds:int [NX|XX|GT|LT] FIELDS numfields:int field...",
            "Makes fields expire after some seconds.",
        ),
        expire(
            "hpexpire",
            deadlines::hpexpire,
            "key milliseconds:int [NX|XX|GT|LT] FIELDS numfields:int field...",
            "Makes fields expire after some milliseconds.",
        ),
        expire(
            "hexpireat",
            deadlines::hexpireat,
            "key unix-time-seconds:time [NX|XX|GT|LT] FIELDS numfields:int field...",
            "Makes fields expire at a Unix time in seconds.",
        ),
        expire(
            "hpexpireat",
            deadlines::hpexpireat,
            "key unix-time-milliseconds:time [NX|XX|GT|LT] FIELDS numfields:int field...",
            "Makes fields expire at a Unix time in milliseconds.",
        ),
        writer("hpersist", -5, deadlines::hpersist, UPDATE)
            .about("7.4.0", KEY_AND_FIELDS, "Clears the deadlines of fields.")
            .flags(Flags::FAST),
        writer("hgetex", -5, change::hgetex, READ_AND_UPDATE)
            .about(
                "8.0.0",
                "key [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|\
                 PXAT unix-time-milliseconds:time|PERSIST] FIELDS numfields:int field...",
                "Reads fields, and sets or clears their deadlines.",
            )
            .flags(Flags::FAST),
    ]
}

fn lifetimes() -> Vec<Row> {
    let read = |name, handler, summary| {
        reader(name, -5, handler).about("7.4.0", KEY_AND_FIELDS, summary).flags(Flags::FAST)
    };
    vec![
        read("httl", deadlines::httl, "Tells the seconds that fields have left.")
            .tips("nondeterministic_output"),
        read("hpttl", deadlines::hpttl, "Tells the milliseconds that fields have left.")
            .tips("nondeterministic_output"),
        read("hexpiretime", deadlines::hexpiretime, "Tells fields' deadlines in Unix seconds."),
        read(
            "hpexpiretime",
            deadlines::hpexpiretime,
            "Tells fields' deadlines in Unix milliseconds.",
        ),
    ]
}

const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::HASH, name)
}
