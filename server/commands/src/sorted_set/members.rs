//! Commands about single members, and those that sample or scan them.

use fastrand::Rng;
use rondo_resp::number::DoubleText;
use rondo_store::SortedSet;
use rondo_store::sorted_set::{Entry, Order};

use super::{event, reply_score};
use crate::common::sampling::Sampled;
use crate::common::scan;
use crate::prelude::*;

pub fn zcard(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<SortedSet>(args.key())?.map_or(0, SortedSet::len));
    Ok(())
}

pub fn zscore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read::<SortedSet>(args.key())?;
    reply_score(set.and_then(|set| set.score(args.bytes())), reply);
    Ok(())
}

pub fn zmscore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read::<SortedSet>(args.key())?;
    reply.array(args.len());
    args.rest().for_each(|member| reply_score(set.and_then(|set| set.score(member)), reply));
    Ok(())
}

pub fn zrank(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    rank(cx, args, reply, Order::Ascending)
}

pub fn zrevrank(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    rank(cx, args, reply, Order::Descending)
}

fn rank(cx: &mut Keys, args: &mut Args, reply: &mut Reply, order: Order) -> Result<()> {
    let (key, member) = (args.key(), args.bytes());
    if args.len() > 1 {
        return Err(args.wrong_arity());
    }
    let has_score = args.flag("WITHSCORE");
    args.finish()?;
    let found = cx.read::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank_and_score(member)?;
        Some((if order == Order::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match found {
        Some((rank, score)) if has_score => {
            reply.array(2);
            reply.integer(rank);
            reply.double(score);
        }
        Some((rank, _)) => reply.integer(rank),
        None if has_score => reply.null_array(),
        None => reply.null(),
    }
    Ok(())
}

pub fn zrem(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut removed_count = 0;
    if let Some(mut set) = cx.write::<SortedSet>(args.key())? {
        removed_count = args.rest().filter(|member| set.remove(member)).count();
        if removed_count > 0 {
            set.changed_by(event("zrem"), removed_count);
        }
    }
    reply.integer(removed_count);
    Ok(())
}

pub fn zscan(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor, budget) = (args.key(), scan::cursor(args)?, cx.budget());
    let Some(set) = cx.read::<SortedSet>(key)? else {
        scan::reply_empty(reply);
        return Ok(());
    };
    scan::Options::parse(args)?.within(budget, set, set.len())?.reply(
        reply,
        cursor,
        |cursor, page| {
            set.scan(cursor, |(member, score)| {
                page.visit(member, Some(DoubleText::new(score).as_ref()))
            })
        },
    );
    Ok(())
}

impl Sampled for SortedSet {
    type Item<'a> = Entry<'a>;

    const WITH_VALUES: Option<&'static str> = Some("WITHSCORES");

    fn size(&self) -> usize {
        self.len()
    }

    /// Goes from the highest score down, which is how `ZRANDMEMBER` returns a whole set in Redis.
    fn items(&self) -> impl Iterator<Item = Entry<'_>> {
        self.range(0..self.len(), Order::Descending)
    }

    fn draw(&self, rng: &mut Rng) -> Option<Entry<'_>> {
        self.random(rng)
    }

    fn name<'i>((member, _): &'i Entry<'_>) -> &'i [u8] {
        member
    }

    fn reply_value((_, score): &Entry<'_>, reply: &mut Reply) {
        reply.double(*score);
    }
}
