//! Opens, reads, writes and closes a core's connections.

use std::sync::Arc;

use rondo_resp::{Protocol, Reply};

use super::Origin;
use super::connection::{Connection, Life};
use crate::Flags;
use crate::admission::welcome;
use crate::client::{Address, Client, ClientFlags};
use crate::config::OutputLimit;
use crate::io::{Driver, Endpoints, Events, PROMPT_SEND_BYTES, SocketId};
use crate::round::Task;

/// With this much input waiting its turn, the rest is left in the kernel.
const BACKLOG_BYTES: usize = 1 << 20;
/// What a client that has yet to log in may have waiting, in each direction.
const UNAUTHENTICATED_BACKLOG_BYTES: usize = 16 * 1024;
const UNAUTHENTICATED_OUTPUT: OutputLimit =
    OutputLimit { hard_bytes: 64 * 1024, soft_bytes: 0, soft_seconds: 0 };
/// Replies wait for those of the same pipeline's next share until they are this large.
const GATHERED_BYTES: usize = 16 * 1024;

impl Events for Origin {
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        let server = &*self.server;
        let address = Address { id: server.last_client_id.add(1), core: self.core, socket };
        let client = Arc::new(Client::new(address, endpoints));
        let mut connection = Connection { client, is_starved: true, ..Connection::default() };
        let settings = server.settings.load();
        if let Err(error) = welcome(&settings.config, &connection.client, server.clients.len()) {
            Reply::new(&mut connection.output, Protocol::Resp2).error(error.to_string());
            connection.life = Life::Draining;
            self.traffic().connections_rejected.add(1);
        } else {
            server.clients.insert(address.id, Arc::clone(&connection.client));
            self.traffic().connections_received.add(1);
        }
        self.newcomers.push(Arc::clone(&connection.client));
        self.connections.insert(socket, connection);
        self.connections.mark_dirty(socket);
    }

    #[inline]
    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        self.received_bytes += bytes.len();
        self.linger.received(socket);
        let (connection, pool) = self.connections.with_pool(socket);
        if connection.life >= Life::Draining {
            return;
        }
        connection.input.push(bytes, pool);
        connection.client.activity.received_bytes.raise(bytes.len());
        let was_starved = std::mem::take(&mut connection.is_starved);
        let held_bytes = connection.input.unread().len() + connection.transaction.byte_len();
        if held_bytes > self.settings.config.client_query_buffer_limit {
            log::warn!(
                "Closing client {}, which reached client-query-buffer-limit",
                connection.client.id()
            );
            self.traffic().input_limit_disconnections.add(1);
            return self.connections.wind_down(socket, Life::Dead);
        }
        if !was_starved || self.limits_clients() {
            self.connections.mark_dirty(socket);
        }
        self.connections.offer(socket);
    }

    #[inline]
    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        self.sent_bytes += byte_count;
        let connection = self.connections.at(socket);
        connection.unsent_bytes -= byte_count;
        connection.sent_bytes += byte_count as u64;
        connection.publish_output();
        if connection.life != Life::Open || self.limits_clients() {
            self.connections.mark_dirty(socket);
        }
    }

    fn ended(&mut self, socket: SocketId) {
        self.connections.wind_down(socket, Life::Ended);
    }

    fn failed(&mut self, socket: SocketId) {
        self.connections.at(socket).is_broken = true;
        self.connections.wind_down(socket, Life::Ended);
    }
}

impl Origin {
    /// Sends what has gathered, and closes the connections that are done.
    pub fn flush(&mut self, driver: &mut dyn Driver) {
        let mut dirty = std::mem::take(&mut self.connections.dirty);
        let client_limit_bytes =
            self.settings.config.memory.client_limit_bytes().filter(|_| !dirty.is_empty());
        for socket in dirty.drain(..) {
            self.connections.at(socket).is_dirty = false;
            self.send(socket, driver);
            if client_limit_bytes.is_some() {
                self.recharge(socket);
            }
            self.close_if_done(socket, driver);
        }
        self.connections.dirty = dirty;
        self.outbox.extend(client_limit_bytes.and_then(|limit_bytes| {
            self.steward.review_clients(
                &self.server.memory,
                self.core,
                self.client_bytes,
                limit_bytes,
            )
        }));
    }

    #[inline]
    pub(super) fn limits_clients(&self) -> bool {
        self.settings.config.memory.client_limit_bytes().is_some()
    }

    fn recharge(&mut self, socket: SocketId) {
        let connection = self.connections.at(socket);
        self.client_bytes -= connection.charged_bytes;
        connection.charged_bytes = connection.client.evictable_bytes();
        self.client_bytes += connection.charged_bytes;
    }

