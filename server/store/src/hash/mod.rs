//! A map of fields, each with a value and perhaps a deadline: packed while small, chunked when
//! large.
//!
//! The encoding changes where Redis's does, and never changes back. A few long fields stay packed
//! under the name `hashtable`, which takes far less memory than a map. A hash has no clock: a field
//! past its deadline stays visible until [`Hash::remove_expired`] takes it.

mod deadline_index;
mod large;
mod small;
#[cfg(test)]
mod tests;

use either::{Either, for_both};
use smallvec::SmallVec;

use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover};
use crate::{Limits, Object, Packed};
use large::LargeHash;
use small::SmallHash;

/// A copy of a name or a value, made in order to change the hash that holds it.
type Scratch = SmallVec<[u8; 128]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// In Unix milliseconds.
    pub deadline_ms: Option<u64>,
}

#[derive(Clone)]
pub struct Hash(Either<SmallHash, CowBox<LargeHash>>);

impl Default for Hash {
    fn default() -> Self {
        Hash(Either::Left(SmallHash::default()))
    }
}

impl Hash {
    /// All of a small hash in one piece, unless a field has a deadline.
    #[inline]
    pub(crate) fn packed(&self) -> Option<&[u8]> {
        let small = self.0.as_ref().left().filter(|small| small.next_due().is_none())?;
        Some(small.0.as_bytes())
    }

    pub(crate) fn from_packed(bytes: &[u8]) -> Self {
        Hash(Either::Left(SmallHash(Packed::from_bytes(bytes))))
    }

    #[inline]
    pub fn len(&self) -> usize {
        for_both!(&self.0, form => form.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        for_both!(&self.0, form => form.get(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        self.0.as_ref().map_either(SmallHash::iter, |large| large.iter())
    }

    /// Visits some fields and returns the next cursor, or 0 at the end. A small hash is visited
    /// whole, whatever the cursor.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(Field<'a>)) -> u64 {
        if let Either::Right(large) = &self.0 {
            return large.scan(cursor, visit);
        }
        self.iter().for_each(visit);
        0
    }

    /// A field, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Field<'_>> {
        match &self.0 {
            Either::Left(small) => small.iter().nth(rng.choice(0..small.len())?),
            Either::Right(large) => large.random(rng),
        }
    }

    /// Picks the form for `count` fields that are about to be set.
    pub fn reserve(&mut self, count: usize, limits: &Limits) {
        if count > limits.hash_max_listpack_entries {
            self.enlarge();
        }
    }

    /// Takes the form that has room for deadlines, as setting one would.
    pub fn reserve_deadlines(&mut self) {
        if let Either::Left(small) = &mut self.0 {
            small.make_timed();
        }
    }

    /// Starts to load what inserting a field will touch.
    pub fn prefetch(&self, name: &[u8]) {
        if let Either::Right(large) = &self.0 {
            large.prefetch(name);
        }
    }

    /// Stores `field` with exactly its deadline, and tells whether its name is new.
    #[inline]
    pub fn insert(&mut self, field: Field, limits: &Limits) -> bool {
        if let Either::Left(small) = &mut self.0
            && !small.admit(field, limits.hash_max_listpack_value)
        {
            self.enlarge();
        }
        let is_new = for_both!(&mut self.0, form => form.insert(field));
        self.reserve(self.len(), limits);
        is_new
    }

    /// Sets or clears the deadline of the field called `name`, if there is one.
    pub fn set_deadline(&mut self, name: &[u8], deadline_ms: Option<u64>) {
        for_both!(&mut self.0, form => form.set_deadline(name, deadline_ms));
    }

    /// Removes the field called `name`, and tells whether it was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        for_both!(&mut self.0, form => form.remove(name))
    }

    /// The number of fields whose deadline is before `now_ms`. If that is more than `enough`, but
    /// not all, it may give any number between the two.
    pub fn count_due(&self, now_ms: u64, enough: usize) -> usize {
        let is_due = |field: &Field| field.deadline_ms.is_some_and(|ms| ms < now_ms);
        match &self.0 {
            Either::Left(small) => small.iter().take_while(is_due).count(),
            Either::Right(large) => large.count_due(now_ms, enough),
        }
    }

    /// Removes up to `limit` fields whose deadline is before `now_ms`, earliest first. Shows their
    /// names to `removed`, and returns how many there were.
    pub fn remove_expired(
        &mut self,
        now_ms: u64,
        limit: usize,
        mut removed: impl FnMut(&[u8]),
    ) -> usize {
        let mut count = 0;
        while count < limit
            && let Some(field) = for_both!(&self.0, form => form.next_due())
            && field.deadline_ms < Some(now_ms)
        {
            let name = Scratch::from_slice(field.name);
            self.remove(&name);
            removed(&name);
            count += 1;
        }
        count
    }

    fn enlarge(&mut self) {
        let _data = DataScope::enter();
        if let Either::Left(small) = &self.0 {
            let mut large = LargeHash::default();
            for field in small.iter() {
                large.insert(field);
            }
            self.0 = Either::Right(CowBox::new(large));
        }
    }
}

impl Object for Hash {
    #[inline]
    fn first_block(&self) -> &[u8] {
        self.0.as_ref().left().map_or(&[], SmallHash::block)
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Either::Left(small) if small.has_held_long() => "hashtable",
            Either::Left(small) if small.is_timed() => "listpackex",
            Either::Left(_) => "listpack",
            Either::Right(_) => "hashtable",
        }
    }

    fn is_spent(&self) -> bool {
        self.is_empty()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        for_both!(&self.0, form => form.heap_bytes())
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        match &mut self.0 {
            Either::Left(small) => small.compact(mover),
            Either::Right(large) => return large.relocate(mover)?.compact(mover, cursor),
        }
        None
    }

    fn drop_cost(&self) -> usize {
        match &self.0 {
            Either::Left(small) => 1 + small.heap_bytes() / 4096,
            Either::Right(large) => large.drop_cost(),
        }
    }

    #[inline]
    fn next_deadline_ms(&self) -> Option<u64> {
        match &self.0 {
            Either::Left(small) => small.next_due()?.deadline_ms,
            Either::Right(large) => large.next_deadline_ms(),
        }
    }
}
