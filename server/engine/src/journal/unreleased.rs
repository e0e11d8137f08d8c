//! The effects whose writes may not yet be acknowledged, and who and what they concern.
//!
//! Nearly always the journal releases a round at once, and nobody asks. So the clients and the keys
//! are found only on demand, by reading the effects back.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use rondo_shard::effects::EffectBlock;

use crate::incoming_names::ORIGINALS;
use crate::prelude::*;

/// Reading back a larger block would hold up the core, so it counts as a change of all keys.
const READ_MAX_BYTES: usize = 2 << 20;

/// How far the journal has come, or has to come. Each is the first round that it has not passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frontiers {
    /// The stream holds the rounds.
    pub merged: u64,
    /// Their writes may be shown to other clients.
    pub shown: u64,
    /// Their writes may be acknowledged.
    pub released: u64,
}

impl Frontiers {
    pub fn covers(self, other: Frontiers) -> bool {
        self.union(other) == self
    }

    pub fn union(self, other: Frontiers) -> Frontiers {
        Frontiers {
            merged: self.merged.max(other.merged),
            shown: self.shown.max(other.shown),
            released: self.released.max(other.released),
        }
    }
}

/// For each key's hash, the frontier past its last change. The database is left out, since `MOVE`
/// and `COPY` change two.
#[derive(Default)]
struct ChangedKeys {
    frontiers: HashMap<u64, u64>,
    hasher: RandomState,
    /// The same for a change of all keys, such as a flush.
    all_keys: u64,
}

#[derive(Default)]
pub struct Unreleased {
    /// The merged blocks, and then the others.
    blocks: Vec<EffectBlock>,
    merged_count: usize,
    /// The targets of each round's effects, by client.
    writers: BTreeMap<(u64, ClientId), Targets>,
    /// The frontier past the last effect for the append-only file.
    last_change: u64,
    keys: ChangedKeys,
    /// How many of the blocks are counted in `writers`, and in `keys`.
    noted_count: usize,
    read_count: usize,
}

impl Unreleased {
    pub(super) fn take_in(&mut self, blocks: impl Iterator<Item = EffectBlock>) {
        self.blocks.extend(blocks);
    }

    /// The blocks of the rounds before `frontier` that are not yet merged, which they now count as.
    pub(super) fn merge_before(&mut self, frontier: u64) -> &mut [EffectBlock] {
        let (start, is_later) = (self.merged_count, |it: &EffectBlock| it.round >= frontier);
        let unmerged = &mut self.blocks[start..];
        if !unmerged.is_sorted_by_key(is_later) {
            unmerged.sort_by_key(is_later);
            self.noted_count = self.noted_count.min(start);
            self.read_count = self.read_count.min(start);
        }
        self.merged_count += unmerged.partition_point(|block| !is_later(block));
        &mut self.blocks[start..self.merged_count]
    }

    /// `frontier` is one at which a merge has ended.
    pub(super) fn forget_before(&mut self, frontier: u64, recycle: impl FnMut(EffectBlock)) {
        let count = self.blocks[..self.merged_count].partition_point(|it| it.round < frontier);
        self.blocks.drain(..count).for_each(recycle);
        self.merged_count -= count;
        self.noted_count = self.noted_count.saturating_sub(count);
        self.read_count = self.read_count.saturating_sub(count);
        if !self.writers.is_empty() {
            self.writers = self.writers.split_off(&(frontier, 0));
            self.keys.frontiers.retain(|_, changed| *changed > frontier);
            self.keys.frontiers.shrink_to_fit();
        }
    }

    /// Like [`Unreleased::forget_before`], but keeps what is for the append-only file.
    pub(super) fn forget_unlogged_before(
        &mut self,
        frontier: u64,
        mut recycle: impl FnMut(EffectBlock),
    ) {
        let (mut index, old_len) = (0, self.blocks.len());
        while let Some(block) =
            self.blocks[..self.merged_count].get(index).filter(|block| block.round < frontier)
        {
            if block.entries.iter().any(|entry| entry.targets.contains(Targets::AOF)) {
                index += 1;
                continue;
            }
            recycle(self.blocks.remove(index));
            self.merged_count -= 1;
            self.noted_count -= usize::from(index < self.noted_count);
            self.read_count -= usize::from(index < self.read_count);
        }
        if self.blocks.len() < old_len {
            self.writers
                .retain(|(round, _), targets| *round >= frontier || targets.contains(Targets::AOF));
        }
    }

