//! Orders effects by position, and wraps those of one command in a transaction.

use rondo_shard::effects::{EffectBlock, EffectEntry, share_block};

use super::{Marker, StreamTarget, StreamTargets};
use crate::prelude::*;

/// The most that each of the merger's buffers keeps between merges.
const KEPT_BYTES: usize = 1 << 20;

/// An effect, and where its frame lies.
struct Located {
    entry: EffectEntry,
    block: usize,
    start: Mark,
}

#[derive(Default)]
pub struct Merger {
    /// Markers whose rounds may lie past the frontier.
    pub markers: Vec<Marker>,
    pub stream_targets: StreamTargets,
    order: Vec<Located>,
}

impl Merger {
    /// Frees the buffers that a burst has grown.
    pub fn trim(&mut self) {
        self.order.shrink_to(KEPT_BYTES / size_of::<Located>());
        self.stream_targets.each().into_iter().for_each(|(_, target)| target.trim(KEPT_BYTES));
    }

    /// Writes out the rounds before `frontier`, of which `blocks` has all effects.
    pub fn merge(&mut self, blocks: &mut [EffectBlock], frontier: u64) {
        let mut markers: Vec<_> =
            self.markers.extract_if(.., |marker| marker.position.round < frontier).collect();
        if markers.is_empty() && is_stream_already(blocks) {
            return blocks.iter_mut().for_each(|block| self.pass_on(block));
        }
        for (block, EffectBlock { entries, .. }) in blocks.iter().enumerate() {
            let mut start = Mark::default();
            let locate = |&entry: &EffectEntry| Located {
                entry,
                block,
                start: std::mem::replace(&mut start, entry.end),
            };
            self.order.extend(entries.iter().map(locate));
        }
        // Each block is in order already, which the stable sort makes use of.
        self.order.sort_by_key(|located| located.entry.position);
        markers.sort_by_key(|marker| marker.position);

        let mut rest = &self.order[..];
        for Marker { position, action } in markers {
            let before;
            (before, rest) =
                rest.split_at(rest.partition_point(|located| located.entry.position < position));
            write_records(before, blocks, &mut self.stream_targets);
            self.stream_targets.drain();
            action(&mut self.stream_targets);
        }
        write_records(rest, blocks, &mut self.stream_targets);
        self.order.clear();
    }

    fn pass_on(&mut self, block: &mut EffectBlock) {
        share_block(&mut block.frames);
        for (_, target) in self.stream_targets.each().into_iter().filter(|(_, it)| it.is_open()) {
            target.select(block.entries[0].db);
            target.push_block(&block.frames);
        }
    }
}

/// What the effects that make up one record have in common.
#[inline]
fn record_of(entry: &EffectEntry) -> (u64, u32, bool) {
    let Position { round, index, piece, .. } = entry.position;
    (round, index, piece == Position::WAITERS)
}

/// Whether the blocks, one after the other, are what every target is to get: they are in order,
/// and need no `MULTI` and no `SELECT` within them. That is usual for the rounds of one shard.
fn is_stream_already(blocks: &[EffectBlock]) -> bool {
    let mut last = None;
    blocks.iter().all(|EffectBlock { entries, .. }| {
        entries.iter().all(|entry| {
            entry.targets.is_all()
                && entry.db == entries[0].db
                && last.replace(record_of(entry)) < Some(record_of(entry))
        })
    })
}

fn write_records(effects: &[Located], blocks: &[EffectBlock], targets: &mut StreamTargets) {
    let write = |wanted_by, target: &mut StreamTarget| {
        effects
            .chunk_by(|first, second| record_of(&first.entry) == record_of(&second.entry))
            .for_each(|record| write_record(record, wanted_by, blocks, target));
    };
    if targets.are_in_step() && effects.iter().all(|located| located.entry.targets.is_all()) {
        write(Targets::AOF, &mut targets.aof);
        targets.replicas.follow(&mut targets.aof);
    } else {
        let open = targets.each().into_iter().filter(|(_, target)| target.is_open());
        open.for_each(|(wanted_by, target)| write(wanted_by, target));
    }
}

