//! The deadlines of a large hash in time order, in bounded runs that clones share copy-on-write.

use std::sync::Arc;

use crate::chunk_map::KeyHash;
use crate::heap::{DataScope, Mover, arc_bytes, vec_bytes};

const MAX_RUN_LEN: usize = 256;

/// Names its field by hash, so that a long name is neither stored twice nor compared. Two fields
/// can therefore have equal entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    pub deadline_ms: u64,
    pub field: KeyHash,
}

#[derive(Clone)]
struct Run {
    /// A copy of the last entry, so that a search of the spine follows no pointer.
    last: Due,
    entries: Arc<Vec<Due>>,
}

impl Run {
    fn heap_bytes(&self) -> usize {
        arc_bytes::<Vec<Due>>() + vec_bytes(&self.entries)
    }
}

#[derive(Clone, Default)]
pub struct DeadlineIndex {
    runs: Vec<Run>,
    run_bytes: usize,
    len: usize,
}

impl DeadlineIndex {
    pub fn first(&self) -> Option<Due> {
        self.runs.first()?.entries.first().copied()
    }

    /// The number of deadlines before `now_ms`. It may stop counting once it has passed `enough`.
    pub fn count_before(&self, now_ms: u64, enough: usize) -> usize {
        if self.runs.last().is_none_or(|run| run.last.deadline_ms < now_ms) {
            return self.len;
        }
        let mut count = 0;
        for Run { last, entries } in &self.runs {
            if last.deadline_ms >= now_ms || count > enough {
                return count + entries.partition_point(|due| due.deadline_ms < now_ms);
            }
            count += entries.len();
        }
        count
    }

    pub fn heap_bytes(&self) -> usize {
        vec_bytes(&self.runs) + self.run_bytes
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.vec(&mut self.runs);
        mover.each(cursor, self.runs.len(), |mover, index| {
            if let Some(entries) = mover.arc(&mut self.runs[index].entries) {
                mover.vec(entries);
            }
        })
    }

    pub fn drop_cost(&self) -> usize {
        2 * self.runs.len()
    }

    pub fn insert(&mut self, due: Due) {
        let _data = DataScope::enter();
        self.len += 1;
        let Some(last_index) = self.runs.len().checked_sub(1) else {
            return self.insert_run(0, vec![due]);
        };
        let index = self.run_reaching(due).min(last_index);
        let lower = self.edit(index, |entries| {
            // Doubling would make the index larger for deadlines that arrive out of order, as they
            // do from a snapshot, than it was for the same ones in order.
            if entries.len() == entries.capacity() {
                entries.reserve_exact(entries.len() / 16 + 1);
            }
            entries.insert(entries.partition_point(|entry| *entry < due), due);
            (entries.len() >= MAX_RUN_LEN).then(|| {
                let lower = entries.drain(..MAX_RUN_LEN / 2).collect();
                entries.shrink_to_fit();
                lower
            })
        });
        if let Some(lower) = lower {
            self.insert_run(index, lower);
        }
    }

    /// Removes one entry equal to `due`, which must be here.
    pub fn remove(&mut self, due: Due) {
        let _data = DataScope::enter();
        self.len -= 1;
        let index = self.run_reaching(due);
        if self.runs[index].entries.len() == 1 {
            self.remove_run(index);
        } else {
            self.edit(index, |entries| {
                entries.remove(entries.partition_point(|entry| *entry < due));
                if entries.len() < entries.capacity() / 4 {
                    entries.shrink_to(entries.len() * 2);
                }
            });
            self.absorb_next(index);
        }
        if self.runs.len() < self.runs.capacity() / 4 {
            self.runs.shrink_to(self.runs.len() * 2);
        }
    }

    /// The first run that does not end before `due`.
    fn run_reaching(&self, due: Due) -> usize {
        self.runs.partition_point(|run| run.last < due)
    }

    /// Joins the run at `index` with the next one if both are short.
    fn absorb_next(&mut self, index: usize) {
        if let [run, next, ..] = &self.runs[index..]
            && run.entries.len() + next.entries.len() <= MAX_RUN_LEN / 2
        {
            let next = self.remove_run(index + 1);
            self.edit(index, |entries| entries.extend_from_slice(&next.entries));
        }
    }

    /// `change` leaves at least one entry.
    fn edit<T>(&mut self, index: usize, change: impl FnOnce(&mut Vec<Due>) -> T) -> T {
        let run = &mut self.runs[index];
        self.run_bytes -= run.heap_bytes();
        let result = change(Arc::make_mut(&mut run.entries));
        run.last = run.entries[run.entries.len() - 1];
        self.run_bytes += run.heap_bytes();
        result
    }

    fn insert_run(&mut self, index: usize, entries: Vec<Due>) {
        let run = Run { last: entries[entries.len() - 1], entries: entries.into() };
        self.run_bytes += run.heap_bytes();
        self.runs.insert(index, run);
    }

    fn remove_run(&mut self, index: usize) -> Run {
        self.run_bytes -= self.runs[index].heap_bytes();
        self.runs.remove(index)
    }
}
