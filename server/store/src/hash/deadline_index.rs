//! The deadlines of a large hash in time order, in bounded runs that clones share copy-on-write.

use std::sync::Arc;

use crate::chunk_map::KeyHash;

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

#[derive(Clone, Default)]
pub struct DeadlineIndex {
    runs: Vec<Run>,
}

impl DeadlineIndex {
    pub fn first(&self) -> Option<Due> {
        self.runs.first()?.entries.first().copied()
    }

    pub fn heap_bytes(&self) -> usize {
        let entries: usize = self.runs.iter().map(|run| run.entries.capacity()).sum();
        self.runs.capacity() * size_of::<Run>() + entries * size_of::<Due>()
    }

    pub fn drop_cost(&self) -> usize {
        2 * self.runs.len()
    }

    pub fn insert(&mut self, due: Due) {
        let Some(last_index) = self.runs.len().checked_sub(1) else {
            return self.runs.push(Run { last: due, entries: Arc::new(vec![due]) });
        };
        let index = self.run_reaching(due).min(last_index);
        let run = &mut self.runs[index];
        let entries = Arc::make_mut(&mut run.entries);
        entries.insert(entries.partition_point(|entry| *entry < due), due);
        run.last = run.last.max(due);
        if entries.len() >= MAX_RUN_LEN {
            // Deadlines mostly arrive in order, so the lower half is unlikely to grow again.
            let lower: Vec<Due> = entries.drain(..MAX_RUN_LEN / 2).collect();
            self.runs.insert(index, Run { last: lower[lower.len() - 1], entries: lower.into() });
        }
    }

    /// Removes one entry equal to `due`, which must be here.
    pub fn remove(&mut self, due: Due) {
        let index = self.run_reaching(due);
        let run = &mut self.runs[index];
        let entries = Arc::make_mut(&mut run.entries);
        entries.remove(entries.partition_point(|entry| *entry < due));
        if entries.len() < entries.capacity() / 4 {
            entries.shrink_to(entries.len() * 2);
        }
        match entries.last() {
            Some(&last) => {
                run.last = last;
                self.absorb_next(index);
            }
            None => drop(self.runs.remove(index)),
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
        if let [run, next, ..] = &mut self.runs[index..]
            && run.entries.len() + next.entries.len() <= MAX_RUN_LEN / 2
        {
            Arc::make_mut(&mut run.entries).extend_from_slice(&next.entries);
            run.last = next.last;
            self.runs.remove(index + 1);
        }
    }
}
