//! Scores that not all servers read alike.
//!
//! Valkey refuses hexadecimal numbers and padded ones, and a replica skips a command that it
//! refuses. So a write with such a number is propagated as its outcome.

use rondo_resp::Arguments;
use rondo_resp::number::{DoubleText, parse_f64, parse_f64_leniently};
use rondo_store::SortedSet;

use crate::common::EFFECT_BATCH_LEN;
use crate::prelude::*;

/// Redis accepts a number just outside a double's range, so a replay does too.
#[inline]
pub fn parse_score(text: &[u8], is_replayed: bool) -> Option<f64> {
    parse_f64(text).or_else(|| is_replayed.then(|| parse_f64_leniently(text))?)
}

/// Whether Redis and Valkey both accept `number`, given that Rondo has parsed it.
#[inline]
pub fn is_portable(number: &[u8]) -> bool {
    !number.iter().any(|byte| matches!(byte, b'x' | b'X' | ..=b' '))
}

/// Whether Redis and Valkey both accept every one of `words` that is a number.
pub fn are_portable(mut words: Arguments) -> bool {
    words.all(|word| is_portable(word) || parse_f64_leniently(word).is_none())
}

/// Propagates what the command is about to store at `key`, in place of the command.
pub fn propagate_result(cx: &mut Keys, key: &[u8], result: &SortedSet) {
    if cx.existing(key).is_some() {
        cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    }
    let mut entries = result.iter();
    for _ in 0..result.len().div_ceil(EFFECT_BATCH_LEN) {
        cx.effect(|effect| {
            effect.arg("ZADD").arg(key);
            for (member, score) in entries.by_ref().take(EFFECT_BATCH_LEN) {
                effect.arg(DoubleText::new(score)).arg(member);
            }
        });
    }
}
