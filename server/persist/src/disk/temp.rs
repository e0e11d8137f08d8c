//! A file that is written under a temporary name, and takes its real one only when it is whole.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_rdb::Finished;

use super::{Disk, File};
use crate::Error;

/// Syncing after every so many bytes keeps each sync too short to hold up other writers.
const SYNC_STEP_BYTES: u64 = 8 << 20;

/// Dropping it removes the file, unless that has been renamed.
pub struct TempFile {
    disk: Arc<dyn Disk>,
    pub file: Arc<dyn File>,
    pub path: PathBuf,
    pub size_bytes: u64,
    pub syncs_in_steps: bool,
    synced_bytes: u64,
    is_renamed: bool,
}

impl TempFile {
    pub fn create(disk: &Arc<dyn Disk>, path: PathBuf) -> Result<TempFile, Error> {
        Ok(TempFile {
            disk: Arc::clone(disk),
            file: disk.create(&path).map_err(Error::io("create", &path))?,
            path,
            size_bytes: 0,
            syncs_in_steps: false,
            synced_bytes: 0,
            is_renamed: false,
        })
    }

    /// Fills it with the snapshot that `write` makes, and syncs it.
    pub fn fill(
        &mut self,
        write: impl FnOnce(&mut TempFile) -> io::Result<Finished<&mut TempFile>>,
    ) -> Result<(), Error> {
        let written = write(self).and_then(|Finished { sink, header_patch, .. }| {
            header_patch.map_or(Ok(()), |header| sink.file.write_all_at(&header, 0))
        });
        written.map_err(Error::io("write", &self.path))?;
        self.sync()
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync().map_err(Error::io("sync", &self.path))
    }

    /// The name is durable only after a sync of the directory.
    pub fn rename(&mut self, path: &Path) -> Result<(), Error> {
        self.disk.rename(&self.path, path).map_err(Error::io("replace", path))?;
        (self.path, self.is_renamed) = (path.to_owned(), true);
        Ok(())
    }
}

impl Write for TempFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.syncs_in_steps && self.size_bytes - self.synced_bytes >= SYNC_STEP_BYTES {
            self.file.sync()?;
            self.synced_bytes = self.size_bytes;
        }
        let len = self.file.write_at(bytes, self.size_bytes)?;
        self.size_bytes += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !self.is_renamed {
            self.disk.discard(&self.path);
        }
    }
}
