//! The index that counts and lists the keys of one group, such as a cluster's slot.
//!
//! It keeps a four-byte fingerprint of each key, which leads to the key's bucket. Adding and
//! removing a key only append to a list, and the lists cancel each other out in batches. A group of
//! any size is cut into bags, which bounds the work of a batch. Changes reach their groups some
//! dozens at a time, so that their cache misses overlap.

use smallvec::SmallVec;

use crate::table::Fingerprint;

const BAG_MAX_LEN: usize = 2048;
const PENDING_MAX_LEN: usize = 32;
/// A short-lived key, such as a lock, is mostly among the last few that were added.
const RECENT_LEN: usize = 8;

/// How keys are put into groups.
#[derive(Clone, Copy)]
pub struct Grouping {
    pub group_of: fn(&[u8]) -> usize,
    /// The numbers of one keyspace's groups are at least this far apart.
    pub stride: usize,
}

pub struct Groups {
    pub grouping: Grouping,
    groups: Vec<Group>,
    len: usize,
    added: Pending,
    removed: Pending,
}

/// The numbers of groups, each with a fingerprint that has yet to reach it.
type Pending = SmallVec<[(u32, Fingerprint); PENDING_MAX_LEN]>;

#[derive(Default)]
struct Group {
    len: usize,
    /// In ascending order.
    bags: SmallVec<[Bag; 1]>,
}

/// The fingerprints from `first` up to the next bag's. The first bag also takes all lower ones.
#[derive(Default)]
struct Bag {
    first: Fingerprint,
    added: Vec<Fingerprint>,
    /// Each cancels one of `added`.
    removed: Vec<Fingerprint>,
}

impl Groups {
    pub fn new(grouping: Grouping) -> Self {
        Groups {
            grouping,
            groups: Vec::new(),
            len: 0,
            added: Pending::new(),
            removed: Pending::new(),
        }
    }

    pub fn len_of(&self, number: usize) -> usize {
        let stride = self.grouping.stride;
        let in_group = number / stride * stride..(number / stride + 1) * stride;
        let count =
            |list: &Pending| list.iter().filter(|it| in_group.contains(&(it.0 as usize))).count();
        let len = self.groups.get(number / stride).map_or(0, |group| group.len);
        len + count(&self.added) - count(&self.removed)
    }

    /// An estimate, for lists that have room to grow by a quarter.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Group>() + self.len * size_of::<Fingerprint>() * 5 / 4
    }

    pub fn add(&mut self, key: &[u8], fingerprint: Fingerprint) {
        self.len += 1;
        self.added.push(((self.grouping.group_of)(key) as u32, fingerprint));
        if self.added.len() == PENDING_MAX_LEN {
            self.apply_pending();
        }
    }

    pub fn remove(&mut self, key: &[u8], fingerprint: Fingerprint) {
        self.len -= 1;
        let change = ((self.grouping.group_of)(key) as u32, fingerprint);
        match place_among_recent(&self.added, &change) {
            Some(place) => _ = self.added.swap_remove(place),
            None => self.removed.push(change),
        }
        if self.removed.len() == PENDING_MAX_LEN {
            self.apply_pending();
        }
    }

    /// The lengths change in loops of their own, which are short enough for the processor to load
    /// all of the groups at once.
    #[cold]
    fn apply_pending(&mut self) {
        let (added, removed) = (std::mem::take(&mut self.added), std::mem::take(&mut self.removed));
        added.iter().for_each(|&(number, _)| self.group_mut(number).len += 1);
        removed.iter().for_each(|&(number, _)| self.group_mut(number).len -= 1);
        added.iter().for_each(|&(number, fingerprint)| self.group_mut(number).add(fingerprint));
        removed
            .iter()
            .for_each(|&(number, fingerprint)| self.group_mut(number).remove(fingerprint));
    }

    /// Each fingerprint of a group from `first` on, in ascending order and once, though several of
    /// its keys may have it.
    pub fn fingerprints(
        &mut self,
        number: usize,
        first: Fingerprint,
    ) -> impl Iterator<Item = Fingerprint> {
        self.apply_pending();
        let group = self.groups.get_mut(number / self.grouping.stride);
        let bags = group.filter(|group| !group.bags.is_empty()).map(|group| {
            let start = group.bag_for(first);
            &mut group.bags[start..]
        });
        bags.into_iter().flatten().flat_map(move |bag| {
            bag.settle();
            let ahead = &bag.added[bag.added.partition_point(|&added| added < first)..];
            ahead.chunk_by(|a, b| a == b).map(|equal| equal[0])
        })
    }

    fn group_mut(&mut self, number: u32) -> &mut Group {
        let index = (number / self.grouping.stride as u32) as usize;
        if index >= self.groups.len() {
            self.groups.reserve_exact((index + 1).next_multiple_of(256) - self.groups.len());
            self.groups.resize_with(index + 1, Group::default);
        }
        &mut self.groups[index]
    }
}

impl Group {
    fn add(&mut self, fingerprint: Fingerprint) {
        if self.bags.is_empty() {
            self.bags.push(Bag::default());
        }
        let index = self.bag_for(fingerprint);
        let bag = &mut self.bags[index];
        push(&mut bag.added, fingerprint);
        if bag.added.len() >= BAG_MAX_LEN
            && let Some(upper) = bag.split()
        {
            self.bags.insert(index + 1, upper);
        }
    }

    fn remove(&mut self, fingerprint: Fingerprint) {
        let index = self.bag_for(fingerprint);
        let bag = &mut self.bags[index];
        match place_among_recent(&bag.added, &fingerprint) {
            Some(place) => _ = bag.added.swap_remove(place),
            None => push(&mut bag.removed, fingerprint),
        }
        if bag.removed.len() == bag.added.len() {
            self.bags.remove(index);
            self.bags.shrink_to_fit();
        } else if bag.removed.len() > bag.added.len() / 4 + 4 {
            bag.settle();
        }
    }

    fn bag_for(&self, fingerprint: Fingerprint) -> usize {
        self.bags[1..].partition_point(|bag| bag.first <= fingerprint)
    }
}

impl Bag {
    /// Sorts what was added, and takes out what was removed.
    fn settle(&mut self) {
        // The stable sort gains from the part that is in order already.
        self.added.sort();
        self.removed.sort_unstable();
        let mut removed = std::mem::take(&mut self.removed).into_iter().peekable();
        self.added.retain(|added| removed.next_if_eq(added).is_none());
        if self.added.capacity() > 2 * self.added.len() {
            self.added.shrink_to_fit();
        }
    }

    /// Gives up its upper half, unless all its fingerprints are the same.
    #[cold]
    fn split(&mut self) -> Option<Bag> {
        self.settle();
        let first = self.added[self.added.len() / 2];
        let at @ 1.. = self.added.partition_point(|&added| added < first) else { return None };
        let added = self.added.split_off(at);
        self.added.shrink_to_fit();
        Some(Bag { first, added, removed: Vec::new() })
    }
}

#[inline]
fn place_among_recent<T: PartialEq>(list: &[T], item: &T) -> Option<usize> {
    let age = list.iter().rev().take(RECENT_LEN).position(|recent| recent == item)?;
    Some(list.len() - 1 - age)
}

/// Grows by a quarter, where doubling would waste up to four bytes for each key.
fn push(list: &mut Vec<Fingerprint>, fingerprint: Fingerprint) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 4 + 8);
    }
    list.push(fingerprint);
}
