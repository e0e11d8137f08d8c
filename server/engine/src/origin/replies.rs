//! Puts the replies of a complete round back in each connection's order.

use rondo_config::ClientLimit;
use rondo_model::Position;
use rondo_model::client::{ClientFlags, Usage};
use rondo_model::command::Merge;
use rondo_resp::number::parse_i64;
use rondo_resp::{Mark, Output, Protocol, Reply};
use rondo_shard::delivery::{Charged, Delivery, QueuedDelivery};

use super::Origin;
use super::connection::ConnectionState;
use super::pending_round::{ClientBatch, PendingRound, ReplyMode, ReplyRange};
use crate::Task;
use crate::round::Outcome;

/// A part's buffer of replies is kept for reuse if it is within its batch of this.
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

    /// A large buffer that is all for one connection changes hands, where a copy would double it.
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
    /// Finishes a flight whose round is complete or void.
    pub(super) fn finish_round(&mut self, pending: PendingRound) {
        if pending.round.state.is_void() {
            pending.plan.batches.iter().for_each(|batch| self.take_back(batch));
            return self.round_pool.put(pending);
        }
        self.traffic().requests.add(pending.plan.command_count as usize, self.now_ms());
        for part in pending.round.used_parts() {
            self.readers[part] = PartReplies {
                outcome: pending.round.parts[part].outcome.take(),
                ..PartReplies::default()
            };
        }
        let paces = self.budget.limit != ClientLimit::None;
        for batch in &pending.plan.batches {
            let reply_bytes = self.assemble_replies(&pending, batch);
            if paces {
                let (now_ms, byte_counts) = (self.steady_ms(), (batch.consumed_bytes, reply_bytes));
                let pacing = &mut self.connections.at(batch.socket).pacing;
                pacing.record(now_ms, batch.command_count, byte_counts);
            }
        }
        for part in pending.round.used_parts() {
            let Some(mut outcome) = self.readers[part].outcome.take() else { continue };
            self.follow_up(&mut outcome);
            if outcome.replies.capacity() * self.server.shard_count().max(2) <= POOLED_BYTES {
                outcome.replies.clear();
                outcome.ends.clear();
                pending.round.parts[part].outcome.put(outcome);
            }
        }
        for batch in &pending.plan.batches {
            self.commit(&pending, batch);
        }
        self.round_pool.put(pending);
    }

    fn take_back(&mut self, batch: &ClientBatch) {
        let connection = self.connections.at(batch.socket);
        (connection.parser, connection.is_starved, connection.is_in_flight) = Default::default();
        self.connections.release(batch.socket);
    }

    /// Returns the length of the replies.
    #[inline]
    fn assemble_replies(&mut self, pending: &PendingRound, batch: &ClientBatch) -> usize {
        let connection = self.connections.for_output(batch.socket);
        let (start_len, mut posted_bytes) = (connection.output.len(), 0);
        let mut reply_ranges = pending.plan.reply_ranges[batch.reply_ranges.clone()].iter();
        // Copying what a client was disconnected for would double it.
        if connection.client.buffers.pending.get().total_bytes > 0
            && connection.client.flags().contains(ClientFlags::CLOSING)
        {
            for item in reply_ranges {
                if let ReplyRange::Run { part, len } = *item {
                    self.readers[part as usize].take(len);
                }
            }
            return 0;
        }
        let mut reply = Output::default();
        while let Some(item) = reply_ranges.next() {
            let output = if batch.has_reply_modes { &mut reply } else { &mut connection.output };
            match *item {
                ReplyRange::Run { part, len } => self.readers[part as usize].move_to(output, len),
                ReplyRange::Queued => output.push(b"+QUEUED\r\n"),
                ReplyRange::Merge { merge: Merge::Strings, len } => {
                    join_elements(len, &mut reply_ranges, &mut self.readers, output)
                }
                ReplyRange::Merge { merge, len } => {
                    merge_pieces(merge, len, &mut reply_ranges, &mut self.readers, output)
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
                    self.deliveries.push(QueuedDelivery {
                        position,
                        delivery,
                        charged: Charged::Nobody,
                    });
                    connection.holds += 1;
                }
            }
        }
        connection.output.len() - start_len + posted_bytes
    }

    fn follow_up(&mut self, outcome: &mut Outcome) {
        for waiter in outcome.follow_up.blocked.drain(..) {
            self.begin_wait(waiter);
        }
        self.outbox.append(&mut outcome.follow_up.tasks);
        let reruns = &mut outcome.follow_up.reruns;
        if reruns.is_empty() {
            return;
        }
        reruns.sort_by_key(|waiter| waiter.ticket);
        reruns.dedup_by_key(|waiter| waiter.ticket);
        self.owes_reruns = true;
        let rerun = |waiter: std::sync::Arc<rondo_shard::state::Waiter>| {
            Task::new(waiter.shards, move |cx| cx.signal_keys(&waiter, false))
        };
        self.outbox.extend(reruns.drain(..).map(rerun));
    }

    /// Moves a connection past the commands of its batch.
    #[inline]
    fn commit(&mut self, pending: &PendingRound, batch: &ClientBatch) {
        let now_ms = self.now_ms();
        let (connection, pool) = self.connections.with_pool(batch.socket);
        connection.input.consume(batch.consumed_bytes, pool);
        connection.is_in_flight = false;
        let (client, transaction) = (&connection.client, &mut connection.transaction);
        // A command that waits counts once it is answered.
        client
            .activity
            .commands
            .raise(batch.command_count - usize::from(connection.waiter.is_some()));
        client.activity.last_command.set(batch.last_command.map_or(0, |id| id as u64 + 1));
        client.activity.last_active_ms.set(now_ms);
        if batch.phase.is_open || batch.ends_queue {
            transaction.commit(
                batch.phase,
                batch.ends_queue,
                &pending.plan.queued[batch.queued.clone()],
                &pending.round.requests,
            );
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
        let pending = client.buffers.pending.get();
        if pending.total_bytes > 0 {
            client.buffers.pending.replace(pending, Usage::default());
            self.server.client_budget.held.replace(pending, Usage::default());
            self.charge(batch.socket);
        }
        self.connections.at(batch.socket).account.note_finished(batch.consumed_bytes);
        self.connections.release(batch.socket);
    }
}

