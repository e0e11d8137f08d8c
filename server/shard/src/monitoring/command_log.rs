//! The calls that took long, or had a large request or reply.
//!
//! Shards note them at their own pace. Ids are given only when the notes of all shards are put in
//! position order, so the log reads as that of a single thread.

use std::collections::VecDeque;

use rondo_config::Config;
use rondo_model::client::Client;

use super::secrets::{REDACTED, secret_places};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    Slow,
    LargeRequest,
    LargeReply,
}

impl LogKind {
    /// With their names in `COMMANDLOG`.
    pub const ALL: [(&str, LogKind); 3] = [
        ("slow", LogKind::Slow),
        ("large-request", LogKind::LargeRequest),
        ("large-reply", LogKind::LargeReply),
    ];

    pub fn max_len(self, config: &Config) -> usize {
        match self {
            LogKind::Slow => config.slowlog.max_len,
            LogKind::LargeRequest => config.large_requests.max_len,
            LogKind::LargeReply => config.large_replies.max_len,
        }
    }
}

#[derive(Clone)]
pub struct LoggedCall {
    pub time_s: u64,
    /// Microseconds in the slow log, and bytes in the others.
    pub amount: u64,
    pub request: Requests,
    pub peer: String,
    pub client_name: String,
    pub position: Position,
    /// For a piece of a split command, an id that all its pieces share, so that they can be merged.
    pub piece_of: Option<usize>,
}

impl LoggedCall {
    /// An entry that still lacks its amount. Its request has no passwords, and is cut to the limits.
    #[cold]
    pub fn new(
        client: &Client,
        (command, request): (&Command, Arguments),
        config: &Config,
        position: Position,
        now_ms: u64,
    ) -> LoggedCall {
        let (limits, len, mut kept) = (&config.slowlog, request.len(), Requests::default());
        let kept_len = if len > limits.max_arguments { limits.max_arguments - 1 } else { len };
        let heads = request.heads(limits.max_argument_bytes);
        let secrets = secret_places(command, heads.clone().map(|(head, _)| head));
        for (argument, is_secret) in heads.zip(secrets).take(kept_len) {
            let (head, whole_len) = if is_secret { (REDACTED, REDACTED.len()) } else { argument };
            match whole_len.saturating_sub(limits.max_argument_bytes) {
                0 => kept.push(head),
                more_bytes => {
                    let note = format!("... ({more_bytes} more bytes)");
                    kept.push(&[&head[..limits.max_argument_bytes], note.as_bytes()].concat());
                }
            }
        }
        kept.extend((kept_len < len).then(|| format!("... ({} more arguments)", len - kept_len)));
        LoggedCall {
            time_s: now_ms / 1000,
            amount: 0,
            request: kept,
            peer: client.endpoints.peer.clone(),
            client_name: client.labels.load().name.clone(),
            position,
            piece_of: None,
        }
    }

    fn is_same_call(&self, other: &LoggedCall) -> bool {
        self.piece_of.is_some()
            && (self.position.round, self.piece_of) == (other.position.round, other.piece_of)
    }
}

#[derive(Default)]
pub struct CommandLog {
    /// This shard's calls since the last merge, oldest first.
    notes: VecDeque<LoggedCall>,
    /// How many older notes were dropped to keep `max_len`. They still use up ids.
    dropped_count: u64,
    /// The merged log, oldest first. Only the first shard has one.
    entries: VecDeque<LoggedCall>,
    next_id: u64,
}

impl CommandLog {
    pub fn note(&mut self, call: LoggedCall, max_len: usize) {
        self.notes.push_back(call);
        self.dropped_count += trim(&mut self.notes, max_len) as u64;
    }

    /// Moves the notes of this shard and of all the others to the entries.
    pub fn merge<'a>(&mut self, others: impl Iterator<Item = &'a mut CommandLog>, max_len: usize) {
        let mut notes = Vec::from_iter(self.notes.drain(..));
        self.next_id += std::mem::take(&mut self.dropped_count);
        for other in others {
            notes.extend(other.notes.drain(..));
            self.next_id += std::mem::take(&mut other.dropped_count);
        }
        notes.sort_by_key(|call| Position { serial: 0, ..call.position });
        notes.dedup_by(|later, first| {
            first.is_same_call(later).then(|| first.amount += later.amount).is_some()
        });
        self.next_id += notes.len() as u64;
        self.entries.extend(notes);
        trim(&mut self.entries, max_len);
    }

    /// The entries with their ids, newest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (u64, &LoggedCall)> {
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
fn trim(calls: &mut VecDeque<LoggedCall>, max_len: usize) -> usize {
    calls.drain(..calls.len().saturating_sub(max_len)).count()
}

impl Keys<'_> {
    /// Adds a call to a log, with its microseconds or its bytes.
    pub fn log_call(&mut self, kind: LogKind, call: LoggedCall, amount: u64) {
        let max_len = kind.max_len(self.config());
        self.shards[0].command_logs[kind as usize].note(LoggedCall { amount, ..call }, max_len);
    }
}
