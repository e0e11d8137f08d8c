//! The budget of all clients' buffers, which is apart from the data's and never evicts a key.
//!
//! Each core adds what its connections hold to two sums, and shards add the replies that they are
//! making. The sums only say when to act. Who is disconnected follows from the clients' own
//! figures.

use std::sync::Arc;

use crossbeam::utils::CachePadded;
use rondo_config::ClientLimit;
use rondo_model::client::{Client, ClientFlags, Gauge, Usage, UsageGauge};

use crate::Shared;

#[derive(Default)]
pub struct ClientBudget {
    /// The bytes that count against `maxmemory-clients`. They are summed only under a limit.
    pub held: CachePadded<UsageGauge>,
    /// How many cores have so many queued deliveries that no more commands should run.
    pub congested_cores: CachePadded<Gauge>,
    /// What the shards remember of the keys that tracking clients have read.
    pub(crate) tracking_bytes: CachePadded<Gauge>,
}

impl Shared {
    /// Closes a client whose reply has outgrown `max_bytes`, in the name of the limit that set them.
    pub fn close_for_long_reply(
        &self,
        client: &Client,
        config: &rondo_config::Config,
        max_bytes: usize,
    ) {
        if config.client_output_buffer_limit.of(client.flags()).hard_bytes == max_bytes {
            self.disconnect_for_output(client);
        } else {
            self.evict_client(client, max_bytes);
        }
    }

    /// All that is held for clients other than replicas, with the cores' pools of buffers. A value
    /// that replies share is not private, and is in the total once for each.
    pub fn client_usage(&self) -> Usage {
        let mailboxes = self.mailboxes.iter();
        let common =
            mailboxes.map(|mailbox| mailbox.pooled_bytes.get() + mailbox.delivery_bytes.get());
        let common_bytes = (common.sum::<u64>() + self.client_budget.tracking_bytes.get()) as usize;
        let mut sum = Usage { total_bytes: common_bytes, private_bytes: common_bytes };
        for entry in self.clients.iter() {
            let client = entry.value();
            if !client.flags().contains(ClientFlags::REPLICA) {
                let private_bytes = client.usage().private_bytes;
                let total_bytes = private_bytes + client.buffers.shared_bytes();
                sum += Usage { total_bytes, private_bytes };
            }
        }
        sum
    }

    /// Disconnects the clients that hold the most, until the rest keep the limit.
    #[cold]
    pub fn evict_clients(&self, limit: ClientLimit) {
        match limit {
            ClientLimit::None => {}
            ClientLimit::Fixed(limit_bytes) => {
                self.evict_largest(limit_bytes, 0, |client| client.usage().total_bytes)
            }
            ClientLimit::Auto { private_bytes, .. } => {
                self.evict_largest(private_bytes, 0, |client| client.usage().private_bytes)
            }
        }
    }

    /// Disconnects stalled clients past the limit. The largest that remains is not counted, since a
    /// single slow reader is a matter for the output limits.
    pub fn evict_stalled_clients(&self, limit_bytes: usize, steady_ms: u64) {
        self.evict_largest(limit_bytes, 1, |client| {
            let is_stalled = (1..=steady_ms).contains(&client.buffers.stalls_at_ms.get());
            if is_stalled { client.usage().total_bytes } else { 0 }
        });
    }

    /// The largest `uncounted` of those that remain do not count toward the limit.
    fn evict_largest(&self, limit_bytes: usize, uncounted: usize, size: impl Fn(&Client) -> usize) {
        let clients = self.clients.iter().map(|entry| Arc::clone(entry.value()));
        let mut clients: Vec<_> = clients
            .filter(|client| !client.flags().intersects(ClientFlags::UNBUDGETED))
            .map(|client| (size(&client), client))
            .collect();
        clients.sort_unstable_by_key(|(bytes, _)| *bytes);
        let mut sum_bytes = 0;
        let fitting = clients.iter().take_while(|(bytes, _)| {
            sum_bytes += bytes;
            sum_bytes <= limit_bytes
        });
        for (bytes, client) in clients.iter().skip(fitting.count() + uncounted) {
            self.evict_client(client, *bytes);
        }
    }

    pub(crate) fn evict_client(&self, client: &Client, byte_count: usize) {
        if self.disconnect(client) {
            self.mailboxes[client.address.core].traffic.evicted_clients.add(1);
            log::warn!("Evicting client {}, which needs {byte_count} bytes or more", client.id());
        }
    }

    pub fn disconnect_for_output(&self, client: &Client) {
        if self.disconnect(client) {
            self.mailboxes[client.address.core].traffic.output_limit_disconnections.add(1);
            log::warn!("Closing client {}, which reached client-output-buffer-limit", client.id());
        }
    }

    /// Closes a client without taking a position, so that it works while a script holds the shards.
    /// Several threads may try at once, and only the one that gets `true` may count it.
    fn disconnect(&self, client: &Client) -> bool {
        let is_first = client.set_flags(ClientFlags::CLOSING, true);
        if is_first {
            self.mailboxes[client.address.core].disconnections.push(client.address);
            (self.wake)(client.address.core);
        }
        is_first
    }
}
