//! How fast keys are found, replaced and added, in a table that fits the cache and in one that does
//! not.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rondo_store::{Contents, Keyspace, Slot};

const BATCH: usize = 64;
const VALUE: &[u8] = &[b'x'; 32];

type Key = [u8; 16];

/// Shuffled, so that the order of lookups is not the order of the entries in memory.
fn keys(prefix: &str, count: usize, seed: u64) -> Vec<Key> {
    let key = |index| format!("{prefix}:{index:012}").into_bytes().try_into().expect("16 bytes");
    let mut keys: Vec<Key> = (0..count).map(key).collect();
    keys.shuffle(&mut SmallRng::seed_from_u64(seed));
    keys
}

fn filled(keys: &[Key]) -> Keyspace {
    let mut keyspace = Keyspace::new(1);
    for key in keys {
        keyspace.insert(keyspace.hash(key), key, Contents::Bytes(VALUE), None);
    }
    keyspace
}

fn find(keyspace: &Keyspace, key: &Key) -> Option<Slot> {
    keyspace.find(keyspace.hash(key), key)
}

fn find_each(keyspace: &mut Keyspace, batch: &[Key; BATCH]) {
    for key in batch {
        black_box(find(keyspace, key));
    }
}

/// As a shard does it: all buckets, then all entries, then the lookups.
fn find_prefetched(keyspace: &mut Keyspace, batch: &[Key; BATCH]) {
    let hashes = batch.each_ref().map(|key| keyspace.hash(key));
    hashes.iter().for_each(|&hash| keyspace.bucket_lines(hash).prefetch());
    hashes.iter().for_each(|&hash| keyspace.entry_lines(hash).prefetch());
    for (hash, key) in hashes.into_iter().zip(batch) {
        black_box(keyspace.find(hash, key));
    }
}

fn replace_each(keyspace: &mut Keyspace, batch: &[Key; BATCH]) {
    for key in batch {
        let slot = find(keyspace, key).expect("the key is there");
        black_box(keyspace.replace(slot, Contents::Bytes(VALUE), None));
    }
}

fn table(criterion: &mut Criterion) {
    type Step = fn(&mut Keyspace, &[Key; BATCH]);
    for count in [1 << 12, 1 << 21] {
        let mut keyspace = filled(&keys("key", count, 1));
        let (present, absent) = (keys("key", count, 2), keys("not", count, 3));
        let mut group = criterion.benchmark_group(format!("table of {count}"));
        group.throughput(Throughput::Elements(BATCH as u64));
        for (name, keys, step) in [
            ("hit", &present, find_each as Step),
            ("hit, prefetched", &present, find_prefetched),
            ("miss", &absent, find_each),
            ("replace", &present, replace_each),
        ] {
            let mut batches = keys.as_chunks().0.iter().cycle();
            group.bench_function(name, |bencher| {
                bencher.iter(|| step(&mut keyspace, batches.next().expect("a cycle never ends")));
            });
        }
        group.throughput(Throughput::Elements(count as u64)).sample_size(10);
        group.bench_function("grow from empty and drop", |bencher| {
            bencher.iter(|| filled(&present))
        });
        group.finish();
    }
}

criterion_group!(benches, table);
criterion_main!(benches);
