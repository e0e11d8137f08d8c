//! What an origin keeps about a round, in order to put its replies back together.

use super::connection::{InputPool, Phase};
use crate::prelude::*;
use crate::round::{Part, PlannedCall, Round, Step};

/// A round that has grown past this is not kept for reuse.
const POOLED_BYTES: usize = 1 << 20;
const POOL_LEN: usize = 8;
/// A sleeping core is woken for a part this long. A shorter one is cheaper to run in its place.
pub const WAKE_WORTHY_STEPS: usize = 128;

/// What becomes of a command's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    Send,
    /// It is merged with the connection's pushes, by position.
    Post,
    Drop,
}

/// One stretch of a connection's replies.
#[derive(Clone, Copy, Debug)]
pub enum ReplyRange {
    /// The next replies of a part.
    Run { part: u32, len: u32 },
    /// The reply to a queued command, which no shard sees.
    Queued,
    /// The next `len` replies, which the following runs name, are merged into one.
    Merge { merge: Merge, len: u32 },
    /// Ends a command's ranges, in a batch with a reply mode other than `Send`.
    End { index: u32, reply_mode: ReplyMode },
}

/// One connection's commands in a round. The connection changes only when the round has run, so
/// a void round leaves nothing to undo.
#[derive(Default)]
pub struct ClientBatch {
    pub socket: SocketId,
    pub flags: ClientFlags,
    pub reply_ranges: Range<usize>,
    pub has_reply_modes: bool,
    pub consumed_bytes: usize,
    pub command_count: usize,
    pub last_command: Option<usize>,
    pub phase: Phase,
    /// The database of the last `SELECT` that it has carried on past.
    pub selected_db: Option<usize>,
    /// The commands that it leaves queued, in [`Plan::queued`].
    pub queued: Range<usize>,
    /// Whether it runs or discards the commands that earlier batches queued.
    pub ends_queue: bool,
    /// The connection closes after it, since the rest of its input cannot be read.
    pub closes: bool,
}

#[derive(Default)]
pub struct Plan {
    pub batches: Vec<ClientBatch>,
    pub reply_ranges: Vec<ReplyRange>,
    pub queued: Vec<PlannedCall>,
    pub command_count: u32,
    pub step_count: usize,
    /// Whether any batch has reply modes.
    pub has_reply_modes: bool,
}

#[derive(Default)]
pub struct PendingRound {
    pub round: Arc<Round>,
    pub plan: Plan,
    pub number: u64,
    /// Its shards' owners have had a turn in which to run it.
    pub has_waited: bool,
    /// When its origin stops waiting for those owners, or 0 once it has.
    pub late_us: u64,
    /// Its few steps are long, so it is worth waking their shards' owners.
    pub is_heavy: bool,
}

#[derive(Default)]
pub struct RoundPool(Vec<PendingRound>);

impl RoundPool {
    /// Returns an empty round that no shard still refers to.
    pub fn take(&mut self, origin: usize, shard_count: usize) -> PendingRound {
        let free = self.0.iter().rposition(|pending| Arc::strong_count(&pending.round) == 1);
        let mut pending =
            free.map(|index| self.0.swap_remove(index)).unwrap_or_else(|| PendingRound {
                round: Arc::new(Round::new(origin, shard_count)),
                ..PendingRound::default()
            });
        (pending.has_waited, pending.is_heavy) = (false, false);
        let (round, plan) = pending.split_mut();
        round.reset();
        plan.batches.clear();
        plan.reply_ranges.clear();
        plan.queued.clear();
        (plan.command_count, plan.step_count, plan.has_reply_modes) = (0, 0, false);
        pending
    }

    pub fn capacity(&self) -> usize {
        let part_bytes = |part: &Part| {
            let outcome = part.outcome.take();
            let reply_bytes = outcome.as_ref().map_or(0, |outcome| outcome.replies.capacity());
            outcome.into_iter().for_each(|outcome| part.outcome.put(outcome));
            part.steps.capacity() * size_of::<Step>() + reply_bytes
        };
        let round_bytes = |PendingRound { round, .. }: &PendingRound| {
            round.requests.capacity() + round.parts.iter().map(part_bytes).sum::<usize>()
        };
        self.0.iter().map(round_bytes).sum()
    }

    pub fn put(&mut self, mut pending: PendingRound, input_pool: &mut InputPool) {
        if let Some(round) = Arc::get_mut(&mut pending.round) {
            input_pool.reclaim(&mut round.requests);
        }
        if self.0.len() < POOL_LEN && pending.round.requests.capacity() <= POOLED_BYTES {
            self.0.push(pending);
        }
    }
}

impl PendingRound {
    /// Whether running all of it costs less than waking a core.
    #[inline]
    pub fn is_small(&self) -> bool {
        self.plan.step_count < WAKE_WORTHY_STEPS && !self.is_heavy
    }

    pub fn split_mut(&mut self) -> (&mut Round, &mut Plan) {
        (Arc::get_mut(&mut self.round).expect("the round is not yet published"), &mut self.plan)
    }
}
