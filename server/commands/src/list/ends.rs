//! Pushing and popping at either end of a list.

use rondo_shard::keys::Edit;
use rondo_store::list::End::{self, Back, Front};
use rondo_store::{Limits, List};

use super::{ENDS, event, reply_element};
use crate::common::multi_pop::MultiPop;
use crate::prelude::*;

pub fn lpush(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    push(cx, args, reply, Front)
}

pub fn rpush(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    push(cx, args, reply, Back)
}

pub fn lpushx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    push_if_present(cx, args, reply, Front)
}

pub fn rpushx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    push_if_present(cx, args, reply, Back)
}

pub fn lpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop(cx, args, reply, Front)
}

pub fn rpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop(cx, args, reply, Back)
}

pub fn blpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_or_wait(cx, args, reply, Front)
}

pub fn brpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_or_wait(cx, args, reply, Back)
}

pub fn lmpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_several(cx, &MultiPop::parse(args, &ENDS)?, reply)
}

pub fn blmpop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    pop_several(cx, &MultiPop::parse_blocking(args, &ENDS, cx.now_ms())?, reply)
}

pub fn push_event(end: End) -> Event {
    event(if end == Front { "lpush" } else { "rpush" })
}

pub fn pop_event(end: End) -> Event {
    event(if end == Front { "lpop" } else { "rpop" })
}

fn pop_command(end: End) -> &'static str {
    if end == Front { "LPOP" } else { "RPOP" }
}

#[inline]
fn push(cx: &mut Keys, args: &mut Args, reply: &mut Reply, end: End) -> Result<()> {
    let limits = cx.limits();
    let mut list = cx.write_or_create::<List>(args.key())?;
    let count = args.len();
    list.extend(end, args.rest(), &limits);
    list.changed_by(push_event(end), count);
    reply.integer(list.len());
    Ok(())
}

fn push_if_present(cx: &mut Keys, args: &mut Args, reply: &mut Reply, end: End) -> Result<()> {
    if cx.existing(args.clone().key()).is_some() {
        return push(cx, args, reply, end);
    }
    reply.integer(0);
    Ok(())
}

#[inline]
fn pop(cx: &mut Keys, args: &mut Args, reply: &mut Reply, end: End) -> Result<()> {
    let (key, limits, budget) = (args.key(), cx.limits(), cx.pop_budget());
    let count = match args.len() {
        0 => None,
        1 => Some(args.count()?),
        _ => return Err(args.wrong_arity()),
    };
    match (cx.write::<List>(key)?, count) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.null_array(),
        (Some(_), Some(0)) => reply.array(0),
        (Some(mut list), None) => take(&mut list, end, 1, &limits, budget, reply)?,
        (Some(mut list), Some(count)) => {
            reply.array(count.min(list.len()));
            take(&mut list, end, count, &limits, budget, reply)?;
        }
    }
    Ok(())
}

fn pop_or_wait(cx: &mut Keys, args: &mut Args, reply: &mut Reply, end: End) -> Result<()> {
    let (limits, budget) = (cx.limits(), cx.pop_budget());
    MultiPop::parse_single(args, end, cx.now_ms())?.run::<List>(cx, reply, |key, list, reply| {
        reply.array(2);
        reply.bulk(key);
        take(list, end, 1, &limits, budget, reply)?;
        list.effect(|effect| _ = effect.arg(pop_command(end)).arg(key));
        Ok(())
    })
}

fn pop_several(cx: &mut Keys, pop: &MultiPop<End>, reply: &mut Reply) -> Result<()> {
    let (limits, budget) = (cx.limits(), cx.pop_budget());
    pop.run::<List>(cx, reply, |key, list, reply| {
        let count = pop.count.min(list.len());
        reply.array(2);
        reply.bulk(key);
        reply.array(count);
        take(list, pop.end, count, &limits, budget, reply)?;
        list.effect(|effect| _ = effect.arg(pop_command(pop.end)).arg(key).integer(count));
        Ok(())
    })
}

/// Moves up to `count` elements from a list to the reply.
#[inline]
fn take(
    list: &mut Edit<List>,
    end: End,
    count: usize,
    limits: &Limits,
    budget: PopBudget,
    reply: &mut Reply,
) -> Result<()> {
    let (len, count) = (list.len(), count.min(list.len()));
    let duty = budget.spend(count, || work::of_elements(&**list, len, count, work::REPLY_NS))?;
    if duty.replies {
        list.walk(end, 0, count).for_each(|element| reply_element(element, reply));
    }
    if duty.removes {
        let garbage = list.remove_end(end, count, limits);
        list.discard(garbage);
        list.changed_by(pop_event(end), count);
    }
    Ok(())
}
