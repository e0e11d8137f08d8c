//! Finds the prefixes with the most bytes, in bounded memory.
//!
//! The first pass counts up to [`CANDIDATES_MAX`] prefixes, and then drops the smaller half (lossy
//! counting: Manku and Motwani, VLDB 2002). If it has had to, a second pass counts the survivors
//! again. So every figure is exact, and no prefix is missed that has a 2,000th of all bytes.

use std::cmp::Reverse;

use foldhash::HashMap;
use memchr::memmem::Finder;

use crate::{Holding, Weight};

const CANDIDATES_MAX: usize = 4096;
/// A separator that ends past this many bytes of a key is not looked for.
const NAME_MAX_BYTES: usize = 256;

/// A prefix, with its last separator, and what it holds.
pub type Found = (Box<[u8]>, Holding);

struct Candidate {
    holding: Holding,
    /// The most that it can have had when it was last dropped.
    missed_bytes: usize,
}

impl Candidate {
    fn most_bytes(&self) -> usize {
        self.holding.bytes + self.missed_bytes
    }
}

pub struct Census {
    separator: Finder<'static>,
    depth: usize,
    candidates: HashMap<Box<[u8]>, Candidate>,
    /// No prefix that was dropped had more than this.
    dropped_bytes: usize,
    is_second_pass: bool,
}

impl Census {
    /// A key's prefix ends with its `depth`th separator, or its last. One with none has the empty
    /// prefix.
    pub fn new(separator: &[u8], depth: usize) -> Self {
        let (separator, candidates) = (Finder::new(separator).into_owned(), HashMap::default());
        Census { separator, depth, candidates, dropped_bytes: 0, is_second_pass: false }
    }

    pub fn add(&mut self, key: &[u8], weight: Weight) {
        let starts = self.separator.find_iter(&key[..key.len().min(NAME_MAX_BYTES)]);
        let end = starts.take(self.depth).last().map(|start| start + self.separator.needle().len());
        let name = &key[..end.unwrap_or(0)];
        if let Some(candidate) = self.candidates.get_mut(name) {
            candidate.holding.add(weight);
        } else if !self.is_second_pass {
            if self.candidates.len() == CANDIDATES_MAX {
                self.drop_smaller_half();
            }
            let mut holding = Holding::default();
            holding.add(weight);
            let candidate = Candidate { holding, missed_bytes: self.dropped_bytes };
            self.candidates.insert(name.into(), candidate);
        }
    }

    fn drop_smaller_half(&mut self) {
        let mut sizes = Vec::from_iter(self.candidates.values().map(Candidate::most_bytes));
        self.dropped_bytes = *sizes.select_nth_unstable(CANDIDATES_MAX / 2).1;
        // Some of the median's size stay, so that equal prefixes are not all dropped together.
        let mut ties = sizes[CANDIDATES_MAX / 2..].iter().filter(|&&it| it == self.dropped_bytes);
        self.candidates.retain(|_, candidate| {
            let bytes = candidate.most_bytes();
            bytes > self.dropped_bytes || bytes == self.dropped_bytes && ties.next().is_some()
        });
    }

    /// Ends a pass over all keys, and returns whether another is needed.
    pub fn end_pass(&mut self) -> bool {
        let needs_another = self.dropped_bytes > 0 && !self.is_second_pass;
        if needs_another {
            self.is_second_pass = true;
            self.candidates.values_mut().for_each(|it| it.holding = Holding::default());
        }
        needs_another
    }

    /// The largest prefixes, greatest first.
    pub fn largest(self, count: usize) -> Vec<Found> {
        let all = self.candidates.into_iter().map(|(name, candidate)| (name, candidate.holding));
        let mut found = Vec::from_iter(all.filter(|(_, holding)| holding.key_count > 0));
        found.sort_unstable_by(|(name, holding), (other_name, other)| {
            (Reverse(holding.bytes), name).cmp(&(Reverse(other.bytes), other_name))
        });
        found.truncate(count);
        found
    }
}

#[test]
fn large_prefixes_are_exact_among_any_number_of_small_ones() {
    let mut census = Census::new(b"::", 1);
    let weight = Weight { bytes: 100, has_deadline: false };
    for is_last in [false, true] {
        for number in 0..20_000 {
            census.add(format!("{number}::x").as_bytes(), weight);
            if number % 1000 == 999 {
                census.add(format!("rare::{number}::x").as_bytes(), weight);
            }
            assert!(census.candidates.len() <= CANDIDATES_MAX);
        }
        assert_eq!(census.end_pass(), !is_last);
    }
    let found = census.largest(2);
    let rare = Holding { key_count: 20, deadline_count: 0, bytes: 2000 };
    assert_eq!((&found[0], found[1].1.bytes), (&(b"rare::"[..].into(), rare), 100));
}
