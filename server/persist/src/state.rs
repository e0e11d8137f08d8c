//! What persistence remembers about its jobs, its files and the last load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rondo_shard::snapshot::SnapshotProgress;

use crate::aof::AofLayout;
use crate::persistence::unix_time_s;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    Save,
    Rewrite,
}

/// Work for the storage thread, of which there is one piece at a time.
pub struct Job {
    pub kind: JobKind,
    pub started: Instant,
    /// Known once its snapshot has begun.
    pub progress: OnceLock<SnapshotProgress>,
    is_cancelled: AtomicBool,
}

impl Job {
    pub fn new(kind: JobKind) -> Arc<Job> {
        let (started, is_cancelled) = (Instant::now(), AtomicBool::new(false));
        Arc::new(Job { kind, started, progress: OnceLock::new(), is_cancelled })
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        self.progress.get().inspect(|progress| progress.cancel());
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }
}

/// How the jobs of one kind have gone.
#[derive(Default)]
pub struct JobStats {
    pub is_scheduled: bool,
    pub count: u64,
    /// Since the last success.
    pub failure_count: u32,
    pub last_end: Option<Instant>,
    pub last_duration: Option<Duration>,
    pub last_peak_bytes: u64,
}

impl JobStats {
    pub fn record(&mut self, job: &Job, has_succeeded: bool) {
        self.failure_count = if has_succeeded { 0 } else { self.failure_count.saturating_add(1) };
        (self.last_end, self.last_duration) = (Some(Instant::now()), Some(job.started.elapsed()));
        self.last_peak_bytes = job.progress.get().map_or(0, SnapshotProgress::peak_bytes);
    }

    /// After failures, the wait for the next try doubles from a second up to `most`.
    pub fn may_try(&self, most: Duration) -> bool {
        let Some(doublings) = self.failure_count.checked_sub(1) else { return true };
        let wait = Duration::from_secs(2u64.saturating_pow(doublings)).min(most);
        self.last_end.is_none_or(|end| end.elapsed() >= wait)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum AofState {
    #[default]
    Off,
    /// `appendonly` is on, but the first base has yet to be written.
    Starting,
    On(AofLayout),
}

pub struct LoadStatus {
    pub started: Instant,
    pub started_s: u64,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
}

/// When a snapshot was saved. The default is now.
pub struct SaveTime {
    pub unix_s: u64,
    /// The `save` rules use this, since the wall clock may jump.
    pub instant: Instant,
}

impl Default for SaveTime {
    fn default() -> Self {
        SaveTime { unix_s: unix_time_s(), instant: Instant::now() }
    }
}

#[derive(Default)]
pub struct State {
    pub job: Option<Arc<Job>>,
    pub saves: JobStats,
    pub rewrites: JobStats,
    pub last_save: SaveTime,
    /// The shards' count of changes at the last snapshot that was saved.
    pub saved_changes: u64,
    pub aof_state: AofState,
    /// The file that was last in use has yet to be written to its end and synced.
    pub is_aof_closing: bool,
    /// The bytes of the append-only file that are no longer appended to.
    pub sealed_bytes: u64,
    /// Its whole size after the last rewrite or load.
    pub rewritten_bytes: u64,
    pub load: Option<LoadStatus>,
    pub loaded_keys: u64,
    pub expired_keys: u64,
    pub is_reconcile_due: bool,
    pub is_closed: bool,
}

impl State {
    /// The job of this kind that runs and is still wanted.
    pub fn running(&self, kind: JobKind) -> Option<&Job> {
        self.job.as_deref().filter(|job| job.kind == kind && !job.is_cancelled())
    }

    pub fn stats(&mut self, kind: JobKind) -> &mut JobStats {
        match kind {
            JobKind::Save => &mut self.saves,
            JobKind::Rewrite => &mut self.rewrites,
        }
    }
}
