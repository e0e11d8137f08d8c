//! Lua scripts, on declared keys and on keys that they compute.
//!
//! For each CPU second on two shards with shared CPUs: a `SET NX PX` script followed by a
//! compare-and-delete script, and a script that computes two key names.

use super::*;

const LOCK: &str = "return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])";
const UNLOCK: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then \
                      return redis.call('DEL', KEYS[1]) else return 0 end";
const UNDECLARED: &str = "redis.call('SET', 'job:' .. ARGV[1], ARGV[2]) \
                          return redis.call('INCR', 'attempts:' .. ARGV[1])";

pub fn run(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::TWO_SHARDS, |_| Ok(()))?;
    let target = |factor| AtLeast(factor, Valkey);
    bench.compare("lock and unlock", &servers, target(1.2), |server| {
        lock(server).map(Sample::efficiency)
    })?;
    bench.compare("undeclared keys", &servers, target(0.9), |server| {
        undeclared(server).map(Sample::efficiency)
    })
}

pub fn undeclared(server: &Server) -> Result<Work> {
    let template = format!("{} 0 __index__ __value__", evalsha(server, UNDECLARED)?);
    server.run(&Options { keys: 10_000, ..server.load_of(&template) })
}

pub fn lock(server: &Server) -> Result<Work> {
    server.run(&server.load_of(&lock_template(server)?))
}

/// Each connection takes locks of its own, so that every reply is known.
pub fn lock_template(server: &Server) -> Result<String> {
    let (lock, unlock) = (evalsha(server, LOCK)?, evalsha(server, UNLOCK)?);
    let arguments = "1 lock:__connection__:__index__ __value__";
    Ok(format!("{lock} {arguments} 30000 => OK ; {unlock} {arguments} => 1"))
}

/// Loads a script, and gives the start of the command that calls it.
pub fn evalsha(server: &Server, script: &str) -> Result<String> {
    Ok(format!("EVALSHA {}", server.client()?.text(&format!("SCRIPT LOAD \"{script}\""))?))
}
