//! Copies of some of a keyspace's values, taken in slices.

use rondo_store::{CURSOR_BITS, Keyspace};

use crate::Mode;
use crate::value_kind::ValueKind;

/// A dictionary helps only with the start of a long value.
const VALUE_MAX_BYTES: usize = 8 * 1024;
/// Where hardly any key has a value to compress, a sample ends after this many.
const VISITS_MAX: usize = 100_000;

pub struct SampledValue {
    pub kind: ValueKind,
    pub bytes: Box<[u8]>,
    /// The length of the whole value.
    pub plain_len: usize,
}

/// Keys lie in the order of their hashes, so a run of them is a fair sample with no repeats.
pub struct Sample {
    pub values: Vec<SampledValue>,
    /// How many of the keyspace's keys each visited one stands for.
    pub scale: f64,
    missing_bytes: usize,
    visit_count: usize,
    first_cursor: u64,
    cursor: u64,
    has_wrapped: bool,
}

impl Sample {
    pub fn new(wanted_bytes: usize, rng: &mut fastrand::Rng) -> Self {
        let cursor = rng.u64(..1 << CURSOR_BITS);
        Sample {
            values: Vec::new(),
            scale: 1.0,
            missing_bytes: wanted_bytes,
            visit_count: 0,
            first_cursor: cursor,
            cursor,
            has_wrapped: false,
        }
    }

    /// Whether a larger sample would have had more values.
    pub fn is_partial(&self) -> bool {
        self.missing_bytes == 0
    }

    /// Goes on until `effort` is spent, and returns whether the sample is complete.
    pub fn advance(&mut self, keyspace: &Keyspace, mode: Mode, effort: &mut usize) -> bool {
        while *effort > 0 {
            let mut cost = 16;
            self.cursor = keyspace.scan(self.cursor, |entry| {
                let is_repeat =
                    self.has_wrapped && keyspace.hash(entry.key()).cursor() >= self.first_cursor;
                if is_repeat || self.missing_bytes == 0 {
                    return;
                }
                (self.visit_count, cost) = (self.visit_count + 1, cost + 16);
                if let Some(plain) = mode.takes(entry).and_then(|_| keyspace.plain(entry)) {
                    let bytes = Box::<[u8]>::from(&plain[..plain.len().min(VALUE_MAX_BYTES)]);
                    cost += if entry.is_compressed() { plain.len() / 4 } else { bytes.len() / 32 };
                    self.missing_bytes = self.missing_bytes.saturating_sub(bytes.len());
                    let kind = ValueKind::of(entry, &plain);
                    self.values.push(SampledValue { kind, bytes, plain_len: plain.len() });
                }
            });
            *effort = effort.saturating_sub(cost);
            let has_seen_all = self.has_wrapped && !(1..self.first_cursor).contains(&self.cursor);
            self.has_wrapped |= self.cursor == 0;
            self.scale = keyspace.len() as f64 / self.visit_count.max(1) as f64;
            if has_seen_all || self.missing_bytes == 0 || self.visit_count >= VISITS_MAX {
                return true;
            }
        }
        false
    }
}
