//! HyperLogLog sketches, in the bytes that Redis uses, so that one can move between servers.
//!
//! A sketch is an ordinary string, which a client may have written, so every reader checks it.
//! Its 16-byte header is `HYLL`, the encoding, three unused bytes, and the last estimate in
//! little-endian order, whose top bit marks it as stale. The 16,384 registers follow, either
//! [`dense`] or [`sparse`].

mod dense;
mod estimate;
mod hash;
mod self_test;
mod sparse;
#[cfg(test)]
mod tests;

use estimate::Histogram;
use hash::Observation;
pub use self_test::self_test;

use rondo_store::heap::DataScope;

const INDEX_BITS: u32 = 14;
pub const REGISTER_COUNT: usize = 1 << INDEX_BITS;

/// Most registers of a union of small sketches are zero, and are passed over this many at a time.
const BLOCK_LEN: usize = 32;

const MAGIC: &[u8] = b"HYLL";
const HEADER_BYTES: usize = 16;
const ENCODING_AT: usize = 4;
const ESTIMATE_AT: usize = 8;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
/// In the header's last byte.
const STALE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The header is not a sketch's.
    NotASketch,
    /// The runs of a sparse sketch do not add up.
    Corrupt,
}

/// The bytes of a sketch that has seen nothing.
pub fn empty() -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.resize(HEADER_BYTES, 0);
    bytes[ENCODING_AT] = SPARSE;
    bytes.extend(sparse::EMPTY);
    bytes
}

/// Bytes with a sound header: `&[u8]` to read, and `&mut Vec<u8>` to write.
pub struct Sketch<B>(B);

impl<B: AsRef<[u8]>> Sketch<B> {
    pub fn new(bytes: B) -> Result<Self, Error> {
        let is_sound = match bytes.as_ref().split_at_checked(HEADER_BYTES) {
            Some((header, body)) if header.starts_with(MAGIC) => match header[ENCODING_AT] {
                DENSE => body.len() == dense::BYTES,
                encoding => encoding == SPARSE,
            },
            _ => false,
        };
        if is_sound { Ok(Sketch(bytes)) } else { Err(Error::NotASketch) }
    }

    pub fn is_dense(&self) -> bool {
        self.0.as_ref()[ENCODING_AT] == DENSE
    }

    /// The estimate in the header, unless it is stale.
    pub fn cached_estimate(&self) -> Option<u64> {
        let field = self.0.as_ref()[ESTIMATE_AT..].first_chunk::<8>()?;
        (field[7] & STALE == 0).then(|| u64::from_le_bytes(*field))
    }

    /// How many different elements were added, worked out from the registers.
    pub fn estimate(&self) -> Result<u64, Error> {
        let mut histogram = Histogram::default();
        if self.is_dense() {
            dense::groups(self.body()).for_each(|group| histogram.add_group(group));
        } else {
            sparse::visit(self.body(), |span, rank| histogram.add_run(rank, span.len()))?;
        }
        Ok(histogram.estimate())
    }

    /// The runs of a sparse sketch, as `PFDEBUG DECODE` shows them.
    pub fn describe_runs(&self) -> Option<String> {
        (!self.is_dense()).then(|| sparse::describe(self.body()))
    }

    fn body(&self) -> &[u8] {
        &self.0.as_ref()[HEADER_BYTES..]
    }
}

impl Sketch<&mut Vec<u8>> {
    /// Adds `element`, and says whether a register changed. A sparse sketch becomes dense rather
    /// than grow past `sparse_max_bytes`.
    pub fn add(&mut self, element: &[u8], sparse_max_bytes: usize) -> Result<bool, Error> {
        let has_changed = self.raise(Observation::of(element), sparse_max_bytes)?;
        if has_changed {
            self.mark_stale();
        }
        Ok(has_changed)
    }

