//! Reading the files: the append-only file if it is on and there, and else the snapshot.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rondo_engine::Context;
use rondo_engine::config::Config;
use rondo_engine::loading::{LoadOptions, Loaded, Naming, Runner, StreamReader, load_snapshot};

use crate::aof::{Layout, Manifest, Named, Part, Segment, Tail};
use crate::disk::Draft;
use crate::keeper::{changes, unix_time_s};
use crate::save::snapshot_path;
use crate::state::{Job, JobKind, LoadStatus, LogPhase};
use crate::{Error, Keeper};

const REPORT_PERIOD: Duration = Duration::from_secs(2);

type Facts = Vec<(Vec<u8>, Vec<u8>)>;

impl Keeper {
    /// Whether the server has to start with `Settings::is_loading`, and [`Keeper::load`] to run.
    pub fn needs_load(&self, config: &Config) -> Result<bool, Error> {
        Ok(config.appendonly || self.disk.has(&snapshot_path(config))?)
    }

    /// Fills a server whose cores run, and opens it to clients. Stopping the server ends this.
    pub fn load(&self) -> Result<(), Error> {
        let (config, started) = (self.server().config(), Instant::now());
        let outcome = self.load_files(&config);
        if self.server().is_stopping() {
            return Ok(());
        }
        let facts = outcome?;
        log::info!("DB loaded from disk: {:.3} seconds", started.elapsed().as_secs_f64());
        self.ask(move |keeper, cx, answer| {
            keeper.state().saved_changes = changes(cx);
            cx.change_settings(|settings| settings.is_loading = false);
            if matches!(keeper.state().log_phase, LogPhase::On(_)) {
                keeper.feed_log(cx);
            }
            if let Ok(replication) = cx.server.replication() {
                replication.resume(cx, &facts);
            }
            keeper.review(cx);
            _ = answer.send(());
        });
        Ok(())
    }

    /// Returns the facts of the snapshot, if the data is that and no more.
    fn load_files(&self, config: &Config) -> Result<Facts, Error> {
        let (layout, runner) = (Layout::of(config), &mut &**self.server());
        if config.appendonly
            && let Some(manifest) = self.find_log(&layout)?
        {
            let parts = self.open_parts(&layout, &manifest)?;
            let (size_bytes, naming) = self.load_parts(parts, config, runner)?;
            self.resume_log(layout, manifest, size_bytes)?;
            // The base says what the commands after it are called, so it has to fit the new ones.
            if !naming.agrees_with(&Naming::of(&config.renamed_commands)) {
                log::info!(
                    "The append-only file is rewritten for the present rename-command lines"
                );
                self.rewrite_files(&Job::new(JobKind::Rewrite), config)?;
            }
            return Ok(Facts::new());
        }
        let mut facts = Facts::new();
        if self.disk.has(&snapshot_path(config))? {
            facts = self.load_snapshot_file(config, LoadOptions::default(), runner)?.aux;
        }
        if config.appendonly {
            log::info!("There is no append-only file yet, so one is made from the data");
            self.state().log_phase = LogPhase::Starting;
            self.rewrite_files(&Job::new(JobKind::Rewrite), config)?;
        }
        Ok(facts)
    }

    pub(crate) fn load_snapshot_file(
        &self,
        config: &Config,
        options: LoadOptions,
        runner: &mut impl Runner,
    ) -> Result<Loaded, Error> {
        let part = Part::open(&*self.disk, &snapshot_path(config))?;
        self.with_status(part.size_bytes, || self.load_keys(&part, options, runner))
    }

    /// The data stays as it is unless all files can be opened.
    pub(crate) fn reload_log_files(&self, config: &Config, cx: &mut Context) -> Result<(), Error> {
        let layout = Layout::of(config);
        let missing = || Error::io("open", &layout.manifest())(io::ErrorKind::NotFound.into());
        let parts = self.open_parts(&layout, &self.find_log(&layout)?.ok_or_else(missing)?)?;
        cx.reloading(true, |cx| self.load_parts(parts, config, cx)).map(drop)
    }

    /// The manifest, or one whose base is a legacy file.
    fn find_log(&self, layout: &Layout) -> Result<Option<Manifest>, Error> {
        let manifest = Manifest::read(&*self.disk, &layout.manifest())?;
        if manifest.is_some() || !self.disk.has(&layout.legacy())? {
            return Ok(manifest);
        }
        let base = Some(Named { name: layout.stem.clone(), seq: 1 });
        Ok(Some(Manifest { base, ..Manifest::default() }))
    }

    fn open_parts(&self, layout: &Layout, manifest: &Manifest) -> Result<Vec<Part>, Error> {
        let open = |named: &Named| {
            let is_legacy = self.has_yet_to_move(layout, named)?;
            let path = if is_legacy { layout.legacy() } else { layout.dir.join(&named.name) };
            Part::open(&*self.disk, &path)
        };
        manifest.parts().map(open).collect()
    }

    /// A legacy file moves into the directory after the manifest names it.
    fn has_yet_to_move(&self, layout: &Layout, named: &Named) -> Result<bool, Error> {
        Ok(named.name == layout.stem
            && !self.disk.has(&layout.dir.join(&named.name))?
            && self.disk.has(&layout.legacy())?)
    }

    /// Returns their size, after any cut, and what their base calls the commands.
    fn load_parts(
        &self,
        mut parts: Vec<Part>,
        config: &Config,
        runner: &mut impl Runner,
    ) -> Result<(u64, Naming), Error> {
        let mut naming = Naming::default();
        let size_of = |parts: &[Part]| parts.iter().map(|part| part.size_bytes).sum();
        // An empty file follows no cut, so the one before it may be torn.
        let last = parts.iter().rposition(|part| part.size_bytes > 0);
        self.with_status(size_of(&parts), || {
            parts.iter_mut().enumerate().try_for_each(|(index, part)| {
                let (offset, tail) = self.load_part(part, &mut naming, config, runner)?;
                self.settle_tail(part, offset, tail, Some(index) == last, config)
            })
        })?;
        Ok((size_of(&parts), naming))
    }

