//! What shards send to connections. A core delivers its letters in the order of their positions,
//! and only up to the frontier, when no earlier one can still come.

use std::cmp::Ordering;
use std::sync::Arc;

use rondo_resp::{Chunk, Output};

use crate::audience::Recipients;
use crate::client::Address;
use crate::position::Position;

pub(crate) enum Mail {
    /// A published message: its frame without the first byte, which depends on the protocol.
    Message(Arc<Recipients>, Chunk),
    /// A key that a client may have cached has changed. `None` is all of them.
    Invalidation(Address, Option<Box<[u8]>>),
    /// The same for a broadcast, whose keys are sent together for each prefix.
    Broadcast {
        to: Address,
        prefix: Box<[u8]>,
        key: Box<[u8]>,
    },
    /// A frame that answers no request.
    Push(Address, Output),
    /// The reply of a connection that also gets pushes.
    Reply(Address, Output),
    /// The reply that a blocked connection waits for.
    Answer(Address, Output),
    /// When to run a blocked connection's command again.
    Alarm(Address, u64),
    Close(Address),
}

pub(crate) struct Letter {
    pub position: Position,
    pub mail: Mail,
}

/// The earliest letter is the greatest, so that it tops a heap.
impl Ord for Letter {
    fn cmp(&self, other: &Self) -> Ordering {
        other.position.cmp(&self.position)
    }
}

impl PartialOrd for Letter {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Letter {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

impl Eq for Letter {}
