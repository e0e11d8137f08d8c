//! Puts the replies of a complete round back in each connection's order.

use rondo_shard::monitoring::{LogKind, LoggedCall};

use super::Origin;
use super::connection::ConnectionState;
use super::pending_round::{ClientBatch, PendingRound, ReplyMode, ReplyRange};
use crate::Task;
use crate::prelude::*;
use crate::round::{Outcome, Step};

/// A round keeps reply buffers of at most this size for reuse, divided among its parts.
const POOLED_BYTES: usize = 2 << 20;

/// Reads one part's replies in order.
#[derive(Default)]
pub struct PartReplies {
    outcome: Option<Box<Outcome>>,
    read_count: usize,
    start: Mark,
}

impl PartReplies {
    #[inline]
    fn take(&mut self, count: u32) -> (&Output, Mark, Mark) {
        let outcome = self.outcome.as_deref().expect("a part with steps has an outcome");
        self.read_count += count as usize;
        let end = outcome.ends[self.read_count - 1];
        (&outcome.replies, std::mem::replace(&mut self.start, end), end)
    }

    /// Moves a large buffer that is all for one connection, since a copy would double its memory.
    #[inline]
    fn move_to(&mut self, output: &mut Output, count: u32) {
        let (replies, start, end) = self.take(count);
        if replies.capacity() > POOLED_BYTES
            && output.is_empty()
            && let Some(outcome) = self.outcome.as_deref_mut()
            && outcome.ends.len() == count as usize
        {
            return std::mem::swap(output, &mut outcome.replies);
        }
        let outcome = self.outcome.as_deref().expect("a part with steps has an outcome");
        output.push_range(&outcome.replies, start, end);
    }
}

impl Origin {
    /// Writes the replies of a complete round, or has the commands of a void one planned again.
    pub(super) fn finish_round(&mut self, pending: PendingRound) {
        if pending.round.state.is_void() {
            pending.plan.batches.iter().for_each(|batch| self.take_back(batch));
            return self.round_pool.put(pending, &mut self.connections.input_pool);
        }
        debug_assert!(
            pending.round.is_outside_sequence || self.is_complete(&pending),
            "a round is answered only when all of its parts have run"
        );
        self.traffic().requests.add(pending.plan.command_count as usize, self.now_ms());
        self.counts.batches += pending.plan.batches.len();
        let mut longest_ns = 0;
        for part in pending.round.used_parts() {
            let outcome = pending.round.parts[part].outcome.take();
            longest_ns = longest_ns.max(outcome.as_ref().map_or(0, |outcome| outcome.elapsed_ns));
            self.readers[part] = PartReplies { outcome, ..PartReplies::default() };
        }
        let command_ns = longest_ns / u64::from(pending.plan.command_count.max(1));
        let paces = self.budget.limit != ClientLimit::None;
        for batch in &pending.plan.batches {
            let reply_bytes = self.assemble_replies(&pending, batch);
            let workload = &mut self.connections.at(batch.socket).workload;
            workload.record(batch.command_count, batch.consumed_bytes + reply_bytes, command_ns);
            if paces {
                let now_ms = self.steady_ms();
                let pacing = &mut self.connections.at(batch.socket).pacing;
                pacing.record(now_ms, batch.command_count, batch.consumed_bytes, reply_bytes);
            }
        }
        let pooled_bytes = POOLED_BYTES / self.server.shard_count().max(2);
        for part in pending.round.used_parts() {
            let Some(mut outcome) = self.readers[part].outcome.take() else { continue };
            if !outcome.follow_up.is_empty() {
                self.follow_up(&mut outcome);
            }
            if outcome.replies.capacity() <= pooled_bytes {
                outcome.replies.clear();
                outcome.ends.clear();
                pending.round.parts[part].outcome.put(outcome);
            }
        }
        for batch in &pending.plan.batches {
            self.commit(&pending, batch);
        }
        self.round_pool.put(pending, &mut self.connections.input_pool);
    }

    fn take_back(&mut self, batch: &ClientBatch) {
        let connection = self.connections.at(batch.socket);
        connection.input.take_back();
        (connection.parser, connection.is_starved, connection.is_in_flight) = Default::default();
        self.connections.release(batch.socket);
    }