    /// Returns where its last whole record ends, and what follows that.
    fn load_part(
        &self,
        part: &Part,
        naming: &mut Naming,
        config: &Config,
        runner: &mut impl Runner,
    ) -> Result<(u64, Tail), Error> {
        let mut start = 0;
        if part.starts_with_snapshot()? {
            let loaded = self.load_keys(part, LoadOptions::BASE, runner)?;
            (start, *naming) = (loaded.size_bytes, Naming::from_aux(&loaded.aux));
        }
        let mut reader = StreamReader::new(start, 0, config.databases).with_naming(naming.clone());
        part.replay(self.metered(&part.path, part.commands(start)?), &mut reader, runner)
    }

    fn settle_tail(
        &self,
        part: &mut Part,
        offset: u64,
        tail: Tail,
        is_last: bool,
        config: &Config,
    ) -> Result<(), Error> {
        let cut_bytes = part.size_bytes.saturating_sub(offset);
        let what = match tail {
            Tail::Clean => return Ok(()),
            Tail::Torn if is_last && config.disk.loads_truncated => "an unfinished record",
            Tail::Torn => return Err(Error::Torn { path: part.path.clone(), offset }),
            Tail::Damaged(_)
                if is_last && cut_bytes <= config.disk.corrupt_tail_max_bytes as u64 =>
            {
                "damage"
            }
            Tail::Damaged(damage) | Tail::Refused(damage) => {
                return Err(Error::load(&part.path)(damage));
            }
        };
        let path = part.path.display();
        log::warn!("{path} ends in {what}: cutting off {cut_bytes} bytes at offset {offset}");
        part.cut(&*self.disk, offset)
    }

    fn load_keys(
        &self,
        part: &Part,
        options: LoadOptions,
        runner: &mut impl Runner,
    ) -> Result<Loaded, Error> {
        let source = self.metered(&part.path, part.file.reader(0));
        let loaded = load_snapshot(source, options, runner).map_err(Error::load(&part.path))?;
        let (key_count, expired_count) = (loaded.key_count, loaded.expired_count);
        log::info!("Done loading RDB, keys loaded: {key_count}, keys expired: {expired_count}.");
        let mut state = self.state();
        (state.loaded_keys, state.expired_keys) = (key_count, expired_count);
        Ok(loaded)
    }

    /// Opens the last incremental file for appending, or adds one.
    fn resume_log(
        &self,
        layout: Layout,
        mut manifest: Manifest,
        size_bytes: u64,
    ) -> Result<(), Error> {
        if manifest.increments.is_empty() {
            self.create_log_dir(&layout)?;
            let named = layout.unused_name(&*self.disk, "incr.aof", 0)?;
            let path = layout.dir.join(&named.name);
            Draft::create(&self.disk, layout.draft("incr"))?.rename(&path)?;
            self.disk.sync_parent(&path)?;
            manifest.increments.push(named);
            manifest.write(&self.disk, &layout)?;
        }
        self.disk.sync_parent(&layout.manifest())?;
        self.move_legacy_file(&layout, &manifest)?;

        let last = manifest.increments.last().expect("one has been added");
        let path = layout.dir.join(&last.name);
        let file = self.disk.open(&path, true).map_err(Error::io("append to", &path))?;
        let end = file.sync().and_then(|()| file.size()).map_err(Error::io("sync", &path))?;
        self.log.open(Segment { file: Arc::clone(&file), size_bytes: end });
        let mut state = self.state();
        (state.sealed_bytes, state.rewritten_bytes) = (size_bytes.saturating_sub(end), size_bytes);
        state.log_phase = LogPhase::On(layout);
        Ok(())
    }

    fn move_legacy_file(&self, layout: &Layout, manifest: &Manifest) -> Result<(), Error> {
        let Some(base) = &manifest.base else { return Ok(()) };
        if self.has_yet_to_move(layout, base)? {
            let (from, to) = (layout.legacy(), layout.dir.join(&base.name));
            self.disk.rename(&from, &to).map_err(Error::io("move", &from))?;
            self.disk.sync_parent(&to).and_then(|()| self.disk.sync_parent(&from))?;
            log::info!("{} is now the base of the append-only file", to.display());
        }
        Ok(())
    }

    fn with_status<T>(&self, total_bytes: u64, load: impl FnOnce() -> T) -> T {
        let (started, started_s) = (Instant::now(), unix_time_s());
        self.state().load = Some(LoadStatus { started, started_s, total_bytes, loaded_bytes: 0 });
        let outcome = load();
        self.state().load = None;
        outcome
    }

    fn metered<'a>(&'a self, path: &'a Path, source: impl Read) -> impl Read {
        Metered { keeper: self, path, source, reported: Instant::now() }
    }
}

/// Shows in `INFO` and the log how far a load has come.
struct Metered<'a, R> {
    keeper: &'a Keeper,
    path: &'a Path,
    source: R,
    reported: Instant,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        let percent = self.keeper.state().load.as_mut().map(|load| {
            load.loaded_bytes = load.total_bytes.min(load.loaded_bytes + len as u64);
            load.loaded_bytes * 100 / load.total_bytes.max(1)
        });
        if let Some(percent) = percent.filter(|_| self.reported.elapsed() >= REPORT_PERIOD) {
            log::info!("Loading {}: {percent}%", self.path.display());
            self.reported = Instant::now();
        }
        Ok(len)
    }
}
