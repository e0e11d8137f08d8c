//! What all cores share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use crossbeam::queue::SegQueue;
use crossbeam::utils::CachePadded;
use crossbeam_skiplist::SkipMap;
use rondo_sequence::{Board, ShardSet};

use crate::acl::Audit;
use crate::client::{Address, Client, ClientFlags, ClientId, Gauge};
use crate::client_budget::ClientBudget;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::command::Table;
use crate::config::Config;
use crate::error::{ClusterError, PersistenceError, ReplicationError};
use crate::eviction::Budget;
use crate::io::{Platform, Waker};
use crate::journal::Journal;
use crate::lazyfree::Lazyfree;
use crate::mail::Letter;
use crate::migration::Courier;
use crate::position::Position;
use crate::replication::{Feed, Replication};
use crate::round::{Round, Task};
use crate::scripts::Monitor;
use crate::settings::Settings;
use crate::shard::Shard;
use crate::stats::Traffic;
use crate::storage::Storage;

const RING_CAPACITY: usize = 1024;

/// What other threads leave for one core, and what it shows them.
#[derive(Default)]
pub(crate) struct Desk {
    pub letters: SegQueue<Letter>,
    /// What the letters that were sent to it and are not yet delivered take.
    pub mail_bytes: Gauge,
    /// Its clients that have passed a limit on their buffers.
    pub disconnections: SegQueue<Address>,
    /// The buffers that it keeps only for speed.
    pub pooled_bytes: Gauge,
    pub feeds: SegQueue<(Address, Feed)>,
    pub tasks: SegQueue<Task>,
    pub rounds: SegQueue<Vec<Task>>,
    pub traffic: Traffic,
}

/// Is shown the position, the time and the client of each step that runs.
pub type Tracer = Box<dyn Fn(Position, u64, Address) + Send + Sync>;

pub struct Server {
    pub(crate) board: Board<Round, Shard>,
    pub(crate) settings: ArcSwap<Settings>,
    pub(crate) desks: Box<[CachePadded<Desk>]>,
    pub(crate) journal: Journal,
    pub(crate) clock: CachePadded<Clock>,
    pub(crate) seed: u64,
    pub commands: Table,
    pub memory: Budget,
    pub(crate) client_budget: ClientBudget,
    pub scripts: Monitor,
    pub audit: Audit,
    pub platform: Box<dyn Platform>,
    pub clients: SkipMap<ClientId, Arc<Client>>,
    pub(crate) last_client_id: Gauge,
    pub blocked_clients: Gauge,
    pub tracked_keys: Gauge,
    /// What snapshots hold until it is written.
    pub(crate) snapshot_bytes: Gauge,
    /// When the first core began to serve.
    pub started_ms: Gauge,
    pub(crate) tracer: OnceLock<Tracer>,
    lazyfree: Lazyfree,
    this: Weak<Server>,
    storage: OnceLock<Arc<dyn Storage>>,
    replication: OnceLock<Arc<dyn Replication>>,
    cluster: OnceLock<Arc<dyn Cluster>>,
    courier: OnceLock<Arc<dyn Courier>>,
    hold_count: AtomicUsize,
    busy_count: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Server {
    /// `wakers` has one entry for each of `config.shards` cores.
    pub fn new(
        settings: impl Into<Settings>,
        wakers: Vec<Box<dyn Waker>>,
        platform: Box<dyn Platform>,
        seed: u64,
    ) -> Arc<Server> {
        Server::with_ring(settings, wakers, platform, seed, RING_CAPACITY)
    }

    /// A small `ring_capacity` lets a test fill the sequence.
    pub fn with_ring(
        settings: impl Into<Settings>,
        wakers: Vec<Box<dyn Waker>>,
        platform: Box<dyn Platform>,
        seed: u64,
        ring_capacity: usize,
    ) -> Arc<Server> {
        let settings = Arc::new(settings.into());
        let shard_count = settings.config.shards;
        assert_eq!(wakers.len(), shard_count);
        let commands = Table::new(&settings.config.renamed_commands);
        let shards = (0..shard_count).map(|index| Shard::new(index, seed, &settings)).collect();
        Arc::new_cyclic(|this| Server {
            board: Board::new(ring_capacity, shards, Box::new(move |core| wakers[core].wake())),
            settings: ArcSwap::new(settings),
            desks: (0..shard_count).map(|_| CachePadded::default()).collect(),
            journal: Journal::default(),
            clock: CachePadded::default(),
            seed,
            commands,
            audit: Audit::default(),
            scripts: Monitor::new(shard_count),
            memory: Budget::new(shard_count),
            client_budget: ClientBudget::default(),
            platform,
            clients: SkipMap::new(),
            last_client_id: Gauge::default(),
            blocked_clients: Gauge::default(),
            tracked_keys: Gauge::default(),
            snapshot_bytes: Gauge::default(),
            started_ms: Gauge::default(),
            tracer: OnceLock::new(),
            lazyfree: Lazyfree::default(),
            this: this.clone(),
            storage: OnceLock::new(),
            replication: OnceLock::new(),
            cluster: OnceLock::new(),
            courier: OnceLock::new(),
            hold_count: AtomicUsize::new(0),
            busy_count: AtomicUsize::new(0),
            is_stopping: AtomicBool::new(false),
        })
    }

    #[inline]
    pub fn shard_count(&self) -> usize {
        self.desks.len()
    }

    pub fn all_shards(&self) -> ShardSet {
        (0..self.shard_count()).collect()
    }

    /// The latest settings. A handler asks its context instead, for those at its position.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.settings.load().config)
    }

