//! The map against a standard one.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn key(number: usize) -> Vec<u8> {
    let padding = if number % 50 == 7 { 300 } else { 0 };
    format!("{number:0padding$}").into_bytes()
}

fn numbered(len: usize) -> ChunkMap {
    let mut map = ChunkMap::default();
    (0..len).for_each(|number| assert!(map.insert(&key(number), b"")));
    map
}

fn assert_holds(map: &ChunkMap, model: &Model) {
    assert_eq!(map.len(), model.len());
    assert_eq!(map.iter().count(), model.len());
    assert!(model.iter().all(|(key, value)| map.get(key) == Some(value)));
    assert!(map.iter().all(|(key, value)| model[key] == value));
}

#[test]
fn follows_a_standard_map_and_leaves_clones_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut map, mut model) = (ChunkMap::default(), Model::new());
    let mut clones = Vec::new();
    for insert_percent in [90, 50, 2, 0, 70] {
        for _ in 0..8000 {
            let key = key(rng.usize(..2000));
            if rng.u8(..100) < insert_percent {
                let value = vec![rng.u8(..); [0, 3, 3, 20, 255, 256, 900][rng.usize(..7)]];
                assert_eq!(map.insert(&key, &value), model.insert(key, value).is_none());
            } else {
                assert_eq!(map.remove_with(&key, <[u8]>::to_vec), model.remove(&key));
            }
        }
        clones.push((map.clone(), model.clone()));
    }
    clones.iter().for_each(|(map, model)| assert_holds(map, model));
}

#[test]
fn a_scan_meets_each_lasting_key_once_while_the_map_grows_and_shrinks() {
    let mut map = numbered(500);
    let (mut seen, mut cursor) = (Vec::new(), 0);
    for step in 0.. {
        cursor = map.scan(cursor, |key, _| seen.push(key.to_vec()));
        if cursor == 0 {
            break;
        }
        for number in 500..3000 {
            match step % 6 {
                0 => assert!(map.insert(&key(number), b"")),
                3 => assert!(map.remove(&key(number))),
                _ => break,
            }
        }
    }
    let distinct: BTreeSet<_> = seen.iter().collect();
    assert_eq!(distinct.len(), seen.len());
    assert!((0..500).all(|number| distinct.contains(&key(number))));
}

#[test]
fn deleting_in_scan_order_keeps_chunks_bounded_and_returns_the_memory() {
    let mut map = numbered(10_000);
    let mut cursor = 0;
    while !map.is_empty() {
        let mut keys = Vec::new();
        cursor = map.scan(cursor, |key, _| keys.push(key.to_vec()));
        assert!(keys.len() <= MAX_PAIRS);
        keys.iter().for_each(|key| assert!(map.remove(key)));
    }
    assert_eq!((map.chunks.len(), map.directory.len(), map.drop_cost()), (1, 1, 1));
    assert!(map.heap_bytes() < 600, "{} bytes", map.heap_bytes());
}

#[test]
fn random_pairs_are_drawn_evenly() {
    let mut rng = fastrand::Rng::with_seed(2);
    assert_eq!(ChunkMap::default().random(&mut rng), None);
    let map = numbered(260);
    let mut draws = BTreeMap::new();
    for _ in 0..260 * 400 {
        *draws.entry(map.random(&mut rng).unwrap().0).or_insert(0) += 1;
    }
    assert_eq!(draws.len(), 260);
    assert!(draws.values().all(|count| (280..520).contains(count)), "{draws:?}");
}