    /// Adds everything that `union` has seen.
    pub fn absorb(&mut self, union: &Union, sparse_max_bytes: usize) -> Result<(), Error> {
        if union.has_dense_source {
            self.make_dense()?;
        }
        // Each search for a run resumes near the last one, so that this takes linear time.
        let mut resume = sparse::Place::default();
        let ranks = union.blocks_in_use().flat_map(|(first, block)| (first..).zip(block));
        for (index, &rank) in ranks.filter(|(_, rank)| **rank > 0) {
            self.raise_from(&mut resume, Observation { index, rank }, sparse_max_bytes)?;
        }
        self.mark_stale();
        Ok(())
    }

    pub fn make_dense(&mut self) -> Result<(), Error> {
        let _data = DataScope::enter();
        if self.is_dense() {
            return Ok(());
        }
        let mut bytes = vec![0; HEADER_BYTES + dense::BYTES];
        let (header, body) = bytes.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&self.0[..HEADER_BYTES]);
        header[ENCODING_AT] = DENSE;
        sparse::visit(self.body(), |span, rank| {
            for index in span.take_while(|_| rank > 0) {
                dense::raise(body, Observation { index, rank });
            }
        })?;
        *self.0 = bytes;
        Ok(())
    }

    pub fn cache_estimate(&mut self, estimate: u64) {
        self.0[ESTIMATE_AT..HEADER_BYTES].copy_from_slice(&estimate.to_le_bytes());
    }

    pub fn mark_stale(&mut self) {
        self.0[HEADER_BYTES - 1] |= STALE;
    }

    fn raise(&mut self, seen: Observation, sparse_max_bytes: usize) -> Result<bool, Error> {
        self.raise_from(&mut sparse::Place::default(), seen, sparse_max_bytes)
    }

    fn raise_from(
        &mut self,
        resume: &mut sparse::Place,
        seen: Observation,
        sparse_max_bytes: usize,
    ) -> Result<bool, Error> {
        if !self.is_dense() {
            match sparse::raise(self.0, resume, seen, sparse_max_bytes)? {
                sparse::Outcome::Unchanged => return Ok(false),
                sparse::Outcome::Raised => return Ok(true),
                sparse::Outcome::NeedsDense => self.make_dense()?,
            }
        }
        Ok(dense::raise(&mut self.0[HEADER_BYTES..], seen))
    }
}

/// The greatest value of each register over several sketches.
pub struct Union {
    ranks: [u8; REGISTER_COUNT],
    has_dense_source: bool,
}

impl Default for Union {
    fn default() -> Self {
        Union { ranks: [0; REGISTER_COUNT], has_dense_source: false }
    }
}

impl Union {
    pub fn include(&mut self, sketch: &Sketch<impl AsRef<[u8]>>) -> Result<(), Error> {
        if !sketch.is_dense() {
            return sparse::visit(sketch.body(), |span, rank| {
                if rank > 0 {
                    self.ranks[span].iter_mut().for_each(|own| *own = rank.max(*own));
                }
            });
        }
        self.has_dense_source = true;
        for (own, group) in
            self.ranks.as_chunks_mut().0.iter_mut().zip(dense::groups(sketch.body()))
        {
            *own = std::array::from_fn::<_, { dense::GROUP_LEN }, _>(|at| own[at].max(group[at]));
        }
        Ok(())
    }

    pub fn registers(&self) -> &[u8] {
        &self.ranks
    }

    pub fn estimate(&self) -> u64 {
        let mut histogram = Histogram::default();
        let mut zero_count = REGISTER_COUNT;
        for (_, block) in self.blocks_in_use() {
            block.as_chunks().0.iter().for_each(|group| histogram.add_group(*group));
            zero_count -= BLOCK_LEN;
        }
        histogram.add_run(0, zero_count);
        histogram.estimate()
    }

    /// The blocks of registers that are not all zero, each behind the index of its first.
    fn blocks_in_use(&self) -> impl Iterator<Item = (usize, &[u8; BLOCK_LEN])> {
        let blocks = (0..).step_by(BLOCK_LEN).zip(self.ranks.as_chunks().0);
        blocks.filter(|(_, block)| block.iter().fold(0, |any, rank| any | rank) != 0)
    }
}
