//! A set of byte strings: sorted integers or a packed list while small, a [`ChunkMap`] when large.
//!
//! The encoding changes where Redis's does, and never changes back. A few long members stay packed
//! under the name `hashtable`, which takes far less memory than a map.

mod int_set;
mod member;
#[cfg(test)]
mod tests;

use either::Either::{Left, Right};
use rondo_resp::number::parse_i64;

use crate::chunk_map::Chunk;
use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover};
use crate::packed::Packed;
use crate::{ChunkMap, Limits, Object};
use int_set::IntSet;
pub use member::Member;

/// The flag of a packed set that has held a long member.
const HAS_HELD_LONG: u8 = 1;

#[derive(Clone)]
pub struct Set(Form);

#[derive(Clone)]
enum Form {
    Integers(IntSet),
    /// In the order of insertion.
    Packed(Packed),
    Large(CowBox<ChunkMap>),
}

impl Default for Set {
    fn default() -> Self {
        Set(Form::Integers(IntSet::default()))
    }
}

impl Set {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(packed) => packed.len(),
            Form::Large(map) => map.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Form::Integers(integers) => index_of(integers, member).is_some(),
            Form::Packed(packed) => packed.find(member, 1).is_some(),
            Form::Large(map) => map.get(member).is_some(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        match &self.0 {
            Form::Integers(integers) => Left(Left(integers.iter().map(Member::from))),
            Form::Packed(packed) => Left(Right(packed.iter().map(Member::from))),
            Form::Large(map) => Right(map.iter().map(|(member, _)| member.into())),
        }
    }

    /// Visits some members and returns the next cursor, or 0 at the end. A small set is visited
    /// whole, whatever the cursor.
    pub fn scan(&self, cursor: u64, mut visit: impl FnMut(&[u8])) -> u64 {
        if let Form::Large(map) = &self.0 {
            return map.scan(cursor, |member, _| visit(member));
        }
        self.iter().for_each(|member| visit(&member));
        0
    }

    /// A member, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Member<'_>> {
        match &self.0 {
            Form::Integers(integers) => Some(integers.get(rng.choice(0..integers.len())?).into()),
            Form::Packed(packed) => packed.iter().nth(rng.choice(0..packed.len())?).map(Into::into),
            Form::Large(map) => map.random(rng).map(|(member, _)| member.into()),
        }
    }

    /// Picks the form for `count` members that are about to be added, `first` among them.
    pub fn reserve(&mut self, first: &[u8], count: usize, limits: &Limits) {
        let fits_integers = count <= limits.set_max_intset_entries;
        if self.is_empty() && !(fits_integers && parse_i64(first).is_some()) {
            self.0 = Form::Packed(Packed::default());
        }
        match self.0 {
            Form::Integers(_) if !fits_integers => self.enlarge(),
            Form::Packed(_) if count > limits.set_max_listpack_entries => self.enlarge(),
            _ => {}
        }
    }

    /// Starts to load what inserting `member` will touch.
    pub fn prefetch(&self, member: &[u8]) {
        if let Form::Large(map) = &self.0 {
            map.prefetch(member);
        }
    }

    /// Adds `member`, and tells whether it is new.
    pub fn insert(&mut self, member: &[u8], limits: &Limits) -> bool {
        let can_pack = |len: usize| len < limits.set_max_listpack_entries;
        let is_long = |bytes: usize| bytes > limits.set_max_listpack_value;
        match &mut self.0 {
            Form::Large(map) => return map.insert(member, &[]),
            Form::Packed(packed) if packed.find(member, 1).is_some() => return false,
            Form::Packed(packed) => {
                if is_long(member.len()) {
                    packed.set_flags(HAS_HELD_LONG);
                }
                if can_pack(packed.len())
                    && (packed.flags() != HAS_HELD_LONG
                        || packed.has_room_for_long(1, member.len()))
                {
                    packed.push(&[member]);
                    return true;
                }
                self.enlarge();
            }
            Form::Integers(integers) => match parse_i64(member) {
                Some(value) => {
                    let is_new = integers.insert(value);
                    if is_new && integers.len() > limits.set_max_intset_entries {
                        self.enlarge();
                    }
                    return is_new;
                }
                None if can_pack(integers.len()) && !is_long(longest_text(integers)) => {
                    self.0 = Form::Packed(self.iter().collect());
                }
                None => self.enlarge(),
            },
        }
        self.insert(member, limits)
    }

    /// Removes `member`, and tells whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Integers(integers) => {
                index_of(integers, member).map(|index| integers.remove_at(index)).is_some()
            }
            Form::Packed(packed) => {
                let offset = packed.find(member, 1).map(|(offset, _)| offset);
                offset.map(|offset| packed.remove(offset, 1)).is_some()
            }
            Form::Large(map) => map.remove(member),
        }
    }

    /// Removes a member, each with the same chance, and returns what `read` makes of it.
    pub fn pop<T>(&mut self, rng: &mut fastrand::Rng, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        match &mut self.0 {
            Form::Integers(integers) => {
                let index = rng.choice(0..integers.len())?;
                let result = read(&Member::from(integers.get(index)));
                integers.remove_at(index);
                Some(result)
            }
            Form::Packed(packed) => {
                let offset = packed.skip(0, rng.choice(0..packed.len())?);
                let result = packed.iter_from(offset).next().map(read);
                packed.remove(offset, 1);
                result
            }
            Form::Large(map) => map.remove_random(rng, read),
        }
    }

    /// Removes most of `count` random members, if those are thousands, in a time that follows the
    /// number of their chunks. Each member has the same chance, but a chunk's members go together.
    pub fn pop_chunks(&mut self, count: usize, rng: &mut fastrand::Rng) -> Vec<Chunk> {
        const LEAST_COUNT: usize = 4096;
        match &mut self.0 {
            Form::Large(map) if count >= LEAST_COUNT => map.remove_random_chunks(count, rng),
            _ => Vec::new(),
        }
    }

    fn enlarge(&mut self) {
        let _data = DataScope::enter();
        let mut map = ChunkMap::default();
        for member in self.iter() {
            map.insert(&member, &[]);
        }
        self.0 = Form::Large(CowBox::new(map));
    }
}

#[inline]
fn index_of(integers: &IntSet, member: &[u8]) -> Option<usize> {
    integers.search(parse_i64(member)?).ok()
}

/// The length of the longest of `integers` as text, which is the least or the greatest.
fn longest_text(integers: &IntSet) -> usize {
    let ends = [integers.iter().next(), integers.iter().next_back()];
    ends.into_iter().flatten().map(|value| Member::from(value).len()).max().unwrap_or(0)
}

impl Object for Set {
    #[inline]
    fn first_block(&self) -> &[u8] {
        match &self.0 {
            Form::Integers(integers) => integers.block(),
            Form::Packed(packed) => packed.block(),
            Form::Large(_) => &[],
        }
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(packed) if packed.flags() != HAS_HELD_LONG => "listpack",
            _ => "hashtable",
        }
    }

    fn is_spent(&self) -> bool {
        self.is_empty()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.heap_bytes(),
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Large(map) => CowBox::<ChunkMap>::block_bytes() + map.heap_bytes(),
        }
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        match &mut self.0 {
            Form::Integers(integers) => integers.compact(mover),
            Form::Packed(packed) => packed.compact(mover),
            Form::Large(map) => return map.relocate(mover)?.compact(mover, cursor),
        }
        None
    }

    fn drop_cost(&self) -> usize {
        match &self.0 {
            Form::Large(map) => map.drop_cost(),
            _ => 1 + self.heap_bytes() / 4096,
        }
    }
}
