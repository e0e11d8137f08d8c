//! Making the append-only file anew: a snapshot as its base, and the stream from there on.
//!
//! The old files stay whole and in use until one rename of the manifest replaces them.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use rondo_engine::Context;
use rondo_engine::command::Spelling;
use rondo_engine::config::Config;
use rondo_engine::effects::Targets;
use rondo_engine::journal::Outlets;
use rondo_engine::snapshot::Snapshot;
use rondo_rdb::Version;

use crate::aof::{Layout, LogSink, Manifest};
use crate::disk::{Draft, File};
use crate::keeper::TICK;
use crate::state::{Job, JobKind, LogPhase};
use crate::{Error, Keeper};

impl Keeper {
    /// Hands a rewrite to the storage thread, unless that has a job.
    pub(crate) fn start_rewrite(&self, cx: &mut Context) -> bool {
        if self.state().job.is_some() {
            return false;
        }
        let job = self.begin_job(JobKind::Rewrite, cx);
        log::info!("Background append only file rewriting started");
        let config = Arc::clone(&cx.settings().config);
        self.on_storage_thread(move |keeper| {
            let outcome = keeper.rewrite_files(&job, &config);
            keeper.in_sequence(move |keeper, cx| keeper.end_job(&job, outcome, cx));
        });
        true
    }

    /// Waits for the cores. Without `appendonly` it writes only a base.
    pub(crate) fn rewrite_files(&self, job: &Arc<Job>, config: &Config) -> Result<(), Error> {
        self.claim_log(config)?;
        let layout = Layout::of(config);
        self.create_log_dir(&layout)?;
        let old = Manifest::read(&*self.disk, &layout.manifest())?.unwrap_or_default();
        let mut base = Draft::create(&self.disk, layout.draft("base"))?;
        base.syncs_in_steps = config.disk.syncs_rewrite_in_steps;
        let appends = self.state().log_phase != LogPhase::Off;
        let increment = appends.then(|| Draft::create(&self.disk, layout.draft("incr")));
        let mut increment = increment.transpose()?;

        let file = increment.as_ref().map(|draft| Arc::clone(&draft.file));
        let outcome = self.await_snapshot(job, file).and_then(|mut snapshot| {
            snapshot.head.aux.push(("aof-base", "1".to_owned()));
            base.fill(|draft| snapshot.write_to(draft, Version::BASE))?;
            self.log.secure_successor().map_err(Error::io("write", &layout.draft("incr")))?;
            self.name_files(Some(job), || self.switch(job, &layout, &old, base, increment.as_mut()))
        });
        self.log.drop_successor();
        outcome?;
        for obsolete in old.parts().chain(&old.history) {
            self.disk.discard(&layout.dir.join(&obsolete.name));
        }
        Ok(())
    }

    pub(crate) fn create_log_dir(&self, layout: &Layout) -> Result<(), Error> {
        self.disk.create_dir(&layout.dir).map_err(Error::io("create", &layout.dir))?;
        self.disk.sync_parent(&layout.dir)
    }

    /// Begins a snapshot as soon as none runs. The stream after it also goes to `file`.
    fn await_snapshot(
        &self,
        job: &Arc<Job>,
        file: Option<Arc<dyn File>>,
    ) -> Result<Snapshot, Error> {
        while !job.is_cancelled() && !self.server().is_stopping() {
            let (job, file) = (Arc::clone(job), file.clone());
            match self.ask(move |keeper, cx, answer| keeper.mark_base(cx, &job, file, answer)) {
                Some(snapshot) => return Ok(snapshot),
                None => std::thread::sleep(TICK / 8),
            }
        }
        Err(Error::Cancelled)
    }

    fn mark_base(
        &self,
        cx: &mut Context,
        job: &Job,
        file: Option<Arc<dyn File>>,
        answer: Sender<Snapshot>,
    ) {
        let Some(snapshot) = (!job.is_cancelled()).then(|| cx.start_snapshot()).flatten() else {
            return;
        };
        job.progress.get_or_init(|| snapshot.progress());
        let Some(file) = file else { return drop(answer.send(snapshot)) };
        let log = Arc::clone(&self.log);
        self.feed_log(cx);
        cx.mark_stream(move |_| {
            log.begin_successor(file);
            drop(answer.send(snapshot));
        });
    }

    /// Sends the stream to the log from here on, starting with its database.
    pub(crate) fn feed_log(&self, cx: &mut Context) {
        if !cx.settings().effect_targets.contains(Targets::AOF) {
            cx.change_settings(|settings| settings.effect_targets |= Targets::AOF);
        }
        let spelling = Spelling::of(&cx.config().renamed_commands);
        let sink =
            LogSink { spelling, log: Arc::clone(&self.log), server: Arc::clone(self.server()) };
        cx.mark_stream(|outlets| _ = outlets.aof.replace(Some(Box::new(sink))));
    }

    pub(crate) fn close_log(&self, cx: &mut Context) {
        cx.change_settings(|settings| settings.effect_targets -= Targets::AOF);
        let log = Arc::clone(&self.log);
        cx.mark_stream(move |outlets: &mut Outlets| {
            outlets.aof.replace(None);
            if let Err(error) = log.close() {
                log::warn!("The append-only file may lack its last writes: {error}");
            }
        });
    }

    /// Gives the drafts their names, and puts those in the manifest.
    fn switch(
        &self,
        job: &Job,
        layout: &Layout,
        old: &Manifest,
        mut base: Draft,
        increment: Option<&mut Draft>,
    ) -> Result<(), Error> {
        let mut new = Manifest::default();
        let publish = || {
            let named = layout.unused_name(&*self.disk, "base.rdb", old.base_seq())?;
            base.rename(&layout.dir.join(&new.base.insert(named).name))?;
            if let Some(increment) = increment {
                let named = layout.unused_name(&*self.disk, "incr.aof", old.increment_seq())?;
                increment.rename(&layout.dir.join(&named.name))?;
                new.increments.push(named);
            }
            self.disk.sync_parent(&base.path)?;
            new.write(&self.disk, layout)
        };
        publish().inspect_err(|_| {
            new.parts().for_each(|unused| self.disk.discard(&layout.dir.join(&unused.name)));
        })?;
        let synced = self.disk.sync_parent(&base.path);
        self.log.promote_successor(synced.as_ref().err().map(|error| error as _));

        let mut state = self.state();
        state.sealed_bytes = base.size_bytes;
        state.rewritten_bytes = base.size_bytes + self.log.status().size_bytes;
        if !new.increments.is_empty() && !job.is_cancelled() {
            state.log_phase = LogPhase::On(layout.clone());
        }
        synced
    }
}