    /// Whether the latest settings refuse writes because the disk fails.
    pub fn has_write_fault(&self) -> bool {
        self.settings.load().write_fault.is_some()
    }

    pub(crate) fn shared(&self) -> Arc<Server> {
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
    pub fn set_courier(&self, courier: Arc<dyn Courier>) {
        self.courier.get_or_init(|| courier);
    }

    pub fn courier(&self) -> Result<&dyn Courier, ReplicationError> {
        self.courier.get().map(Arc::as_ref).ok_or(ReplicationError::Unavailable)
    }

    pub fn lazyfree(&self) -> &Lazyfree {
        &self.lazyfree
    }

    /// For each core.
    pub fn traffic(&self) -> impl Iterator<Item = &Traffic> {
        self.desks.iter().map(|desk| &desk.traffic)
    }

    pub fn client(&self, id: ClientId) -> Option<Arc<Client>> {
        self.clients.get(&id).map(|entry| Arc::clone(entry.value()))
    }

    pub(crate) fn set_blocked(&self, client: &Client, is_blocked: bool) {
        match (client.set_flags(ClientFlags::BLOCKED, is_blocked), is_blocked) {
            (true, true) => _ = self.blocked_clients.add(1),
            (true, false) => self.blocked_clients.subtract(1),
            (false, _) => {}
        }
    }

    /// Lets a simulator see the one order. Only the first call counts.
    pub fn trace(&self, tracer: Tracer) {
        self.tracer.get_or_init(|| tracer);
    }

    /// Has `task` run in the sequence. Any thread may call this.
    pub fn submit(&self, task: Task) {
        let core = task.shards.iter().next().unwrap_or(0);
        self.desks[core].tasks.push(task);
        self.board.wake(core);
    }

    /// Has `tasks` run as a round of their own, after the rounds submitted before. Those with one
    /// shard run first, in parallel. Any thread may call this.
    pub fn submit_round(&self, tasks: Vec<Task>) {
        if !tasks.is_empty() {
            self.desks[0].rounds.push(tasks);
            self.board.wake(0);
        }
    }

    /// While any buffer says that it is full, new writes wait at their origins.
    pub fn hold_writes(&self, holds: bool) {
        if holds {
            self.hold_count.fetch_add(1, Ordering::AcqRel);
        } else if self.hold_count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wake_all();
        }
    }

    #[inline]
    pub fn holds_writes(&self) -> bool {
        self.hold_count.load(Ordering::Acquire) > 0
    }

    /// While any command says that it is busy, all cores answer `BUSY` outside the sequence.
    pub fn set_busy(&self, is_busy: bool) {
        if is_busy {
            self.busy_count.fetch_add(1, Ordering::AcqRel);
        } else {
            self.busy_count.fetch_sub(1, Ordering::AcqRel);
        }
        self.wake_all();
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy_count.load(Ordering::Acquire) > 0
    }

    /// Ends every core's loop after its current turn.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.lazyfree.stop();
        self.wake_all();
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    pub(crate) fn wake_all(&self) {
        (0..self.shard_count()).for_each(|core| self.board.wake(core));
    }
}
