//! The string commands. This file has their rows in the command table, and the others their
//! handlers.

mod comparison;
mod get;
mod increx;
mod lcs;
mod number;
mod options;
mod range;
mod set;

pub use options::{Options, OptionsOf};
pub use range::Span;
use rondo_model::command::Find;
pub use set::{SET, store_until};

use crate::common::deadline::Unit;
use crate::common::rows::*;
use crate::prelude::*;

pub fn family() -> Family {
    let commands = [reads(), stores(), edits()].concat();
    Family { group: "string", categories: Categories::STRING, commands }
}

fn reads() -> Vec<Row> {
    vec![
        reader("get", 2, get::get).about("1.0.0", "key", "Reads a string.").flags(Flags::FAST),
        reader("digest", 2, comparison::digest)
            .about("8.4.0", "key", "Gives the XXH3 hash of a string, in hexadecimal.")
            .flags(Flags::FAST)
            .cost(Cost::LargeRead),
        reader("getrange", 4, range::getrange)
            .about("2.4.0", "key start:int end:int", "Reads part of a string.")
            .cost(Cost::Bounded),
        reader("substr", 4, range::getrange)
            .about("1.0.0", "key start:int end:int", "The old name of GETRANGE.")
            .cost(Cost::Bounded),
        fact_reader("strlen", 2, range::strlen).about(
            "2.2.0",
            "key",
            "Counts the bytes of a string.",
        ),
        Row::new("mget", -2, get::mget)
            .about("1.0.0", "key...", "Reads several strings at once.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::from(1, READ))
            .route(Route::Split { stride: 1, merge: Merge::Strings })
            .tips("request_policy:multi_shard"),
        Row::new("lcs", -3, lcs::lcs)
            .about(
                "7.0.0",
                "key1:key key2:key [LEN] [IDX] [MINMATCHLEN length:int] [WITHMATCHLEN]",
                "Finds the longest common subsequence of two strings.",
            )
            .flags(Flags::READONLY)
            .keys(KeySpec::range(1, 1, 1, READ))
            .cost(Cost::LargeRead),
    ]
}

fn stores() -> Vec<Row> {
    let inserts = KeyFlags::OW | KeyFlags::INSERT;
    let row =
        |name, arity, handler| Row::new(name, arity, handler).flags(Flags::WRITE | Flags::DENYOOM);
    let to_all_shards = "request_policy:multi_shard response_policy:all_succeeded";
    vec![
        row("set", -3, set::set)
            .about(
                "1.0.0",
                "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] \
                 [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time\
                 |PXAT unix-milliseconds:time|KEEPTTL] [JITTER jitter-ms:int]",
                "Stores a string.",
            )
            .flags(Flags::BRIEF)
            .keys(KeySpec::at(1, READ_AND_UPDATE | KeyFlags::VARIABLE_FLAGS))
            .key_use(set_key_use)
            .takes_chunks(),
        row("setnx", 3, set::setnx)
            .about("1.0.0", "key value", "Stores a string if the key is missing.")
            .flags(Flags::FAST)
            .keys(KeySpec::at(1, inserts)),
        row("setex", 4, |cx, args, reply| set::setex(cx, args, reply, Unit::Seconds))
            .about("2.0.0", "key seconds:int value", "Stores a string for some seconds.")
            .takes_chunks()
            .flags(Flags::BRIEF)
            .keys(KeySpec::at(1, OVERWRITE)),
        row("psetex", 4, |cx, args, reply| set::setex(cx, args, reply, Unit::Milliseconds))
            .about("2.6.0", "key milliseconds:int value", "Stores a string for some milliseconds.")
            .takes_chunks()
            .flags(Flags::BRIEF)
            .keys(KeySpec::at(1, OVERWRITE)),
        row("getset", 3, set::getset)
            .about("1.0.0", "key value", "Stores a string and gives the old one.")
            .flags(Flags::FAST)
            .keys(KeySpec::at(1, READ_AND_UPDATE)),
        row("mset", -3, set::mset)
            .about("1.0.1", "(key value)...", "Stores several strings at once.")
            .keys(KeySpec::range(1, -1, 2, OVERWRITE))
            .route(Route::Split { stride: 2, merge: Merge::First })
            .tips(to_all_shards)
            .cost(Cost::Bounded),
        row("msetnx", -3, set::msetnx)
            .about("1.0.1", "(key value)...", "Stores several strings if all keys are missing.")
            .keys(KeySpec::range(1, -1, 2, inserts))
            .cost(Cost::Bounded),
        row("msetex", -4, set::msetex)
            .about(
                "8.4.0",
                "numkeys:int (key value)... [NX|XX] [EX seconds:int|PX milliseconds:int\
                 |EXAT unix-seconds:time|PXAT unix-milliseconds:time|KEEPTTL]",
                "Stores several strings with one condition and one deadline.",
            )
            .keys(KeySpec { find: Find::Counted { step: 2 }, ..KeySpec::counted(1, OVERWRITE) })
            .tips(to_all_shards)
            .cost(Cost::Bounded),
    ]
}

fn edits() -> Vec<Row> {
    let counter = |name, arity, handler| {
        writer(name, arity, handler, READ_AND_UPDATE).flags(Flags::DENYOOM | Flags::FAST)
    };
    vec![
        counter("incr", 2, number::incr).about("1.0.0", "key", "Adds one to an integer."),
        counter("decr", 2, number::decr).about("1.0.0", "key", "Takes one from an integer."),
        counter("incrby", 3, number::incrby).about(
            "1.0.0",
            "key increment:int",
            "Adds to an integer.",
        ),
        counter("decrby", 3, number::decrby).about(
            "1.0.0",
            "key decrement:int",
            "Takes from an integer.",
        ),
        counter("incrbyfloat", 3, number::incrbyfloat).about(
            "2.6.0",
            "key increment:double",
            "Adds to a floating-point number.",
        ),
        counter("increx", -2, increx::increx).about(
            "8.8.0",
            "key [BYFLOAT increment:double|BYINT increment:int] [SATURATE] [LBOUND bound:double] \
             [UBOUND bound:double] [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time\
             |PXAT unix-milliseconds:time|PERSIST] [ENX]",
            "Adds to a number within bounds, and changes its deadline.",
        ),
        writer("append", 3, range::append, INSERT)
            .about("2.0.0", "key value", "Adds bytes to the end of a string.")
            .flags(Flags::DENYOOM | Flags::FAST),
        writer("setrange", 4, range::setrange, UPDATE)
            .about("2.2.0", "key offset:int value", "Overwrites part of a string.")
            .flags(Flags::DENYOOM)
            .cost(Cost::Bounded),
        writer("getex", -2, get::getex, READ_AND_UPDATE)
            .about(
                "6.2.0",
                "key [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time\
                 |PXAT unix-milliseconds:time|PERSIST] [JITTER jitter-ms:int]",
                "Reads a string and changes its deadline.",
            )
            .flags(Flags::FAST),
        writer("getdel", 2, get::getdel, READ_AND_DELETE)
            .about("6.2.0", "key", "Reads a string and removes it.")
            .flags(Flags::FAST),
        writer("delifeq", 3, comparison::delifeq, DELETE)
            .about("9.0.0", "key value", "Removes a key if it holds this string.")
            .flags(Flags::FAST),
        writer("delex", -2, comparison::delex, DELETE | KeyFlags::VARIABLE_FLAGS)
            .key_use(|request| {
                KeyFlags::DELETE | if request.len() > 2 { KeyFlags::RW } else { KeyFlags::RM }
            })
            .about(
                "8.4.0",
                "key [IFEQ value|IFNE value|IFDEQ digest|IFDNE digest]",
                "Removes a key if its string passes a comparison.",
            )
            .flags(Flags::FAST),
    ]
}

/// The key flags of one `SET`, which reads the old value only with `GET` or a comparison.
fn set_key_use(request: rondo_resp::Arguments) -> KeyFlags {
    let has = |words: &[&str]| {
        let mut options = request.clone().skip(3);
        options.any(|option| words.iter().any(|word| option.eq_ignore_ascii_case(word.as_bytes())))
    };
    if has(&["get"]) {
        READ_AND_UPDATE
    } else if has(&["ifeq", "ifne", "ifdeq", "ifdne"]) {
        UPDATE
    } else {
        OVERWRITE
    }
}
