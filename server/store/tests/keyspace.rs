//! The key table against a standard map, under seeded random changes.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rondo_store::hash::Field;
use rondo_store::heap::Mover;
use rondo_store::{CURSOR_BITS, Content, Contents, EntryRef, Hash, INLINE_MAX};
use rondo_store::{Keyspace, Limits, Rope, Slot, Typed, Value};

/// What a key should hold. With a field deadline, it is a hash with `text` in its one field.
#[derive(Clone, Debug, PartialEq)]
struct Expected {
    text: Vec<u8>,
    deadline_ms: Option<u64>,
    field_deadline_ms: Option<u64>,
    access: u32,
}

type Model = BTreeMap<Vec<u8>, Expected>;

impl Expected {
    fn random(random: &mut Rng) -> Self {
        // Around the sizes at which a length outgrows a byte, and a string leaves its entry.
        let len = match random.u8(..50) {
            0 => random.usize(INLINE_MAX - 1..INLINE_MAX + 3),
            1..15 => random.usize(200..330),
            _ => random.usize(..40),
        };
        let mut text = vec![0; len];
        random.fill(&mut text);
        let field_deadline_ms = (random.u8(..5) == 0).then(|| random.u64(..50));
        Expected { text, deadline_ms: deadline(random), field_deadline_ms, access: 0 }
    }

    fn of(entry: EntryRef) -> Self {
        let (text, field_deadline_ms) = match entry.content() {
            Content::Value(Value::Hash(hash)) => {
                let field = hash.get(b"f").unwrap();
                (field.value.to_vec(), field.deadline_ms)
            }
            content => (content.text().unwrap().contiguous().into(), None),
        };
        let (deadline_ms, access) = (entry.deadline_ms(), entry.access());
        Expected { text, deadline_ms, field_deadline_ms, access }
    }

    fn contents(&self) -> Contents<'_> {
        if self.field_deadline_ms.is_none() {
            return Contents::Bytes(&self.text);
        }
        let field = Field { name: b"f", value: &self.text, deadline_ms: self.field_deadline_ms };
        let mut hash = Hash::default();
        hash.insert(field, &Limits::default());
        Contents::Value(hash.into())
    }

    fn due_ms(&self) -> Option<u64> {
        self.deadline_ms.into_iter().chain(self.field_deadline_ms).min()
    }
}

/// Few distinct times, so that keys share them.
fn deadline(random: &mut Rng) -> Option<u64> {
    random.bool().then(|| if random.u8(..20) == 0 { u64::MAX } else { random.u64(..50) })
}

fn key(number: usize) -> Vec<u8> {
    let width = if number.is_multiple_of(7) { number % 300 } else { 0 };
    if number == 0 { Vec::new() } else { format!("{number:0width$}").into_bytes() }
}

fn find(keys: &Keyspace, key: &[u8]) -> Option<Slot> {
    keys.find(keys.hash(key), key)
}

fn add(keys: &mut Keyspace, key: &[u8]) {
    keys.insert(keys.hash(key), key, Contents::Bytes(b"v"), None);
}

fn remove(keys: &mut Keyspace, key: &[u8]) {
    keys.remove(find(keys, key).unwrap());
}

fn edit<T: Typed>(keys: &mut Keyspace, slot: Slot, change: impl FnOnce(&mut T)) {
    let opened = keys.open::<T>(slot);
    change(T::of_mut(keys.value_mut(slot)).unwrap());
    keys.close::<T>(slot, opened);
}

/// Changes a key that is there. Its slot must stay good.
fn change(keys: &mut Keyspace, slot: Slot, expected: &mut Expected, random: &mut Rng) {
    match random.u8(..4) {
        0 => {
            let was_inline = matches!(keys.entry(slot).content(), Content::Inline(_));
            *expected = Expected { access: expected.access, ..Expected::random(random) };
            let old = keys.replace(slot, expected.contents(), expected.deadline_ms);
            assert_eq!(old.is_none(), was_inline);
        }
        1 => {
            expected.deadline_ms = deadline(random);
            keys.set_deadline(slot, expected.deadline_ms);
        }
        2 => {
            expected.access = random.u32(..);
            keys.set_access(slot, expected.access);
        }
        _ if expected.field_deadline_ms.is_some() => {
            expected.field_deadline_ms = Some(random.u64(..50));
            edit(keys, slot, |hash: &mut Hash| hash.set_deadline(b"f", expected.field_deadline_ms));
        }
        _ => {
            expected.text.push(b'+');
            edit(keys, slot, |rope: &mut Rope| rope.append(b"+"));
        }
    }
    assert_eq!(&Expected::of(keys.entry(slot)), expected);
}

