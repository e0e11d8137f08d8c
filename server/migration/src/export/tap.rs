//! The queue that brings an export's thread the server's writes and the slices of its snapshot, in
//! the order of their positions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;

use rondo_engine::AllShards;
use rondo_engine::journal::{Commit, Sink};
use rondo_model::Targets;
use rondo_resp::Output;

use super::snapshot::Slice;
use crate::Migrator;
use crate::job::Job;
use crate::protocol::Failure;

pub(super) enum Item {
    /// Whole records, of all slots.
    Writes(Output),
    Slice(Slice),
    /// The slots are paused from here on.
    Pause,
}

#[derive(Clone)]
pub(super) struct Tap {
    pub job: Arc<Job>,
    pub items: Sender<Item>,
    /// The writes that are queued, or held back behind a slot's copy.
    pub backlog_bytes: Arc<AtomicUsize>,
    pub limit_bytes: usize,
}

impl Tap {
    pub fn open(self, migrator: &Migrator, cx: &mut AllShards) {
        migrator.tap_count.fetch_add(1, Ordering::Relaxed);
        cx.change_settings(|settings| settings.effect_targets |= Targets::EXPORTS);
        cx.mark_stream(move |targets| match targets.exports.sink::<Taps>() {
            Some(Taps(taps)) => taps.push(self),
            None => _ = targets.exports.replace(Some(Box::new(Taps(vec![self])))),
        });
    }

    pub fn close(migrator: &Migrator, cx: &mut AllShards, job_number: u64) {
        let is_last = migrator.tap_count.fetch_sub(1, Ordering::Relaxed) == 1;
        if is_last {
            cx.change_settings(|settings| settings.effect_targets -= Targets::EXPORTS);
        }
        cx.mark_stream(move |targets| match targets.exports.sink::<Taps>() {
            Some(Taps(taps)) if !is_last => taps.retain(|tap| tap.job.number != job_number),
            _ => _ = targets.exports.replace(None),
        });
    }

    pub fn send(&self, item: Item) {
        // The thread closes its tap only some time after it has stopped reading.
        _ = self.items.send(item);
    }

    fn send_writes(&self, writes: Output) {
        let len = writes.len();
        if self.backlog_bytes.fetch_add(len, Ordering::Relaxed) + len > self.limit_bytes {
            self.job.fail(Failure::Overflow);
        } else {
            self.send(Item::Writes(writes));
        }
    }
}

/// No reply ever waits for a migration.
struct Taps(Vec<Tap>);

impl Sink for Taps {
    fn append(&mut self, records: &mut Output) {
        for tap in &self.0 {
            let mut writes = Output::default();
            writes.push_all(records);
            tap.send_writes(writes);
        }
    }

    fn commit(&mut self, _: u64) -> Commit {
        Commit::Done
    }
}
