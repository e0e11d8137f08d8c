//! Whole databases, and the memory that a key takes.

use rondo_model::error::{ClusterError, GenericError};

use crate::prelude::*;

pub fn family() -> Family {
    let changes = |name, arity, handler| {
        Row::new(name, arity, handler)
            .flags(Flags::WRITE)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .route(Route::EachShard(Merge::First))
    };
    let to_all_shards = "request_policy:all_shards response_policy:all_succeeded";
    let commands = vec![
        Row::new("dbsize", 1, dbsize)
            .about("1.0.0", "", "Counts the keys of the database.")
            .flags(Flags::READONLY | Flags::FAST)
            .categories(Categories::KEYSPACE)
            .route(Route::EachShard(Merge::Sum))
            .tips("request_policy:all_shards response_policy:agg_sum"),
        changes("flushdb", -1, |cx, args, reply| flush(Some(cx.db()), cx, args, reply))
            .about("1.0.0", "[ASYNC|SYNC]", "Removes all keys of the database.")
            .tips(to_all_shards)
            .cost(Cost::Bounded),
        changes("swapdb", 3, swapdb)
            .about("4.0.0", "index1:int index2:int", "Exchanges the keys of two databases.")
            .flags(Flags::FAST),
        Row::new("memory|usage", -3, memory_usage)
            .about("4.0.0", "key [SAMPLES count:int]", "Counts the bytes of a key and its value.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, KeyFlags::RO))
            .cost(Cost::Bounded),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

/// Reads the number of a database.
pub fn number(cx: &Keys, args: &mut Args) -> Result<usize> {
    checked(cx, args.integer_between(i32::MIN.into(), i32::MAX.into())?)
}

fn checked(cx: &Keys, number: impl TryInto<usize>) -> Result<usize> {
    number.try_into().ok().filter(|&db| db < cx.config().databases).ok_or(Error::NoSuchDatabase)
}

/// Counts the keys of the current database, on the shards that the command holds.
pub fn key_count(cx: &Keys) -> usize {
    cx.keyspaces().map(|(_, keyspace)| keyspace.len()).sum()
}

fn dbsize(cx: &mut Keys, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(key_count(cx) - cx.hidden_key_count());
    Ok(())
}

/// `FLUSHDB`, or with no database `FLUSHALL`.
pub fn flush(db: Option<usize>, cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let is_lazy = args.choice(&[("ASYNC", true), ("SYNC", false)]);
    args.finish()?;
    cx.flush(db, is_lazy);
    reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.settings().forbid_in_cluster(ClusterError::NotAllowed("SWAPDB"))?;
    let first: i32 = args.integer_or(GenericError::FirstDatabase)?;
    let second: i32 = args.integer_or(GenericError::SecondDatabase)?;
    cx.swap_databases(checked(cx, first)?, checked(cx, second)?);
    reply.ok();
    Ok(())
}

/// `SAMPLES` is checked and then ignored, since every value knows its exact size.
fn memory_usage(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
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
