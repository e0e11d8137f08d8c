//! A shard: its share of the keys, and who waits for or watches them.

mod key_map;
mod lines;
mod local_deadlines;
mod watches;

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
pub(crate) use lines::{Lines, Waiter};
use local_deadlines::LocalDeadlines;
use rondo_sequence::NEVER;
use rondo_store::{Grouping, Keyspace};
pub use watches::Watches;

use crate::audience::Audience;
use crate::client::ClientId;
use crate::cluster::ForeignSlots;
use crate::eviction::Pool;
use crate::hotkeys::Heat;
use crate::leases::Leases;
use crate::monitoring::{SlowLog, Spikes};
use crate::settings::Settings;
use crate::slot::slot_of;
use crate::snapshot::Walk;
use crate::stats::Stats;

pub struct Shard {
    pub index: usize,
    pub stats: Stats,
    pub(crate) slow_log: SlowLog,
    pub spikes: Spikes,
    /// How many changes it has ever taken.
    pub changes: u64,
    pub watches: Watches,
    /// The clients that may have cached each key, whatever its database.
    pub tracked: IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState>,
    pub(crate) tracked_bytes: usize,
    pub leases: Leases,
    /// `None` unless `HOTKEYS` has something to show.
    pub heat: Option<Box<Heat>>,
    pub(crate) victims: Pool,
    pub(crate) lines: Lines,
    pub(crate) foreign_slots: ForeignSlots,
    pub(crate) settings: Arc<Settings>,
    /// `None` while nobody listens.
    pub(crate) audience: Option<Arc<Audience>>,
    /// No key is due before this.
    pub(crate) earliest_due_ms: u64,
    /// Deadlines set since the last slice of expiry, which the next one must keep up with.
    pub(crate) new_deadlines: usize,
    pub(crate) local_deadlines: LocalDeadlines,
    /// Up to the highest database that was used.
    pub(crate) databases: Vec<Keyspace>,
    /// Its part in the snapshot that is being taken.
    pub(crate) walk: Option<Box<Walk>>,
    seed: u64,
}

impl Shard {
    pub(crate) fn new(index: usize, seed: u64, settings: &Arc<Settings>) -> Self {
        Shard {
            index,
            stats: Stats::default(),
            slow_log: SlowLog::default(),
            spikes: Spikes::default(),
            changes: 0,
            watches: Watches::default(),
            tracked: IndexMap::default(),
            tracked_bytes: 0,
            leases: Leases::default(),
            heat: None,
            victims: Pool::default(),
            lines: Lines::default(),
            foreign_slots: ForeignSlots::default(),
            settings: Arc::clone(settings),
            audience: None,
            earliest_due_ms: NEVER,
            new_deadlines: 0,
            local_deadlines: LocalDeadlines::default(),
            databases: Vec::new(),
            walk: None,
            seed,
        }
    }

    /// By number. Those past the end are empty.
    pub fn databases(&self) -> &[Keyspace] {
        &self.databases
    }

    /// How many keys have waiters.
    pub fn awaited_key_count(&self) -> usize {
        self.lines.key_count()
    }

    #[inline]
    pub(crate) fn database(&mut self, db: usize) -> &mut Keyspace {
        if db >= self.databases.len() {
            self.open_databases(db + 1);
        }
        &mut self.databases[db]
    }

    #[cold]
    fn open_databases(&mut self, count: usize) {
        while self.databases.len() < count {
            self.databases.push(self.new_keyspace());
        }
    }

    fn new_keyspace(&self) -> Keyspace {
        let config = &self.settings.config;
        if config.cluster.is_enabled {
            Keyspace::grouped(self.seed, Grouping { group_of: slot_of, stride: config.shards })
        } else {
            Keyspace::new(self.seed)
        }
    }

    /// Empties a database, and gives back what it held.
    pub(crate) fn take_database(&mut self, db: usize) -> Keyspace {
        let empty = self.new_keyspace();
        std::mem::replace(self.database(db), empty)
    }

    #[inline]
    pub(crate) fn note_due(&mut self, due_ms: Option<u64>) {
        if let Some(due_ms) = due_ms {
            self.earliest_due_ms = self.earliest_due_ms.min(due_ms);
            self.new_deadlines += 1;
        }
    }

    /// When it next has a key to remove. A key lasts through the millisecond of its deadline.
    #[inline]
    pub(crate) fn due_ms(&self) -> u64 {
        let settings = &self.settings;
        let due_ms = match settings.keeps_expired() {
            _ if !settings.expires_actively => NEVER,
            false => self.earliest_due_ms,
            true if settings.is_loading || settings.standing.holds_writes() => NEVER,
            true => self.local_deadlines.earliest_ms(),
        };
        due_ms.saturating_add(1).max(settings.pause.end_ms())
    }
}
