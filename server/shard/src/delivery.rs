//! What shards send to connections. A core hands them out in the order of their positions,
//! and only up to the frontier, when no earlier one can still come.

use std::cmp::Ordering;

use rondo_resp::Chunk;

use crate::prelude::*;
use crate::subscriber_table::Recipients;

pub enum Delivery {
    /// A published message: its frame without the first byte, which depends on the protocol.
    /// It names the client whose command has sent it, unless that is a script.
    Message(Arc<Recipients>, Chunk, Option<ClientId>),
    /// A key that a client may have cached has changed. `None` is all of them.
    Invalidation(Address, Option<Box<[u8]>>),
    /// A key has changed under a `BCAST` prefix. Such keys are sent together for each prefix.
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
    /// Clients on this shard wait for a connection's lease, so it has to hear when that closes.
    LeaseAwaited {
        holder: Address,
        shard: usize,
    },
    Close(Address),
    /// The message at this position, which takes that much memory, may go to the cluster's bus.
    Forward {
        byte_count: usize,
    },
}

/// When more than this waits to be delivered on one core, no core starts further commands, and what
/// running ones send is charged to its recipients.
pub const CONGESTED_BYTES: u64 = 4 << 20;

impl Delivery {
    /// About the memory that it takes while it is queued.
    #[inline]
    pub fn byte_count(&self) -> usize {
        size_of::<QueuedDelivery>()
            + match self {
                Delivery::Message(_, body, _) => body.capacity(),
                Delivery::Invalidation(_, key) => key.as_ref().map_or(0, |key| key.len()),
                Delivery::Broadcast { prefix, key, .. } => prefix.len() + key.len(),
                Delivery::Push(_, frames)
                | Delivery::Reply(_, frames)
                | Delivery::Answer(_, frames) => frames.capacity(),
                Delivery::Forward { byte_count } => *byte_count,
                Delivery::Alarm(..) | Delivery::LeaseAwaited { .. } | Delivery::Close(_) => 0,
            }
    }

    /// The clients whose output this adds to.
    pub fn recipients(&self) -> impl Iterator<Item = Address> {
        let (many, one) = match self {
            Delivery::Message(recipients, ..) => (Some(recipients.iter()), None),
            Delivery::Invalidation(to, _)
            | Delivery::Broadcast { to, .. }
            | Delivery::Push(to, _)
            | Delivery::Reply(to, _)
            | Delivery::Answer(to, _) => (None, Some(to)),
            Delivery::Alarm(..)
            | Delivery::LeaseAwaited { .. }
            | Delivery::Close(_)
            | Delivery::Forward { .. } => (None, None),
        };
        many.into_iter().flatten().chain(one).copied()
    }
}

/// Who has been charged for a delivery.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charged {
    Nobody,
    Core,
    CoreAndRecipients,
}

pub struct QueuedDelivery {
    pub position: Position,
    pub delivery: Delivery,
    pub charged: Charged,
}

/// The earliest delivery is the greatest, so that it tops a heap.
impl Ord for QueuedDelivery {
    fn cmp(&self, other: &Self) -> Ordering {
        other.position.cmp(&self.position)
    }
}

impl PartialOrd for QueuedDelivery {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for QueuedDelivery {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

impl Eq for QueuedDelivery {}