    /// Returns the length of the replies.
    #[inline]
    fn assemble_replies(&mut self, pending: &PendingRound, batch: &ClientBatch) -> usize {
        let connection = self.connections.for_output(batch.socket);
        let (start_len, mut posted_bytes) = (connection.output.len(), 0);
        let mut reply_ranges = pending.plan.reply_ranges[batch.reply_ranges.clone()].iter();
        // The client was disconnected for these replies, and copying them would double their
        // memory.
        if connection.client.buffers.pending.get().total_bytes > 0
            && connection.client.flags().contains(ClientFlags::CLOSING)
        {
            for range in reply_ranges {
                if let ReplyRange::Run { part, len } = *range {
                    self.readers[part as usize].take(len);
                }
            }
            return 0;
        }
        let (mut reply, mut large_replies) = (Output::default(), Vec::new());
        while let Some(range) = reply_ranges.next() {
            let output = if batch.has_reply_modes { &mut reply } else { &mut connection.output };
            match *range {
                ReplyRange::Run { part, len } => self.readers[part as usize].move_to(output, len),
                ReplyRange::Queued => output.push(b"+QUEUED\r\n"),
                ReplyRange::Merge { merge, len } => {
                    let (earlier_bytes, runs) = (output.len(), reply_ranges.as_slice());
                    let pieces =
                        Pieces { len, runs: &mut reply_ranges, readers: &mut self.readers };
                    if let Merge::Strings = merge {
                        pieces.join(output)
                    } else {
                        pieces.merge(merge, output)
                    }
                    let byte_count = output.len() - earlier_bytes;
                    if self.settings.config.large_replies.takes(byte_count)
                        && let Some(&ReplyRange::Run { part, .. }) = runs.first()
                    {
                        // The last step that was read from that part is a piece of this call.
                        let number = self.readers[part as usize].read_count - 1;
                        let step = &pending.round.parts[part as usize].steps[number];
                        large_replies.push((step, byte_count));
                    }
                }
                ReplyRange::End { reply_mode: ReplyMode::Drop, .. } => reply.clear(),
                ReplyRange::End { reply_mode: ReplyMode::Send, .. } => {
                    connection.output.push_all(&std::mem::take(&mut reply))
                }
                ReplyRange::End { reply_mode: ReplyMode::Post, index } => {
                    let position = Position { round: pending.number, index, ..Position::default() };
                    posted_bytes += reply.len();
                    let delivery =
                        Delivery::Reply(connection.client.address, std::mem::take(&mut reply));
                    let charged = Charged::Nobody;
                    self.deliveries.push(QueuedDelivery { position, delivery, charged });
                    connection.holds += 1;
                }
            }
        }
        let reply_bytes = connection.output.len() - start_len + posted_bytes;
        for (step, byte_count) in large_replies {
            self.log_split_reply(pending, step, byte_count);
        }
        reply_bytes
    }

    /// Has a shard log the large reply of a command whose piece is `step`.
    #[cold]
    fn log_split_reply(&mut self, pending: &PendingRound, step: &Step, byte_count: usize) {
        let (round, Some(call)) = (&pending.round, step.call()) else { return };
        let (client, call) =
            (&round.callers[step.caller as usize].client, (call.command, round.request(call)));
        let (index, piece) = (step.index, step.piece);
        let position = Position { round: pending.number, index, piece, serial: 0 };
        let entry = LoggedCall::new(client, call, &self.settings.config, position, self.now_ms());
        self.outbox.push(Task::new(ShardSet::of(self.core), move |cx| {
            cx.log_call(LogKind::LargeReply, entry, byte_count as u64)
        }));
    }

    #[inline(never)]
    fn follow_up(&mut self, outcome: &mut Outcome) {
        for waiter in outcome.follow_up.blocked.drain(..) {
            self.begin_wait(waiter);
        }
        while let Some((offload, work)) = outcome.follow_up.offloads.pop() {
            self.begin_offload(offload, work);
        }
        self.outbox.append(&mut outcome.follow_up.tasks);
        let reruns = &mut outcome.follow_up.reruns;
        if reruns.is_empty() {
            return;
        }
        reruns.sort_by_key(|waiter| waiter.ticket);
        reruns.dedup_by_key(|waiter| waiter.ticket);
        self.owes_reruns = true;
        let rerun = |waiter: Arc<Waiter>| {
            Task::new(waiter.shards, move |cx| cx.signal_keys(&waiter, false))
        };
        self.outbox.extend(reruns.drain(..).map(rerun));
    }

