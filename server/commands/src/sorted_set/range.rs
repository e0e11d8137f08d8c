//! Ranges by rank, score or member. Each becomes a range of ranks, to count, read, store or remove.

use std::ops::{Bound, Range};

use rondo_model::error::SortedSetError;
use rondo_resp::number::{parse_f64_leniently, parse_i64};
use rondo_shard::keys::Edit;
use rondo_store::SortedSet;
use rondo_store::sorted_set::Iter;
use rondo_store::sorted_set::Order::{self, Ascending, Descending};

use super::portable::{is_portable, propagate_result};
use super::{Layout, event};
use crate::list::places_between;
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Member,
}

#[derive(Clone, Copy)]
enum Interval<'a> {
    Ranks(i64, i64),
    Scores(Bound<f64>, Bound<f64>),
    Members(Bound<&'a [u8]>, Bound<&'a [u8]>),
    /// A range by member that starts at `+` or ends at `-`.
    Empty,
}

impl<'a> Interval<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self> {
        let rank = |text| parse_i64(text).ok_or(Error::NotInteger);
        Ok(match by {
            By::Rank => Interval::Ranks(rank(min)?, rank(max)?),
            By::Score => Interval::Scores(score_bound(min)?, score_bound(max)?),
            By::Member => match (member_bound(min)?, member_bound(max)?) {
                _ if min == b"+" || max == b"-" => Interval::Empty,
                (min, max) => Interval::Members(min, max),
            },
        })
    }

    /// Whether Redis and Valkey are sure to find the same entries between these bounds. A range by
    /// member is not, since among unequal scores it depends on the set's encoding.
    fn is_portable(self, min: &[u8], max: &[u8]) -> bool {
        matches!(self, Interval::Ranks(..) | Interval::Scores(..))
            && is_portable(min)
            && is_portable(max)
    }

    /// The ascending ranks within the interval. `order` matters only for a range by rank, which
    /// counts from the highest score if it is descending.
    fn ranks(self, set: &SortedSet, order: Order) -> Range<usize> {
        match self {
            Interval::Ranks(start, stop) => {
                sub_range(0..set.len(), places_between(start, stop, set.len()), order)
            }
            Interval::Scores(min, max) => set.ranks_by_score((min, max)),
            Interval::Members(min, max) => set.ranks_by_member(min, max),
            Interval::Empty => 0..0,
        }
    }
}

fn score_bound(text: &[u8]) -> Result<Bound<f64>> {
    let bound = match text.strip_prefix(b"(") {
        Some(text) => parse_f64_leniently(text).map(Bound::Excluded),
        None => parse_f64_leniently(text).map(Bound::Included),
    };
    Ok(bound.ok_or(SortedSetError::ScoreRange)?)
}

fn member_bound(text: &[u8]) -> Result<Bound<&[u8]>> {
    match text {
        b"-" | b"+" => Ok(Bound::Unbounded),
        [b'[', member @ ..] => Ok(Bound::Included(member)),
        [b'(', member @ ..] => Ok(Bound::Excluded(member)),
        _ => Err(SortedSetError::MemberRange.into()),
    }
}

/// The ranks that come at `places` when `ranks` are walked in `order`.
pub fn sub_range(ranks: Range<usize>, places: Range<usize>, order: Order) -> Range<usize> {
    let (start, end) = (places.start.min(ranks.len()), places.end.min(ranks.len()));
    match order {
        Ascending => ranks.start + start..ranks.start + end,
        Descending => ranks.end - end..ranks.end - start,
    }
}

/// Removes the entries at `ranks` and reports it. Returns how many they were.
pub fn remove(set: &mut Edit<SortedSet>, ranks: Range<usize>, event: Event) -> usize {
    let len = ranks.len();
    if len > 0 {
        set.cut(ranks);
        set.changed_by(event, len);
    }
    len
}

/// The arguments after the key, for `ZRANGE` and the older range commands.
struct RangeQuery<'a> {
    interval: Interval<'a>,
    order: Order,
    /// The places within the interval that `LIMIT` leaves.
    page: Range<usize>,
    has_scores: bool,
}

