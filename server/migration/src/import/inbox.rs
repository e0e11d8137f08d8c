//! Brings the source's bytes from the core that has its connection to the import's thread.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rondo_engine::services::slot_migration::Diversion;

use crate::lock;

/// With this much waiting, the rest stays in the socket and holds the source back.
pub(super) const FULL_BYTES: usize = 512 * 1024;

#[derive(Default)]
pub(super) struct Inbox {
    /// The bytes, and whether the connection has closed.
    state: Mutex<(Vec<u8>, bool)>,
    has_changed: Condvar,
}

impl Inbox {
    pub fn diversion(self: &Arc<Self>) -> Box<dyn Diversion> {
        Box::new(InboxWriter(Arc::clone(self)))
    }

    /// Fills `bytes` with what arrives within `wait`, and returns whether more may follow.
    pub fn take(&self, bytes: &mut Vec<u8>, wait: Duration) -> bool {
        let is_idle = |(bytes, is_closed): &mut (Vec<u8>, bool)| bytes.is_empty() && !*is_closed;
        let waited = self.has_changed.wait_timeout_while(lock(&self.state), wait, is_idle);
        let mut state = waited.expect("a panic ends the process").0;
        bytes.clear();
        std::mem::swap(bytes, &mut state.0);
        !state.1
    }
}

struct InboxWriter(Arc<Inbox>);

impl Diversion for InboxWriter {
    fn receive(&self, bytes: &[u8]) {
        lock(&self.0.state).0.extend_from_slice(bytes);
        self.0.has_changed.notify_one();
    }

    fn is_full(&self) -> bool {
        lock(&self.0.state).0.len() >= FULL_BYTES
    }
}

impl Drop for InboxWriter {
    fn drop(&mut self) {
        lock(&self.0.state).1 = true;
        self.0.has_changed.notify_one();
    }
}
