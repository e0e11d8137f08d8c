//! A file that is written under a temporary name, and takes its real one only when it is whole.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rondo_engine::snapshot::{Snapshot, SnapshotProgress};
use rondo_rdb::{Finished, Version};

use super::{Disk, File};
use crate::Error;

/// Syncing after every so many bytes keeps each sync too short to hold up other writers.
const SYNC_STEP_BYTES: u64 = 8 << 20;
/// A core that shares its CPU with this thread gets it back after each write of this size, and not
/// only when the kernel's time slice ends.
const WRITE_BYTES: usize = 256 * 1024;
/// Nothing signals that a snapshot's buffer fills up, so the wait for a sync polls.
const POLL: Duration = Duration::from_millis(1);

/// Dropping it removes the file, unless that has been renamed.
pub struct TempFile {
    disk: Arc<dyn Disk>,
    pub file: Arc<dyn File>,
    pub path: PathBuf,
    pub size_bytes: u64,
    pub syncs_in_steps: bool,
    synced_bytes: u64,
    /// The background snapshot that fills it.
    source: Option<SnapshotProgress>,
    running_sync: Option<JoinHandle<io::Result<()>>>,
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
            source: None,
            running_sync: None,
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
        self.end_step().map_err(Error::io("sync", &self.path))?;
        self.sync()
    }

    pub fn fill_in_background(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        self.source = Some(snapshot.progress());
        self.fill(|temp| snapshot.write_to(temp, Version::BASE))
    }

    /// A background snapshot syncs on another thread. It keeps to the pace of those syncs only
    /// while its buffer has room, since a full one would hold the clients' writes.
    fn sync_step(&mut self) -> io::Result<()> {
        let Some(source) = &self.source else {
            self.synced_bytes = self.size_bytes;
            return self.file.sync();
        };
        while self.running_sync.as_ref().is_some_and(|sync| !sync.is_finished()) {
            if !source.may_wait() {
                return Ok(());
            }
            thread::sleep(POLL);
        }
        self.end_step()?;
        let (file, builder) = (Arc::clone(&self.file), thread::Builder::new().name("sync".into()));
        self.running_sync = Some(builder.spawn(move || file.sync())?);
        self.synced_bytes = self.size_bytes;
        Ok(())
    }

    fn end_step(&mut self) -> io::Result<()> {
        let sync = self.running_sync.take();
        sync.map_or(Ok(()), |sync| sync.join().expect("a panic ends the process"))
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
            self.sync_step()?;
        }
        let len = self.file.write_at(&bytes[..bytes.len().min(WRITE_BYTES)], self.size_bytes)?;
        if self.source.as_ref().is_some_and(SnapshotProgress::may_wait) {
            thread::yield_now();
        }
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
