//! One replica, as its master sees it.

use rondo_config::{HostPort, OutputLimit};
use rondo_engine::services::replication::{Acknowledgement, Feed};
use rondo_model::client::{ClientId, ReplConf};
use rondo_resp::Output;

use super::Backlog;
use super::throttle::{Allowance, Observation, Pace};

/// How far a transfer runs ahead of a replica's socket. No output limit counts this much.
pub const WINDOW_BYTES: u64 = 4 << 20;
/// With this much unsent, a replica gets no more copies, but only the backlog's sealed blocks.
const COPIED_BYTES: u64 = 256 * 1024;

/// The connection of a replica.
pub trait Peer {
    fn id(&self) -> ClientId;

    fn feed(&self, feed: Feed);

    /// How many of the bytes that it was fed have left.
    fn sent_bytes(&self) -> u64;

    fn received_bytes(&self) -> u64;

    fn is_closed(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    /// It waits for a snapshot to begin.
    Waiting,
    /// Its snapshot has begun, and none of it is sent yet.
    Preparing,
    Receiving,
    /// It finds the mark that ends its snapshot only if nothing follows, so the stream waits for
    /// its first acknowledgement.
    Loading,
    Online,
}

pub struct Replica<P> {
    pub peer: P,
    pub address: HostPort,
    pub replconf: ReplConf,
    /// Whether it came with `PSYNC`. A replica that came with `SYNC` never acknowledges.
    pub acknowledges: bool,
    pub phase: ReplicaState,
    pub acknowledged: Acknowledgement,
    /// When it last acknowledged, or else when it connected.
    pub acknowledged_ms: u64,
    pub(super) has_acknowledged: bool,
    /// How much of the stream's end it has yet to be fed. The backlog keeps that.
    pub(super) held_bytes: usize,
    fed_bytes: u64,
    /// The value of `fed_bytes` at the end of its snapshot.
    snapshot_end: u64,
    /// A count that grows while it is alive, and when that last grew.
    last_activity: (u64, u64),
    over_soft_limit_since_ms: Option<u64>,
    pace: Pace,
}

impl<P: Peer> Replica<P> {
    pub fn new(peer: P, host: String, replconf: ReplConf, now_ms: u64) -> Self {
        Replica {
            peer,
            address: HostPort { host, port: replconf.port },
            replconf,
            acknowledges: false,
            phase: ReplicaState::Waiting,
            acknowledged: Acknowledgement::default(),
            acknowledged_ms: now_ms,
            has_acknowledged: false,
            held_bytes: 0,
            fed_bytes: 0,
            snapshot_end: 0,
            last_activity: (0, now_ms),
            over_soft_limit_since_ms: None,
            pace: Pace::default(),
        }
    }

    pub fn is_online(&self) -> bool {
        self.phase == ReplicaState::Online
    }

    pub fn is_in_transfer(&self) -> bool {
        matches!(self.phase, ReplicaState::Preparing | ReplicaState::Receiving)
    }

    pub fn lag_s(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.acknowledged_ms) / 1000
    }

    pub fn unsent_bytes(&self) -> u64 {
        self.fed_bytes.saturating_sub(self.peer.sent_bytes())
    }

    pub(super) fn unsent_snapshot_bytes(&self) -> usize {
        self.snapshot_end.saturating_sub(self.peer.sent_bytes()) as usize
    }

    /// How much of the stream waits for it.
    pub(super) fn lag_bytes(&self) -> usize {
        let sent_bytes = self.peer.sent_bytes().max(self.snapshot_end);
        self.fed_bytes.saturating_sub(sent_bytes) as usize + self.held_bytes
    }

    /// Whether it is owed what is added to the stream now.
    pub(super) fn takes_stream(&self) -> bool {
        self.phase != ReplicaState::Waiting && !self.replconf.wants_snapshot_only
    }

    /// Whether it waits for the backlog's open block to be sealed.
    pub(super) fn awaits_seal(&self) -> bool {
        self.is_online() && self.held_bytes > 0
    }

    pub(super) fn send(&mut self, bytes: Output) {
        self.fed_bytes += bytes.len() as u64;
        self.peer.feed(Feed::Bytes(bytes));
    }

    pub(super) fn send_snapshot(&mut self, bytes: Output) {
        self.send(bytes);
        (self.phase, self.snapshot_end) = (ReplicaState::Receiving, self.fed_bytes);
    }

    /// Feeds it what is held for it, once it is online.
    pub(super) fn catch_up(&mut self, backlog: &Backlog) {
        if !self.is_online() {
            return;
        }
        let bytes = match self.unsent_bytes() < COPIED_BYTES {
            true => backlog.last(self.held_bytes),
            false => backlog.last_sealed(self.held_bytes),
        };
        if !bytes.is_empty() {
            self.held_bytes -= bytes.len();
            self.send(bytes);
        }
    }

    /// A snapshot queues more than its window only if no overflow file can take it. That excess is
    /// held to the same limit, apart from the stream.
    pub(super) fn is_over_hard_limit(&self, limit: OutputLimit) -> bool {
        let snapshot_bytes = self.unsent_snapshot_bytes().saturating_sub(WINDOW_BYTES as usize);
        (1..=self.lag_bytes().max(snapshot_bytes)).contains(&limit.hard_bytes)
    }

    /// How far the writers have to be slowed for it. A client that only listens to the stream, such
    /// as `redis-cli --replica`, is not worth that.
    pub(super) fn allowance(&mut self, limit: OutputLimit, now_ms: u64) -> Option<Allowance> {
        if !self.acknowledges || !self.takes_stream() {
            return None;
        }
        let (lag_bytes, sent_bytes) = (self.lag_bytes(), self.peer.sent_bytes());
        let is_streaming = self.is_online() && (self.snapshot_end == 0 || self.has_acknowledged);
        let progress = match self.phase {
            // Its own socket may hold seconds of the stream, which it runs without taking more.
            _ if is_streaming => sent_bytes.wrapping_add(self.acknowledged.offset),
            // It is the master that has yet to send something.
            ReplicaState::Preparing | ReplicaState::Receiving if self.unsent_bytes() == 0 => now_ms,
            _ => sent_bytes + self.peer.received_bytes(),
        };
        self.pace.review(
            Observation { lag_bytes, sent_bytes, is_streaming, progress },
            limit,
            now_ms,
        )
    }

    /// The time does not run for a replica that the writers are slowed for.
    pub(super) fn outstays_soft_limit(&mut self, limit: OutputLimit, now_ms: u64) -> bool {
        let is_over =
            (1..=self.lag_bytes()).contains(&limit.soft_bytes) && !self.pace.is_alive(now_ms);
        let since_ms = is_over.then(|| self.over_soft_limit_since_ms.unwrap_or(now_ms));
        self.over_soft_limit_since_ms = since_ms;
        since_ms.is_some_and(|since_ms| now_ms.saturating_sub(since_ms) / 1000 > limit.soft_seconds)
    }

    /// How long it has neither sent anything nor read any of its snapshot, while it was expected
    /// to.
    pub(super) fn silence_ms(&mut self, now_ms: u64) -> u64 {
        let is_excused = match self.phase {
            ReplicaState::Waiting | ReplicaState::Preparing => true,
            ReplicaState::Receiving => self.unsent_bytes() == 0,
            ReplicaState::Loading | ReplicaState::Online => !self.acknowledges,
        };
        let count = self.peer.received_bytes() + self.peer.sent_bytes().min(self.snapshot_end);
        if is_excused || count != self.last_activity.0 {
            self.last_activity = (count, now_ms);
        }
        now_ms.saturating_sub(self.last_activity.1)
    }
}
