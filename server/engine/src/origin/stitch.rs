//! Puts the replies of a complete round back in each connection's order.

use rondo_config::ClientLimit;
use rondo_model::Position;
use rondo_model::client::{ClientFlags, Usage};
use rondo_model::command::Merge;
use rondo_resp::number::parse_i64;
use rondo_resp::{Mark, Output, Protocol, Reply};
use rondo_shard::mail::{Charged, Letter, Mail};

use super::Origin;
use super::connection::Life;
use super::flight::{Fate, Flight, Item, Share};
use crate::Task;
use crate::round::Outcome;

/// A part's buffer of replies is kept for reuse if it is within its share of this.
const POOLED_BYTES: usize = 2 << 20;

/// Reads one part's replies in order.
#[derive(Default)]
pub struct Reader {
    outcome: Option<Box<Outcome>>,
    read_count: usize,
    start: Mark,
}

impl Reader {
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
    pub(super) fn land(&mut self, flight: Flight) {
        if flight.round.state.is_void() {
            flight.plan.shares.iter().for_each(|share| self.take_back(share));
            return self.flight_pool.put(flight);
        }
        self.traffic().requests.add(flight.plan.command_count as usize, self.now_ms());
        for part in flight.round.used_parts() {
            self.readers[part] =
                Reader { outcome: flight.round.parts[part].outcome.take(), ..Reader::default() };
        }
        let paces = self.budget.limit != ClientLimit::None;
        for share in &flight.plan.shares {
            let reply_bytes = self.stitch(&flight, share);
            if paces {
                let (now_ms, byte_counts) = (self.steady_ms(), (share.consumed_bytes, reply_bytes));
                let pacing = &mut self.connections.at(share.socket).pacing;
                pacing.record(now_ms, share.command_count, byte_counts);
            }
        }
        for part in flight.round.used_parts() {
            let Some(mut outcome) = self.readers[part].outcome.take() else { continue };
            self.follow_up(&mut outcome);
            if outcome.replies.capacity() * self.server.shard_count().max(2) <= POOLED_BYTES {
                outcome.replies.clear();
                outcome.ends.clear();
                flight.round.parts[part].outcome.put(outcome);
            }
        }
        for share in &flight.plan.shares {
            self.commit(&flight, share);
        }
        self.flight_pool.put(flight);
    }

    fn take_back(&mut self, share: &Share) {
        let connection = self.connections.at(share.socket);
        (connection.parser, connection.is_starved, connection.is_in_flight) = Default::default();
        self.connections.release(share.socket);
    }

    /// Returns the length of the replies.
    #[inline]
    fn stitch(&mut self, flight: &Flight, share: &Share) -> usize {
        let connection = self.connections.for_output(share.socket);
        let (start_len, mut posted_bytes) = (connection.output.len(), 0);
        let mut items = flight.plan.items[share.items.clone()].iter();
        // Copying what a client was disconnected for would double it.
        if connection.client.buffers.pending.get().total_bytes > 0
            && connection.client.flags().contains(ClientFlags::CLOSING)
        {
            for item in items {
                if let Item::Run { part, len } = *item {
                    self.readers[part as usize].take(len);
                }
            }
            return 0;
        }
        let mut reply = Output::default();
        while let Some(item) = items.next() {
            let output = if share.has_fates { &mut reply } else { &mut connection.output };
            match *item {
                Item::Run { part, len } => self.readers[part as usize].move_to(output, len),
                Item::Queued => output.push(b"+QUEUED\r\n"),
                Item::Merge { merge: Merge::Strings, len } => {
                    join_elements(len, &mut items, &mut self.readers, output)
                }
                Item::Merge { merge, len } => {
                    merge_pieces(merge, len, &mut items, &mut self.readers, output)
                }
                Item::End { fate: Fate::Drop, .. } => reply.clear(),
                Item::End { fate: Fate::Send, .. } => {
                    connection.output.push_all(&std::mem::take(&mut reply))
                }
                Item::End { fate: Fate::Post, index } => {
                    let position = Position { round: flight.number, index, ..Position::default() };
                    posted_bytes += reply.len();
                    let mail = Mail::Reply(connection.client.address, std::mem::take(&mut reply));
                    self.letters.push(Letter { position, mail, charged: Charged::Nobody });
                    connection.holds += 1;
                }
            }
        }
        connection.output.len() - start_len + posted_bytes
    }

