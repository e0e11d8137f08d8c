//! The section that counts keys by type and length.

use std::collections::BTreeMap;

use rondo_store::Kind;

use super::{Report, Totals};
use crate::prelude::*;

/// The types that Redis shows, in its order.
const FIELDS: [(Kind, &str); 5] = [
    (Kind::String, "strings_sizes"),
    (Kind::List, "lists_items"),
    (Kind::Set, "sets_items"),
    (Kind::SortedSet, "zsets_items"),
    (Kind::Hash, "hashes_items"),
];

pub fn key_sizes(_: &Context, totals: &Totals, report: &mut Report) {
    let mut fields = BTreeMap::<_, BTreeMap<usize, usize>>::new();
    for (db, sizes) in totals.shards.iter().flat_map(|shard| &shard.key_sizes) {
        for (kind, least, count) in sizes.bins() {
            if let Some(place) = FIELDS.iter().position(|&(shown, _)| shown == kind) {
                *fields.entry((db, place)).or_default().entry(least).or_default() += count;
            }
        }
    }
    for ((db, place), bins) in fields {
        let bins = bins.into_iter().map(|(least, count)| format!("{}={count}", bin_name(least)));
        report.field(
            format_args!("db{db}_distrib_{}", FIELDS[place].1),
            Vec::from_iter(bins).join(","),
        );
    }
}

/// 0 or a power of two, as in `512`, `1K` and `2M`.
fn bin_name(least: usize) -> String {
    let unit = least.max(1).ilog2() as usize / 10;
    format!("{}{}", least >> (10 * unit), ["", "K", "M", "G", "T", "P", "E"][unit])
}
