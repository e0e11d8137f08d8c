//! A thread's own glommio executor, which runs one file operation at a time.

#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::{fs, io};

use glommio::io::BufferedFile;
use glommio::{GlommioError, LocalExecutor, LocalExecutorBuilder};
use io_uring::{IoUring, Probe};

/// Buffered files use none of the memory that glommio sets aside for direct I/O.
const DIRECT_IO_BYTES: usize = 64 * 1024;

thread_local! {
    static EXECUTOR: OnceCell<LocalExecutor> = const { OnceCell::new() };
}

/// Sends the calling thread's writes and syncs through io_uring. After an error they stay plain.
pub fn use_io_uring() -> io::Result<()> {
    // glommio panics where either of these is denied.
    IoUring::new(2)?.submitter().register_probe(&mut Probe::new())?;
    let executor = LocalExecutorBuilder::default().io_memory(DIRECT_IO_BYTES).make()?;
    EXECUTOR.with(|cell| _ = cell.set(executor));
    Ok(())
}

/// Gives `None` if the thread has no executor, or the process no descriptor to spare.
pub fn run<T>(
    file: &fs::File,
    operation: impl AsyncFnOnce(&BufferedFile) -> glommio::Result<T, ()>,
) -> Option<io::Result<T>> {
    EXECUTOR.with(|cell| {
        let (executor, descriptor) = (cell.get()?, file.try_clone().ok()?.into_raw_fd());
        let outcome = executor.run(async {
            // SAFETY: the descriptor is a duplicate that nothing else owns.
            let file = unsafe { BufferedFile::from_raw_fd(descriptor) };
            let outcome = operation(&file).await;
            let closed = file.close().await;
            outcome.and_then(|value| closed.map(|()| value))
        });
        Some(outcome.map_err(|error| match error {
            GlommioError::EnhancedIoError { source, .. } => source,
            error => error.into(),
        }))
    })
}
