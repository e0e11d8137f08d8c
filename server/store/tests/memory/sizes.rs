//! Each type's size in constant time, against the blocks that it really holds, under seeded changes
//! and compaction.

use fastrand::Rng;
use rondo_store::bloom::Design;
use rondo_store::hash::Field;
use rondo_store::heap::Mover;
use rondo_store::list::End;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::stream::{Progress, StreamId};
use rondo_store::{Bloom, Hash, Limits, List, Object, Rope, Set, SortedSet, Stream, Typed, Value};

use crate::{allocated_bytes, freed_bytes, paged_bytes, take_turn};

/// Mostly short, and now and then past each length at which some type changes its form.
fn text(number: usize) -> Vec<u8> {
    let mut text = number.to_string().into_bytes();
    let padding = [0, 0, 0, 9, 9, 60, 140, 300][number % 8]
        * (1 + usize::from(number.is_multiple_of(97)) * 30);
    text.resize(text.len() + padding, b'a');
    text
}

/// `change` is told whether the value is to grow, and is given an element. `content` lists all
/// that a client could see.
fn check<T: Typed>(
    new: impl Fn() -> T,
    change: impl Fn(&mut T, bool, &[u8], &mut Rng),
    content: impl Fn(&T) -> Vec<Vec<u8>>,
) {
    let _turn = take_turn();
    // The first rope allocates the zeros that all share.
    Rope::default().grow_to(CHUNK_BYTES);
    for (seed, len) in [(1, 6), (2, 100), (3, 3500)] {
        let (mut rng, base) = (Rng::with_seed(seed), paged_bytes());
        let (mut value, mut cursor) = (new(), 0);
        for step in 0..3 * len {
            let (grows, number) = ((step < 2 * len) == (rng.u8(..8) > 0), rng.usize(..2 * len));
            let copy = (rng.u8(..50) == 0).then(|| value.clone());
            change(&mut value, grows, &text(number), &mut rng);
            drop(copy);
            if step % 16 == 0 {
                cursor = value.compact(&mut Mover::of_everything(40), cursor).unwrap_or(0);
            }
            assert_eq!(value.heap_bytes() as isize, paged_bytes() - base, "{seed}: step {step}");
            if step % len == len - 1 {
                check_whole_move(&mut value, &content);
            }
        }
        let copy = value.into();
        assert!(Value::clone(&copy).heap_bytes() <= copy.heap_bytes());
    }
}

/// A walk in the shortest slices ends, changes nothing, and reaches every block.
fn check_whole_move<T: Typed>(value: &mut T, content: impl Fn(&T) -> Vec<Vec<u8>>) {
    let (before, freed_before) = ((content(value), value.heap_bytes()), freed_bytes());
    let mut cursor = Some(0);
    while let Some(at) = cursor {
        cursor = value.compact(&mut Mover::of_everything(1), at);
    }
    assert!((content(value), value.heap_bytes()) == before);

    let freed_in_slices = freed_bytes() - freed_before;
    let freed_before = freed_bytes();
    assert_eq!(value.compact(&mut Mover::of_everything(usize::MAX), 0), None);
    assert!(freed_bytes() - freed_before >= value.heap_bytes());
    assert!(freed_in_slices >= value.heap_bytes());
}

#[test]
fn a_hash_knows_its_size() {
    let change = |hash: &mut Hash, grows: bool, name: &[u8], rng: &mut Rng| {
        let deadline_ms = rng.bool().then(|| rng.u64(..1000));
        let (number, limits) = (rng.usize(..200), Limits::default());
        match (grows, rng.u8(..8)) {
            (true, 0) => hash.set_deadline(name, deadline_ms),
            (true, _) => {
                _ = hash.insert(Field { name, value: &text(number), deadline_ms }, &limits)
            }
            (false, 0) => _ = hash.remove_expired(500, 5, |_| ()),
            (false, _) => _ = hash.remove(name),
        }
    };
    check(Hash::default, change, |hash| {
        hash.iter().map(|field| [field.name, field.value].concat()).collect()
    });
}

#[test]
fn a_set_knows_its_size() {
    for holds_integers in [false, true] {
        let change = |set: &mut Set, grows: bool, member: &[u8], rng: &mut Rng| {
            let digits = member.split(|&byte| byte == b'a').next().unwrap();
            match grows {
                true => {
                    _ = set.insert(if holds_integers { digits } else { member }, &Limits::default())
                }
                false => _ = set.pop(rng, |_| ()),
            }
        };
        check(Set::default, change, |set| set.iter().map(|member| member.to_vec()).collect());
    }
}

