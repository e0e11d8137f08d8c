//! Writing the snapshot file: a draft, a sync, a rename, and a sync of the directory.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rondo_engine::Context;
use rondo_engine::config::Config;
use rondo_rdb::{Finished, Version};

use crate::disk::{Disk, Draft};
use crate::keeper::changes;
use crate::state::{Job, JobKind, SaveTime};
use crate::{Error, Keeper};

impl Keeper {
    /// Saves on the calling core. A background save is older, so it is cancelled.
    pub(crate) fn save_now(&self, cx: &Context) -> Result<(), Error> {
        // Stopping cuts a busy script short, and its half must not be saved.
        if cx.server.is_stopping() {
            return Err(Error::Cancelled);
        }
        self.cancel(JobKind::Save);
        let outcome = self.write_snapshot(cx.config(), None, |draft| cx.write_snapshot(draft));
        outcome.inspect_err(|error| log::warn!("{error}"))?;
        let mut state = self.state();
        (state.saved_changes, state.last_save) = (changes(cx), SaveTime::default());
        (state.saves.count, state.saves.failure_count) = (state.saves.count + 1, 0);
        Ok(())
    }

    /// Begins a background save at this position, unless another snapshot is in the way.
    pub(crate) fn start_save(&self, cx: &mut Context) -> bool {
        if self.state().job.is_some() {
            return false;
        }
        let Some(snapshot) = cx.start_snapshot() else { return false };
        let job = self.begin_job(JobKind::Save, cx);
        job.progress.get_or_init(|| snapshot.progress());
        log::info!("Background saving started");
        let (config, changes) = (Arc::clone(&cx.settings().config), changes(cx));
        self.on_storage_thread(move |keeper| {
            let outcome = keeper.write_snapshot(&config, Some(&job), |draft| {
                snapshot.write_to(draft, Version::BASE)
            });
            keeper.in_sequence(move |keeper, cx| {
                if outcome.is_ok() && !job.is_cancelled() {
                    let mut state = keeper.state();
                    (state.saved_changes, state.last_save) = (changes, SaveTime::default());
                }
                keeper.end_job(&job, outcome, cx);
            });
        });
        true
    }

    fn write_snapshot(
        &self,
        config: &Config,
        job: Option<&Job>,
        write: impl FnOnce(&mut Draft) -> io::Result<Finished<&mut Draft>>,
    ) -> Result<(), Error> {
        self.claim_snapshot(config)?;
        let mut draft = Draft::create(&self.disk, draft_path(config, job.is_some()))?;
        draft.syncs_in_steps = config.disk.syncs_snapshot_in_steps;
        draft.fill(write)?;
        self.name_files(job, || draft.rename(&snapshot_path(config)))?;
        self.disk.sync_parent(&draft.path)?;
        log::info!("DB saved on disk");
        Ok(())
    }
}

pub fn snapshot_path(config: &Config) -> PathBuf {
    config.dir.join(&config.disk.dbfilename)
}

/// The names are fixed, so that crashes leave no more than these two.
fn draft_path(config: &Config, is_background: bool) -> PathBuf {
    let prefix = if is_background { "temp-bgsave-" } else { "temp-save-" };
    config.dir.join(OsString::from_iter([prefix.as_ref(), config.disk.dbfilename.as_os_str()]))
}

pub fn discard_drafts(disk: &(dyn Disk + 'static), config: &Config) {
    disk.discard(&draft_path(config, true));
    disk.discard(&draft_path(config, false));
}
