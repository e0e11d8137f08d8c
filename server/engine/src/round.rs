//! A round: the commands that one core has gathered, sorted by the shards that run them.

use std::sync::{Mutex, PoisonError};

use rondo_atomic::AtomicBool;
use rondo_sequence::AtomicBox;
use rondo_shard::keys::Gathering;

use crate::context::{FollowUp, Job};
use crate::prelude::*;

/// A command and where its request, name included, lies in some [`Requests`].
#[derive(Clone)]
pub(crate) struct PlannedCall {
    pub command: &'static Command,
    pub request: Range<usize>,
}

/// Why a request was not run.
pub(crate) struct Rejection {
    pub command: Option<&'static Command>,
    pub error: Error,
}

/// What a step does. The word-sized tag keeps the fields aligned, so a step is cheap to move.
#[repr(u64)]
pub(crate) enum Action {
    /// A whole command.
    Run(PlannedCall),
    /// One piece of a split command: the handler on some of the arguments, or on one shard.
    Piece { call: PlannedCall, arguments: Range<usize>, is_first: bool },
    /// A whole transaction, whose commands are in [`Round::queued`].
    Exec { call: PlannedCall, queued: Range<usize> },
    /// The start of a transaction whose commands follow as steps of their own.
    OpenExec { call: PlannedCall, len: usize },
    /// A call for a migrating slot, which is redirected unless its keys are here.
    Guarded { call: PlannedCall, queued: Range<usize>, kind: Guarded },
    /// Forgets the keys that the caller watches on the shards that run this step.
    Unwatch,
    /// Takes the caller off the server's lists, since its connection is about to close.
    Disconnect,
    /// Answers with an error that the planner found.
    Refuse(Box<Rejection>),
    /// Work that no client asked for.
    Task(AtomicBox<Job>),
}

/// What a call does once its guard has let it pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guarded {
    Run,
    /// Runs a whole transaction.
    Exec,
    /// Answers that it is queued.
    Queueing,
}

/// Every step leaves one reply, which may be empty.
pub(crate) struct Step {
    pub action: Action,
    /// The index in [`Round::callers`].
    pub caller: u32,
    pub index: u32,
    pub piece: u32,
    pub in_transaction: bool,
}

impl Step {
    #[inline]
    pub fn call(&self) -> Option<&PlannedCall> {
        match &self.action {
            Action::Run(call)
            | Action::Piece { call, .. }
            | Action::Exec { call, .. }
            | Action::Guarded { call, .. }
            | Action::OpenExec { call, .. } => Some(call),
            Action::Unwatch | Action::Disconnect | Action::Refuse(_) | Action::Task(_) => None,
        }
    }

