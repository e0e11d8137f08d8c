//! Checks sorted sets against a sorted vector, in both forms and at every height of the tree.

use std::ops::Bound::{Excluded, Included, Unbounded};

use fastrand::Rng;

use super::*;

type Model = Vec<(Vec<u8>, f64)>;

fn contents(entries: Iter) -> Model {
    entries.map(|(member, score)| (member.to_vec(), score)).collect()
}

fn numbered(len: usize, score: impl Fn(usize) -> f64) -> (SortedSet, Model) {
    let mut model: Model = (0..len).map(|n| (format!("m{n:06}").into_bytes(), score(n))).collect();
    let mut set = SortedSet::default();
    for (member, score) in &model {
        set.insert(member, *score, &Limits::default());
    }
    sort(&mut model);
    (set, model)
}

fn random_ranks(rng: &mut Rng, len: usize, most: usize) -> Range<usize> {
    let start = rng.usize(..=len);
    start..start + rng.usize(..=most.min(len - start))
}

fn check_reads(set: &SortedSet, model: &Model, rng: &mut Rng) {
    assert_eq!(set.len(), model.len());
    let ranks = random_ranks(rng, model.len(), 100);
    let mut expected = model[ranks.clone()].to_vec();
    assert_eq!(contents(set.range(ranks.clone(), Order::Ascending)), expected);
    expected.reverse();
    assert_eq!(contents(set.range(ranks.clone(), Order::Descending)), expected);
    for rank in ranks.clone().step_by(7) {
        assert_eq!(set.rank_and_score(&model[rank].0), Some((rank, model[rank].1)));
    }
    if let [(_, max), .., (_, min)] = expected[..] {
        let below = |limit| model.partition_point(|(_, score)| *score < limit);
        let up_to = |limit| model.partition_point(|(_, score)| *score <= limit);
        assert_eq!(set.ranks_by_score(min..=max), below(min)..up_to(max));
        let between = set.ranks_by_score((Excluded(min), Excluded(max)));
        assert_eq!(between, up_to(min)..below(max).max(up_to(min)));
    }
}

/// Members of every length: the long ones share a prefix, so that floors must be long too.
fn random_member(rng: &mut Rng, variety: usize, with_long: bool) -> Vec<u8> {
    let number = rng.usize(..variety);
    let padding = if with_long && number.is_multiple_of(5) { 120 + number % 20 } else { 0 };
    let digits = if number == 1 { String::new() } else { number.to_string() };
    [vec![b'x'; padding], digits.into_bytes()].concat()
}

fn check_random_writes(seed: u64, variety: usize, with_long: bool) -> SortedSet {
    let mut rng = Rng::with_seed(seed);
    let (mut set, mut model) = (SortedSet::default(), Model::new());
    let mut snapshot = (set.clone(), model.clone());
    for step in 0..6_000 {
        let member = random_member(&mut rng, variety, with_long);
        let old_score =
            model.iter().position(|(other, _)| *other == member).map(|rank| model.remove(rank).1);
        if rng.usize(..10) < if step < 4_000 { 8 } else { 1 } {
            let score = match rng.u8(..4) {
                0 => rng.f64() * 1e6,
                1 => f64::from(rng.i32(-500..500)) / 4.0,
                _ => [0.0, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)],
            };
            assert_eq!(set.insert(&member, score, &Limits::default()), old_score);
            let rank = model.partition_point(|(m, s)| (*s, m) < (score, &member));
            model.insert(rank, (member, score));
        } else {
            assert_eq!(set.remove(&member), old_score.is_some());
        }
        if step % 100 == 0 {
            let ranks = random_ranks(&mut rng, model.len(), 40);
            drop(set.remove_range(ranks.clone()));
            model.drain(ranks);
            check_reads(&set, &model, &mut rng);
        }
        if step % 500 == 0 {
            assert_eq!(contents(snapshot.0.iter()), snapshot.1);
            check_reads(&snapshot.0, &snapshot.1, &mut rng);
            snapshot = (set.clone(), model.clone());
        }
    }
    assert_eq!(contents(set.iter()), model);
    set
}

#[test]
fn random_writes_to_a_packed_set() {
    assert_eq!(check_random_writes(1, 100, false).encoding(), "listpack");
}

#[test]
fn random_writes_to_a_tree() {
    assert_eq!(check_random_writes(2, 400, true).encoding(), "skiplist");
    assert_eq!(check_random_writes(3, 3_000, true).encoding(), "skiplist");
}

