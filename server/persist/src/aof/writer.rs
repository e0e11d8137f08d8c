//! Writes the append-only file: the journal queues records, the append thread writes them, and the
//! sync thread syncs them. Nobody holds the state's lock while the disk works.
//!
//! During a rewrite every record goes to two files: the one that the manifest names, and the one
//! that will follow the new base. So the manifest changes once, in one step, and never names a
//! file after one whose end a loss of power could tear.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use rondo_config::Fsync;
use rondo_engine::Server;
use rondo_engine::journal::{Commit, Sink};
use rondo_model::command::OutgoingNames;
use rondo_resp::Output;

use super::incr_file::IncrFile;
use super::offset_mark::OffsetMark;
use crate::disk::File;
use crate::lock;

const SYNC_PERIOD: Duration = Duration::from_secs(1);
/// Under `everysec`, writes wait while an older one than this is unsynced.
const UNSYNCED_AGE_MAX: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(250);
/// A replica cannot refuse its master's writes, so it would keep them without end.
const UNWRITTEN_MAX_BYTES: usize = 16 << 20;

/// Nothing wakes the threads when the server stops, so they have to look now and then.
const WAIT_MAX: Duration = Duration::from_secs(1);

struct QueuedRecords {
    records: Output,
    /// The file of the rewrite that had begun before these records.
    next_file: Option<Arc<dyn File>>,
}

/// The file that a rewrite will put in the manifest.
struct NextIncrFile {
    incr: IncrFile,
    /// The manifest may name it at any moment, so it is synced with the current file.
    is_synced: bool,
    error: Option<io::Error>,
}

#[derive(Default)]
struct State {
    current: Option<IncrFile>,
    next: Option<NextIncrFile>,
    queue: VecDeque<QueuedRecords>,
    /// All rounds before this one are written or queued.
    queued_frontier: u64,
    /// The records that could not be written to the current file, and why.
    unwritten: Output,
    write_error: Option<Arc<str>>,
    /// More records were unwritten than can be kept. They are lost, so nothing more may follow in
    /// this file.
    has_gap: bool,
    /// After a failed sync the file may have lost bytes, so only a rewrite clears this.
    sync_error: Option<Arc<str>>,
    appended_bytes: u64,
    /// The bytes that have left the queue, and the file has taken or refused.
    written_bytes: u64,
    synced_bytes: u64,
    /// All rounds before this one are written.
    frontier: u64,
    /// When the oldest byte was appended that no sync covers yet, and the same for the bytes of the
    /// running sync.
    dirty_since: Option<Instant>,
    syncing_since: Option<Instant>,
    is_sync_wanted: bool,
    is_close_wanted: bool,
    /// Since when writes wait for a sync under `everysec`.
    late_since: Option<Instant>,
    late_sync_count: u64,
    fsync: Option<Fsync>,
    /// The last timestamp written to the file. It is `None` unless `aof-timestamp-enabled` is on.
    stamp_s: Option<u64>,
    /// The last mark that all files have, and `appended_bytes` at its end.
    last_mark: Option<(OffsetMark, u64)>,
}

impl State {
    fn fault(&self) -> Option<&Arc<str>> {
        self.write_error.as_ref().or(self.sync_error.as_ref())
    }

    /// Why what is appended now cannot be acknowledged. Once the manifest may name the next file,
    /// its faults count too.
    fn failure(&self) -> Option<Arc<str>> {
        let next = self.next.as_ref().filter(|next| next.is_synced && self.current.is_some());
        let next_error = next.and_then(|next| next.error.as_ref());
        self.fault().cloned().or_else(|| next_error.map(|error| error.to_string().into()))
    }

    /// Whether replies have to wait for a sync.
    fn verdict(&self) -> Commit {
        match (self.fsync, self.syncing_since.or(self.dirty_since)) {
            (Some(Fsync::Always), Some(_)) => Commit::Pending,
            (Some(Fsync::EverySecond), Some(since)) if since.elapsed() > UNSYNCED_AGE_MAX => {
                Commit::Failing
            }
            _ => Commit::Done,
        }
    }

