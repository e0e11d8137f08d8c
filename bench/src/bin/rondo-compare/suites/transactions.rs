//! Atomic work on keys of several shards.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::load::Work;
use crate::row::{Baseline, Target};
use crate::server::{Server, Setup};

pub const SUITE: Suite = Suite {
    name: "transactions",
    about: "EXEC and RENAME across shards at depth 16, two shards",
    run,
};

const UNWATCHED: &str = "MULTI ; SET a:__index__ __value__ ; GET a:__index__ ; INCR b:__index__ ; \
                         HSET c:__index__ field __value__ ; EXPIRE c:__index__ 3600 ; EXEC";
/// Each connection watches keys of its own, so that no transaction is aborted.
const WATCHED: &str = "WATCH from:__connection__:__index__ ; MULTI ; \
                       DECR from:__connection__:__index__ ; INCR to:__random__ ; EXEC";
/// The tags hash to slots 15495 and 3300, which two shards never share.
const RENAME: &str = "RENAME {a}__connection__ {b}__connection__ => OK ; \
                      RENAME {b}__connection__ {a}__connection__ => OK";

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::TWO_SHARDS, |_| Ok(()))?;
    let target = |factor| Target::AtLeast(factor, Baseline::Valkey);
    lab.compare("unwatched EXEC of five", &servers, target(1.5), |server| {
        Ok(server.bench(&Options { keys: 10_000, ..server.load_of(UNWATCHED) })?.efficiency())
    })?;
    lab.compare("watched EXEC", &servers, target(0.9), |server| Ok(watched(server)?.efficiency()))?;
    lab.compare("RENAME there and back", &servers, target(0.9), |server| {
        let setup = vec!["SET {a}__connection__ __value__".into()];
        Ok(server.bench(&Options { setup, ..server.load_of(RENAME) })?.efficiency())
    })
}

pub fn watched(server: &Server) -> Result<Work> {
    server.bench(&Options { keys: 100, ..server.load_of(WATCHED) })
}
