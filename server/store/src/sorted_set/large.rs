//! A large sorted set: a tree for the order, beside a map from each member to its score.
//!
//! Both hold the member's bytes. That costs less than a pointer and an allocation for members of
//! common lengths, and lets a range be read from consecutive memory.

use std::mem;
use std::ops::Range;

use super::score::{EncodedScore, split_score};
use super::tree::Tree;
use super::{Entry, precedes};
use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover};
use crate::{ChunkMap, Garbage};

#[derive(Clone, Default)]
pub(super) struct Large {
    tree: Tree,
    scores: ChunkMap,
}

impl Large {
    /// No member may come twice.
    pub fn of<'a>(entries: impl Iterator<Item = Entry<'a>>) -> CowBox<Large> {
        let _data = DataScope::enter();
        let mut large = CowBox::new(Large::default());
        entries.for_each(|entry| large.put(entry, None));
        large
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.scores.get(member).map(decode)
    }

    pub fn find(&self, member: &[u8]) -> Option<(usize, f64)> {
        let score = self.score(member)?;
        Some((self.tree.partition_point(|other| precedes(other, (member, score))), score))
    }

    /// `old_score` must be what the member has now.
    pub fn put(&mut self, (member, score): Entry, old_score: Option<f64>) {
        if let Some(old_score) = old_score {
            self.tree.remove((member, old_score));
        }
        self.scores.insert(member, EncodedScore::new(score).as_bytes());
        self.tree.insert((member, score));
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let score = self.scores.remove_with(member, decode);
        score.inspect(|score| self.tree.remove((member, *score))).is_some()
    }

    /// The tree loses whole subtrees at once, but the map must be told of each member. So when most
    /// members go, a new map is made of those that stay. `ranks` must leave some.
    pub fn remove_range(&mut self, ranks: Range<usize>) -> Garbage {
        let cost_before = self.drop_cost();
        let mut garbage = Garbage::default();
        let cuttings = if ranks.len() <= self.tree.len() / 2 {
            for (member, _) in self.tree.range(ranks.clone()) {
                self.scores.remove(member);
            }
            self.tree.remove_range(ranks)
        } else {
            let cuttings = self.tree.remove_range(ranks);
            let mut kept = ChunkMap::default();
            for (member, score) in self.tree.range(0..self.tree.len()) {
                kept.insert(member, EncodedScore::new(score).as_bytes());
            }
            let map_cost = self.scores.drop_cost();
            garbage.add(mem::replace(&mut self.scores, kept), map_cost);
            cuttings
        };
        if !cuttings.is_empty() {
            garbage.add(cuttings, cost_before.saturating_sub(self.drop_cost()) / 2);
        }
        garbage
    }

    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        self.scores.scan(cursor, |member, score| visit((member, decode(score))))
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Entry<'_>> {
        self.scores.random(rng).map(|(member, score)| (member, decode(score)))
    }

    pub fn heap_bytes(&self) -> usize {
        CowBox::<Self>::block_bytes() + self.tree.heap_bytes() + self.scores.heap_bytes()
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.both(
            cursor,
            |mover, cursor| self.scores.compact(mover, cursor),
            |mover, cursor| self.tree.compact(mover, cursor),
        )
    }

    /// The tree holds the same bytes as the map, in about as many allocations.
    pub fn drop_cost(&self) -> usize {
        2 * self.scores.drop_cost()
    }
}

#[inline]
fn decode(score: &[u8]) -> f64 {
    split_score(score).0
}
