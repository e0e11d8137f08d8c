//! All that a handler can reach, and the one gate that every change passes.
//!
//! A handler names keys and does not know how many shards are behind them. The gate sees to
//! expiry, `WATCH`, waiters, notifications, tracking, effects and lazy freeing.

mod access;
mod blocking;
mod charges;
mod clock;
mod databases;
mod deferral;
mod edit;
mod eviction;
mod expiry;
mod growth;
mod hotkeys;
mod leases;
mod loading;
mod lookahead;
mod messages;
mod observe;
mod read;
mod redirect;
mod run;
mod shutdown;
mod slots;
mod snapshot;
mod streak;
mod subkeys;
mod tracking;
mod transit;
mod watch;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

pub use blocking::Wait;
pub use deferral::Deferral;
pub use edit::Edit;
pub use read::typed;
use rondo_resp::Arguments;
use rondo_sequence::ShardSet;
use rondo_store::{KeyHash, Keyspace, Limits};
pub use write::{Deadline, Detached, Disposal};

use crate::audience::Audience;
use crate::client::{Caller, Client};
use crate::config::Config;
use crate::effects::Targets;
use crate::eviction::Meter;
use crate::loading::StreamPermit;
use crate::position::Position;
use crate::round::{Aftermath, Task};
use crate::settings::Settings;
use crate::shard::Shard;
use crate::slot::shard_of;
use crate::stats::Stats;
use crate::worker::Worker;
use crate::{Command, Server};

/// What a core lends to the steps that it runs.
pub(crate) struct Bench<'a> {
    pub server: &'a Server,
    pub worker: &'a mut Worker,
    /// Serves the core's sockets while a command keeps the core.
    pub attend: &'a mut dyn FnMut(),
}

pub struct Context<'a> {
    pub server: &'a Server,
    /// The state of the core that runs the command, which may be any.
    pub worker: &'a mut Worker,
    attend: &'a mut dyn FnMut(),
    /// In ascending order.
    shards: &'a mut [&'a mut Shard],
    aftermath: &'a mut Aftermath,
    caller: Cow<'a, Caller>,
    db: usize,
    time_us: u64,
    now_ms: u64,
    expiry_clock_ms: u64,
    meter: Meter,
    is_out_of_memory: bool,
    /// `None` unless this part has a memory limit to keep.
    growth: Option<growth::Growth>,
    /// A busy script has the real shards, and the one at hand is an empty stand-in.
    is_outside_sequence: bool,
    position: Position,
    /// The step's first key and its hash, from prefetching.
    hashed: Option<(&'a [u8], KeyHash)>,
    /// Within a transaction or a script.
    is_nested: bool,
    is_scripted: bool,
    /// Who gets the effects from here on. A script may narrow it.
    pub targets: Targets,
    call: run::CallState,
    waiting: blocking::Waiting,
    /// The cores that have new mail.
    mailed: ShardSet,
}

/// A key, found as far as can be without reading the table.
#[derive(Clone, Copy)]
struct Place<'k> {
    key: &'k [u8],
    /// The index into `Context::shards`.
    seat: usize,
    hash: KeyHash,
}

impl<'a> Context<'a> {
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

