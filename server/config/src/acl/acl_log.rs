//! The record of what was denied, for `ACL LOG` and `INFO`. Only a denial takes its lock.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rondo_model::client::{Client, Gauge};
use rondo_model::error::{Denial, Reason};

/// A denial is merged with an equal one among this many latest entries, if that is recent.
const GROUPED_ENTRIES: usize = 10;
const GROUPED_MS: u64 = 60_000;
const WARNING_INTERVAL_MS: u64 = 60_000;

#[derive(Clone, Debug)]
pub struct AclLogEntry {
    pub id: u64,
    pub denial: Denial,
    pub count: u64,
    pub created_ms: u64,
    pub updated_ms: u64,
    /// The latest client, as `CLIENT INFO` shows it.
    pub client_info: String,
}

#[derive(Default)]
struct Log {
    /// The newest first.
    entries: VecDeque<AclLogEntry>,
    next_id: u64,
}

#[derive(Default)]
pub struct AclLog {
    log: Mutex<Log>,
    /// The number of denials for each [`Reason`].
    counts: [Gauge; 4],
    next_http_warning_ms: Gauge,
}

impl AclLog {
    pub fn record(&self, denial: &Denial, client_info: String, now_ms: u64, max_len: usize) {
        self.counts[denial.reason as usize].add(1);
        let Log { entries, next_id } = &mut *self.log();
        let alike = entries.iter().take(GROUPED_ENTRIES).position(|entry| {
            kind(&entry.denial) == kind(denial) && entry.updated_ms.abs_diff(now_ms) <= GROUPED_MS
        });
        let (id, count, created_ms) = match alike.and_then(|index| entries.remove(index)) {
            Some(entry) => (entry.id, entry.count + 1, entry.created_ms),
            None => (std::mem::replace(next_id, *next_id + 1), 1, now_ms),
        };
        let denial = denial.clone();
        entries.push_front(AclLogEntry {
            id,
            denial,
            count,
            created_ms,
            updated_ms: now_ms,
            client_info,
        });
        entries.truncate(max_len);
    }

    pub fn latest(&self, count: usize) -> Vec<AclLogEntry> {
        self.log().entries.iter().take(count).cloned().collect()
    }

    /// Empties the log. The counters in `INFO` are kept, as in Redis.
    pub fn clear(&self) {
        self.log().entries.clear();
    }

    pub fn count(&self, reason: Reason) -> u64 {
        self.counts[reason as usize].get()
    }

    pub fn warn_of_http(&self, client: &Client, now_ms: u64) {
        if now_ms >= self.next_http_warning_ms.get() {
            self.next_http_warning_ms.set(now_ms + WARNING_INTERVAL_MS);
            log::warn!(
                "Possible SECURITY ATTACK detected: {} sent an HTTP request, as a web page can \
                 make a browser do. The connection was closed.",
                client.endpoints.peer
            );
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn kind(denial: &Denial) -> impl PartialEq {
    (denial.reason, denial.context.name(), &denial.object, &denial.username)
}
