//! One file of the append-only file, as it is read: a snapshot, commands, or one after the other.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_loading::{LoadError, RecordError, StreamReader, TaskRunner, replay};

use crate::Error;
use crate::disk::{Disk, File};

/// What follows a file's last whole record.
#[derive(Debug)]
pub enum FileEnd {
    Clean,
    Torn,
    Damaged(RecordError),
    /// A whole command that this server cannot run. It is never cut off.
    Refused(RecordError),
}

pub struct DataFile {
    pub path: PathBuf,
    pub handle: Arc<dyn File>,
    pub size_bytes: u64,
}

impl DataFile {
    pub fn open(disk: &dyn Disk, path: &Path) -> Result<DataFile, Error> {
        let file = disk.open(path, false).map_err(Error::io("open", path))?;
        let size_bytes = file.size().map_err(Error::io("read", path))?;
        Ok(DataFile { path: path.to_owned(), handle: file, size_bytes })
    }

    pub fn starts_with_snapshot(&self) -> Result<bool, Error> {
        let mut start = Vec::new();
        let read = self.handle.reader(0).take(6).read_to_end(&mut start);
        read.map_err(Error::io("read", &self.path))?;
        Ok(start.starts_with(b"REDIS") || start == b"VALKEY")
    }

    /// The bytes from `offset` on, without the zeros that a loss of power can leave at the end.
    pub fn commands(&self, offset: u64) -> Result<impl Read, Error> {
        let end = self.end_of_data(offset).map_err(Error::io("read", &self.path))?;
        Ok(self.handle.reader(offset).take(end.saturating_sub(offset)))
    }

    /// Runs the commands that `source` reads from it. Returns where the last whole record ends, and
    /// what follows that.
    pub fn replay(
        &self,
        source: impl Read,
        reader: &mut StreamReader,
        runner: &mut impl TaskRunner,
    ) -> Result<(u64, FileEnd), Error> {
        let damage = match replay(source, reader, runner) {
            Err(LoadError::Stream(damage)) => Some(damage),
            outcome => outcome.map(|()| None).map_err(Error::load(&self.path))?,
        };
        Ok((reader.whole_offset(), self.ending(reader.whole_offset(), damage)))
    }

    fn ending(&self, whole_offset: u64, damage: Option<RecordError>) -> FileEnd {
        match damage {
            Some(damage) if damage.kind.is_corruption() => FileEnd::Damaged(damage),
            Some(damage) => FileEnd::Refused(damage),
            None if whole_offset < self.size_bytes => FileEnd::Torn,
            None => FileEnd::Clean,
        }
    }

    pub fn cut(&mut self, disk: &dyn Disk, size_bytes: u64) -> Result<(), Error> {
        let file = disk.open(&self.path, true);
        let cut = file.and_then(|file| file.truncate(size_bytes).and_then(|()| file.sync()));
        self.size_bytes = size_bytes;
        cut.map_err(Error::io("cut", &self.path))
    }

    fn end_of_data(&self, start: u64) -> io::Result<u64> {
        const BLOCK_BYTES: u64 = 64 * 1024;
        let (mut end, mut block) = (self.size_bytes, Vec::new());
        while end > start {
            let first = end.saturating_sub(BLOCK_BYTES).max(start);
            block.clear();
            self.handle.reader(first).take(end - first).read_to_end(&mut block)?;
            match block.iter().rposition(|&byte| byte != 0) {
                Some(last) => return Ok(first + last as u64 + 1),
                None => end = first,
            }
        }
        Ok(end)
    }
}
