//! Opens, reads, writes and closes a core's connections.

use super::Origin;
use super::connection::{Connection, ConnectionState, ReceivePermit, Receiving};
use crate::Task;
use crate::admission::welcome;
use crate::io::{Driver, Events, PROMPT_SEND_BYTES};
use crate::prelude::*;

/// With this much input not yet run, the rest is left in the kernel.
const BACKLOG_BYTES: usize = 1 << 20;
/// Once a poll has brought this much, the other connections get only one piece each.
const DIRECT_BYTES_MAX: usize = 4 << 20;
/// What a client that has yet to log in may have waiting, in each direction.
const UNAUTHENTICATED_BACKLOG_BYTES: usize = 16 * 1024;
const UNAUTHENTICATED_OUTPUT: OutputLimit =
    OutputLimit { hard_bytes: 64 * 1024, soft_bytes: 0, soft_seconds: 0 };
/// Replies wait for those of the same pipeline's next batch until they are this large.
const GATHERED_BYTES: usize = 16 * 1024;
/// An idle connection keeps no larger buffer for its replies.
const KEPT_OUTPUT_BYTES: usize = 1024;

impl Events for Origin {
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        let server = &*self.server;
        let address = Address { id: server.last_client_id.add(1), core: self.core, socket };
        let client = Arc::new(Client::new(address, endpoints, size_of::<Connection>()));
        let mut connection = Connection { client, is_starved: true, ..Connection::default() };
        let settings = server.settings.load();
        if let Err(error) = welcome(&settings.config, &connection.client, server.clients.len()) {
            Reply::new(&mut connection.output, Protocol::Resp2).error(error.to_string());
            connection.state = ConnectionState::Draining;
            self.traffic().connections_rejected.add(1);
        } else {
            server.clients.insert(address.id, Arc::clone(&connection.client));
            self.traffic().connections_received.add(1);
        }
        self.new_clients.push(Arc::clone(&connection.client));
        self.connections.insert(socket, connection);
        self.connections.mark_dirty(socket);
    }

    #[inline]
    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        self.busy_poll.received(socket);
        let (connection, pool) = self.connections.with_pool(socket);
        if let Some(diversion) = &connection.diversion {
            diversion.receive(bytes);
            self.connections.mark_dirty(socket);
        } else if connection.state < ConnectionState::Draining {
            let (config, commands) = (&self.settings.config, &self.server.commands);
            connection.receive(bytes, &mut Receiving { config, commands, pool });
        }
        self.note_input(socket, bytes.len());
    }

    fn receive_directly(&mut self, socket: SocketId, read: &mut dyn FnMut(&mut Vec<u8>)) {
        let (connection, pool) = self.connections.with_pool(socket);
        if connection.input.long_strings.is_some()
            && connection.state < ConnectionState::Draining
            && self.received_bytes < DIRECT_BYTES_MAX
        {
            let old_len = connection.input.len();
            let (config, commands) = (&self.settings.config, &self.server.commands);
            connection.receive_directly(read, &mut Receiving { config, commands, pool });
            let byte_count = connection.input.len() - old_len;
            self.note_input(socket, byte_count);
        }
    }

    #[inline]
    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        self.sent_bytes += byte_count;
        self.counts.writes += 1;
        let connection = self.connections.at(socket);
        connection.unsent_bytes -= byte_count;
        connection.sent_bytes += byte_count as u64;
        connection.publish_output();
        if connection.state != ConnectionState::Open
            || connection.account.is_large
            || connection.lazy_output.is_some()
        {
            self.connections.offer(socket);
            self.connections.mark_dirty(socket);
        }
    }

    fn ended(&mut self, socket: SocketId) {
        self.connections.wind_down(socket, ConnectionState::Ended);
    }

    fn failed(&mut self, socket: SocketId) {
        self.connections.at(socket).is_broken = true;
        self.connections.offer(socket);
        self.connections.wind_down(socket, ConnectionState::Ended);
    }
}

