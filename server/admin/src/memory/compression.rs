//! What value compression would save.

use rondo_compression::estimate_saving;

use crate::prelude::*;

/// `MEMORY DOCTOR` speaks of compression if that would save this share of the data.
const ADVISED_LEAST_SHARE: f64 = 0.1;
/// An estimate holds up all shards for about a millisecond, so only the largest databases get one.
const ESTIMATED_DATABASES_MAX: usize = 3;

/// What turning compression on would save, if that is worth saying.
pub fn advice(cx: &mut AllShards) -> Option<String> {
    if cx.config().memory.compresses_values {
        return None;
    }
    let mut rng = cx.rng();
    let parts = |db| cx.shards().filter_map(move |shard| shard.databases.get(db));
    let bytes_of = |db| parts(db).map(|keyspace| keyspace.heap_bytes()).sum::<usize>();
    let mut databases =
        Vec::from_iter(cx.database_numbers().into_iter().map(|db| (bytes_of(db), db)));
    databases.sort_unstable();
    let saved_in = |&(bytes, db): &(usize, usize)| {
        let largest = parts(db).max_by_key(|keyspace| keyspace.heap_bytes())?;
        Some(bytes as f64 * estimate_saving(largest, &mut rng))
    };
    let saved_bytes: f64 =
        databases.iter().rev().take(ESTIMATED_DATABASES_MAX).filter_map(saved_in).sum();
    let share = saved_bytes / databases.iter().map(|(bytes, _)| bytes).sum::<usize>().max(1) as f64;
    (share >= ADVISED_LEAST_SHARE).then(|| {
        format!(
            "Judging by a sample, value-compression yes would save about {:.1} MB, which is {:.0}% \
             of the data.",
            saved_bytes / f64::from(1 << 20),
            100.0 * share,
        )
    })
}
