//! Whether commands keep to the complexity class that Redis documents.

use rondo_bench::Options;

use super::Suite;
use crate::collections::{GROUP, HASH, Kind, LIST, SET, SORTED_SET, STREAM};
use crate::error::Result;
use crate::lab::{Lab, measure};
use crate::load::Work;
use crate::row::{Baseline, Target};
use crate::server::{Server, Setup};

pub const SUITE: Suite = Suite {
    name: "complexity",
    about: "how CPU time for each operation grows from 100,000 elements to 1 million",
    run,
};

/// O(1) and O(log N) would give 1 and 1.2, but the larger collection also misses the cache more.
/// The bound stays below the 3.2 of a square root.
const SUBLINEAR: f64 = 3.0;
/// O(N) would give 10, and O(N²) 100.
const LINEAR: f64 = 30.0;

/// Name, bound on the growth, and a template that leaves the collection `@` at its size.
type Case = (&'static str, f64, &'static str);

const CASES: [(Kind, &[Case]); 5] = [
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

fn run(lab: &Lab) -> Result<()> {
    let (small, large) = (("small", lab.size(10_000)), ("large", lab.size(100_000)));
    for (kind, cases) in CASES {
        let servers = lab.start_all(Setup::PINNED, |server| {
            [small, large].into_iter().try_for_each(|(key, groups)| kind.build(server, key, groups))
        })?;
        for &case @ (name, bound, _) in cases {
            let row = measure(&servers, lab.repeats.div_ceil(2), |server| {
                let (before, after) = (work(server, case, small)?, work(server, case, large)?);
                Ok(after.sample(after.cpu_us_each() / before.cpu_us_each(), "times"))
            })?;
            lab.table.print(name, &row, Target::AtMost(bound, Baseline::Absolute))?;
        }
    }
    Ok(())
}

fn work(server: &Server, (_, bound, template): Case, (key, groups): (&str, u64)) -> Result<Work> {
    // `#` stands for the collection's size.
    let template = template.replace('@', key).replace('#', &(groups * GROUP).to_string());
    server.bench(&Options {
        keys: groups,
        // With one connection, no operation sees another half done.
        connections: 1,
        depth: if bound > SUBLINEAR { 1 } else { 256 },
        seconds: server.lab.duration(0.1).as_secs_f64(),
        ..server.load_of(&template)
    })
}
