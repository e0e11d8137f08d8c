//! Taking the lowest or the highest members, with or without waiting.

use rondo_shard::keys::Edit;
use rondo_store::SortedSet;
use rondo_store::sorted_set::Iter;
use rondo_store::sorted_set::Order::{self, Ascending, Descending};

use super::{Layout, event, range};
use crate::common::multi_pop::MultiPop;
use crate::prelude::*;

const ENDS: &[(&str, Order)] = &[("MIN", Ascending), ("MAX", Descending)];

pub fn zpopmin(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop(cx, args, reply, Ascending)
}

pub fn zpopmax(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop(cx, args, reply, Descending)
}

fn pop(cx: &mut Keys, args: &mut Args, reply: &mut Reply, order: Order) -> Result<()> {
    let (key, budget) = (args.key(), cx.pop_budget());
    let (count, layout) = match args.len() {
        0 => (1, Layout::Flat),
        1 => (args.count()?, Layout::of_range(true, reply)),
        _ => return Err(Error::Syntax),
    };
    match cx.write::<SortedSet>(key)?.filter(|_| count > 0) {
        Some(mut set) => {
            _ = take(&mut set, order, count, budget, |taken| layout.reply(taken, reply))?
        }
        None => reply.array(0),
    }
    Ok(())
}

pub fn bzpopmin(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_one(cx, MultiPop::parse_single(args, Ascending, cx.now_ms())?, reply)
}

pub fn bzpopmax(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_one(cx, MultiPop::parse_single(args, Descending, cx.now_ms())?, reply)
}

fn pop_one(cx: &mut Keys, pop: MultiPop<Order>, reply: &mut Reply) -> Result<()> {
    let budget = cx.pop_budget();
    pop.run::<SortedSet>(cx, reply, |key, set, reply| {
        reply.array(3);
        reply.bulk(key);
        take(set, pop.end, 1, budget, |taken| {
            for (member, score) in taken {
                reply.bulk(member);
                reply.double(score);
            }
        })?;
        set.effect(|effect| _ = effect.arg(command_name(pop.end)).arg(key));
        Ok(())
    })
}

pub fn zmpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_many(cx, MultiPop::parse(args, ENDS)?, reply)
}

pub fn bzmpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_many(cx, MultiPop::parse_blocking(args, ENDS, cx.now_ms())?, reply)
}

fn pop_many(cx: &mut Keys, pop: MultiPop<Order>, reply: &mut Reply) -> Result<()> {
    let budget = cx.pop_budget();
    pop.run::<SortedSet>(cx, reply, |key, set, reply| {
        reply.array(2);
        reply.bulk(key);
        let count =
            take(set, pop.end, pop.count, budget, |taken| Layout::Pairs.reply(taken, reply))?;
        set.effect(|effect| _ = effect.arg(command_name(pop.end)).arg(key).integer(count));
        Ok(())
    })
}

/// Passes up to `count` entries to `read`, removes them, and returns their number.
fn take(
    set: &mut Edit<SortedSet>,
    order: Order,
    count: usize,
    budget: PopBudget,
    read: impl FnOnce(Iter),
) -> Result<usize> {
    let ranks = range::sub_range(0..set.len(), 0..count, order);
    let (len, count) = (set.len(), ranks.len());
    let duty = budget.spend(count, || work::of_elements(&**set, len, count, 2 * work::REPLY_NS))?;
    if duty.replies {
        read(set.range(ranks.clone(), order));
    }
    if duty.removes {
        range::remove(set, ranks, event(command_name(order)));
    }
    Ok(count)
}

/// The command that pops from this end without blocking. Its name is also the keyspace event's.
fn command_name(order: Order) -> &'static str {
    match order {
        Ascending => "zpopmin",
        Descending => "zpopmax",
    }
}
