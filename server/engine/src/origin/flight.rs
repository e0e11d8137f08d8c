//! A round as its origin knows it: how its replies go back together.

use std::ops::Range;
use std::sync::Arc;

use rondo_model::SocketId;
use rondo_model::client::ClientFlags;
use rondo_model::command::Merge;

use super::connection::Phase;
use crate::round::{Call, Part, Round, Step};

/// A round that has grown past this is not kept for reuse.
const POOLED_BYTES: usize = 1 << 20;
const POOL_LEN: usize = 8;

/// What becomes of a command's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Send,
    /// It is merged with the connection's pushes, by position.
    Post,
    Drop,
}

/// One stretch of a connection's replies.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// The next replies of a part.
    Run {
        part: u32,
        len: u32,
    },
    Queued,
    /// The next `len` replies, which the following runs name, make one.
    Merge {
        merge: Merge,
        len: u32,
    },
    /// Ends a command's items, in a share whose replies are not simply sent.
    End {
        index: u32,
        fate: Fate,
    },
}

/// One connection's commands in a round. The connection changes only when the round has run, so
/// a void round leaves nothing to undo.
#[derive(Default)]
pub struct Share {
    pub socket: SocketId,
    pub flags: ClientFlags,
    pub items: Range<usize>,
    pub has_fates: bool,
    pub consumed_bytes: usize,
    pub command_count: usize,
    pub last_command: Option<usize>,
    pub phase: Phase,
    /// The commands that it leaves queued, in [`Plan::queued`].
    pub queued: Range<usize>,
    /// Whether those of earlier shares are run or discarded.
    pub ends_queue: bool,
    /// It met a frame after which nothing can be read.
    pub closes: bool,
}

#[derive(Default)]
pub struct Plan {
    pub shares: Vec<Share>,
    pub items: Vec<Item>,
    pub queued: Vec<Call>,
    pub command_count: u32,
    pub step_count: usize,
    /// Whether any share has.
    pub has_fates: bool,
}

pub struct Flight {
    pub round: Arc<Round>,
    pub plan: Plan,
    pub number: u64,
    /// Its shards' owners have had a turn in which to run it.
    pub is_overdue: bool,
    /// Its few steps are long, so it is worth waking their shards' owners.
    pub is_heavy: bool,
}

#[derive(Default)]
pub struct FlightPool(Vec<Flight>);

impl FlightPool {
    /// An empty flight whose round nobody else holds.
    pub fn take(&mut self, origin: usize, shard_count: usize, version: Option<u64>) -> Flight {
        let free = self.0.iter().rposition(|flight| Arc::strong_count(&flight.round) == 1);
        let mut flight = free.map(|index| self.0.swap_remove(index)).unwrap_or_else(|| Flight {
            round: Arc::new(Round::new(origin, shard_count)),
            plan: Plan::default(),
            number: 0,
            is_overdue: false,
            is_heavy: false,
        });
        (flight.is_overdue, flight.is_heavy) = (false, false);
        let (round, plan) = flight.parts_mut();
        round.reset(version);
        plan.shares.clear();
        plan.items.clear();
        plan.queued.clear();
        (plan.command_count, plan.step_count, plan.has_fates) = (0, 0, false);
        flight
    }

    pub fn capacity(&self) -> usize {
        let part_bytes = |part: &Part| {
            let outcome = part.outcome.take();
            let reply_bytes = outcome.as_ref().map_or(0, |outcome| outcome.replies.capacity());
            outcome.into_iter().for_each(|outcome| part.outcome.put(outcome));
            part.steps.capacity() * size_of::<Step>() + reply_bytes
        };
        let round_bytes = |Flight { round, .. }: &Flight| {
            round.requests.capacity() + round.parts.iter().map(part_bytes).sum::<usize>()
        };
        self.0.iter().map(round_bytes).sum()
    }

    pub fn put(&mut self, flight: Flight) {
        if self.0.len() < POOL_LEN && flight.round.requests.capacity() <= POOLED_BYTES {
            self.0.push(flight);
        }
    }
}

impl Flight {
    pub fn parts_mut(&mut self) -> (&mut Round, &mut Plan) {
        (Arc::get_mut(&mut self.round).expect("the round is not yet published"), &mut self.plan)
    }
}
