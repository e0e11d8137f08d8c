//! One shard's own state: its keys, and the clients that wait for or watch them.

mod blocked;
mod foreign_slots;
mod key_map;
mod leases;
mod listings;
mod local_deadlines;
mod slot_copy;
mod watches;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use rondo_compression::Compressor;
use rondo_config::settings::Settings;
use rondo_resp::slot::slot_of;
use rondo_store::{Expanded, Grouping};

use crate::eviction::{EvictionPool, UsageRecorder};
use crate::monitoring::hotkeys::ShardHotKeys;
use crate::monitoring::{CommandLog, LatencyEvents, LogKind, Stats};
use crate::prelude::*;
use crate::snapshot::Walk;
use crate::subscriber_table::SubscriberTable;
pub(crate) use blocked::BlockedClients;
pub use blocked::{Waiter, Walking};
pub use foreign_slots::ForeignSlots;
pub(crate) use leases::Lease;
use leases::Leases;
pub use listings::{Listed, Listings};
use local_deadlines::LocalDeadlines;
pub(crate) use slot_copy::SlotCopy;
pub use watches::Watches;

pub struct Shard {
    pub index: usize,
    pub stats: Stats,
    pub prefix_counters: rondo_prefix::Counters,
    pub command_logs: [CommandLog; LogKind::ALL.len()],
    pub latency_events: LatencyEvents,
    /// The number of changes ever made on this shard, for the `save` rules.
    pub changes: u64,
    pub watches: Watches,
    /// The clients that may have cached each key, whatever its database.
    pub tracked: IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState>,
    pub(crate) tracked_bytes: usize,
    pub leases: Leases,
    /// `None` unless `HOTKEYS` has something to show.
    pub hot_keys: Option<Box<ShardHotKeys>>,
    pub(crate) victims: EvictionPool,
    pub recorder: UsageRecorder,
    pub blocked: BlockedClients,
    pub foreign_slots: ForeignSlots,
    pub settings: Arc<Settings>,
    /// `None` while nobody listens.
    pub subscriber_table: Option<Arc<SubscriberTable>>,
    /// No key is due before this.
    pub(crate) earliest_due_ms: u64,
    /// Deadlines set since the last slice of expiry, which the next one must keep up with.
    pub(crate) new_deadlines: usize,
    pub local_deadlines: LocalDeadlines,
    /// The keys of sorted sets that have removed members left to free.
    pub(crate) backlog_keys: IndexSet<Box<[u8]>, RandomState>,
    pub databases: Databases,
    pub compressor: Compressor,
    /// Plain copies of the compressed values that a command is reading.
    pub(crate) expanded: Vec<Expanded>,
    /// What this shard has added to the memory budget's total.
    pub(crate) published_bytes: usize,
    /// This shard's progress through the snapshot that is being taken.
    pub walk: Option<Box<Walk>>,
    pub listings: Listings,
    /// The slots that migrations have copied only in part.
    pub(crate) slot_copies: Vec<SlotCopy>,
}

impl Shard {
    pub fn new(index: usize, seed: u64, settings: &Arc<Settings>) -> Self {
        let config = &settings.config;
        let grouping = Grouping { group_of: slot_of, stride: config.shards };
        let mut databases = Databases::new(seed, config.cluster.is_enabled.then_some(grouping));
        databases.follow_prefixes(&settings.prefixes.table, None);
        Shard {
            index,
            stats: Stats::default(),
            prefix_counters: rondo_prefix::Counters::new(&settings.prefixes.table),
            command_logs: Default::default(),
            latency_events: LatencyEvents::default(),
            changes: 0,
            watches: Watches::default(),
            tracked: IndexMap::default(),
            tracked_bytes: 0,
            leases: Leases::default(),
            hot_keys: None,
            victims: EvictionPool::default(),
            recorder: UsageRecorder::default(),
            blocked: BlockedClients::default(),
            foreign_slots: ForeignSlots::default(),
            settings: Arc::clone(settings),
            subscriber_table: None,
            earliest_due_ms: NEVER,
            new_deadlines: 0,
            local_deadlines: LocalDeadlines::default(),
            compressor: Compressor::new(
                crate::keys::compression_mode(settings),
                settings.config.shards,
                seed,
            ),
            backlog_keys: IndexSet::default(),
            databases,
            expanded: Vec::new(),
            published_bytes: 0,
            walk: None,
            listings: Listings::default(),
            slot_copies: Vec::new(),
        }
    }

    #[inline]
    pub fn database(&mut self, db: usize) -> &mut Keyspace {
        &mut self.databases[db]
    }

    #[inline(always)]
    pub fn count_read(&mut self, key: &[u8], is_hit: bool) {
        *(if is_hit { &mut self.stats.keyspace_hits } else { &mut self.stats.keyspace_misses }) +=
            1;
        self.prefix_counters.note_read(key, is_hit);
    }

    pub(crate) fn count_expired(&mut self, key: &[u8]) {
        self.stats.expired_keys += 1;
        self.prefix_counters.note(key, |counts| counts.expired += 1);
    }

    /// How many of its keys are part of an unfinished import.
    pub fn hidden_key_count(&self) -> usize {
        self.foreign_slots.imported.keys().map(|&slot| self.databases[0].group_len(slot)).sum()
    }

    /// What counts against the memory limit.
    #[inline]
    pub fn data_bytes(&self) -> usize {
        self.databases.totals().bytes + self.recorder.data_bytes()
    }

    #[inline]
    pub fn note_due(&mut self, due_ms: Option<u64>) {
        if let Some(due_ms) = due_ms {
            self.earliest_due_ms = self.earliest_due_ms.min(due_ms);
            self.new_deadlines += 1;
        }
    }

    /// When the shard next has a slice of expiry or of freeing to run.
    #[inline]
    pub fn due_ms(&self) -> u64 {
        if self.backlog_keys.is_empty() { self.expiry_due_ms() } else { 1 }
    }

    /// When the shard next has a key to remove. A key lasts through the millisecond of its
    /// deadline.
    #[inline]
    pub fn expiry_due_ms(&self) -> u64 {
        let settings = &self.settings;
        let due_ms = match settings.keeps_expired() {
            _ if !settings.expires_actively => NEVER,
            false => self.earliest_due_ms,
            true if settings.is_loading || settings.replication_state.holds_writes() => NEVER,
            true => self.local_deadlines.earliest_ms(),
        };
        due_ms.saturating_add(1).max(settings.pause.end_ms())
    }
}
