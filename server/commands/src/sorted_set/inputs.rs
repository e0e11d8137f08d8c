//! Unions, intersections and differences of sorted sets and plain sets.
//!
//! Floating-point sums depend on their order. Scores are added from the smallest input to the
//! largest, and among equals in the order of the arguments, as in Redis.

use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashSet};
use rondo_model::Result;
use rondo_shard::keys::typed;
use rondo_store::set::Member;
use rondo_store::{EntryRef, Set, SortedSet};

use crate::common::work;

/// A member of either kind of set, compared by its bytes.
#[derive(Clone, Copy)]
pub struct MemberKey<'a>(Member<'a>);

impl AsRef<[u8]> for MemberKey<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq for MemberKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl Eq for MemberKey<'_> {}

impl Hash for MemberKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_ref().hash(state);
    }
}

pub type Scored<'a> = (MemberKey<'a>, f64);

/// One key's value. The members of a plain set have the score 1.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    sorted: Option<&'a SortedSet>,
    plain: Option<&'a Set>,
    pub weight: f64,
}

impl<'a> Input<'a> {
    pub fn new(entry: Option<EntryRef<'a>>) -> Result<Self> {
        let plain = entry.and_then(|entry| typed(entry).ok());
        let sorted = entry.filter(|_| plain.is_none()).map(typed).transpose()?;
        Ok(Input { sorted, plain, weight: 1.0 })
    }

    fn len(&self) -> usize {
        self.sorted.map_or(0, SortedSet::len) + self.plain.map_or(0, Set::len)
    }

    /// The work of going through it.
    fn work_ns(&self, each_ns: usize) -> usize {
        self.sorted.map_or(0, |set| work::of_whole(set, set.len(), each_ns))
            + self.plain.map_or(0, |set| work::of_whole(set, set.len(), each_ns))
    }

    fn score(&self, name: &MemberKey) -> Option<f64> {
        match self.plain {
            Some(set) => set.contains(name.as_ref()).then_some(1.0),
            None => self.sorted?.score(name.as_ref()),
        }
    }

    fn entries(self) -> impl Iterator<Item = Scored<'a>> {
        let sorted = self.sorted.into_iter().flat_map(SortedSet::iter);
        let plain = self.plain.into_iter().flat_map(Set::iter);
        (sorted.map(|(member, score)| (MemberKey(member.into()), score)))
            .chain(plain.map(|member| (MemberKey(member), 1.0)))
    }
}

/// How a member's scores become one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn weigh(self, input: &Input, score: f64) -> f64 {
        if self == Aggregate::Count { input.weight } else { input.weight * score }
    }

    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Aggregate::Sum | Aggregate::Count => zero_if_nan(total + score),
            Aggregate::Min if score < total => score,
            Aggregate::Max if score > total => score,
            Aggregate::Min | Aggregate::Max => total,
        }
    }
}

/// Infinities of opposite signs add up to zero, and zero times an infinity is zero.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

pub fn union_ns(inputs: &[Input]) -> usize {
    inputs.iter().map(|input| input.work_ns(2 * work::BUILD_NS)).sum()
}

/// `kept_ns` is the caller's work for each member of the result.
pub fn intersection_ns(inputs: &[Input], kept_ns: usize) -> usize {
    let each_ns = kept_ns + inputs.len().saturating_sub(1) * work::LOOKUP_NS;
    inputs.iter().map(|input| input.work_ns(each_ns)).min().unwrap_or(0)
}

pub fn difference_ns(inputs: &[Input]) -> usize {
    let Some((first, others)) = inputs.split_first() else { return 0 };
    let step_count: usize = others.iter().map(|other| other.len().min(first.len())).sum();
    first.work_ns(work::BUILD_NS) + step_count * work::LOOKUP_NS
}

pub fn union(mut inputs: Vec<Input<'_>>, aggregate: Aggregate) -> Vec<Scored<'_>> {
    inputs.sort_by_key(Input::len);
    let mut totals = HashMap::default();
    totals.reserve(inputs.last().map_or(0, Input::len));
    for input in inputs {
        for (name, score) in input.entries() {
            let score = zero_if_nan(aggregate.weigh(&input, score));
            let combine = |total: &mut f64| *total = aggregate.combine(*total, score);
            totals.entry(name).and_modify(combine).or_insert(score);
        }
    }
    totals.into_iter().collect()
}

/// Counts the common members, up to `limit`, without the cost of combining their scores.
pub fn intersection_len(mut inputs: Vec<Input>, limit: usize) -> usize {
    inputs.sort_by_key(Input::len);
    let Some((smallest, others)) = inputs.split_first() else { return 0 };
    let mut count = 0;
    _ = smallest.entries().any(|(name, _)| {
        count += usize::from(others.iter().all(|other| other.score(&name).is_some()));
        count == limit
    });
    count
}

pub fn intersection(
    mut inputs: Vec<Input<'_>>,
    aggregate: Aggregate,
) -> impl Iterator<Item = Scored<'_>> {
    inputs.sort_by_key(Input::len);
    let smallest = inputs.first().copied();
    smallest.into_iter().flat_map(Input::entries).filter_map(move |(name, score)| {
        let (smallest, others) = inputs.split_first()?;
        let first = zero_if_nan(aggregate.weigh(smallest, score));
        let total = others.iter().try_fold(first, |total, input| {
            Some(aggregate.combine(total, aggregate.weigh(input, input.score(&name)?)))
        })?;
        Some((name, total))
    })
}

/// Each later input is either read whole or asked about each member, whichever is less work.
pub fn difference<'a>(inputs: &[Input<'a>]) -> Vec<Scored<'a>> {
    let Some((first, others)) = inputs.split_first() else { return Vec::new() };
    let (smaller, larger): (Vec<Input>, Vec<Input>) =
        others.iter().partition(|other| other.len() < first.len());
    let excluded: HashSet<MemberKey> =
        smaller.into_iter().flat_map(Input::entries).map(|(name, _)| name).collect();
    let is_elsewhere = |name: &MemberKey<'a>| {
        excluded.contains(name) || larger.iter().any(|other| other.score(name).is_some())
    };
    first.entries().filter(|(name, _)| !is_elsewhere(name)).collect()
}
