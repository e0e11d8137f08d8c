//! Hands deliveries to their connections, and keeps the timers of those that wait.

use std::collections::binary_heap::PeekMut;

use rondo_model::client::registration_bytes;
use rondo_resp::Chunk;
use rondo_shard::delivery::CONGESTED_BYTES;

use super::Origin;
use super::connection::{Connection, ConnectionState};
use crate::Task;
use crate::prelude::*;
use crate::services::replication::Feed;

/// A larger message is shared by its subscribers' buffers, and a smaller one copied.
const COPIED_BYTES: usize = 4096;
const PRESSED_COPIED_BYTES: usize = 128;
/// The limits are checked whenever a connection's output passes a multiple of this power of two.
const CHECKED_BYTES: usize = 32 * 1024;
/// The queue of deliveries shrinks to this capacity after a burst.
const KEPT_DELIVERIES: usize = 1024;

/// A pipeline of commands that each end their batch, such as `SELECT`, takes a round for each. While
/// more are ready, the replicas get what those rounds have written this often, in one send.
const FEED_PERIOD_US: u64 = 100;

/// The keys to announce to each client, for each of its prefixes.
type Broadcasts = BTreeMap<(Address, Box<[u8]>), BTreeSet<Box<[u8]>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Timeout(SocketId),
    Retry(SocketId),
}

impl Origin {
    /// Hands out the deliveries before the frontier. This core's earlier rounds must be finished.
    pub(super) fn deliver(&mut self) {
        self.deliver_each(|origin| {
            let first = origin.deliveries.peek_mut()?;
            (first.position.round < origin.frontier).then(|| PeekMut::pop(first))
        });
    }

    pub(super) fn deliver_each(
        &mut self,
        mut next: impl FnMut(&mut Self) -> Option<QueuedDelivery>,
    ) {
        let (mut broadcasts, mut delivered_bytes) = (Broadcasts::new(), 0);
        while let Some(queued) = next(self) {
            if queued.charged != Charged::Nobody {
                delivered_bytes += queued.delivery.byte_count();
            }
            if queued.charged == Charged::CoreAndRecipients {
                self.refund(&queued.delivery);
            }
            self.withhold_delivery(&queued);
            match queued.delivery {
                Delivery::Message(recipients, body, _) => {
                    let is_shared = body.len() > COPIED_BYTES
                        || body.len() > PRESSED_COPIED_BYTES && self.is_under_pressure();
                    recipients.iter().for_each(|to| self.push_message(*to, &body, is_shared))
                }
                Delivery::Invalidation(to, key) => {
                    self.push_invalidation(to, key.map(|key| BTreeSet::from([key])))
                }
                Delivery::Broadcast { to, prefix, key } => {
                    _ = broadcasts.entry((to, prefix)).or_default().insert(key)
                }
                Delivery::Push(to, frame) => self.write(to, |output, _| output.push_all(&frame)),
                Delivery::Reply(to, reply) => self.push_reply(to, &reply),
                Delivery::Answer(to, answer) => self.push_answer(to, answer),
                Delivery::Alarm(to, retry_ms) => self.set_alarm(to, retry_ms),
                Delivery::LeaseAwaited { holder, shard } => match self.connections.find(holder) {
                    Some(connection) => connection.awaited_lease_shards.insert(shard),
                    None => self.wake_lease_waiters(holder.id, ShardSet::of(shard)),
                },
                Delivery::Close(to) if self.connections.find(to).is_some() => {
                    self.connections.wind_down(to.socket, ConnectionState::Dead)
                }
                Delivery::Close(_) => {}
                Delivery::Forward { .. } => self.forward_messages(queued.position),
            }
        }
        if delivered_bytes > 0 {
            let left_bytes =
                self.server.mailboxes[self.core].delivery_bytes.add(delivered_bytes.wrapping_neg());
            if left_bytes <= CONGESTED_BYTES
                && left_bytes + delivered_bytes as u64 > CONGESTED_BYTES
            {
                self.server.client_budget.congested_cores.subtract(1);
            }
        }
        if self.deliveries.is_empty() {
            self.deliveries.shrink_to(KEPT_DELIVERIES);
        }
        for ((to, _), keys) in broadcasts {
            self.push_invalidation(to, Some(keys));
        }
    }

