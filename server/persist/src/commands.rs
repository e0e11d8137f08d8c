//! What persistence does for the engine's commands.

use std::sync::Arc;

use rondo_config::ShutdownOptions;
use rondo_engine::services::storage::{Reload, Start, Storage};
use rondo_engine::{AllShards, Context};
use rondo_loading::LoadOptions;
use rondo_model::Result;
use rondo_model::error::PersistenceError;

use crate::Persistence;
use crate::persistence::changes;
use crate::state::{AofState, JobKind};

impl Storage for Persistence {
    fn save(&self, cx: &mut AllShards) -> Result<()> {
        self.refuse_second_save()?;
        self.save_now(cx).map_err(PersistenceError::failed)?;
        self.admit_writes(cx);
        Ok(())
    }

    fn save_in_background(&self, cx: &mut AllShards, may_schedule: bool) -> Result<Start> {
        self.refuse_second_save()?;
        if !cx.is_nested() && self.start_save(cx) {
            return Ok(Start::Started);
        }
        if self.state().running(JobKind::Rewrite).is_some() && !may_schedule && !cx.is_nested() {
            return Err(PersistenceError::OtherSnapshotInProgress.into());
        }
        Ok(self.schedule(JobKind::Save))
    }

    fn last_save_time_s(&self) -> u64 {
        self.state().last_save.unix_s
    }

    fn rewrite(&self, cx: &mut AllShards) -> Result<Start> {
        if self.state().running(JobKind::Rewrite).is_some() {
            return Err(PersistenceError::RewriteInProgress.into());
        }
        let has_started = !cx.is_nested() && self.start_rewrite(cx);
        Ok(if has_started { Start::Started } else { self.schedule(JobKind::Rewrite) })
    }

    fn appended_bytes(&self) -> u64 {
        self.aof.status().appended_bytes
    }

    fn unwritten_bytes(&self) -> usize {
        self.aof.status().unwritten_bytes
    }

    fn is_synced(&self, appended_bytes: u64) -> bool {
        let is_closing = self.state().is_aof_closing;
        !is_closing && self.aof.is_synced(appended_bytes)
    }

    fn reload_snapshot(&self, cx: &mut AllShards, steps: Reload) -> Result<()> {
        if steps.saves {
            self.save_now(cx).map_err(PersistenceError::failed)?;
        }
        let config = Arc::clone(&cx.settings().config);
        // While the AOF or a replica is fed, expired keys are loaded too, so that their deletion
        // reaches it.
        let keeps_expired = !cx.settings().effect_targets.is_empty();
        let options = LoadOptions { keeps_expired, merges: steps.merges, skips_keys: false };
        let loaded =
            cx.reloading(steps.flushes, |cx| self.load_snapshot_file(&config, options, cx));
        self.state().saved_changes = changes(cx);
        // The append-only file knows nothing of what has just been loaded.
        if !steps.saves && config.appendonly {
            self.schedule(JobKind::Rewrite);
        }
        loaded
            .inspect_err(|error| log::warn!("{error}"))
            .or(Err(PersistenceError::ReloadSnapshot))?;
        log::info!("DB reloaded by DEBUG RELOAD");
        Ok(())
    }

    fn reload_log(&self, cx: &mut AllShards) -> Result<()> {
        if cx.is_nested() || self.state().aof_state == AofState::Starting {
            log::warn!("The append-only file lacks the latest writes, so it is not loaded");
            return Err(PersistenceError::ReloadLog.into());
        }
        let config = Arc::clone(&cx.settings().config);
        cx.drain_journal();
        drop(self.aof.flush(cx.server));
        let loaded = self.with_rename_lock(None, || self.reload_aof_files(&config, cx));
        self.state().saved_changes = changes(cx);
        loaded.inspect_err(|error| log::warn!("{error}")).or(Err(PersistenceError::ReloadLog))?;
        log::info!("Append Only File loaded by DEBUG LOADAOF");
        Ok(())
    }

    fn follow_flush(&self, cx: &mut AllShards) {
        if cx.settings().is_loading {
            return;
        }
        self.cancel(JobKind::Save);
        if cx.config().save.is_empty() {
            return;
        }
        // A file must not hold half of a transaction.
        if cx.is_nested() || self.save_now(cx).is_err() {
            self.schedule(JobKind::Save);
        }
    }

    fn prepare_to_replace(&self, cx: &mut AllShards) {
        self.cancel(JobKind::Save);
        self.cancel(JobKind::Rewrite);
        let mut state = self.state();
        state.saves.is_scheduled |= !cx.config().save.is_empty();
        let was_logging = std::mem::take(&mut state.aof_state) != AofState::Off;
        drop(state);
        if was_logging {
            self.close_aof(cx);
        }
    }

    fn follow_config(&self, cx: &mut AllShards) {
        self.reconcile(cx);
    }

    fn prepare_to_stop(&self, cx: &mut AllShards, options: ShutdownOptions) -> Result<()> {
        let is_forced = options.contains(ShutdownOptions::FORCE);
        if cx.settings().is_loading {
            return Ok(());
        }
        if self.state().aof_state == AofState::Starting && !is_forced {
            log::warn!("Writing initial AOF, can't exit");
            return Err(PersistenceError::Shutdown.into());
        }
        if options.saves(cx.config()) {
            log::info!("Saving the final RDB snapshot before exiting");
            if self.save_now(cx).is_err() && !is_forced {
                log::warn!("Error trying to save the DB, can't exit");
                return Err(PersistenceError::Shutdown.into());
            }
        }
        self.state().is_closed = true;
        Ok(())
    }

    fn report(&self, cx: &Context, changes: u64) -> Vec<(&'static str, String)> {
        self.fields(cx, changes)
    }

    fn reset_stats(&self) {
        let mut state = self.state();
        (state.saves.count, state.rewrites.count) = (0, 0);
    }
}

impl Persistence {
    fn refuse_second_save(&self) -> Result<()> {
        match self.state().running(JobKind::Save) {
            Some(_) => Err(PersistenceError::SaveInProgress.into()),
            None => Ok(()),
        }
    }

    fn schedule(&self, kind: JobKind) -> Start {
        self.state().stats(kind).is_scheduled = true;
        self.request_reconcile();
        Start::Scheduled
    }
}
