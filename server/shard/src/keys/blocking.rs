//! How a command asks to wait for keys, and how a change marks their queues as due. The engine
//! serves those queues.

use std::collections::VecDeque;

use super::Walker;
use crate::prelude::*;
use crate::state::Waiter;

/// What a command that cannot answer yet waits for.
pub struct Wait {
    pub keys: Requests,
    /// The type that a key must hold to end the wait. With `None`, the command is run again after
    /// any change, a removal included.
    pub kind: Option<Kind>,
    pub deadline_ms: Option<u64>,
    /// When to run it again even if nothing has changed.
    pub retry_ms: Option<u64>,
    /// Other arguments to run it again with, without the command's name.
    pub arguments: Option<Requests>,
    /// While it has to go on waiting, so have all behind it, and they are not run again.
    pub stops_queue: bool,
}

impl Wait {
    pub fn new<'k>(
        keys: impl IntoIterator<Item = &'k [u8]>,
        kind: Kind,
        deadline_ms: Option<u64>,
    ) -> Self {
        let keys = keys.into_iter().collect();
        Wait {
            keys,
            kind: Some(kind),
            deadline_ms,
            retry_ms: None,
            arguments: None,
            stops_queue: false,
        }
    }
}

#[derive(Default)]
pub struct Waiting {
    /// What the running handler has asked for.
    pub wait_request: Option<Box<Wait>>,
    /// The work that ends that wait, if it is a walk.
    pub walker: Option<Box<dyn Walker>>,
    /// The position at which the waiter that is being run again had blocked.
    pub served: Option<Position>,
    /// The time that waiters have counted as their own, since the clock was read for their feeder.
    pub served_ns: u64,
    /// The local index, the database and the name of each key whose waiters are to be served.
    pub signalled: VecDeque<(usize, usize, Box<[u8]>)>,
}

impl Keys<'_> {
    /// Makes the caller wait, in place of a reply. Within a transaction or a script, where nothing
    /// waits, this replies as a timeout does.
    pub fn block(&mut self, wait: Wait, reply: &mut Reply) {
        if self.is_nested {
            reply.null_array();
        } else {
            self.waiting.wait_request = Some(Box::new(wait));
        }
    }

    /// Makes the caller wait until a task answers it.
    pub fn wait_for_no_key(&mut self) {
        let keys = Requests::default();
        let wait = Wait {
            keys,
            kind: None,
            deadline_ms: None,
            retry_ms: None,
            arguments: None,
            stops_queue: false,
        };
        self.waiting.wait_request = Some(Box::new(wait));
    }

    /// Whether a blocking command may take from `key`. It may not while the key is kept for a
    /// client that has waited longer.
    pub fn may_take(&self, key: &[u8]) -> bool {
        self.waiting.served.is_none_or(|ticket| {
            !self.shards[self.local_index_of(key)].blocked.is_held_before(self.db, key, ticket)
        })
    }

    pub fn waiter(&self, id: ClientId) -> Option<Arc<Waiter>> {
        self.shards().find_map(|shard| shard.blocked.waiter(id)).cloned()
    }

    pub(super) fn signal(&mut self, local_index: usize, db: usize, key: &[u8], has_changed: bool) {
        if self.shards[local_index].blocked.signal(db, key, has_changed) {
            self.waiting.signalled.push_back((local_index, db, key.into()));
        }
    }

    /// Marks all keys of a waiter as ready. The caller must hold their shards.
    pub fn signal_keys(&mut self, waiter: &Waiter, has_changed: bool) {
        for key in waiter.keys.all() {
            self.signal(self.local_index_of(key), waiter.caller.db, key, has_changed);
        }
    }
}
