//! The calls that took longer than `slowlog-log-slower-than`.
//!
//! Shards note them at their own pace. Ids are given only when the notes of all shards are put in
//! position order, so the log reads as that of a single thread.

use std::collections::VecDeque;

use rondo_config::SlowLogConfig;

use super::redacted;
use crate::prelude::*;

pub struct SlowCall {
    pub time_s: u64,
    pub elapsed_us: u64,
    pub request: Requests,
    pub peer: String,
    pub client_name: String,
    pub position: Position,
    /// For a piece of a split command, an id that all its pieces share, so that they can be merged.
    pub piece_of: Option<usize>,
}

impl SlowCall {
    /// A whole request, without passwords and cut to the limits.
    pub fn abridge(command: &Command, request: Arguments, limits: &SlowLogConfig) -> Requests {
        let (len, mut kept) = (request.len(), Requests::default());
        let kept_len = if len > limits.max_arguments { limits.max_arguments - 1 } else { len };
        for argument in redacted(command, request).take(kept_len) {
            match argument.split_at_checked(limits.max_argument_bytes) {
                Some((head, tail @ [_, ..])) => {
                    let note = format!("... ({} more bytes)", tail.len());
                    kept.push(&[head, note.as_bytes()].concat());
                }
                _ => kept.push(argument),
            }
        }
        kept.extend((kept_len < len).then(|| format!("... ({} more arguments)", len - kept_len)));
        kept
    }

    fn is_same_call(&self, other: &SlowCall) -> bool {
        self.piece_of.is_some()
            && (self.position.round, self.piece_of) == (other.position.round, other.piece_of)
    }
}

#[derive(Default)]
pub struct SlowLog {
    /// This shard's calls since the last merge, oldest first.
    notes: VecDeque<SlowCall>,
    /// How many older notes were dropped to keep `max_len`. They still use up ids.
    dropped_count: u64,
    /// The merged log, oldest first. Only the first shard has one.
    entries: VecDeque<SlowCall>,
    next_id: u64,
}

impl SlowLog {
    pub fn note(&mut self, call: SlowCall, max_len: usize) {
        self.notes.push_back(call);
        self.dropped_count += trim(&mut self.notes, max_len) as u64;
    }

    /// Moves the notes of this shard and of all the others to the entries.
    pub fn merge<'a>(&mut self, others: impl Iterator<Item = &'a mut SlowLog>, max_len: usize) {
        let mut notes = Vec::from_iter(self.notes.drain(..));
        self.next_id += std::mem::take(&mut self.dropped_count);
        for other in others {
            notes.extend(other.notes.drain(..));
            self.next_id += std::mem::take(&mut other.dropped_count);
        }
        notes.sort_by_key(|call| Position { serial: 0, ..call.position });
        notes.dedup_by(|later, first| {
            first.is_same_call(later).then(|| first.elapsed_us += later.elapsed_us).is_some()
        });
        self.next_id += notes.len() as u64;
        self.entries.extend(notes);
        trim(&mut self.entries, max_len);
    }

    /// The entries with their ids, newest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (u64, &SlowCall)> {
        let entries = self.entries.iter().rev().enumerate();
        entries.map(|(age, call)| (self.next_id - 1 - age as u64, call))
    }

    /// How many calls have ever been logged, up to the last merge.
    pub fn call_count(&self) -> u64 {
        self.next_id
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}

/// Drops the oldest, and returns how many.
fn trim(calls: &mut VecDeque<SlowCall>, max_len: usize) -> usize {
    calls.drain(..calls.len().saturating_sub(max_len)).count()
}
