//! How a command with much work to do leaves its shard.
//!
//! A handler looks up its keys, and then spends a [`Budget`] on the work ahead. If that runs out,
//! it returns [`Error::TooSlow`]. The engine then takes [`Handles`] on the request's keys, and runs
//! the same handler again on another thread, on a stand-in shard that holds only those.
//!
//! That is all that a read needs. A write puts its work in [`Keys::compute`], and runs a third
//! time, on its shard again, where it gets the result. A pop runs on its shard again at once, only
//! to remove, and on the stand-in only to reply: see [`PopBudget`].

use std::any::Any;

use rondo_config::settings::Settings;
use rondo_model::client::Caller;
use rondo_model::command::KeyFlags;

use super::Detached;
use crate::effects::Effects;
use crate::prelude::*;
use crate::{Shard, Shared};

/// The time that a handler may still take on its shard, by its own estimates.
#[derive(Clone, Copy)]
pub struct Budget {
    left_ns: i64,
}

impl Budget {
    pub const UNLIMITED: Budget = Budget { left_ns: i64::MAX };

    /// All keys must have been looked up by now, since hits, tracking and expiry are seen to only
    /// on the shard. Nothing may have been changed.
    #[inline]
    pub fn spend(mut self, work_ns: usize) -> Result<()> {
        self.allows(work_ns);
        self.check()
    }

    /// For work whose length shows only as it is done: whether to take one more step. The first is
    /// always allowed. [`Budget::check`] must follow the last.
    #[inline]
    pub fn allows(&mut self, step_ns: usize) -> bool {
        const STEP_MAX_NS: usize = 1 << 40;
        let is_allowed = self.left_ns >= 0;
        self.left_ns = self.left_ns.saturating_sub(step_ns.clamp(1, STEP_MAX_NS) as i64);
        is_allowed
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        if self.left_ns < 0 { Err(Error::TooSlow) } else { Ok(()) }
    }
}

/// The budget of a handler that removes elements and answers with them.
#[derive(Clone, Copy)]
pub struct PopBudget(Budget, PopDuty);

/// Which parts of a pop a run of its handler is to do.
#[derive(Clone, Copy)]
pub struct PopDuty {
    pub replies: bool,
    pub removes: bool,
}

impl PopBudget {
    /// Spends the work of replying with `count` elements. Nothing may have been changed yet.
    #[inline]
    pub fn spend(self, count: usize, reply_ns: impl FnOnce() -> usize) -> Result<PopDuty> {
        let PopBudget(budget, duty) = self;
        if count > 1 && duty.replies {
            budget.spend(reply_ns())?;
        }
        Ok(duty)
    }
}

/// The result of the work in [`Keys::compute`], of a type that only the handler knows.
pub type Computation = Box<dyn Any + Send>;

/// What was computed off the shard, on its way to the write's next run.
pub struct Computed {
    pub result: Option<Computation>,
    /// The id under which the sources are watched.
    pub watcher: ClientId,
    pub settings: Arc<Settings>,
    pub elapsed_ns: u64,
    /// If the result is out of date, the write is to run in place.
    pub is_last_attempt: bool,
}

#[derive(Default)]
pub struct OffloadState {
    pub(super) is_stand_in: bool,
    /// The running pop's reply is made elsewhere.
    only_removes: bool,
    /// The handler that has just run was too slow.
    pub is_requested: bool,
    /// It was that in [`Keys::compute`], so it has yet to take effect.
    pub is_write: bool,
    /// The time that the running write has taken off the shard.
    pub elapsed_ns: u64,
    result: Option<Computation>,
}

/// Some keys as they were at one position. Large values are shared with the store, copy-on-write.
pub struct Handles {
    values: HashMap<Box<[u8]>, Detached>,
    caller: Caller,
    pub settings: Arc<Settings>,
    steady_us: u64,
    seed: u64,
}

impl Handles {
    /// The memory that they would keep alive if their keys were removed.
    pub fn heap_bytes(&self) -> usize {
        self.values.values().map(Detached::heap_bytes).sum()
    }

    /// Runs `handler` on a stand-in shard that holds these keys, and returns what it has computed.
    pub fn run(&mut self, shared: &Shared, handler: impl FnOnce(&mut Keys)) -> Option<Computation> {
        let mut shard = Shard::new(0, self.seed, &self.settings);
        // The real shard's prefixes count these values already.
        shard.databases = Databases::new(self.seed, None);
        let keyspace = shard.database(self.caller.db);
        for (key, mut detached) in self.values.drain() {
            let deadline_ms = detached.deadline_ms;
            keyspace.insert(keyspace.hash(&key), &key, detached.take_contents(), deadline_ms);
        }
        let (mut rng, mut effects) = (fastrand::Rng::with_seed(self.seed), Effects::default());
        let shards = &mut [&mut shard];
        let mut keys =
            Keys::new(shared, &mut rng, shards, &mut effects, &self.caller, 0, self.steady_us);
        (keys.db, keys.offload.is_stand_in) = (self.caller.db, true);
        handler(&mut keys);
        keys.offload.result.take()
    }

