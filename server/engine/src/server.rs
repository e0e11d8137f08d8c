//! What all cores share.

use std::ops::Deref;
use std::sync::{OnceLock, Weak};

use arc_swap::ArcSwap;
use crossbeam::utils::CachePadded;
use rondo_atomic::SegQueue;
use rondo_atomic::{AtomicBool, AtomicUsize};
use rondo_config::acl::AclLog;
use rondo_model::command::Table;
use rondo_sequence::Scheduler;
use rondo_shard::Shared;
use rondo_shard::shared::Platform;

use crate::Task;
use crate::clock::Clock;
use crate::compaction::Compaction;
use crate::handler::Handlers;
use crate::io::Waker;
use crate::journal::Journal;
use crate::offload::Progress;
use crate::prelude::*;
use crate::round::Round;
use crate::scripts::{Programs, ScriptStatus};
use crate::services::cluster::Cluster;
use crate::services::migration::MigrateClient;
use crate::services::replication::{Feed, Replication};
use crate::services::slot_migration::SlotMigration;
use crate::services::storage::Storage;

const RING_CAPACITY: usize = 1024;

/// What other threads leave for one core, besides the deliveries from shards.
#[derive(Default)]
pub(crate) struct CoreInbox {
    pub feeds: SegQueue<(Address, Feed)>,
    pub tasks: SegQueue<Task>,
    pub rounds: SegQueue<Vec<Task>>,
    /// What offloaded commands have made, each with its client and its id.
    pub progress: SegQueue<(Address, u64, Progress)>,
}

/// A callback that gets the position, the time and the client of each step that runs.
pub type Tracer = Box<dyn Fn(Position, u64, Address) + Send + Sync>;
/// A simulator's check of each shard, after every part that has run on it.
pub type Auditor = Box<dyn Fn(&Server, &Shard) + Send + Sync>;

pub struct Server {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scheduler: Scheduler<Round, Shard>,
    pub(crate) settings: ArcSwap<Settings>,
    pub(crate) inboxes: Box<[CachePadded<CoreInbox>]>,
    pub journal: Journal,
    pub(crate) clock: CachePadded<Clock>,
    pub seed: u64,
    pub commands: Table,
    /// The handlers, indexed by command id.
    pub(crate) handlers: &'static [Handlers],
    pub compaction: Compaction,
    pub scripts: ScriptStatus,
    pub acl_log: AclLog,
    pub(crate) last_client_id: Gauge,
    pub(crate) last_offload_id: Gauge,
    /// When the first core began to serve.
    pub started_ms: Gauge,
    pub(crate) tracer: OnceLock<Tracer>,
    pub auditor: OnceLock<Auditor>,
    this: Weak<Server>,
    storage: OnceLock<Arc<dyn Storage>>,
    replication: OnceLock<Arc<dyn Replication>>,
    cluster: OnceLock<Arc<dyn Cluster>>,
    migrate_client: OnceLock<Arc<dyn MigrateClient>>,
    slot_migration: OnceLock<Arc<dyn SlotMigration>>,
    busy_count: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Deref for Server {
    type Target = Shared;

    #[inline(always)]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Server {
    /// The settings that a server starts with, which hold no script.
    pub fn first_settings(config: Config) -> Settings {
        Settings::new(config, Arc::new(Programs::default()))
    }

    /// `wakers` has one entry for each of `config.shards` cores.
    pub fn new(
        settings: Settings,
        wakers: Vec<Box<dyn Waker>>,
        platform: Box<dyn Platform>,
        seed: u64,
    ) -> Arc<Server> {
        Server::with_ring(settings, wakers, platform, seed, RING_CAPACITY)
    }

    /// A small `ring_capacity` lets a test fill the sequence.
    pub fn with_ring(
        settings: Settings,
        wakers: Vec<Box<dyn Waker>>,
        platform: Box<dyn Platform>,
        seed: u64,
        ring_capacity: usize,
    ) -> Arc<Server> {
        let settings = Arc::new(settings);
        let shard_count = settings.config.shards;
        assert_eq!(wakers.len(), shard_count);
        let commands = Table::new(&settings.config.renamed_commands);
        let mut shards: Vec<_> =
            (0..shard_count).map(|index| Shard::new(index, seed, &settings)).collect();
        rondo_shard::eviction::follow_policy(shards.iter_mut(), 0);
        let wake = |this: Weak<Server>| {
            move |core| this.upgrade().iter().for_each(|server| server.scheduler.wake(core))
        };
        let wake_core = Box::new(move |core: usize| wakers[core].wake());
        Arc::new_cyclic(|this| Server {
            shared: Arc::new(Shared::new(shard_count, platform, Box::new(wake(this.clone())))),
            scheduler: Scheduler::new(ring_capacity, shards, wake_core),
            settings: ArcSwap::new(settings),
            inboxes: (0..shard_count).map(|_| CachePadded::default()).collect(),
            journal: Journal::default(),
            clock: CachePadded::default(),
            seed,
            commands,
            handlers: Handlers::installed(),
            compaction: Compaction::default(),
            acl_log: AclLog::default(),
            scripts: ScriptStatus::new(shard_count),
            last_client_id: Gauge::default(),
            last_offload_id: Gauge::default(),
            started_ms: Gauge::default(),
            tracer: OnceLock::new(),
            auditor: OnceLock::new(),
            this: this.clone(),
            storage: OnceLock::new(),
            replication: OnceLock::new(),
            cluster: OnceLock::new(),
            migrate_client: OnceLock::new(),
            slot_migration: OnceLock::new(),
            busy_count: AtomicUsize::new(0),
            is_stopping: AtomicBool::new(false),
        })
    }

    pub fn all_shards(&self) -> ShardSet {
        (0..self.shard_count()).collect()
    }

    /// The latest settings. A handler asks its context instead, for those at its position.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.settings.load().config)
    }

