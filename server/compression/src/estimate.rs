//! What compression would save, judged in about a millisecond.

use rondo_store::Keyspace;

use crate::Mode;
use crate::review::{join, ratio};
use crate::sample::Sample;
use crate::zstd::Codec;

const SAMPLE_BYTES: usize = 96 * 1024;
const DICTIONARY_BYTES: usize = 64 * 1024;
const SAMPLING_EFFORT: usize = 128 * 1024;

/// The share of a keyspace's memory that compression would save. There is no time to train, so
/// some values serve as the dictionary for the others, and the real share is mostly higher.
pub fn estimate_saving(keyspace: &Keyspace, rng: &mut fastrand::Rng) -> f64 {
    let mut sample = Sample::new(SAMPLE_BYTES, rng);
    sample.advance(keyspace, Mode::On, &mut { SAMPLING_EFFORT });
    let values = Vec::from_iter(&sample.values);
    let (known, trial) = values.split_at(values.len() * 2 / 3);
    let codec = Codec::untrained(join(known.iter().copied(), DICTIONARY_BYTES));
    let plain_bytes: usize = values.iter().map(|value| value.plain_len).sum();
    let saved_bytes = plain_bytes as f64 * sample.scale * (1.0 - ratio(codec.as_ref(), trial));
    saved_bytes / keyspace.heap_bytes().max(1) as f64
}