    /// How long the sync thread may sleep.
    fn wait_time(&self) -> Duration {
        match (self.fault(), self.dirty_since) {
            (Some(_), _) => RETRY_PERIOD,
            (None, Some(_)) if self.is_sync_wanted => Duration::ZERO,
            (None, Some(since)) if self.fsync == Some(Fsync::EverySecond) => {
                SYNC_PERIOD.saturating_sub(since.elapsed())
            }
            _ => Duration::MAX,
        }
    }

    fn enqueue(&mut self, records: Output) {
        self.appended_bytes += records.len() as u64;
        let next_file = self.next.as_ref().map(|next| Arc::clone(&next.incr.file));
        self.queue.push_back(QueuedRecords { records, next_file });
    }

    fn keep_refused(&mut self, records: &Output) {
        if self.has_gap {
            return;
        }
        if self.unwritten.len() + records.len() <= UNWRITTEN_MAX_BYTES {
            self.unwritten.push_all(records);
        } else {
            log::warn!("The AOF file has refused too much to keep, so it has to be rewritten");
            (self.unwritten, self.has_gap) = (Output::default(), true);
        }
    }

    /// Appends the mark, unless a reader can work it out from the last one.
    fn mark(&mut self, mark: OffsetMark) {
        if self.last_mark.map(|(last, end)| last.after(self.appended_bytes - end)) != Some(mark) {
            let mut line = Output::default();
            line.push(mark.line().as_bytes());
            self.enqueue(line);
            self.last_mark = Some((mark, self.appended_bytes));
        }
    }

