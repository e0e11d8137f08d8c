//! The index of groups, against a plain model.

use std::collections::BTreeSet;

use rondo_store::{Contents, Grouping, Keyspace};

/// Every other key is in group 0, which so grows large enough to be cut into bags.
fn group_of(key: &[u8]) -> usize {
    if key[3].is_multiple_of(2) { 0 } else { usize::from(key[2] % 50) * 3 }
}

fn list(keyspace: &mut Keyspace, group: usize, limit: usize) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    keyspace.list_group(group, limit, |entry| keys.push(entry.key().to_vec()));
    keys.sort();
    keys
}

#[test]
fn groups_are_counted_and_listed_as_keys_come_and_go() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut keyspace = Keyspace::grouped(1, Grouping { group_of, stride: 3 });
    let mut model = BTreeSet::new();
    for insert_percent in [95, 50, 0, 0, 0, 70] {
        for _ in 0..30_000 {
            let key = rng.u32(..20_000).to_be_bytes();
            let hash = keyspace.hash(&key);
            match (keyspace.find(hash, &key), rng.u32(..100) < insert_percent) {
                (None, true) => {
                    keyspace.insert(hash, &key, Contents::Bytes(b""), None);
                    model.insert(key.to_vec());
                }
                (Some(slot), false) => {
                    keyspace.remove(slot);
                    model.remove(key.as_slice());
                }
                _ => {}
            }
        }
        for group in [0, 3, 75, 147, 900] {
            let keys = Vec::from_iter(model.iter().filter(|key| group_of(key) == group).cloned());
            assert_eq!(keyspace.group_len(group), keys.len());
            assert_eq!(list(&mut keyspace, group, 7).len(), keys.len().min(7));
            assert_eq!(list(&mut keyspace, group, usize::MAX), keys);
        }
    }
}

#[test]
fn keys_that_share_a_fingerprint_are_listed_once_each() {
    // Among so many, a few pairs agree in all 32 bits.
    const COUNT: u32 = 250_000;
    let mut keyspace = Keyspace::grouped(1, Grouping { group_of: |_| 0, stride: 1 });
    for key in (0..COUNT).map(u32::to_be_bytes) {
        keyspace.insert(keyspace.hash(&key), &key, Contents::Bytes(b""), None);
    }
    assert!(list(&mut keyspace, 0, usize::MAX).into_iter().eq((0..COUNT).map(u32::to_be_bytes)));
}