    /// Who gets the effects of a client's commands in a round.
    pub fn targets_of(&mut self, round: u64, client: ClientId) -> Targets {
        self.note_writers();
        self.writers.get(&(round, client)).copied().unwrap_or(Targets::empty())
    }

    /// The frontier past the last change of any key, or a frontier that is released.
    pub fn last_change(&mut self) -> u64 {
        self.note_writers();
        self.last_change
    }

    /// Like [`Unreleased::last_change`], for one key.
    pub fn last_change_of(&mut self, key: &[u8]) -> u64 {
        self.note_writers();
        let start = std::mem::replace(&mut self.read_count, self.blocks.len());
        self.blocks[start..].iter().for_each(|block| self.keys.read(block));
        let changed = self.keys.frontiers.get(&self.keys.hasher.hash_one(key));
        changed.copied().unwrap_or(0).max(self.keys.all_keys)
    }

    fn note_writers(&mut self) {
        let start = std::mem::replace(&mut self.noted_count, self.blocks.len());
        for block in &self.blocks[start..] {
            for run in block.entries.chunk_by(|first, second| first.client == second.client) {
                let targets = Targets::from_iter(run.iter().map(|entry| entry.targets));
                let writer = self.writers.entry((block.round, run[0].client));
                *writer.or_insert(targets) |= targets;
                if targets.contains(Targets::AOF) {
                    self.last_change = self.last_change.max(block.round + 1);
                }
            }
        }
    }
}

impl ChangedKeys {
    fn read(&mut self, block: &EffectBlock) {
        let frontier = block.round + 1;
        if block.frames.len() > READ_MAX_BYTES {
            return self.all_keys = self.all_keys.max(frontier);
        }
        let (frames, mut start, mut request) = (block.frames.contiguous(), 0, Requests::default());
        for entry in &block.entries {
            request.clear();
            let parsed = Parser::default().parse(&frames[start..], READ_MAX_BYTES, &mut request);
            start += parsed.ok().flatten().expect("the server has written this command");
            let command = ORIGINALS.resolve(&request.all()).ok();
            // Replicas get the messages, which change nothing.
            if !entry.targets.contains(Targets::AOF)
                || command.is_some_and(|command| command.flags.contains(Flags::PUBSUB))
            {
                continue;
            }
            let mut has_keys = false;
            command.inspect(|command| {
                command.for_each_key(request.all(), |key, _| {
                    let changed = self.frontiers.entry(self.hasher.hash_one(key)).or_default();
                    (*changed, has_keys) = (frontier.max(*changed), true);
                })
            });
            if !has_keys {
                self.all_keys = self.all_keys.max(frontier);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(round: u64, targets: Targets, words: [&str; 3]) -> Vec<EffectBlock> {
        let (mut effects, position) =
            (Effects::default(), Position { round, ..Position::default() });
        effects.round = round;
        effects.record(position, (1, 0), targets, |effect| _ = effect.args(words));
        effects.take(EffectBlock::default).collect()
    }

    #[test]
    fn messages_for_replicas_do_not_pile_up_behind_a_write_that_waits_for_the_disk() {
        let mut unreleased = Unreleased::default();
        unreleased.take_in(blocks(1, Targets::all(), ["SET", "first", "v"]).into_iter());
        for round in 2..100 {
            unreleased.take_in(blocks(round, Targets::REPLICAS, ["PUBLISH", "c", "m"]).into_iter());
            assert_eq!(unreleased.last_change(), 2);
            unreleased.merge_before(round);
            unreleased.forget_unlogged_before(round, drop);
            assert_eq!(unreleased.targets_of(round, 1), Targets::REPLICAS);
            assert_eq!((unreleased.blocks.len(), unreleased.writers.len()), (2, 2));
        }
        unreleased.take_in(blocks(100, Targets::all(), ["SET", "second", "v"]).into_iter());
        unreleased.merge_before(101);
        unreleased.forget_unlogged_before(101, drop);
        assert_eq!([1, 100].map(|round| unreleased.targets_of(round, 1)), [Targets::all(); 2]);
        assert_eq!(unreleased.last_change(), 101);
    }
}