    /// A handle may be all that is left of a large value, so a core must not drop it.
    pub fn release(&mut self, shared: &Shared) {
        if !self.values.is_empty() {
            shared.lazyfree().dispose_large(std::mem::take(&mut self.values));
        }
    }
}

impl Keys<'_> {
    /// What a read may spend. A transaction, a script, a replay and a woken waiter run in place.
    #[inline]
    pub fn budget(&self) -> Budget {
        let threshold_us = self.config().offload_threshold_us;
        let stays = self.is_nested
            || self.offload.is_stand_in
            || self.is_replayed()
            || self.waiting.served.is_some();
        if stays || threshold_us < 0 {
            Budget::UNLIMITED
        } else {
            Budget { left_ns: threshold_us * 1000 }
        }
    }

    #[inline]
    pub fn pop_budget(&self) -> PopBudget {
        let OffloadState { only_removes, is_stand_in, .. } = self.offload;
        PopBudget(self.budget(), PopDuty { replies: !only_removes, removes: !is_stand_in })
    }

    /// Has the next pop leave its reply to the run on `handles`, or with `None` ends that. Both runs
    /// then draw the same random numbers.
    pub fn leave_reply_to(&mut self, handles: Option<&Handles>) {
        self.offload.only_removes = handles.is_some();
        handles.inspect(|handles| self.rng.seed(handles.seed));
    }

    /// Does the work of a write: here, or off the shard if it runs out of its budget. `work` may
    /// read any of the request's keys but those that it overwrites, and changes none.
    pub fn compute<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Self, Budget) -> Result<T>,
    ) -> Result<T> {
        if self.offload.is_stand_in {
            self.offload.result = Some(Box::new(work(self, Budget::UNLIMITED)));
            return Err(Error::TooSlow);
        }
        // The client's later commands in this round could not be held back.
        if !self.caller.is_lone_command || self.is_nested {
            return work(self, Budget::UNLIMITED);
        }
        let mut budget = self.budget();
        if let Some(Ok(computed)) =
            self.client().computed.take().map(<Box<dyn Any + Send>>::downcast)
        {
            let mut computed: Box<Computed> = computed;
            self.offload.elapsed_ns = computed.elapsed_ns;
            if self.is_current(&computed)
                && let Some(Ok(result)) = computed.result.take().map(Computation::downcast)
            {
                return *result;
            }
            if computed.is_last_attempt {
                budget = Budget::UNLIMITED;
            }
            self.shared.lazyfree().dispose_large(computed);
        }
        let result = work(self, budget);
        self.offload.is_write = matches!(result, Err(Error::TooSlow));
        result
    }

    /// Whether computing it here and now would give the same.
    fn is_current(&self, Computed { settings, watcher, .. }: &Computed) -> bool {
        Arc::ptr_eq(&settings.config, &self.settings().config)
            && settings.effect_targets == self.settings().effect_targets
            && !self.shards().any(|shard| shard.watches.is_spoiled(*watcher, self.now_ms))
    }

    /// Takes handles on the keys that a whole request reads. With a `watcher`, it also watches
    /// them.
    pub fn take_handles(
        &mut self,
        command: &Command,
        request: Arguments,
        watcher: Option<ClientId>,
    ) -> Handles {
        let mut values = HashMap::default();
        command.for_each_key(request, |key, flags| {
            if flags.contains(KeyFlags::OW) {
                return;
            }
            let place = self.place(key);
            let found = self.find(place).map(|_| place);
            let entry = self.plain_entries(&[found]).pop().flatten();
            let detached = entry.map(Detached::copy_of);
            if let Some(watcher) = watcher {
                let deadline_ms = detached.as_ref().and_then(|detached| detached.deadline_ms);
                self.shards[place.local_index].watches.add(watcher, self.db, key, deadline_ms);
            }
            values.extend(detached.map(|detached| (key.into(), detached)));
        });
        Handles {
            values,
            caller: Caller::clone(&self.caller),
            settings: Arc::clone(self.settings()),
            steady_us: self.time_us + self.settings().clock_set_back_ms * 1000,
            seed: self.rng.u64(..),
        }
    }

    /// Ends the watches of [`Keys::take_handles`] on the held shards.
    pub fn forget_watcher(&mut self, watcher: ClientId) {
        self.shards.iter_mut().for_each(|shard| _ = shard.watches.remove(watcher));
    }
}