impl Origin {
    #[inline]
    fn note_input(&mut self, socket: SocketId, byte_count: usize) {
        self.received_bytes += byte_count;
        self.counts.reads += 1;
        let connection = self.connections.at(socket);
        if connection.state >= ConnectionState::Draining {
            return;
        }
        connection.client.activity.reads.raise(1);
        connection.client.activity.received_bytes.raise(byte_count);
        let was_starved = std::mem::take(&mut connection.is_starved);
        let held_bytes = connection.input.len() + connection.transaction.byte_len();
        if held_bytes > self.settings.config.client_query_buffer_limit {
            let id = connection.client.id();
            log::warn!("Closing client {id}, which reached client-query-buffer-limit");
            self.traffic().input_limit_disconnections.add(1);
            return self.connections.wind_down(socket, ConnectionState::Dead);
        }
        if !was_starved || held_bytes > PROMPT_SEND_BYTES {
            self.connections.mark_dirty(socket);
        }
        self.connections.offer(socket);
    }

    /// Sends what has gathered, and closes the connections that are done.
    pub fn flush(&mut self, driver: &mut dyn Driver) {
        if self.has_withheld_news() {
            self.release_withheld(driver);
        }
        let mut dirty = std::mem::take(&mut self.connections.dirty);
        for socket in dirty.drain(..) {
            self.connections.at(socket).is_dirty = false;
            self.send(socket, driver);
            self.close_if_done(socket, driver);
        }
        self.connections.dirty = dirty;
        self.grant_permits(driver);
    }

    pub(super) fn output_limit(&self, flags: ClientFlags) -> OutputLimit {
        let config = &self.settings.config;
        if config.users.demands_login(flags) {
            UNAUTHENTICATED_OUTPUT
        } else {
            config.client_output_buffer_limit.of(flags)
        }
    }

    #[inline]
    fn send(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let connection = self.connections.at(socket);
        let flags = connection.client.flags();
        if flags.contains(ClientFlags::CLOSING) {
            connection.state = ConnectionState::Dead;
        }
        if connection.is_broken {
            connection.output.clear();
        }
        // The master tells a slow replica from a frozen one by what its socket takes.
        if flags.contains(ClientFlags::REPLICA)
            && !std::mem::replace(&mut connection.has_short_kernel_queue, true)
        {
            driver.shorten_kernel_queue(socket);
        }
        let is_withheld = self.withheld.has(connection);
        if connection.lazy_output.is_some() && !is_withheld {
            self.send_lazily(socket, driver);
        }
        let connection = self.connections.at(socket);
        let needs_review =
            connection.needs_review() || matches!(self.budget.limit, ClientLimit::Fixed(_));
        if needs_review && !connection.is_broken {
            self.check_output(socket, self.output_limit(flags));
        }
        let connection = self.connections.at(socket);
        if connection.state == ConnectionState::Dead {
            return self.discard_buffers(socket);
        }
        let gathers = connection.is_ready && connection.output.len() < GATHERED_BYTES;
        if !connection.output.is_empty() && !gathers && !is_withheld {
            connection.unsent_bytes += connection.output.len();
            driver.send(socket, &mut connection.output);
            if connection.output.capacity() > KEPT_OUTPUT_BYTES {
                let spare = std::mem::take(&mut connection.output);
                self.connections.output_pool.give(spare);
            }
        }
        if needs_review {
            self.review_buffers(socket, driver);
        }
        let connection = self.connections.at(socket);
        connection.publish_buffers();
        if connection.receives_in_pieces != connection.wants_pieces() {
            connection.receives_in_pieces = connection.wants_pieces();
            driver.set_receiving_in_pieces(socket, connection.receives_in_pieces);
        }
        if needs_review
            || connection.is_throttled
            || connection.diversion.is_some()
            || connection.state == ConnectionState::Draining
        {
            self.settle_receiving(socket, driver);
        }
    }

    /// Frees a dead connection's output now, since a round in flight may delay its closing for
    /// long.
    #[cold]
    fn discard_buffers(&mut self, socket: SocketId) {
        let connection = self.connections.at(socket);
        connection.output = Output::default();
        if let Some(lazy) = connection.lazy_output.take() {
            connection.unsent_bytes -= lazy.queued.total_bytes;
        }
        let mut account = std::mem::take(&mut connection.account);
        self.close_account(&mut account);
    }

