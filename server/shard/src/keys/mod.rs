//! All that the handler of a data type can reach, and the one gate that every change passes.
//!
//! A handler names keys and does not know how many shards are behind them. The gate sees to
//! expiry, `WATCH`, waiters, notifications, tracking, effects and lazy freeing.

mod backlog;
mod blocking;
mod call;
mod charges;
mod compression;
mod databases;
mod edit;
mod eviction;
mod expiry;
mod gathering;
mod growth;
mod leases;
mod messages;
mod offload;
mod prefix_limits;
mod prefixes;
mod read;
mod slots;
mod snapshot;
mod subkeys;
mod tracking;
mod usage;
mod walker;
mod watch;
mod write;

use std::borrow::Cow;

use rondo_config::Config;
use rondo_config::settings::Settings;
use rondo_model::client::Caller;
use rondo_model::slot::shard_of;
use rondo_store::Limits;

use crate::effects::Effects;
use crate::eviction::AccessTracker;
use crate::monitoring::Stats;
use crate::prelude::*;
use crate::subscriber_table::SubscriberTable;
use crate::{Shard, Shared};
pub use blocking::Wait;
pub use call::CallState;
pub use charges::{CHARGED_REPLY_BYTES, UnchargedReplies};
pub(crate) use compression::compression_mode;
pub use edit::Edit;
pub use gathering::Gathering;
pub use offload::{Budget, Computed, Handles, PopBudget};
pub use prefixes::PrefixStats;
pub use read::typed;
pub use walker::{WalkCursor, Walker};
pub use write::{Deadline, Detached, FreeReason};

/// The held shards, at one position. The public fields are for the engine, which moves this from
/// command to command. Handlers use only the methods.
pub struct Keys<'a> {
    pub shared: &'a Shared,
    pub rng: &'a mut fastrand::Rng,
    effects: &'a mut Effects,
    /// The shards that this part holds, sorted by index. A *local index* is a place in this slice.
    pub shards: &'a mut [&'a mut Shard],
    pub caller: Cow<'a, Caller>,
    pub db: usize,
    pub time_us: u64,
    pub now_ms: u64,
    pub expiry_clock_ms: u64,
    pub access_tracker: AccessTracker,
    pub is_out_of_memory: bool,
    /// `None` unless this part has a memory limit to keep.
    growth: Option<growth::Growth>,
    pub position: Position,
    /// The step's first key and its hash, from prefetching.
    pub hashed: Option<(&'a [u8], KeyHash)>,
    /// Where the running piece leaves its share, if its command is gathered.
    pub gathering: Option<&'a Gathering>,
    /// Whether the command runs within a transaction or a script.
    pub is_nested: bool,
    pub is_scripted: bool,
    /// Who gets the effects from here on. A script may narrow it.
    pub targets: Targets,
    pub call: CallState,
    pub waiting: blocking::Waiting,
    pub offload: offload::OffloadState,
    /// The cores that have new deliveries.
    pub cores_to_wake: ShardSet,
}

/// A key with its shard and its hash, which is all that is known without reading the table.
#[derive(Clone, Copy)]
pub struct KeyLocation<'k> {
    pub key: &'k [u8],
    /// The index into `Keys::shards`.
    pub local_index: usize,
    pub hash: KeyHash,
}

