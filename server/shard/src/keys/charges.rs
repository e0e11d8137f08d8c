//! Holds replies and deliveries to their clients' limits while they are made.

use rondo_config::ClientLimit;
use rondo_model::client::{Client, ClientFlags, ClientId, Usage};
use rondo_resp::{Mark, Output};

use super::Keys;
use crate::delivery::Delivery;

/// A client has few commands in a round, so smaller replies are charged only at their origin.
pub const CHARGED_REPLY_BYTES: usize = 4096;
/// A split command or a transaction may have any number of small replies, so they are charged
/// whenever they add up to this.
const BATCH_BYTES: usize = 64 * 1024;

/// Where a step's reply begins.
#[derive(Clone, Copy)]
pub struct ReplyStart {
    mark: Mark,
    len: usize,
}

/// The small replies of one client that have yet to be charged.
#[derive(Default)]
pub struct UnchargedReplies {
    client: ClientId,
    byte_count: usize,
}

impl Keys<'_> {
    #[inline(always)]
    pub fn begin_reply(replies: &mut Output, max_bytes: usize) -> ReplyStart {
        replies.limit_growth(max_bytes);
        ReplyStart { mark: replies.mark(), len: replies.len() }
    }

    /// Charges the reply if it is large, and returns whether it was.
    #[inline(always)]
    pub fn end_reply(&mut self, replies: &mut Output, start: ReplyStart) -> bool {
        let has_overflowed = replies.lift_limit();
        let is_large = has_overflowed || replies.len() - start.len > CHARGED_REPLY_BYTES;
        if is_large {
            self.charge_large_reply(replies, start, has_overflowed);
        }
        is_large
    }

    #[inline(always)]
    pub fn add_to_batch(
        &mut self,
        batch: &mut UnchargedReplies,
        replies: &mut Output,
        start: ReplyStart,
    ) {
        let client = self.client().id();
        if batch.client != client {
            *batch = UnchargedReplies { client, byte_count: 0 };
        }
        batch.byte_count += replies.len() - start.len;
        if batch.byte_count > BATCH_BYTES {
            let usage = Usage { total_bytes: batch.byte_count, private_bytes: batch.byte_count };
            if self.charge_replies(usage) {
                batch.byte_count = 0;
            } else {
                replies.truncate(start.mark);
            }
        }
    }

    /// Disconnects the caller if one reply may not take this much memory.
    pub fn check_reply_size(&self, byte_count: usize) {
        let max_bytes = self.caller.reply_max_bytes;
        if byte_count > max_bytes {
            self.shared.close_for_long_reply(self.client(), self.config(), max_bytes);
        }
    }

    #[cold]
    fn charge_large_reply(&mut self, replies: &mut Output, start: ReplyStart, is_cut: bool) {
        if is_cut {
            self.check_reply_size(usize::MAX);
        }
        let usage = Usage {
            total_bytes: replies.len() - start.len,
            private_bytes: replies.private_bytes_since(start.mark),
        };
        if !self.charge_replies(usage) {
            replies.truncate(start.mark);
        }
    }

    /// Returns whether the connection still wants replies.
    #[cold]
    fn charge_replies(&mut self, usage: Usage) -> bool {
        let (client, shared) = (self.client(), self.shared);
        if client.flags().contains(ClientFlags::CLOSING) {
            return false;
        }
        client.buffers.pending.replace(Usage::default(), usage);
        shared.client_budget.held.replace(Usage::default(), usage);
        self.check_output_limit(client);
        let limit = ClientLimit::of(self.config());
        if limit.is_passed(shared.client_budget.held.get()) {
            shared.evict_clients(limit);
        }
        !client.flags().contains(ClientFlags::CLOSING)
    }

    /// Charges a delivery to its recipients, and returns whether any of them is still connected.
    /// `waiting_bytes` is what their core has yet to deliver.
    #[cold]
    pub(super) fn charge_delivery(&self, delivery: &Delivery, waiting_bytes: usize) -> bool {
        // Looking at all clients is too slow to do for every delivery.
        const REVIEWED_BYTES: usize = 1 << 20;
        if (waiting_bytes ^ (waiting_bytes + delivery.byte_count())) >= REVIEWED_BYTES
            && let Some(limit_bytes) = ClientLimit::of(self.config()).max_bytes()
            && waiting_bytes > limit_bytes
        {
            self.shared.evict_clients(ClientLimit::Fixed(limit_bytes));
        }
        let mut is_wanted = false;
        for client in delivery.recipients().filter_map(|to| self.shared.client(to.id)) {
            client.buffers.delivery_bytes.add(delivery.byte_count());
            self.check_output_limit(&client);
            is_wanted |= !client.flags().contains(ClientFlags::CLOSING);
        }
        is_wanted
    }

    fn check_output_limit(&self, client: &Client) {
        let hard_bytes = self.config().client_output_buffer_limit.of(client.flags()).hard_bytes;
        if (1..=client.buffers.unsent_bytes()).contains(&hard_bytes) {
            self.shared.disconnect_for_output(client);
        }
    }
}
