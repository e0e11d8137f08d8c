//! Whether commands keep to the complexity class that Redis documents.
//!
//! A row is the CPU time of an operation on 1 million elements over that on 100,000, pinned, with
//! half the repeats. The targets leave room for cache misses.

use super::*;
use crate::collections::{CollectionType, GROUP, HASH, LIST, SET, SORTED_SET, STREAM};

/// O(1) and O(log N) would give 1 and 1.2, but the larger collection also misses the cache more.
/// The bound stays below the 3.2 of a square root.
const SUBLINEAR: f64 = 3.0;
/// O(N) would give 10, and O(N²) 100.
const LINEAR: f64 = 30.0;

/// A name, a bound on the growth, and a template that leaves the collection `@` at its size.
type Check = (&'static str, f64, &'static str);

const CHECKS: [(CollectionType, &[Check]); 5] = [
    (
        HASH,
        &[
            ("HGET", SUBLINEAR, "HGET @ m3:__index__ => v3:__index__"),
            ("HDEL, HSET", SUBLINEAR, "HDEL @ m4:__index__ => 1 ; HSET @ m4:__index__ value => 1"),
            ("HRANDFIELD", SUBLINEAR, "HRANDFIELD @"),
        ],
    ),
    (
        LIST,
        &[
            ("LPOP, RPUSH", SUBLINEAR, "LPOP @ ; RPUSH @ m0:__index__"),
            ("LREM of an absent element", LINEAR, "LREM @ 0 absent => 0"),
        ],
    ),
    (
        SET,
        &[
            ("SISMEMBER", SUBLINEAR, "SISMEMBER @ m3:__index__ => 1"),
            ("SREM, SADD", SUBLINEAR, "SREM @ m4:__index__ => 1 ; SADD @ m4:__index__ => 1"),
            ("SRANDMEMBER", SUBLINEAR, "SRANDMEMBER @"),
        ],
    ),
    (
        SORTED_SET,
        &[
            ("ZRANK", SUBLINEAR, "ZRANK @ m3:__index__"),
            ("ZCOUNT", SUBLINEAR, "ZCOUNT @ 1__index__0 +inf"),
            ("ZADD of a new score", SUBLINEAR, "ZADD @ 1__random__4 m4:__index__ => 0"),
        ],
    ),
    (
        STREAM,
        &[(
            "XADD with MAXLEN, XREVRANGE",
            SUBLINEAR,
            "XADD @ MAXLEN ~ # * field value ; XREVRANGE @ + - COUNT 1",
        )],
    ),
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let (small, large) = (("small", bench.size(10_000)), ("large", bench.size(100_000)));
    for (kind, checks) in CHECKS {
        let servers = bench.start_all(Setup::PINNED, |server| {
            [small, large].into_iter().try_for_each(|(key, groups)| kind.build(server, key, groups))
        })?;
        for &check @ (name, bound, _) in checks {
            let row = measure(&servers, bench.repeats.div_ceil(2), |server| {
                let (before, after) = (work(server, check, small)?, work(server, check, large)?);
                Ok(Sample::new(after.cpu_us_each() / before.cpu_us_each(), "times")
                    .with_cpu_of(&after))
            })?;
            bench.table.print(name, &row, AtMost(bound, Absolute))?;
        }
    }
    Ok(())
}

fn work(server: &Server, (_, bound, template): Check, (key, groups): (&str, u64)) -> Result<Work> {
    // `#` stands for the collection's size.
    let template = template.replace('@', key).replace('#', &(groups * GROUP).to_string());
    server.run(&Options {
        keys: groups,
        // With one connection, no operation sees another half done.
        connections: 1,
        depth: if bound > SUBLINEAR { 1 } else { 256 },
        seconds: server.bench.duration(0.1).as_secs_f64(),
        ..server.load_of(&template)
    })
}
