//! Lets a command read all shards at one position without borrowing them.
//!
//! Each shard leaves its share of the answer and goes on. The last to arrive takes all shares.

use std::any::Any;

use rondo_atomic::{AtomicUsize, Ordering};
use rondo_sequence::AtomicBox;

use super::Keys;

/// Where the pieces of one call meet.
pub struct Gathering {
    shares: Box<[AtomicBox<Box<dyn Any + Send>>]>,
    shares_left: AtomicUsize,
}

impl Gathering {
    pub fn new(shard_count: usize) -> Self {
        let shares = (0..shard_count).map(|_| AtomicBox::default()).collect();
        Gathering { shares, shares_left: AtomicUsize::new(shard_count) }
    }
}

impl Keys<'_> {
    /// Whether the running call is one piece of a gathered command.
    pub fn is_gathered(&self) -> bool {
        self.gathering.is_some()
    }

    /// Leaves what the held shards add to the answer. The piece that comes last gets all shares, in
    /// the order of their shards, and must reply. The others get `None`, and must not. A call that
    /// is not in pieces gets its own share back.
    pub fn gather<T: Send + 'static>(&self, share: T) -> Option<Vec<T>> {
        let Some(Gathering { shares, shares_left }) = self.gathering else {
            return Some(vec![share]);
        };
        shares[self.shards[0].index].put(Box::new(Box::new(share)));
        let take = |cell: &AtomicBox<Box<dyn Any + Send>>| {
            let share = *cell.take().expect("all pieces have arrived");
            *share.downcast().expect("all pieces run one handler")
        };
        (shares_left.fetch_sub(1, Ordering::AcqRel) == 1).then(|| shares.iter().map(take).collect())
    }
}
