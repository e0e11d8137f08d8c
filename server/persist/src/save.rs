//! Writing the snapshot file: a temporary file, a sync, a rename, and a sync of the directory.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use rondo_config::Config;
use rondo_engine::AllShards;

use crate::disk::{Disk, TempFile};
use crate::persistence::changes;
use crate::state::{Job, JobKind, SaveTime};
use crate::{Error, Persistence};

impl Persistence {
    /// Saves on the calling core. A background save is older, so it is cancelled.
    pub(crate) fn save_now(&self, cx: &AllShards) -> Result<(), Error> {
        // Stopping cuts a busy script short, and its half must not be saved.
        if cx.server.is_stopping() {
            return Err(Error::Cancelled);
        }
        self.cancel(JobKind::Save);
        let outcome =
            self.write_snapshot(cx.config(), None, |temp| temp.fill(|it| cx.write_snapshot(it)));
        outcome.inspect_err(|error| log::warn!("{error}"))?;
        let mut state = self.state();
        (state.saved_changes, state.last_save) = (changes(cx), SaveTime::default());
        (state.saves.count, state.saves.failure_count) = (state.saves.count + 1, 0);
        Ok(())
    }

    /// Begins a background save at this position, unless another snapshot is in the way.
    pub(crate) fn start_save(&self, cx: &mut AllShards) -> bool {
        if self.state().job.is_some() {
            return false;
        }
        let Some(snapshot) = cx.start_snapshot() else { return false };
        let job = self.begin_job(JobKind::Save, cx);
        job.progress.get_or_init(|| snapshot.progress());
        log::info!("Background saving started");
        let (config, changes) = (Arc::clone(&cx.settings().config), changes(cx));
        self.on_storage_thread(move |persistence| {
            let outcome = persistence
                .write_snapshot(&config, Some(&job), |temp| temp.fill_in_background(snapshot));
            persistence.in_sequence(move |persistence, cx| {
                if outcome.is_ok() && !job.is_cancelled() {
                    let mut state = persistence.state();
                    (state.saved_changes, state.last_save) = (changes, SaveTime::default());
                }
                persistence.end_job(&job, outcome, cx);
            });
        });
        true
    }

    fn write_snapshot(
        &self,
        config: &Config,
        job: Option<&Job>,
        fill: impl FnOnce(&mut TempFile) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.lock_snapshot(config)?;
        let mut temp = TempFile::create(&self.disk, temp_path(config, job.is_some()))?;
        temp.syncs_in_steps = config.disk.syncs_snapshot_in_steps;
        fill(&mut temp)?;
        self.with_rename_lock(job, || temp.rename(&snapshot_path(config)))?;
        self.disk.sync_parent(&temp.path)?;
        log::info!("DB saved on disk");
        Ok(())
    }
}

pub fn snapshot_path(config: &Config) -> PathBuf {
    config.dir.join(&config.disk.dbfilename)
}

/// The names are fixed, so that repeated crashes leave at most two temporary files.
fn temp_path(config: &Config, is_background: bool) -> PathBuf {
    let prefix = if is_background { "temp-bgsave-" } else { "temp-save-" };
    config.dir.join(OsString::from_iter([prefix.as_ref(), config.disk.dbfilename.as_os_str()]))
}

pub fn remove_temp_files(disk: &(dyn Disk + 'static), config: &Config) {
    disk.discard(&temp_path(config, true));
    disk.discard(&temp_path(config, false));
}
