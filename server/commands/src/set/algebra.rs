//! Intersections, unions and differences. A missing key counts as an empty set.

use rondo_model::error::CollectionError;
use rondo_store::set::Member;
use rondo_store::{Limits, Set};

use super::{event, reply_members};
use crate::common::{above_zero, cardinality_limit};
use crate::prelude::*;

type Operands<'a> = Vec<Option<&'a Set>>;

pub fn sinter(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let budget = cx.budget();
    let (operands, mut members) = (cx.read_each(args.rest())?, Vec::new());
    intersect(operands, usize::MAX, budget, work::REPLY_NS, |member| members.push(member))?;
    reply_members(members.len(), members.into_iter(), reply);
    Ok(())
}

pub fn sunion(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (limits, budget) = (cx.limits(), cx.budget());
    let set = union(cx.read_each(args.rest())?, &limits, budget)?;
    reply_members(set.len(), set.iter(), reply);
    Ok(())
}

pub fn sdiff(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (limits, budget) = (cx.limits(), cx.budget());
    let members = difference(cx.read_each(args.rest())?, &limits, budget, work::REPLY_NS)?;
    reply_members(members.len(), members.into_iter(), reply);
    Ok(())
}

pub fn sinterstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, |operands, limits, budget| {
        let mut set = Set::default();
        let keep = |member: Member| _ = set.insert(&member, limits);
        intersect(operands, usize::MAX, budget, work::BUILD_NS, keep)?;
        Ok(set)
    })
}

pub fn sunionstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, union)
}

pub fn sdiffstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, |operands, limits, budget| {
        Ok(set_of(difference(operands, limits, budget, work::BUILD_NS)?, limits))
    })
}

pub fn sintercard(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key_count = above_zero(args, CollectionError::NoKeys)?;
    if key_count > args.len() {
        return Err(CollectionError::TooFewKeys.into());
    }
    let (keys, limit) = (args.split(key_count), cardinality_limit(args)?);
    let budget = cx.budget();
    reply.integer(intersect(cx.read_each(keys)?, limit, budget, work::COMPARE_NS, |_| ())?);
    Ok(())
}

fn store(
    cx: &mut Keys,
    args: &mut Args,
    reply: &mut Reply,
    combine: fn(Operands, &Limits, Budget) -> Result<Set>,
) -> Result<()> {
    let (destination, limits) = (args.key(), cx.limits());
    let set = cx.compute(|cx, budget| combine(cx.read_each(args.rest())?, &limits, budget))?;
    reply.integer(set.len());
    cx.store_result(destination, set, event(args.command().name));
    Ok(())
}

/// Gives `keep` the common members, up to `limit` of them, and returns their count. `kept_ns` is its
/// work for each.
fn intersect<'a>(
    operands: Operands<'a>,
    limit: usize,
    budget: Budget,
    kept_ns: usize,
    mut keep: impl FnMut(Member<'a>),
) -> Result<usize> {
    let mut sets: Vec<_> = operands.into_iter().collect::<Option<_>>().unwrap_or_default();
    // The smallest set has the fewest candidates, and the next smallest rules out the most.
    sets.sort_by_key(|set| set.len());
    let Some((smallest, others)) = sets.split_first() else { return budget.spend(0).map(|()| 0) };
    let each_ns = kept_ns + others.len() * work::LOOKUP_NS;
    budget.spend(work::of_whole(*smallest, smallest.len(), each_ns))?;
    let mut count = 0;
    // A loop on `next` passes each member through memory, which costs half as much as its lookup.
    _ = smallest.iter().any(|member| {
        if others.iter().all(|set| set.contains(&member)) {
            keep(member);
            count += 1;
        }
        count == limit
    });
    Ok(count)
}

fn union(operands: Operands, limits: &Limits, budget: Budget) -> Result<Set> {
    budget.spend(operands.iter().flatten().copied().map(building_ns).sum())?;
    Ok(set_of(operands.into_iter().flatten().flat_map(Set::iter), limits))
}

/// `kept_ns` is the caller's work for each member of the result.
fn difference<'a>(
    operands: Operands<'a>,
    limits: &Limits,
    budget: Budget,
    kept_ns: usize,
) -> Result<Vec<Member<'a>>> {
    let Some((Some(first), others)) = operands.split_first() else { return Ok(Vec::new()) };
    // Looking each member up in many tiny sets would be quadratic, so those are merged first.
    let (small, large): (Vec<&Set>, Vec<&Set>) =
        others.iter().flatten().partition(|other| other.len() < first.len() / 8);
    let merging_ns: usize = small.iter().copied().map(building_ns).sum();
    let each_ns = kept_ns + large.len() * work::LOOKUP_NS;
    budget.spend(merging_ns + work::of_whole(*first, first.len(), each_ns))?;
    let merged = set_of(small.into_iter().flat_map(Set::iter), limits);
    let is_elsewhere =
        |member: &Member| merged.contains(member) || large.iter().any(|set| set.contains(member));
    Ok(first.iter().filter(|member| !is_elsewhere(member)).collect())
}

fn building_ns(set: &Set) -> usize {
    work::of_whole(set, set.len(), work::BUILD_NS)
}

fn set_of<'a>(members: impl IntoIterator<Item = Member<'a>>, limits: &Limits) -> Set {
    let mut set = Set::default();
    members.into_iter().for_each(|member| _ = set.insert(&member, limits));
    set
}
