//! Follows a sample of keys through an LRU cache without a limit, and chooses the sample.

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::FixedState;

use crate::history::{History, Reads};
use crate::stack::Stack;

/// The most keys that are followed, and the most places in their stack. Together they fix the
/// memory. Even with a hole between any two keys, compaction frees a seventh of the places.
const KEYS_MAX: usize = 7000;
const PLACES_MAX: usize = 16 * 1024;
/// The rate falls by this factor when there are too many keys.
const LOWERING: f64 = 0.75;
/// Keys that are deeper than this many times the limit are dropped.
const HORIZON_LIMITS: u64 = 10;

/// The rate also falls while there are more events than this in a millisecond, which bounds the CPU
/// time to under a hundredth of a core. A burst may take this many more.
const EVENTS_PER_MS: u64 = 40;
const BURST_EVENTS: u64 = 128 * 1024;
/// The events after one such fall, before there can be another.
const GRACE_EVENTS: u64 = 4096;
/// One hot key can make any number of events, and must not cost the sample all its other keys.
const BUSY_RATE_LEAST: f64 = 1.0 / 128.0;
/// After the rate has risen, the reads of the added keys count only after this many periods, when
/// their earlier uses are known.
const WARMING_PERIODS: u8 = 3;

const NEVER: u64 = u64::MAX;

/// What a key holds.
#[derive(Clone, Copy)]
pub struct Stored {
    pub bytes: u64,
    pub deadline_ms: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Event {
    /// A read, and what it found. Reads with the same `batch` were sent before any of them was
    /// answered, so if one of them misses, the key cannot be filled in time for the next.
    Read { found: Option<Stored>, batch: Option<u32> },
    /// Any other use, which leaves the key like this.
    Use(Stored),
    /// The value has been compressed to this many bytes, which is no use of the key.
    Compression { bytes: u64 },
    /// A deletion, even of a key that this cache has evicted. An eviction is no event.
    Removal,
}

struct Followed {
    index: u32,
    /// How many keys it stands for, by the rate at its last use.
    weight: f32,
    deadline_ms: u64,
    /// The batch and the distance of its last use, if that was a read.
    last_read: Option<(u32, f32)>,
}

pub(crate) struct Tracker {
    pub history: History,
    stack: Stack,
    keys: HashMap<u64, Followed, FixedState>,
    deadlines: BTreeSet<(u64, u64)>,
    /// The share of keys that is followed, and the share whose reads count, which is no greater.
    rate: f64,
    counted_rate: f64,
    warming_periods: u8,
    allowed_events: u64,
    now_ms: u64,
    limit_bytes: u64,
}

impl Default for Tracker {
    fn default() -> Self {
        Tracker {
            history: History::default(),
            stack: Stack::default(),
            keys: HashMap::default(),
            deadlines: BTreeSet::new(),
            rate: 1.0,
            counted_rate: 1.0,
            warming_periods: 0,
            allowed_events: BURST_EVENTS,
            now_ms: 0,
            limit_bytes: NEVER,
        }
    }
}

fn threshold_of(rate: f64) -> u32 {
    (rate * f64::from(u32::MAX)) as u32
}

impl Tracker {
    pub fn threshold(&self) -> u32 {
        threshold_of(self.rate)
    }

    pub fn take(
        &mut self,
        reads: Reads,
        events: impl Iterator<Item = (u64, Event)>,
        now_ms: u64,
        limit_bytes: u64,
    ) {
        self.limit_bytes = if limit_bytes == 0 { NEVER } else { limit_bytes };
        self.pass_time(now_ms);
        if self.history.count(reads, self.counted_rate) {
            self.raise_rate();
        }
        // `reads` was counted at this rate, so all of these events are too.
        let counted_rate = self.counted_rate;
        for (key, event) in events {
            self.apply(key, event, counted_rate);
            self.keep_bounds();
        }
    }

    pub fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        let gone: Vec<_> = self.keys.keys().copied().filter(|&key| is_gone(key)).collect();
        gone.iter().for_each(|&key| self.remove(key));
        if self.keys.is_empty() && !gone.is_empty() {
            // With no keys there is no past to know, so a higher rate needs no warming.
            self.rate = if self.is_calm() { 1.0 } else { self.rate.max(BUSY_RATE_LEAST) };
            self.counted_rate = self.rate;
        }
    }

    fn pass_time(&mut self, now_ms: u64) {
        // Shards are at different rounds, so their times differ a little.
        let earned = now_ms.saturating_sub(self.now_ms).saturating_mul(EVENTS_PER_MS);
        self.allowed_events = self.allowed_events.saturating_add(earned).min(BURST_EVENTS);
        if now_ms > self.now_ms || self.now_ms - now_ms > 1000 {
            self.now_ms = now_ms;
        }
        while let Some(&(deadline_ms, key)) = self.deadlines.first()
            && deadline_ms < now_ms
        {
            self.remove(key);
        }
    }

