//! Times in an array, under a heap that finds the earliest.

use crate::heap::{Mover, block_bytes};

/// The time of a place that has none.
pub const NEVER: u64 = u64::MAX;
const FAN_OUT: usize = 16;

/// Each node is the least of its children, which follow `FAN_OUT` times its index. The last nodes
/// are the array itself.
#[derive(Default)]
pub struct Minima {
    nodes: Box<[u64]>,
}

impl Minima {
    /// All `len` places start with [`NEVER`].
    pub fn new(len: usize) -> Self {
        let inner_count = len.saturating_sub(1).div_ceil(FAN_OUT - 1);
        Minima { nodes: vec![NEVER; inner_count + len].into() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.nodes.len() - self.inner_count()
    }

    pub fn heap_bytes(&self) -> usize {
        block_bytes(size_of_val(&*self.nodes))
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.nodes);
    }

    #[inline]
    pub fn least(&self) -> u64 {
        self.nodes.first().copied().unwrap_or(NEVER)
    }

    /// Gives a place `time` if that is earlier than its own, and tells whether it is now the least.
    #[inline]
    pub fn lower(&mut self, place: usize, time: u64) -> bool {
        let mut index = self.inner_count() + place;
        while time < self.nodes[index] {
            self.nodes[index] = time;
            if index == 0 {
                return true;
            }
            index = (index - 1) / FAN_OUT;
        }
        false
    }

    pub fn set(&mut self, place: usize, mut time: u64) {
        let mut index = self.inner_count() + place;
        while std::mem::replace(&mut self.nodes[index], time) != time && index > 0 {
            index = (index - 1) / FAN_OUT;
            time = self.children(index).iter().copied().fold(NEVER, u64::min);
        }
    }

    /// A place with the least time, unless all have [`NEVER`].
    pub fn earliest(&self) -> Option<usize> {
        self.descend(|children| children.iter().position(|&time| time == self.least()))
    }

    /// Any of the places that have a time. Those with few such neighbours are the more likely.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<usize> {
        self.descend(|children| {
            let mut timed = (0..children.len()).filter(|&index| children[index] != NEVER);
            let rank = rng.choice(0..timed.clone().count())?;
            timed.nth(rank)
        })
    }

    fn descend(&self, mut choose: impl FnMut(&[u64]) -> Option<usize>) -> Option<usize> {
        let mut index = (self.least() != NEVER).then_some(0)?;
        while index < self.inner_count() {
            index = index * FAN_OUT + 1 + choose(self.children(index))?;
        }
        Some(index - self.inner_count())
    }

    #[inline]
    fn inner_count(&self) -> usize {
        (self.nodes.len() + FAN_OUT - 2) / FAN_OUT
    }

    fn children(&self, index: usize) -> &[u64] {
        let following = &self.nodes[index * FAN_OUT + 1..];
        &following[..FAN_OUT.min(following.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_array_of_any_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (1..40).chain([255, 256, 257, 1000]) {
            let (mut minima, mut model) = (Minima::new(len), vec![NEVER; len]);
            assert_eq!((minima.len(), minima.earliest()), (len, None));
            for _ in 0..300 {
                let (place, time) = (rng.usize(..len), [rng.u64(..99), NEVER][rng.usize(..2)]);
                if rng.bool() {
                    minima.set(place, time);
                    model[place] = time;
                } else {
                    let was_least = minima.least();
                    assert_eq!(minima.lower(place, time), time < was_least);
                    model[place] = model[place].min(time);
                }
                let least = model.iter().copied().filter(|&time| time != NEVER).min();
                assert_eq!(minima.earliest().map(|place| model[place]), least);
                assert_eq!(
                    minima.random(&mut rng).map(|place| model[place] < 99),
                    least.map(|_| true)
                );
            }
        }
    }
}
