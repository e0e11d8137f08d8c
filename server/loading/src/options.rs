//! Which of a master's commands are sure to hold nothing that Rondo lacks.
//!
//! Only those run on several shards at once. Any other may fail for an option or a payload of a
//! newer version, and then no later command may have run.

use crate::prelude::*;

pub(crate) fn are_all_known(command: &Command, request: &Arguments) -> bool {
    let word = |index| request.get(index).unwrap_or_default();
    let is_number = |index| matches!(word(index), [b'0'..=b'9' | b'-', ..]);
    let is_option = |name: &str| word(3).eq_ignore_ascii_case(name.as_bytes());
    match command.name {
        "set" => match request.len() {
            4 => ["KEEPTTL", "NX", "XX"].into_iter().any(is_option),
            5 => is_option("PXAT"),
            len => len == 3,
        },
        "zadd" | "xadd" => is_number(2),
        "lpop" | "rpop" | "zpopmin" | "zpopmax" | "pexpireat" => request.len() <= 3,
        // Every argument of these is data, or the table's arity leaves no room for an option.
        "del" | "unlink" | "mset" | "setnx" | "append" | "setrange" | "setbit" | "persist"
        | "incr" | "incrby" | "decr" | "decrby" | "hset" | "hmset" | "hsetnx" | "hdel"
        | "hincrby" | "lpush" | "rpush" | "lrem" | "lset" | "ltrim" | "sadd" | "srem"
        | "zincrby" | "zrem" | "zremrangebyrank" | "zremrangebyscore" | "xack" | "xdel"
        | "pfadd" | "publish" | "spublish" | "ping" => true,
        _ => false,
    }
}
