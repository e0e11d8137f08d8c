//! What all shards have in common, and may use without a position: the budgets, the list of
//! clients, the cores' mailboxes and the process.

mod bus_outbox;
mod client_budget;
mod lazyfree;
mod memory;
mod platform;

use crossbeam::utils::CachePadded;
use crossbeam_skiplist::SkipMap;
use rondo_atomic::{AtomicUsize, Ordering, SegQueue};
use rondo_compression::Trainer;
use rondo_curve::Curve;

use crate::delivery::QueuedDelivery;
use crate::monitoring::Traffic;
use crate::prelude::*;
pub use bus_outbox::BusOutbox;
pub use client_budget::ClientBudget;
pub use lazyfree::Lazyfree;
pub use memory::MemoryBudget;
pub use platform::{CpuTimes, Job, Platform, ProcessInfo, ReconfigureError};

/// What shards leave for one core's connections, and what that core shows them.
#[derive(Default)]
pub struct Mailbox {
    pub deliveries: SegQueue<QueuedDelivery>,
    /// What the deliveries that were sent to it and are not yet delivered take.
    pub delivery_bytes: Gauge,
    /// The core's clients that are to be closed for passing a limit on their buffers.
    pub disconnections: SegQueue<Address>,
    /// The empty buffers that the core keeps for reuse.
    pub pooled_bytes: Gauge,
    pub traffic: Traffic,
}

pub struct Shared {
    pub mailboxes: Box<[CachePadded<Mailbox>]>,
    pub bus_outbox: BusOutbox,
    pub memory: MemoryBudget,
    pub(crate) curve: Curve,
    pub client_budget: ClientBudget,
    pub platform: Box<dyn Platform>,
    pub clients: SkipMap<ClientId, Arc<Client>>,
    pub blocked_clients: Gauge,
    pub tracked_keys: Gauge,
    /// What snapshots hold until it is written.
    pub snapshot_bytes: Gauge,
    pub trainer: Trainer,
    pub training_ns: Gauge,
    lazyfree: Lazyfree,
    hold_count: AtomicUsize,
    /// Ends the sleep of a core.
    wake: Box<dyn Fn(usize) + Send + Sync>,
}

impl Shared {
    pub fn new(
        shard_count: usize,
        platform: Box<dyn Platform>,
        wake: Box<dyn Fn(usize) + Send + Sync>,
    ) -> Self {
        let memory = MemoryBudget::new(shard_count);
        Shared {
            mailboxes: (0..shard_count).map(|_| CachePadded::default()).collect(),
            bus_outbox: BusOutbox::default(),
            curve: Curve::default(),
            trainer: Trainer::new(Arc::clone(&memory.dictionaries)),
            training_ns: Gauge::default(),
            memory,
            client_budget: ClientBudget::default(),
            platform,
            clients: SkipMap::new(),
            blocked_clients: Gauge::default(),
            tracked_keys: Gauge::default(),
            snapshot_bytes: Gauge::default(),
            lazyfree: Lazyfree::default(),
            hold_count: AtomicUsize::new(0),
            wake,
        }
    }

    #[inline]
    pub fn shard_count(&self) -> usize {
        self.mailboxes.len()
    }

    #[inline]
    pub fn lazyfree(&self) -> &Lazyfree {
        &self.lazyfree
    }

    /// The traffic counters of each core.
    pub fn traffic(&self) -> impl Iterator<Item = &Traffic> {
        self.mailboxes.iter().map(|mailbox| &mailbox.traffic)
    }

    pub fn client(&self, id: ClientId) -> Option<Arc<Client>> {
        self.clients.get(&id).map(|entry| Arc::clone(entry.value()))
    }

    pub fn set_blocked(&self, client: &Client, is_blocked: bool) {
        match (client.set_flags(ClientFlags::BLOCKED, is_blocked), is_blocked) {
            (true, true) => _ = self.blocked_clients.add(1),
            (true, false) => self.blocked_clients.subtract(1),
            (false, _) => {}
        }
    }

    /// Adds or removes one hold. While there is any, new writes wait at their origins.
    pub(crate) fn hold_writes(&self, holds: bool) {
        debug_assert!(holds || self.holds_writes(), "each release follows a hold");
        if holds {
            self.hold_count.fetch_add(1, Ordering::AcqRel);
        } else if self.hold_count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wake_all();
        }
    }

    #[inline]
    pub fn holds_writes(&self) -> bool {
        self.hold_count.load(Ordering::Acquire) > 0
    }

    pub fn wake_all(&self) {
        (0..self.shard_count()).for_each(|core| (self.wake)(core));
    }
}
