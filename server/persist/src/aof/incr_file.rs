//! An incremental file that is being appended to.

use std::io;
use std::sync::Arc;

use rondo_resp::Output;

use crate::disk::File;

#[derive(Clone)]
pub struct IncrFile {
    pub file: Arc<dyn File>,
    pub size_bytes: u64,
}

impl IncrFile {
    /// Appends all or nothing, and gives the file with its new size.
    pub(super) fn append(self, records: &Output) -> io::Result<IncrFile> {
        let mut slices = Vec::from_iter(records.slices().map(io::IoSlice::new));
        // If the truncation fails too, the next try overwrites the torn tail, or a load cuts it.
        (self.file.write_slices_at(&mut slices, self.size_bytes))
            .inspect_err(|_| _ = self.file.truncate(self.size_bytes))?;
        Ok(IncrFile { size_bytes: self.size_bytes + records.len() as u64, ..self })
    }

    pub(super) fn is(&self, file: &Arc<dyn File>) -> bool {
        Arc::ptr_eq(&self.file, file)
    }
}