    /// The key to prefetch.
    #[inline(always)]
    pub fn first_key<'a>(&self, all: &'a Requests) -> Option<&'a [u8]> {
        match &self.action {
            Action::Run(call) => all.get(call.request.start + call.command.first_key?),
            Action::Piece { call, arguments, .. } => {
                call.command.first_key.and_then(|_| all.get(arguments.start))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub replies: Output,
    /// Where each step's reply ends.
    pub ends: Vec<Mark>,
    pub effects: Effects,
    pub follow_up: FollowUp,
    /// How long the part took to run.
    pub elapsed_ns: u64,
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Part {
    pub steps: Vec<Step>,
    pub outcome: AtomicBox<Outcome>,
}

#[derive(Default)]
pub(crate) struct Round {
    pub origin: usize,
    /// The shard for commands without keys. It is the origin's, unless another core is holding
    /// that, perhaps for a long script.
    pub home: usize,
    /// The version of the settings that it was planned under, unless it holds only tasks.
    pub version: Option<u64>,
    /// The version of the list of keys that blocked clients wait for across shards.
    pub cross_shard_version: u64,
    /// The memory limit was passed, with nothing to evict, when it was planned.
    pub is_out_of_memory: bool,
    pub is_outside_sequence: bool,
    /// Whether it may send a message to a channel, other than a keyspace notification.
    pub may_publish: bool,
    /// Slots are counted, or even a call with a small reply may belong in a log of large ones.
    pub is_measured: bool,
    pub requests: Requests,
    /// One for each connection, and another for each `SELECT` that changes its database.
    pub callers: Vec<Caller>,
    pub queued: Vec<PlannedCall>,
    /// For each gathered call, by the start of its request.
    pub gatherings: BTreeMap<usize, Gathering>,
    /// The time of the slow pieces of each split call, by the start of its request.
    slow_pieces_ns: Mutex<BTreeMap<usize, u64>>,
    /// One for each shard, and then the tail, which runs last and under one loan.
    pub parts: Box<[Part]>,
    /// The shards that have a part or are lent.
    pub shards: ShardSet,
    pub lenders: ShardSet,
    /// Whether a part has handed anything to the journal.
    pub has_effects: AtomicBool,
    pub state: RoundState<Round, Shard>,
}

impl AsRef<RoundState<Round, Shard>> for Round {
    #[inline]
    fn as_ref(&self) -> &RoundState<Round, Shard> {
        &self.state
    }
}

impl Round {
    pub fn new(origin: usize, shard_count: usize) -> Self {
        let parts = (0..=shard_count).map(|_| Part::default()).collect();
        Round { origin, parts, ..Round::default() }
    }

    #[inline]
    pub fn tail(&self) -> usize {
        self.parts.len() - 1
    }

    /// The parts that may hold steps.
    pub fn used_parts(&self) -> impl Iterator<Item = usize> + use<> {
        self.shards.iter().chain((!self.lenders.is_empty()).then_some(self.tail()))
    }

    #[inline]
    pub fn request(&self, call: &PlannedCall) -> Arguments<'_> {
        self.requests.slice(call.request.clone())
    }

    /// Returns the time of that call's earlier slow pieces, if it has any.
    pub fn add_slow_piece(&self, start: usize, elapsed_ns: u64) -> Option<u64> {
        let mut calls = self.slow_pieces_ns.lock().unwrap_or_else(PoisonError::into_inner);
        let sum_ns = calls.get(&start).unwrap_or(&0) + elapsed_ns;
        calls.insert(start, sum_ns)
    }

    /// Empties it, keeping its buffers.
    pub fn reset(&mut self) {
        self.used_parts().for_each(|part| self.parts[part].steps.clear());
        (self.is_out_of_memory, self.is_outside_sequence, self.may_publish) = Default::default();
        self.is_measured = false;
        self.requests.clear();
        self.callers.clear();
        self.queued.clear();
        if !self.gatherings.is_empty() {
            self.gatherings.clear();
        }
        if self.slow_pieces_ns.get_mut().is_ok_and(|calls| !calls.is_empty()) {
            self.slow_pieces_ns = Mutex::default();
        }
        (self.version, self.shards, self.lenders) = Default::default();
        *self.has_effects.get_mut() = false;
    }

    /// Whether it has to be planned again. All shards have the same settings at its position,
    /// so they decide alike.
    #[inline]
    pub fn is_stale(&self, settings: &Settings) -> bool {
        self.version.is_some_and(|version| {
            version != settings.version
                || self.cross_shard_version != settings.cross_shard_keys.version
                    && !self.has_shards_for_waiters(settings)
        })
    }

    /// Readies it for publishing.
    pub fn seal(&mut self) {
        self.state.prepare(self.origin, self.shards, self.lenders);
        self.state.is_barrier = self.may_publish;
    }

    /// Whether a round planned under an older list of cross-shard keys still has the shards it
    /// needs. Planning every such round again would let a stream of new keys starve other cores.
    #[cold]
    fn has_shards_for_waiters(&self, settings: &Settings) -> bool {
        self.used_parts().all(|part| {
            let held = if part == self.tail() { self.lenders } else { ShardSet::of(part) };
            let fits = |call: &PlannedCall, in_transaction| {
                let request = self.request(call);
                held.covers(settings.shards_for_waiters(call.command, request, in_transaction))
            };
            self.parts[part].steps.iter().all(|step| match &step.action {
                Action::Exec { queued, .. } => {
                    self.queued[queued.clone()].iter().all(|call| fits(call, true))
                }
                // Checking the first piece is enough, since every piece names the whole call.
                Action::Piece { is_first: false, .. } => true,
                _ => step.call().is_none_or(|call| fits(call, step.in_transaction)),
            })
        })
    }
}
