//! Random members of a set.

use fastrand::Rng;
use rondo_resp::Requests;
use rondo_shard::keys::{Edit, FreeReason};
use rondo_store::chunk_map::Chunk;
use rondo_store::set::Member;
use rondo_store::{Garbage, Set};
use smallvec::SmallVec;

use super::{event, reply_members};
use crate::common::EFFECT_BATCH_LEN;
use crate::common::sampling::Sampled;
use crate::prelude::*;

const SPOP: Event = event("spop");

impl Sampled for Set {
    type Item<'a> = Member<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Member<'_>> {
        self.iter()
    }

    fn draw(&self, rng: &mut Rng) -> Option<Member<'_>> {
        self.random(rng)
    }

    fn name<'i>(member: &'i Member<'_>) -> &'i [u8] {
        member
    }
}

pub fn spop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, rng) = (args.key(), &mut cx.rng());
    match args.len() {
        0 => pop_one(cx, key, rng, reply),
        1 => pop_several(cx, key, args.count()?, rng, reply),
        _ => Err(Error::Syntax),
    }
}

fn pop_one(cx: &mut Keys, key: &[u8], rng: &mut Rng, reply: &mut Reply) -> Result<()> {
    if let Some(mut set) = cx.write::<Set>(key)?
        && let Some(member) = set.pop(rng, SmallVec::<[u8; 64]>::from_slice)
    {
        set.changed(SPOP);
        set.effect(|effect| _ = effect.arg("SREM").arg(key).arg(&member));
        reply.bulk(member);
    } else {
        reply.null();
    }
    Ok(())
}

fn pop_several(
    cx: &mut Keys,
    key: &[u8],
    count: usize,
    rng: &mut Rng,
    reply: &mut Reply,
) -> Result<()> {
    let budget = cx.pop_budget();
    let Some(mut set) = cx.write::<Set>(key)?.filter(|_| count > 0) else {
        reply.set(0);
        return Ok(());
    };
    let (len, count) = (set.len(), count.min(set.len()));
    let duty = budget.spend(count, || work::of_elements(&*set, len, count, work::REPLY_NS))?;
    if count < len {
        // Only removing members shows which they are, so the run that replies does that too.
        pop_some(&mut set, key, count, rng, duty.replies.then_some(reply));
        return Ok(());
    }
    if duty.replies {
        reply_members(len, set.iter(), reply);
    }
    if !duty.removes {
        return Ok(());
    }
    set.notify(SPOP);
    drop(set);
    cx.remove(key, FreeReason::Replacement);
    cx.count_elements(len);
    cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    Ok(())
}

fn pop_some(
    set: &mut Edit<Set>,
    key: &[u8],
    count: usize,
    rng: &mut Rng,
    mut reply: Option<&mut Reply>,
) {
    reply.iter_mut().for_each(|reply| reply.set(count));
    let (chunks, mut rest) = (set.pop_chunks(count, rng), count);
    for batch in chunks.chunks(EFFECT_BATCH_LEN.div_ceil(Chunk::MAX_LEN)) {
        rest -= batch.iter().map(Chunk::len).sum::<usize>();
        let members = batch.iter().flat_map(Chunk::iter).map(|(member, _)| member);
        report(set, key, members, reply.as_deref_mut());
    }
    if !chunks.is_empty() {
        let drop_cost = chunks.iter().map(Chunk::allocations).sum();
        set.discard(Garbage::new(chunks, drop_cost));
    }
    let mut popped = Requests::default();
    for done in (0..rest).step_by(EFFECT_BATCH_LEN) {
        popped.clear();
        for _ in 0..EFFECT_BATCH_LEN.min(rest - done) {
            set.pop(rng, |member| popped.push(member));
        }
        report(set, key, popped.all(), reply.as_deref_mut());
    }
    set.changed_by(SPOP, count);
}

fn report<'m>(
    set: &mut Edit<Set>,
    key: &[u8],
    members: impl Iterator<Item = &'m [u8]> + Clone,
    reply: Option<&mut Reply>,
) {
    if let Some(reply) = reply {
        members.clone().for_each(|member| reply.bulk(member));
    }
    set.effect(|effect| _ = effect.arg("SREM").arg(key).args(members));
}