    #[inline(never)]
    fn forward_messages(&self, last: Position) {
        if let Ok(cluster) = self.server.cluster() {
            let outbox = &self.server.bus_outbox;
            outbox.flush(last, |topic, channel, message| cluster.forward(topic, channel, message));
        }
    }

    #[cold]
    fn refund(&mut self, delivery: &Delivery) {
        for to in delivery.recipients() {
            // A client that was killed before the delivery was posted has not been charged.
            if let Some(Connection { client, .. }) = self.connections.find(to)
                && !client.flags().contains(ClientFlags::CLOSING)
            {
                client.buffers.delivery_bytes.subtract(delivery.byte_count());
            }
        }
    }

    #[inline]
    pub(super) fn feed_replicas(&mut self) {
        if self.server.inboxes[self.core].feeds.is_empty()
            || self.connections.has_ready() && self.steady_us < self.fed_us + FEED_PERIOD_US
        {
            return;
        }
        self.fed_us = self.steady_us;
        while let Some((to, feed)) = self.server.inboxes[self.core].feeds.pop() {
            match feed {
                _ if self.connections.find(to).is_none() => {}
                Feed::Bytes(bytes) => self.write(to, |output, _| {
                    if output.is_empty() { *output = bytes } else { output.push_all(&bytes) }
                }),
                Feed::Divert(input) => self.connections.at(to.socket).diversion = Some(input),
                Feed::End => self.connections.wind_down(to.socket, ConnectionState::Draining),
                Feed::Close => self.connections.wind_down(to.socket, ConnectionState::Dead),
            }
        }
    }

    #[inline]
    fn write(&mut self, to: Address, write: impl FnOnce(&mut Output, ClientFlags)) {
        if let Some(connection) =
            self.connections.find(to).filter(|it| it.state < ConnectionState::Dead)
        {
            let flags = connection.client.flags();
            let output = &mut self.connections.for_output(to.socket).output;
            let start_len = output.len();
            write(output, flags);
            // One pass may add any amount of output, so the limits are checked as it grows.
            if (start_len ^ output.len()) >= CHECKED_BYTES {
                self.check_growth(to.socket, flags);
            }
            self.connections.mark_dirty(to.socket);
        }
    }

    #[cold]
    fn check_growth(&mut self, socket: SocketId, flags: ClientFlags) {
        if flags.contains(ClientFlags::CLOSING) {
            return self.connections.wind_down(socket, ConnectionState::Dead);
        }
        self.check_output(socket, self.output_limit(flags));
        self.charge(socket);
    }

    #[inline]
    fn push_message(&mut self, to: Address, body: &Chunk, is_shared: bool) {
        self.write(to, |output, flags| {
            output.push(if flags.contains(ClientFlags::RESP3) { b">" } else { b"*" });
            if is_shared { output.push_chunk(body) } else { output.push(body) }
        });
    }

    /// RESP2 can carry an invalidation only as a message, so it is sent only to a subscriber.
    fn push_invalidation(&mut self, to: Address, keys: Option<BTreeSet<Box<[u8]>>>) {
        self.write(to, |output, flags| {
            let mut frame = Reply::new(output, flags.protocol());
            if frame.is_resp3() {
                frame.push(2);
                frame.bulk("invalidate");
            } else if flags.contains(ClientFlags::SUBSCRIBED) {
                frame.array(3);
                frame.bulk("message");
                frame.bulk("__redis__:invalidate");
            } else {
                return;
            }
            match keys {
                Some(keys) => frame.bulks(keys),
                None => frame.null(),
            }
        });
    }

