//! The large form of a hash: a [`ChunkMap`] of fields and an index of their deadlines.
//!
//! Each stored value ends in a trailer: a zero byte, or a deadline and a one. So one lookup finds
//! both the value and the deadline, and renewing a deadline does not copy the value.

use super::deadline_index::{DeadlineIndex, Due};
use super::{Field, Scratch};
use crate::ChunkMap;
use crate::chunk_map::Pair;
use crate::cow_box::CowBox;
use crate::heap::Mover;

const TIMED_TRAILER_BYTES: usize = size_of::<u64>() + 1;

#[derive(Clone, Default)]
pub struct LargeHash {
    fields: ChunkMap,
    deadlines: DeadlineIndex,
}

#[inline]
fn decode((name, stored): Pair) -> Field {
    let (value, deadline_ms) = match stored {
        [value @ .., 0] => (value, None),
        _ => {
            let (value, trailer) = stored.split_at(stored.len() - TIMED_TRAILER_BYTES);
            (value, trailer.first_chunk().copied().map(u64::from_le_bytes))
        }
    };
    Field { name, value, deadline_ms }
}

#[inline]
fn with_trailer<T>(deadline_ms: Option<u64>, write: impl FnOnce(&[u8]) -> T) -> T {
    let Some(deadline_ms) = deadline_ms else { return write(&[0]) };
    let mut trailer = [1; TIMED_TRAILER_BYTES];
    trailer[..size_of::<u64>()].copy_from_slice(&deadline_ms.to_le_bytes());
    write(&trailer)
}

impl LargeHash {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn heap_bytes(&self) -> usize {
        CowBox::<Self>::block_bytes() + self.fields.heap_bytes() + self.deadlines.heap_bytes()
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.both(
            cursor,
            |mover, cursor| self.fields.compact(mover, cursor),
            |mover, cursor| self.deadlines.compact(mover, cursor),
        )
    }

    pub fn drop_cost(&self) -> usize {
        self.fields.drop_cost() + self.deadlines.drop_cost()
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.deadlines.first().map(|due| due.deadline_ms)
    }

    pub fn count_due(&self, now_ms: u64, enough: usize) -> usize {
        self.deadlines.count_before(now_ms, enough)
    }

    #[inline]
    pub fn get<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        self.fields.get(name).map(|stored| decode((name, stored)))
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        self.fields.iter().map(decode)
    }

    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Field<'a>)) -> u64 {
        self.fields.scan(cursor, |name, stored| visit(decode((name, stored))))
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Field<'_>> {
        self.fields.random(rng).map(decode)
    }

    pub fn prefetch(&self, name: &[u8]) {
        self.fields.prefetch(name);
    }

    /// Stores `field` with exactly its deadline, and tells whether its name is new.
    pub fn insert(&mut self, Field { name, value, deadline_ms }: Field) -> bool {
        let mut old_ms = None;
        let is_new = with_trailer(deadline_ms, |trailer| {
            let replaced = |stored: &[u8]| old_ms = decode((name, stored)).deadline_ms;
            self.fields.insert_joined(name, value, trailer, replaced)
        });
        self.reindex(name, old_ms, deadline_ms);
        is_new
    }

    pub fn set_deadline(&mut self, name: &[u8], deadline_ms: Option<u64>) {
        let Some(Field { value, deadline_ms: old_ms, .. }) = self.get(name) else { return };
        if old_ms.is_some() && deadline_ms.is_some() {
            with_trailer(deadline_ms, |trailer| self.fields.overwrite_end(name, trailer));
            self.reindex(name, old_ms, deadline_ms);
        } else {
            self.insert(Field { name, value: &Scratch::from_slice(value), deadline_ms });
        }
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let old = self.fields.remove_with(name, |stored| decode((name, stored)).deadline_ms);
        self.reindex(name, old.flatten(), None);
        old.is_some()
    }

    /// The field with the earliest deadline.
    pub fn next_due(&self) -> Option<Field<'_>> {
        let due = self.deadlines.first()?;
        let mut candidates = self.fields.with_hash(due.field).map(decode);
        candidates.find(|field| field.deadline_ms == Some(due.deadline_ms))
    }

    fn reindex(&mut self, name: &[u8], old_ms: Option<u64>, new_ms: Option<u64>) {
        if old_ms == new_ms {
            return;
        }
        let field = self.fields.hash(name);
        if let Some(deadline_ms) = old_ms {
            self.deadlines.remove(Due { deadline_ms, field });
        }
        if let Some(deadline_ms) = new_ms {
            self.deadlines.insert(Due { deadline_ms, field });
        }
    }
}
