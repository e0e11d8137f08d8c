//! The budget of all clients' buffers, which is apart from the data's and never evicts a key.
//!
//! Each core adds what its connections hold to two sums, and shards add the replies that they are
//! making. The sums only say when to act. Who is disconnected follows from the clients' own figures.

use std::sync::Arc;

use crossbeam::utils::CachePadded;

use crate::Server;
use crate::client::{Client, ClientFlags, Gauge};
use crate::config::Config;

/// An amount of memory, with and without the chunks of large strings that are shared with the
/// store or with other clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub total_bytes: usize,
    pub private_bytes: usize,
}

/// A [`Usage`] that any thread may read.
#[derive(Debug, Default)]
pub struct UsageGauge {
    total_bytes: Gauge,
    private_bytes: Gauge,
}

impl UsageGauge {
    #[inline]
    pub fn get(&self) -> Usage {
        Usage {
            total_bytes: self.total_bytes.get() as usize,
            private_bytes: self.private_bytes.get() as usize,
        }
    }

    /// Replaces one contribution with another.
    pub fn replace(&self, old: Usage, new: Usage) {
        if old != new {
            self.total_bytes.add(new.total_bytes.wrapping_sub(old.total_bytes));
            self.private_bytes.add(new.private_bytes.wrapping_sub(old.private_bytes));
        }
    }
}

/// What `maxmemory-clients` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientLimit {
    None,
    /// As in Redis: past this total, the largest clients are disconnected.
    Fixed(usize),
    Auto {
        /// Past this total, clients wait for their replies to be read and their turn to send.
        pressure_bytes: usize,
        /// What stalled clients may hold besides the largest of them. It also bounds tracking.
        stalled_bytes: usize,
        /// Past this much private memory, the largest clients are disconnected.
        private_bytes: usize,
    },
}

impl ClientLimit {
    pub fn of(config: &Config) -> Self {
        let (memory, data_bytes) = (&config.memory, config.memory.limit_bytes);
        match memory.client_limit_bytes() {
            Some(limit_bytes) => ClientLimit::Fixed(limit_bytes),
            None if memory.clients.is_some() || data_bytes == 0 => ClientLimit::None,
            None => ClientLimit::Auto {
                pressure_bytes: (data_bytes / 16).max(1 << 20),
                stalled_bytes: (data_bytes / 4).max(16 << 20),
                // The largest value that fits has to pass, and so has a million commands.
                private_bytes: data_bytes.saturating_add(data_bytes / 2).max(128 << 20),
            },
        }
    }

    #[inline]
    pub fn is_passed(self, usage: Usage) -> bool {
        match self {
            ClientLimit::None => false,
            ClientLimit::Fixed(limit_bytes) => usage.total_bytes > limit_bytes,
            ClientLimit::Auto { private_bytes, .. } => usage.private_bytes > private_bytes,
        }
    }

    pub fn max_bytes(self) -> Option<usize> {
        match self {
            ClientLimit::None => None,
            ClientLimit::Fixed(bytes) | ClientLimit::Auto { private_bytes: bytes, .. } => {
                Some(bytes)
            }
        }
    }

    /// The memory that one reply may take while it is made.
    pub fn reply_bytes(self, config: &Config, flags: ClientFlags) -> usize {
        let is_budgeted = !flags.intersects(ClientFlags::UNBUDGETED);
        let budget_bytes = self.max_bytes().filter(|_| is_budgeted).unwrap_or(usize::MAX);
        match config.client_output_buffer_limit.of(flags).hard_bytes {
            0 => budget_bytes,
            hard_bytes => hard_bytes.min(budget_bytes),
        }
    }
}

#[derive(Default)]
pub struct ClientBudget {
    /// What counts against the limit. It is kept only while there is one.
    pub(crate) held: CachePadded<UsageGauge>,
    /// How many cores have so much undelivered mail that no more commands should run.
    pub(crate) congested_cores: CachePadded<Gauge>,
    /// What the shards remember of the keys that tracking clients have read.
    pub(crate) tracking_bytes: CachePadded<Gauge>,
}

impl Server {
    /// All that is held for clients other than replicas, with the cores' pools of buffers.
    pub fn client_bytes(&self) -> usize {
        let clients = self.clients.iter();
        let clients = clients.filter(|entry| !entry.value().flags().contains(ClientFlags::REPLICA));
        let shared = self.desks.iter().map(|desk| desk.pooled_bytes.get() + desk.mail_bytes.get());
        let shared_bytes = shared.sum::<u64>() + self.client_budget.tracking_bytes.get();
        let own_bytes = |client: &Client| {
            let mail_bytes = client.buffers.mail_bytes.get() as usize;
            client.usage().total_bytes.saturating_sub(mail_bytes)
        };
        clients.map(|entry| own_bytes(entry.value())).sum::<usize>() + shared_bytes as usize
    }

    /// Disconnects the clients that hold the most, until the rest keep the limit.
    #[cold]
    pub(crate) fn evict_clients(&self, limit: ClientLimit) {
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

    /// One stalled client alone is left to the other limits.
    pub(crate) fn evict_stalled_clients(&self, limit_bytes: usize, steady_ms: u64) {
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
            self.desks[client.address.core].traffic.evicted_clients.add(1);
            log::warn!("Evicting client {}, which needs {byte_count} bytes or more", client.id());
        }
    }

    pub(crate) fn disconnect_for_output(&self, client: &Client) {
        if self.disconnect(client) {
            self.desks[client.address.core].traffic.output_limit_disconnections.add(1);
            log::warn!("Closing client {}, which reached client-output-buffer-limit", client.id());
        }
    }

    /// Needs no position, so it works while a script holds the shards. Several threads may be at
    /// the same work, and only the one that gets `true` may count it.
    fn disconnect(&self, client: &Client) -> bool {
        let is_first = client.set_flags(ClientFlags::CLOSING, true);
        if is_first {
            self.desks[client.address.core].disconnections.push(client.address);
            self.board.wake(client.address.core);
        }
        is_first
    }
}
