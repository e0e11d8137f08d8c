//! Where a master's snapshot waits until it is whole.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;

use rondo_config::{Config, DisklessLoad};

/// A file without a name. Under `repl-diskless-load`, what the disk refuses follows in memory.
pub struct Spool {
    /// Its limit is the number of bytes that are stored and not yet read.
    file: Option<io::Take<File>>,
    rest: VecDeque<Cursor<Vec<u8>>>,
    may_use_memory: bool,
}

impl Spool {
    pub fn new(config: &Config) -> io::Result<Spool> {
        let may_use_memory = config.replication.diskless_load != DisklessLoad::Disabled;
        let file = match tempfile::tempfile_in(&config.dir) {
            Err(error) if !may_use_memory => return Err(error),
            file => file.ok().map(|file| file.take(0)),
        };
        Ok(Spool { file, rest: VecDeque::new(), may_use_memory })
    }

    /// All calls of this come before the first read.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(file) = self.file.as_mut().filter(|_| self.rest.is_empty()) {
            match file.get_ref().write_all_at(bytes, file.limit()) {
                Ok(()) => {
                    file.set_limit(file.limit() + bytes.len() as u64);
                    return Ok(());
                }
                Err(error) if !self.may_use_memory => return Err(error),
                Err(_) => {}
            }
        }
        self.rest.push_back(Cursor::new(bytes.to_vec()));
        Ok(())
    }
}

impl Read for Spool {
    /// Memory is freed as it is read, so that the keys can take its place.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(file) = self.file.as_mut().filter(|file| file.limit() > 0) {
            return file.read(buffer);
        }
        while let Some(block) = self.rest.front_mut() {
            if block.position() < block.get_ref().len() as u64 {
                return block.read(buffer);
            }
            self.rest.pop_front();
        }
        Ok(0)
    }
}
