//! The sparse encoding: runs of registers that hold the same rank.
//!
//! | Bits | Run |
//! |---|---|
//! | `00nnnnnn` | n + 1 zeros |
//! | `01nnnnnn nnnnnnnn` | n + 1 zeros |
//! | `1rrrrrnn` | n + 1 registers of rank r + 1 |
//!
//! The same registers can be cut into runs in many ways. Updates cut and join them where Redis
//! does, so the same commands give the same bytes.

use std::ops::Range;

use smallvec::SmallVec;

use super::hash::Observation;
use super::{Error, HEADER_BYTES, REGISTER_COUNT};

/// One run of 16,384 zeros.
pub const EMPTY: [u8; 2] = [0x7f, 0xff];

const LONG_ZEROS: u8 = 0x40;
const RANKED: u8 = 0x80;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_LEN: usize = 4;
const MAX_RANK: u8 = 32;
/// How many runs are looked at for joining after an update, from the one before it.
const JOIN_WINDOW: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
    /// The bytes that encode it.
    size: usize,
}

impl Run {
    /// The run that starts at `offset`, unless the bytes end first.
    #[inline]
    fn read(bytes: &[u8], offset: usize) -> Option<Run> {
        let first = *bytes.get(offset)?;
        let low_bits = usize::from(first & 0x3f);
        Some(match first {
            ..LONG_ZEROS => Run { rank: 0, len: low_bits + 1, size: 1 },
            RANKED.. => Run { rank: (first >> 2 & 0x1f) + 1, len: low_bits % 4 + 1, size: 1 },
            _ => {
                let len = (low_bits << 8 | usize::from(*bytes.get(offset + 1)?)) + 1;
                Run { rank: 0, len, size: 2 }
            }
        })
    }
}

fn ranked_byte(rank: u8, len: usize) -> u8 {
    RANKED | (rank - 1) << 2 | (len - 1) as u8
}

fn encode(runs: [(u8, usize); 3]) -> SmallVec<[u8; 8]> {
    let mut bytes = SmallVec::new();
    for (rank, len) in runs {
        match (rank, len) {
            (_, 0) => {}
            (0, ..=MAX_SHORT_ZEROS) => bytes.push((len - 1) as u8),
            (0, _) => bytes.extend([LONG_ZEROS | ((len - 1) >> 8) as u8, (len - 1) as u8]),
            _ => bytes.push(ranked_byte(rank, len)),
        }
    }
    bytes
}

/// Calls `each` with the registers and rank of every run, and checks that they cover all
/// registers exactly.
#[inline]
pub fn visit(body: &[u8], mut each: impl FnMut(Range<usize>, u8)) -> Result<(), Error> {
    let mut place = Place::default();
    while place.offset < body.len() {
        let run = Run::read(body, place.offset).ok_or(Error::Corrupt)?;
        let next = place.after(run);
        if next.index > REGISTER_COUNT {
            return Err(Error::Corrupt);
        }
        each(place.index..next.index, run.rank);
        place = next;
    }
    if place.index == REGISTER_COUNT { Ok(()) } else { Err(Error::Corrupt) }
}

pub fn describe(body: &[u8]) -> String {
    let mut offset = 0;
    let words = std::iter::from_fn(|| {
        let Run { rank, len, size } = Run::read(body, offset)?;
        offset += size;
        Some(match (rank, size) {
            (0, 1) => format!("z:{len}"),
            (0, _) => format!("Z:{len}"),
            _ => format!("v:{rank},{len}"),
        })
    });
    words.fold(String::new(), |text, word| if text.is_empty() { word } else { text + " " + &word })
}

/// The start of a run: its offset in the body, and its first register.
#[derive(Clone, Copy, Default)]
pub struct Place {
    offset: usize,
    index: usize,
}

impl Place {
    #[inline]
    fn after(self, run: Run) -> Place {
        Place { offset: self.offset + run.size, index: self.index + run.len }
    }
}

pub enum Outcome {
    Unchanged,
    Raised,
    NeedsDense,
}

/// Raises a register of `sketch`, which includes its header. The search starts at `resume`, and
/// leaves there a place from which any later register can be raised.
pub fn raise(
    sketch: &mut Vec<u8>,
    resume: &mut Place,
    seen: Observation,
    max_bytes: usize,
) -> Result<Outcome, Error> {
    if seen.rank > MAX_RANK {
        return Ok(Outcome::NeedsDense);
    }
    let body = &sketch[HEADER_BYTES..];
    let (mut previous, mut place) = (*resume, *resume);
    let run = loop {
        let run = Run::read(body, place.offset).ok_or(Error::Corrupt)?;
        if seen.index < place.index + run.len {
            break run;
        }
        // Two runs back, because a join may put the next register into the run before this one.
        (*resume, previous, place) = (previous, place, place.after(run));
    };
    if run.rank >= seen.rank {
        return Ok(Outcome::Unchanged);
    }

    let before = seen.index - place.index;
    let pieces = encode([(run.rank, before), (seen.rank, 1), (run.rank, run.len - before - 1)]);
    if pieces.len() > run.size && sketch.len() + pieces.len() - run.size > max_bytes {
        return Ok(Outcome::NeedsDense);
    }
    let start = HEADER_BYTES + place.offset;
    sketch.splice(start..start + run.size, pieces);
    join_runs(sketch, HEADER_BYTES + previous.offset);
    Ok(Outcome::Raised)
}

fn join_runs(sketch: &mut Vec<u8>, mut offset: usize) {
    for _ in 0..JOIN_WINDOW {
        let Some(run) = Run::read(sketch, offset) else { return };
        match Run::read(sketch, offset + run.size) {
            Some(next)
                if run.rank > 0
                    && next.rank == run.rank
                    && run.len + next.len <= MAX_RANKED_LEN =>
            {
                sketch[offset] = ranked_byte(run.rank, run.len + next.len);
                sketch.remove(offset + 1);
            }
            _ => offset += run.size,
        }
    }
}
