//! Scalable Bloom filters, bit for bit those of RedisBloom.
//!
//! A filter that reaches its capacity gets another layer with half the error rate. The first has
//! half of the rate that was asked for, so that the sum over any number of layers stays below it.

mod dump;
mod layer;

use layer::Probe;
pub use layer::{Layer, Shape};

use crate::Object;
use crate::heap::{DataScope, Mover, block_bytes, vec_bytes};

/// A snapshot holds each layer as one string, which is shorter than 4 GiB.
pub const BYTES_MAX: usize = u32::MAX as usize;
pub const LAYERS_MAX: usize = 1024;
pub const EXPANSION_MAX: u32 = 32_768;

/// The bits of a dump's options that say: sized in whole words, and hashed with 64 bits.
const USUAL_OPTIONS: u64 = 1 | 4;
const FIXED_OPTION: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Design {
    pub capacity: u64,
    pub error_rate: f64,
    /// How many times larger each further layer is. With `None` there is only one.
    pub expansion: Option<u32>,
}

impl Default for Design {
    fn default() -> Self {
        Design { capacity: 100, error_rate: 0.01, expansion: Some(2) }
    }
}

/// Why an item was not added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    Fixed,
    /// Another layer would pass [`BYTES_MAX`] or [`LAYERS_MAX`].
    TooLarge,
}

#[derive(Clone, Default)]
struct Chain {
    layers: Vec<Layer>,
    expansion: Option<u32>,
}

/// The default has no layer, and so holds and takes nothing.
#[derive(Clone, Default)]
pub struct Bloom(Box<Chain>);

impl Bloom {
    /// `None` if it would be too large, or its error rate is not between 0 and 1.
    pub fn new(Design { capacity, error_rate, expansion }: Design) -> Option<Self> {
        let _data = DataScope::enter();
        let error_rate = if expansion.is_some() { error_rate / 2.0 } else { error_rate };
        let mut bloom = Bloom(Box::new(Chain { layers: Vec::new(), expansion }));
        bloom.push(Layer::empty(Shape::fitting(capacity, error_rate)))?;
        Some(bloom)
    }

    /// Puts a filter together from untrusted parts, which [`Bloom::options`] describes.
    pub fn assemble(options: u64, expansion: u64, layers: Vec<Layer>) -> Option<Self> {
        let _data = DataScope::enter();
        let expansion = match options ^ USUAL_OPTIONS {
            0 if (1..=EXPANSION_MAX.into()).contains(&expansion) => Some(expansion as u32),
            FIXED_OPTION => None,
            _ => return None,
        };
        let mut bloom = Bloom(Box::new(Chain { layers: Vec::new(), expansion }));
        layers.into_iter().try_for_each(|layer| bloom.push(layer))?;
        (!bloom.layers().is_empty()).then_some(bloom)
    }

    /// The options and the expansion, as dumps and snapshots record them.
    pub fn options(&self) -> (u64, u64) {
        match self.expansion() {
            Some(expansion) => (USUAL_OPTIONS, expansion.into()),
            None => (USUAL_OPTIONS | FIXED_OPTION, 2),
        }
    }

    pub fn layers(&self) -> &[Layer] {
        &self.0.layers
    }

    pub fn expansion(&self) -> Option<u32> {
        self.0.expansion
    }

    /// How many items were added and not taken for ones already there.
    pub fn item_count(&self) -> u64 {
        self.layers().iter().map(|layer| layer.len).fold(0, u64::saturating_add)
    }

    pub fn capacity(&self) -> u64 {
        self.layers().iter().map(|layer| layer.shape.capacity).fold(0, u64::saturating_add)
    }

    /// The bytes of all layers' bits.
    pub fn byte_len(&self) -> usize {
        self.layers().iter().map(|layer| layer.shape.byte_len()).sum()
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(Probe::of(item))
    }