    /// A line with the time, if that has changed.
    fn stamp(&mut self) -> Option<Output> {
        let stamp_s = self.stamp_s.as_mut()?;
        let now_s = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        (std::mem::replace(stamp_s, now_s) != now_s).then(|| {
            let mut line = Output::default();
            line.push(format!("#TS:{now_s}\r\n").as_bytes());
            line
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub size_bytes: u64,
    pub appended_bytes: u64,
    pub unwritten_bytes: usize,
    pub is_syncing: bool,
    pub late_sync_count: u64,
    pub fault: Option<Arc<str>>,
    pub needs_rewrite: bool,
}

#[derive(Default)]
pub struct AofWriter {
    state: Mutex<State>,
    /// Whoever writes to the files, or replaces the current one, takes this before the state.
    write_lock: Mutex<()>,
    has_records: Condvar,
    has_work: Condvar,
}

impl AofWriter {
    pub fn configure(&self, fsync: Fsync, writes_timestamps: bool) {
        let mut state = self.state();
        // Replies may be waiting for a sync that the new setting would never make.
        if state.fsync.replace(fsync) != Some(fsync) {
            self.want_sync(&mut state);
        }
        state.stamp_s = writes_timestamps.then(|| state.stamp_s.unwrap_or(0));
        self.has_work.notify_one();
    }

    pub fn status(&self) -> Status {
        let state = self.state();
        Status {
            size_bytes: state.current.as_ref().map_or(0, |current| current.size_bytes),
            appended_bytes: state.appended_bytes,
            unwritten_bytes: state.unwritten.len()
                + (state.appended_bytes - state.written_bytes) as usize,
            is_syncing: state.syncing_since.is_some(),
            late_sync_count: state.late_sync_count,
            fault: state.fault().cloned(),
            needs_rewrite: state.sync_error.is_some() || state.has_gap,
        }
    }

    /// Whether the first `appended_bytes` are on disk. If they are not, it asks for a sync.
    pub fn is_synced(&self, appended_bytes: u64) -> bool {
        let mut state = self.state();
        let is_synced = state.current.is_some() && state.synced_bytes >= appended_bytes;
        if !is_synced {
            self.want_sync(&mut state);
        }
        is_synced
    }

    /// Appends to a file that the manifest names, and that is synced.
    pub fn open(&self, incr: IncrFile) {
        self.state().current = Some(incr);
    }

    pub fn mark(&self, mark: OffsetMark) {
        self.state().mark(mark);
    }

    /// Writes and syncs what is left, on the calling thread, and lets go of the files.
    pub fn close(&self, server: &Server) -> io::Result<()> {
        let writing = self.flush(server);
        self.retry(&writing);
        let mut state = self.state();
        let fault = state.fault().map(|fault| io::Error::other(fault.to_string()));
        let current = state.current.take();
        (state.next, state.write_error, state.sync_error, state.dirty_since) = Default::default();
        (state.unwritten, state.has_gap) = Default::default();
        state.synced_bytes = state.appended_bytes;
        drop(state);
        current.map_or(Ok(()), |current| current.file.sync()).and(fault.map_or(Ok(()), Err))
    }

    /// From here on, records also go to `file`.
    pub fn begin_next_file(&self, file: Arc<dyn File>) {
        let (incr, mut state) = (IncrFile { file, size_bytes: 0 }, self.state());
        state.next = Some(NextIncrFile { incr, is_synced: false, error: None });
        state.stamp_s = state.stamp_s.map(|_| 0);
        state.last_mark = None;
    }

    /// Makes the next file as durable as the current file, now and until it replaces that.
    pub fn sync_next_file(&self, server: &Server) -> io::Result<()> {
        // From now on no write to that file is missed by the sync that it is owed.
        let writing = self.flush(server);
        let file = self.state().next.as_mut().map(|next| {
            next.is_synced = true;
            Arc::clone(&next.incr.file)
        });
        drop(writing);
        file.map_or(Ok(()), |file| file.sync())?;
        let state = self.state();
        let error = state.next.as_ref().and_then(|next| next.error.as_ref());
        error.map_or(Ok(()), |error| Err(io::Error::other(error.to_string())))
    }

    /// Call this once the manifest names the next file. An `error` means that the new manifest may
    /// not survive a loss of power, which counts as a failed sync.
    pub fn switch_to_next_file(&self, error: Option<&dyn ToString>) {
        let writing = lock(&self.write_lock);
        let mut state = self.state();
        let Some(next) = state.next.take() else { return };
        let error = error.map(ToString::to_string).or(next.error.map(|error| error.to_string()));
        let old = state.current.replace(next.incr);
        (state.unwritten, state.write_error, state.has_gap) = Default::default();
        state.sync_error = error.map(Into::into);
        state.dirty_since = Some(Instant::now());
        self.want_sync(&mut state);
        drop((state, writing, old));
    }

    pub fn drop_next_file(&self) {
        let next = self.state().next.take();
        drop(next);
    }

    /// Tells the append thread that no more records come.
    pub fn want_close(&self) {
        self.state().is_close_wanted = true;
        self.has_records.notify_one();
    }

    /// Writes what is queued, until the server stops. It calls `close` when that is wanted.
    pub fn write_queued(&self, server: &Server, close: impl Fn()) {
        while !server.is_stopping() {
            let is_idle = |state: &mut State| state.queue.is_empty() && !state.is_close_wanted;
            let waited = self.has_records.wait_timeout_while(self.state(), WAIT_MAX, is_idle);
            if !waited.expect("a panic ends the process").1.timed_out() {
                drop(self.flush(server));
            }
            if std::mem::take(&mut self.state().is_close_wanted) {
                close();
            }
        }
    }

    /// Writes what is queued on the calling thread, and lets the replies go that waited for that.
    pub fn flush(&self, server: &Server) -> MutexGuard<'_, ()> {
        let writing = lock(&self.write_lock);
        let mut state = self.state();
        let (count, frontier) = (state.queue.len(), state.queued_frontier);
        for _ in 0..count {
            let Some(queued) = state.queue.pop_front() else { break };
            state = self.write(state, queued, server);
        }
        let is_all = state.queue.is_empty();
        state.frontier = state.frontier.max(if is_all { state.queued_frontier } else { frontier });
        let (frontier, commit) = (state.frontier, self.commit(&mut state, server));
        drop(state);
        server.release_replies(frontier, commit);
        writing
    }

    fn write<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        QueuedRecords { records, next_file }: QueuedRecords,
        server: &Server,
    ) -> MutexGuard<'a, State> {
        let is_wanted = |next: &&mut NextIncrFile| {
            next.error.is_none() && next_file.as_ref().is_some_and(|file| next.incr.is(file))
        };
        let next = state.next.as_mut().filter(is_wanted).map(|next| next.incr.clone());
        let current = state.current.clone().filter(|_| state.write_error.is_none());
        let event = match (state.syncing_since, &state.next) {
            (Some(_), _) => "aof-write-pending-fsync",
            (None, Some(_)) => "aof-write-active-child",
            (None, None) => "aof-write-alone",
        };
        drop(state);
        let started = Instant::now();
        let [next, current] = [next, current].map(|incr| Some(incr?.append(&records)));
        note_write_latency(server, event, started.elapsed());

        let mut state = self.state();
        let had_fault = state.fault().is_some();
        state.written_bytes += records.len() as u64;
        match (state.next.as_mut().filter(is_wanted), next) {
            (Some(next), Some(Ok(incr))) => next.incr = incr,
            (Some(next), Some(Err(error))) => next.error = Some(error),
            _ => {}
        }
        match current {
            Some(Ok(incr)) => state.current = Some(incr),
            Some(Err(error)) => {
                log::warn!("Error writing to the AOF file: {error}");
                state.write_error = Some(error.to_string().into());
            }
            None => {}
        }
        if state.write_error.is_some() {
            state.keep_refused(&records);
        }
        let was_clean = state.current.is_some() && state.dirty_since.is_none();
        if was_clean {
            state.dirty_since = Some(started);
        }
        // Under `always` the commit wakes the sync thread, when it knows the frontier.
        if was_clean && (state.fsync == Some(Fsync::EverySecond) || state.is_sync_wanted)
            || state.fault().is_some() != had_fault
        {
            self.has_work.notify_one();
        }
        state
    }

