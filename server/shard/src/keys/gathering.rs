//! Lets a command reach all shards at one position without borrowing them.
//!
//! Each shard leaves its share of the answer and goes on, and the last to arrive takes all shares.
//! Or the first to arrive works something out, and the others take that over.

use std::any::Any;
use std::sync::{Arc, Mutex};

use rondo_atomic::{AtomicUsize, Ordering};
use rondo_sequence::AtomicBox;

use super::Keys;
use crate::subscriber_table::SubscriberTable;

/// Where the pieces of one call meet.
pub struct Gathering {
    shares: Box<[AtomicBox<Box<dyn Any + Send>>]>,
    shares_left: AtomicUsize,
    /// The subscribers as the first piece has left them.
    subscribers: Mutex<Option<Arc<SubscriberTable>>>,
}

impl Gathering {
    pub fn new(shard_count: usize) -> Self {
        let shares = (0..shard_count).map(|_| AtomicBox::default()).collect();
        Gathering {
            shares,
            shares_left: AtomicUsize::new(shard_count),
            subscribers: Mutex::default(),
        }
    }

    /// What `change` gave the first piece. The last piece leaves no reference behind in the round.
    fn subscribers(&self, change: impl FnOnce() -> Arc<SubscriberTable>) -> Arc<SubscriberTable> {
        let mut first = self.subscribers.lock().expect("a panic ends the process");
        let table = first.take().unwrap_or_else(change);
        *first = (self.shares_left.fetch_sub(1, Ordering::AcqRel) > 1).then(|| Arc::clone(&table));
        table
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
        let Some(Gathering { shares, shares_left, .. }) = self.gathering else {
            return Some(vec![share]);
        };
        shares[self.shards[0].index].put(Box::new(Box::new(share)));
        let take = |cell: &AtomicBox<Box<dyn Any + Send>>| {
            let share = *cell.take().expect("all pieces have arrived");
            *share.downcast().expect("all pieces run one handler")
        };
        (shares_left.fetch_sub(1, Ordering::AcqRel) == 1).then(|| shares.iter().map(take).collect())
    }

    /// Changes the subscribers at this position. Of a gathered call's pieces only the first to arrive
    /// runs `change`, and must reply. Any other call must hold all shards.
    pub fn change_subscriber_table(&mut self, change: impl FnOnce(&mut SubscriberTable)) {
        debug_assert!(self.is_gathered() || self.holds_all_shards());
        // With the held shards' references gone, a table that no other shard has is not copied.
        let held = self.shards.iter_mut().fold(None, |_, shard| shard.subscriber_table.take());
        let changed = || {
            let mut table = held.unwrap_or_default();
            change(Arc::make_mut(&mut table));
            table
        };
        let table = match self.gathering {
            Some(gathering) => gathering.subscribers(changed),
            None => changed(),
        };
        if !table.is_empty() {
            for shard in self.shards.iter_mut() {
                shard.subscriber_table = Some(Arc::clone(&table));
            }
        }
    }
}
