//! A large sorted set: a tree for the order, beside a map from each member to its score.
//!
//! Both hold the member's bytes. That costs less than a pointer and an allocation for members of
//! common lengths, and lets a range be read from consecutive memory.
//!
//! The tree can lose any range at once, but the map has to be told of each member. So a large range
//! waits in a *backlog*, to leave the map a few at a time. Until it has, only what the tree holds
//! too counts as a member.

use std::mem;
use std::ops::Range;

use super::Entry;
use super::score::{EncodedScore, split_score};
use super::tree::Tree;
use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover, vec_bytes};
use crate::{ChunkMap, Garbage};

/// Up to this many members leave the map with their range, in some hundreds of microseconds.
const EAGER_LEN_MAX: usize = 2048;
/// For up to this many members that stay, a new map takes about as long.
const REBUILT_LEN_MAX: usize = 8192;

#[derive(Clone, Default)]
pub(super) struct Large {
    tree: Tree,
    scores: ChunkMap,
    /// Entries that have left the tree, and may still be in the map.
    backlog: Vec<Tree>,
}

impl Large {
    /// The entries must come in order, and no member twice.
    pub fn of<'a>(entries: impl Iterator<Item = Entry<'a>>) -> CowBox<Large> {
        let tree = Tree::of(entries);
        let scores = ChunkMap::of(&pairs_of(&tree));
        CowBox::new(Large { tree, scores, backlog: Vec::new() })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.scores.get(member).map(decode).filter(|score| self.is_current((member, *score)))
    }

    pub fn find(&self, member: &[u8]) -> Option<(usize, f64)> {
        let score = self.score(member)?;
        Some((self.tree.rank_of_entry((member, score)), score))
    }

    /// `old_score` must be what the member has now.
    pub fn put(&mut self, (member, score): Entry, old_score: Option<f64>) {
        if let Some(old_score) = old_score {
            self.tree.remove((member, old_score));
        }
        self.scores.insert(member, EncodedScore::new(score).as_bytes());
        self.tree.insert((member, score));
        // With this the map cannot outgrow the set, even inside a script, where no slice runs.
        if self.has_backlog() {
            self.clear_backlog(2);
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let score = self.scores.remove_with(member, decode);
        let score = score.filter(|score| self.is_current((member, *score)));
        score.inspect(|score| self.tree.remove((member, *score))).is_some()
    }

    /// Takes a bounded time, however many members go. `ranks` must leave some.
    pub fn remove_range(&mut self, ranks: Range<usize>) -> Garbage {
        let (kept_len, mut garbage) = (self.tree.len() - ranks.len(), Garbage::default());
        let cost_before = self.tree.drop_cost();
        let cuttings = if ranks.len() > kept_len && kept_len <= REBUILT_LEN_MAX {
            let cuttings = self.tree.remove_range(ranks);
            let (kept, map_cost) = (pairs_of(&self.tree), self.scores.drop_cost());
            let kept = self.scores.successor(&kept);
            garbage.add(mem::replace(&mut self.scores, kept), map_cost);
            for removed in mem::take(&mut self.backlog) {
                let drop_cost = removed.drop_cost();
                garbage.add(removed, drop_cost);
            }
            cuttings
        } else if ranks.len() <= EAGER_LEN_MAX {
            for (member, _) in self.tree.range(ranks.clone()) {
                self.scores.remove(member);
            }
            self.tree.remove_range(ranks)
        } else {
            let _data = DataScope::enter();
            self.backlog.push(self.tree.split_off(ranks));
            return garbage;
        };
        if !cuttings.is_empty() {
            garbage.add(cuttings, cost_before.saturating_sub(self.tree.drop_cost()));
        }
        garbage
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Takes up to `count` removed members out of the map.
    #[cold]
    pub fn clear_backlog(&mut self, count: usize) {
        let Some(removed) = self.backlog.last_mut() else { return };
        let ranks = removed.len().saturating_sub(count)..removed.len();
        for entry @ (member, score) in removed.range(ranks.clone()) {
            // The member may have come back since, with this score or another.
            if self.scores.get(member).map(decode) == Some(score) && !self.tree.contains(entry) {
                self.scores.remove(member);
            }
        }
        if ranks.start > 0 {
            removed.remove_range(ranks);
        } else if self.backlog.len() > 1 {
            self.backlog.pop();
        } else {
            self.backlog = Vec::new();
        }
    }

    /// Whether an entry of the map is one of the set.
    #[inline]
    fn is_current(&self, entry: Entry) -> bool {
        !self.has_backlog() || self.tree.contains(entry)
    }

    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        self.scores.scan(cursor, |member, score| {
            let entry = (member, decode(score));
            if self.is_current(entry) {
                visit(entry);
            }
        })
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Entry<'_>> {
        if self.has_backlog() {
            let rank = rng.choice(0..self.tree.len())?;
            return self.tree.range(rank..rank + 1).next();
        }
        self.scores.random(rng).map(|(member, score)| (member, decode(score)))
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let removed_bytes: usize = self.backlog.iter().map(Tree::heap_bytes).sum();
        CowBox::<Self>::block_bytes()
            + self.tree.heap_bytes()
            + self.scores.heap_bytes()
            + vec_bytes(&self.backlog)
            + removed_bytes
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.both(
            cursor,
            |mover, cursor| self.scores.compact(mover, cursor),
            |mover, cursor| self.tree.compact(mover, cursor),
        )
    }

    /// The trees hold the same bytes as the map, in about as many allocations.
    pub fn drop_cost(&self) -> usize {
        2 * self.scores.drop_cost()
    }
}

fn pairs_of(tree: &Tree) -> Vec<(&[u8], EncodedScore)> {
    tree.range(0..tree.len()).map(|(member, score)| (member, EncodedScore::new(score))).collect()
}

#[inline]
fn decode(score: &[u8]) -> f64 {
    split_score(score).0
}
