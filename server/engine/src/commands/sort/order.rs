//! Putting the elements in order, and cutting out those within the limit.

use std::cmp::Ordering;
use std::ops::Range;

use rondo_resp::Arguments;
use rondo_resp::number::parse_f64;
use rondo_store::Kind;

use super::options::Options;
use super::pattern::Pattern;
use crate::commands::prelude::*;
use crate::commands::sampling::check_repeated_bytes;
use crate::error::CollectionError;

pub fn arrange<'e>(
    cx: &mut Context,
    elements: Arguments<'e>,
    kind: Kind,
    options: &Options,
) -> Result<Vec<&'e [u8]>> {
    let sorter = Sorter { window: options.window(elements.len()), options };
    if options.is_sorted() {
        return match options.by {
            None if options.is_alphabetic => Ok(sorter.by_bytes(elements)),
            Some(by) if options.is_alphabetic => sorter.by_text(cx, elements, by, kind),
            by => sorter.by_number(cx, elements, by.unwrap_or(Pattern::Element)),
        };
    }
    Ok(match kind {
        // A set's own order differs between servers, and a replica must store the same list.
        Kind::Set if options.destination.is_some() || cx.is_scripted() => sorter.by_bytes(elements),
        Kind::Set => elements.skip(sorter.window.start).take(sorter.window.len()).collect(),
        // These were cut to the limit as they were read.
        _ if options.is_descending => {
            (0..elements.len()).rev().flat_map(|i| elements.get(i)).collect()
        }
        _ => elements.collect(),
    })
}

struct Sorter<'s> {
    window: Range<usize>,
    options: &'s Options<'s>,
}

impl Sorter<'_> {
    fn by_bytes<'e>(&self, elements: Arguments<'e>) -> Vec<&'e [u8]> {
        let weighed = elements.map(|element| ((), element)).collect();
        self.select(weighed, |a, b| self.directed(a.1.cmp(b.1)))
    }

    /// A missing weight is zero, and equal weights leave the order to the elements' bytes.
    fn by_number<'e>(
        &self,
        cx: &mut Context,
        elements: Arguments<'e>,
        by: Pattern,
    ) -> Result<Vec<&'e [u8]>> {
        let count = elements.len();
        let weigh = |element| {
            Some((by.find(cx, element).map_or(Some(0.0), |text| parse_f64(&text))?, element))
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
        cx: &mut Context,
        elements: Arguments<'e>,
        by: Pattern,
        kind: Kind,
    ) -> Result<Vec<&'e [u8]>> {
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
