//! Lua scripts, on declared keys and on keys that they compute.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::load::Work;
use crate::row::{Baseline, Target};
use crate::server::{Server, Setup};

pub const SUITE: Suite =
    Suite { name: "scripts", about: "Lua scripts at depth 16, two shards", run };

const LOCK: &str = "return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])";
const UNLOCK: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then \
                      return redis.call('DEL', KEYS[1]) else return 0 end";
const UNDECLARED: &str = "redis.call('SET', 'job:' .. ARGV[1], ARGV[2]) \
                          return redis.call('INCR', 'attempts:' .. ARGV[1])";

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::TWO_SHARDS, |_| Ok(()))?;
    let target = |factor| Target::AtLeast(factor, Baseline::Valkey);
    lab.compare("lock and unlock", &servers, target(1.2), |server| Ok(lock(server)?.efficiency()))?;
    lab.compare("undeclared keys", &servers, target(0.9), |server| {
        Ok(undeclared(server)?.efficiency())
    })
}

pub fn undeclared(server: &Server) -> Result<Work> {
    let template = format!("{} 0 __index__ __value__", evalsha(server, UNDECLARED)?);
    server.bench(&Options { keys: 10_000, ..server.load_of(&template) })
}

/// Each connection takes locks of its own, so that every reply is known.
pub fn lock(server: &Server) -> Result<Work> {
    let (lock, unlock) = (evalsha(server, LOCK)?, evalsha(server, UNLOCK)?);
    let arguments = "1 lock:__connection__:__index__ __value__";
    server.bench(
        &server.load_of(&format!("{lock} {arguments} 30000 => OK ; {unlock} {arguments} => 1")),
    )
}

/// Loads a script, and gives the start of the command that calls it.
fn evalsha(server: &Server, script: &str) -> Result<String> {
    Ok(format!("EVALSHA {}", server.client()?.text(&format!("SCRIPT LOAD \"{script}\""))?))
}
