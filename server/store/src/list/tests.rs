//! Lists against a `VecDeque`, and the sizes at which their form changes.

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

type Model = VecDeque<Vec<u8>>;

fn limits(list_max_listpack_size: i64) -> Limits {
    Limits { list_max_listpack_size, ..Limits::default() }
}

fn filled(elements: impl IntoIterator<Item = String>, limits: &Limits) -> List {
    let mut list = List::default();
    elements.into_iter().for_each(|element| list.push(End::Back, element.as_bytes(), limits));
    list
}

fn random_element(random: &mut Rng) -> Vec<u8> {
    match random.u8(..100) {
        ..30 => random.u8(..4).to_string().into_bytes(),
        30..50 => (random.i64(..) >> random.u8(..64)).to_string().into_bytes(),
        50..80 => vec![random.u8(b'/'..b'2'); random.usize(..4)],
        80..97 => vec![b'm'; random.usize(240..250)],
        97..99 => vec![b'l'; random.usize(..9_000)],
        _ => vec![b'h'; random.usize(65_500..65_550)],
    }
}

fn assert_same(list: &List, model: &Model) {
    let expected = model.iter().map(|bytes| Element::new(bytes));
    assert_eq!(list.len(), model.len());
    assert!(list.iter().eq(expected.clone()));
    assert!(list.walk(End::Back, 0, usize::MAX).eq(expected.rev()));
}

fn edit_both(list: &mut List, model: &mut Model, random: &mut Rng, limits: &Limits) {
    let element = random_element(random);
    let end = if random.bool() { End::Front } else { End::Back };
    let index = random.usize(..=model.len());
    match random.u16(..1000) {
        ..450 => {
            list.push(end, &element, limits);
            model.insert(end.span(0, model.len()).start, element);
        }
        450..650 => {
            list.insert(index, &element, limits);
            model.insert(index, element);
        }
        650..780 if index < model.len() => {
            list.set(index, &element, limits);
            model[index] = element;
        }
        650..900 => {
            let count = random.usize(..4);
            drop(list.remove_end(end, count, limits));
            model.drain(end.span(count.min(model.len()), model.len()));
        }
        900..997 => {
            let max_count = random.usize(1..8);
            let mut found: Vec<_> = (0..model.len()).filter(|at| model[*at] == element).collect();
            found = found[end.span(max_count.min(found.len()), found.len())].to_vec();
            assert_eq!(list.remove_equal(&element, end, max_count, limits), found.len());
            found.into_iter().rev().for_each(|at| drop(model.remove(at)));
        }
        _ => {
            let range = index..random.usize(index..=model.len());
            drop(list.keep(range.clone(), limits));
            *model = model.drain(range).collect();
        }
    }
}

#[test]
fn random_edits_match_a_deque_and_leave_clones_alone() {
    for (seed, size) in [-5, -2, -1, 0, 2, 5, 128].into_iter().enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let (mut list, mut model) = (List::default(), Model::new());
        for _ in 0..150 {
            let snapshot = (list.clone(), model.clone());
            let size = if random.u8(..20) == 0 { random.i64(-6..10) } else { size };
            for _ in 0..20 {
                edit_both(&mut list, &mut model, &mut random, &limits(size));
                let index = random.usize(..=model.len());
                assert_eq!(list.get(index).map(Element::to_vec).as_ref(), model.get(index));
            }
            assert_same(&list, &model);
            assert_same(&snapshot.0, &snapshot.1);
        }
    }
}

#[test]
fn a_count_limit_converts_above_it_and_back_at_half() {
    let limits = limits(4);
    let mut list = filled((0..4).map(|number| number.to_string()), &limits);
    assert_eq!(list.encoding(), "listpack");
    list.push(End::Back, b"e", &limits);
    drop(list.remove_end(End::Back, 2, &limits));
    assert_eq!(list.encoding(), "quicklist");
    drop(list.remove_end(End::Back, 1, &limits));
    assert_eq!(list.encoding(), "listpack");
}

#[test]
fn a_size_limit_counts_listpack_bytes() {
    let limits = Limits::default();
    for (element, most) in [("7", 4093), ("1000000", 1636), ("element:000001", 511)] {
        let mut list = filled(vec![element.to_owned(); most], &limits);
        assert_eq!(list.encoding(), "listpack", "{element}");
        list.push(End::Back, element.as_bytes(), &limits);
        assert_eq!(list.encoding(), "quicklist", "{element}");
    }
}

#[test]
fn any_number_of_empty_elements_can_come_at_once() {
    let mut list = List::default();
    list.extend(End::Front, std::iter::repeat_n(&b""[..], 70_000), &limits(-5));
    assert_eq!(list.iter().filter(|element| element.with_bytes(<[u8]>::is_empty)).count(), 70_000);
}

#[test]
fn an_element_costs_little_more_than_one_byte_extra() {
    let list = filled((0..50_000).map(|number| format!("element:{number:08}")), &Limits::default());
    assert!(list.heap_bytes() < 50_000 * 173 / 10, "{}", list.heap_bytes());
}

#[test]
fn removal_merges_nodes_and_frees_their_room() {
    let limits = Limits::default();
    let elements = (0..20_000).map(|number| if number % 1000 == 0 { "keep" } else { "drop" });
    let mut list = filled(elements.map(String::from), &limits);
    assert_eq!(list.remove_equal(b"drop", End::Back, usize::MAX, &limits), 19_980);
    assert_eq!((list.encoding(), list.len()), ("listpack", 20));
    assert!(list.heap_bytes() <= 128);
}

#[test]
fn a_trim_hands_back_whole_nodes() {
    let limits = limits(10);
    let mut list = filled((0..1000).map(|number| number.to_string()), &limits);
    assert!(list.keep(495..505, &limits).drop_cost() >= 98);
    assert_eq!(list.get(0).map(Element::to_vec), Some(b"495".to_vec()));
}
