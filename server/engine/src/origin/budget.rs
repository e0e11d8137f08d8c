//! A core's part in keeping its connections' buffers within their limits.
//!
//! The remedies come in this order. First spare capacity is freed. Then clients wait until they
//! have read their replies, or for a permit to send a large request. Last, the largest are
//! disconnected. A connection with small buffers is never reviewed, and sets no timer.

use super::Origin;
use super::connection::{
    BufferAccount, Connection, ConnectionState, LARGE_REQUEST_BYTES, ReceivePermit, SMALL_BYTES,
};
use crate::io::{Driver, PROMPT_SEND_BYTES};
use crate::prelude::*;

const REVIEW_PERIOD_MS: u64 = 100;
/// Under pressure, a client with more unsent output than this has to read first.
const UNREAD_BYTES: usize = 4 * PROMPT_SEND_BYTES;
/// The longest wait for a permit, for each of a request's first four MiB.
const PERMIT_WAIT_MS: u64 = 250;
/// If no permit was returned for this long, their holders are slow, so the others stop waiting.
const SLOW_PERMIT_MS: u64 = 50;
/// Permits hide the pressure by relieving it, so they stay in use this long after one is returned.
const PERMITS_LAST_MS: u64 = 1000;
/// A listener's output grows without its asking, so it counts as stalled sooner than other clients.
const LISTENER_STALL_MS: u64 = 1000;
const STALL_MS: u64 = 10_000;

pub struct CoreBudget {
    pub limit: ClientLimit,
    /// [`ClientLimit::reply_bytes`] for most clients.
    pub reply_max_bytes: usize,
    pub review_due_ms: u64,
    /// The clients that wait for a permit, each with the bytes that it needs and since when.
    waiting: VecDeque<(Address, usize, u64)>,
    granted_bytes: usize,
    /// When a permit was last returned while others waited.
    returned_ms: u64,
}

impl CoreBudget {
    pub fn new(config: &Config) -> Self {
        let limit = ClientLimit::of(config);
        CoreBudget {
            limit,
            reply_max_bytes: limit.reply_bytes(config, ClientFlags::empty()),
            review_due_ms: NEVER,
            waiting: VecDeque::new(),
            granted_bytes: 0,
            returned_ms: 0,
        }
    }

    fn review_by(&mut self, due_ms: u64) {
        self.review_due_ms = self.review_due_ms.min(due_ms);
    }

    fn set_permit(&mut self, account: &mut BufferAccount, permit: ReceivePermit) {
        let bytes =
            |permit| if let ReceivePermit::Granted(byte_count) = permit { byte_count } else { 0 };
        self.granted_bytes += bytes(permit);
        self.granted_bytes -= bytes(std::mem::replace(&mut account.permit, permit));
    }
}

impl Connection {
    #[inline]
    pub(super) fn needs_review(&self) -> bool {
        self.account.is_large || self.holds_much()
    }

    #[inline]
    fn holds_much(&self) -> bool {
        self.unsent_bytes + self.output.len() >= PROMPT_SEND_BYTES
            || self.input.capacity() > SMALL_BYTES
                && (!self.is_in_flight || self.input.len() > SMALL_BYTES)
            || self.client.buffers.handle_bytes.get() > 0
            || self.client.buffers.lasting_bytes() > SMALL_BYTES as u64
    }

    /// Whether the client must read replies before more of its commands run. Waiting piles up its
    /// input instead, so it waits only if its replies are larger than its requests.
    pub(super) fn must_read_first(&self) -> bool {
        let output_bytes = self.unsent_bytes + self.output.len();
        let has_unread = output_bytes > UNREAD_BYTES.max(self.input.len() / 8)
            && self.pacing.replies_outgrow_requests();
        (has_unread || self.client.buffers.handle_bytes.get() > 0)
            && !self.is_broken
            && !self.client.flags().intersects(ClientFlags::UNBUDGETED)
    }
}

impl Origin {
    pub(super) fn follow_client_limits(&mut self) {
        let new = CoreBudget::new(&self.settings.config);
        (self.budget.limit, self.budget.reply_max_bytes) = (new.limit, new.reply_max_bytes);
        if new.limit.is_passed(self.server.client_budget.held.get()) {
            self.server.evict_clients(new.limit);
        }
        self.connections.mark_all_dirty();
        for socket in self.connections.dirty.clone() {
            self.connections.offer(socket);
        }
    }

    /// Whether clients have to wait, so that their buffers stop growing.
    #[inline]
    pub(super) fn is_under_pressure(&self) -> bool {
        matches!(self.budget.limit, ClientLimit::Auto { pressure_bytes, .. }
            if self.server.client_budget.held.get().total_bytes > pressure_bytes)
    }

