//! Random members of a set.

use fastrand::Rng;
use rondo_resp::Requests;
use rondo_shard::keys::{Edit, FreeReason};
use rondo_store::Set;
use rondo_store::set::Member;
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
    let Some(mut set) = cx.write::<Set>(key)?.filter(|_| count > 0) else {
        reply.set(0);
        return Ok(());
    };
    if count < set.len() {
        pop_some(&mut set, key, count, rng, reply);
        return Ok(());
    }
    reply_members(set.len(), set.iter(), reply);
    set.notify(SPOP);
    let len = set.len();
    drop(set);
    cx.remove(key, FreeReason::Replacement);
    cx.count_elements(len);
    cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    Ok(())
}

fn pop_some(set: &mut Edit<Set>, key: &[u8], count: usize, rng: &mut Rng, reply: &mut Reply) {
    reply.set(count);
    let mut popped = Requests::default();
    for done in (0..count).step_by(EFFECT_BATCH_LEN) {
        popped.clear();
        for _ in 0..EFFECT_BATCH_LEN.min(count - done) {
            set.pop(rng, |member| popped.push(member));
        }
        popped.all().for_each(|member| reply.bulk(member));
        set.effect(|effect| _ = effect.arg("SREM").arg(key).args(popped.all()));
    }
    set.changed_by(SPOP, count);
}
