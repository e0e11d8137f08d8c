//! Intersections, unions and differences. A missing key counts as an empty set.

use rondo_model::error::CollectionError;
use rondo_store::set::Member;
use rondo_store::{Limits, Set};

use super::{event, reply_members};
use crate::common::{above_zero, cardinality_limit};
use crate::prelude::*;

type Operands<'a> = Vec<Option<&'a Set>>;

pub fn sinter(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let members: Vec<_> = intersection(cx.read_each(args.rest())?).collect();
    reply_members(members.len(), members.into_iter(), reply);
    Ok(())
}

pub fn sunion(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let limits = cx.limits();
    let set = union(cx.read_each(args.rest())?, &limits);
    reply_members(set.len(), set.iter(), reply);
    Ok(())
}

pub fn sdiff(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let limits = cx.limits();
    let members = difference(cx.read_each(args.rest())?, &limits);
    reply_members(members.len(), members.into_iter(), reply);
    Ok(())
}

pub fn sinterstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, |operands, limits| set_of(intersection(operands), limits))
}

pub fn sunionstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, union)
}

pub fn sdiffstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, |operands, limits| set_of(difference(operands, limits), limits))
}

pub fn sintercard(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key_count = above_zero(args, CollectionError::NoKeys)?;
    if key_count > args.len() {
        return Err(CollectionError::TooFewKeys.into());
    }
    let (keys, limit) = (args.split(key_count), cardinality_limit(args)?);
    reply.integer(intersection(cx.read_each(keys)?).take(limit).count());
    Ok(())
}

fn store(
    cx: &mut Keys,
    args: &mut Args,
    reply: &mut Reply,
    combine: fn(Operands, &Limits) -> Set,
) -> Result<()> {
    let (destination, limits) = (args.key(), cx.limits());
    let set = combine(cx.read_each(args.rest())?, &limits);
    reply.integer(set.len());
    cx.store_result(destination, set, event(args.command().name));
    Ok(())
}

fn intersection(operands: Operands<'_>) -> impl Iterator<Item = Member<'_>> {
    let mut sets: Vec<_> = operands.into_iter().collect::<Option<_>>().unwrap_or_default();
    // The smallest set has the fewest candidates, and the next smallest rules out the most.
    sets.sort_by_key(|set| set.len());
    let candidates = sets.first().copied().into_iter().flat_map(Set::iter);
    candidates.filter(move |member| sets[1..].iter().all(|set| set.contains(member)))
}

fn union(operands: Operands, limits: &Limits) -> Set {
    set_of(operands.into_iter().flatten().flat_map(Set::iter), limits)
}

fn difference<'a>(operands: Operands<'a>, limits: &Limits) -> Vec<Member<'a>> {
    let Some((Some(first), others)) = operands.split_first() else { return Vec::new() };
    // Looking each member up in many tiny sets would be quadratic, so those are merged first.
    let (small, large): (Vec<&Set>, Vec<&Set>) =
        others.iter().flatten().partition(|other| other.len() < first.len() / 8);
    let merged = set_of(small.into_iter().flat_map(Set::iter), limits);
    let is_elsewhere =
        |member: &Member| merged.contains(member) || large.iter().any(|set| set.contains(member));
    first.iter().filter(|member| !is_elsewhere(member)).collect()
}

fn set_of<'a>(members: impl IntoIterator<Item = Member<'a>>, limits: &Limits) -> Set {
    let mut set = Set::default();
    members.into_iter().for_each(|member| _ = set.insert(&member, limits));
    set
}
