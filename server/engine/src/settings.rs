//! The state that decides how commands are admitted and routed, as an immutable snapshot.
//!
//! Origins plan under the latest snapshot, and each shard holds the one in force at its position.
//! A round planned under another version is run by no shard, and is planned again.

use std::sync::Arc;

use crate::cluster::{Routing, SlotMap};
use crate::config::Config;
use crate::cross_shard::CrossShardKeys;
use crate::effects::Targets;
use crate::error::PersistenceError;
use crate::loading::StreamPermit;
use crate::migration::Transit;
use crate::replication::Standing;
use crate::scripts::Programs;

#[derive(Clone)]
pub struct Settings {
    pub version: u64,
    pub config: Arc<Config>,
    pub pause: Pause,
    pub programs: Arc<Programs>,
    /// Whether keys expire without being looked at.
    pub expires_actively: bool,
    /// Who takes the effects of commands. While anyone does, replies wait for the journal.
    pub effect_targets: Targets,
    /// While the shards are being filled, clients get `LOADING` and no key expires.
    pub is_loading: bool,
    /// Why writes are refused, while the disk fails.
    pub write_fault: Option<PersistenceError>,
    pub standing: Standing,
    pub stream_permit: StreamPermit,
    /// `None` outside cluster mode.
    pub routing: Option<Arc<Routing>>,
    /// The keys that `MIGRATE` is sending.
    pub transit: Option<Arc<Transit>>,
    pub cross_shard_keys: CrossShardKeys,
    /// How far the wall clock has been set back in all.
    pub clock_set_back_ms: u64,
}

impl From<Config> for Settings {
    fn from(config: Config) -> Self {
        Settings::new(config)
    }
}

impl Settings {
    pub fn new(config: Config) -> Self {
        Settings {
            version: 0,
            routing: config.cluster.is_enabled.then(|| Routing::new(SlotMap::default()).into()),
            config: Arc::new(config),
            pause: Pause::default(),
            programs: Arc::default(),
            expires_actively: true,
            effect_targets: Targets::empty(),
            is_loading: false,
            write_fault: None,
            standing: Standing::default(),
            stream_permit: StreamPermit::default(),
            transit: None,
            cross_shard_keys: CrossShardKeys::default(),
            clock_set_back_ms: 0,
        }
    }

    /// Whether expired keys may be removed. If not, they are only hidden.
    #[inline]
    pub fn may_expire(&self, now_ms: u64) -> bool {
        !(self.pause.is_on(now_ms) || self.keeps_expired())
    }

    /// Whether no key may be removed for now, however long one waits.
    #[inline]
    pub fn keeps_expired(&self) -> bool {
        self.is_loading || self.is_replica() || self.standing.holds_writes()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pause {
    pub until_ms: u64,
    pub holds_reads: bool,
    /// A cluster's manual failover holds the writes, whatever clients say.
    pub failover_until_ms: u64,
}

impl Pause {
    #[inline]
    pub fn end_ms(self) -> u64 {
        self.until_ms.max(self.failover_until_ms)
    }

    #[inline]
    pub fn is_on(self, now_ms: u64) -> bool {
        now_ms < self.end_ms()
    }

    #[inline]
    pub fn holds_reads(self, now_ms: u64) -> bool {
        self.holds_reads && now_ms < self.until_ms
    }
}
