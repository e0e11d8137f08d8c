//! A string as an array of bits, the highest bit of each byte first. Bits past its end are zero.

use std::ops::Range;

use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Rope, Text};

/// The `width` bits from `offset` on, as a number. `width` is from 1 to 64.
#[inline]
pub fn read(text: Text, offset: usize, width: u32) -> u64 {
    let (bytes, spare_bits) = span(offset, width);
    let window = bytes.fold(0, |window, at| window << 8 | u128::from(text.byte(at).unwrap_or(0)));
    (window >> spare_bits) as u64 & mask(width)
}

/// Writes the low `width` bits of `value` from `offset` on.
#[inline]
pub fn write(rope: &mut Rope, offset: usize, width: u32, value: u64) {
    let (bytes, spare_bits) = span(offset, width);
    let (mut field, mut value) =
        (u128::from(mask(width)) << spare_bits, u128::from(value) << spare_bits);
    for at in bytes.rev() {
        let byte = rope.byte_mut(at);
        *byte = *byte & !(field as u8) | (value & field) as u8;
        (field, value) = (field >> 8, value >> 8);
    }
}

/// The bytes that a field touches, and how many bits of the last one follow it.
#[inline]
fn span(offset: usize, width: u32) -> (Range<usize>, usize) {
    let end = offset + width as usize;
    (offset / 8..end.div_ceil(8), end.next_multiple_of(8) - end)
}

#[inline]
fn mask(width: u32) -> u64 {
    u64::MAX >> (u64::BITS - width)
}

/// How many of these bits are set.
pub fn count(text: Text, bits: Range<usize>) -> usize {
    let (head, bytes, tail) = split(bits);
    let at_edges = head.chain(tail).filter(|&at| read(text, at, 1) == 1).count();
    at_edges + text.slices(bytes).map(count_in).sum::<usize>()
}

fn count_in(slice: &[u8]) -> usize {
    let (words, rest) = slice.as_chunks();
    let in_words = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones() as usize);
    in_words.sum::<usize>() + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

/// The first of these bits that equals `bit`. They lie within the string.
pub fn position(text: Text, bits: Range<usize>, bit: bool) -> Option<usize> {
    let search = |mut bits: Range<usize>| bits.find(|&at| read(text, at, 1) == u64::from(bit));
    let (head, bytes, tail) = split(bits);
    search(head).or_else(|| {
        let other = first_other(text, bytes, if bit { 0 } else { u8::MAX });
        search(other.map_or(tail, |at| at * 8..at * 8 + 8))
    })
}

/// The first of these bytes that is not `filler`.
fn first_other(text: Text, bytes: Range<usize>, filler: u8) -> Option<usize> {
    const BLOCK_BYTES: usize = 32;
    let mut start = bytes.start;
    for slice in text.slices(bytes) {
        let blocks = slice.as_chunks::<BLOCK_BYTES>().0.iter();
        let skipped = blocks.take_while(|&&block| block == [filler; _]).count() * BLOCK_BYTES;
        if let Some(at) = slice[skipped..].iter().position(|&byte| byte != filler) {
            return Some(start + skipped + at);
        }
        start += slice.len();
    }
    None
}

/// The bits before the first whole byte, the whole bytes, and the bits after them.
fn split(bits: Range<usize>) -> (Range<usize>, Range<usize>, Range<usize>) {
    let head_end = bits.start.next_multiple_of(8).min(bits.end);
    let tail_start = (bits.end / 8 * 8).max(head_end);
    (bits.start..head_end, head_end / 8..tail_start / 8, tail_start..bits.end)
}

/// Says in which sources a bit must be set, to be set in the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    /// In none.
    Not,
    /// In the first and in no other.
    Diff,
    /// Not in the first, but in another.
    Diff1,
    /// In the first and in another.
    AndOr,
    /// In exactly one.
    One,
}

/// The result is as long as the longest source. It is made a chunk at a time, which stays in the
/// cache while every source is folded in.
pub fn combine(operator: Operator, first: Text, others: &[Text]) -> Rope {
    let len = others.iter().map(|text| text.len()).fold(first.len(), usize::max);
    let chunk = |start: usize| {
        let end = len.min(start + CHUNK_BYTES);
        let mut result = Vec::with_capacity(end - start);
        result.extend_from_slice(piece(first, start..end));
        result.resize(end - start, 0);
        operator.apply(&mut result, others.iter().map(|&text| piece(text, start..end)));
        result
    };
    Rope::from_chunks((0..len).step_by(CHUNK_BYTES).map(chunk))
}

/// `bytes` lies within one chunk.
fn piece(text: Text<'_>, bytes: Range<usize>) -> &[u8] {
    text.slices(bytes).next().unwrap_or_default()
}

impl Operator {
    /// `result` starts as the first source. The others may be shorter.
    fn apply<'a>(self, result: &mut [u8], others: impl Iterator<Item = &'a [u8]>) {
        let len = result.len();
        match self {
            Operator::And => others.for_each(|other| {
                merge(result, other, |own, other| own & other);
                result[other.len()..].fill(0);
            }),
            Operator::Or => others.for_each(|other| merge(result, other, |own, other| own | other)),
            Operator::Xor => {
                others.for_each(|other| merge(result, other, |own, other| own ^ other));
            }
            Operator::Not => result.iter_mut().for_each(|byte| *byte = !*byte),
            Operator::Diff => merge(result, &union(len, others), |own, any| own & !any),
            Operator::Diff1 => merge(result, &union(len, others), |own, any| !own & any),
            Operator::AndOr => merge(result, &union(len, others), |own, any| own & any),
            Operator::One => {
                let mut seen = result.to_vec();
                for other in others {
                    for ((own, seen), other) in result.iter_mut().zip(&mut seen).zip(other) {
                        (*own, *seen) = (*own & !other | other & !*seen, *seen | other);
                    }
                }
            }
        }
    }
}

fn union<'a>(len: usize, pieces: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut union = vec![0; len];
    pieces.for_each(|piece| merge(&mut union, piece, |own, other| own | other));
    union
}

#[inline]
fn merge(result: &mut [u8], other: &[u8], operation: impl Fn(u8, u8) -> u8) {
    result.iter_mut().zip(other).for_each(|(own, &other)| *own = operation(*own, other));
}
