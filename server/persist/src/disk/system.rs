//! The kernel's files.

use std::any::Any;
use std::fs;
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crc_fast::CrcAlgorithm;
use nix::fcntl::{FcntlArg, fcntl};

use super::{Disk, File, ring};

/// Writes and syncs go through io_uring on a thread that has called [`ring::use_io_uring`].
pub struct SystemDisk;

impl Disk for SystemDisk {
    fn open(&self, path: &Path, writes: bool) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::options().read(true).write(writes).open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::create(path)?))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        match fs::File::open(path)?.sync_all() {
            // Some file systems cannot sync a directory, and have no need to.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            outcome => outcome,
        }
    }

    /// Locks one byte of the directory, picked by the name. That leaves no file behind and works
    /// on a full disk. A directory takes only shared locks, so this asks who else holds one.
    fn lock_name(&self, dir: &Path, name: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        let dir = fs::File::open(dir)?;
        let byte = crc_fast::checksum(CrcAlgorithm::Crc64Redis, name.as_os_str().as_bytes()) >> 2;
        let lock = |kind: libc::c_int| libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: byte as _,
            l_len: 1,
            l_pid: 0,
        };
        let mut conflict = lock(libc::F_WRLCK);
        let asked = fcntl(&dir, FcntlArg::F_OFD_SETLK(&lock(libc::F_RDLCK)))
            .and_then(|_| fcntl(&dir, FcntlArg::F_OFD_GETLK(&mut conflict)));
        match asked {
            Ok(_) if libc::c_int::from(conflict.l_type) != libc::F_UNLCK => return Ok(None),
            Ok(_) => {}
            Err(error) => log::warn!("No lock keeps other servers off {}: {error}", name.display()),
        }
        Ok(Some(Box::new(dir)))
    }
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        ring::run(self, async |file| file.write_at(bytes.to_vec(), offset).await)
            .unwrap_or_else(|| FileExt::write_at(self, bytes, offset))
    }

    fn write_vectored_at(&self, slices: &[IoSlice], offset: u64) -> io::Result<usize> {
        match &slices[..slices.len().min(libc::UIO_MAXIOV as usize)] {
            [bytes] => File::write_at(self, bytes, offset),
            slices => Ok(nix::sys::uio::pwritev(self, slices, offset as _)?),
        }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        ring::run(self, async |file| file.fdatasync().await).unwrap_or_else(|| self.sync_data())
    }
}
