//! Making the append-only file anew: a snapshot as its base, and the stream from there on.
//!
//! The old files stay whole and in use until one rename of the manifest replaces them.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use rondo_config::Config;
use rondo_engine::AllShards;
use rondo_engine::snapshot::Snapshot;
use rondo_model::Targets;
use rondo_model::command::OutgoingNames;

use crate::aof::{AofLayout, AofSink, Manifest};
use crate::disk::{File, TempFile};
use crate::persistence::TICK;
use crate::state::{AofState, Job, JobKind};
use crate::{Error, Persistence};

impl Persistence {
    /// Hands a rewrite to the storage thread, unless that has a job.
    pub(crate) fn start_rewrite(&self, cx: &mut AllShards) -> bool {
        if self.state().job.is_some() {
            return false;
        }
        let job = self.begin_job(JobKind::Rewrite, cx);
        log::info!("Background append only file rewriting started");
        let config = Arc::clone(&cx.settings().config);
        self.on_storage_thread(move |persistence| {
            let outcome = persistence.rewrite_files(&job, &config);
            persistence.in_sequence(move |persistence, cx| persistence.end_job(&job, outcome, cx));
        });
        true
    }

    /// Does one rewrite. It waits for the cores, so no core may call it. Without `appendonly` it
    /// writes only a base.
    pub(crate) fn rewrite_files(&self, job: &Arc<Job>, config: &Config) -> Result<(), Error> {
        self.lock_aof(config)?;
        let layout = AofLayout::of(config);
        self.create_aof_dir(&layout)?;
        let old = Manifest::read(&*self.disk, &layout.manifest())?.unwrap_or_default();
        let mut base = TempFile::create(&self.disk, layout.temp("base"))?;
        base.syncs_in_steps = config.disk.syncs_rewrite_in_steps;
        let appends = self.state().aof_state != AofState::Off;
        let increment = appends.then(|| TempFile::create(&self.disk, layout.temp("incr")));
        let mut increment = increment.transpose()?;

        let file = increment.as_ref().map(|temp| Arc::clone(&temp.file));
        let outcome = self.await_snapshot(job, file).and_then(|mut snapshot| {
            snapshot.head.aux.push(("aof-base", "1".to_owned()));
            base.fill_in_background(snapshot)?;
            self.aof
                .sync_next_file(self.server())
                .map_err(Error::io("write", &layout.temp("incr")))?;
            self.with_rename_lock(Some(job), || {
                self.switch(job, &layout, &old, base, increment.as_mut())
            })
        });
        self.aof.drop_next_file();
        outcome?;
        for obsolete in old.files().chain(&old.stats) {
            self.disk.discard(&layout.dir.join(&obsolete.name));
        }
        Ok(())
    }

    pub(crate) fn create_aof_dir(&self, layout: &AofLayout) -> Result<(), Error> {
        self.disk.create_dir(&layout.dir).map_err(Error::io("create", &layout.dir))?;
        self.disk.sync_parent(&layout.dir)
    }

    /// Begins a snapshot as soon as none runs and no file is being closed. The stream after it also
    /// goes to `file`.
    fn await_snapshot(
        &self,
        job: &Arc<Job>,
        file: Option<Arc<dyn File>>,
    ) -> Result<Snapshot, Error> {
        while !job.is_cancelled() && !self.server().is_stopping() {
            let (job, file) = (Arc::clone(job), file.clone());
            match self
                .ask(move |persistence, cx, answer| persistence.mark_base(cx, &job, file, answer))
            {
                Some(snapshot) => return Ok(snapshot),
                None => std::thread::sleep(TICK / 8),
            }
        }
        Err(Error::Cancelled)
    }

    fn mark_base(
        &self,
        cx: &mut AllShards,
        job: &Job,
        file: Option<Arc<dyn File>>,
        answer: Sender<Snapshot>,
    ) {
        let may_begin = !job.is_cancelled() && !self.state().is_aof_closing;
        let Some(snapshot) = may_begin.then(|| cx.start_snapshot()).flatten() else { return };
        job.progress.get_or_init(|| snapshot.progress());
        let Some(file) = file else { return drop(answer.send(snapshot)) };
        let aof = Arc::clone(&self.aof);
        self.feed_aof(cx);
        cx.mark_stream(move |_| {
            aof.begin_next_file(file);
            drop(answer.send(snapshot));
        });
    }

    /// Sends the stream to the log from here on, starting with its database.
    pub(crate) fn feed_aof(&self, cx: &mut AllShards) {
        if !cx.settings().effect_targets.contains(Targets::AOF) {
            cx.change_settings(|settings| settings.effect_targets |= Targets::AOF);
        }
        let spelling = OutgoingNames::of(&cx.config().renamed_commands);
        let sink = AofSink {
            spelling,
            aof: Arc::clone(&self.aof),
            server: Arc::clone(self.server()),
            has_new_records: false,
        };
        cx.mark_stream(|stream_targets| _ = stream_targets.aof.replace(Some(Box::new(sink))));
    }

    /// Gives the temporary files their names, and puts those in the manifest.
    fn switch(
        &self,
        job: &Job,
        layout: &AofLayout,
        old: &Manifest,
        mut base: TempFile,
        increment: Option<&mut TempFile>,
    ) -> Result<(), Error> {
        let (mut new, started) = (Manifest::default(), Instant::now());
        let publish = || {
            let entry = layout.unused_name(&*self.disk, "base.rdb", old.base_seq())?;
            base.rename(&layout.dir.join(&new.base.insert(entry).name))?;
            if let Some(increment) = increment {
                let entry = layout.unused_name(&*self.disk, "incr.aof", old.increment_seq())?;
                increment.rename(&layout.dir.join(&entry.name))?;
                new.increments.push(entry);
            }
            self.disk.sync_parent(&base.path)?;
            new.write(&self.disk, layout)
        };
        publish().inspect_err(|_| {
            new.files().for_each(|unused| self.disk.discard(&layout.dir.join(&unused.name)));
        })?;
        let synced = self.disk.sync_parent(&base.path);
        self.server().note_latency("aof-rename", started.elapsed());
        self.aof.switch_to_next_file(synced.as_ref().err().map(|error| error as _));

        let mut state = self.state();
        state.sealed_bytes = base.size_bytes;
        state.rewritten_bytes = base.size_bytes + self.aof.status().size_bytes;
        if !new.increments.is_empty() && !job.is_cancelled() {
            state.aof_state = AofState::On(layout.clone());
        }
        synced
    }
}