/// A piece has no reply at all only if its connection is closing.
fn join_elements<'a>(
    mut piece_count: u32,
    runs: &mut impl Iterator<Item = &'a ReplyRange>,
    readers: &mut [PartReplies],
    output: &mut Output,
) {
    const HEADER: &[u8] = b"*1\r\n";
    Reply::new(output, Protocol::Resp2).array(piece_count as usize);
    while piece_count > 0
        && let Some(&ReplyRange::Run { part, len }) = runs.next()
    {
        piece_count -= len;
        for _ in 0..len {
            let (replies, start, end) = readers[part as usize].take(1);
            if start != end {
                output.push_range(replies, start.skip(HEADER.len()), end);
            }
        }
    }
}

fn merge_pieces<'a>(
    merge: Merge,
    mut piece_count: u32,
    runs: &mut impl Iterator<Item = &'a ReplyRange>,
    readers: &mut [PartReplies],
    output: &mut Output,
) {
    let (mark, mut total, mut is_decided) = (output.mark(), 0, false);
    while piece_count > 0
        && let Some(&ReplyRange::Run { part, len }) = runs.next()
    {
        piece_count -= len;
        for _ in 0..len {
            let (replies, start, end) = readers[part as usize].take(1);
            match (merge, number_line(replies.own_bytes(start, end))) {
                _ if is_decided => {}
                (Merge::Sum | Merge::Concatenate | Merge::Strings, Some((number, line_len))) => {
                    total += number;
                    output.push_range(replies, start.skip(line_len), end);
                }
                (Merge::First, _) | (_, None) => {
                    output.truncate(mark);
                    output.push_range(replies, start, end);
                    is_decided = true;
                }
            }
        }
    }
    let mut reply = Reply::new(output, Protocol::Resp2);
    match merge {
        _ if is_decided => {}
        Merge::Concatenate | Merge::Strings => {
            reply.prepend(mark, |reply| reply.array(total as usize))
        }
        Merge::Sum | Merge::First => reply.integer(total),
    }
}

/// The number on the first line of an integer or an array, and the length of that line.
#[inline]
fn number_line(reply: &[u8]) -> Option<(i64, usize)> {
    let [b':' | b'*', rest @ ..] = reply else { return None };
    let digits = &rest[..rest.iter().position(|&byte| byte == b'\r')?];
    Some((parse_i64(digits)?, digits.len() + 3))
}