    fn follow_up(&mut self, outcome: &mut Outcome) {
        for waiter in outcome.aftermath.blocked.drain(..) {
            self.begin_wait(waiter);
        }
        self.outbox.append(&mut outcome.aftermath.tasks);
        let reruns = &mut outcome.aftermath.reruns;
        reruns.sort_by_key(|waiter| waiter.ticket);
        reruns.dedup_by_key(|waiter| waiter.ticket);
        self.owes_reruns |= !reruns.is_empty();
        let rerun = |waiter: std::sync::Arc<rondo_shard::state::Waiter>| {
            Task::new(waiter.shards, move |cx| cx.signal_keys(&waiter, false))
        };
        self.outbox.extend(reruns.drain(..).map(rerun));
    }

    /// Moves a connection past the commands of its share.
    #[inline]
    fn commit(&mut self, flight: &Flight, share: &Share) {
        let now_ms = self.now_ms();
        let (connection, pool) = self.connections.with_pool(share.socket);
        connection.input.consume(share.consumed_bytes, pool);
        connection.is_in_flight = false;
        let (client, transaction) = (&connection.client, &mut connection.transaction);
        // A command that waits counts once it is answered.
        client
            .activity
            .commands
            .raise(share.command_count - usize::from(connection.waiter.is_some()));
        client.activity.last_command.set(share.last_command.map_or(0, |id| id as u64 + 1));
        client.activity.last_active_ms.set(now_ms);
        if share.phase.is_open || share.ends_queue {
            transaction.commit(
                share.phase,
                share.ends_queue,
                &flight.plan.queued[share.queued.clone()],
                &flight.round.requests,
            );
            client.set_flags(ClientFlags::MULTI, share.phase.is_open);
            client.activity.queued_commands.set(transaction.len() as u64);
            client.buffers.queued_bytes.set(transaction.capacity() as u64);
        }
        transaction.phase = share.phase;

        let flags = client.flags();
        if flags.contains(ClientFlags::REDIRECTED) {
            client.set_flags(ClientFlags::REDIRECTED, false);
            transaction.phase.is_spoiled = true;
        }
        for (next, current) in ClientFlags::ONE_SHOT {
            let lasts = current != ClientFlags::SKIP && share.phase.is_open;
            if flags.intersects(next | current) && !lasts {
                client.set_flags(next, false);
                client.set_flags(current, flags.contains(next));
            }
        }
        if share.closes || flags.contains(ClientFlags::CLOSE_AFTER_REPLY) {
            connection.life = connection.life.max(Life::Draining);
        }
        let pending = client.buffers.pending.get();
        if pending.total_bytes > 0 {
            client.buffers.pending.replace(pending, Usage::default());
            self.server.client_budget.held.replace(pending, Usage::default());
            self.charge(share.socket);
        }
        self.connections.at(share.socket).account.note_finished(share.consumed_bytes);
        self.connections.release(share.socket);
    }
}

/// A piece has no reply at all only if its connection is closing.
fn join_elements<'a>(
    mut piece_count: u32,
    runs: &mut impl Iterator<Item = &'a Item>,
    readers: &mut [Reader],
    output: &mut Output,
) {
    const HEADER: &[u8] = b"*1\r\n";
    Reply::new(output, Protocol::Resp2).array(piece_count as usize);
    while piece_count > 0
        && let Some(&Item::Run { part, len }) = runs.next()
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
    runs: &mut impl Iterator<Item = &'a Item>,
    readers: &mut [Reader],
    output: &mut Output,
) {
    let (mark, mut total, mut is_decided) = (output.mark(), 0, false);
    while piece_count > 0
        && let Some(&Item::Run { part, len }) = runs.next()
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