    /// Holds a connection to the limit on its output.
    pub(super) fn check_output(&mut self, socket: SocketId, limit: OutputLimit) {
        let now_ms = self.steady_ms();
        let connection = self.connections.at(socket);
        let output_bytes = connection.unsent_bytes + connection.output.len();
        let since_ms = &mut connection.account.over_soft_limit_since_ms;
        let mut is_over = (1..=output_bytes).contains(&limit.hard_bytes);
        if (1..=output_bytes).contains(&limit.soft_bytes) {
            let allowed_ms = limit.soft_seconds.saturating_add(1).saturating_mul(1000);
            let due_ms = since_ms.get_or_insert(now_ms).saturating_add(allowed_ms);
            is_over |= now_ms >= due_ms;
            self.budget.review_by(due_ms);
        } else {
            *since_ms = None;
        }
        if is_over && connection.state != ConnectionState::Dead {
            self.server.disconnect_for_output(&connection.client);
            connection.state = ConnectionState::Dead;
        }
    }

    /// Brings a connection's part of the budget up to date, and applies the remedies that are due.
    #[inline(never)]
    pub(super) fn review_buffers(&mut self, socket: SocketId, driver: &mut dyn Driver) {
        let (now_ms, is_pressed) = (self.steady_ms(), self.is_under_pressure());
        let is_fixed = matches!(self.budget.limit, ClientLimit::Fixed(_));
        let connection = self.connections.at(socket);
        if is_pressed || is_fixed {
            connection.shrink_input();
        } else if connection.has_spare_input() {
            self.budget.review_by(now_ms + REVIEW_PERIOD_MS);
        }
        let (buffers, flags) = (&connection.client.buffers, connection.client.flags());
        // A driver may report a short send late, so only a long one counts as unfinished.
        let is_sending = connection.unsent_bytes >= PROMPT_SEND_BYTES;
        connection.queue_bytes = if is_sending { driver.queue_bytes(socket) } else { 0 };
        connection.queue_bytes +=
            connection.lazy_output.as_ref().map_or(0, |lazy| lazy.queued.private_bytes);

        let account = &mut connection.account;
        let sent_ms = account.sends.unchanged_since_ms(connection.sent_bytes, now_ms);
        let received_bytes = connection.client.activity.received_bytes.get();
        let received_ms = account.receives.unchanged_since_ms(received_bytes, now_ms);
        let is_receiving = connection.is_starved && connection.input.len() > SMALL_BYTES;
        buffers.stalls_at_ms.set(if is_sending && flags.intersects(ClientFlags::LISTENING) {
            sent_ms + LISTENER_STALL_MS
        } else if is_sending || is_receiving && !connection.is_in_flight {
            sent_ms.max(received_ms) + STALL_MS
        } else {
            0
        });
        account.needs_input_read = account.awaits_reader && now_ms >= sent_ms + REVIEW_PERIOD_MS;
        if account.awaits_reader && !account.needs_input_read {
            self.budget.review_by(sent_ms + REVIEW_PERIOD_MS);
        }

        self.review_permit(socket, is_pressed);
        self.charge(socket);
    }

    /// Updates a connection's permit. Only a request that is known to be large waits for one.
    fn review_permit(&mut self, socket: SocketId, is_pressed: bool) {
        let now_ms = self.steady_ms();
        let connection = self.connections.at(socket);
        let request_bytes = connection.announced_bytes();
        let is_large = request_bytes >= LARGE_REQUEST_BYTES;
        let is_unread = connection.input.len() == 0 || !connection.is_starved;
        let has_much_input = connection.input.len() >= LARGE_REQUEST_BYTES;
        let has_queue = !self.budget.waiting.is_empty();
        let needs_permit =
            (is_pressed || has_queue || now_ms < self.budget.returned_ms + PERMITS_LAST_MS)
                && !connection.client.flags().intersects(ClientFlags::UNBUDGETED);
        let (old, account) = (connection.account.permit, &mut connection.account);
        let finished_bytes = std::mem::take(&mut account.finished_bytes);
        if has_queue && finished_bytes > 0 && matches!(old, ReceivePermit::Granted(_)) {
            self.budget.returned_ms = now_ms;
        }
        let permit = match old {
            ReceivePermit::Waiting | ReceivePermit::Granted(_)
                if finished_bytes == 0 && is_large =>
            {
                old
            }
            ReceivePermit::Granted(1..) if finished_bytes == 0 && has_much_input => old,
            _ if !needs_permit => ReceivePermit::Unneeded,
            _ if is_large => {
                self.budget.waiting.push_back((connection.client.address, request_bytes, now_ms));
                ReceivePermit::Waiting
            }
            // A large request is often followed by another, and one poll could take all of that.
            _ if finished_bytes >= LARGE_REQUEST_BYTES => ReceivePermit::Expected,
            ReceivePermit::Expected if finished_bytes == 0 && is_unread => old,
            _ => ReceivePermit::Unneeded,
        };
        self.budget.set_permit(account, permit);
    }