    fn apply(&mut self, key: u64, event: Event, counted_rate: f64) {
        if key as u32 > self.threshold() {
            return;
        }
        match event {
            Event::Read { found, batch } => {
                let followed = self.keys.get(&key);
                let same_batch = followed.and_then(|followed| followed.last_read);
                let same_batch = same_batch.filter(|&(last_batch, _)| Some(last_batch) == batch);
                let distance = match (same_batch, followed, found) {
                    (Some((_, distance)), ..) => distance as u64,
                    (_, Some(followed), _) => self.stack.depth(followed.index),
                    // The key is here, and was last used before it was followed.
                    (_, None, Some(_)) => self.stack.total_bytes().min(self.limit_bytes),
                    (_, None, None) => NEVER,
                };
                if key as u32 <= threshold_of(counted_rate) {
                    self.history.add(distance, found.is_some(), 1.0 / counted_rate);
                }
                // After a miss the key stays where it is until the client fills it.
                if let (Some(stored), None) = (found, same_batch) {
                    self.raise(key, stored, batch.map(|batch| (batch, distance as f32)));
                }
            }
            Event::Use(stored) => self.raise(key, stored, None),
            Event::Compression { bytes } => {
                if let Some(Followed { index, weight, .. }) = self.keys.get(&key) {
                    self.stack.shrink_to(*index, (bytes as f64 * f64::from(*weight)) as u64);
                }
            }
            Event::Removal => self.remove(key),
        }
    }

    /// Puts a key on top of the stack.
    fn raise(&mut self, key: u64, stored: Stored, last_read: Option<(u32, f32)>) {
        let (weight, deadline_ms) = (1.0 / self.rate, stored.deadline_ms.unwrap_or(NEVER));
        let followed = self.keys.entry(key).and_modify(|old| self.stack.vacate(old.index));
        let index = self.stack.push(key, (stored.bytes as f64 * weight) as u64);
        let new = |deadline_ms| Followed { index, weight: weight as f32, deadline_ms, last_read };
        let old_ms =
            std::mem::replace(followed.or_insert(new(NEVER)), new(deadline_ms)).deadline_ms;
        if old_ms != deadline_ms {
            self.deadlines.remove(&(old_ms, key));
            self.deadlines.extend(stored.deadline_ms.map(|deadline_ms| (deadline_ms, key)));
        }
    }

    fn remove(&mut self, key: u64) {
        if let Some(followed) = self.keys.remove(&key) {
            self.stack.vacate(followed.index);
            self.deadlines.remove(&(followed.deadline_ms, key));
        }
    }

    fn keep_bounds(&mut self) {
        self.allowed_events = self.allowed_events.saturating_sub(1);
        if self.allowed_events == 0 && self.rate > BUSY_RATE_LEAST {
            self.allowed_events = GRACE_EVENTS;
            self.compact((self.rate / 2.0).max(BUSY_RATE_LEAST));
        } else if self.stack.len() >= PLACES_MAX || self.keys.len() >= KEYS_MAX {
            self.compact(self.rate);
            if self.keys.len() > KEYS_MAX - KEYS_MAX / 8 {
                self.compact(self.rate * LOWERING);
            }
        }
    }

    /// Lowers the rate to `rate`, and drops the keys that it or the horizon leaves out.
    fn compact(&mut self, rate: f64) {
        let is_lower = rate < self.rate;
        (self.rate, self.counted_rate) = (rate, self.counted_rate.min(rate));
        let (threshold, weight) = (self.threshold(), (1.0 / rate) as f32);
        let horizon_bytes = self.limit_bytes.saturating_mul(HORIZON_LIMITS);
        self.stack.compact(|key, bytes, depth, index| {
            let followed = self.keys.get_mut(&key)?;
            if key as u32 > threshold || depth > horizon_bytes {
                self.deadlines.remove(&(followed.deadline_ms, key));
                self.keys.remove(&key);
                return None;
            }
            followed.index = index;
            if !is_lower || followed.weight >= weight {
                return Some(bytes);
            }
            let growth = weight / std::mem::replace(&mut followed.weight, weight);
            Some((bytes as f64 * f64::from(growth)) as u64)
        });
    }

    /// Follows more keys again, once there is room and time for them.
    fn raise_rate(&mut self) {
        if self.warming_periods > 0 {
            self.warming_periods -= 1;
            if self.warming_periods == 0 {
                self.counted_rate = self.rate;
            }
        } else if self.rate < 1.0 && self.keys.len() < KEYS_MAX / 4 && self.is_calm() {
            let room = KEYS_MAX as f64 / 2.0 / (self.keys.len() + 1) as f64;
            (self.rate, self.warming_periods) = ((self.rate * room).min(1.0), WARMING_PERIODS);
        }
    }

    fn is_calm(&self) -> bool {
        self.allowed_events > BURST_EVENTS - GRACE_EVENTS
    }
}
