//! Putting the elements in order, and cutting out those within the limit.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Range;

use rondo_model::error::CollectionError;
use rondo_resp::Arguments;
use rondo_store::Kind;

use super::options::Options;
use super::pattern::Pattern;
use crate::common::sampling::check_repeated_bytes;
use crate::prelude::*;
use crate::sorted_set::portable::{is_portable, parse_score};

/// Returns the elements in order, and whether Redis and Valkey are sure to give the same order.
pub fn arrange<'e>(
    cx: &mut Keys,
    elements: Arguments<'e>,
    kind: Kind,
    options: &Options,
) -> Result<(Vec<&'e [u8]>, bool)> {
    let window = options.window(elements.len());
    let sorter = Sorter { window, options, is_portable: Cell::new(true) };
    let ordered = match (options.is_sorted(), options.by) {
        (true, None) if options.is_alphabetic => sorter.by_bytes(elements),
        (true, Some(by)) if options.is_alphabetic => sorter.by_text(cx, elements, by, kind)?,
        (true, by) => sorter.by_number(cx, elements, by.unwrap_or(Pattern::Element))?,
        // A set's own order differs between servers, and a replica must store the same list.
        _ if kind == Kind::Set && (options.destination.is_some() || cx.is_scripted()) => {
            sorter.by_bytes(elements)
        }
        _ if kind == Kind::Set => {
            elements.skip(sorter.window.start).take(sorter.window.len()).collect()
        }
        // `read_elements` has already applied `LIMIT` to a list or sorted set.
        _ if options.is_descending => {
            (0..elements.len()).rev().flat_map(|i| elements.get(i)).collect()
        }
        _ => elements.collect(),
    };
    Ok((ordered, sorter.is_portable.get()))
}

struct Sorter<'s> {
    window: Range<usize>,
    options: &'s Options<'s>,
    is_portable: Cell<bool>,
}

impl Sorter<'_> {
    fn by_bytes<'e>(&self, elements: Arguments<'e>) -> Vec<&'e [u8]> {
        let weighed = elements.map(|element| ((), element)).collect();
        self.select(weighed, |a, b| self.directed(a.1.cmp(b.1)))
    }

    /// A missing weight is zero, and equal weights leave the order to the elements' bytes.
    fn by_number<'e>(
        &self,
        cx: &mut Keys,
        elements: Arguments<'e>,
        by: Pattern,
    ) -> Result<Vec<&'e [u8]>> {
        let (count, is_replayed) = (elements.len(), cx.is_replayed());
        let weigh = |element| {
            let Some(text) = by.find(cx, element) else { return Some((0.0, element)) };
            self.is_portable.update(|was_portable| was_portable && is_portable(&text));
            Some((parse_score(&text, is_replayed)?, element))
        };
        // As in Redis, all weights are looked up, even after a bad one.
        let weighed: Vec<_> = elements.filter_map(weigh).collect();
        if weighed.len() < count {
            return Err(CollectionError::WeightNotFloat.into());
        }
        Ok(self.select(weighed, |a, b| self.directed(a.partial_cmp(b).unwrap_or(Ordering::Equal))))
    }

    /// A missing weight comes first. Equal weights keep their order, or in a set go by bytes.
    fn by_text<'e>(
        &self,
        cx: &mut Keys,
        elements: Arguments<'e>,
        by: Pattern,
        kind: Kind,
    ) -> Result<Vec<&'e [u8]>> {
        // Redis leaves elements with equal weights in any order, so a replica could store another
        // list.
        self.is_portable.set(false);
        let mut byte_count = 0;
        let weigh = |(index, element)| {
            let weight = by.find(cx, element);
            byte_count += weight.as_deref().map_or(0, <[u8]>::len);
            check_repeated_bytes(byte_count)?;
            let place = if kind == Kind::Set { 0 } else { index };
            Ok(((weight.map(Box::<[u8]>::from), place), element))
        };
        let weighed = elements.enumerate().map(weigh).collect::<Result<_>>()?;
        Ok(self.select(weighed, |((a_weight, a_place), a), ((b_weight, b_place), b)| {
            self.directed(a_weight.cmp(b_weight)).then_with(|| (a_place, a).cmp(&(b_place, b)))
        }))
    }

    fn directed(&self, ordering: Ordering) -> Ordering {
        if self.options.is_descending { ordering.reverse() } else { ordering }
    }

    /// Sorts only the window, after setting apart in linear time what lies before and after it.
    fn select<'e, W>(
        &self,
        mut weighed: Vec<(W, &'e [u8])>,
        compare: impl Fn(&(W, &'e [u8]), &(W, &'e [u8])) -> Ordering,
    ) -> Vec<&'e [u8]> {
        let Range { start, end } = self.window;
        if end < weighed.len() {
            weighed.select_nth_unstable_by(end, &compare);
        }
        if (1..end).contains(&start) {
            weighed[..end].select_nth_unstable_by(start, &compare);
        }
        let window = &mut weighed[start..end];
        window.sort_unstable_by(compare);
        window.iter().map(|(_, element)| *element).collect()
    }
}
