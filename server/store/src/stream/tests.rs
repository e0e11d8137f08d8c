//! Streams against plain models, and against figures read from Redis 8.8.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::*;
use crate::{Garbage, Limits, Object};

const ALL: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;
type Log = BTreeMap<StreamId, Pairs>;
/// For each pending id: its consumer, the time, the delivery count, and the step that set them.
type PendingModel = BTreeMap<StreamId, (u8, u64, u64, usize)>;

fn id(ms: u64) -> StreamId {
    StreamId::new(ms, 0)
}

fn push(entries: &mut Entries, id: StreamId, pairs: &Pairs, limits: &Limits) {
    assert!(entries.push(id, pairs.iter().map(|(name, value)| (&name[..], &value[..])), limits));
}

/// Entries 1-0 to `len`-0, each with `value` in the field `f`.
fn filled(len: u64, value: &[u8]) -> Stream {
    let mut stream = Stream::default();
    let pairs = vec![(b"f".to_vec(), value.to_vec())];
    (1..=len).for_each(|ms| push(stream.entries_mut(), id(ms), &pairs, &Limits::default()));
    stream
}

fn unpack(entry: Entry) -> (StreamId, Pairs) {
    (entry.id, entry.fields.map(|(name, value)| (name.into(), value.as_ref().into())).collect())
}

fn random_pairs(random: &mut Rng) -> Pairs {
    let field = |_| {
        let value = match random.u8(..8) {
            0 => vec![random.u8(..); random.usize(..300)],
            1 => i64::MAX.to_string().into(),
            2 => b"007".into(),
            _ => (random.i64(..) >> random.u8(..64)).to_string().into(),
        };
        (vec![b'a'; usize::from(random.u8(..8) > 0)], value)
    };
    (0..2).map(field).collect::<Pairs>().split_off(usize::from(random.u8(..8) == 0))
}

fn assert_log(entries: &Entries, log: &Log, ids: RangeInclusive<StreamId>) {
    let expected = || log.clone().into_iter().filter(|(id, _)| ids.contains(id));
    assert!(entries.range(ids.clone()).map(unpack).eq(expected()));
    assert!(entries.range_reversed(ids.clone()).map(unpack).eq(expected().rev()));
    assert_eq!(entries.len(), log.len());
    assert_eq!(entries.first_id(), log.keys().next().copied().unwrap_or_default());
    assert_eq!(entries.last().map(|entry| entry.id), log.keys().next_back().copied());
}

fn trim_both(entries: &mut Entries, log: &mut Log, near: StreamId, random: &mut Rng) {
    let max_len = log.len().saturating_sub(random.usize(..30));
    let threshold = if random.bool() { Threshold::MaxLen(max_len) } else { Threshold::MinId(near) };
    let trim = Trim { threshold, whole_nodes_only: false, limit: usize::MAX };
    let is_filtered = matches!(threshold, Threshold::MinId(_)) && random.bool();
    let mut is_even = |id: StreamId| id.ms.is_multiple_of(2);
    let old_len = log.len();
    let mut len = old_len;
    log.retain(|id, _| {
        len -= 1;
        match threshold {
            Threshold::MaxLen(_) => len < max_len,
            Threshold::MinId(_) => *id >= near || is_filtered && !is_even(*id),
        }
    });
    let filter = is_filtered.then_some(&mut is_even as _);
    assert_eq!(entries.trim(trim, filter, &mut Garbage::default()), old_len - log.len());
}

#[test]
fn entries_match_a_map_and_clones_stay_as_they_were() {
    for (seed, stream_node_max_entries) in [0, 1, 3, 100].into_iter().enumerate() {
        let random = &mut Rng::with_seed(seed as u64);
        let limits = Limits { stream_node_max_entries, ..Limits::default() };
        let (mut entries, mut log, mut clones) = (Entries::default(), Log::new(), Vec::new());
        for step in 0..2_500 {
            let last_id = entries.last_id;
            let near = log.keys().nth(random.usize(..=log.len())).copied().unwrap_or(last_id);
            let near = near.successor().filter(|_| random.u8(..4) == 0).unwrap_or(near);
            match random.u8(..100) {
                0 => trim_both(&mut entries, &mut log, near, random),
                1..3 => assert_log(&entries, &log, near..=id(near.ms + random.u64(..9_000))),
                3..25 => {
                    let was_there = entries.remove(near, &mut Garbage::default());
                    assert_eq!(was_there, log.remove(&near).is_some());
                }
                25..35 => {
                    assert_eq!(entries.get(near).map(|e| unpack(e).1).as_ref(), log.get(&near))
                }
                _ => {
                    let sequence = random.u64(..) >> random.u8(1..64);
                    let later = StreamId::new(last_id.ms + random.u64(1..300), sequence);
                    let new_id = last_id.successor().filter(|_| random.bool()).unwrap_or(later);
                    log.insert(new_id, random_pairs(random));
                    push(&mut entries, new_id, &log[&new_id], &limits);
                }
            }
            if step % 250 == 0 {
                clones.push((entries.clone(), log.clone()));
            }
        }
        clones.push((entries, log));
        clones.iter().for_each(|(entries, log)| assert_log(entries, log, ALL));
    }
}