impl<'a> Keys<'a> {
    /// Starts a round on `shards`. `steady_us` is the round's time on the steady clock.
    #[inline]
    pub fn new(
        shared: &'a Shared,
        rng: &'a mut fastrand::Rng,
        shards: &'a mut [&'a mut Shard],
        effects: &'a mut Effects,
        caller: &'a Caller,
        round: u64,
        steady_us: u64,
    ) -> Self {
        debug_assert!(
            shards.is_sorted_by_key(|shard| shard.index),
            "`local_index` is a binary search"
        );
        debug_assert!(
            shards.iter().all(|shard| shard.settings.version == shards[0].settings.version),
            "one version of the settings is in force at a position"
        );
        let wall_us = steady_us - shards[0].settings.clock_set_back_ms * 1000;
        for shard in shards.iter_mut() {
            shard.recorder.begin(shared, &shard.settings.config.memory, round, wall_us / 1000);
        }
        Keys {
            shared,
            rng,
            effects,
            access_tracker: AccessTracker::new(&shards[0].settings.config.memory, steady_us / 1000),
            is_out_of_memory: false,
            growth: None,
            shards,
            caller: Cow::Borrowed(caller),
            db: 0,
            time_us: wall_us,
            now_ms: wall_us / 1000,
            expiry_clock_ms: wall_us / 1000,
            position: Position { round, ..Position::default() },
            hashed: None,
            gathering: None,
            is_nested: false,
            is_scripted: false,
            targets: Targets::all(),
            call: CallState::default(),
            waiting: Default::default(),
            offload: Default::default(),
            cores_to_wake: ShardSet::default(),
        }
    }

    /// Unix time. It is the same throughout a round, and goes back only when the wall clock does.
    #[inline]
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// The time that deadlines are compared with. In a replay it is 0: there only the stream
    /// removes keys.
    #[inline]
    pub fn expiry_clock_ms(&self) -> u64 {
        self.expiry_clock_ms
    }

    /// Whether the command comes from a master or from a file.
    pub fn is_replayed(&self) -> bool {
        self.expiry_clock_ms == 0
    }

    pub fn now_us(&self) -> u64 {
        self.time_us
    }

    pub fn position(&self) -> Position {
        self.position
    }

    #[inline]
    pub fn client(&self) -> &Arc<Client> {
        &self.caller.client
    }

    #[inline]
    pub fn db(&self) -> usize {
        self.db
    }

    /// Chooses the database for the rest of this command, or of its transaction or script. It
    /// does not change the connection's.
    pub fn select(&mut self, db: usize) {
        debug_assert!(db < self.config().databases);
        self.db = db;
    }

    /// The settings at this position.
    #[inline]
    pub fn settings(&self) -> &Arc<Settings> {
        &self.shards[0].settings
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.settings().config
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.config().limits
    }

    /// Returns a new generator, so that a handler can use it while it holds a value.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.rng.fork()
    }

    /// Whether this runs within a transaction or a script.
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    /// Whether a script runs this.
    pub fn is_scripted(&self) -> bool {
        self.is_scripted
    }

    /// The held shards, for reports.
    #[inline]
    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().map(|shard| &**shard)
    }

    #[inline]
    pub fn stats(&mut self) -> &mut Stats {
        &mut self.shards[0].stats
    }

    pub fn shard_count(&self) -> usize {
        self.shared.shard_count()
    }

    pub fn holds_all_shards(&self) -> bool {
        self.shards.len() == self.shared.shard_count()
    }

    /// Whether all keys of a whole request lie on the held shards.
    pub fn holds_keys(&self, command: &Command, request: Arguments) -> bool {
        let count = self.shared.shard_count();
        let mut holds = true;
        if !self.holds_all_shards() {
            command.for_each_key(request, |key, _| {
                holds &= self.local_index(shard_of(key, count)).is_some()
            });
        }
        holds
    }

    #[inline]
    pub fn subscriber_table(&self) -> Option<&SubscriberTable> {
        self.shards[0].subscriber_table.as_deref()
    }

    pub fn held(&self) -> ShardSet {
        self.shards().map(|shard| shard.index).collect()
    }

    #[inline]
    pub fn local_index(&self, shard: usize) -> Option<usize> {
        if self.holds_all_shards() {
            return Some(shard);
        }
        self.shards.binary_search_by_key(&shard, |held| held.index).ok()
    }

    #[inline(always)]
    pub fn local_index_of(&self, key: &[u8]) -> usize {
        if self.shards.len() == 1 && (!cfg!(debug_assertions) || self.offload.is_stand_in) {
            return 0;
        }
        let local_index = self.local_index(shard_of(key, self.shared.shard_count()));
        local_index.expect("a handler touches only the keys that its row names")
    }

    #[inline(always)]
    pub fn place<'k>(&mut self, key: &'k [u8]) -> KeyLocation<'k> {
        let local_index = self.local_index_of(key);
        let keyspace = self.shards[local_index].database(self.db);
        let hash = match self.hashed {
            Some((hashed, hash)) if std::ptr::eq(hashed, key) => hash,
            _ => keyspace.hash(key),
        };
        KeyLocation { key, local_index, hash }
    }

    #[inline(always)]
    pub fn keyspace(&self, place: KeyLocation) -> &Keyspace {
        &self.shards[place.local_index].databases[self.db]
    }

    #[inline(always)]
    pub fn keyspace_mut(&mut self, place: KeyLocation) -> &mut Keyspace {
        &mut self.shards[place.local_index].databases[self.db]
    }

    #[inline]
    pub fn set_time(&mut self, wall_us: u64) {
        (self.time_us, self.now_ms, self.expiry_clock_ms) =
            (wall_us, wall_us / 1000, wall_us / 1000);
    }

    /// Converts a Unix time to the steady clock, which timers and idle times use.
    #[inline]
    pub fn steady_ms(&self, wall_ms: u64) -> u64 {
        wall_ms.saturating_add(self.settings().clock_set_back_ms)
    }

    #[inline]
    pub fn clock_ns(&self) -> u64 {
        self.shared.platform.monotonic_ns()
    }

    /// Tells the latency monitor how long something has held up the held shards.
    #[inline]
    pub fn note_latency(&mut self, event: &'static str, elapsed_ns: u64) {
        let elapsed_ms = elapsed_ns / 1_000_000;
        if elapsed_ms > 0 && (1..=elapsed_ms).contains(&self.config().latency_monitor_threshold_ms)
        {
            self.shards[0]
                .latency_events
                .entry(event)
                .or_default()
                .note(self.now_ms / 1000, elapsed_ms);
        }
    }

    /// The longest string that a command may make. A master or a file may have had a higher limit.
    #[inline]
    pub fn string_max_bytes(&self) -> usize {
        if self.is_replayed() {
            // A bit field may end a word past the limit, and a snapshot must still hold it.
            rondo_rdb::STRING_MAX_BYTES - size_of::<u64>()
        } else {
            self.config().proto_max_bulk_len.min(u32::MAX as usize)
        }
    }
}
