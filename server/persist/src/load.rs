//! Reading the files: the append-only file if it is on and there, and else the snapshot.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rondo_config::Config;
use rondo_engine::AllShards;
use rondo_engine::IncomingNames;
use rondo_engine::services::cluster::LoadedData;
use rondo_engine::services::replication::OFFSET_AUX;
use rondo_loading::{LoadOptions, Loaded, StreamReader, TaskRunner, load_snapshot};

use crate::aof::{
    AofLayout, DataFile, FileEnd, IncrFile, Manifest, ManifestEntry, MarkKind, OffsetMark,
};
use crate::disk::TempFile;
use crate::persistence::{changes, unix_time_s};
use crate::save::snapshot_path;
use crate::state::{AofState, Job, JobKind, LoadStatus};
use crate::{Error, Persistence};

const REPORT_PERIOD: Duration = Duration::from_secs(2);
/// Where a master counts on from if its append-only file has no offset. It exceeds what a replica
/// has of the former stream, so no later restart takes that replica for the newer one.
const UNRECORDED_OFFSET: u64 = 1_000_000_000_000_000;

type AuxFields = Vec<(Vec<u8>, Vec<u8>)>;

/// What the files of an append-only file have said so far.
#[derive(Default)]
struct AofFacts {
    /// What its base calls the commands.
    incoming_names: IncomingNames,
    end: Option<OffsetMark>,
}

/// Where a snapshot stands in the replication stream. Rondo writes `repl-offset` only as it shuts
/// down.
fn mark_of_snapshot(aux: &AuxFields) -> Option<OffsetMark> {
    let mark = |(wanted, kind): (&str, MarkKind)| {
        let (_, value) = aux.iter().find(|(name, _)| name == wanted.as_bytes())?;
        Some(OffsetMark { offset: rondo_resp::number::parse_i64(value)?.try_into().ok()?, kind })
    };
    [("repl-offset", MarkKind::Final), (OFFSET_AUX, MarkKind::Fixed)].into_iter().find_map(mark)
}

