//! A filter in pieces, for `BF.SCANDUMP` and `BF.LOADCHUNK`: a header with every layer's shape,
//! and then the layers' bytes as if they were one string.

use super::{Bloom, LAYERS_MAX, Layer, Shape};
use crate::Rope;

impl Bloom {
    pub fn header(&self) -> Vec<u8> {
        let (options, expansion) = self.options();
        let mut header = Vec::new();
        let mut put = |value: u64, width: usize| header.extend(&value.to_le_bytes()[..width]);
        put(self.item_count(), 8);
        put(self.layers().len() as u64, 4);
        put(options, 4);
        put(expansion, 4);
        for Layer { shape, len, .. } in self.layers() {
            put(shape.byte_len() as u64, 8);
            put(shape.bit_count, 8);
            put(*len, 8);
            put(shape.error_rate.to_bits(), 8);
            put(shape.bits_per_item.to_bits(), 8);
            put(shape.hash_count.into(), 4);
            put(shape.capacity, 8);
            // The power of two of a layer that is sized by one, as none is since RedisBloom 2.2.
            put(0, 1);
        }
        header
    }

    /// A filter whose bits are all clear, unless the header is unsound.
    pub fn from_header(mut header: &[u8]) -> Option<Self> {
        let mut take = |width: usize| {
            let bytes = header.split_off(..width)?;
            Some(bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
        };
        let (_item_count, layer_count) = (take(8)?, take(4)?);
        let (options, expansion) = (take(4)?, take(4)?);
        let mut layer = || {
            let (byte_len, bit_count, len) = (take(8)?, take(8)?, take(8)?);
            let shape = Shape {
                bit_count,
                error_rate: f64::from_bits(take(8)?),
                bits_per_item: f64::from_bits(take(8)?),
                hash_count: take(4)? as u32,
                capacity: take(8)?,
            };
            let is_sound = take(1)? == 0 && byte_len == shape.byte_len() as u64;
            is_sound.then(|| Layer { shape, len, bytes: Rope::default() })
        };
        if layer_count > LAYERS_MAX as u64 {
            return None;
        }
        let layers = (0..layer_count).map(|_| layer()).collect::<Option<_>>()?;
        header.is_empty().then(|| Bloom::assemble(options, expansion, layers))?
    }

    /// Up to `max_bytes` from `offset` on, within one layer. Empty past the end.
    pub fn piece(&self, offset: usize, max_bytes: usize) -> Vec<u8> {
        let Some((index, start)) = self.locate(offset) else { return Vec::new() };
        let slices = self.layers()[index].bytes.text().slices(start..start + max_bytes);
        slices.collect::<Vec<_>>().concat()
    }

    /// Returns whether the piece lies within one layer. If not, nothing is changed.
    pub fn load_piece(&mut self, offset: usize, piece: &[u8]) -> bool {
        let Some((index, start)) = self.locate(offset) else { return false };
        let bytes = &mut self.0.layers[index].bytes;
        let fits = piece.len() <= bytes.len() - start;
        if fits {
            bytes.write_at(start, piece);
        }
        fits
    }

    /// The layer that holds an offset, and the offset within it.
    fn locate(&self, mut offset: usize) -> Option<(usize, usize)> {
        for (index, layer) in self.layers().iter().enumerate() {
            match offset.checked_sub(layer.bytes.len()) {
                Some(rest) => offset = rest,
                None => return Some((index, offset)),
            }
        }
        None
    }
}