    /// Whether the replies to what is written may leave.
    fn commit(&self, state: &mut State, server: &Server) -> Commit {
        if state.failure().is_some() {
            // These writes have taken effect, so they get their real replies. Under `always` that
            // waits until they are on disk, and otherwise only until later writes are refused.
            let may_answer = state.fsync != Some(Fsync::Always) && server.has_write_fault();
            return if may_answer { Commit::Done } else { Commit::Failing };
        }
        let verdict = state.verdict();
        match verdict {
            Commit::Pending => self.want_sync(state),
            Commit::Failing if state.late_since.is_none() => {
                state.late_since = Some(Instant::now());
                state.late_sync_count += 1;
            }
            Commit::Failing | Commit::Done => {}
        }
        verdict
    }

    /// Offers the file again what it has refused.
    fn retry(&self, _writing: &MutexGuard<()>) {
        let state = self.state();
        let is_due = state.write_error.is_some() && !state.has_gap;
        let Some(current) = state.current.clone().filter(|_| is_due) else { return };
        let unwritten = state.unwritten.clone();
        drop(state);
        let Ok(current) = current.append(&unwritten) else { return };
        log::warn!("AOF write error looks solved, the server can write again");
        let mut state = self.state();
        (state.current, state.unwritten, state.write_error) =
            (Some(current), Output::default(), None);
        // Replies may be waiting, and a sync is what releases them.
        (state.dirty_since, state.is_sync_wanted) = (Some(Instant::now()), true);
    }

