//! `--check`: says what a snapshot, an append-only file or a manifest's files hold, or where they
//! are damaged.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_engine::command::Table;
use rondo_engine::loading::{Damage, StreamReader};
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

/// With `fixes`, cuts the last file of commands after its last whole record, and keeps a copy.
pub fn check(disk: &Arc<dyn Disk>, path: &Path, fixes: bool) -> Result<Report, Error> {
    let path = std::path::absolute(path).map_err(Error::io("find", path))?;
    let mut paths = vec![path.clone()];
    if path.extension().is_some_and(|extension| extension == "manifest")
        && let Some(manifest) = Manifest::read(&**disk, &path)?
    {
        paths = manifest.parts().map(|part| path.with_file_name(&part.name)).collect();
    }
    let parts = paths.iter().map(|path| Part::open(&**disk, path));
    let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
    let last = parts.iter().rposition(|part| part.size_bytes > 0);
    let mut checker = Checker { disk, commands: Table::default(), lines: Vec::new() };
    let mut is_sound = true;
    for (index, part) in parts.iter_mut().enumerate() {
        is_sound &= checker.check(part, fixes, Some(index) == last)?;
    }
    Ok(Report { lines: checker.lines, is_sound })
}

struct Checker<'a> {
    disk: &'a Arc<dyn Disk>,
    commands: Table,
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
        let (offset, tail) = self.read_commands(part, start)?;
        self.verdict(
            false,
            match tail {
                Tail::Clean => return Ok(self.verdict(true, "sound".to_owned())),
                Tail::Torn => format!("unfinished at offset {offset}"),
                Tail::Damaged(damage) => format!("damaged {damage}"),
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

    fn read_commands(&mut self, part: &Part, start: u64) -> Result<(u64, Tail), Error> {
        let (mut source, mut reader) =
            (part.commands(start)?, StreamReader::new(start, 0, usize::MAX));
        let (mut count, mut damage) = (0, None::<Damage>);
        while damage.is_none()
            && reader.read_from(&mut source).map_err(Error::io("read", &part.path))? > 0
        {
            damage = reader.parse(&self.commands).err();
            count += reader.take().commands().len();
        }
        if start == 0 || start < part.size_bytes {
            self.lines.push(format!("commands: {count}"));
        }
        let damage = damage.or_else(|| reader.finish(&self.commands).err());
        Ok((reader.whole_offset(), part.tail(reader.whole_offset(), damage)))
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