fn assert_same(keys: &Keyspace, model: &Model) {
    let held: Model = keys.iter().map(|entry| (entry.key().into(), Expected::of(entry))).collect();
    assert!(held == *model);
    assert_eq!((keys.len(), keys.iter().count()), (model.len(), model.len()));
    let deadlines = || model.values().filter_map(|expected| expected.deadline_ms);
    assert_eq!(keys.deadline_count(), deadlines().count());
    assert_eq!(keys.deadline_sum_ms(), deadlines().map(u128::from).sum());
    assert_eq!(keys.heap_bytes(), keys.recount_bytes());
    let mut due_times = model.values().filter_map(Expected::due_ms);
    assert!(due_times.all(|due_ms| keys.due_bound_ms().is_some_and(|bound| bound <= due_ms)));
}

/// Removes all that is due, which must come in order of time and never early.
fn expire(keys: &mut Keyspace, model: &mut Model, now_ms: u64) {
    let mut latest_ms = 0;
    while keys.due_bound_ms().is_some_and(|bound_ms| bound_ms < now_ms) {
        let Some(slot) = keys.first_due(&mut 3) else { continue };
        if keys.entry(slot).due_ms() >= Some(now_ms) {
            assert!(keys.due_bound_ms() >= Some(now_ms));
            break;
        }
        let due_ms = model.remove(keys.entry(slot).key()).unwrap().due_ms().unwrap();
        assert!((latest_ms..now_ms).contains(&due_ms));
        latest_ms = due_ms;
        keys.remove(slot);
    }
    assert!(model.values().filter_map(Expected::due_ms).all(|due_ms| due_ms >= now_ms));
}

#[test]
fn random_changes_agree_with_a_standard_map() {
    for (seed, key_count) in [(1, 20), (2, 500), (3, 9000)] {
        let (mut random, mut keys, mut model) =
            (Rng::with_seed(seed), Keyspace::new(seed), Model::new());
        let mut cursor = Default::default();
        for is_growing in [true, false, true, false] {
            for _ in 0..2000 + 2 * key_count {
                if random.u8(..20) == 0 {
                    cursor =
                        keys.compact(&mut Mover::of_everything(90), cursor).unwrap_or_default();
                }
                let key = key(random.usize(..key_count));
                let (slot, adds) = (find(&keys, &key), is_growing == (random.u8(..10) > 0));
                assert_eq!(slot.is_some(), model.contains_key(&key));
                match (slot, adds) {
                    (Some(slot), true) => {
                        change(&mut keys, slot, model.get_mut(&key).unwrap(), &mut random);
                    }
                    (Some(slot), false) => {
                        assert_eq!(Some(Expected::of(keys.entry(slot))), model.remove(&key));
                        keys.remove(slot);
                    }
                    (None, true) => {
                        let new = Expected::random(&mut random);
                        let slot =
                            keys.insert(keys.hash(&key), &key, new.contents(), new.deadline_ms);
                        assert_eq!(find(&keys, &key), Some(slot));
                        model.insert(key, new);
                    }
                    (None, false) => {}
                }
            }
            assert_same(&keys, &model);
            expire(&mut keys, &mut model, random.u64(..55));
            assert_same(&keys, &model);
        }
    }
}

#[test]
fn a_scan_sees_each_lasting_key_once_while_the_table_grows_and_shrinks() {
    const LASTING: usize = 400;
    for seed in 0..3 {
        let (mut random, mut keys) = (Rng::with_seed(seed), Keyspace::new(seed));
        (0..LASTING).for_each(|number| add(&mut keys, &key(number)));
        let (mut seen, mut cursor, mut resize_count) = (BTreeSet::new(), 0, 0);
        loop {
            let visit = |entry: EntryRef| assert!(seen.insert(entry.key().to_vec()));
            let takes_segment = keys.len() > 10_000 && cursor >> (CURSOR_BITS - 3) == 2;
            let next = if takes_segment {
                keys.scan_segment(cursor, visit)
            } else {
                keys.scan(cursor, visit)
            };
            if next == 0 {
                break;
            }
            assert!(cursor < next && next < 1 << CURSOR_BITS);
            if next >> (CURSOR_BITS - 4) != cursor >> (CURSOR_BITS - 4) || random.u16(..300) == 0 {
                let len = keys.len();
                let target = LASTING + random.usize(..[12_000, 100][resize_count % 2]);
                (len..target).for_each(|number| add(&mut keys, &key(number)));
                (target..len).for_each(|number| remove(&mut keys, &key(number)));
                resize_count += 1;
            }
            cursor = next;
        }
        assert!(resize_count >= 12);
        assert!((0..LASTING).all(|number| seen.contains(&key(number))));
    }
}

