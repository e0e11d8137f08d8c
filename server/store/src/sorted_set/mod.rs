//! Distinct members in the order of their scores, and of their bytes where scores are equal.
//!
//! An entry's *rank* is the number of entries before it. Every kind of range is first turned into a
//! range of ranks, so counting, paging, reading and removing are each written once. No score is NaN.

mod boundary;
mod iter;
mod large;
mod leaf;
mod score;
mod small;
#[cfg(test)]
mod tests;
mod tree;

use std::mem;
use std::ops::{Bound, Range, RangeBounds};

use boundary::{Boundary, MemberTest};
pub use iter::{Iter, Order};
use large::Large;
use small::Small;

use crate::cow_box::CowBox;
use crate::heap::Mover;
use crate::{Garbage, Limits, Object};

/// A member and its score.
pub type Entry<'a> = (&'a [u8], f64);

#[inline]
fn precedes((member, score): Entry, (other, other_score): Entry) -> bool {
    score < other_score || score == other_score && member < other
}

/// Puts entries in the order that a sorted set keeps.
pub fn sort<M: AsRef<[u8]>>(entries: &mut [(M, f64)]) {
    entries.sort_unstable_by(|(member, score), (other, other_score)| {
        let by_score = score.partial_cmp(other_score).unwrap_or(std::cmp::Ordering::Equal);
        by_score.then_with(|| member.as_ref().cmp(other.as_ref()))
    });
}

#[derive(Clone, Default)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Small(Small),
    Large(CowBox<Large>),
}

impl Default for Form {
    fn default() -> Self {
        Form::Small(Small::default())
    }
}

impl SortedSet {
    /// Builds a set from distinct members in any order.
    pub fn from_entries<M: AsRef<[u8]>>(mut entries: Vec<(M, f64)>, limits: &Limits) -> Self {
        sort(&mut entries);
        let entries = entries.iter().map(|(member, score)| (member.as_ref(), *score));
        let longest = entries.clone().map(|(member, _)| member.len()).max().unwrap_or(0);
        SortedSet(if stays_small(entries.len(), longest, limits) {
            Form::Small(entries.collect())
        } else {
            Form::Large(Large::of(entries))
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.len(),
            Form::Large(large) => large.tree().len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Small(small) => small.find(member).map(|(_, score)| score),
            Form::Large(large) => large.score(member),
        }
    }

    pub fn rank_and_score(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Small(small) => small.find(member),
            Form::Large(large) => large.find(member),
        }
    }

