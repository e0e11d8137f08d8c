//! Keys in the order of their last use, with the bytes above each.
//!
//! A key that leaves its place leaves a *hole*. Without that the keys below would move up, as if a
//! deletion brought evicted keys back. New bytes fill the highest holes before they push keys down.

use std::collections::BinaryHeap;

#[derive(Clone, Copy)]
struct Place {
    /// `None` in a hole.
    key: Option<u64>,
    bytes: u64,
}

#[derive(Default)]
pub(crate) struct Stack {
    /// The bottom is first.
    places: Vec<Place>,
    /// A Fenwick tree of the places' bytes: `sums[i]` covers the places from `i & (i + 1)` to `i`.
    sums: Vec<u64>,
    holes: BinaryHeap<u32>,
    total_bytes: u64,
}

impl Stack {
    /// The number of places, which only [`Stack::compact`] lowers.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The bytes of a place and of all above it.
    pub fn depth(&self, index: u32) -> u64 {
        self.total_bytes - self.sum(0, index as usize)
    }

    /// Returns the index of the new place.
    pub fn push(&mut self, key: u64, bytes: u64) -> u32 {
        let mut wanted = bytes;
        while wanted > 0
            && let Some(&hole) = self.holes.peek()
        {
            let taken = wanted.min(self.places[hole as usize].bytes);
            self.shrink(hole as usize, taken);
            wanted -= taken;
            if self.places[hole as usize].bytes == 0 {
                self.holes.pop();
            }
        }
        self.append(Place { key: Some(key), bytes })
    }

    /// Turns a key's place into a hole.
    pub fn vacate(&mut self, index: u32) {
        self.places[index as usize].key = None;
        self.holes.push(index);
    }

    /// Lowers a key's bytes to `bytes`, and leaves no hole: the keys that it pushed down move back.
    pub fn shrink_to(&mut self, index: u32, bytes: u64) {
        self.shrink(index as usize, self.places[index as usize].bytes.saturating_sub(bytes));
    }

    /// Merges neighbouring holes. `review` is given each key with its bytes, its depth and the
    /// index that it will have, and returns its new bytes, or `None` to drop it without a hole.
    pub fn compact(&mut self, mut review: impl FnMut(u64, u64, u64, u32) -> Option<u64>) {
        let mut places = std::mem::take(&mut self.places);
        let (mut depth, mut kept) = (std::mem::take(&mut self.total_bytes), 0);
        for index in 0..places.len() {
            let Place { key, bytes } = places[index];
            let new_bytes = match (key, places[..kept].last_mut()) {
                (Some(key), _) => review(key, bytes, depth, kept as u32),
                (None, Some(Place { key: Some(_), .. })) => Some(bytes).filter(|&bytes| bytes > 0),
                (None, Some(hole)) => {
                    hole.bytes += bytes;
                    None
                }
                (None, None) => None,
            };
            depth -= bytes;
            if let Some(bytes) = new_bytes {
                places[kept] = Place { key, bytes };
                kept += 1;
            }
        }
        places.truncate(kept);
        self.sums.clear();
        self.holes.clear();
        for (index, place) in places.iter().enumerate() {
            self.append_sum(place.bytes);
            if place.key.is_none() {
                self.holes.push(index as u32);
            }
        }
        self.places = places;
    }

    fn append(&mut self, place: Place) -> u32 {
        self.append_sum(place.bytes);
        self.places.push(place);
        self.places.len() as u32 - 1
    }

    fn append_sum(&mut self, bytes: u64) {
        let index = self.sums.len();
        self.sums.push(bytes + self.sum(index & (index + 1), index));
        self.total_bytes += bytes;
    }

    /// The bytes from `start` up to `end`, where `start` is 0 or the first place that `sums[end]`
    /// covers.
    fn sum(&self, start: usize, mut end: usize) -> u64 {
        let mut sum = 0;
        while end > start {
            sum += self.sums[end - 1];
            end &= end - 1;
        }
        sum
    }

    fn shrink(&mut self, mut index: usize, bytes: u64) {
        self.places[index].bytes -= bytes;
        self.total_bytes -= bytes;
        while let Some(sum) = self.sums.get_mut(index) {
            *sum -= bytes;
            index |= index + 1;
        }
    }
}
