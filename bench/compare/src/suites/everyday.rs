//! The commands that applications send all day, of every type.
//!
//! Pinned, for each CPU second, with 64 connections at depth 16, 50,000 users and 0.2 seconds a
//! run.

use super::*;

/// How many users there are, each with a session, a feed, a score and so on.
const USERS: u64 = 50_000;
const RUN_SECONDS: f64 = 0.2;

struct Purpose {
    name: &'static str,
    /// Each of these runs once for every user.
    fill: &'static [&'static str],
    /// The names and templates of its rows. None lets its data grow or shrink by much.
    operations: &'static [(&'static str, &'static str)],
}

#[rustfmt::skip]
const PURPOSES: [Purpose; 7] = [
    Purpose {
        name: "session",
        fill: &[
            "HSET session:__index__ user __index__ name __value__ token __value__ seen 0 views 0",
            "SET token:__index__ __value__ EX 3600",
        ],
        operations: &[
            ("HGETALL", "HGETALL session:__index__"),
            ("HGET", "HGET session:__index__ token => __value__"),
            ("HMGET", "HMGET session:__index__ user name seen"),
            ("HSET, EXPIRE", "HSET session:__index__ seen __random__ => 0 ; EXPIRE session:__index__ 3600 => 1"),
            ("HINCRBY", "HINCRBY session:__index__ views 1"),
            ("GETEX", "GETEX token:__index__ EX 3600 => __value__"),
            ("EXISTS, TTL", "EXISTS token:__index__ => 1 ; TTL token:__index__"),
        ],
    },
    Purpose {
        name: "rate limit",
        fill: &["INCR hits:__index__"],
        operations: &[
            ("INCR, EXPIRE", "INCR hits:__index__ ; EXPIRE hits:__index__ 60 NX"),
            ("sliding window", "ZREMRANGEBYSCORE window:__index__ 0 __random__ ; \
                ZADD window:__index__ __random__ __random__ ; ZCARD window:__index__ ; PEXPIRE window:__index__ 60000"),
        ],
    },
    Purpose {
        name: "lock",
        fill: &[],
        operations: &[
            ("SET NX, DEL", "SET lock:__connection__:__index__ __value__ NX PX 30000 => OK ; \
                DEL lock:__connection__:__index__ => 1"),
        ],
    },
    Purpose {
        name: "feed",
        fill: &["RPUSH feed:__index__ __value__ __value__ __value__ __value__ __value__"; 4],
        operations: &[
            ("LPUSH, LTRIM", "LPUSH feed:__index__ __value__ ; LTRIM feed:__index__ 0 19 => OK"),
            ("LRANGE", "LRANGE feed:__index__ 0 9"),
            ("RPUSH, LPOP", "RPUSH feed:__index__ __value__ ; LPOP feed:__index__ => __value__"),
        ],
    },
    Purpose {
        name: "leaderboard",
        fill: &["ZADD board __random__ user:__index__"],
        operations: &[
            ("ZINCRBY", "ZINCRBY board 25 user:__index__"),
            ("ZADD", "ZADD board __random__ user:__index__ => 0"),
            ("ZSCORE", "ZSCORE board user:__index__"),
            ("ZREVRANK", "ZREVRANK board user:__index__"),
            ("top ten", "ZRANGE board 0 9 REV WITHSCORES"),
            ("ZADD, ZPOPMIN", "ZADD board __random__ new:__random__:__random__ ; ZPOPMIN board"),
        ],
    },
    Purpose {
        name: "tags",
        fill: &[
            "SADD tags:__index__ news sport music travel food tag:__index__",
            "SADD tagged item:__index__",
        ],
        operations: &[
            ("SISMEMBER", "SISMEMBER tagged item:__index__ => 1"),
            ("SADD, SREM", "SADD tags:__index__ new:__connection__ => 1 ; SREM tags:__index__ new:__connection__ => 1"),
            ("SMEMBERS", "SMEMBERS tags:__index__"),
            ("SINTER", "SINTER tags:__index__ tags:__random__"),
        ],
    },
    Purpose {
        name: "events",
        fill: &["XADD events * user __index__ action __value__"],
        operations: &[
            ("XADD", "XADD events MAXLEN ~ 50000 * user __index__ action __value__"),
            ("XREVRANGE", "XREVRANGE events + - COUNT 10"),
            ("XADD, XREADGROUP", "XADD jobs:__connection__ MAXLEN ~ 1000 * user __index__ ; \
                XREADGROUP GROUP workers worker COUNT 1 NOACK STREAMS jobs:__connection__ >"),
        ],
    },
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let load = |server: &Server, template: &str| Options {
        keys: bench.size(USERS),
        seconds: bench.duration(RUN_SECONDS).as_secs_f64(),
        ..server.load_of(template)
    };
    let mut rows = Vec::new();
    for Purpose { name: purpose, fill, operations } in PURPOSES {
        let servers = bench.start_all(Setup::PINNED, |server| {
            let groups = load(server, "XGROUP CREATE jobs:__index__ workers $ MKSTREAM");
            server.fill(Options { keys: groups.connections, ..groups })?;
            fill.iter().try_for_each(|template| server.fill(load(server, template)).map(drop))
        })?;
        for (name, template) in operations {
            let row = measure(&servers, bench.repeats, |server| {
                server.run(&load(server, template)).map(Sample::efficiency)
            })?;
            bench.table.print(&format!("{purpose}: {name}"), &row, AtLeast(1.5, FasterPeer))?;
            rows.push(row);
        }
    }
    bench.table.print("worst", &Row::least_lead(&rows), None)?;
    bench.table.print("geometric mean", &Row::mean_lead(&rows), AtLeast(2.5, Absolute))
}