    fn push_reply(&mut self, to: Address, reply: &Output) {
        if let Some(connection) = self.connections.find(to) {
            connection.output.push_all(reply);
            self.connections.release(to.socket);
        }
    }

    fn push_answer(&mut self, to: Address, mut answer: Output) {
        let now_ms = self.now_ms();
        let Some(connection) = self.connections.find(to) else { return };
        connection.client.activity.last_active_ms.set(now_ms);
        let Some(waiter) = self.end_wait(to.socket) else { return };
        waiter.caller.client.activity.commands.raise(1);
        if waiter.caller.flags.intersects(ClientFlags::REPLY_OFF | ClientFlags::SKIP) {
            answer.clear();
        }
        self.push_reply(to, &answer);
    }

    pub(super) fn begin_wait(&mut self, waiter: Arc<Waiter>) {
        let socket = waiter.caller.client.address.socket;
        self.timers.extend(waiter.deadline_ms.map(|due_ms| (due_ms, Timer::Timeout(socket))));
        let connection = self.connections.at(socket);
        connection.holds += 1;
        let copies = [&waiter.arguments, &waiter.request, &waiter.keys];
        let queue_bytes: usize = waiter.keys.all().map(registration_bytes).sum();
        let byte_count = copies.map(Requests::capacity).iter().sum::<usize>() + queue_bytes;
        connection.client.buffers.request_bytes.set(byte_count as u64);
        connection.waiter = Some(waiter);
    }

    /// Stops the timers of a connection's wait. The caller still has to release the connection.
    pub(super) fn end_wait(&mut self, socket: SocketId) -> Option<Arc<Waiter>> {
        let connection = self.connections.at(socket);
        let waiter = connection.waiter.take()?;
        connection.client.buffers.request_bytes.set(0);
        let timers = [
            (waiter.deadline_ms, Timer::Timeout(socket)),
            (connection.retry_ms.take(), Timer::Retry(socket)),
        ];
        for (due_ms, timer) in timers {
            due_ms.inspect(|&due_ms| _ = self.timers.remove(&(due_ms, timer)));
        }
        Some(waiter)
    }

    /// Has these shards serve the clients that wait for the leases of a closed connection.
    pub(super) fn wake_lease_waiters(&mut self, holder: ClientId, shards: ShardSet) {
        let task = |shard| Task::new(ShardSet::of(shard), move |cx| cx.wake_lease_waiters(holder));
        self.outbox.extend(shards.iter().map(task));
    }

    fn set_alarm(&mut self, to: Address, retry_ms: u64) {
        let Some(connection) = self.connections.find(to).filter(|it| it.waiter.is_some()) else {
            return;
        };
        if let Some(old_ms) = connection.retry_ms.replace(retry_ms) {
            self.timers.remove(&(old_ms, Timer::Retry(to.socket)));
        }
        self.timers.insert((retry_ms, Timer::Retry(to.socket)));
    }

    /// A timer fires once its millisecond is over, so that no wait is shorter than was asked.
    pub(super) fn fire_timers(&mut self) {
        let mut retried_queues = BTreeSet::new();
        while self.timers.first().is_some_and(|(due_ms, _)| *due_ms < self.steady_ms())
            && let Some((_, timer @ (Timer::Timeout(socket) | Timer::Retry(socket)))) =
                self.timers.pop_first()
        {
            let Some(waiter) = self.connections.at(socket).waiter.clone() else { continue };
            // A retry serves a key's whole queue, so all waiters for one key need only one.
            if let (Timer::Retry(_), 1) = (timer, waiter.keys.len())
                && !retried_queues
                    .insert((waiter.caller.db, waiter.keys.all().get(0).map(Vec::from)))
            {
                continue;
            }
            self.outbox.push(Task::new(waiter.shards, move |cx| match timer {
                Timer::Timeout(_) => cx.cancel(&waiter, None),
                Timer::Retry(_) if waiter.walking.is_some() => cx.resume_walk(&waiter),
                Timer::Retry(_) => cx.signal_keys(&waiter, true),
            }));
        }
    }
}
