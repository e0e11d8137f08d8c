//! Loads what the next steps will need while the present ones run.
//!
//! A lookup misses the cache twice, for its bucket and then for its entry, and mostly misses the
//! TLB too. A processor overlaps TLB misses only if they stand close together, so loads are asked
//! for in bursts: the buckets of the batch after next, and the entries of the next batch.

use std::ops::Range;

use rondo_store::{KeyHash, Keyspace, Lines};

use crate::round::{Round, Step};
use crate::shard::Shard;

const BATCH_LEN: usize = 16;
const WINDOW: usize = 4 * BATCH_LEN;

pub struct Lookahead<'a> {
    round: &'a Round,
    steps: &'a [Step],
    /// The first keys of the steps on their way, with their hashes and databases.
    window: [Option<(&'a [u8], KeyHash, usize)>; WINDOW],
}

impl<'a> Lookahead<'a> {
    /// One step has nothing to overlap with, and under a loan a key's shard is not known.
    #[inline]
    pub fn new(round: &'a Round, steps: &'a [Step], shards: &[&mut Shard]) -> Option<Self> {
        if shards.len() > 1 || steps.len() < 2 {
            return None;
        }
        Some(Lookahead { round, steps, window: [None; WINDOW] })
    }

    /// Moves on to a step, and gives its first key and that key's hash.
    #[inline(always)]
    pub fn advance(&mut self, number: usize, shard: &Shard) -> Option<(&'a [u8], KeyHash)> {
        if number.is_multiple_of(BATCH_LEN) {
            self.load(number, &shard.databases);
        }
        self.window[number % WINDOW].map(|(key, hash, _)| (key, hash))
    }

    #[inline(never)]
    fn load(&mut self, number: usize, databases: &[Keyspace]) {
        let ahead = |batch_count: usize| {
            let end = self.steps.len().min(number + (batch_count + 1) * BATCH_LEN);
            if number == 0 { 0..end } else { number + batch_count * BATCH_LEN..end }
        };
        let (buckets, entries) = (ahead(2), ahead(1));
        for number in buckets.clone() {
            let step = &self.steps[number];
            let db = self.round.callers[step.caller as usize].db;
            self.window[number % WINDOW] =
                match (step.first_key(&self.round.requests), databases.get(db)) {
                    (Some(key), Some(keyspace)) => Some((key, keyspace.hash(key), db)),
                    _ => None,
                };
        }
        self.burst(buckets, databases, Keyspace::bucket_lines);
        self.burst(entries, databases, Keyspace::entry_lines);
    }

    /// Finds all addresses first, so that no mispredicted branch stands between the loads.
    #[inline(always)]
    fn burst(
        &self,
        numbers: Range<usize>,
        databases: &[Keyspace],
        locate: impl Fn(&Keyspace, KeyHash) -> Lines,
    ) {
        let (mut lines, mut len) = ([Lines::default(); WINDOW], 0);
        for (_, hash, db) in numbers.filter_map(|number| self.window[number % WINDOW]) {
            lines[len] = locate(&databases[db], hash);
            len += 1;
        }
        lines[..len].iter().for_each(|lines| lines.prefetch());
    }
}
