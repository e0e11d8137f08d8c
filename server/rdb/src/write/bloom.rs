//! Writes a Bloom filter as the module RedisBloom does.

use std::io::{Result, Write};

use rondo_store::Bloom;
use rondo_store::bloom::Layer;

use super::RdbWriter;
use crate::format::{BLOOM_MODULE, module_field};

impl<W: Write> RdbWriter<'_, W> {
    pub(super) fn bloom(&mut self, bloom: &Bloom) -> Result<()> {
        let (options, expansion) = bloom.options();
        self.length(BLOOM_MODULE)?;
        for value in [bloom.item_count(), bloom.layers().len() as u64, options, expansion] {
            self.unsigned_field(value)?;
        }
        for Layer { shape, len, bytes } in bloom.layers() {
            self.unsigned_field(shape.capacity)?;
            self.double_field(shape.error_rate)?;
            self.unsigned_field(shape.hash_count.into())?;
            self.double_field(shape.bits_per_item)?;
            self.unsigned_field(shape.bit_count)?;
            // The layer is not sized by a power of two.
            self.unsigned_field(0)?;
            self.length(module_field::STRING)?;
            self.text(bytes.text())?;
            self.unsigned_field(*len)?;
        }
        self.length(module_field::END)
    }

    fn unsigned_field(&mut self, value: u64) -> Result<()> {
        self.length(module_field::UNSIGNED)?;
        self.length(value)
    }

    fn double_field(&mut self, value: f64) -> Result<()> {
        self.length(module_field::DOUBLE)?;
        self.raw(&value.to_le_bytes())
    }
}
