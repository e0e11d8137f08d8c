//! `--check`: says what a snapshot, an append-only file or a manifest's files hold, or why they
//! would not load. Only running a command shows whether it fails, so an append-only file is
//! replayed on a server that nobody can reach.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_engine::Server;
use rondo_engine::loading::{LoadOptions, Naming, StreamReader, load_snapshot};
use rondo_rdb::CheckError;

use crate::Error;
use crate::aof::{Manifest, Part, Tail};
use crate::disk::{Disk, Draft};

#[derive(Debug, Default)]
pub struct Report {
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
) -> Result<Report, Error> {
    let path = std::path::absolute(path).map_err(Error::io("find", path))?;
    let paths = files_to_read(disk, &path)?;
    let parts = paths.iter().map(|path| Part::open(&**disk, path));
    let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
    let last = parts.iter().rposition(|part| part.size_bytes > 0);
    let count = paths.iter().position(|own| *own == path).map_or(paths.len(), |index| index + 1);
    let mut checker = Checker {
        disk,
        server,
        is_log: paths != [path],
        naming: Naming::default(),
        lines: Vec::new(),
    };
    for (index, part) in parts.iter_mut().enumerate().take(count) {
        // The files after a fault cannot be judged, since their commands need all earlier ones.
        if !checker.check(part, fixes, Some(index) == last)? {
            return Ok(Report { lines: checker.lines, is_sound: false });
        }
    }
    Ok(Report { lines: checker.lines, is_sound: true })
}

/// All files of the manifest that `path` is or that names it, or else `path` alone. The commands in
/// `appendonly.aof.2.incr.aof` need the files before it in `appendonly.aof.manifest`.
fn files_to_read(disk: &Arc<dyn Disk>, path: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed_in = |manifest: &Path| -> Result<Option<Vec<PathBuf>>, Error> {
        let paths = |it: Manifest| it.parts().map(|part| path.with_file_name(&part.name)).collect();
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
    is_log: bool,
    naming: Naming,
    lines: Vec<String>,
}

impl Checker<'_> {
    fn check(&mut self, part: &mut Part, fixes: bool, is_last: bool) -> Result<bool, Error> {
        self.lines.push(format!("file: {}", part.path.display()));
        let is_snapshot = part.path.extension().is_some_and(|extension| extension == "rdb");
        let mut start = 0;
        if is_snapshot || part.starts_with_snapshot()? {
            match rondo_rdb::check(part.file.reader(0)) {
                Ok(summary) => {
                    self.lines.push(summary.to_string());
                    start = summary.size_bytes;
                }
                Err(CheckError::Io(error)) => return Err(Error::io("read", &part.path)(error)),
                Err(CheckError::Refused(error)) => {
                    return Ok(self.verdict(false, format!("damaged {error}")));
                }
            }
        }
        if start > 0 {
            // Only commands need the keys in memory. The libraries have to compile in any case.
            let skips_keys = !self.is_log && start == part.size_bytes;
            let options = LoadOptions { skips_keys, ..LoadOptions::BASE };
            match load_snapshot(part.file.reader(0), options, &mut self.server) {
                Ok(loaded) => self.naming = Naming::from_aux(&loaded.aux),
                Err(error) => return Ok(self.verdict(false, format!("does not load: {error}"))),
            }
        }
        let (offset, tail) = self.run_commands(part, start)?;
        self.verdict(
            false,
            match tail {
                Tail::Clean => return Ok(self.verdict(true, "sound".to_owned())),
                Tail::Torn => format!("unfinished at offset {offset}"),
                Tail::Damaged(damage) => format!("damaged {damage}"),
                Tail::Refused(damage) => {
                    self.verdict(false, format!("cannot be replayed {damage}"));
                    let advice = "that command is whole, so --fix leaves it and all that follows";
                    return Ok(self.verdict(false, advice.to_owned()));
                }
            },
        );
        let cut = format!("{} bytes at offset {offset}", part.size_bytes - offset);
        if !is_last {
            return Ok(
                self.verdict(false, "cannot be cut, since another file follows it".to_owned())
            );
        } else if offset == 0 && !self.starts_like_commands(part)? {
            return Ok(self.verdict(false, "neither a snapshot nor an append-only file".to_owned()));
        } else if !fixes {
            return Ok(self.verdict(false, format!("--fix would cut off {cut}")));
        }
        let copy = self.keep_copy(part)?;
        part.cut(&**self.disk, offset)?;
        Ok(self
            .verdict(true, format!("cut off {cut}, after copying the file to {}", copy.display())))
    }

    fn verdict(&mut self, is_sound: bool, text: String) -> bool {
        self.lines.push(format!("result: {text}"));
        is_sound
    }

    fn run_commands(&mut self, part: &Part, start: u64) -> Result<(u64, Tail), Error> {
        let reader = StreamReader::new(start, 0, self.server.config().databases);
        let mut reader = reader.with_naming(self.naming.clone());
        let end = part.replay(part.commands(start)?, &mut reader, &mut self.server)?;
        if start == 0 || start < part.size_bytes {
            self.lines.push(format!("commands: {}", reader.taken_count()));
        }
        Ok(end)
    }

    /// Keeps `--fix` from emptying some other kind of file.
    fn starts_like_commands(&self, part: &Part) -> Result<bool, Error> {
        let mut first = [0];
        part.file.read_at(&mut first, 0).map_err(Error::io("read", &part.path))?;
        Ok(first == *b"*" || part.path.extension().is_some_and(|extension| extension == "aof"))
    }

    fn keep_copy(&self, part: &Part) -> Result<PathBuf, Error> {
        let mut path = part.path.with_added_extension("bak");
        while self.disk.has(&path)? {
            path.add_extension("bak");
        }
        let mut draft = Draft::create(self.disk, path.clone())?;
        let mut buffered = io::BufWriter::with_capacity(1 << 20, &mut draft);
        let copied =
            io::copy(&mut part.file.reader(0), &mut buffered).and_then(|_| buffered.flush());
        drop(buffered);
        copied.map_err(Error::io("write", &path))?;
        draft.sync()?;
        draft.rename(&path)?;
        self.disk.sync_parent(&path).map(|()| path)
    }
}
