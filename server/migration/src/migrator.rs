//! What all migrations of a server share, and their ways into the sequence.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use rondo_cluster::{ClusterRuntime, Id};
use rondo_engine::{AllShards, Context, Server};
use rondo_net::TlsContext;

use crate::job::{Direction, Job, Status, unix_ms};
use crate::lock;
use crate::protocol::Failure;
use crate::slots::Slots;

/// How often a thread that waits looks at the clock, the bus and its job.
pub(crate) const TICK: Duration = Duration::from_millis(10);
/// The same while writers may be waiting for it.
pub(crate) const SHORT_TICK: Duration = Duration::from_micros(500);

type Work = (Arc<Job>, Box<dyn FnOnce(&Migrator, &Arc<Job>) + Send>);

pub struct Migrator {
    this: Weak<Migrator>,
    pub(crate) server: Arc<Server>,
    pub(crate) cluster: Arc<ClusterRuntime>,
    pub(crate) tls: TlsContext,
    /// The exports that take the stream of effects. It changes only with all shards.
    pub(crate) tap_count: AtomicUsize,
    /// Oldest first.
    jobs: Mutex<Vec<Arc<Job>>>,
    last_number: AtomicU64,
    rng: Mutex<fastrand::Rng>,
    launcher: Sender<Work>,
}

impl Migrator {
    /// Returns the loop that starts the migrations' threads. It needs a thread of its own, since
    /// one that a core started would be pinned to that core's CPU.
    pub fn attach(
        server: &Arc<Server>,
        cluster: &Arc<ClusterRuntime>,
        tls: TlsContext,
        seed: u64,
    ) -> impl FnOnce() + Send + use<> {
        let (launcher, launches) = mpsc::channel();
        let migrator = Arc::new_cyclic(|this| Migrator {
            this: this.clone(),
            server: Arc::clone(server),
            cluster: Arc::clone(cluster),
            tls,
            tap_count: AtomicUsize::new(0),
            jobs: Mutex::default(),
            last_number: AtomicU64::new(0),
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
            launcher,
        });
        server.set_slot_migration(Arc::clone(&migrator) as _);
        move || launches.into_iter().for_each(|work| migrator.start_thread(work))
    }

    fn start_thread(&self, (job, work): Work) {
        let (this, own_job) = (self.shared(), Arc::clone(&job));
        let builder = thread::Builder::new().name("migration".to_owned());
        if let Err(error) = builder.spawn(move || work(&this, &own_job)) {
            job.fail(Failure::NoThread(error.to_string()));
        }
    }

    pub(crate) fn launch(
        &self,
        job: Arc<Job>,
        work: impl FnOnce(&Migrator, &Arc<Job>) + Send + 'static,
    ) {
        self.launcher
            .send((job, Box::new(work)))
            .expect("the launcher lasts as long as the process");
    }

    pub(crate) fn shared(&self) -> Arc<Migrator> {
        self.this.upgrade().expect("the server holds its migrator")
    }

    /// Without an `id` it gets a new one.
    pub(crate) fn add_job(
        &self,
        direction: Direction,
        id: Option<Id>,
        slots: Slots,
        [source, target]: [Id; 2],
    ) -> Arc<Job> {
        let created_ms = unix_ms();
        let (updated_ms, heard_ms) = (created_ms, created_ms);
        let status = Status { state: "connecting", updated_ms, heard_ms, ..Status::default() };
        let job = Arc::new(Job {
            number: self.last_number.fetch_add(1, Ordering::Relaxed),
            id: id.unwrap_or_else(|| Id::random(&mut lock(&self.rng))),
            direction,
            slots,
            source,
            target,
            created_ms,
            status: Mutex::new(status),
        });
        log::info!("{job} has begun");
        lock(&self.jobs).push(Arc::clone(&job));
        job
    }

    /// Newest first, with as many finished ones as the log keeps.
    pub(crate) fn jobs(&self) -> Vec<Arc<Job>> {
        let mut jobs = lock(&self.jobs);
        let finished_count = jobs.iter().filter(|job| !job.is_running()).count();
        let excess = finished_count.saturating_sub(self.server.config().cluster.migration_log_len);
        jobs.extract_if(.., |job| !job.is_running()).take(excess).for_each(drop);
        jobs.iter().rev().cloned().collect()
    }

    pub(crate) fn running(&self, direction: Direction) -> impl Iterator<Item = Arc<Job>> {
        self.jobs().into_iter().filter(move |job| job.direction == direction && job.is_running())
    }

    /// Runs `step` with all shards in a round of its own, and waits until the journal has passed
    /// it.
    pub(crate) fn in_sequence<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Migrator, &mut AllShards) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (this, (sender, answer)) = (self.shared(), mpsc::channel());
        self.server.in_sequence(move |cx| {
            let result = step(&this, cx);
            cx.mark_stream(move |_| _ = sender.send(result));
        });
        self.receive(&answer)?.ok_or(Failure::Stopping)
    }

    /// Gives `None` if the sender is dropped.
    pub(crate) fn receive<T>(&self, answer: &Receiver<T>) -> Result<Option<T>, Failure> {
        loop {
            match answer.recv_timeout(10 * TICK) {
                Err(RecvTimeoutError::Timeout) if !self.server.is_stopping() => {}
                Err(RecvTimeoutError::Timeout) => return Err(Failure::Stopping),
                outcome => return Ok(outcome.ok()),
            }
        }
    }

    /// Runs `step` again and again, until it gives something.
    pub(crate) fn repeat<T: Send + 'static>(
        &self,
        job: &Arc<Job>,
        step: impl Fn(&Migrator, &Job, &mut AllShards) -> Option<T> + Copy + Send + 'static,
    ) -> Result<T, Failure> {
        loop {
            let job = Arc::clone(job);
            match self.in_sequence(move |this, cx| step(this, &job, cx))? {
                Some(result) => return Ok(result),
                None => thread::sleep(TICK),
            }
        }
    }

    /// How long the other node may be silent.
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.server.config().replication.timeout_s)
    }
}

pub(crate) fn set_paused(cx: &mut AllShards, job: &Job, is_paused: bool) {
    if is_paused || !cx.settings().paused_slots.is_empty() {
        cx.change_settings(|settings| settings.paused_slots.set(&job.slots.listed, is_paused));
    }
}

/// Whether this master has yet to delete old keys in the job's slots.
pub(crate) fn has_stale_keys(cx: &AllShards, job: &Job) -> bool {
    !cx.settings().is_replica() && cx.stale_slots().any(|slot| job.slots.set.contains(slot))
}

/// What a server's keys descend from. A migration cannot outlive a change of it.
#[derive(Clone, Copy)]
pub(crate) struct Lineage {
    link_number: u64,
    flush_count: u64,
}

impl Lineage {
    pub fn of(cx: &Context) -> Lineage {
        let link_number = cx.settings().replication_state.link_number;
        Lineage { link_number, flush_count: cx.shards[0].foreign_slots.flush_count }
    }

    pub fn check(self, cx: &Context) -> Result<(), Failure> {
        let now = Lineage::of(cx);
        if now.link_number != self.link_number || cx.settings().is_replica() {
            Err(Failure::Failover)
        } else if now.flush_count != self.flush_count {
            Err(Failure::Flushed)
        } else {
            Ok(())
        }
    }
}
