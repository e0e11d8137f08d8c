//! Ropes against a vector, under seeded random changes near the edges of their chunks.

use fastrand::Rng;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Rope, Text};

fn position(random: &mut Rng) -> usize {
    let jitter = if random.bool() { random.usize(..5) } else { random.usize(..CHUNK_BYTES) };
    (random.usize(..3) * CHUNK_BYTES + jitter).saturating_sub(2)
}

fn change(rope: &mut Rope, model: &mut Vec<u8>, random: &mut Rng) {
    let (at, mut bytes) = (position(random), vec![0; position(random)]);
    random.fill(&mut bytes);
    let mut pad_to = |len: usize| model.resize(len.max(model.len()), 0);
    match random.u8(..5) {
        0 => {
            rope.append(&bytes);
            model.extend_from_slice(&bytes);
        }
        1 => {
            rope.grow_to(2 * at);
            pad_to(2 * at);
        }
        2 => {
            rope.write_at(at, &bytes);
            pad_to(at + bytes.len());
            model[at..][..bytes.len()].copy_from_slice(&bytes);
        }
        3 => {
            *rope.byte_mut(at) ^= 0x55;
            pad_to(at + 1);
            model[at] ^= 0x55;
        }
        _ => assert_eq!(rope.single_chunk_mut().is_some(), model.len() <= CHUNK_BYTES),
    }
}

fn assert_reads_as(text: Text, model: &[u8], random: &mut Rng) {
    assert!(text == model && *text.contiguous() == *model);
    let (start, end) = (position(random), position(random));
    assert_eq!(text.byte(start), model.get(start).copied());
    let slices: Vec<_> = text.slices(start..end).collect();
    assert!(slices.iter().all(|slice| !slice.is_empty()));
    assert!(slices.concat() == model.get(start..end.min(model.len())).unwrap_or_default());
    assert!(text.slices(start..end).rev().eq(slices.into_iter().rev()));
}

#[test]
fn random_changes_agree_with_a_vector_and_leave_clones_alone() {
    for seed in 0..60 {
        let (mut random, mut rope, mut model) = (Rng::with_seed(seed), Rope::default(), Vec::new());
        let mut clones = Vec::new();
        for _ in 0..6 {
            if random.bool() {
                clones.push((rope.clone(), model.clone()));
            }
            change(&mut rope, &mut model, &mut random);
            assert_reads_as(rope.text(), &model, &mut random);
            assert_reads_as(Text::Bytes(&model), &model, &mut random);
        }
        for (clone, model) in clones {
            assert_reads_as(clone.text(), &model, &mut random);
        }
    }
}
