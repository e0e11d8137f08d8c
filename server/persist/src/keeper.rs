//! The keeper of a server's files, and its two threads.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use rondo_engine::config::Config;
use rondo_engine::{Context, Server, Task};

use crate::aof::{Layout, Log};
use crate::disk::Disk;
use crate::state::{Job, JobKind, LogPhase, State};
use crate::{Error, lock, save};

/// How often the rules for automatic saves and rewrites are looked at.
pub(crate) const TICK: Duration = Duration::from_millis(250);

type Work = Box<dyn FnOnce(&Keeper) + Send>;
/// A path, and what keeps other servers off it.
type Claim = Option<(PathBuf, Box<dyn Any + Send>)>;

pub struct Keeper {
    this: Weak<Keeper>,
    server: OnceLock<Arc<Server>>,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) log: Arc<Log>,
    state: Mutex<State>,
    /// Held while a job's files take their names, so that a cancelled job replaces nothing.
    naming: Mutex<()>,
    snapshot_claim: Mutex<Claim>,
    log_claim: Mutex<Claim>,
    work: Sender<Work>,
    inbox: Mutex<Receiver<Work>>,
}

impl Keeper {
    /// Claims the files that `config` has the server write. `config.dir` is absolute.
    pub fn new(config: &Config, disk: Arc<dyn Disk>) -> Result<Arc<Keeper>, Error> {
        let (work, inbox) = mpsc::channel();
        let keeper = Arc::new_cyclic(|this| Keeper {
            this: this.clone(),
            server: OnceLock::new(),
            disk,
            log: Arc::default(),
            state: Mutex::default(),
            naming: Mutex::default(),
            snapshot_claim: Mutex::default(),
            log_claim: Mutex::default(),
            work,
            inbox: Mutex::new(inbox),
        });
        if !config.save.is_empty() {
            keeper.claim_snapshot(config)?;
            save::discard_drafts(&*keeper.disk, config);
        }
        if config.appendonly {
            keeper.claim_log(config)?;
            Layout::of(config).discard_drafts(&*keeper.disk);
        }
        Ok(keeper)
    }

    /// Call this before the cores start.
    pub fn attach(self: &Arc<Self>, server: &Arc<Server>) {
        self.server.get_or_init(|| Arc::clone(server));
        server.set_storage(Arc::clone(self) as _);
    }

    /// Makes the calling thread the storage thread, until the server stops.
    pub fn run_storage(&self) {
        let inbox = lock(&self.inbox);
        while !self.server().is_stopping() {
            match inbox.recv_timeout(TICK) {
                Ok(work) => work(self),
                Err(_) if self.may_have_work() => self.ask_for_review(),
                Err(_) => {}
            }
        }
    }

    /// Makes the calling thread the sync thread, until the server stops.
    pub fn run_sync(&self) {
        self.log.work(self.server(), || self.in_sequence(Keeper::review));
    }

    /// Call this after the cores have stopped.
    pub fn close(&self) -> Result<(), Error> {
        let (job, phase) = {
            let mut state = self.state();
            state.is_closed = true;
            (state.job.clone(), state.log_phase.clone())
        };
        if let Some(job) = job {
            job.cancel();
            let _naming = lock(&self.naming);
            self.discard_drafts(job.kind);
        }
        let LogPhase::On(layout) = phase else { return Ok(()) };
        log::info!("Calling fsync() on the AOF file");
        self.log.close().map_err(Error::io("finish the append-only file in", &layout.dir))
    }

    fn discard_drafts(&self, kind: JobKind) {
        let config = self.server().config();
        match kind {
            JobKind::Save => save::discard_drafts(&*self.disk, &config),
            JobKind::Rewrite => Layout::of(&config).discard_drafts(&*self.disk),
        }
    }

    pub(crate) fn server(&self) -> &Arc<Server> {
        self.server.get().expect("the keeper is attached before any of its work")
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn on_storage_thread(&self, work: impl FnOnce(&Keeper) + Send + 'static) {
        self.work.send(Box::new(work)).expect("the keeper holds the receiver");
    }

    /// Has `step` run with all shards.
    pub(crate) fn in_sequence(&self, step: impl FnOnce(&Keeper, &mut Context) + Send + 'static) {
        let keeper = self.this.upgrade().expect("the server holds its keeper");
        self.server().submit(Task::new(self.server().all_shards(), move |cx| step(&keeper, cx)));
    }

    /// Like [`Keeper::in_sequence`], and waits until `step` sends its answer, or drops the sender.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Keeper, &mut Context, Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = mpsc::channel();
        self.in_sequence(move |keeper, cx| step(keeper, cx, sender));
        loop {
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if !self.server().is_stopping() => {}
                outcome => return outcome.ok(),
            }
        }
    }

    /// Runs `rename`, unless `job` is cancelled. Whoever cancels a job and then comes here finds
    /// its renames done or never to be.
    pub(crate) fn name_files<T>(
        &self,
        job: Option<&Job>,
        rename: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _naming = lock(&self.naming);
        if job.is_some_and(Job::is_cancelled) { Err(Error::Cancelled) } else { rename() }
    }

    pub(crate) fn claim_snapshot(&self, config: &Config) -> Result<(), Error> {
        self.claim(&self.snapshot_claim, &config.dir, &config.disk.dbfilename)
    }

    pub(crate) fn claim_log(&self, config: &Config) -> Result<(), Error> {
        let name = config.disk.appenddirname.join(&config.disk.appendfilename);
        self.claim(&self.log_claim, &config.dir, &name)
    }

    fn claim(&self, held: &Mutex<Claim>, dir: &Path, name: &Path) -> Result<(), Error> {
        let (mut held, path) = (lock(held), dir.join(name));
        if held.as_ref().is_none_or(|(held_path, _)| *held_path != path) {
            let claim = self.disk.claim(dir, name).map_err(Error::io("open", dir))?;
            *held = Some((path.clone(), claim.ok_or(Error::InUse(path))?));
        }
        Ok(())
    }
}

pub(crate) fn unix_time_s() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// How many changes the shards have ever taken.
pub(crate) fn changes(cx: &Context) -> u64 {
    cx.shards().map(|shard| shard.changes).sum()
}