    /// Syncs and retries until the server stops. `on_fault_change` tells when either has begun to
    /// fail, or no longer does.
    pub fn work(&self, server: &Server, on_fault_change: impl Fn()) {
        let mut had_fault = false;
        while !server.is_stopping() {
            let state = self.state();
            if std::mem::replace(&mut had_fault, state.fault().is_some()) != had_fault {
                on_fault_change();
            }
            let wait_time = state.wait_time().min(WAIT_MAX);
            if wait_time.is_zero() {
                self.sync(state, server);
                server.review_waits();
                continue;
            }
            let waited = self.has_work.wait_timeout(state, wait_time);
            let has_refused = waited.expect("a panic ends the process").0.write_error.is_some();
            if has_refused {
                self.retry(&lock(&self.write_lock));
            }
        }
    }

    /// One sync covers all that was appended before it, from however many rounds.
    fn sync(&self, mut state: MutexGuard<State>, server: &Server) {
        (state.syncing_since, state.is_sync_wanted) = (state.dirty_since.take(), false);
        let (written_bytes, frontier, started) =
            (state.written_bytes, state.frontier, Instant::now());
        let next = state.next.as_ref().filter(|next| next.is_synced).map(|next| &next.incr);
        let files = Vec::from_iter(state.current.iter().chain(next).map(|at| Arc::clone(&at.file)));
        drop(state);
        let failures = Vec::from_iter(files.iter().filter_map(|at| Some((at, at.sync().err()?))));

        let mut state = self.state();
        state.syncing_since = None;
        if state.fsync == Some(Fsync::Always) {
            server.note_latency("aof-fsync-always", started.elapsed());
        }
        if let Some(late_since) = state.late_since.take() {
            note_write_latency(server, "aof-write-pending-fsync", late_since.elapsed());
        }
        for (file, error) in failures {
            log::warn!("Error syncing the AOF file: {error}");
            if state.current.as_ref().is_some_and(|current| current.is(file)) {
                state.sync_error = Some(error.to_string().into());
            } else if let Some(next) = state.next.as_mut().filter(|next| next.incr.is(file)) {
                next.error = Some(error);
            }
        }
        if state.failure().is_some() {
            state.dirty_since = Some(Instant::now());
        } else {
            state.synced_bytes = state.synced_bytes.max(written_bytes);
            let is_all = state.verdict() == Commit::Done;
            server.release_replies(if is_all { state.frontier } else { frontier }, Commit::Done);
        }
    }

    fn want_sync(&self, state: &mut State) {
        let has_unsynced =
            state.dirty_since.is_some() || state.written_bytes < state.appended_bytes;
        if has_unsynced && !std::mem::replace(&mut state.is_sync_wanted, true) {
            self.has_work.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// As in Redis, a write that has waited counts under its circumstances, and under `aof-write`.
fn note_write_latency(server: &Server, event: &'static str, elapsed: Duration) {
    [event, "aof-write"].into_iter().for_each(|event| server.note_latency(event, elapsed));
}

/// Takes the journal's records, and appends them to the file.
pub struct AofSink {
    pub spelling: OutgoingNames,
    pub aof: Arc<AofWriter>,
    pub server: Arc<Server>,
    /// Records have come since the last commit.
    pub has_new_records: bool,
}

impl Sink for AofSink {
    fn append(&mut self, records: &mut Output) {
        self.spelling.apply(records);
        self.has_new_records = true;
        let mut state = self.aof.state();
        if let Some(line) = state.stamp() {
            state.enqueue(line);
        }
        state.enqueue(std::mem::take(records));
    }

    fn commit(&mut self, frontier: u64) -> Commit {
        let (aof, server) = (&*self.aof, &*self.server);
        // Only at a commit do the file and the replicas' stream stand at the same position.
        let mark = std::mem::take(&mut self.has_new_records).then(|| OffsetMark::of(server));
        let mut state = aof.state();
        mark.flatten().into_iter().for_each(|mark| state.mark(mark));
        debug_assert!(frontier >= state.queued_frontier, "the frontier never goes back");
        state.queued_frontier = frontier;
        if state.written_bytes == state.appended_bytes {
            state.frontier = frontier;
            return aof.commit(&mut state, server);
        }
        drop(state);
        aof.has_records.notify_one();
        Commit::Pending
    }
}