impl<'a> RangeQuery<'a> {
    /// Options may choose the kind and the order, unless the command's name has `fixed` them.
    fn parse(args: &mut Args<'a>, fixed: Option<(By, Order)>, is_stored: bool) -> Result<Self> {
        const KINDS: &[(&str, By)] = &[("BYSCORE", By::Score), ("BYLEX", By::Member)];
        let (first, second) = (args.bytes(), args.bytes());
        let (mut by, mut order) = fixed.unzip();
        let (mut offset, mut count, mut has_scores) = (0, -1, false);
        while !args.is_empty() {
            if !is_stored && args.flag("WITHSCORES") {
                has_scores = true;
            } else if args.len() > 2 && args.flag("LIMIT") {
                (offset, count) = (args.integer()?, args.integer()?);
            } else if order.is_none() && args.flag("REV") {
                order = Some(Descending);
            } else {
                by = Some(args.choice(KINDS).filter(|_| by.is_none()).ok_or(Error::Syntax)?);
            }
        }
        let (by, order) = (by.unwrap_or(By::Rank), order.unwrap_or(Ascending));
        let interval = match (by, order) {
            (By::Rank, _) if count != -1 => return Err(SortedSetError::LimitByRank.into()),
            (By::Member, _) if has_scores => return Err(SortedSetError::ScoresByMember.into()),
            (By::Rank, _) | (_, Ascending) => Interval::parse(by, first, second)?,
            (_, Descending) => Interval::parse(by, second, first)?,
        };
        // A negative offset skips all, and a negative count takes all.
        let size = |number: i64| usize::try_from(number).unwrap_or(usize::MAX);
        let start = if by == By::Rank { 0 } else { size(offset) };
        Ok(RangeQuery {
            interval,
            order,
            page: start..start.saturating_add(size(count)),
            has_scores,
        })
    }

    /// Spends `each_ns` of the budget on each.
    fn entries<'s>(&self, set: &'s SortedSet, budget: Budget, each_ns: usize) -> Result<Iter<'s>> {
        let ranks = sub_range(self.interval.ranks(set, self.order), self.page.clone(), self.order);
        budget.spend(work::of_elements(set, set.len(), ranks.len(), each_ns))?;
        Ok(set.range(ranks, self.order))
    }
}

pub fn zrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, None)
}

pub fn zrevrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Some((By::Rank, Descending)))
}

pub fn zrangebyscore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Some((By::Score, Ascending)))
}

pub fn zrevrangebyscore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Some((By::Score, Descending)))
}

pub fn zrangebylex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Some((By::Member, Ascending)))
}

pub fn zrevrangebylex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Some((By::Member, Descending)))
}

fn read(
    cx: &mut Keys,
    args: &mut Args,
    reply: &mut Reply,
    fixed: Option<(By, Order)>,
) -> Result<()> {
    let (key, query) = (args.key(), RangeQuery::parse(args, fixed, false)?);
    let (budget, layout) = (cx.budget(), Layout::of_range(query.has_scores, reply));
    match cx.read::<SortedSet>(key)? {
        Some(set) => layout.reply(query.entries(set, budget, 2 * work::REPLY_NS)?, reply),
        None => reply.array(0),
    }
    Ok(())
}

pub fn zrangestore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (destination, source, limits) = (args.key(), args.key(), cx.limits());
    let (mut bounds, query) = (args.clone(), RangeQuery::parse(args, None, true)?);
    let result = cx.compute(|cx, budget| {
        let Some(set) = cx.read::<SortedSet>(source)? else { return Ok(SortedSet::default()) };
        Ok(SortedSet::from_entries(query.entries(set, budget, work::BUILD_NS)?.collect(), &limits))
    })?;
    reply.integer(result.len());
    if !query.interval.is_portable(bounds.bytes(), bounds.bytes()) {
        propagate_result(cx, destination, &result);
    }
    cx.store_result(destination, result, event("zrangestore"));
    Ok(())
}

pub fn zcount(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count(cx, args, reply, By::Score)
}

pub fn zlexcount(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    count(cx, args, reply, By::Member)
}

fn count(cx: &mut Keys, args: &mut Args, reply: &mut Reply, by: By) -> Result<()> {
    let (key, interval) = (args.key(), Interval::parse(by, args.bytes(), args.bytes())?);
    reply.integer(cx.read(key)?.map_or(0, |set| interval.ranks(set, Ascending).len()));
    Ok(())
}

pub fn zremrangebyrank(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    remove_interval(cx, args, reply, By::Rank)
}

pub fn zremrangebyscore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    remove_interval(cx, args, reply, By::Score)
}

pub fn zremrangebylex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    remove_interval(cx, args, reply, By::Member)
}

fn remove_interval(cx: &mut Keys, args: &mut Args, reply: &mut Reply, by: By) -> Result<()> {
    let (key, min, max) = (args.key(), args.bytes(), args.bytes());
    let interval = Interval::parse(by, min, max)?;
    reply.integer(cx.write::<SortedSet>(key)?.map_or(0, |mut set| {
        let ranks = interval.ranks(&set, Ascending);
        if !ranks.is_empty() && !interval.is_portable(min, max) {
            set.effect(|effect| {
                effect.arg("ZREMRANGEBYRANK").arg(key).integer(ranks.start).integer(ranks.end - 1);
            });
        }
        remove(&mut set, ranks, event(args.command().name))
    }));
    Ok(())
}
