//! Follows each cache line that holds an observed atomic or queue from thread to thread.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::thread::{self, ThreadId};

use rondo_atomic::Access;

const LINE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Writes that another thread has then used. Those that one thread makes to a line in a row
    /// count once, since the line moves once.
    pub writes: u64,
    /// How often a thread has used a line that another had written since it last looked.
    pub fetches: u64,
}

#[derive(Default)]
struct Ledger {
    /// For each line that was written, its last writer and then those who have read it since.
    holders: HashMap<usize, Vec<ThreadId>>,
    counts: Counts,
}

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);

pub fn record(address: usize, access: Access) {
    let (line, thread) = (address / LINE_BYTES, thread::current().id());
    let Ledger { holders, counts } = &mut *LEDGER.lock().unwrap();
    if let Some(holders) = holders.get_mut(&line).filter(|holders| !holders.contains(&thread)) {
        counts.writes += u64::from(holders.len() == 1);
        counts.fetches += 1;
        holders.push(thread);
    }
    if access == Access::Write {
        holders.insert(line, vec![thread]);
    }
}

/// The counts since the last call.
pub fn take_counts() -> Counts {
    std::mem::take(&mut LEDGER.lock().unwrap().counts)
}
