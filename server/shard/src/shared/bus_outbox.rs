//! The messages that clients have published, on their way to the other nodes of a cluster.
//!
//! Shards run their parts at their own pace, so a message waits here until no earlier one can come.
//! Its publisher's core learns that from a [`Delivery::Forward`], and then sends all that are due.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::delivery::Delivery;
use crate::prelude::*;
use crate::subscriber_table::Topic;

/// Only a script or a transaction gets this far ahead of its core. Its further messages go at once.
const WAITING_BYTES_MAX: u64 = 64 << 20;

struct Message {
    topic: Topic,
    channel: Vec<u8>,
    payload: Vec<u8>,
}

#[derive(Default)]
pub struct BusOutbox(Mutex<BTreeMap<Position, Message>>);

impl BusOutbox {
    /// Gives `send` the messages up to `last`, in order. The lock keeps that order among cores.
    pub fn flush(&self, last: Position, send: impl Fn(Topic, &[u8], &[u8])) {
        let mut messages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(first) = messages.first_entry().filter(|first| *first.key() <= last) {
            let Message { topic, channel, payload } = first.remove();
            send(topic, &channel, &payload);
        }
    }
}

impl Keys<'_> {
    /// Queues a message for the bus. `send` is called only if too much is waiting.
    pub fn forward_in_order(
        &mut self,
        topic: Topic,
        (channel, payload): (&[u8], &[u8]),
        send: impl Fn(Topic, &[u8], &[u8]),
    ) {
        let (position, core) = (self.next_position(), self.client().address.core);
        let outbox = &self.shared.bus_outbox;
        let message = Message { topic, channel: channel.into(), payload: payload.into() };
        outbox.0.lock().unwrap_or_else(PoisonError::into_inner).insert(position, message);
        if self.shared.mailboxes[core].delivery_bytes.get() > WAITING_BYTES_MAX {
            return outbox.flush(position, send);
        }
        let byte_count = size_of::<(Position, Message)>() + channel.len() + payload.len();
        self.post_at(position, core, Delivery::Forward { byte_count });
    }
}
