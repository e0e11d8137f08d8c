//! A shard's totals over its databases, under seeded changes.

use fastrand::Rng;
use rondo_store::{Contents, Databases, Totals};

#[test]
fn the_totals_and_the_next_due_time_follow_every_database() {
    let (mut rng, mut databases) = (Rng::with_seed(1), Databases::new(1, None));
    for _ in 0..3000 {
        let (db, key) = (rng.usize(..12) * 5000, [rng.u8(..12)]);
        let keys = &mut databases[db];
        let (hash, deadline_ms) = (keys.hash(&key), rng.bool().then(|| rng.u64(..1000)));
        match keys.find(hash, &key) {
            _ if rng.u8(..40) == 0 => drop(databases.take(db)),
            Some(slot) => drop(keys.remove(slot)),
            None => _ = keys.insert(hash, &key, Contents::Bytes(b"v"), deadline_ms),
        }
        assert_eq!(databases.totals(), databases.recount());
        let bounds = databases.iter().filter_map(|(db, keys)| Some((keys.due_bound_ms()?, db)));
        assert_eq!(databases.due_bound_ms(), bounds.min());
        assert_eq!(databases.numbers().contains(&db), !databases[db].is_empty());
    }
    databases.numbers().into_iter().for_each(|db| drop(databases.take(db)));
    assert_eq!((databases.totals(), databases.iter().count()), (Totals::default(), 0));
}
