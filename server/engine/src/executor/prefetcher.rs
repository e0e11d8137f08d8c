//! Loads what the next steps will need while the present ones run.
//!
//! A lookup misses the cache twice, for its bucket and then for its entry, and mostly misses the
//! TLB too. A processor overlaps TLB misses only if they stand close together, so loads are asked
//! for in bursts: the buckets of the batch after next, and the entries of the next batch. What
//! lies past an entry's first lines is too much for a burst, and is asked for a few steps ahead.

use rondo_shard::eviction::KeyId;
use rondo_store::Lines;

use crate::prelude::*;
use crate::round::{Round, Step};

const BATCH_LEN: usize = 16;
const BATCH_COUNT: usize = 4;
const BODY_LEAD: usize = 3;

/// Hashes the first keys of a part that runs on one shard.
pub trait KeySource<'a> {
    /// Whether the part has only one step.
    const IS_LONE: bool;

    /// Moves on to a step, and gives its first key and that key's hash.
    fn advance(&mut self, number: usize, shard: &Shard) -> Option<(&'a [u8], KeyHash)>;
}

/// The only step of a part, which has no other to overlap its loads with.
pub struct LoneStep<'a>(pub &'a Round, pub &'a Step);

impl<'a> KeySource<'a> for LoneStep<'a> {
    const IS_LONE: bool = true;

    #[inline(always)]
    fn advance(&mut self, _: usize, shard: &Shard) -> Option<(&'a [u8], KeyHash)> {
        let LoneStep(round, step) = *self;
        let key = step.first_key(&round.requests)?;
        Some((key, shard.databases[round.callers[step.caller as usize].db].hash(key)))
    }
}

/// The first keys of some steps, and their hashes, which are the same in every database.
#[derive(Clone, Copy, Default)]
struct PrefetchBatch<'a> {
    keys: [Option<&'a [u8]>; BATCH_LEN],
    hashes: [KeyHash; BATCH_LEN],
    len: usize,
    /// The first step's database. A step in another one only misses the prefetch.
    db: usize,
    has_bodies: bool,
}

pub struct Prefetcher<'a> {
    round: &'a Round,
    steps: &'a [Step],
    window: [PrefetchBatch<'a>; BATCH_COUNT],
}

impl<'a> KeySource<'a> for Prefetcher<'a> {
    const IS_LONE: bool = false;

    #[inline(always)]
    fn advance(&mut self, number: usize, shard: &Shard) -> Option<(&'a [u8], KeyHash)> {
        let (batch, place) = (number / BATCH_LEN, number % BATCH_LEN);
        if place == 0 {
            self.load(batch, shard);
        }
        let PrefetchBatch { keys, hashes, has_bodies, .. } = &self.window[batch % BATCH_COUNT];
        if *has_bodies {
            self.load_body(number + BODY_LEAD, shard);
        }
        Some((keys[place]?, hashes[place]))
    }
}

impl<'a> Prefetcher<'a> {
    #[inline]
    pub fn new(round: &'a Round, steps: &'a [Step]) -> Self {
        Prefetcher { round, steps, window: Default::default() }
    }

    #[inline(never)]
    fn load_body(&self, number: usize, shard: &Shard) {
        let (batch, place) = (&self.window[number / BATCH_LEN % BATCH_COUNT], number % BATCH_LEN);
        if number < self.steps.len() && batch.keys[place].is_some() {
            shard.databases[batch.db].prefetch_body(batch.hashes[place]);
        }
    }

    #[inline(never)]
    fn load(&mut self, batch: usize, shard: &Shard) {
        let batch_count = self.steps.len().div_ceil(BATCH_LEN);
        let ahead =
            |lead| (if batch == 0 { 0 } else { batch + lead })..batch_count.min(batch + lead + 1);
        ahead(2).for_each(|batch| self.load_buckets(batch, shard));
        ahead(1).for_each(|batch| self.load_entries(batch, shard));
    }

    #[inline(always)]
    fn load_buckets(&mut self, number: usize, shard: &Shard) {
        let (steps, batch) =
            (&self.steps[number * BATCH_LEN..], &mut self.window[number % BATCH_COUNT]);
        batch.len = steps.len().min(BATCH_LEN);
        batch.db = self.round.callers[steps[0].caller as usize].db;
        let keyspace = &shard.databases[batch.db];
        batch.has_bodies = keyspace.has_bodies();
        for ((step, key), hash) in steps.iter().zip(&mut batch.keys).zip(&mut batch.hashes) {
            *key = step.first_key(&self.round.requests);
            *hash = key.map(|key| keyspace.hash(key)).unwrap_or_default();
        }
        let hashes = batch.hashes.iter().take(batch.len);
        hashes.clone().for_each(|&hash| keyspace.bucket_lines(hash).prefetch());
        shard.recorder.prefetch(hashes.map(|&hash| KeyId::new(batch.db, hash)));
    }

    /// Finds all addresses first, so that no mispredicted branch stands between the loads.
    #[inline(always)]
    fn load_entries(&self, number: usize, shard: &Shard) {
        let batch = &self.window[number % BATCH_COUNT];
        let (keyspace, mut lines) = (&shard.databases[batch.db], [Lines::default(); BATCH_LEN]);
        for (lines, &hash) in lines.iter_mut().zip(&batch.hashes).take(batch.len) {
            *lines = keyspace.entry_lines(hash);
        }
        lines.iter().take(batch.len).for_each(|lines| lines.prefetch());
    }
}