#[inline]
fn write_record(
    record: &[Located],
    wanted_by: Targets,
    blocks: &[EffectBlock],
    target: &mut StreamTarget,
) {
    let wanted = record.iter().filter(|located| located.entry.targets.contains(wanted_by));
    let is_transaction = wanted.clone().nth(1).is_some();
    for (number, Located { entry, block, start }) in wanted.enumerate() {
        target.select(entry.db);
        if is_transaction && number == 0 {
            target.push(b"*1\r\n$5\r\nMULTI\r\n");
        }
        target.push_range(&blocks[*block].frames, *start, entry.end);
    }
    if is_transaction {
        target.push(b"*1\r\n$4\r\nEXEC\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{Commit, Sink};

    #[derive(Default)]
    struct Words(Vec<String>);

    impl Sink for Words {
        fn append(&mut self, records: &mut Output) {
            let text = String::from_utf8(records.contiguous().into_owned()).unwrap();
            self.0.extend(
                text.lines().filter(|line| !line.starts_with(['*', '$'])).map(String::from),
            );
        }

        fn commit(&mut self, _: u64) -> Commit {
            Commit::Done
        }
    }

    fn at(round: u64, index: u32, piece: u32) -> Position {
        Position { round, index, piece, serial: 1 }
    }

    fn blocks(part: &[(Position, usize, Targets, &str)]) -> Vec<EffectBlock> {
        let mut effects = Effects::default();
        for &(position, db, targets, word) in part {
            effects.record(position, (1, db), targets, |effect| _ = effect.arg(word));
        }
        effects.take(EffectBlock::default).collect()
    }

    #[test]
    fn the_stream_follows_positions_up_to_the_frontier() {
        let (all, mut merger) = (Targets::all(), Merger::default());
        merger.stream_targets.aof.replace(Some(Box::new(Words::default())));
        let mark =
            |targets: &mut StreamTargets| targets.aof.sink::<Words>().unwrap().0.push("|".into());
        let markers = [at(1, 2, 1), at(2, 0, 1)];
        merger.markers.extend(markers.map(|position| Marker { position, action: Box::new(mark) }));
        let mut merged = blocks(&[
            (at(1, 0, 2), 0, Targets::REPLICAS, "b"),
            (at(1, 1, 2), 3, all, "d"),
            (at(1, 3, 1), 0, all, "f"),
        ]);
        merged.extend(blocks(&[
            (at(1, 0, 1), 0, all, "a"),
            (at(1, 1, 1), 0, all, "c"),
            (at(1, 1, Position::WAITERS), 0, all, "e"),
        ]));
        merger.merge(&mut merged, 2);
        merger.stream_targets.commit(2);
        let words = merger.stream_targets.aof.sink::<Words>().unwrap().0.join(" ");
        assert_eq!(words, "SELECT 0 a MULTI c SELECT 3 d EXEC SELECT 0 e | f");
        assert_eq!(merger.markers.len(), 1);
    }

    /// Keeps the stream as it is given, with its chunks.
    #[derive(Default)]
    struct Kept(Output);

    impl Sink for Kept {
        fn append(&mut self, records: &mut Output) {
            self.0.push_all(records);
        }

        fn commit(&mut self, _: u64) -> Commit {
            Commit::Done
        }
    }

    #[test]
    fn both_targets_share_the_blocks_of_a_large_round() {
        let words = Vec::from_iter((0..500).map(|number| format!("{number:01000}")));
        let frames = String::from_iter(words.iter().map(|it| format!("*1\r\n$1000\r\n{it}\r\n")));
        for part_count in [1, 3] {
            let mut merger = Merger::default();
            for (_, target) in merger.stream_targets.each().into_iter().take(2) {
                target.replace(Some(Box::new(Kept::default())));
            }
            let effect = |index: usize| (at(1, index as u32, 1), 0, Targets::all(), &*words[index]);
            let part = |first| Vec::from_iter((first..500).step_by(part_count).map(effect));
            merger.merge(&mut Vec::from_iter((0..part_count).flat_map(|n| blocks(&part(n)))), 2);
            merger.stream_targets.commit(2);
            let StreamTargets { aof, replicas, .. } = &mut merger.stream_targets;
            let [aof, replicas] = [aof, replicas].map(|target| {
                let stream = &target.sink::<Kept>().unwrap().0;
                assert!(stream.contiguous()[23..] == *frames.as_bytes());
                assert!(stream.private_bytes_since(Mark::default()) < stream.len() / 8);
                Vec::from_iter(stream.pieces().filter_map(|(_, chunk)| Some(chunk?.as_ptr())))
            });
            assert_eq!(aof, replicas);
        }
    }
}