    /// A generator that borrows nothing.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.worker.rng.fork()
    }

    /// Whether this runs within a transaction or a script.
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    /// Whether a script runs this.
    pub fn is_scripted(&self) -> bool {
        self.is_scripted
    }

    /// The shards at hand, for reports.
    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().map(|shard| &**shard)
    }

    #[inline]
    pub fn stats(&mut self) -> &mut Stats {
        &mut self.shards[0].stats
    }

    pub fn reset_stats(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.stats = Stats::default());
    }

    /// Lets the core answer its sockets. A command calls this now and then after
    /// [`Server::set_busy`].
    pub fn attend(&mut self) {
        (self.attend)();
    }

    pub fn holds_all_shards(&self) -> bool {
        self.shards.len() == self.server.shard_count()
    }

    /// Whether the command is answered while a busy script has the shards.
    pub fn is_outside_sequence(&self) -> bool {
        self.is_outside_sequence
    }

    /// Has `job` run for the caller with all shards, after the busy script and before the
    /// caller's next command in the sequence.
    #[cold]
    fn after_busy_script(&mut self, job: impl FnOnce(&mut Context) + Send + 'static) {
        let (caller, db) = (Caller::clone(&self.caller), self.db);
        self.aftermath.tasks.push(Task::new(self.server.all_shards(), move |cx| {
            (cx.caller, cx.db) = (Cow::Owned(caller), db);
            job(cx);
        }));
    }

    /// Whether all keys of a whole request lie on the shards at hand.
    pub fn holds_keys(&self, command: &Command, request: Arguments) -> bool {
        let count = self.server.shard_count();
        let mut holds = true;
        if !self.holds_all_shards() {
            command
                .for_each_key(request, |key, _| holds &= self.seat(shard_of(key, count)).is_some());
        }
        holds
    }

    /// Changes the settings, so that rounds planned under the old ones are planned again. The
    /// command has all shards and the flag `ALONE`.
    pub fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        self.amend_settings(|settings| {
            change(settings);
            settings.version += 1;
        });
        self.server.wake_all();
        self.retry_postponed_waiters();
    }

    /// Changes the settings in a way that leaves every plan sound. The command has all shards.
    pub fn amend_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        assert!(self.holds_all_shards());
        let mut settings = Settings::clone(self.settings());
        change(&mut settings);
        settings.stream_permit = StreamPermit::after_change(self.settings(), &settings);
        self.meter = Meter::new(&settings.config.memory, self.now_ms + settings.clock_set_back_ms);
        let settings = Arc::new(settings);
        self.shards.iter_mut().for_each(|shard| shard.settings = Arc::clone(&settings));
        self.server.settings.store(settings);
    }

    #[inline]
    pub fn audience(&self) -> Option<&Audience> {
        self.shards[0].audience.as_deref()
    }

    /// The command has all shards, so it holds every reference and nothing is copied.
    pub fn change_audience<T>(&mut self, change: impl FnOnce(&mut Audience) -> T) -> T {
        assert!(self.holds_all_shards());
        let held = self.shards.iter_mut().fold(None, |_, shard| shard.audience.take());
        let mut audience = held.unwrap_or_default();
        let result = change(Arc::make_mut(&mut audience));
        if !audience.is_empty() {
            self.shards.iter_mut().for_each(|shard| shard.audience = Some(Arc::clone(&audience)));
        }
        result
    }

    fn held(&self) -> ShardSet {
        self.shards().map(|shard| shard.index).collect()
    }

    #[inline]
    fn seat(&self, shard: usize) -> Option<usize> {
        if self.holds_all_shards() {
            return Some(shard);
        }
        self.shards.binary_search_by_key(&shard, |held| held.index).ok()
    }

    #[inline(always)]
    fn seat_of(&self, key: &[u8]) -> usize {
        if self.shards.len() == 1 && !cfg!(debug_assertions) {
            return 0;
        }
        let seat = self.seat(shard_of(key, self.server.shard_count()));
        seat.expect("a handler touches only the keys that its row names")
    }

    #[inline(always)]
    fn place<'k>(&mut self, key: &'k [u8]) -> Place<'k> {
        let seat = self.seat_of(key);
        let keyspace = self.shards[seat].database(self.db);
        let hash = match self.hashed {
            Some((hashed, hash)) if std::ptr::eq(hashed, key) => hash,
            _ => keyspace.hash(key),
        };
        Place { key, seat, hash }
    }

    #[inline(always)]
    fn keyspace(&self, place: Place) -> &Keyspace {
        &self.shards[place.seat].databases[self.db]
    }

    #[inline(always)]
    fn keyspace_mut(&mut self, place: Place) -> &mut Keyspace {
        &mut self.shards[place.seat].databases[self.db]
    }
}
