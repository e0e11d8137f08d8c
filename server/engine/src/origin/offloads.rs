//! Sees a connection's offloaded commands through: it sends the replies of reads as they are made,
//! and has a write planned again once its result is computed.

use rondo_shard::keys::Computed;

use super::Origin;
use super::connection::{ConnectionState, LazyOutput, LazyReply};
use crate::io::Driver;
use crate::offload::{Offload, Progress, Work};
use crate::prelude::*;

/// A write whose sources change under it this many times then runs in place.
const ATTEMPTS_MAX: usize = 2;

/// A write that is the next request in its connection's input.
pub struct DeferredWrite {
    offload: Arc<Offload>,
    attempt_count: usize,
    is_computed: bool,
}

impl Origin {
    #[cold]
    pub(super) fn begin_offload(&mut self, offload: Arc<Offload>, work: Work) {
        self.traffic().offloaded_commands.add(1);
        let socket = offload.address.socket;
        let connection = self.connections.at(socket);
        let reply = match work {
            Work::Read(placeholder, call) => LazyReply::new(offload, placeholder, Some(call), 0),
            Work::Listing(placeholder) => {
                offload.start_listing(&self.server);
                LazyReply::new(offload, placeholder, None, self.server.shard_count())
            }
            Work::Write(call) => {
                call.start(&offload);
                let last = connection.deferred_write.take();
                let attempt_count = 1 + last.map_or(0, |write| write.attempt_count);
                let write = DeferredWrite { offload, attempt_count, is_computed: false };
                connection.deferred_write = Some(Box::new(write));
                return connection.holds += 1;
            }
        };
        connection.lazy_output.get_or_insert_default().expect(reply);
        self.follow_backlog(socket);
    }

    /// Holds a connection for as long as too many of its replies wait for the workers.
    fn follow_backlog(&mut self, socket: SocketId) {
        let connection = self.connections.at(socket);
        let waits = connection.lazy_output.as_deref().is_some_and(LazyOutput::is_backlogged);
        match (std::mem::replace(&mut connection.awaits_workers, waits), waits) {
            (false, true) => connection.holds += 1,
            (true, false) => {
                connection.holds -= 1;
                self.connections.offer(socket);
            }
            _ => {}
        }
    }

    /// Ends a deferred write that has run or was refused. Returns whether it has yet to.
    #[cold]
    pub(super) fn is_write_pending(&mut self, socket: SocketId) -> bool {
        let connection = self.connections.at(socket);
        if let Some(write) = connection.deferred_write.take_if(|write| write.is_computed) {
            write.offload.conclude();
            if let Some(unused) = connection.client.computed.take() {
                self.server.lazyfree().dispose_large(unused);
            }
        }
        connection.deferred_write.is_some()
    }

    #[cold]
    pub(super) fn take_progress(&mut self) {
        let inbox = &self.server.inboxes[self.core].progress;
        // A worker may add to the queue as fast as it is emptied.
        for (address, id, progress) in Vec::from_iter((0..inbox.len()).map_while(|_| inbox.pop())) {
            match progress {
                Progress::Computed(computed) => self.resume_write(address, computed),
                _ if self.connections.find(address).is_none() => {}
                Progress::Bytes(block) => {
                    self.change_lazy_output(address.socket, |lazy| lazy.add_block(id, block))
                }
                Progress::Listed(count) => {
                    self.change_lazy_output(address.socket, |lazy| lazy.note_listed(id, count))
                }
                Progress::Finished(block) => {
                    self.change_lazy_output(address.socket, |lazy| lazy.note_finished(id, block))
                }
                Progress::Broken => self.close_for_reply(address.socket, id),
            }
        }
    }

    fn resume_write(&mut self, address: Address, mut computed: Box<Computed>) {
        let Some(connection) = self.connections.find(address) else {
            return self.server.lazyfree().dispose_large(computed);
        };
        let write = connection.deferred_write.as_mut().expect("the connection is held for it");
        write.is_computed = true;
        computed.is_last_attempt = write.attempt_count >= ATTEMPTS_MAX;
        connection.client.computed.put(computed);
        self.connections.release(address.socket);
    }

    /// A reply that cannot be sent in blocks has outgrown the client's limit.
    fn close_for_reply(&mut self, socket: SocketId, id: u64) {
        let connection = self.connections.at(socket);
        if connection.lazy_output.as_mut().is_some_and(|lazy| lazy.find(id).is_some()) {
            let (client, config) = (&connection.client, &self.settings.config);
            let max_bytes = self.budget.limit.reply_bytes(config, client.flags());
            self.server.close_for_long_reply(client, config, max_bytes);
            self.connections.wind_down(socket, ConnectionState::Dead);
        }
    }

    /// What is kept for a connection counts as unsent, like what the driver keeps.
    fn change_lazy_output(&mut self, socket: SocketId, change: impl FnOnce(&mut LazyOutput)) {
        let connection = self.connections.at(socket);
        if let Some(lazy) = &mut connection.lazy_output {
            connection.unsent_bytes -= lazy.queued.total_bytes;
            change(lazy);
            connection.unsent_bytes += lazy.queued.total_bytes;
            self.connections.mark_dirty(socket);
        }
    }

    /// Sends what it can of the output of a connection that has lazy replies, and keeps the rest.
    #[cold]
    pub(super) fn send_lazily(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let flags = self.connections.at(socket).client.flags();
        let OutputLimit { hard_bytes, soft_bytes, .. } = self.output_limit(flags);
        let budget_bytes = self.budget.limit.reply_bytes(&self.settings.config, flags);
        let connection = self.connections.at(socket);
        let Some(mut lazy) = connection.lazy_output.take() else { return };
        let handle_gauge = &connection.client.buffers.handle_bytes;
        handle_gauge.set(0);
        connection.unsent_bytes -= lazy.queued.total_bytes;
        if connection.is_broken || connection.state == ConnectionState::Dead {
            return self.follow_backlog(socket);
        }
        lazy.absorb(&mut connection.output);
        // Handles count against the limits. A reply may be much shorter than its values, so where
        // they would pass one, it is made at full speed, and its own length decides.
        let ignores_reader = [hard_bytes, soft_bytes, budget_bytes]
            .iter()
            .any(|limit_bytes| (1..=lazy.handle_bytes).contains(limit_bytes));
        let unsent_bytes = connection.unsent_bytes + connection.output.len();
        let mut send = |output: &mut Output| {
            if !output.is_empty() {
                connection.unsent_bytes += output.len();
                driver.send(socket, output);
            }
        };
        send(&mut connection.output);
        let held_up_bytes = lazy.advance(unsent_bytes, ignores_reader, send);
        if matches!(self.budget.limit, ClientLimit::Auto { .. }) {
            handle_gauge.set(held_up_bytes as u64);
        }
        connection.unsent_bytes += lazy.queued.total_bytes;
        connection.lazy_output = (!lazy.is_empty()).then_some(lazy);
        if connection.account.awaits_reader && held_up_bytes == 0 {
            self.connections.offer(socket);
        }
        self.follow_backlog(socket);
    }
}