    /// Publishes what a connection holds, and disconnects the largest clients if that is too much.
    pub(super) fn charge(&mut self, socket: SocketId) {
        let (limit, now_ms) = (self.budget.limit, self.steady_ms());
        let connection = self.connections.at(socket);
        connection.publish_buffers();
        connection.account.is_large = connection.holds_much()
            || connection.account.permit != ReceivePermit::Unneeded
            || matches!(limit, ClientLimit::Fixed(_));
        let is_charged = connection.account.is_large
            && limit != ClientLimit::None
            && !connection.client.flags().intersects(ClientFlags::UNBUDGETED);
        let usage = if is_charged { connection.client.settled_usage() } else { Usage::default() };
        let old = std::mem::replace(&mut connection.account.charged, usage);
        if old == usage {
            return;
        }
        let held = &self.server.client_budget.held;
        held.replace(old, usage);
        let has_grown = usage.total_bytes > old.total_bytes;
        if has_grown && limit.is_passed(held.get()) || limit.is_passed(usage) {
            self.server.evict_clients(limit);
        }
        if let ClientLimit::Auto { stalled_bytes, .. } = limit
            && held.get().total_bytes > stalled_bytes
        {
            self.budget.review_by(now_ms + REVIEW_PERIOD_MS);
        }
    }

    /// Takes a connection that is gone off the budget.
    pub(super) fn close_account(&mut self, account: &mut BufferAccount) {
        self.server.client_budget.held.replace(account.charged, Usage::default());
        self.budget.set_permit(account, ReceivePermit::Unneeded);
    }

    /// Lets as many large requests in as the core's allowance has room for, and at least one.
    #[inline]
    pub(super) fn grant_permits(&mut self, driver: &mut dyn Driver) {
        while let Some(&(address, byte_count, since_ms)) = self.budget.waiting.front() {
            let (now_ms, granted_bytes) = (self.steady_ms(), self.budget.granted_bytes);
            self.budget.review_by(now_ms + REVIEW_PERIOD_MS);
            if let ClientLimit::Auto { pressure_bytes, .. } = self.budget.limit
                && granted_bytes > 0
                && granted_bytes + byte_count > pressure_bytes / 2 / self.server.shard_count()
            {
                let longest_ms = PERMIT_WAIT_MS * byte_count.div_ceil(1 << 20).min(4) as u64;
                let slow_ms = since_ms.max(self.budget.returned_ms) + SLOW_PERMIT_MS;
                let until_ms = slow_ms.min(since_ms + longest_ms);
                if now_ms < until_ms {
                    return self.budget.review_by(until_ms);
                }
            }
            self.budget.waiting.pop_front();
            if let Some(connection) = self.connections.find(address)
                && connection.account.permit == ReceivePermit::Waiting
            {
                self.budget.set_permit(&mut connection.account, ReceivePermit::Granted(byte_count));
                self.settle_receiving(address.socket, driver);
            }
        }
    }

    /// Closes evicted clients, and reviews the large connections even if they have had no traffic.
    #[inline]
    pub(super) fn review_if_due(&mut self) {
        let disconnections = &self.server.mailboxes[self.core].disconnections;
        // Finding it empty is much cheaper than a pop that fails.
        while !disconnections.is_empty()
            && let Some(address) = disconnections.pop()
        {
            if self.connections.find(address).is_some() {
                self.connections.wind_down(address.socket, ConnectionState::Dead);
            }
        }
        if self.steady_ms() >= self.budget.review_due_ms {
            self.review_large_connections();
        }
    }

    #[cold]
    fn review_large_connections(&mut self) {
        let (now_ms, mut sockets) = (self.steady_ms(), Vec::new());
        self.budget.review_due_ms = NEVER;
        for connection in self.connections.iter_mut().filter(|it| it.account.is_large) {
            connection.shrink_input();
            // A slow sender keeps its permit but returns its bytes, so that others need not wait.
            if let ReceivePermit::Granted(_) = connection.account.permit {
                self.budget.set_permit(&mut connection.account, ReceivePermit::Granted(0));
            }
            sockets.push(connection.client.address.socket);
        }
        if let ClientLimit::Auto { stalled_bytes, .. } = self.budget.limit
            && self.server.client_budget.held.get().total_bytes > stalled_bytes
            && !sockets.is_empty()
        {
            self.server.evict_stalled_clients(stalled_bytes, now_ms);
            self.budget.review_by(now_ms + REVIEW_PERIOD_MS);
        }
        sockets.into_iter().for_each(|socket| self.connections.mark_dirty(socket));
    }
}
