//! The small form of a hash: names and values in one [`Packed`].
//!
//! Once a hash is *timed*, a third element follows each value: its deadline, or nothing. Fields
//! with a deadline then come first, earliest first, so the next one due is always at the front.
//! Redis does the same, and clients see the same order.

use super::{Field, Scratch};
use crate::heap::Mover;
use crate::packed::{Iter, Packed};

const TIMED: u8 = 1;
const HAS_HELD_LONG: u8 = 2;

#[derive(Clone, Default)]
pub struct SmallHash(pub(super) Packed);

impl SmallHash {
    #[inline]
    pub fn block(&self) -> &[u8] {
        self.0.block()
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        self.0.flags() & TIMED != 0
    }

    #[inline]
    pub fn has_held_long(&self) -> bool {
        self.0.flags() & HAS_HELD_LONG != 0
    }

    /// Prepares for a field, and tells whether the hash can stay in this form with it.
    #[inline]
    pub fn admit(&mut self, Field { name, value, .. }: Field, short_max_bytes: usize) -> bool {
        if name.len().max(value.len()) > short_max_bytes {
            self.0.set_flags(self.0.flags() | HAS_HELD_LONG);
        }
        !self.has_held_long() || self.0.has_room_for_long(self.stride(), name.len() + value.len())
    }

    /// The elements that each field takes.
    #[inline]
    fn stride(&self) -> usize {
        2 + usize::from(self.is_timed())
    }

    #[inline]
    pub fn len(&self) -> usize {
        if self.is_timed() { self.0.len() / 3 } else { self.0.len() / 2 }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        self.0.compact(mover);
    }

    /// Reads the rest of the field called `name`.
    #[inline]
    fn finish<'a>(&self, name: &'a [u8], rest: &mut Iter<'a>) -> Option<Field<'a>> {
        let value = rest.next()?;
        let deadline = if self.is_timed() { rest.next()?.first_chunk() } else { None };
        Some(Field { name, value, deadline_ms: deadline.copied().map(u64::from_le_bytes) })
    }

    /// The field called `name`, behind its offset.
    #[inline]
    fn find<'a>(&'a self, name: &'a [u8]) -> Option<(usize, Field<'a>)> {
        let (offset, mut rest) = self.0.find(name, self.stride())?;
        Some((offset, self.finish(name, &mut rest)?))
    }

    #[inline]
    pub fn get<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        self.find(name).map(|(_, field)| field)
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        let mut rest = self.0.iter();
        std::iter::from_fn(move || self.finish(rest.next()?, &mut rest))
    }

    /// The field with the earliest deadline.
    #[inline]
    pub fn next_due(&self) -> Option<Field<'_>> {
        if self.is_timed() { self.iter().next().filter(|f| f.deadline_ms.is_some()) } else { None }
    }

    pub fn make_timed(&mut self) {
        if !self.is_timed() {
            let flags = self.0.flags() | TIMED;
            self.0 = self.iter().flat_map(|field| [field.name, field.value, &[]]).collect();
            self.0.set_flags(flags);
        }
    }

    /// Stores `field` with exactly its deadline, and tells whether its name is new.
    pub fn insert(&mut self, field: Field) -> bool {
        if field.deadline_ms.is_some() {
            self.make_timed();
        }
        let old = self.find(field.name).map(|(offset, old)| (offset, old.deadline_ms));
        match old {
            Some((offset, old_ms)) if old_ms == field.deadline_ms => {
                self.0.replace(self.0.skip(offset, 1), 1, &[field.value]);
            }
            Some((offset, _)) => {
                self.0.remove(offset, self.stride());
                self.add(field);
            }
            None => self.add(field),
        }
        old.is_none()
    }

    pub fn set_deadline(&mut self, name: &[u8], deadline_ms: Option<u64>) {
        self.make_timed();
        let Some((offset, old)) = self.find(name) else { return };
        if old.deadline_ms.or(deadline_ms).is_some() {
            let value = Scratch::from_slice(old.value);
            self.0.remove(offset, self.stride());
            self.add(Field { name, value: &value, deadline_ms });
        }
    }

    /// Puts a field with a new name in its place.
    fn add(&mut self, Field { name, value, deadline_ms }: Field) {
        let Some(deadline_ms) = deadline_ms else {
            return self.0.push(&[name, value, &[]][..self.stride()]);
        };
        let is_earlier = |field: &Field| field.deadline_ms.is_some_and(|ms| ms < deadline_ms);
        let offset = self.0.skip(0, self.iter().take_while(is_earlier).count() * self.stride());
        self.0.insert(offset, &[name, value, &deadline_ms.to_le_bytes()]);
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let offset = self.find(name).map(|(offset, _)| offset);
        offset.map(|offset| self.0.remove(offset, self.stride())).is_some()
    }
}