#[test]
fn any_cursor_is_safe_and_moves_on() {
    let (mut random, mut keys) = (Rng::with_seed(1), Keyspace::new(1));
    assert_eq!(keys.scan(5, |_| panic!("there is no key")), 0);
    (0..5000).for_each(|number| add(&mut keys, &key(number)));
    for _ in 0..2000 {
        let cursor = random.u64(..) >> random.u32(..30);
        let next = keys.scan(cursor, |_| ());
        assert!(next == 0 || next > cursor);
    }
}

#[test]
fn an_emptied_table_gives_its_memory_back() {
    let mut keys = Keyspace::new(1);
    assert_eq!(keys.heap_bytes(), 0);
    let mut numbers: Vec<_> = (0..30_000).collect();
    numbers.iter().for_each(|&number| add(&mut keys, &key(number)));
    assert!(keys.heap_bytes() > 1 << 20);
    Rng::with_seed(1).shuffle(&mut numbers);
    numbers[3..].iter().for_each(|&number| remove(&mut keys, &key(number)));
    assert!(keys.heap_bytes() < 1200, "{} bytes are left", keys.heap_bytes());
    numbers[..3].iter().for_each(|&number| remove(&mut keys, &key(number)));
    assert_eq!(keys.heap_bytes(), 0);
}

/// Of 20,000 keys, one in `rarity` is due just after its number. As many others had an early one.
fn with_deadlines(rarity: usize) -> Keyspace {
    let mut keys = Keyspace::new(1);
    for number in 0..20_000 {
        add(&mut keys, &key(number));
        let slot = find(&keys, &key(number)).unwrap();
        keys.set_deadline(slot, (number % rarity < 2).then_some(0));
        keys.set_deadline(slot, number.is_multiple_of(rarity).then_some(number as u64 + 1));
    }
    keys
}

#[test]
fn sampling_finds_every_one_of_a_few_keys_with_a_deadline() {
    let (mut keys, mut random, mut seen) =
        (with_deadlines(500), Rng::with_seed(1), BTreeSet::new());
    for _ in 0..100 {
        keys.sample_expiring(10, &mut random, |entry: EntryRef, _: &dyn Fn() -> _| {
            seen.insert(entry.deadline_ms().unwrap());
        });
    }
    assert_eq!(seen, (1..20_000).step_by(500).collect());
}

#[test]
fn the_keys_that_expire_first_are_found_and_stay_due() {
    let mut keys = with_deadlines(3);
    keys.first_due(&mut { usize::MAX });
    for _ in 0..2 {
        let mut seen = BTreeSet::new();
        assert!(keys.first_expiring(8, |entry: EntryRef, _: &dyn Fn() -> _| {
            seen.insert(entry.deadline_ms().unwrap());
        }));
        assert!(seen.into_iter().take(8).eq((1..24).step_by(3)));
    }
}

#[test]
fn a_value_is_dropped_once_however_its_entry_ends() {
    let (rope, mut keys) = (Rope::from(&b"shared"[..]), Keyspace::new(1));
    for number in 0..4 {
        let contents = Contents::Value(rope.clone().into());
        keys.insert(keys.hash(&key(number)), &key(number), contents, None);
    }
    let holders = || std::sync::Arc::strong_count(&rope.chunks()[0]) - 1;
    keys.set_deadline(find(&keys, &key(0)).unwrap(), Some(1));
    assert_eq!(holders(), 4);
    keys.replace(find(&keys, &key(1)).unwrap(), Contents::Bytes(b"x"), None);
    remove(&mut keys, &key(2));
    assert_eq!(holders(), 2);
    drop(keys);
    assert_eq!(holders(), 0);
}

#[test]
fn random_keys_are_drawn_evenly() {
    let (mut random, mut keys) = (Rng::with_seed(1), Keyspace::new(1));
    assert_eq!(keys.random(&mut random), None);
    for len in [10, 5000] {
        (keys.len()..len).for_each(|number| add(&mut keys, &key(number)));
        let tenths: BTreeMap<_, _> =
            (0..len).map(|number| (key(number), number * 10 / len)).collect();
        let mut counts = [0; 10];
        for _ in 0..5000 {
            let slot = keys.random(&mut random).unwrap();
            assert_eq!(find(&keys, keys.entry(slot).key()), Some(slot));
            counts[tenths[keys.entry(slot).key()]] += 1;
        }
        assert!(counts.iter().all(|count| (400..600).contains(count)), "{counts:?}");
    }
}
