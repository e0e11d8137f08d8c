//! Loads what the next steps will need while the present one runs.
//!
//! A lookup misses the cache twice, for its bucket and then for its entry. Asking for both well
//! ahead, one after the other, hides each miss behind the commands in between.

use rondo_store::{KeyHash, Keyspace};

use crate::round::{Round, Step};
use crate::shard::Shard;

const ENTRY_LEAD: usize = 6;
const BUCKET_LEAD: usize = 2 * ENTRY_LEAD;
const WINDOW: usize = (BUCKET_LEAD + 1).next_power_of_two();

pub struct Lookahead<'a> {
    round: &'a Round,
    steps: &'a [Step],
    /// The step whose bucket is asked for next.
    front: usize,
    /// The first keys of the steps on their way, with their hashes and databases.
    window: [Option<(&'a [u8], KeyHash, usize)>; WINDOW],
}

impl<'a> Lookahead<'a> {
    /// Under a loan a key's shard is not known, so nothing is loaded.
    #[inline]
    pub fn new(round: &'a Round, steps: &'a [Step], shards: &[&mut Shard]) -> Self {
        let steps = if shards.len() == 1 && steps.len() > 1 { steps } else { &[] };
        let mut lookahead = Lookahead { round, steps, front: 0, window: [None; WINDOW] };
        while lookahead.front < BUCKET_LEAD && !steps.is_empty() {
            lookahead.load(&shards[0].databases);
        }
        lookahead
    }

    /// Moves on by one step, and gives that step's first key and its hash.
    #[inline(always)]
    pub fn advance(&mut self, shards: &[&mut Shard]) -> Option<(&'a [u8], KeyHash)> {
        let current = self.window[self.front.wrapping_sub(BUCKET_LEAD) % WINDOW];
        self.load(&shards[0].databases);
        current.map(|(key, hash, _)| (key, hash))
    }

    #[inline(always)]
    fn load(&mut self, databases: &[Keyspace]) {
        self.window[self.front % WINDOW] = self.steps.get(self.front).and_then(|step| {
            let db = self.round.callers[step.caller as usize].db;
            let (key, keyspace) = (step.first_key(&self.round.requests)?, databases.get(db)?);
            let hash = keyspace.hash(key);
            keyspace.prefetch_bucket(hash);
            Some((key, hash, db))
        });
        if let Some((_, hash, db)) = self.window[self.front.wrapping_sub(ENTRY_LEAD) % WINDOW] {
            databases[db].prefetch_entry(hash);
        }
        self.front += 1;
    }
}