    /// Moves a connection past the commands of its batch.
    #[inline]
    fn commit(&mut self, pending: &PendingRound, batch: &ClientBatch) {
        if self.connections.at(batch.socket).deferred_write.is_some()
            && self.is_write_pending(batch.socket)
        {
            return self.take_back(batch);
        }
        let now_ms = self.now_ms();
        let (connection, pool) = self.connections.with_pool(batch.socket);
        connection.input.consume(batch.consumed_bytes, pool);
        connection.is_in_flight = false;
        let (client, transaction) = (&connection.client, &mut connection.transaction);
        // A command that waits counts once it is answered.
        let waiting_count = usize::from(connection.waiter.is_some());
        client.activity.commands.raise(batch.command_count - waiting_count);
        client.activity.batches.raise(1);
        client.activity.batched_requests.raise(batch.command_count);
        client.activity.last_command.set(batch.last_command.map_or(0, |id| id as u64 + 1));
        client.activity.last_active_ms.set(now_ms);
        if batch.phase.is_open || batch.ends_queue {
            let queued = &pending.plan.queued[batch.queued.clone()];
            transaction.commit(batch.ends_queue, queued, &pending.round.requests);
            client.set_flags(ClientFlags::MULTI, batch.phase.is_open);
            client.activity.queued_commands.set(transaction.len() as u64);
            client.buffers.queued_bytes.set(transaction.capacity() as u64);
        }
        transaction.phase = batch.phase;

        let flags = client.flags();
        if flags.contains(ClientFlags::REDIRECTED) {
            client.set_flags(ClientFlags::REDIRECTED, false);
            transaction.phase.is_spoiled = true;
        }
        for (next, current) in ClientFlags::ONE_SHOT {
            let lasts = current != ClientFlags::SKIP && batch.phase.is_open;
            if flags.intersects(next | current) && !lasts {
                client.set_flags(next, false);
                client.set_flags(current, flags.contains(next));
            }
        }
        if batch.closes || flags.contains(ClientFlags::CLOSE_AFTER_REPLY) {
            connection.state = connection.state.max(ConnectionState::Draining);
        }
        let usage = client.buffers.pending.get();
        if usage.total_bytes > 0 {
            client.buffers.pending.replace(usage, Usage::default());
            self.server.client_budget.held.replace(usage, Usage::default());
            self.charge(batch.socket);
        }
        self.connections.at(batch.socket).account.note_finished(batch.consumed_bytes);
        self.connections.release(batch.socket);
    }
}

/// The replies of a split command's pieces.
struct Pieces<'a, 'r> {
    len: u32,
    runs: &'a mut std::slice::Iter<'r, ReplyRange>,
    readers: &'a mut [PartReplies],
}

impl Pieces<'_, '_> {
    #[inline]
    fn for_each(mut self, mut visit: impl FnMut((&Output, Mark, Mark))) {
        while self.len > 0
            && let Some(&ReplyRange::Run { part, len }) = self.runs.next()
        {
            self.len -= len;
            (0..len).for_each(|_| visit(self.readers[part as usize].take(1)));
        }
    }

    /// Joins one-element arrays into one. A piece has no reply only if its connection is closing.
    fn join(self, output: &mut Output) {
        const HEADER: &[u8] = b"*1\r\n";
        Reply::new(output, Protocol::Resp2).array(self.len as usize);
        self.for_each(|(replies, start, end)| {
            if start != end {
                output.push_range(replies, start.skip(HEADER.len()), end);
            }
        });
    }

    fn merge(self, merge: Merge, output: &mut Output) {
        let (mark, mut total, mut is_decided) = (output.mark(), 0, false);
        self.for_each(|(replies, start, end)| match integer_of(replies.own_bytes(start, end)) {
            _ if is_decided || start == end => {}
            Some(number) if merge == Merge::Sum => total += number,
            _ => {
                output.truncate(mark);
                output.push_range(replies, start, end);
                is_decided = true;
            }
        });
        if merge == Merge::Sum && !is_decided {
            Reply::new(output, Protocol::Resp2).integer(total);
        }
    }
}

#[inline]
fn integer_of(reply: &[u8]) -> Option<i64> {
    parse_i64(reply.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}
