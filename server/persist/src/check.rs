//! `--check`: says what a snapshot, an append-only file or a manifest's files hold, or why they
//! would not load. Only running a command shows whether it fails, so an append-only file is
//! replayed on a server that nobody can reach.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_engine::IncomingNames;
use rondo_engine::Server;
use rondo_loading::{LoadOptions, StreamReader, load_snapshot};
use rondo_rdb::CheckError;

use crate::Error;
use crate::aof::{DataFile, FileEnd, Manifest};
use crate::disk::{Disk, TempFile};

#[derive(Debug, Default)]
pub struct CheckReport {
    pub lines: Vec<String>,
    /// Whether the files load as they now are.
    pub is_sound: bool,
}

/// With `fixes`, cuts corruption off the last file of commands, and keeps a copy. `server` is
/// empty, and its cores run.
pub fn check(
    disk: &Arc<dyn Disk>,
    server: &Server,
    path: &Path,
    fixes: bool,
) -> Result<CheckReport, Error> {
    let path = std::path::absolute(path).map_err(Error::io("find", path))?;
    let paths = files_to_read(disk, &path)?;
    let files = paths.iter().map(|path| DataFile::open(&**disk, path));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    let last = files.iter().rposition(|file| file.size_bytes > 0);
    let count = paths.iter().position(|own| *own == path).map_or(paths.len(), |index| index + 1);
    let mut checker = Checker {
        disk,
        server,
        has_manifest: paths != [path],
        incoming_names: IncomingNames::default(),
        lines: Vec::new(),
    };
    for (index, file) in files.iter_mut().enumerate().take(count) {
        // The files after a fault cannot be judged, since their commands need all earlier ones.
        if !checker.check(file, fixes, Some(index) == last)? {
            return Ok(CheckReport { lines: checker.lines, is_sound: false });
        }
    }
    Ok(CheckReport { lines: checker.lines, is_sound: true })
}

/// All files of the manifest that `path` is or that names it, or else `path` alone. The commands in
/// `appendonly.aof.2.incr.aof` need the files before it in `appendonly.aof.manifest`.
fn files_to_read(disk: &Arc<dyn Disk>, path: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed_in = |manifest: &Path| -> Result<Option<Vec<PathBuf>>, Error> {
        let paths = |it: Manifest| it.files().map(|file| path.with_file_name(&file.name)).collect();
        Ok(Manifest::read(&**disk, manifest)?.map(paths))
    };
    let listed = if path.extension().is_some_and(|extension| extension == "manifest") {
        listed_in(path)?
    } else if path.as_os_str().as_encoded_bytes().ends_with(b".incr.aof") {
        let manifest = path.with_extension("").with_extension("").with_extension("manifest");
        listed_in(&manifest)?.filter(|paths| paths.iter().any(|own| own == path))
    } else {
        None
    };
    Ok(listed.unwrap_or_else(|| vec![path.to_owned()]))
}

struct Checker<'a> {
    disk: &'a Arc<dyn Disk>,
    server: &'a Server,
    /// Whether the files are those of a manifest.
    has_manifest: bool,
    incoming_names: IncomingNames,
    lines: Vec<String>,
}

impl Checker<'_> {
    fn check(&mut self, file: &mut DataFile, fixes: bool, is_last: bool) -> Result<bool, Error> {
        self.lines.push(format!("file: {}", file.path.display()));
        let is_snapshot = file.path.extension().is_some_and(|extension| extension == "rdb");
        let mut start = 0;
        if is_snapshot || file.starts_with_snapshot()? {
            match rondo_rdb::check(file.handle.reader(0)) {
                Ok(summary) => {
                    self.lines.push(summary.to_string());
                    start = summary.size_bytes;
                }
                Err(CheckError::Io(error)) => return Err(Error::io("read", &file.path)(error)),
                Err(CheckError::Refused(error)) => {
                    return Ok(self.verdict(false, format!("damaged {error}")));
                }
            }
        }
        if start > 0 {
            // Only commands need the keys in memory. The libraries have to compile in any case.
            let skips_keys = !self.has_manifest && start == file.size_bytes;
            let options = LoadOptions { skips_keys, ..LoadOptions::BASE };
            match load_snapshot(file.handle.reader(0), options, &mut self.server) {
                Ok(loaded) => self.incoming_names = IncomingNames::from_aux(&loaded.aux),
                Err(error) => return Ok(self.verdict(false, format!("does not load: {error}"))),
            }
        }
        let (offset, ending) = self.run_commands(file, start)?;
        self.verdict(
            false,
            match ending {
                FileEnd::Clean => return Ok(self.verdict(true, "sound".to_owned())),
                FileEnd::Torn => format!("unfinished at offset {offset}"),
                FileEnd::Damaged(damage) => format!("damaged {damage}"),
                FileEnd::Refused(damage) => {
                    self.verdict(false, format!("cannot be replayed {damage}"));
                    let advice = "that command is whole, so --fix leaves it and all that follows";
                    return Ok(self.verdict(false, advice.to_owned()));
                }
            },
        );
        let cut = format!("{} bytes at offset {offset}", file.size_bytes - offset);
        if !is_last {
            return Ok(
                self.verdict(false, "cannot be cut, since another file follows it".to_owned())
            );
        } else if offset == 0 && !self.starts_like_commands(file)? {
            return Ok(self.verdict(false, "neither a snapshot nor an append-only file".to_owned()));
        } else if !fixes {
            return Ok(self.verdict(false, format!("--fix would cut off {cut}")));
        }
        let copy = self.keep_copy(file)?;
        file.cut(&**self.disk, offset)?;
        Ok(self
            .verdict(true, format!("cut off {cut}, after copying the file to {}", copy.display())))
    }

    fn verdict(&mut self, is_sound: bool, text: String) -> bool {
        self.lines.push(format!("result: {text}"));
        is_sound
    }

    fn run_commands(&mut self, file: &DataFile, start: u64) -> Result<(u64, FileEnd), Error> {
        let reader = StreamReader::new(start, 0, self.server.config().databases);
        let mut reader = reader.with_incoming_names(self.incoming_names.clone());
        let end = file.replay(file.commands(start)?, &mut reader, &mut self.server)?;
        if start == 0 || start < file.size_bytes {
            self.lines.push(format!("commands: {}", reader.taken_count()));
        }
        Ok(end)
    }

    /// Keeps `--fix` from emptying some other kind of file.
    fn starts_like_commands(&self, file: &DataFile) -> Result<bool, Error> {
        let mut first = [0];
        file.handle.read_at(&mut first, 0).map_err(Error::io("read", &file.path))?;
        Ok(first == *b"*" || file.path.extension().is_some_and(|extension| extension == "aof"))
    }

    fn keep_copy(&self, file: &DataFile) -> Result<PathBuf, Error> {
        let mut path = file.path.with_added_extension("bak");
        while self.disk.has(&path)? {
            path.add_extension("bak");
        }
        let mut temp = TempFile::create(self.disk, path.clone())?;
        let mut buffered = io::BufWriter::with_capacity(1 << 20, &mut temp);
        let copied =
            io::copy(&mut file.handle.reader(0), &mut buffered).and_then(|_| buffered.flush());
        drop(buffered);
        copied.map_err(Error::io("write", &path))?;
        temp.sync()?;
        temp.rename(&path)?;
        self.disk.sync_parent(&path).map(|()| path)
    }
}
