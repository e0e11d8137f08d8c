//! The value and the deadline of each key. Both depend only on the key's index, so that a later
//! run can check what it reads.

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

use crate::files::read_values;
use crate::pattern::{Digits, number_of};
use crate::{Options, Result, Spread};

#[derive(Debug, Default, PartialEq)]
pub struct Values {
    size: usize,
    sizes: Option<Spread>,
    is_random: bool,
    /// The lines of `--values-from`.
    lines: Vec<Vec<u8>>,
    ttls: Option<Spread>,
}

impl Values {
    pub fn new(options: &Options) -> Result<Self> {
        let lines = options.values_from.as_deref().map(read_values).transpose()?;
        Ok(Self {
            size: options.value_size as usize,
            sizes: options.value_sizes.clone(),
            is_random: options.incompressible,
            lines: lines.unwrap_or_default(),
            ttls: options.ttls.clone(),
        })
    }

    /// Values that are their index, padded with `x`.
    #[cfg(test)]
    pub fn padded(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    /// The size of all values, if they differ only in their index.
    pub fn padded_size(&self) -> Option<usize> {
        (self.sizes.is_none() && !self.is_random && self.lines.is_empty()).then_some(self.size)
    }

    pub fn max_size(&self) -> usize {
        let drawn = self.sizes.as_ref().map(|sizes| sizes.max() as usize);
        self.lines.iter().map(Vec::len).max().or(drawn).unwrap_or(self.size)
    }

    pub fn has_ttls(&self) -> bool {
        self.ttls.is_some()
    }

    pub fn write(&self, index: &Digits, output: &mut Vec<u8>) {
        let number = number_of(index);
        if !self.lines.is_empty() {
            return output.extend_from_slice(&self.lines[number as usize % self.lines.len()]);
        }
        let mut random = SmallRng::seed_from_u64(number);
        let size = self.sizes.as_ref().map_or(self.size, |sizes| sizes.draw(&mut random) as usize);
        let start = output.len();
        output.extend_from_slice(&index[index.len().saturating_sub(size)..]);
        output.resize(start + size, b'x');
        if self.is_random {
            random.fill_bytes(&mut output[start..]);
        }
    }

    pub fn ttl(&self, index: &Digits) -> u32 {
        // The seed differs from the value's, so that sizes and deadlines are independent.
        let mut random = SmallRng::seed_from_u64(!number_of(index));
        self.ttls.as_ref().map_or(0, |ttls| ttls.draw(&mut random))
    }
}
