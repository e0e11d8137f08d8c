//! The index that counts and lists the keys of one group, such as a cluster's slot.
//!
//! It keeps a four-byte fingerprint of each key, which leads to the key's bucket. Adding and
//! removing a key only append to a list, so neither waits for memory; the lists cancel each other
//! out in batches. A group of any size is cut into bags, which bounds the work of a batch.

use smallvec::SmallVec;

use crate::table::Fingerprint;

const BAG_MAX_LEN: usize = 2048;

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
}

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
        Groups { grouping, groups: Vec::new(), len: 0 }
    }

    pub fn len_of(&self, number: usize) -> usize {
        self.groups.get(number / self.grouping.stride).map_or(0, |group| group.len)
    }

    /// An estimate, for lists that have room to grow by a quarter.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Group>() + self.len * size_of::<Fingerprint>() * 5 / 4
    }

    pub fn add(&mut self, key: &[u8], fingerprint: Fingerprint) {
        self.len += 1;
        let group = self.group_mut((self.grouping.group_of)(key));
        group.len += 1;
        if group.bags.is_empty() {
            group.bags.push(Bag::default());
        }
        let index = group.bag_for(fingerprint);
        let bag = &mut group.bags[index];
        push(&mut bag.added, fingerprint);
        if bag.added.len() >= BAG_MAX_LEN
            && let Some(upper) = bag.split()
        {
            group.bags.insert(index + 1, upper);
        }
    }

    pub fn remove(&mut self, key: &[u8], fingerprint: Fingerprint) {
        self.len -= 1;
        let group = self.group_mut((self.grouping.group_of)(key));
        group.len -= 1;
        let index = group.bag_for(fingerprint);
        let bag = &mut group.bags[index];
        bag.remove(fingerprint);
        if bag.removed.len() == bag.added.len() {
            group.bags.remove(index);
            group.bags.shrink_to_fit();
        } else if bag.removed.len() > bag.added.len() / 4 + 4 {
            bag.settle();
        }
    }

    /// Each fingerprint of a group once, though several of its keys may have it.
    pub fn fingerprints(&mut self, number: usize) -> impl Iterator<Item = Fingerprint> {
        let group = self.groups.get_mut(number / self.grouping.stride);
        group.into_iter().flat_map(|group| &mut group.bags).flat_map(|bag| {
            bag.settle();
            bag.added.chunk_by(|a, b| a == b).map(|equal| equal[0])
        })
    }

    fn group_mut(&mut self, number: usize) -> &mut Group {
        let index = number / self.grouping.stride;
        if index >= self.groups.len() {
            self.groups.reserve_exact((index + 1).next_multiple_of(256) - self.groups.len());
            self.groups.resize_with(index + 1, Group::default);
        }
        &mut self.groups[index]
    }
}

impl Group {
    fn bag_for(&self, fingerprint: Fingerprint) -> usize {
        self.bags[1..].partition_point(|bag| bag.first <= fingerprint)
    }
}

impl Bag {
    /// A short-lived key, such as a lock, is mostly among the last few and leaves no trace.
    fn remove(&mut self, fingerprint: Fingerprint) {
        const RECENT_LEN: usize = 8;
        match self.added.iter().rev().take(RECENT_LEN).position(|&added| added == fingerprint) {
            Some(age) => _ = self.added.swap_remove(self.added.len() - 1 - age),
            None => push(&mut self.removed, fingerprint),
        }
    }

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

/// Grows by a quarter, where doubling would waste up to four bytes for each key.
fn push(list: &mut Vec<Fingerprint>, fingerprint: Fingerprint) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 4 + 8);
    }
    list.push(fingerprint);
}
