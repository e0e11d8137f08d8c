//! A queue of bytes in a file, for those of a snapshot that have to leave memory before a slow
//! replica can take it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

#[derive(Default)]
pub(crate) struct Overflow {
    /// It has no name, so no crash leaves it behind.
    file: Option<File>,
    start: u64,
    end: u64,
}

impl Overflow {
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// After an error the queue is as it was.
    pub fn push(&mut self, bytes: &[u8], dir: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(dir)?),
        };
        file.write_all_at(bytes, self.end)?;
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Takes the oldest bytes.
    pub fn pop(&mut self, most_bytes: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most_bytes.min((self.end - self.start) as usize)];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, self.start))?;
        self.start += bytes.len() as u64;
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
        }
        Ok(bytes)
    }
}
