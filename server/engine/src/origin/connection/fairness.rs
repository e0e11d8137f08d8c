//! Decides which connections share the next round, and how much work that round may hold.
//!
//! Connections that ask for little and those that send in bulk wait in two queues, which get a
//! round in turn. So a light client waits for one round of bulk work, however many pipelines are
//! queued, and no number of light clients can starve a pipeline.

use rondo_config::{Config, Fsync};

use super::Quota;
use crate::prelude::*;

/// How long a round should hold a shard. A round of the cheapest commands is full before that.
const ROUND_NS: u64 = 400_000;
/// The requests and replies of a round, for each two shards. More would leave a core's cache.
const ROUND_BYTES: usize = 256 * 1024;
/// Where every round waits for a sync of the AOF, short rounds would only mean more syncs.
const SYNCED_ROUND_FACTOR: usize = 10;

/// A batch within all of these bounds is light.
const LIGHT_COMMANDS_MAX: usize = 32;
const LIGHT_BYTES_MAX: usize = 32 * 1024;
const LIGHT_NS_MAX: u64 = ROUND_NS / 4;
/// The end of a long pipeline may be a short batch, so one light batch proves nothing.
const LIGHT_BATCHES_MIN: u8 = 2;

/// An estimate grows by at most this factor in a round, since the round may only have been
/// preempted, or shared with another client's slow command.
const GROWTH_MAX: u32 = 8;
const CHEAP_COMMAND_NS: u32 = 200;

/// What a connection's last batches have cost.
#[derive(Default)]
pub struct Workload {
    command_ns: u32,
    byte_count: usize,
    /// The light batches that it must still send to count as light.
    light_batches_due: u8,
}

impl Workload {
    /// `command_ns` is the mean of the batch's round, and `byte_count` covers requests and replies.
    #[inline]
    pub fn record(&mut self, command_count: usize, byte_count: usize, command_ns: u64) {
        let most_ns = self.command_ns.max(CHEAP_COMMAND_NS).saturating_mul(GROWTH_MAX);
        self.command_ns = command_ns.min(most_ns.into()) as u32;
        self.byte_count = byte_count;
        let is_light = command_count <= LIGHT_COMMANDS_MAX
            && byte_count <= LIGHT_BYTES_MAX
            && self.expected_ns(command_count) <= LIGHT_NS_MAX;
        self.light_batches_due =
            if is_light { self.light_batches_due.saturating_sub(1) } else { LIGHT_BATCHES_MIN };
    }

    #[inline]
    fn expected_ns(&self, command_count: usize) -> u64 {
        u64::from(self.command_ns) * command_count as u64
    }
}

/// The time and the bytes that a round in planning may take, and what its batches are expected to.
pub struct RoundBudget {
    limit_ns: u64,
    spent_ns: u64,
    bytes_left: usize,
}

impl RoundBudget {
    #[inline]
    pub fn new(config: &Config, shard_count: usize) -> Self {
        let awaits_sync = config.appendonly && config.disk.appendfsync == Fsync::Always;
        let factor = if awaits_sync { SYNCED_ROUND_FACTOR } else { 1 };
        let bytes_left = ROUND_BYTES * shard_count.div_ceil(2) * factor;
        RoundBudget { limit_ns: ROUND_NS * factor as u64, spent_ns: 0, bytes_left }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.spent_ns < self.limit_ns && self.bytes_left > 0
    }

    /// Cuts a batch down to what fills one round.
    #[inline]
    pub fn limit(&self, workload: &Workload, mut quota: Quota) -> Quota {
        if workload.expected_ns(quota.commands_max) > self.limit_ns {
            quota.commands_max = self.limit_ns.div_ceil(workload.expected_ns(1)) as usize;
        }
        quota
    }

    #[inline]
    pub fn spend(&mut self, workload: &Workload, command_count: usize) {
        self.spent_ns += workload.expected_ns(command_count);
        self.bytes_left = self.bytes_left.saturating_sub(workload.byte_count);
    }
}

/// The connections that may have commands to plan.
#[derive(Default)]
pub struct ReadyQueue {
    light: VecDeque<SocketId>,
    bulk: VecDeque<SocketId>,
    is_bulk_round: bool,
}

impl ReadyQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.light.is_empty() && self.bulk.is_empty()
    }

    #[inline]
    pub fn push(&mut self, socket: SocketId, workload: &Workload) {
        let is_light = workload.light_batches_due == 0;
        if is_light { &mut self.light } else { &mut self.bulk }.push_back(socket);
    }

    /// Chooses the queue that [`ReadyQueue::pop`] takes from.
    #[inline]
    pub fn start_round(&mut self) {
        self.is_bulk_round = self.light.is_empty() || !self.is_bulk_round && !self.bulk.is_empty();
    }

    #[inline]
    pub fn pop(&mut self) -> Option<SocketId> {
        if self.is_bulk_round { &mut self.bulk } else { &mut self.light }.pop_front()
    }

    pub fn remove(&mut self, socket: SocketId) {
        self.light.retain(|&ready| ready != socket);
        self.bulk.retain(|&ready| ready != socket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A workload after batches of these sizes.
    fn after(batches: &[usize], command_bytes: usize, command_ns: u64) -> Workload {
        let mut workload = Workload::default();
        batches.iter().for_each(|&count| workload.record(count, count * command_bytes, command_ns));
        workload
    }

    #[test]
    fn light_and_bulk_connections_take_rounds_in_turn() {
        let mut queue = ReadyQueue::default();
        let bulk = [
            after(&[256], 30, 200),
            after(&[256, 4], 30, 200),
            after(&[1], 1 << 20, 200),
            after(&[1; 4], 30, 1_000_000),
        ];
        let light = [after(&[], 0, 0), after(&[16; 4], 100, 500), after(&[256, 1, 1], 30, 200)];
        for (socket, workload) in bulk.iter().chain(&light).enumerate() {
            queue.push(socket, workload);
        }
        let rounds = std::iter::from_fn(|| {
            queue.start_round();
            queue.pop()
        });
        assert_eq!(Vec::from_iter(rounds), [0, 4, 1, 5, 2, 6, 3]);
    }

    #[test]
    fn batches_shrink_while_commands_are_costly_and_grow_at_once() {
        let (mut workload, budget) = (Workload::default(), RoundBudget::new(&Config::default(), 1));
        let batch = |command_ns| {
            let count = budget.limit(&workload, Quota::FULL).commands_max;
            workload.record(count, 0, command_ns);
            count
        };
        let costs_ns = [200, 1 << 30, 200, 50_000, 50_000, 50_000, 1 << 30, 1 << 30, 200, 200];
        assert_eq!(costs_ns.map(batch), [256, 256, 250, 256, 250, 32, 8, 1, 1, 256]);
    }
}
