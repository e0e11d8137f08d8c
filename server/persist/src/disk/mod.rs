//! The few file operations that persistence needs, and helpers built on them.

mod ring;
mod system;
mod temp;

use std::any::Any;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::path::Path;
use std::sync::Arc;

pub use ring::use_io_uring;
pub use system::SystemDisk;
pub(crate) use temp::TempFile;

use crate::Error;

/// As in POSIX, bytes are durable once their file is synced, and names once their directory is.
pub trait Disk: Send + Sync {
    /// Opens a file for reading, and for writing too if `writes`.
    fn open(&self, path: &Path, writes: bool) -> io::Result<Arc<dyn File>>;

    /// Makes an empty file, in place of any other.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    fn exists(&self, path: &Path) -> io::Result<bool>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// The directory may exist.
    fn create_dir(&self, path: &Path) -> io::Result<()>;

    fn sync_dir(&self, path: &Path) -> io::Result<()>;

    /// Locks a name in `dir` until the result is dropped. Gives `None` if another process has it.
    fn lock_name(&self, dir: &Path, name: &Path) -> io::Result<Option<Box<dyn Any + Send>>>;
}

pub trait File: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// May take only some of the bytes.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;

    /// Like [`File::write_at`], for consecutive slices, of which there is at least one.
    fn write_vectored_at(&self, slices: &[IoSlice], offset: u64) -> io::Result<usize> {
        self.write_at(&slices[0], offset)
    }

    fn size(&self) -> io::Result<u64>;

    fn truncate(&self, size: u64) -> io::Result<()>;

    /// After an error, what was written since the last sync may be lost whatever later ones say.
    fn sync(&self) -> io::Result<()>;
}

impl dyn File {
    pub(crate) fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_slices_at(&mut [IoSlice::new(bytes)], offset)
    }

    pub(crate) fn write_slices_at(
        &self,
        mut slices: &mut [IoSlice],
        mut offset: u64,
    ) -> io::Result<()> {
        IoSlice::advance_slices(&mut slices, 0);
        while !slices.is_empty() {
            match self.write_vectored_at(slices, offset) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => {
                    IoSlice::advance_slices(&mut slices, len);
                    offset += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads on from `offset`.
    pub(crate) fn reader(&self, offset: u64) -> impl Read {
        Reader { file: self, offset }
    }
}

struct Reader<'a> {
    file: &'a dyn File,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl dyn Disk {
    pub(crate) fn has(&self, path: &Path) -> Result<bool, Error> {
        self.exists(path).map_err(Error::io("look for", path))
    }

    /// Makes the name of `path` durable.
    pub(crate) fn sync_parent(&self, path: &Path) -> Result<(), Error> {
        let dir = path.parent().unwrap_or(path);
        self.sync_dir(dir).map_err(Error::io("sync the directory", dir))
    }

    /// Removes a file that nothing needs, if it is there. A failure only wastes space.
    pub(crate) fn discard(&self, path: &Path) {
        use ErrorKind::{NotADirectory, NotFound};
        match self.remove(path) {
            Err(error) if !matches!(error.kind(), NotFound | NotADirectory) => {
                log::warn!("{}", Error::io("remove", path)(error));
            }
            _ => {}
        }
    }
}