    /// Returns whether the item is new.
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Full> {
        let probe = Probe::of(item);
        if self.has(probe) {
            return Ok(false);
        }
        let Layer { shape, len, .. } = *self.layers().last().ok_or(Full::Fixed)?;
        if len >= shape.capacity {
            let expansion = self.expansion().ok_or(Full::Fixed)?;
            let capacity = shape.capacity.saturating_mul(expansion.into());
            let layer = Layer::empty(Shape::fitting(capacity, shape.error_rate / 2.0));
            self.push(layer).ok_or(Full::TooLarge)?;
        }
        self.0.layers.last_mut().ok_or(Full::Fixed)?.insert(probe);
        Ok(true)
    }

    /// The newest layer is the largest, so it is asked first.
    fn has(&self, probe: Probe) -> bool {
        self.layers().iter().rev().any(|layer| layer.contains(probe))
    }

    fn push(&mut self, mut layer: Layer) -> Option<()> {
        let _data = DataScope::enter();
        let byte_len = layer.shape.byte_len();
        let fits = self.layers().len() < LAYERS_MAX && byte_len <= BYTES_MAX - self.byte_len();
        let is_sound = layer.shape.is_sound()
            && layer.len <= layer.shape.capacity
            && [0, byte_len].contains(&layer.bytes.len());
        (fits && is_sound).then(|| {
            layer.bytes.grow_to(byte_len);
            self.0.layers.reserve_exact(1);
            self.0.layers.push(layer);
        })
    }
}

impl Object for Bloom {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn is_spent(&self) -> bool {
        false
    }

    /// A filter has few layers, and every command on it visits them all anyway.
    fn heap_bytes(&self) -> usize {
        let layers = self.layers().iter().map(|layer| layer.bytes.heap_bytes());
        block_bytes(size_of::<Chain>()) + vec_bytes(&self.0.layers) + layers.sum::<usize>()
    }

    /// The cursor is the number of a layer, above the cursor of its bytes.
    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        let layers = &mut mover.boxed(&mut self.0).layers;
        mover.vec(layers);
        let mut within = u64::from(cursor as u32);
        let mut rest = (0..).zip(layers).skip((cursor >> u32::BITS) as usize);
        rest.find_map(|(number, layer): (u64, _)| {
            Some(number << u32::BITS | layer.bytes.compact(mover, std::mem::take(&mut within))?)
        })
    }

    fn drop_cost(&self) -> usize {
        2 + self.layers().iter().map(|layer| layer.bytes.drop_cost()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn false_positive_rate(bloom: &Bloom) -> f64 {
        const TRIES: u32 = 100_000;
        let hits = (0..TRIES).filter(|number| bloom.contains(format!("no{number}").as_bytes()));
        hits.count() as f64 / f64::from(TRIES)
    }

    #[test]
    fn a_full_filter_keeps_its_rate_and_all_its_items() {
        for (expansion, item_count) in [(None, 10_000), (Some(2), 10_000), (Some(2), 70_000)] {
            let design = Design { capacity: 10_000, error_rate: 0.01, expansion };
            let mut bloom = Bloom::new(design).unwrap();
            let items = || (0..item_count).map(|number| format!("item{number}"));
            items().for_each(|item| _ = bloom.insert(item.as_bytes()).unwrap());
            assert!(items().all(|item| bloom.contains(item.as_bytes())));
            assert!(false_positive_rate(&bloom) <= 0.012, "{design:?}");
        }
    }

    #[test]
    fn growth_ends_at_the_limits() {
        assert!(Bloom::new(Design { capacity: u64::MAX, ..Design::default() }).is_none());
        let design = Design { capacity: 1, error_rate: 1e-320, expansion: Some(1) };
        let mut bloom = Bloom::new(design).unwrap();
        let mut results = (0..2000u32).map(|number| bloom.insert(&number.to_le_bytes()));
        assert_eq!(results.find(Result::is_err), Some(Err(Full::TooLarge)));
    }

    #[test]
    fn a_clone_does_not_see_later_items() {
        let mut bloom = Bloom::new(Design { capacity: 1 << 20, ..Design::default() }).unwrap();
        let copy = bloom.clone();
        assert_eq!(bloom.insert(b"a"), Ok(true));
        assert!(bloom.contains(b"a") && !copy.contains(b"a"));
    }
}
