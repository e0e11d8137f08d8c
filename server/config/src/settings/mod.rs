//! The state that decides how commands are admitted and routed, as an immutable snapshot.
//!
//! Origins plan under the latest snapshot, and each shard holds the one in force at its position.
//! A round planned under another version is run by no shard, and is planned again.

mod cross_shard;
mod migrating_keys;
mod paused_slots;
mod permit;
mod prefix_limits;
mod redirect;
mod replication_state;
mod slot_map;

use std::any::Any;
use std::sync::Arc;

use rondo_model::command::{EffectiveFlags, Route, ScriptName};
use rondo_model::error::{ClusterError, PersistenceError};
use rondo_model::{Result, Targets};
use rondo_prefix::Prefixes;

use crate::prelude::*;
pub use cross_shard::CrossShardKeys;
pub use migrating_keys::MigratingKeys;
pub use paused_slots::PausedSlots;
pub use permit::StreamPermit;
pub use redirect::{Router, SlotRequest};
pub use replication_state::ReplicationState;
pub use slot_map::{Endpoint, NodeIndex, Routing, SlotMap};

/// The loaded scripts and functions. Only the engine knows their type, which needs Lua.
pub trait Scripts: Any + Send + Sync {
    /// Finds the flags of a request that runs a script or a function.
    fn inspect(&self, command: &Command, name: ScriptName, request: Arguments) -> EffectiveFlags;
}

/// A map whose copies share nearly all their memory, so that changing the settings stays cheap.
pub type SharedMap<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

#[derive(Clone)]
pub struct Settings {
    pub version: u64,
    pub config: Arc<Config>,
    pub pause: Pause,
    pub scripts: Arc<dyn Scripts>,
    /// Whether keys expire without being looked at.
    pub expires_actively: bool,
    /// `DEBUG FORCE-COMPRESSION` sets it.
    pub forces_compression: bool,
    /// Who takes the effects of commands. While anyone does, replies wait for the journal.
    pub effect_targets: Targets,
    /// While the shards are being filled, clients get `LOADING` and no key expires.
    pub is_loading: bool,
    /// Why writes are refused, while the disk fails.
    pub write_fault: Option<PersistenceError>,
    pub replication_state: ReplicationState,
    pub stream_permit: StreamPermit,
    /// `None` outside cluster mode.
    pub routing: Option<Arc<Routing>>,
    /// The keys that `MIGRATE` is sending.
    pub migrating_keys: Option<Arc<MigratingKeys>>,
    pub paused_slots: PausedSlots,
    pub cross_shard_keys: CrossShardKeys,
    /// What `config.prefixes` declares, ready for matching.
    pub prefixes: Prefixes,
    /// The sum of all steps by which the wall clock has been set back.
    pub clock_set_back_ms: u64,
}

impl Settings {
    pub fn new(config: Config, scripts: Arc<dyn Scripts>) -> Self {
        let mut prefixes = Prefixes::default();
        prefixes.declare(&config.prefixes, config.shards, true);
        Settings {
            version: 0,
            prefixes,
            routing: config.cluster.is_enabled.then(|| Routing::new(SlotMap::default()).into()),
            config: Arc::new(config),
            pause: Pause::default(),
            scripts,
            expires_actively: true,
            forces_compression: false,
            effect_targets: Targets::empty(),
            is_loading: false,
            write_fault: None,
            replication_state: ReplicationState::default(),
            stream_permit: StreamPermit::default(),
            migrating_keys: None,
            paused_slots: PausedSlots::default(),
            cross_shard_keys: CrossShardKeys::default(),
            clock_set_back_ms: 0,
        }
    }

    /// Whether expired keys may be removed. If not, they are only hidden.
    #[inline]
    pub fn may_expire(&self, now_ms: u64) -> bool {
        !(self.pause.is_on(now_ms) || self.keeps_expired())
    }

    /// Whether expired keys are kept until the settings change, rather than until a pause ends.
    #[inline]
    pub fn keeps_expired(&self) -> bool {
        self.is_loading || self.is_replica() || self.replication_state.holds_writes()
    }

    /// What a whole request may do.
    #[inline]
    pub fn inspect(&self, command: &Command, request: Arguments) -> EffectiveFlags {
        let flags = command.flags;
        match command.route {
            Route::Inspected(inspector) | Route::Cursor(_, inspector) => inspector(request),
            Route::Script(name) => self.scripts.inspect(command, name, request),
            Route::Keys | Route::Split { .. } | Route::Connection => {
                EffectiveFlags { keeps_to_its_keys: true, flags }
            }
            Route::EachShard(_) | Route::Gathered | Route::AllShards => {
                EffectiveFlags { keeps_to_its_keys: false, flags }
            }
        }
    }

    /// Whether a request may change any of the keys that are picked.
    fn may_change(
        &self,
        command: &Command,
        request: Arguments,
        is_picked: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let inspection = self.inspect(command, request.clone());
        let mut touches = !inspection.keeps_to_its_keys;
        command.for_each_key(request, |key, _| touches |= is_picked(key));
        touches && inspection.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }

    /// `None` outside cluster mode.
    #[inline]
    pub fn router<'a>(
        &'a self,
        client: &'a Client,
        client_flags: ClientFlags,
    ) -> Option<Router<'a>> {
        let routing = self.routing.as_deref()?;
        Some(Router { routing, config: &self.config.cluster, client, client_flags })
    }

    /// Returns `error` in cluster mode, for a command or an option that a cluster does not have.
    pub fn forbid_in_cluster(&self, error: ClusterError) -> Result<()> {
        if self.routing.is_some() { Err(error.into()) } else { Ok(()) }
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