    /// All entries, lowest first.
    pub fn iter(&self) -> Iter<'_> {
        self.range(0..self.len(), Order::Ascending)
    }

    /// The entries at `ranks`, which must lie within the set.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, order: Order) -> Iter<'_> {
        Iter::new(&self.0, ranks, order)
    }

    pub fn ranks_by_score(&self, scores: impl RangeBounds<f64>) -> Range<usize> {
        let beside = |bound, unbounded: f64, is_end: bool| match bound {
            Bound::Included(&score) => boundary::beside(score, is_end),
            Bound::Excluded(&score) => boundary::beside(score, !is_end),
            Bound::Unbounded => boundary::beside(unbounded, is_end),
        };
        let from = beside(scores.start_bound(), f64::NEG_INFINITY, false);
        self.ranks_between(from, beside(scores.end_bound(), f64::INFINITY, true))
    }

    /// Meant for a set whose scores are all equal. In any other, the ranks are valid but arbitrary.
    pub fn ranks_by_member(&self, min: Bound<&[u8]>, max: Bound<&[u8]>) -> Range<usize> {
        let (from_min, to_max) = ((min, Bound::Unbounded), (Bound::Unbounded, max));
        self.ranks_between(
            boundary::among_members(|member| !RangeBounds::<[u8]>::contains(&from_min, member)),
            boundary::among_members(|member| RangeBounds::<[u8]>::contains(&to_max, member)),
        )
    }

    /// Leaves the packed form at once if `len` members could not stay in it.
    pub fn reserve(&mut self, len: usize, limits: &Limits) {
        if let Form::Small(small) = &self.0
            && !stays_small(len, 0, limits)
        {
            self.0 = Form::Large(Large::of(small.iter()));
        }
    }

    /// Sets a member's score, and returns the one that it had.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: &Limits) -> Option<f64> {
        self.update(member, limits, |_| Some(score)).0
    }

    /// Shows `decide` the member's score, and sets the one that it returns, if any. Returns both.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: &Limits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> (Option<f64>, Option<f64>) {
        let old_score = self.score(member);
        let new_score = decide(old_score);
        if let Some(score) = new_score.filter(|score| Some(*score) != old_score) {
            self.put((member, score), old_score, limits);
        }
        (old_score, new_score)
    }

    /// Tells whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Small(small) => small.remove(member),
            Form::Large(large) => large.remove(member),
        }
    }

    /// Takes a bounded time, and may leave the rest of its work to [`SortedSet::clear_backlog`].
    /// `ranks` must lie within the set.
    pub fn remove_range(&mut self, ranks: Range<usize>) -> Garbage {
        let len = self.len();
        match &mut self.0 {
            _ if ranks.is_empty() => Garbage::default(),
            Form::Small(small) => {
                small.remove_range(ranks);
                Garbage::default()
            }
            Form::Large(large) if ranks.len() < len => large.remove_range(ranks),
            Form::Large(large) => {
                let drop_cost = large.drop_cost();
                Garbage::new(mem::take(self), drop_cost)
            }
        }
    }

    /// Whether removed members still take memory.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        matches!(&self.0, Form::Large(large) if large.has_backlog())
    }

    /// Frees up to `count` removed members. No reader can tell.
    pub fn clear_backlog(&mut self, count: usize) {
        if let Form::Large(large) = &mut self.0 {
            large.clear_backlog(count);
        }
    }

    /// Visits a bounded number of entries and returns the next cursor, which is 0 at the end. A
    /// packed set is visited whole, in order.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(Entry<'a>)) -> u64 {
        match &self.0 {
            Form::Small(small) => {
                small.iter().for_each(visit);
                0
            }
            Form::Large(large) => large.scan(cursor, visit),
        }
    }

    /// An entry, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Entry<'_>> {
        match &self.0 {
            Form::Small(small) => small.iter().nth(rng.choice(0..small.len())?),
            Form::Large(large) => large.random(rng),
        }
    }

    fn put(&mut self, entry @ (member, _): Entry, old_score: Option<f64>, limits: &Limits) {
        match &mut self.0 {
            Form::Large(large) => large.put(entry, old_score),
            Form::Small(small) if old_score.is_some() => {
                small.remove(member);
                small.insert(entry);
            }
            Form::Small(small) if stays_small(small.len() + 1, member.len(), limits) => {
                small.insert(entry);
            }
            Form::Small(small) => {
                let mut large = Large::of(small.iter());
                large.put(entry, None);
                self.0 = Form::Large(large);
            }
        }
    }

    fn ranks_between(
        &self,
        from: Boundary<impl MemberTest>,
        to: Boundary<impl MemberTest>,
    ) -> Range<usize> {
        match &self.0 {
            Form::Small(small) => {
                let mut start = 0;
                let rest = small.iter().skip_while(|entry| {
                    let skips = from.is_after(*entry);
                    start += usize::from(skips);
                    skips
                });
                let len = rest.take_while(|entry| to.is_after(*entry)).count();
                start..start + len
            }
            Form::Large(large) => {
                let start = large.tree().rank_of(from);
                start..large.tree().rank_of(to).max(start)
            }
        }
    }
}

fn stays_small(len: usize, member_len: usize, limits: &Limits) -> bool {
    len <= limits.zset_max_listpack_entries && member_len <= limits.zset_max_listpack_value
}

impl Object for SortedSet {
    #[inline]
    fn first_block(&self) -> &[u8] {
        if let Form::Small(small) = &self.0 { small.block() } else { &[] }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Small(_) => "listpack",
            Form::Large(_) => "skiplist",
        }
    }

    fn is_spent(&self) -> bool {
        self.is_empty()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.heap_bytes(),
            Form::Large(large) => large.heap_bytes(),
        }
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        match &mut self.0 {
            Form::Small(small) => small.compact(mover),
            Form::Large(large) => return large.relocate(mover)?.compact(mover, cursor),
        }
        None
    }

    fn drop_cost(&self) -> usize {
        match &self.0 {
            Form::Small(small) => 1 + small.heap_bytes() / 4096,
            Form::Large(large) => large.drop_cost(),
        }
    }
}
