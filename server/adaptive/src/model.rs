//! What all shards share: the clock, the evidence, and the densities that follow from it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use crate::evidence::Evidence;
use crate::usage::CELLS;

/// The clock counts in fractions of a tick, with this many bits.
pub(crate) const FRACTION_BITS: u32 = 32;

pub struct Model {
    clock: AtomicU64,
    /// The keys that may be evicted, on all shards.
    key_count: AtomicUsize,
    has_evicted: AtomicBool,
    is_in_scan: AtomicBool,
    /// The evidence, and the tick at which the densities were last worked out.
    evidence: Mutex<(Evidence, u32)>,
    /// The bits of each cell's hits for each tick, as an `f32`.
    densities: [AtomicU32; CELLS],
}

impl Model {
    /// A model without evidence, which prefers keys that were used lately and often.
    pub fn new(first_tick: u32) -> Self {
        let (mut evidence, densities) = (Evidence::new(), [const { AtomicU32::new(0) }; CELLS]);
        evidence.renew(|cell, density| densities[cell].store(density.to_bits(), Relaxed));
        Model {
            clock: AtomicU64::new(u64::from(first_tick) << FRACTION_BITS),
            key_count: AtomicUsize::new(0),
            has_evicted: AtomicBool::new(false),
            is_in_scan: AtomicBool::new(false),
            evidence: Mutex::new((evidence, first_tick)),
            densities,
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> u32 {
        (self.clock.load(Relaxed) >> FRACTION_BITS) as u32
    }

    pub(crate) fn advance(&self, fractions: u64) {
        self.clock.fetch_add(fractions, Relaxed);
    }

    #[inline]
    pub(crate) fn is_in_scan(&self) -> bool {
        self.is_in_scan.load(Relaxed)
    }

    pub(crate) fn has_evicted(&self) -> bool {
        self.has_evicted.load(Relaxed)
    }

    #[inline]
    pub(crate) fn note_eviction(&self) {
        if !self.has_evicted() {
            self.has_evicted.store(true, Relaxed);
        }
    }

    /// Replaces one shard's part in the number of keys, and returns the total.
    pub(crate) fn recount(&self, old_count: usize, new_count: usize) -> usize {
        let change = new_count.wrapping_sub(old_count);
        self.key_count.fetch_add(change, Relaxed).wrapping_add(change)
    }

    #[inline]
    pub(crate) fn density(&self, cell: usize) -> f32 {
        f32::from_bits(self.densities[cell].load(Relaxed))
    }

    /// Lets `add` add to the evidence, and renews the densities if they are `period` ticks old.
    pub(crate) fn learn(&self, period: u32, add: impl FnOnce(&mut Evidence)) {
        let mut guard = self.evidence.lock().unwrap_or_else(PoisonError::into_inner);
        let ((evidence, renewed), now) = (&mut *guard, self.now());
        add(evidence);
        if now.wrapping_sub(*renewed) >= period {
            evidence.fade(now.wrapping_sub(std::mem::replace(renewed, now)));
            evidence.renew(|cell, density| self.densities[cell].store(density.to_bits(), Relaxed));
            self.is_in_scan.store(evidence.is_in_scan(), Relaxed);
        }
    }
}
