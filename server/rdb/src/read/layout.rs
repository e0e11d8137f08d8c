//! Finds the end of a value without decoding it.
//!
//! The format does not give a value's size, so its parts must be stepped over one by one. Each
//! encoding's parts are listed as data, which lets the walk stop where the bytes run out and go on
//! when more arrive: a huge value that comes in small packets is still walked once.

use Part::{Fixed, Length, ModuleFields, Repeated, ScoreText, Sequence, Text};

use super::encoding::Deadlines;
use super::{Encoding, Input, bloom};
use crate::Fault;

#[derive(Clone, Copy)]
enum Part {
    Length,
    Text,
    ScoreText,
    Fixed(usize),
    /// Any number, up to an end mark.
    ModuleFields,
    Sequence(&'static [Part]),
    /// A count, and these parts that many times.
    Repeated(&'static [Part]),
}

const TIME: Part = Fixed(8);
const ID: Part = Sequence(&[Length, Length]);
const RAW_IDS: Part = Repeated(&[Fixed(16)]);
const LOG_1: Part = Sequence(&[Repeated(&[Text, Text]), Length, ID]);
const LOG_2: Part = Sequence(&[LOG_1, ID, ID, Length]);
const PENDING: Part = Repeated(&[Fixed(16), TIME, Length]);
const CONSUMERS_1: Part = Repeated(&[Text, TIME, RAW_IDS]);
const GROUP_3: Part =
    Sequence(&[Text, ID, Length, PENDING, Repeated(&[Text, TIME, TIME, RAW_IDS])]);
const PRODUCERS: Part =
    Sequence(&[Length, Length, Repeated(&[Text, Repeated(&[Text, ID])]), Length, Length]);

fn parts(encoding: Encoding) -> &'static [Part] {
    use Encoding::*;
    match encoding {
        String | PackedList(_) | PackedSet(_) | PackedSortedSet(_) | PackedHash(_) => &[Text],
        List | Quicklist1 | Set => &[Repeated(&[Text])],
        Quicklist2 => &[Repeated(&[Length, Text])],
        SortedSet { has_text_scores: true } => &[Repeated(&[Text, ScoreText])],
        SortedSet { has_text_scores: false } => &[Repeated(&[Text, Fixed(8)])],
        Hash(Deadlines::Absent) => &[Repeated(&[Text, Text])],
        Hash(Deadlines::Leading) => &[Repeated(&[Length, Text, Text])],
        Hash(Deadlines::Relative) => &[TIME, Repeated(&[Length, Text, Text])],
        Hash(Deadlines::Trailing) => &[Repeated(&[Text, Text, TIME])],
        TimedPackedHash { has_earliest: false } => &[Text],
        TimedPackedHash { has_earliest: true } => &[TIME, Text],
        Stream(1) => &[LOG_1, Repeated(&[Text, ID, PENDING, CONSUMERS_1])],
        Stream(2) => &[LOG_2, Repeated(&[Text, ID, Length, PENDING, CONSUMERS_1])],
        Stream(3) => &[LOG_2, Repeated(&[GROUP_3])],
        Stream(4) => &[LOG_2, Repeated(&[GROUP_3]), PRODUCERS],
        Stream(_) => &[LOG_2, Repeated(&[GROUP_3, RAW_IDS]), PRODUCERS],
        Bloom => &[Length, ModuleFields],
    }
}

struct Frame {
    parts: &'static [Part],
    next: usize,
    turns_left: u64,
}

/// A place in a value. Its depth is that of the lists above, whatever the input.
#[derive(Default)]
pub struct Walk(Vec<Frame>);

impl Walk {
    #[inline]
    pub fn start(&mut self, encoding: Encoding) {
        self.enter(parts(encoding), 1);
    }

    /// Steps over one part, and says whether the value goes on. After an error the walk is where
    /// it was, so it can try the same part again.
    #[inline]
    pub fn step(&mut self, input: &mut Input) -> Result<bool, Fault> {
        let Some(frame) = self.0.last_mut() else { return Ok(false) };
        input.mark();
        let (inner, turns) = match frame.parts[frame.next] {
            Length => input.length().map(|_| (&[][..], 0))?,
            Text => input.stored().map(|_| (&[][..], 0))?,
            ScoreText => input.score_text().map(|_| (&[][..], 0))?,
            Fixed(len) => input.take(len).map(|_| (&[][..], 0))?,
            ModuleFields if bloom::skip_field(input)? => return Ok(true),
            ModuleFields => (&[][..], 0),
            Sequence(inner) => (inner, 1),
            Repeated(inner) => (inner, input.length()?),
        };
        frame.next += 1;
        if frame.next == frame.parts.len() {
            (frame.next, frame.turns_left) = (0, frame.turns_left - 1);
            self.0.pop_if(|frame| frame.turns_left == 0);
        }
        self.enter(inner, turns);
        Ok(!self.0.is_empty())
    }

    #[inline]
    fn enter(&mut self, parts: &'static [Part], turns: u64) {
        if turns > 0 {
            self.0.push(Frame { parts, next: 0, turns_left: turns });
        }
    }
}
