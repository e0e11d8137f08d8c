//! Decides which background job is due, and whether writes are refused. Redis does this in
//! `serverCron`.
//!
//! These decisions run as tasks with all shards, so they see one state and act at one position.

use std::sync::Arc;
use std::time::Duration;

use rondo_config::{Config, Fsync};
use rondo_engine::{AllShards, Context};
use rondo_model::error::PersistenceError;

use crate::aof::AofLayout;
use crate::persistence::changes;
use crate::state::{AofState, Job, JobKind, State};
use crate::{Error, Persistence};

/// The longest waits before a failed job is tried again: one that writes depend on, and a rewrite
/// that only saves space.
const URGENT_WAIT_MAX: Duration = Duration::from_secs(5);
const IDLE_WAIT_MAX: Duration = Duration::from_secs(3600);

impl Persistence {
    /// Brings the jobs, the log and the admission of writes in line with the configuration.
    pub(crate) fn reconcile(&self, cx: &mut AllShards) {
        if cx.settings().is_loading || self.state().is_closed {
            return;
        }
        self.follow_appendonly(cx);
        let config = Arc::clone(&cx.settings().config);
        let (wants_rewrite, wants_save) = {
            let state = self.state();
            let change_count = changes(cx) - state.saved_changes;
            (self.wants_rewrite(&state, &config), wants_save(&state, &config, change_count))
        };
        // Neither a save nor a rewrite may begin in the middle of a transaction.
        if cx.is_nested() {
            self.request_reconcile();
        } else if !(wants_rewrite && self.start_rewrite(cx)) && wants_save {
            self.start_save(cx);
        }
        self.configure_aof(&config);
        self.admit_writes(cx);
    }

    pub(crate) fn request_reconcile(&self) {
        if !std::mem::replace(&mut self.state().is_reconcile_due, true) {
            self.in_sequence(|persistence, cx| {
                persistence.state().is_reconcile_due = false;
                persistence.reconcile(cx);
            });
        }
    }

    /// Whether [`Persistence::reconcile`] might start a job. Only the shards know how much has
    /// changed.
    pub(crate) fn may_have_work(&self) -> bool {
        let (state, config) = (self.state(), self.server().config());
        self.wants_rewrite(&state, &config) || wants_save(&state, &config, u64::MAX)
    }

    pub(crate) fn begin_job(&self, kind: JobKind, cx: &Context) -> Arc<Job> {
        debug_assert!(!cx.is_nested(), "a file must not hold half of a transaction");
        let (job, mut state) = (Job::new(kind), self.state());
        state.job = Some(Arc::clone(&job));
        let stats = state.stats(kind);
        (stats.count, stats.is_scheduled) = (stats.count + 1, false);
        drop(state);
        self.configure_aof(cx.config());
        job
    }

    pub(crate) fn end_job(&self, job: &Job, outcome: Result<(), Error>, cx: &mut AllShards) {
        let name = match job.kind {
            JobKind::Save => "Background saving",
            JobKind::Rewrite => "Background AOF rewrite",
        };
        match &outcome {
            _ if job.is_cancelled() => log::info!("{name} was cancelled"),
            Ok(()) => log::info!("{name} terminated with success"),
            Err(error) => log::warn!("{name} failed. {error}"),
        }
        let mut state = self.state();
        state.job = None;
        if !job.is_cancelled() {
            state.stats(job.kind).record(job, outcome.is_ok());
        }
        drop(state);
        self.reconcile(cx);
    }

    pub(crate) fn cancel(&self, kind: JobKind) {
        let job = self.state().job.clone();
        job.filter(|job| job.kind == kind).inspect(|job| job.cancel());
    }

    pub(crate) fn configure_aof(&self, config: &Config) {
        let skips_fsync = config.disk.skips_fsync_on_rewrite && self.state().job.is_some();
        let fsync = if skips_fsync { Fsync::No } else { config.disk.appendfsync };
        self.aof.configure(fsync, config.disk.writes_timestamps);
    }

    pub(crate) fn admit_writes(&self, cx: &mut AllShards) {
        let config = cx.config();
        let snapshots_fail = self.state().saves.failure_count > 0
            && config.disk.stops_writes_on_error
            && !config.save.is_empty();
        let aof_fault = self.aof.status().fault.filter(|_| config.appendonly);
        let fault = snapshots_fail.then_some(PersistenceError::SnapshotsFail);
        let fault = fault.or(aof_fault.map(PersistenceError::LogFails));
        if fault != cx.settings().write_fault {
            cx.change_settings(|settings| settings.write_fault = fault);
        }
    }

    fn follow_appendonly(&self, cx: &mut AllShards) {
        let is_wanted = cx.config().appendonly;
        if is_wanted == (self.state().aof_state != AofState::Off) {
            return;
        }
        // Within a transaction, closing would cut its record in two.
        if !is_wanted && cx.is_nested() {
            return;
        }
        self.cancel(JobKind::Rewrite);
        let mut state = self.state();
        state.rewrites.is_scheduled = is_wanted;
        state.aof_state = if is_wanted { AofState::Starting } else { AofState::Off };
        drop(state);
        if !is_wanted {
            self.close_aof(cx);
        }
    }

    fn wants_rewrite(&self, state: &State, config: &Config) -> bool {
        let status = self.aof.status();
        let (is_needed, has_grown) = match &state.aof_state {
            AofState::Off => (false, false),
            AofState::Starting => (true, false),
            AofState::On(layout) => (
                status.needs_rewrite || *layout != AofLayout::of(config),
                has_grown(state.sealed_bytes + status.size_bytes, state.rewritten_bytes, config),
            ),
        };
        state.rewrites.is_scheduled
            || is_needed && state.rewrites.may_try(URGENT_WAIT_MAX)
            || has_grown && state.rewrites.may_try(IDLE_WAIT_MAX)
    }
}

fn has_grown(size_bytes: u64, rewritten_bytes: u64, config: &Config) -> bool {
    let growth_percent = (size_bytes * 100 / rewritten_bytes.max(1)).saturating_sub(100);
    size_bytes > config.disk.rewrite_min_bytes as u64
        && (1..=growth_percent).contains(&config.disk.rewrite_percentage)
}

/// A failed save is tried again whatever the rules say, since writes wait for its success.
fn wants_save(state: &State, config: &Config, change_count: u64) -> bool {
    let age = state.last_save.instant.elapsed();
    let is_due = |&(seconds, changes): &(u64, u64)| {
        state.saves.failure_count > 0
            || age > Duration::from_secs(seconds) && change_count >= changes
    };
    state.saves.is_scheduled
        || config.save.iter().any(is_due) && state.saves.may_try(URGENT_WAIT_MAX)
}
