//! Orders effects by position, and wraps those of one command in a transaction.

use rondo_shard::effects::EffectEntry;

use super::{Marker, StreamTarget, StreamTargets};
use crate::prelude::*;

/// The most that each of the merger's buffers keeps between merges.
const KEPT_BYTES: usize = 1 << 20;

/// An effect, and where its frame lies.
struct Located {
    entry: EffectEntry,
    batch: usize,
    start: Mark,
}

#[derive(Default)]
pub struct Merger {
    /// Effects whose rounds may lie past the frontier.
    pub waiting: Vec<Effects>,
    pub markers: Vec<Marker>,
    pub stream_targets: StreamTargets,
    order: Vec<Located>,
}

impl Merger {
    /// Frees the buffers that a burst has grown.
    pub fn trim(&mut self) {
        self.order.shrink_to(KEPT_BYTES / size_of::<Located>());
        for (_, target) in self.stream_targets.each() {
            if target.records.capacity() > KEPT_BYTES || !target.is_open() {
                target.records = Output::default();
            }
        }
    }

    /// Writes out the rounds before `frontier`, and gives their buffers to `recycle`.
    pub fn merge(&mut self, frontier: u64, recycle: impl FnMut(Effects)) {
        let batches: Vec<_> = self.waiting.extract_if(.., |batch| batch.round < frontier).collect();
        let mut markers: Vec<_> =
            self.markers.extract_if(.., |marker| marker.position.round < frontier).collect();
        for (batch, effects) in batches.iter().enumerate() {
            let mut start = Mark::default();
            let locate = |&entry: &EffectEntry| Located {
                entry,
                batch,
                start: std::mem::replace(&mut start, entry.end),
            };
            self.order.extend(effects.entries.iter().map(locate));
        }
        // Each batch is in order already, which the stable sort makes use of.
        self.order.sort_by_key(|located| located.entry.position);
        markers.sort_by_key(|marker| marker.position);

        let mut rest = &self.order[..];
        for Marker { position, action } in markers {
            let before;
            (before, rest) =
                rest.split_at(rest.partition_point(|located| located.entry.position < position));
            write_records(before, &batches, &mut self.stream_targets);
            self.stream_targets.drain();
            action(&mut self.stream_targets);
        }
        write_records(rest, &batches, &mut self.stream_targets);
        self.order.clear();
        batches.into_iter().for_each(recycle);
    }
}

fn write_records(effects: &[Located], batches: &[Effects], targets: &mut StreamTargets) {
    let record_of = |located: &Located| {
        let Position { round, index, piece, .. } = located.entry.position;
        (round, index, piece == Position::WAITERS)
    };
    for (wanted_by, target) in targets.each().into_iter().filter(|(_, target)| target.is_open()) {
        for record in effects.chunk_by(|first, second| record_of(first) == record_of(second)) {
            write_record(record, wanted_by, batches, target);
        }
    }
}

#[inline]
fn write_record(
    record: &[Located],
    wanted_by: Targets,
    batches: &[Effects],
    target: &mut StreamTarget,
) {
    let wanted = record.iter().filter(|located| located.entry.targets.contains(wanted_by));
    let is_transaction = wanted.clone().nth(1).is_some();
    for (number, Located { entry, batch, start }) in wanted.enumerate() {
        target.select(entry.db);
        if is_transaction && number == 0 {
            target.records.push(b"*1\r\n$5\r\nMULTI\r\n");
        }
        target.records.push_range(&batches[*batch].frames, *start, entry.end);
    }
    if is_transaction {
        target.records.push(b"*1\r\n$4\r\nEXEC\r\n");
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

    fn batch(effects: &[(Position, usize, Targets, &str)]) -> Effects {
        let mut batch = Effects { round: effects[0].0.round, ..Effects::default() };
        for &(position, db, targets, word) in effects {
            batch.record(position, db, targets, |effect| _ = effect.arg(word));
        }
        batch
    }

    #[test]
    fn the_stream_follows_positions_up_to_the_frontier() {
        let (all, mut merger) = (Targets::all(), Merger::default());
        merger.stream_targets.aof.replace(Some(Box::new(Words::default())));
        let marked = batch(&[
            (at(1, 0, 1), 0, all, "a"),
            (at(1, 1, 1), 0, all, "c"),
            (at(1, 1, Position::WAITERS), 0, all, "e"),
        ]);
        let mark =
            |targets: &mut StreamTargets| targets.aof.sink::<Words>().unwrap().0.push("|".into());
        merger.markers.push(Marker { position: at(1, 2, 1), action: Box::new(mark) });
        merger.waiting = vec![
            batch(&[(at(2, 0, 1), 0, all, "later")]),
            batch(&[
                (at(1, 0, 2), 0, Targets::REPLICAS, "b"),
                (at(1, 1, 2), 3, all, "d"),
                (at(1, 3, 1), 0, all, "f"),
            ]),
            marked,
        ];
        merger.merge(2, drop);
        merger.stream_targets.commit(2);
        let words = merger.stream_targets.aof.sink::<Words>().unwrap().0.join(" ");
        assert_eq!(words, "SELECT 0 a MULTI c SELECT 3 d EXEC SELECT 0 e | f");
        assert_eq!(merger.waiting.len(), 1);
    }
}
