//! Sketches against bytes and estimates that Redis produced, and against damaged input.

use super::*;

const SPARSE_MAX_BYTES: usize = 3000;

fn sketch_of(numbers: std::ops::Range<u32>) -> Vec<u8> {
    let mut bytes = empty();
    let mut sketch = Sketch::new(&mut bytes).unwrap();
    for number in numbers {
        sketch.add(number.to_string().as_bytes(), SPARSE_MAX_BYTES).unwrap();
    }
    bytes
}

#[test]
fn runs_sizes_and_estimates_are_those_of_redis() {
    assert_eq!(
        Sketch::new(sketch_of(0..3)).unwrap().describe_runs().unwrap(),
        "Z:7527 v:1,1 Z:5697 v:4,1 Z:2145 v:4,1 Z:1012"
    );
    for (count, size, estimate) in
        [(100, 287, 100), (1500, 2766, 1512), (2000, 12304, 2007), (50000, 12304, 50354)]
    {
        let bytes = sketch_of(0..count);
        assert_eq!((bytes.len(), Sketch::new(bytes).unwrap().estimate()), (size, Ok(estimate)));
    }
}

#[test]
fn absorbing_a_union_equals_raising_its_registers_one_by_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for max_bytes in [100, 3000] {
        let mut union = Union::default();
        union.ranks[..1500].fill_with(|| random.u8(..3));
        let (mut fast, mut slow) = (sketch_of(0..20), sketch_of(0..20));
        Sketch::new(&mut fast).unwrap().absorb(&union, max_bytes).unwrap();
        for (index, &rank) in union.ranks.iter().enumerate().filter(|(_, rank)| **rank > 0) {
            Sketch::new(&mut slow).unwrap().raise(Observation { index, rank }, max_bytes).unwrap();
        }
        assert_eq!(fast, slow);
    }
}

#[test]
fn the_cached_estimate_lasts_until_a_register_changes() {
    let mut bytes = sketch_of(0..5);
    let mut sketch = Sketch::new(&mut bytes).unwrap();
    sketch.cache_estimate(5);
    assert_eq!((sketch.add(b"0", 3000), sketch.cached_estimate()), (Ok(false), Some(5)));
    assert_eq!((sketch.add(b"5", 3000), sketch.cached_estimate()), (Ok(true), None));
}

#[test]
fn runs_must_cover_the_registers_exactly() {
    for body in [&[][..], &[0x7f], &[0x7f, 0xfe], &[0x7f, 0xff, 0x80], &[0x7f, 0xff, 0x7f]] {
        let bytes = [&empty()[..HEADER_BYTES], body].concat();
        assert_eq!(Sketch::new(bytes).unwrap().estimate(), Err(Error::Corrupt));
    }
}

#[test]
fn damaged_sketches_are_judged_alike_by_every_reader() {
    let mut random = fastrand::Rng::with_seed(2);
    let samples = [sketch_of(0..1), sketch_of(0..100), sketch_of(0..3000)];
    for round in 0..600 {
        let mut bytes = samples[round % 3].clone();
        let at = random.usize(..bytes.len());
        match random.u8(..3) {
            0 => bytes.truncate(at),
            1 => bytes[at] = random.u8(..),
            _ => bytes[at..].fill(random.u8(..)),
        }
        let Ok(mut sketch) = Sketch::new(&mut bytes) else { continue };
        let is_sound = sketch.estimate().is_ok();
        assert_eq!(Union::default().include(&sketch).is_ok(), is_sound);
        assert!(sketch.add(b"element", SPARSE_MAX_BYTES).is_ok() || !is_sound);
        assert_eq!(sketch.make_dense().is_ok(), is_sound);
    }
}

#[test]
fn the_self_test_passes() {
    assert_eq!(self_test(SPARSE_MAX_BYTES), Ok(()));
}
