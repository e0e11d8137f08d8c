//! The options of `SORT`. Routing and the handler both read them through [`clauses`], so they agree
//! on which keys are touched.

use std::ops::Range;

use rondo_model::error::{AclError, ClusterError};
use rondo_resp::Arguments;
use rondo_resp::slot::slot_of_pattern;

use super::pattern::Pattern;
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum SortOption {
    Asc,
    Desc,
    Alpha,
    Limit,
    Store,
    By,
    Get,
}

/// Each word, and the number of arguments that it takes.
const WORDS: [(&str, SortOption, usize); 7] = [
    ("ASC", SortOption::Asc, 0),
    ("DESC", SortOption::Desc, 0),
    ("ALPHA", SortOption::Alpha, 0),
    ("LIMIT", SortOption::Limit, 2),
    ("STORE", SortOption::Store, 1),
    ("BY", SortOption::By, 1),
    ("GET", SortOption::Get, 1),
];

#[derive(Default)]
pub struct Options<'a> {
    pub by: Option<Pattern<'a>>,
    pub gets: Vec<Pattern<'a>>,
    pub destination: Option<&'a [u8]>,
    pub is_descending: bool,
    pub is_alphabetic: bool,
    /// A `BY` pattern without `*` was given, which turns sorting off.
    keeps_order: bool,
    offset: usize,
    count: Option<usize>,
}

impl<'a> Options<'a> {
    /// In a cluster, `slot` is that of the sorted key, and patterns may name only keys in that
    /// slot.
    pub fn parse(
        args: &mut Args<'a>,
        may_read_all_keys: bool,
        slot: Option<usize>,
    ) -> Result<Self> {
        let leaves_slot = |text| slot.is_some() && slot_of_pattern(text) != slot;
        let (command, mut options) = (args.command(), Options::default());
        for clause in clauses(args.rest()) {
            let (word, operands) = clause.ok_or(Error::Syntax)?;
            let mut operands = Args::new(command, operands);
            match word {
                SortOption::Asc | SortOption::Desc => {
                    options.is_descending = word == SortOption::Desc
                }
                SortOption::Alpha => options.is_alphabetic = true,
                SortOption::Limit => {
                    options.offset = operands.integer()?.try_into().unwrap_or(0);
                    options.count = operands.integer()?.try_into().ok();
                }
                SortOption::Store if command.flags.contains(Flags::READONLY) => {
                    return Err(Error::Syntax);
                }
                SortOption::Store => options.destination = Some(operands.key()),
                SortOption::By => {
                    let text = operands.bytes();
                    let pattern = options.by.insert(Pattern::new(text));
                    if pattern.names_keys() && leaves_slot(text) {
                        return Err(ClusterError::SortPattern("BY").into());
                    }
                    options.keeps_order |= !pattern.names_keys();
                    if pattern.names_keys() && !may_read_all_keys {
                        return Err(AclError::SortPattern("BY").into());
                    }
                }
                SortOption::Get
                    if operands.peek().is_some_and(|text| text != b"#" && leaves_slot(text)) =>
                {
                    return Err(ClusterError::SortPattern("GET").into());
                }
                SortOption::Get if !may_read_all_keys => {
                    return Err(AclError::SortPattern("GET").into());
                }
                SortOption::Get => options.gets.push(Pattern::new(operands.bytes())),
            }
        }
        Ok(options)
    }

    pub fn is_sorted(&self) -> bool {
        !self.keeps_order
    }

    /// The indexes that `LIMIT` selects from `len` sorted elements.
    pub fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

/// The key of the last `STORE`, which is the one that counts.
pub fn destination(options: Arguments<'_>) -> Option<&[u8]> {
    let stores = clauses(options).flatten().filter(|(word, _)| *word == SortOption::Store);
    stores.last()?.1.get(0)
}

pub fn reads_other_keys(options: Arguments) -> bool {
    (clauses(options).flatten())
        .filter(|(word, _)| matches!(word, SortOption::By | SortOption::Get))
        .any(|(_, mut operands)| operands.any(|pattern| Pattern::new(pattern).names_keys()))
}

/// Each word with its arguments, or `None` where there is a mistake.
fn clauses(mut rest: Arguments<'_>) -> impl Iterator<Item = Option<(SortOption, Arguments<'_>)>> {
    std::iter::from_fn(move || {
        let given = rest.next()?;
        let known = WORDS.iter().find(|(text, ..)| given.eq_ignore_ascii_case(text.as_bytes()));
        let complete = known.filter(|(.., count)| *count <= rest.len());
        Some(complete.map(|&(_, word, count)| (word, rest.split_front(count))))
    })
}
