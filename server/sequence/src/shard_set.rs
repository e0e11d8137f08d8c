//! A set of shards, small enough to copy into a slot of the sequence.

pub const MAX_SHARDS: usize = 256;
pub(crate) const WORDS: usize = MAX_SHARDS / 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet(pub(crate) [u64; WORDS]);

impl ShardSet {
    #[inline]
    pub fn of(shard: usize) -> Self {
        let mut set = Self::default();
        set.insert(shard);
        set
    }

    #[inline]
    pub fn insert(&mut self, shard: usize) {
        self.0[shard / 64] |= 1 << (shard % 64);
    }

    #[inline]
    pub fn contains(&self, shard: usize) -> bool {
        self.0[shard / 64] >> (shard % 64) & 1 == 1
    }

    #[inline]
    #[must_use]
    pub fn union(self, other: ShardSet) -> Self {
        ShardSet(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    #[inline]
    pub fn covers(&self, other: ShardSet) -> bool {
        self.union(other) == *self
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |bits, word| bits | word) == 0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The members in ascending order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> + use<> {
        let [mut bits, mut second, mut third, mut fourth] = self.0;
        let mut first_shard = 0;
        // The words move down, since indexing them would keep them out of registers.
        std::iter::from_fn(move || {
            while bits == 0 {
                if second | third | fourth == 0 {
                    return None;
                }
                (bits, second, third, fourth) = (second, third, fourth, 0);
                first_shard += 64;
            }
            let shard = first_shard + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(shard)
        })
    }

    #[inline]
    #[must_use]
    pub fn filter(mut self, mut keeps: impl FnMut(usize) -> bool) -> Self {
        for shard in self.iter().filter(|&shard| !keeps(shard)) {
            self.0[shard / 64] &= !(1 << (shard % 64));
        }
        self
    }
}

impl FromIterator<usize> for ShardSet {
    fn from_iter<I: IntoIterator<Item = usize>>(shards: I) -> Self {
        let mut set = Self::default();
        shards.into_iter().for_each(|shard| set.insert(shard));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_cross_word_boundaries() {
        let set: ShardSet = [255, 0, 64, 63].into_iter().collect();
        assert_eq!(set.iter().collect::<Vec<_>>(), [0, 63, 64, 255]);
        assert!(set.covers(ShardSet::of(64)) && !set.covers(ShardSet::of(65)));
    }
}
