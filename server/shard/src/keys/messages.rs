//! Publishing, keyspace notifications, and other deliveries to connections.

use rondo_model::EventClasses;
use rondo_resp::glob;
use rondo_resp::slot::slot_of;

use crate::delivery::{CONGESTED_BYTES, Charged, Delivery, QueuedDelivery};
use crate::monitoring::SlotUsage;
use crate::prelude::*;
use crate::subscriber_table::{Subscribers, Topic};

impl Keys<'_> {
    /// Sends a message to a channel or a shard channel, and returns how many get it.
    pub fn publish(&mut self, topic: Topic, channel: &[u8], message: &[u8]) -> usize {
        let Some(subscriber_table) = self.shards[0].subscriber_table.take() else { return 0 };
        let mut count = 0;
        if let Some(subscribers) = subscriber_table.topic(topic).get(channel) {
            let kind: &[u8] = if topic == Topic::Channel { b"message" } else { b"smessage" };
            let bytes_out = self.fan_out(subscribers, &[kind, channel, message]);
            if topic == Topic::ShardChannel && self.config().cluster.counts_slots() {
                let bytes_out = bytes_out * subscribers.count();
                self.count_for_slot(
                    slot_of(channel),
                    SlotUsage { bytes_out, ..SlotUsage::default() },
                );
            }
            count += subscribers.count();
        }
        let patterns = subscriber_table.topic(Topic::Pattern);
        if topic == Topic::Channel && !patterns.is_empty() {
            for (pattern, subscribers) in patterns {
                if glob::matches(pattern, channel) {
                    self.fan_out(subscribers, &[b"pmessage", pattern, channel, message]);
                    count += subscribers.count();
                }
            }
        }
        self.shards[0].subscriber_table = Some(subscriber_table);
        count
    }

    /// Returns the length of the message that each gets.
    fn fan_out(&mut self, subscribers: &Subscribers, fields: &[&[u8]]) -> usize {
        let mut frame = Output::default();
        Reply::new(&mut frame, Protocol::Resp2).bulks(fields);
        let body = Arc::new(frame.contiguous()[1..].to_vec());
        let sender = (!self.is_scripted).then(|| self.client().id());
        for (core, recipients) in subscribers.by_core() {
            self.post(*core, Delivery::Message(Arc::clone(recipients), Arc::clone(&body), sender));
        }
        frame.len()
    }

    /// Publishes a keyspace event, if its class is on. This does not count as a change.
    #[inline]
    pub fn notify(&mut self, key: &[u8], event: Event) {
        if self.subscriber_table().is_some()
            && self.config().notify_keyspace_events.contains(event.class)
        {
            self.publish_event(key, event.name.as_bytes());
        }
    }

    fn publish_event(&mut self, key: &[u8], name: &[u8]) {
        let channels = [
            (EventClasses::KEYSPACE, "keyspace", key, name),
            (EventClasses::KEYEVENT, "keyevent", name, key),
        ];
        for (class, prefix, subject, message) in channels {
            if self.config().notify_keyspace_events.contains(class) {
                self.publish(Topic::Channel, &self.event_channel(prefix, subject), message);
            }
        }
    }

    pub(super) fn event_channel(&self, prefix: &str, subject: &[u8]) -> Vec<u8> {
        [format!("__{prefix}@{}__:", self.db).as_bytes(), subject].concat()
    }

    pub fn post(&mut self, core: usize, delivery: Delivery) {
        let position = self.next_position();
        self.post_at(position, core, delivery);
    }

    pub fn post_at(&mut self, position: Position, core: usize, delivery: Delivery) {
        let (mailbox, byte_count) = (&self.shared.mailboxes[core], delivery.byte_count());
        let mut charged = Charged::Core;
        if mailbox.delivery_bytes.get() > CONGESTED_BYTES && delivery.recipients().next().is_some()
        {
            if !self.charge_delivery(&delivery, mailbox.delivery_bytes.get() as usize) {
                return;
            }
            charged = Charged::CoreAndRecipients;
        }
        let sum_bytes = mailbox.delivery_bytes.add(byte_count);
        if sum_bytes > CONGESTED_BYTES && sum_bytes - byte_count as u64 <= CONGESTED_BYTES {
            self.shared.client_budget.congested_cores.add(1);
        }
        mailbox.deliveries.push(QueuedDelivery { position, delivery, charged });
        self.cores_to_wake.insert(core);
    }

    /// Returns a new position within the running piece, so that its deliveries stay in order.
    pub fn next_position(&mut self) -> Position {
        self.position.serial += 1;
        self.position
    }
}
