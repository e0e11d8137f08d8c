//! One turn of a core: poll, publish, advance, reply, and sleep only when nothing is left.

use rondo_atomic::AtomicBool;

use crate::executor::Worker;
use crate::io::Driver;
use crate::origin::Origin;
use crate::prelude::*;
use crate::stalls::{self, TurnTimer};
use crate::{Server, Task};

/// Nothing wakes a core when a full ring has room again, so a stalled core checks this often.
const STALL_WAIT: Duration = Duration::from_micros(200);

pub struct Core {
    server: Arc<Server>,
    index: usize,
    origin: Origin,
    worker: Worker,
    turn_timer: TurnTimer,
    /// An expiry task for this core's shard is published and has not yet run.
    is_expiring: Arc<AtomicBool>,
}

impl Core {
    pub fn new(server: &Arc<Server>, index: usize) -> Self {
        Core {
            server: Arc::clone(server),
            index,
            origin: Origin::new(server, index),
            worker: Worker::new(index, server.seed),
            turn_timer: TurnTimer::default(),
            is_expiring: Arc::default(),
        }
    }

    pub fn turn(&mut self, driver: &mut dyn Driver) {
        if self.server.started_ms.get() == 0 {
            self.server.started_ms.set(driver.now_us() / 1000);
        }
        let wait = self.announce_sleep(driver);
        if !self.origin.is_behind_input() {
            driver.poll(wait, &mut self.origin);
        }
        let started_ns = self.server.platform.monotonic_ns();
        self.server.scheduler.woke(self.index);
        self.origin.catch_up(driver);
        self.ask_for_expiry();
        if let Some(lua) = &mut self.worker.lua {
            lua.follow(&self.origin.settings, &self.server, self.index);
        }

        let to_advance = self.origin.submit();
        self.advance(ShardSet::of(self.index), driver);
        let to_advance = to_advance.union(self.origin.shards_to_help());
        self.advance(to_advance, driver);
        self.origin.collect();

        let to_advance = self.origin.submit_tasks();
        self.advance(to_advance, driver);
        if self.origin.may_flush() {
            self.origin.flush(driver);
        }
        self.origin.free_buffers_if_idle(driver);
        let busy_ns = self.server.platform.monotonic_ns().saturating_sub(started_ns);
        let traffic = &self.server.mailboxes[self.index].traffic;
        traffic.busy_ns.add(busy_ns as usize, self.origin.now_ms());
        traffic.turns.add(1, self.origin.now_ms());
        traffic.wakeups.add(usize::from(wait != Some(Duration::ZERO)));
        let turn_ns = self.turn_timer.end_turn(wait, started_ns..started_ns + busy_ns);
        stalls::record_turn(turn_ns, self.index, traffic, &mut self.origin);
    }

    /// Whether another turn would find nothing to do but wait.
    pub fn is_idle(&self) -> bool {
        !(self.origin.has_work()
            || self.origin.has_news(true)
            || self.server.scheduler.has_work(self.index))
    }

    /// Tells other cores that this one will sleep, if it may, and returns how long the poll may
    /// wait.
    fn announce_sleep(&mut self, driver: &dyn Driver) -> Option<Duration> {
        let (scheduler, origin) = (&self.server.scheduler, &self.origin);
        // Every publisher reads the alarm, so a core with work leaves it alone.
        if origin.has_work() || origin.busy_poll.is_on() || scheduler.has_work(self.index) {
            return Some(Duration::ZERO);
        }
        // A pending expiry task needs no alarm, since its completion wakes this core.
        let is_expiring = self.is_expiring.load(Ordering::Acquire);
        let due_ms = if is_expiring { NEVER } else { scheduler.due_ms(self.index) };
        let alarm_ms = origin.alarm_ms().min(due_ms);
        let watches_frontier = origin.prepare_to_sleep();
        let has_work = || {
            origin.has_news(watches_frontier)
                || !is_expiring && scheduler.due_ms(self.index) < alarm_ms
        };
        if !scheduler.try_sleep(self.index, alarm_ms, has_work) {
            return Some(Duration::ZERO);
        }
        let until_alarm = (alarm_ms != NEVER).then(|| origin.time_until(alarm_ms, driver));
        until_alarm.into_iter().chain(origin.is_stalled().then_some(STALL_WAIT)).min()
    }

    fn ask_for_expiry(&mut self) {
        if self.server.scheduler.due_ms(self.index) <= self.origin.now_ms()
            && !self.is_expiring.swap(true, Ordering::AcqRel)
        {
            let is_expiring = Arc::clone(&self.is_expiring);
            self.origin.outbox.push(Task::new(ShardSet::of(self.index), move |cx| {
                let started_ns = cx.clock_ns();
                let (keys, subkeys) = (cx.stats().expired_keys, cx.stats().expired_subkeys);
                cx.expire_slice();
                let elapsed_ns = cx.clock_ns().saturating_sub(started_ns);
                let is_unfinished = cx.shards[0].expiry_due_ms() <= cx.now_ms;
                let stats = cx.stats();
                stats.unfinished_expiry_slices += u64::from(is_unfinished);
                stats.actively_expired_keys += stats.expired_keys - keys;
                stats.actively_expired_subkeys += stats.expired_subkeys - subkeys;
                stats.expiry_ns += elapsed_ns;
                cx.keys.note_latency("expire-cycle", elapsed_ns);
                cx.compress_slice();
                is_expiring.store(false, Ordering::Release);
            }));
        }
    }

    /// Advances those of `shards` that nobody holds.
    fn advance(&mut self, shards: ShardSet, driver: &mut dyn Driver) {
        if shards.is_empty() {
            return;
        }
        let (server, origin) = (&*self.server, &mut self.origin);
        // A busy script calls this. The core cannot run shards meanwhile, so it wakes their owners.
        let poll_sockets = &mut || {
            driver.poll(Some(Duration::ZERO), origin);
            origin.catch_up(driver);
            origin.collect();
            origin.submit().iter().for_each(|shard| server.scheduler.wake(shard));
            origin.flush(driver);
        };
        self.worker.advance(server, shards, poll_sockets);
    }
}
