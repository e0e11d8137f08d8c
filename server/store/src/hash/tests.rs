//! Hashes against a standard map, and the order and forms that clients can see.

use std::collections::BTreeMap;

use super::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;

fn put(hash: &mut Hash, name: &str, value: &str) -> bool {
    let field = Field { name: name.as_bytes(), value: value.as_bytes(), deadline_ms: None };
    hash.insert(field, &Limits::default())
}

fn names(hash: &Hash) -> String {
    hash.iter().map(|field| String::from_utf8_lossy(field.name)).collect()
}

fn assert_holds(hash: &Hash, model: &Model) {
    let held = hash.iter().map(|f| (f.name.to_vec(), (f.value.to_vec(), f.deadline_ms)));
    assert_eq!(&held.collect::<Model>(), model);
    assert_eq!(hash.len(), model.len());
    assert_eq!(hash.next_deadline_ms(), model.values().filter_map(|(_, ms)| *ms).min());
}

#[test]
fn forms_change_at_the_limits() {
    let mut hash = Hash::default();
    (0..512).for_each(|number| assert!(put(&mut hash, &number.to_string(), &"v".repeat(64))));
    assert_eq!(hash.encoding(), "listpack");
    for (name, value) in [("new", 1), ("0", 65)] {
        let mut hash = hash.clone();
        hash.set_deadline(b"7", Some(99));
        assert_eq!(hash.encoding(), "listpackex");
        put(&mut hash, name, &"v".repeat(value));
        assert_eq!((hash.encoding(), hash.next_deadline_ms()), ("hashtable", Some(99)));
    }
}

#[test]
fn a_small_hash_lists_fields_with_deadlines_first() {
    let mut hash = Hash::default();
    for name in ["a", "b", "c", "d", "e"] {
        put(&mut hash, name, "1");
    }
    hash.set_deadline(b"d", Some(10));
    hash.set_deadline(b"b", Some(10));
    hash.set_deadline(b"e", Some(20));
    assert_eq!(names(&hash), "bdeac");
    hash.set_deadline(b"d", None);
    put(&mut hash, "b", "2");
    put(&mut hash, "a", "2");
    assert_eq!(names(&hash), "eacdb");
}

#[test]
fn fields_expire_in_time_order_after_their_deadline_and_within_the_limit() {
    for len in [9, 2000] {
        let mut hash = Hash::default();
        for number in (0..len).rev() {
            put(&mut hash, &number.to_string(), "v");
            hash.set_deadline(number.to_string().as_bytes(), Some(number));
        }
        let mut removed = Vec::new();
        assert_eq!(hash.remove_expired(5, 2, |name| removed.extend(name)), 2);
        assert_eq!(hash.remove_expired(5, 9, |name| removed.extend(name)), 3);
        assert_eq!((&removed[..], hash.next_deadline_ms()), (&b"01234"[..], Some(5)));
        assert_eq!(hash.remove_expired(u64::MAX, usize::MAX, |_| {}) as u64, len - 5);
        assert!(hash.is_spent() && hash.heap_bytes() < 1000);
    }
}

#[test]
fn both_forms_follow_a_standard_map_and_leave_clones_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (range, longest, encoding) in [(40, 64, "listpackex"), (3000, 400, "hashtable")] {
        let (mut hash, mut model, mut clones) = (Hash::default(), Model::new(), Vec::new());
        for now_ms in 0..12_000 {
            let name = rng.u32(..range).to_string().into_bytes();
            let deadline_ms = (rng.u8(..4) > 0).then(|| (now_ms + rng.u64(..6000)) / 100 * 100);
            match rng.u8(..8) {
                0 => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
                1 | 2 => {
                    hash.set_deadline(&name, deadline_ms);
                    model.entry(name).and_modify(|(_, old_ms)| *old_ms = deadline_ms);
                }
                3 => drop(hash.remove_expired(now_ms, 5, |name| {
                    assert!(model.remove(name).unwrap().1.unwrap() < now_ms);
                })),
                _ => {
                    let value = vec![rng.u8(..2); rng.usize(..=longest)];
                    let field = Field { name: &name, value: &value, deadline_ms };
                    let is_new = hash.insert(field, &Limits::default());
                    assert_eq!(hash.get(&name), Some(field));
                    assert_eq!(is_new, model.insert(name, (value, deadline_ms)).is_none());
                }
            }
            if now_ms % 1000 == 999 {
                clones.push((hash.clone(), model.clone()));
            }
        }
        assert_eq!(hash.encoding(), encoding);
        for (mut hash, mut model) in clones {
            assert_holds(&hash, &model);
            hash.remove_expired(u64::MAX, usize::MAX, |_| {});
            model.retain(|_, (_, deadline_ms)| deadline_ms.is_none());
            assert_holds(&hash, &model);
        }
    }
}
