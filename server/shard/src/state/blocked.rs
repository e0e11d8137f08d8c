//! The queues in which blocked clients wait for a shard's keys.

use std::ops::Bound;

use rondo_model::client::Caller;
use rondo_sequence::AtomicBox;

use super::key_map::KeyMap;
use crate::keys::Walker;
use crate::prelude::*;

/// A blocked command. It waits for as long as it stands in the queues of its keys.
pub struct Waiter {
    pub caller: Caller,
    pub command: &'static Command,
    /// What is run again, without the command's name.
    pub arguments: Requests,
    /// The request as the client sent it, for the slow log.
    pub request: Requests,
    pub keys: Requests,
    /// The shards of all keys that the command touches.
    pub shards: ShardSet,
    /// The type of value that ends the wait. With `None`, any change runs the command again.
    pub kind: Option<Kind>,
    /// Those behind it are not run again while it waits, so it keeps the alarm for all of them.
    pub stops_queue: bool,
    /// On the steady clock.
    pub deadline_ms: Option<u64>,
    /// Where it blocked, which is its place in every queue.
    pub ticket: Position,
    /// Set if the command walks the keyspace. It holds the walk while no task does.
    pub walking: Option<AtomicBox<Walking>>,
}

/// A walk that is under way.
pub struct Walking {
    pub walker: Box<dyn Walker>,
    /// The time that its slices have taken.
    pub elapsed_ns: u64,
}

impl Walking {
    pub fn start(walker: Box<dyn Walker>) -> AtomicBox<Walking> {
        Box::new(Walking { walker, elapsed_ns: 0 }).into()
    }
}

#[derive(Default)]
struct WaitQueue {
    /// The waiters in order, each with the value of `changes` when its command last ran.
    places: BTreeMap<Position, (Arc<Waiter>, u64)>,
    changes: u64,
    /// How many of the waiters are woken by any change, and not only by a value of their type.
    any_change_count: usize,
    is_queued: bool,
    /// The first waiter, if it needs other shards. Those behind it wait until it has run again.
    held_by: Option<Position>,
}

#[derive(Default)]
pub struct BlockedClients {
    by_key: KeyMap<WaitQueue>,
    by_client: HashMap<ClientId, Arc<Waiter>>,
    any_change_key_count: usize,
    /// The waiters that are first in a queue but may not run yet, as during a pause.
    postponed: HashMap<ClientId, Arc<Waiter>>,
}

impl BlockedClients {
    #[inline]
    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    /// The keys whose removal would end someone's wait.
    pub fn any_change_key_count(&self) -> usize {
        self.any_change_key_count
    }

    pub(crate) fn keys(&self, db: usize) -> Vec<Box<[u8]>> {
        self.by_key.keys(db)
    }

    pub(crate) fn waiter(&self, id: ClientId) -> Option<&Arc<Waiter>> {
        self.by_client.get(&id)
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        self.by_client.values()
    }

    pub fn postpone(&mut self, waiter: Arc<Waiter>) {
        self.postponed.insert(waiter.caller.client.id(), waiter);
    }

    pub fn take_postponed(&mut self) -> impl Iterator<Item = Arc<Waiter>> + use<> {
        std::mem::take(&mut self.postponed).into_values()
    }

    /// Notes a waiter that stands in no queue.
    pub fn admit(&mut self, waiter: &Arc<Waiter>) {
        self.by_client.insert(waiter.caller.client.id(), Arc::clone(waiter));
    }

    pub fn dismiss(&mut self, waiter: &Waiter) {
        self.by_client.remove(&waiter.caller.client.id());
        self.postponed.remove(&waiter.caller.client.id());
    }

    pub fn join(&mut self, key: &[u8], waiter: &Arc<Waiter>) {
        let queue = self.by_key.get_or_default(waiter.caller.db, key);
        if queue.places.insert(waiter.ticket, (Arc::clone(waiter), queue.changes)).is_none()
            && waiter.kind.is_none()
        {
            self.any_change_key_count += usize::from(queue.any_change_count == 0);
            queue.any_change_count += 1;
        }
        self.admit(waiter);
    }

    pub fn leave(&mut self, key: &[u8], waiter: &Waiter) {
        self.dismiss(waiter);
        let Some(queue) = self.by_key.get_mut(waiter.caller.db, key) else { return };
        if queue.places.remove(&waiter.ticket).is_some() && waiter.kind.is_none() {
            queue.any_change_count -= 1;
            self.any_change_key_count -= usize::from(queue.any_change_count == 0);
        }
        if queue.places.is_empty() {
            self.by_key.remove(waiter.caller.db, key);
        }
    }

    /// Notes that a key's queue is to be served, and returns whether that is news.
    pub(crate) fn signal(&mut self, db: usize, key: &[u8], has_changed: bool) -> bool {
        self.by_key.get_mut(db, key).is_some_and(|queue| {
            queue.changes += u64::from(has_changed);
            !std::mem::replace(&mut queue.is_queued, true)
        })
    }

    /// Starts serving a queue.
    pub fn open(&mut self, db: usize, key: &[u8]) {
        if let Some(queue) = self.by_key.get_mut(db, key) {
            (queue.is_queued, queue.held_by) = (false, None);
        }
    }

    /// The first waiter past `after` that has yet to see the key as it is now, holding `kind`.
    pub fn next(
        &self,
        db: usize,
        key: &[u8],
        after: Bound<Position>,
        kind: Option<Kind>,
    ) -> Option<Arc<Waiter>> {
        let queue = self
            .by_key
            .get(db, key)
            .filter(|queue| kind.is_some() || queue.any_change_count > 0)?;
        let mut places = queue.places.range((after, Bound::Unbounded)).map(|(_, place)| place);
        let is_due = |(waiter, tried): &&(Arc<Waiter>, u64)| {
            *tried != queue.changes && (waiter.kind.is_none() || waiter.kind == kind)
        };
        places.find(is_due).map(|(waiter, _)| Arc::clone(waiter))
    }

    pub fn mark_tried(&mut self, key: &[u8], waiter: &Waiter) {
        if let Some(queue) = self.by_key.get_mut(waiter.caller.db, key) {
            queue.places.entry(waiter.ticket).and_modify(|(_, tried)| *tried = queue.changes);
        }
    }

    pub fn hold(&mut self, key: &[u8], waiter: &Waiter) {
        if let Some(queue) = self.by_key.get_mut(waiter.caller.db, key) {
            queue.held_by = Some(waiter.ticket);
        }
    }

    /// Whether the key is kept for a waiter that came before `ticket`.
    pub(crate) fn is_held_before(&self, db: usize, key: &[u8], ticket: Position) -> bool {
        self.by_key.get(db, key).and_then(|queue| queue.held_by).is_some_and(|held| held < ticket)
    }
}
