//! The state of replication, and what it means for the commands that may run.

use super::Settings;

/// The facts about replication that decide which commands are admitted.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplicationState {
    /// Counts the changes of master, so that commands from an earlier link can be dropped.
    pub link_number: u64,
    pub is_link_up: bool,
    /// The replicas within `min-replicas-max-lag`, counted only if `min-replicas-to-write` is set.
    pub good_replicas: usize,
    /// `FAILOVER` holds the writes.
    pub is_failing_over: bool,
    /// A shutdown holds the writes while it waits for replicas.
    pub is_shutting_down: bool,
}

impl ReplicationState {
    /// Whether the stream has to stand still, so that replicas can reach its end.
    #[inline]
    pub fn holds_writes(self) -> bool {
        self.is_failing_over || self.is_shutting_down
    }
}

impl Settings {
    #[inline]
    pub fn is_replica(&self) -> bool {
        self.config.replication.master.is_some()
    }

    /// Whether nothing may be added to the stream of effects for now, by a client or by a task.
    #[inline]
    pub fn holds_writes(&self, now_ms: u64) -> bool {
        self.pause.is_on(now_ms) || self.replication_state.holds_writes()
    }

    #[inline]
    pub fn lacks_replicas(&self) -> bool {
        self.replication_state.good_replicas < self.config.replication.replicas_needed()
            && !self.is_replica()
    }

    #[inline]
    pub fn is_read_only_replica(&self) -> bool {
        self.is_replica() && self.config.replication.is_read_only
    }

    /// Whether this is a replica that has lost its master and may not serve its old data.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.is_replica()
            && !self.replication_state.is_link_up
            && !self.config.replication.serves_stale_data
    }
}
