//! Finds out what a seccomp filter would kill the process for, by letting a child try it.

use std::{fs, process};

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::ForkResult;

use crate::service::fork;

/// Whether the process would outlive `attempt`, be it refused or not. Call this before any thread
/// is started.
pub fn survives<T>(attempt: impl FnOnce() -> T) -> bool {
    if is_unfiltered() {
        return true;
    }
    match fork() {
        Ok(ForkResult::Child) => {
            // This only keeps a killed child from leaving a core dump, so a failure is harmless.
            let _ = prctl::set_dumpable(false);
            attempt();
            process::exit(0)
        }
        Ok(ForkResult::Parent { child }) => {
            !matches!(waitpid(child, None), Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) | Err(_))
        }
        Err(_) => false,
    }
}

fn is_unfiltered() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "0"]))
}
