//! The slots of one migration.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rondo_cluster::SlotSet;

pub(crate) type Range = RangeInclusive<usize>;

pub(crate) struct Slots {
    /// As they were given, since tools look a migration up by that text.
    pub ranges: Vec<Range>,
    pub set: SlotSet,
    /// The form that the settings pause.
    pub listed: Arc<BTreeSet<usize>>,
}

impl Slots {
    pub fn new(ranges: Vec<Range>) -> Slots {
        let set = SlotSet::from_iter(ranges.iter().cloned().flatten());
        Slots { listed: Arc::new(set.iter().collect()), set, ranges }
    }

    /// As few ranges as hold `set`, in ascending order.
    pub fn merged(set: &SlotSet) -> Slots {
        let slots = Vec::from_iter(set.iter());
        let runs = slots.chunk_by(|slot, next| slot + 1 == *next);
        Slots::new(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    pub fn first_shared_with(&self, other: &Slots) -> Option<usize> {
        self.set.iter().find(|&slot| other.set.contains(slot))
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.ranges.iter().map(range_text)).join(" ")
    }

    /// `SLOTSRANGE`, and the ends of each range.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let ends = self.ranges.iter().flat_map(|range| [range.start(), range.end()]);
        ["SLOTSRANGE".to_owned()].into_iter().chain(ends.map(usize::to_string))
    }
}

pub(crate) fn range_text(range: &Range) -> String {
    format!("{}-{}", range.start(), range.end())
}
