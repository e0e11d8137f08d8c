//! Finds the end of a value without decoding it.
//!
//! The format does not give a value's size, so its items must be stepped over one by one. Each
//! encoding's items are listed as data, which lets the walk stop where the bytes run out and go on
//! when more arrive. A huge value that comes in small packets is therefore still walked once.

use Item::{Fixed, Length, ModuleFields, Repeated, ScoreText, Sequence, Text};

use super::encoding::Deadlines;
use super::{Encoding, Input, bloom};
use crate::ErrorKind;

#[derive(Clone, Copy)]
enum Item {
    Length,
    Text,
    ScoreText,
    Fixed(usize),
    /// Any number, up to an end mark.
    ModuleFields,
    Sequence(&'static [Item]),
    /// A count, and these items that many times.
    Repeated(&'static [Item]),
}

const TIME: Item = Fixed(8);
const ID: Item = Sequence(&[Length, Length]);
const RAW_IDS: Item = Repeated(&[Fixed(16)]);
const LOG_1: Item = Sequence(&[Repeated(&[Text, Text]), Length, ID]);
const LOG_2: Item = Sequence(&[LOG_1, ID, ID, Length]);
const PENDING: Item = Repeated(&[Fixed(16), TIME, Length]);
const CONSUMERS_1: Item = Repeated(&[Text, TIME, RAW_IDS]);
const GROUP_3: Item =
    Sequence(&[Text, ID, Length, PENDING, Repeated(&[Text, TIME, TIME, RAW_IDS])]);
const PRODUCERS: Item =
    Sequence(&[Length, Length, Repeated(&[Text, Repeated(&[Text, ID])]), Length, Length]);

fn items(encoding: Encoding) -> &'static [Item] {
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

struct Level {
    items: &'static [Item],
    next: usize,
    repeats_left: u64,
}

/// A place in a value. Its depth is bounded by the item lists above, so no input can make it grow.
#[derive(Default)]
pub struct ValueSkipper(Vec<Level>);

impl ValueSkipper {
    #[inline]
    pub fn start(&mut self, encoding: Encoding) {
        self.enter(items(encoding), 1);
    }

    /// Steps over one item, and says whether the value goes on. After an error the walk is where it
    /// was, so it can try the same item again.
    #[inline]
    pub fn step(&mut self, input: &mut Input) -> Result<bool, ErrorKind> {
        let Some(level) = self.0.last_mut() else { return Ok(false) };
        input.mark();
        let (inner, repeats) = match level.items[level.next] {
            Length => input.length().map(|_| (&[][..], 0))?,
            Text => input.stored().map(|_| (&[][..], 0))?,
            ScoreText => input.score_text().map(|_| (&[][..], 0))?,
            Fixed(len) => input.take(len).map(|_| (&[][..], 0))?,
            ModuleFields if bloom::skip_field(input)? => return Ok(true),
            ModuleFields => (&[][..], 0),
            Sequence(inner) => (inner, 1),
            Repeated(inner) => (inner, input.length()?),
        };
        level.next += 1;
        if level.next == level.items.len() {
            (level.next, level.repeats_left) = (0, level.repeats_left - 1);
            self.0.pop_if(|level| level.repeats_left == 0);
        }
        self.enter(inner, repeats);
        Ok(!self.0.is_empty())
    }

    #[inline]
    fn enter(&mut self, items: &'static [Item], repeats: u64) {
        if repeats > 0 {
            self.0.push(Level { items, next: 0, repeats_left: repeats });
        }
    }
}