#[test]
fn ranges_of_any_size_leave_a_deep_tree_sound() {
    let (whole, whole_model) = numbered(24_000, |n| (n / 3) as f64);
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (mut set, mut model) = (whole.clone(), whole_model.clone());
        while !model.is_empty() {
            let (len, kept) = (model.len(), rng.usize(..=model.len() / 8));
            let ranks = match rng.u8(..3) {
                0 => kept / 2..len - kept,
                _ => random_ranks(&mut rng, len, 3_000),
            };
            drop(set.remove_range(ranks.clone()));
            let removed: Model = model.drain(ranks.clone()).collect();
            assert!(removed.iter().step_by(97).all(|(member, _)| set.score(member).is_none()));
            if let Some((member, score)) = rng.choice(&removed).filter(|_| len > 10) {
                set.insert(member, *score, &Limits::default());
                model.insert(ranks.start, (member.clone(), *score));
            }
            check_reads(&set, &model, &mut rng);
        }
    }
    assert_eq!(contents(whole.iter()), whole_model);
}

#[test]
fn members_that_wait_to_leave_the_map_are_gone_for_every_reader() {
    let (mut set, mut model) = numbered(20_000, |n| (n / 3) as f64);
    let (mut rng, full_bytes) = (Rng::with_seed(1), set.heap_bytes());
    let mut removed = Model::new();
    for ranks in [3_000..8_000, 0..2_500] {
        drop(set.remove_range(ranks.clone()));
        removed.extend(model.drain(ranks));
    }
    for (place, (member, score)) in removed.iter().step_by(250).enumerate() {
        assert!(set.rank_and_score(member).is_none());
        let score = score + (place % 2) as f64;
        if place % 3 == 0 {
            assert!(!set.remove(member));
        }
        assert_eq!(set.insert(member, score, &Limits::default()), None);
        model.push((member.clone(), score));
    }
    sort(&mut model);
    while set.has_backlog() {
        check_reads(&set, &model, &mut rng);
        let (member, score) = set.random(&mut rng).unwrap();
        assert!(model.contains(&(member.to_vec(), score)));
        assert_eq!(scanned(&set, 0), model);
        set.clear_backlog(3_000);
    }
    assert_eq!(scanned(&set, 0), model);
    assert!(set.heap_bytes() < full_bytes * 9 / 10);
}

fn scanned(set: &SortedSet, mut cursor: u64) -> Model {
    let mut found = Model::new();
    while {
        cursor = set.scan(cursor, |(member, score)| found.push((member.to_vec(), score)));
        cursor != 0
    } {}
    sort(&mut found);
    found
}

#[test]
fn a_scan_goes_on_after_most_members_have_gone() {
    let (mut set, model) = numbered(4_000, |n| n as f64);
    let cursor = (0..40).fold(0, |cursor, _| set.scan(cursor, |_| ()));
    let mut to_come = scanned(&set, cursor);
    drop(set.remove_range(0..3_000));
    to_come.retain(|entry| model[3_000..].contains(entry));
    assert_eq!(scanned(&set, cursor), to_come);
}

#[test]
fn a_set_that_is_built_at_once_equals_one_that_grew() {
    let mut rng = Rng::with_seed(1);
    for len in [129, 192, 2_049, 5_000] {
        let (_, mut model) = numbered(len, |n| (n * 7 % 1_000) as f64);
        model[0].0.resize(300, b'x');
        let mut set = SortedSet::from_entries(model.clone(), &Limits::default());
        assert_eq!(scanned(&set, 0), model);
        while model.len() > 100 {
            check_reads(&set, &model, &mut rng);
            assert!(model.drain(model.len() - 70..).all(|(member, _)| set.remove(&member)));
        }
    }
}

#[test]
fn members_with_one_score_are_found_by_their_bytes() {
    for len in [50, 5_000] {
        let (set, model) = numbered(len, |_| 7.0);
        for rank in (0..len - 9).step_by(11) {
            let (min, max) = (&model[rank].0[..], &model[rank + 9].0[..]);
            assert_eq!(set.ranks_by_member(Included(min), Excluded(max)), rank..rank + 9);
            assert_eq!(set.ranks_by_member(Excluded(min), Unbounded), rank + 1..len);
            assert!(set.ranks_by_member(Included(max), Included(min)).is_empty());
        }
    }
}

#[test]
fn the_limits_decide_the_encoding() {
    assert_eq!(numbered(128, |_| 0.0).0.encoding(), "listpack");
    assert_eq!(numbered(129, |_| 0.0).0.encoding(), "skiplist");
    for (len, encoding) in [(64, "listpack"), (65, "skiplist")] {
        let set = SortedSet::from_entries(vec![(vec![0; len], 1.0)], &Limits::default());
        assert_eq!(set.encoding(), encoding);
    }
}

#[test]
fn memory_follows_the_number_of_members() {
    assert_eq!(numbered(10, |n| n as f64).0.heap_bytes(), 96);
    let (mut set, model) = numbered(20_000, |n| (n * 7_919 % 20_000) as f64);
    assert!(set.heap_bytes() < 20_000 * 48, "{}", set.heap_bytes());
    for (_, (member, _)) in model.iter().enumerate().filter(|(rank, _)| rank % 20 != 0) {
        set.remove(member);
    }
    assert!(set.heap_bytes() < 1_000 * 90, "{}", set.heap_bytes());
}