    /// Whether the latest settings refuse writes because the disk fails.
    pub fn has_write_fault(&self) -> bool {
        self.settings.load().write_fault.is_some()
    }

    pub fn to_arc(&self) -> Arc<Server> {
        self.this.upgrade().expect("a server that is borrowed is alive")
    }

    /// Only the first call counts.
    pub fn set_storage(&self, storage: Arc<dyn Storage>) {
        self.storage.get_or_init(|| storage);
    }

    pub fn storage(&self) -> Result<&dyn Storage, PersistenceError> {
        self.storage.get().map(Arc::as_ref).ok_or(PersistenceError::NoStorage)
    }

    /// Only the first call counts.
    pub fn set_replication(&self, replication: Arc<dyn Replication>) {
        self.replication.get_or_init(|| replication);
    }

    pub fn replication(&self) -> Result<&dyn Replication, ReplicationError> {
        self.replication.get().map(Arc::as_ref).ok_or(ReplicationError::Unavailable)
    }

    /// Only the first call counts.
    pub fn set_cluster(&self, cluster: Arc<dyn Cluster>) {
        self.cluster.get_or_init(|| cluster);
    }

    #[inline]
    pub fn cluster(&self) -> Result<&dyn Cluster, ClusterError> {
        self.cluster.get().map(Arc::as_ref).ok_or(ClusterError::Disabled)
    }

    /// Only the first call counts.
    pub fn set_migrate_client(&self, migrate_client: Arc<dyn MigrateClient>) {
        self.migrate_client.get_or_init(|| migrate_client);
    }

    pub fn migrate_client(&self) -> Result<&dyn MigrateClient, ReplicationError> {
        self.migrate_client.get().map(Arc::as_ref).ok_or(ReplicationError::Unavailable)
    }

    /// Only the first call counts.
    pub fn set_slot_migration(&self, slot_migration: Arc<dyn SlotMigration>) {
        self.slot_migration.get_or_init(|| slot_migration);
    }

    pub fn slot_migration(&self) -> Result<&dyn SlotMigration, ClusterError> {
        self.slot_migration.get().map(Arc::as_ref).ok_or(ClusterError::Disabled)
    }

    /// Lets a simulator see the one order. Only the first call counts.
    pub fn trace(&self, tracer: Tracer) {
        self.tracer.get_or_init(|| tracer);
    }

    /// Has `task` run in the sequence. Any thread may call this.
    pub fn submit(&self, task: Task) {
        let core = task.shards.iter().next().unwrap_or(0);
        self.inboxes[core].tasks.push(task);
        self.scheduler.wake(core);
    }

    /// Has `tasks` run as a round of their own, after the rounds submitted before. Those with one
    /// shard run first, in parallel. Any thread may call this.
    pub fn submit_round(&self, tasks: Vec<Task>) {
        if !tasks.is_empty() {
            self.inboxes[0].rounds.push(tasks);
            self.scheduler.wake(0);
        }
    }

    /// While any script is marked busy, all cores answer `BUSY` outside the sequence.
    pub(crate) fn set_busy(&self, is_busy: bool) {
        if is_busy {
            self.busy_count.fetch_add(1, Ordering::AcqRel);
        } else {
            self.busy_count.fetch_sub(1, Ordering::AcqRel);
        }
        self.wake_all();
    }

    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.busy_count.load(Ordering::Acquire) > 0
    }

    /// Ends every core's loop after its current turn.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.lazyfree().stop();
        self.wake_all();
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }
}
