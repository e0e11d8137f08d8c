//! Owns a server's files, and runs the storage, append and sync threads.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use rondo_config::Config;
use rondo_engine::{AllShards, Context, Server, Task};

use crate::aof::{AofLayout, AofWriter};
use crate::aof::{MarkKind, OffsetMark};
use crate::disk::Disk;
use crate::state::{AofState, Job, JobKind, State};
use crate::{Error, lock, save};

/// How often the rules for automatic saves and rewrites are looked at.
pub(crate) const TICK: Duration = Duration::from_millis(250);

type Work = Box<dyn FnOnce(&Persistence) + Send>;
/// A path, and the lock that keeps other servers from writing it.
type FileLock = Option<(PathBuf, Box<dyn Any + Send>)>;

pub struct Persistence {
    this: Weak<Persistence>,
    server: OnceLock<Arc<Server>>,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) aof: Arc<AofWriter>,
    state: Mutex<State>,
    /// Held while a job's files take their names, so that a cancelled job replaces nothing.
    rename_lock: Mutex<()>,
    snapshot_lock: Mutex<FileLock>,
    aof_lock: Mutex<FileLock>,
    work: Sender<Work>,
    inbox: Mutex<Receiver<Work>>,
}

impl Persistence {
    /// Locks the files that `config` has the server write. `config.dir` is absolute.
    pub fn new(config: &Config, disk: Arc<dyn Disk>) -> Result<Arc<Persistence>, Error> {
        let (work, inbox) = mpsc::channel();
        let persistence = Arc::new_cyclic(|this| Persistence {
            this: this.clone(),
            server: OnceLock::new(),
            disk,
            aof: Arc::default(),
            state: Mutex::default(),
            rename_lock: Mutex::default(),
            snapshot_lock: Mutex::default(),
            aof_lock: Mutex::default(),
            work,
            inbox: Mutex::new(inbox),
        });
        if !config.save.is_empty() {
            persistence.lock_snapshot(config)?;
            save::remove_temp_files(&*persistence.disk, config);
        }
        if config.appendonly {
            persistence.lock_aof(config)?;
            AofLayout::of(config).remove_temp_files(&*persistence.disk);
        }
        Ok(persistence)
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
                Err(_) if self.may_have_work() => self.request_reconcile(),
                Err(_) => {}
            }
        }
    }

    /// Makes the calling thread the sync thread, until the server stops.
    pub fn run_sync(&self) {
        self.aof.work(self.server(), || self.in_sequence(Persistence::reconcile));
    }

    /// Makes the calling thread the append thread, until the server stops.
    pub fn run_append(&self) {
        self.aof.write_queued(self.server(), || self.finish_closing_aof());
    }

    /// Call this after the cores have stopped.
    pub fn close(&self) -> Result<(), Error> {
        let (job, phase, is_aof_closing, has_stopped_in_order) = {
            let mut state = self.state();
            let was_closed = std::mem::replace(&mut state.is_closed, true);
            (state.job.clone(), state.aof_state.clone(), state.is_aof_closing, was_closed)
        };
        if let Some(job) = job {
            job.cancel();
            let _renaming = lock(&self.rename_lock);
            self.remove_temp_files(job.kind);
        }
        if is_aof_closing {
            self.finish_closing_aof();
        }
        let AofState::On(layout) = phase else { return Ok(()) };
        if let Some(mark) = OffsetMark::of(self.server()).filter(|_| has_stopped_in_order) {
            self.aof.mark(OffsetMark { kind: MarkKind::Final, ..mark });
        }
        log::info!("Calling fsync() on the AOF file");
        self.aof
            .close(self.server())
            .map_err(Error::io("finish the append-only file in", &layout.dir))
    }

    fn remove_temp_files(&self, kind: JobKind) {
        let config = self.server().config();
        match kind {
            JobKind::Save => save::remove_temp_files(&*self.disk, &config),
            JobKind::Rewrite => AofLayout::of(&config).remove_temp_files(&*self.disk),
        }
    }

    pub(crate) fn server(&self) -> &Arc<Server> {
        self.server.get().expect("it is attached before any of its work")
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn on_storage_thread(&self, work: impl FnOnce(&Persistence) + Send + 'static) {
        self.work.send(Box::new(work)).expect("it holds the receiver too");
    }

    /// Runs `step` later, as a task with all shards.
    pub(crate) fn in_sequence(
        &self,
        step: impl FnOnce(&Persistence, &mut AllShards) + Send + 'static,
    ) {
        let persistence = self.this.upgrade().expect("the server holds its persistence");
        self.server()
            .submit(Task::with_all_shards(self.server(), move |cx| step(&persistence, cx)));
    }

    /// Like [`Persistence::in_sequence`], and waits until `step` sends its answer, or drops the
    /// sender.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Persistence, &mut AllShards, Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = mpsc::channel();
        self.in_sequence(move |persistence, cx| step(persistence, cx, sender));
        loop {
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if !self.server().is_stopping() => {}
                outcome => return outcome.ok(),
            }
        }
    }

    /// Runs `rename` under the rename lock, unless `job` is cancelled. So a thread that cancels a
    /// job and then takes the lock knows that the job's renames have either happened or never will.
    pub(crate) fn with_rename_lock<T>(
        &self,
        job: Option<&Job>,
        rename: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _renaming = lock(&self.rename_lock);
        if job.is_some_and(Job::is_cancelled) { Err(Error::Cancelled) } else { rename() }
    }

    pub(crate) fn lock_snapshot(&self, config: &Config) -> Result<(), Error> {
        self.lock_name(&self.snapshot_lock, &config.dir, &config.disk.dbfilename)
    }

    pub(crate) fn lock_aof(&self, config: &Config) -> Result<(), Error> {
        let name = config.disk.appenddirname.join(&config.disk.appendfilename);
        self.lock_name(&self.aof_lock, &config.dir, &name)
    }

    fn lock_name(&self, held: &Mutex<FileLock>, dir: &Path, name: &Path) -> Result<(), Error> {
        let (mut held, path) = (lock(held), dir.join(name));
        if held.as_ref().is_none_or(|(held_path, _)| *held_path != path) {
            let lock_name = self.disk.lock_name(dir, name).map_err(Error::io("open", dir))?;
            *held = Some((path.clone(), lock_name.ok_or(Error::InUse(path))?));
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