impl Persistence {
    /// Whether the server has to start with `Settings::is_loading`, and [`Persistence::load`] to
    /// run.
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
        let (aux, end) = outcome?;
        log::info!("DB loaded from disk: {:.3} seconds", started.elapsed().as_secs_f64());
        self.ask(move |persistence, cx, answer| {
            persistence.state().saved_changes = changes(cx);
            cx.change_settings(|settings| settings.is_loading = false);
            if matches!(persistence.state().aof_state, AofState::On(_)) {
                persistence.feed_aof(cx);
            }
            if let Ok(replication) = cx.server.replication() {
                if let Ok(cluster) = cx.server.cluster() {
                    replication.count_from(end.map_or(UNRECORDED_OFFSET, |end| end.offset));
                    cluster.note_loaded(match end.map(|end| end.kind) {
                        Some(MarkKind::Final) => LoadedData::FromShutdown,
                        Some(_) => LoadedData::FromRun,
                        None => LoadedData::WithoutOffset,
                    });
                }
                replication.resume(cx, &aux);
            }
            persistence.reconcile(cx);
            _ = answer.send(());
        });
        Ok(())
    }

    /// Returns the snapshot's auxiliary fields if the data came from a snapshot alone, and
    /// otherwise none. Also returns where the data ends in the replication stream.
    fn load_files(&self, config: &Config) -> Result<(AuxFields, Option<OffsetMark>), Error> {
        let (layout, runner) = (AofLayout::of(config), &mut &**self.server());
        if config.appendonly
            && let Some(manifest) = self.find_aof(&layout)?
        {
            let files = self.open_files(&layout, &manifest)?;
            let (size_bytes, AofFacts { incoming_names, end }) =
                self.load_aof_files(files, config, runner)?;
            self.resume_aof(layout, manifest, size_bytes)?;
            // The base records the command names that the files after it use, so it must be
            // rewritten when `rename-command` has changed.
            if !incoming_names.agrees_with(&IncomingNames::of(&config.renamed_commands)) {
                log::info!(
                    "The append-only file is rewritten for the present rename-command lines"
                );
                self.rewrite_files(&Job::new(JobKind::Rewrite), config)?;
            }
            return Ok((AuxFields::new(), end));
        }
        let mut aux = AuxFields::new();
        if self.disk.has(&snapshot_path(config))? {
            aux = self.load_snapshot_file(config, LoadOptions::default(), runner)?.aux;
        }
        let end = mark_of_snapshot(&aux).unwrap_or(OffsetMark { offset: 0, kind: MarkKind::Fixed });
        if config.appendonly {
            log::info!("There is no append-only file yet, so one is made from the data");
            self.state().aof_state = AofState::Starting;
            self.rewrite_files(&Job::new(JobKind::Rewrite), config)?;
        }
        Ok((aux, Some(end)))
    }

    pub(crate) fn load_snapshot_file(
        &self,
        config: &Config,
        options: LoadOptions,
        runner: &mut impl TaskRunner,
    ) -> Result<Loaded, Error> {
        let file = DataFile::open(&*self.disk, &snapshot_path(config))?;
        self.with_status(file.size_bytes, || self.load_keys(&file, options, runner))
    }

    /// The data stays as it is unless all files can be opened.
    pub(crate) fn reload_aof_files(
        &self,
        config: &Config,
        cx: &mut AllShards,
    ) -> Result<(), Error> {
        let layout = AofLayout::of(config);
        let missing = || Error::io("open", &layout.manifest())(io::ErrorKind::NotFound.into());
        let files = self.open_files(&layout, &self.find_aof(&layout)?.ok_or_else(missing)?)?;
        cx.reloading(true, |cx| self.load_aof_files(files, config, cx)).map(drop)
    }

    /// The manifest, or one whose base is a legacy file.
    fn find_aof(&self, layout: &AofLayout) -> Result<Option<Manifest>, Error> {
        let manifest = Manifest::read(&*self.disk, &layout.manifest())?;
        if manifest.is_some() || !self.disk.has(&layout.legacy())? {
            return Ok(manifest);
        }
        let base = Some(ManifestEntry { name: layout.stem.clone(), seq: 1 });
        Ok(Some(Manifest { base, ..Manifest::default() }))
    }

    fn open_files(&self, layout: &AofLayout, manifest: &Manifest) -> Result<Vec<DataFile>, Error> {
        let open = |entry: &ManifestEntry| {
            let is_legacy = self.has_yet_to_move(layout, entry)?;
            let path = if is_legacy { layout.legacy() } else { layout.dir.join(&entry.name) };
            DataFile::open(&*self.disk, &path)
        };
        manifest.files().map(open).collect()
    }

    /// A legacy file moves into the directory after the manifest names it.
    fn has_yet_to_move(&self, layout: &AofLayout, entry: &ManifestEntry) -> Result<bool, Error> {
        Ok(entry.name == layout.stem
            && !self.disk.has(&layout.dir.join(&entry.name))?
            && self.disk.has(&layout.legacy())?)
    }

    /// Returns their size, after any cut, and what they say of themselves.
    fn load_aof_files(
        &self,
        mut files: Vec<DataFile>,
        config: &Config,
        runner: &mut impl TaskRunner,
    ) -> Result<(u64, AofFacts), Error> {
        let mut facts = AofFacts::default();
        let size_of = |files: &[DataFile]| files.iter().map(|file| file.size_bytes).sum();
        // Only the last file may be torn, but empty files after it do not count.
        let last = files.iter().rposition(|file| file.size_bytes > 0);
        self.with_status(size_of(&files), || {
            files.iter_mut().enumerate().try_for_each(|(index, file)| {
                let (offset, ending) = self.load_aof_file(file, &mut facts, config, runner)?;
                self.handle_ending(file, offset, ending, Some(index) == last, config)
            })
        })?;
        Ok((size_of(&files), facts))
    }

    /// Returns where its last whole record ends, and what follows that.
    fn load_aof_file(
        &self,
        file: &DataFile,
        facts: &mut AofFacts,
        config: &Config,
        runner: &mut impl TaskRunner,
    ) -> Result<(u64, FileEnd), Error> {
        let mut start = 0;
        if file.starts_with_snapshot()? {
            let loaded = self.load_keys(file, LoadOptions::BASE, runner)?;
            (start, facts.incoming_names) =
                (loaded.size_bytes, IncomingNames::from_aux(&loaded.aux));
            facts.end = mark_of_snapshot(&loaded.aux).filter(|mark| mark.kind == MarkKind::Fixed);
        }
        let mut reader = StreamReader::new(start, 0, config.databases)
            .with_incoming_names(facts.incoming_names.clone());
        let ending =
            file.replay(self.with_progress(&file.path, file.commands(start)?), &mut reader, runner);
        let mark = |(line, byte_count)| Some(OffsetMark::parse(line)?.after(byte_count));
        facts.end = reader.offset_annotation().and_then(mark).or(facts.end);
        ending
    }

    fn handle_ending(
        &self,
        file: &mut DataFile,
        offset: u64,
        ending: FileEnd,
        is_last: bool,
        config: &Config,
    ) -> Result<(), Error> {
        let cut_bytes = file.size_bytes.saturating_sub(offset);
        let what = match ending {
            FileEnd::Clean => return Ok(()),
            FileEnd::Torn if is_last && config.disk.loads_truncated => "an unfinished record",
            FileEnd::Torn => return Err(Error::Torn { path: file.path.clone(), offset }),
            FileEnd::Damaged(_)
                if is_last && cut_bytes <= config.disk.corrupt_tail_max_bytes as u64 =>
            {
                "damage"
            }
            FileEnd::Damaged(damage) | FileEnd::Refused(damage) => {
                return Err(Error::load(&file.path)(damage));
            }
        };
        let path = file.path.display();
        log::warn!("{path} ends in {what}: cutting off {cut_bytes} bytes at offset {offset}");
        file.cut(&*self.disk, offset)
    }

    fn load_keys(
        &self,
        file: &DataFile,
        options: LoadOptions,
        runner: &mut impl TaskRunner,
    ) -> Result<Loaded, Error> {
        let source = self.with_progress(&file.path, file.handle.reader(0));
        let loaded = load_snapshot(source, options, runner).map_err(Error::load(&file.path))?;
        let (key_count, expired_count) = (loaded.key_count, loaded.expired_count);
        log::info!("Done loading RDB, keys loaded: {key_count}, keys expired: {expired_count}.");
        let mut state = self.state();
        (state.loaded_keys, state.expired_keys) = (key_count, expired_count);
        Ok(loaded)
    }

    /// Opens the last incremental file for appending, or adds one.
    fn resume_aof(
        &self,
        layout: AofLayout,
        mut manifest: Manifest,
        size_bytes: u64,
    ) -> Result<(), Error> {
        if manifest.increments.is_empty() {
            self.create_aof_dir(&layout)?;
            let entry = layout.unused_name(&*self.disk, "incr.aof", 0)?;
            let path = layout.dir.join(&entry.name);
            TempFile::create(&self.disk, layout.temp("incr"))?.rename(&path)?;
            self.disk.sync_parent(&path)?;
            manifest.increments.push(entry);
            manifest.write(&self.disk, &layout)?;
        }
        self.disk.sync_parent(&layout.manifest())?;
        self.move_legacy_file(&layout, &manifest)?;

        let last = manifest.increments.last().expect("one has been added");
        let path = layout.dir.join(&last.name);
        let file = self.disk.open(&path, true).map_err(Error::io("append to", &path))?;
        let end = file.sync().and_then(|()| file.size()).map_err(Error::io("sync", &path))?;
        self.aof.open(IncrFile { file: Arc::clone(&file), size_bytes: end });
        let mut state = self.state();
        (state.sealed_bytes, state.rewritten_bytes) = (size_bytes.saturating_sub(end), size_bytes);
        state.aof_state = AofState::On(layout);
        Ok(())
    }

    fn move_legacy_file(&self, layout: &AofLayout, manifest: &Manifest) -> Result<(), Error> {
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

    fn with_progress<'a>(&'a self, path: &'a Path, source: impl Read) -> impl Read {
        ProgressReader { persistence: self, path, source, reported: Instant::now() }
    }
}

/// Shows in `INFO` and the log how far a load has come.
struct ProgressReader<'a, R> {
    persistence: &'a Persistence,
    path: &'a Path,
    source: R,
    reported: Instant,
}

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        let percent = self.persistence.state().load.as_mut().map(|load| {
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