    pub(super) fn settle_receiving(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let connection = self.connections.at(socket);
        let flags = connection.client.flags();
        let must_log_in = self.settings.config.users.demands_login(flags);
        let backlog_bytes = if must_log_in { UNAUTHENTICATED_BACKLOG_BYTES } else { BACKLOG_BYTES };
        // A blocked client's socket is still read, so that a disconnection is noticed.
        let reads_on = flags.contains(ClientFlags::BLOCKED) || connection.account.needs_input_read;
        let has_backlog = connection.input.len() > backlog_bytes
            && !connection.is_starved
            && (must_log_in || !reads_on);
        let throttles = has_backlog
            || connection.diversion.as_ref().is_some_and(|diversion| diversion.is_full())
            || connection.state == ConnectionState::Draining
            || connection.account.permit == ReceivePermit::Waiting;
        if std::mem::replace(&mut connection.is_throttled, throttles) != throttles {
            driver.set_receiving(socket, !throttles);
        }
    }

    #[inline]
    fn close_if_done(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let connection = self.connections.at(socket);
        if connection.state == ConnectionState::Open {
            return;
        }
        // A command that only waits for the server's own work, such as a write of `nodes.conf`,
        // is not blocked in Redis. It is answered, and the commands behind it run.
        let waits = match &connection.waiter {
            Some(waiter) => {
                !waiter.keys.is_empty()
                    || waiter.command.flags.contains(Flags::BLOCKING)
                        && connection.client.flags().contains(ClientFlags::BLOCKED)
            }
            None => {
                !connection.is_in_flight && connection.client.flags().contains(ClientFlags::BLOCKED)
            }
        };
        let is_sending =
            (connection.unsent_bytes > 0 || self.withheld.has(connection)) && !connection.is_broken;
        if waits || connection.state == ConnectionState::Dead {
            connection.client.set_flags(ClientFlags::CLOSING, true);
        } else if connection.holds > 0 || connection.is_ready || is_sending {
            return;
        }
        if !connection.is_in_flight {
            self.close(socket);
            driver.close(socket);
        }
    }

    /// Forgets a connection, and has the shards forget it too.
    fn close(&mut self, socket: SocketId) {
        let waiter = self.end_wait(socket);
        let Some(mut connection) = self.connections.remove(socket) else { return };
        self.close_account(&mut connection.account);
        let client = connection.client;
        client.set_flags(ClientFlags::CLOSING, true);
        if let Some(unused) = client.computed.take() {
            self.server.lazyfree().dispose_large(unused);
        }
        self.server.clients.remove(&client.id());
        self.server.set_blocked(&client, false);
        if let Some(waiter) = waiter {
            self.outbox.push(Task::new(waiter.shards, move |cx| cx.cancel(&waiter, None)));
        }
        if client.flags().intersects(ClientFlags::LISTENING) {
            let address = client.address;
            self.outbox.push(Task::with_all_shards(&self.server, move |cx| {
                cx.change_subscribers(|table| table.forget(address));
            }));
        }
        self.wake_lease_waiters(client.id(), connection.awaited_lease_shards);
        self.unwatch_later(client, connection.transaction.phase.watched);
    }
}

impl Connection {
    /// A short send counts as sent once the driver has it. Its report may come late, and `CLIENT
    /// LIST` would show output for an idle client.
    #[inline]
    fn publish_output(&self) {
        let presumed_bytes = self.unsent_bytes.min(PROMPT_SEND_BYTES);
        let activity = &self.client.activity;
        activity.sent_bytes.set(self.sent_bytes + presumed_bytes as u64);
        let output_bytes = self.unsent_bytes - presumed_bytes + self.output.len();
        self.client.buffers.output_bytes.set(output_bytes as u64);
    }

    #[inline]
    pub(super) fn publish_buffers(&self) {
        let buffers = &self.client.buffers;
        buffers.input_bytes.set(self.input.len() as u64);
        buffers.input_capacity.set(self.input.capacity() as u64);
        buffers.output_capacity.set((self.output.capacity() + self.queue_bytes) as u64);
        self.publish_output();
    }
}