#[test]
fn a_list_knows_its_size() {
    let change = |list: &mut List, grows: bool, element: &[u8], rng: &mut Rng| {
        let (end, limits) = ([End::Front, End::Back][rng.usize(..2)], Limits::default());
        match (grows, rng.u8(..8)) {
            (true, 0) => list.insert(rng.usize(..=list.len()), element, &limits),
            (true, 1) if !list.is_empty() => list.set(rng.usize(..list.len()), element, &limits),
            (true, _) => list.push(end, element, &limits),
            (false, 0) => _ = list.remove_equal(element, end, 2, &limits),
            (false, _) => drop(list.remove_end(end, rng.usize(..5), &limits)),
        }
    };
    check(List::default, change, |list| list.iter().map(|element| element.to_vec()).collect());
}

#[test]
fn a_sorted_set_knows_its_size() {
    let change = |set: &mut SortedSet, grows: bool, member: &[u8], rng: &mut Rng| {
        let start = rng.usize(..=set.len());
        match (grows, rng.u8(..64)) {
            (true, _) => _ = set.insert(member, rng.u8(..40).into(), &Limits::default()),
            (false, 0) => drop(set.remove_range(start..set.len().min(start + rng.usize(..150)))),
            (false, _) => _ = set.remove(member),
        }
    };
    check(SortedSet::default, change, |set| set.iter().map(|(member, _)| member.into()).collect());
}

#[test]
fn a_string_knows_its_size() {
    let change = |rope: &mut Rope, grows: bool, bytes: &[u8], rng: &mut Rng| match rng.u16(..500) {
        _ if grows => rope.append(bytes),
        0..4 => rope.grow_to(rope.len() + rng.usize(..3 * CHUNK_BYTES)),
        4 => *rope = Rope::from_chunks(rope.text().contiguous().chunks(CHUNK_BYTES).map(Vec::from)),
        _ => rope.write_at(rng.usize(..=rope.len()), bytes),
    };
    check(Rope::default, change, |rope| vec![rope.text().contiguous().into()]);
}

#[test]
fn a_bloom_filter_knows_its_size() {
    for capacity in [5, 200_000] {
        let new = || Bloom::new(Design { capacity, ..Design::default() }).unwrap();
        let change = |bloom: &mut Bloom, _, item: &[u8], _: &mut Rng| _ = bloom.insert(item);
        check(new, change, |bloom| vec![bloom.header(), bloom.piece(0, 1 << 20)]);
    }
}

/// Its trees are estimated, so the estimate must be near, and must leave nothing behind.
#[test]
fn a_stream_knows_about_its_size() {
    let _turn = take_turn();
    let (mut rng, base, limits) = (Rng::with_seed(1), allocated_bytes(), Limits::default());
    let (mut stream, mut cursor) = (Stream::default(), 0);
    let (empty_bytes, ids) = (stream.heap_bytes(), (1..4000).map(|ms| StreamId::new(ms, 0)));
    for id in ids.clone() {
        let (name, consumer) = ([rng.u8(..4)], [rng.u8(..30)]);
        let copy = (rng.u8(..50) == 0).then(|| stream.clone());
        let (entries, groups) = stream.parts_mut();
        assert!(entries.push(id, [(&b"f"[..], &text(id.ms as usize)[..])].into_iter(), &limits));
        groups.create(&name, Progress::default());
        let group = groups.get_mut(&name).unwrap();
        group.create_consumer(&consumer, 0);
        group.assign(id, &consumer, id.ms, 1);
        match rng.u16(..1000) {
            0 => drop(groups.destroy(&name)),
            1..9 => _ = group.remove_consumer(&consumer, &mut Default::default()),
            9..300 => drop(groups.acknowledge(StreamId::new(rng.u64(..id.ms), 0))),
            _ => {}
        }
        drop(copy);
        cursor = stream.compact(&mut Mover::of_everything(20), cursor).unwrap_or(0);
        let ratio = stream.heap_bytes() as f64 / (allocated_bytes() - base) as f64;
        assert!((0.75..1.3).contains(&ratio), "{ratio} at {}", id.ms);
    }
    let freed_before = freed_bytes();
    assert_eq!(stream.compact(&mut Mover::of_everything(usize::MAX), 0), None);
    assert!(freed_bytes() - freed_before > 4000 * 60);

    (0..4).for_each(|name| drop(stream.groups_mut().destroy(&[name])));
    ids.for_each(|id| _ = stream.entries_mut().remove(id, &mut Default::default()));
    assert_eq!(stream.heap_bytes(), empty_bytes);
}

#[test]
fn a_sparse_string_is_no_larger_for_having_been_copied_byte_by_byte() {
    let _turn = take_turn();
    let mut rope = Rope::default();
    *rope.byte_mut(40 * CHUNK_BYTES + 9) = 1;
    *rope.byte_mut(7 * CHUNK_BYTES) = 1;
    let copy = Rope::from(&*rope.text().contiguous());
    assert!(copy.text() == &*rope.text().contiguous());
    assert!(copy.heap_bytes() <= rope.heap_bytes() && rope.heap_bytes() < 2 * CHUNK_BYTES);
}