    #[inline]
    fn send(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let now_ms = self.now_ms();
        let connection = self.connections.at(socket);
        let flags = connection.client.flags();
        if flags.contains(ClientFlags::CLOSING) {
            connection.life = Life::Dead;
        }
        if connection.is_broken {
            return connection.output.clear();
        }
        let output_bytes = connection.unsent_bytes + connection.output.len();
        let activity = &connection.client.activity;
        activity.input_bytes.set(connection.input.unread().len() as u64);
        let must_log_in = self.settings.config.users.demands_login(flags);
        let (limit, backlog_bytes) = if must_log_in {
            (UNAUTHENTICATED_OUTPUT, UNAUTHENTICATED_BACKLOG_BYTES)
        } else {
            (self.settings.config.client_output_buffer_limit.of(flags), BACKLOG_BYTES)
        };
        if connection.life != Life::Dead && connection.exceeds(limit, output_bytes, now_ms) {
            log::warn!(
                "Closing client {}, which reached client-output-buffer-limit",
                connection.client.id()
            );
            self.server.desks[self.core].traffic.output_limit_disconnections.add(1);
            connection.life = Life::Dead;
        }
        if connection.life == Life::Dead {
            return;
        }
        let gathers = connection.is_ready && connection.output.len() < GATHERED_BYTES;
        if !connection.output.is_empty() && !gathers {
            connection.unsent_bytes = output_bytes;
            driver.send(socket, &mut connection.output);
        }
        connection.publish_output();
        // A connection that waits is read on, so that its end is noticed.
        let has_backlog = connection.input.unread().len() > backlog_bytes
            && !connection.is_starved
            && (must_log_in || !flags.contains(ClientFlags::BLOCKED));
        let throttles = has_backlog || connection.life == Life::Draining;
        if std::mem::replace(&mut connection.is_throttled, throttles) != throttles {
            driver.set_receiving(socket, !throttles);
        }
    }

    #[inline]
    fn close_if_done(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let connection = self.connections.at(socket);
        if connection.life == Life::Open {
            return;
        }
        // A command that only waits for the server's own work, such as a write of `nodes.conf`,
        // is not blocked in Redis. It is answered, and the commands behind it run.
        let waits = match &connection.waiter {
            Some(waiter) => {
                !waiter.keys.is_empty() || waiter.command.flags.contains(Flags::BLOCKING)
            }
            None => {
                !connection.is_in_flight && connection.client.flags().contains(ClientFlags::BLOCKED)
            }
        };
        let is_sending = connection.unsent_bytes > 0 && !connection.is_broken;
        if waits || connection.life == Life::Dead {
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
        let Some(connection) = self.connections.remove(socket) else { return };
        self.client_bytes -= connection.charged_bytes;
        let client = connection.client;
        client.set_flags(ClientFlags::CLOSING, true);
        self.server.clients.remove(&client.id());
        self.server.set_blocked(&client, false);
        if let Some(waiter) = waiter {
            self.outbox.push(Task::new(waiter.shards, move |cx| cx.cancel(&waiter, None)));
        }
        if client.flags().intersects(ClientFlags::LISTENING) {
            let address = client.address;
            self.outbox.push(Task::new(self.server.all_shards(), move |cx| {
                cx.change_audience(|audience| audience.forget(address));
            }));
        }
        self.unwatch_later(client, connection.transaction.phase.watched);
    }
}

impl Connection {
    /// So that an idle client is not listed with output, a short send counts as sent once the
    /// driver has it.
    #[inline]
    fn publish_output(&self) {
        let presumed_bytes = self.unsent_bytes.min(PROMPT_SEND_BYTES);
        let activity = &self.client.activity;
        activity.sent_bytes.set(self.sent_bytes + presumed_bytes as u64);
        activity.output_bytes.set((self.unsent_bytes - presumed_bytes + self.output.len()) as u64);
    }

    #[inline]
    fn exceeds(&mut self, limit: OutputLimit, output_bytes: usize, now_ms: u64) -> bool {
        if (1..=output_bytes).contains(&limit.soft_bytes) {
            let since_ms = *self.over_soft_limit_since_ms.get_or_insert(now_ms);
            if now_ms.saturating_sub(since_ms) / 1000 > limit.soft_seconds {
                return true;
            }
        } else {
            self.over_soft_limit_since_ms = None;
        }
        (1..=output_bytes).contains(&limit.hard_bytes)
    }
}
