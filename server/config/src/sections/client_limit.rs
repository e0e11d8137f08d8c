//! The limit on the buffers of all clients together.

use rondo_model::client::{ClientFlags, Usage};

use crate::Config;

/// What `maxmemory-clients` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientLimit {
    None,
    /// As in Redis, the largest clients are disconnected past this total.
    Fixed(usize),
    Auto {
        /// Past this total, a client must read its replies before more of its commands run.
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
                // The limit must let through the largest storable value, and a million commands.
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
            ClientLimit::Fixed(bytes) => Some(bytes),
            ClientLimit::Auto { private_bytes, .. } => Some(private_bytes),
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