fn assert_pending(group: &Group, model: &PendingModel) {
    let actual =
        group.pending(ALL).map(|(id, d)| (id, d.consumer.as_ref().unwrap()[0], d.time_ms, d.count));
    assert!(actual.eq(model.iter().map(|(id, row)| (*id, row.0, row.1, row.2))));
    let mut by_time: Vec<_> = model.iter().map(|(id, row)| (row.1, row.3, *id)).collect();
    by_time.sort();
    assert!(group.pending_by_time().eq(by_time.iter().map(|row| (row.2, row.0))));
    for (name, consumer) in group.consumers() {
        let own = model.iter().filter(|(_, row)| row.0 == name[0]).map(|(id, _)| *id);
        assert!(consumer.pending_ids(ALL).eq(own));
    }
}

#[test]
fn pending_lists_match_a_map_and_clones_stay_as_they_were() {
    let random = &mut Rng::with_seed(7);
    let (mut groups, mut model, mut clones) = (Groups::default(), PendingModel::new(), Vec::new());
    groups.create(b"g", Progress::default());
    for step in 0..20_000 {
        let group = groups.get_mut(b"g").unwrap();
        // Consumer 0 holds most entries, so both ways of removing a consumer are taken.
        let (id, name) = (id(random.u64(..600)), random.u8(..9).saturating_sub(5));
        match random.u16(..1_000) {
            0..3 => {
                let old_len = model.len();
                model.retain(|_, row| row.0 != name);
                let removed = group.remove_consumer(&[name], &mut Garbage::default());
                assert_eq!(removed.unwrap_or(0), old_len - model.len());
            }
            3..300 => assert_eq!(group.acknowledge(id), model.remove(&id).is_some()),
            _ => {
                let (time_ms, count) = (random.u64(..50), random.u64(..));
                group.create_consumer(&[name], time_ms);
                group.assign(id, &[name], time_ms, count);
                model.insert(id, (name, time_ms, count, step));
            }
        }
        if step % 500 == 0 {
            clones.push((groups.clone(), model.clone()));
        }
    }
    clones.iter().for_each(|(groups, model)| assert_pending(groups.get(b"g").unwrap(), model));
}

#[test]
fn a_backward_range_of_pending_ids_is_empty() {
    let mut groups = Groups::default();
    let group = groups.create(b"g", Progress::default()).unwrap();
    group.create_consumer(b"c", 0);
    (1..100).for_each(|ms| group.assign(id(ms), b"c", 0, 1));
    assert_eq!(group.pending(id(80)..=id(10)).count(), 0);
    assert_eq!(group.consumer(b"c").unwrap().pending_ids(id(80)..=id(10)).count(), 0);
}

#[test]
fn nodes_end_where_those_of_redis_do() {
    for (value_bytes, node_count) in
        [(1, 10), (31, 11), (32, 11), (63, 19), (64, 19), (126, 35), (500, 143), (5000, 1000)]
    {
        assert_eq!(filled(1_000, &vec![b'x'; value_bytes]).entries().node_count(), node_count);
    }
}

#[test]
fn an_approximate_trim_hands_back_whole_nodes_within_its_limit() {
    let mut stream = filled(1_000, b"v");
    let mut garbage = Garbage::default();
    let trim = Trim { threshold: Threshold::MaxLen(250), whole_nodes_only: true, limit: 350 };
    let counts = [(); 4].map(|()| stream.entries_mut().trim(trim, None, &mut garbage));
    assert_eq!(counts, [300, 300, 100, 0]);
    assert_eq!((garbage.drop_cost(), stream.entries().first_id()), (14, id(701)));
}

#[test]
fn a_big_group_or_consumer_leaves_as_garbage() {
    let mut stream = Stream::default();
    let group = stream.groups_mut().create(b"g", Progress::default()).unwrap();
    group.create_consumer(b"c", 0);
    (1..=8_000).for_each(|ms| group.assign(id(ms), b"c", 0, 1));
    assert_eq!(stream.clone().groups_mut().destroy(b"g").unwrap().drop_cost(), 3_003);
    let mut garbage = Garbage::default();
    let group = stream.groups_mut().get_mut(b"g").unwrap();
    assert_eq!(group.remove_consumer(b"c", &mut garbage), Some(8_000));
    assert_eq!((garbage.drop_cost(), stream.drop_cost()), (3_000, 2));
}

#[test]
fn lag_is_unknown_while_a_deletion_lies_ahead() {
    let mut stream = filled(5, b"v");
    let entries = stream.entries_mut();
    let mut progress = Progress::default();
    progress.advance(id(1), entries);
    assert_eq!((progress.read_count, progress.lag(entries)), (Some(1), Some(4)));
    entries.remove(id(3), &mut Garbage::default());
    progress.advance(id(2), entries);
    assert_eq!((progress.read_count, progress.lag(entries)), (None, None));
    [4, 5].into_iter().for_each(|ms| progress.advance(id(ms), entries));
    assert_eq!((progress.read_count, progress.lag(entries)), (Some(5), Some(0)));
}

#[test]
fn an_entry_costs_under_eight_bytes_more_than_its_value() {
    assert!(filled(10_000, b"0123456789").heap_bytes() < 10_000 * 18);
}
