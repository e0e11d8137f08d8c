//! The options of `SORT`. Routing and the handler read them with one splitter, so they agree on
//! which keys are touched.

use std::ops::Range;

use rondo_model::error::{AclError, ClusterError};
use rondo_resp::Arguments;
use rondo_resp::slot::slot_of_pattern;

use super::pattern::Pattern;
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Asc,
    Desc,
    Alpha,
    Limit,
    Store,
    By,
    Get,
}

/// Each word, and the number of arguments that it takes.
const WORDS: [(&str, Word, usize); 7] = [
    ("ASC", Word::Asc, 0),
    ("DESC", Word::Desc, 0),
    ("ALPHA", Word::Alpha, 0),
    ("LIMIT", Word::Limit, 2),
    ("STORE", Word::Store, 1),
    ("BY", Word::By, 1),
    ("GET", Word::Get, 1),
];

#[derive(Default)]
pub struct Options<'a> {
    pub by: Option<Pattern<'a>>,
    pub gets: Vec<Pattern<'a>>,
    pub destination: Option<&'a [u8]>,
    pub is_descending: bool,
    pub is_alphabetic: bool,
    /// Some `BY` names no key.
    keeps_order: bool,
    offset: usize,
    count: Option<usize>,
}

impl<'a> Options<'a> {
    /// In a cluster, patterns must keep to the `slot` of the sorted key.
    pub fn parse(
        args: &mut Args<'a>,
        may_read_all_keys: bool,
        slot: Option<usize>,
    ) -> Result<Self> {
        let strays = |text| slot.is_some() && slot_of_pattern(text) != slot;
        let (command, mut options) = (args.command(), Options::default());
        for clause in clauses(args.rest()) {
            let (word, operands) = clause.ok_or(Error::Syntax)?;
            let mut operands = Args::new(command, operands);
            match word {
                Word::Asc | Word::Desc => options.is_descending = word == Word::Desc,
                Word::Alpha => options.is_alphabetic = true,
                Word::Limit => {
                    options.offset = operands.integer()?.try_into().unwrap_or(0);
                    options.count = operands.integer()?.try_into().ok();
                }
                Word::Store if command.flags.contains(Flags::READONLY) => {
                    return Err(Error::Syntax);
                }
                Word::Store => options.destination = Some(operands.key()),
                Word::By => {
                    let text = operands.bytes();
                    let pattern = options.by.insert(Pattern::new(text));
                    if pattern.names_keys() && strays(text) {
                        return Err(ClusterError::SortPattern("BY").into());
                    }
                    options.keeps_order |= !pattern.names_keys();
                    if pattern.names_keys() && !may_read_all_keys {
                        return Err(AclError::SortPattern("BY").into());
                    }
                }
                Word::Get if operands.peek().is_some_and(|text| text != b"#" && strays(text)) => {
                    return Err(ClusterError::SortPattern("GET").into());
                }
                Word::Get if !may_read_all_keys => return Err(AclError::SortPattern("GET").into()),
                Word::Get => options.gets.push(Pattern::new(operands.bytes())),
            }
        }
        Ok(options)
    }

    pub fn is_sorted(&self) -> bool {
        !self.keeps_order
    }

    /// The places within the limit, of `len` in order.
    pub fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

/// The key of the last `STORE`, which is the one that counts.
pub fn destination(options: Arguments<'_>) -> Option<&[u8]> {
    let stores = clauses(options).flatten().filter(|(word, _)| *word == Word::Store);
    stores.last()?.1.get(0)
}

pub fn reads_other_keys(options: Arguments) -> bool {
    (clauses(options).flatten())
        .filter(|(word, _)| matches!(word, Word::By | Word::Get))
        .any(|(_, mut operands)| operands.any(|pattern| Pattern::new(pattern).names_keys()))
}

/// Each word with its arguments, or `None` where there is a mistake.
fn clauses(mut rest: Arguments<'_>) -> impl Iterator<Item = Option<(Word, Arguments<'_>)>> {
    std::iter::from_fn(move || {
        let given = rest.next()?;
        let known = WORDS.iter().find(|(text, ..)| given.eq_ignore_ascii_case(text.as_bytes()));
        let complete = known.filter(|(.., count)| *count <= rest.len());
        Some(complete.map(|&(_, word, count)| (word, rest.split_front(count))))
    })
}
