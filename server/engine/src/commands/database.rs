//! Whole databases, and the memory that a key takes.

use super::prelude::*;
use crate::error::{ClusterError, GenericError};

pub fn family() -> Family {
    let changes = |name, arity, handler| {
        Command::new(name, arity, handler)
            .flags(Flags::WRITE)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .way(Way::EachShard(Merge::First))
    };
    let to_all_shards = "request_policy:all_shards response_policy:all_succeeded";
    let commands = vec![
        Command::new("dbsize", 1, dbsize)
            .about("1.0.0", "", "Counts the keys of the database.")
            .flags(Flags::READONLY | Flags::FAST)
            .categories(Categories::KEYSPACE)
            .way(Way::EachShard(Merge::Sum))
            .tips("request_policy:all_shards response_policy:agg_sum"),
        changes("flushdb", -1, |cx, args, reply| flush(Some(cx.db()), cx, args, reply))
            .about("1.0.0", "[ASYNC|SYNC]", "Removes all keys of the database.")
            .tips(to_all_shards),
        changes("flushall", -1, |cx, args, reply| flush(None, cx, args, reply))
            .about("1.0.0", "[ASYNC|SYNC]", "Removes all keys of all databases.")
            .way(Way::AllShards)
            .tips(to_all_shards),
        changes("swapdb", 3, swapdb)
            .about("4.0.0", "index1:int index2:int", "Exchanges the keys of two databases.")
            .flags(Flags::FAST),
        Command::container("memory", "4.0.0", "Reports on memory."),
        Command::new("memory|usage", -3, memory_usage)
            .about("4.0.0", "key [SAMPLES count:int]", "Counts the bytes of a key and its value.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, KeyFlags::RO)),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

/// Reads the number of a database.
pub fn number(cx: &Context, args: &mut Args) -> Result<usize> {
    checked(cx, args.integer_between(i32::MIN.into(), i32::MAX.into())?)
}

fn checked(cx: &Context, number: impl TryInto<usize>) -> Result<usize> {
    number.try_into().ok().filter(|&db| db < cx.config().databases).ok_or(Error::NoSuchDatabase)
}

/// Of the current database, on the shards at hand.
pub fn key_count(cx: &Context) -> usize {
    cx.keyspaces().map(|(_, keyspace)| keyspace.len()).sum()
}

fn dbsize(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(key_count(cx));
    Ok(())
}

fn flush(db: Option<usize>, cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let is_lazy = args.choice(&[("ASYNC", true), ("SYNC", false)]);
    args.finish()?;
    cx.flush(db, is_lazy);
    if let (None, Ok(storage)) = (db, cx.server.storage()) {
        storage.follow_flush(cx);
    }
    reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.settings().forbid_in_cluster(ClusterError::NotAllowed("SWAPDB"))?;
    let first: i32 = args.integer_or(GenericError::FirstDatabase)?;
    let second: i32 = args.integer_or(GenericError::SecondDatabase)?;
    cx.swap_databases(checked(cx, first)?, checked(cx, second)?);
    reply.ok();
    Ok(())
}

/// Values know their size, so no sample is needed.
fn memory_usage(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    while !args.is_empty() {
        if !args.flag("SAMPLES") || args.integer()? < 0 {
            return Err(Error::Syntax);
        }
    }
    match cx.inspect(key) {
        Some(entry) => reply.integer(entry.memory_bytes()),
        None => reply.null(),
    }
    Ok(())
}
