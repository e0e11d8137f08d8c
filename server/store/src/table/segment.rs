//! A fixed run of buckets for all hashes with one prefix, probed linearly.

use super::bucket::{Bucket, LANES};

/// A bucket's number is a `u8`, which wraps round the segment and needs no bounds check.
pub const BUCKET_BITS: u32 = u8::BITS;
const BUCKETS: usize = 1 << BUCKET_BITS;

/// A lane of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub bucket: u8,
    pub lane: u8,
}

pub struct Segment {
    buckets: Box<[Bucket; BUCKETS]>,
    /// The lowest hash that belongs here.
    pub first_hash: u64,
    /// The length in bits of the prefix that the hashes share.
    pub depth: u32,
    len: u32,
}

impl Segment {
    pub const HEAP_BYTES: usize = BUCKETS * size_of::<Bucket>();

    /// How many entries a segment of this depth takes before it splits: 90% of its lanes. The skew
    /// of the hash crowds one end of a shallow segment, so there the limit is lower.
    #[inline]
    pub fn limit(depth: u32) -> usize {
        const FULL: usize = BUCKETS * LANES * 9 / 10;
        FULL - (FULL >> depth) * 2 / 5
    }

    pub fn new(first_hash: u64, depth: u32) -> Self {
        Segment { buckets: Box::new([Bucket::default(); BUCKETS]), first_hash, depth, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The bucket where the search for a hash starts: the bits after the prefix.
    #[inline]
    pub fn home(&self, hash: u64) -> u8 {
        (hash << self.depth >> (u64::BITS - BUCKET_BITS)) as u8
    }

    #[inline]
    pub fn bucket(&self, number: u8) -> &Bucket {
        &self.buckets[usize::from(number)]
    }

    #[inline]
    fn bucket_mut(&mut self, number: u8) -> &mut Bucket {
        &mut self.buckets[usize::from(number)]
    }

    /// Shows `inspect` each bucket that may hold an entry from `home`, until it has an answer.
    #[inline(always)]
    pub fn probe<T>(
        &self,
        home: u8,
        mut inspect: impl FnMut(u8, &Bucket) -> Option<T>,
    ) -> Option<T> {
        let mut number = home;
        loop {
            let bucket = self.bucket(number);
            let answer = inspect(number, bucket);
            number = number.wrapping_add(1);
            if answer.is_some() || !bucket.has_overflowed() || number == home {
                return answer;
            }
        }
    }

    #[inline]
    pub fn is_occupied(&self, place: Place) -> bool {
        self.bucket(place.bucket).is_occupied(place.lane.into())
    }

    /// The address in an occupied place.
    #[inline]
    pub fn address(&self, place: Place) -> usize {
        assert!(self.is_occupied(place), "a slot is stale");
        self.bucket(place.bucket).address(place.lane.into())
    }

    #[inline]
    pub fn set_address(&mut self, place: Place, address: usize) {
        self.bucket_mut(place.bucket).set_address(place.lane.into(), address);
    }

    /// The segment must have room.
    #[inline]
    pub fn insert(&mut self, hash: u64, address: usize) -> Place {
        self.len += 1;
        let mut number = self.home(hash);
        loop {
            let bucket = self.bucket_mut(number);
            if let Some(lane) = bucket.vacant().next() {
                bucket.occupy(lane, hash, address);
                return Place { bucket: number, lane: lane as u8 };
            }
            bucket.add_overflow();
            number = number.wrapping_add(1);
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, place: Place) -> usize {
        let address = self.address(place);
        self.bucket_mut(place.bucket).vacate(place.lane.into());
        self.len -= 1;
        let mut number = self.home(hash);
        while number != place.bucket {
            self.bucket_mut(number).remove_overflow();
            number = number.wrapping_add(1);
        }
        address
    }

    /// The occupied places.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..=u8::MAX).flat_map(|bucket| {
            self.bucket(bucket).occupied().map(move |lane| Place { bucket, lane: lane as u8 })
        })
    }

    /// The address of every entry, each asked for from memory a few buckets ahead of its turn.
    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        const AHEAD: usize = 3;
        self.buckets.iter().enumerate().flat_map(|(number, bucket)| {
            if let Some(ahead) = self.buckets.get(number + AHEAD) {
                ahead
                    .occupied()
                    .for_each(|lane| super::Lines::of_entry(ahead.address(lane)).prefetch());
            }
            bucket.occupied().map(|lane| bucket.address(lane))
        })
    }
}
