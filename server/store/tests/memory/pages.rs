//! Blocks keep their content while pages fill, are emptied and are used again.

use std::thread;

use fastrand::Rng;
use rondo_store::hash::Field;
use rondo_store::heap::{self, DataScope, Mover};
use rondo_store::list::End;
use rondo_store::{Content, Contents, Hash, Keyspace, Limits, List, Value};

use crate::take_turn;

fn filled(len: usize, byte: u8) -> Vec<u8> {
    let _data = DataScope::enter();
    vec![byte; len]
}

fn is_intact(block: &[u8]) -> bool {
    *block == *vec![block[0]; block.len()]
}

#[test]
fn threads_that_free_each_other_s_blocks_leave_no_page_behind() {
    let _turn = take_turn();
    let active_bytes = heap::active_bytes();
    let churn = |seed: u64, mut blocks: Vec<Vec<u8>>| {
        let mut rng = Rng::with_seed(seed);
        heap::use_thread_cache(seed.is_multiple_of(2));
        for step in 0..3000 {
            let (index, bits) = (rng.usize(..blocks.len()), rng.u32(1..20));
            let (block, len) = (&mut blocks[index], rng.usize(1..1 << bits));
            assert!(is_intact(block));
            match rng.u8(..4) {
                0 => block.resize(len, block[0]),
                1 => block.shrink_to_fit(),
                _ => *block = filled(len, rng.u8(..3)),
            }
            if step % 500 == 0 {
                heap::release_unused();
            }
        }
        heap::use_thread_cache(false);
        blocks
    };
    let mut piles = [(); 3].map(|()| vec![vec![0]; 300]);
    for round in 0..2 {
        let mut seeds = 3 * round..;
        let threads = piles.map(|pile| (seeds.next().unwrap(), pile));
        let threads = threads.map(|(seed, pile)| thread::spawn(move || churn(seed, pile)));
        piles = threads.map(|thread| thread.join().unwrap());
    }
    assert!(heap::active_bytes() > active_bytes + (1 << 20));
    drop(piles);
    assert_eq!((heap::active_bytes(), heap::reclaimable_bytes()), (active_bytes, 0));
}

#[test]
fn a_page_goes_back_to_the_system_once_it_has_lain_idle_for_a_whole_period() {
    let _turn = take_turn();
    heap::release_all();
    let blocks = || Vec::from_iter((0..400).map(|_| filled(1000, 1)));
    drop(blocks());
    let idle_bytes = heap::idle_bytes();
    heap::release_unused();
    drop(blocks());
    heap::release_unused();
    assert!(idle_bytes >= 400_000 && heap::idle_bytes() == idle_bytes);
    heap::release_down_to(200_000);
    assert!((200_000..300_000).contains(&heap::idle_bytes()));
    heap::release_unused();
    assert_eq!(heap::idle_bytes(), 0);
}

fn add(keys: &mut Keyspace, number: usize) {
    let (key, text) = (number.to_string(), vec![number as u8; [30, 500, 3000][number / 3 % 3]]);
    let (mut hash, mut list, limits) = (Hash::default(), List::default(), Limits::default());
    hash.insert(Field { name: b"f", value: &text, deadline_ms: None }, &limits);
    list.push(End::Back, &text, &limits);
    let contents = match number % 3 {
        0 => Contents::Bytes(&text),
        1 => Contents::Value(hash.into()),
        _ => Contents::Value(list.into()),
    };
    keys.insert(keys.hash(key.as_bytes()), key.as_bytes(), contents, Some(number as u64));
}

#[test]
fn walks_empty_the_pages_that_deletions_have_left_sparse() {
    let _turn = take_turn();
    for kept_percent in [10, 90] {
        let (mut keys, mut rng) = (Keyspace::new(1), Rng::with_seed(1));
        (0..20_000).for_each(|number| add(&mut keys, number));
        let (kept, gone): (Vec<_>, _) = (0..20_000).partition(|_| rng.u8(..100) < kept_percent);
        let find = |keys: &Keyspace, number: usize| {
            let key = number.to_string();
            keys.find(keys.hash(key.as_bytes()), key.as_bytes()).unwrap()
        };
        gone.into_iter().for_each(|number| drop(keys.remove(find(&keys, number))));
        let (bytes, slack_bytes) = (keys.heap_bytes(), heap::reclaimable_bytes());
        assert!(slack_bytes > bytes / 20);

        for _ in 0..3 {
            let mut cursor = Some(Default::default());
            while let Some(at) = cursor {
                cursor = keys.compact(&mut Mover::new(300), at);
            }
        }
        assert!(heap::reclaimable_bytes() < slack_bytes / 8, "{}", heap::reclaimable_bytes());
        assert_eq!((keys.heap_bytes(), keys.recount_bytes()), (bytes, bytes));
        for number in kept {
            let text = match keys.entry(find(&keys, number)).content() {
                Content::Inline(text) => text.to_vec(),
                Content::Value(Value::Hash(hash)) => hash.get(b"f").unwrap().value.to_vec(),
                Content::Value(Value::List(list)) => list.get(0).unwrap().to_vec(),
                _ => panic!("no other type was stored"),
            };
            assert!(text[0] == number as u8 && is_intact(&text));
        }
    }
}
