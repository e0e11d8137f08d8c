//! Reads a Bloom filter, which is a module's value: a run of fields that each name their type.

use rondo_store::Bloom;
use rondo_store::bloom::{LAYERS_MAX, Layer, Shape};

use super::Input;
use crate::ErrorKind;
use crate::error::ensure;
use crate::format::module_field;

const UNSOUND: &str = "a Bloom filter is unsound, or from before RedisBloom 2.2";

pub fn decode(input: &mut Input) -> Result<Bloom, ErrorKind> {
    let (_module, _item_count) = (input.length()?, unsigned(input)?);
    let (layer_count, options, expansion) = (unsigned(input)?, unsigned(input)?, unsigned(input)?);
    ensure(layer_count <= LAYERS_MAX as u64, UNSOUND)?;
    let layers = (0..layer_count).map(|_| layer(input)).collect::<Result<_, _>>()?;
    expect(input, module_field::END)?;
    Bloom::assemble(options, expansion, layers).ok_or(ErrorKind::Damaged(UNSOUND))
}

/// Steps over one field, and says whether another follows.
pub fn skip_field(input: &mut Input) -> Result<bool, ErrorKind> {
    match input.length()? {
        module_field::END => Ok(false),
        module_field::UNSIGNED => input.length().map(|_| true),
        module_field::DOUBLE => input.take(8).map(|_| true),
        module_field::STRING => input.stored().map(|_| true),
        _ => Err(ErrorKind::Damaged(UNSOUND)),
    }
}

fn layer(input: &mut Input) -> Result<Layer, ErrorKind> {
    let shape = Shape {
        capacity: unsigned(input)?,
        error_rate: double(input)?,
        hash_count: unsigned(input)?.try_into().unwrap_or(0),
        bits_per_item: double(input)?,
        bit_count: unsigned(input)?,
    };
    ensure(unsigned(input)? == 0, UNSOUND)?;
    expect(input, module_field::STRING)?;
    let bytes = input.short_stored()?.to_rope()?;
    ensure(bytes.len() == shape.byte_len(), UNSOUND)?;
    Ok(Layer { shape, bytes, len: unsigned(input)? })
}

fn unsigned(input: &mut Input) -> Result<u64, ErrorKind> {
    expect(input, module_field::UNSIGNED)?;
    input.length()
}

fn double(input: &mut Input) -> Result<f64, ErrorKind> {
    expect(input, module_field::DOUBLE)?;
    input.array().map(f64::from_le_bytes)
}

fn expect(input: &mut Input, field: u64) -> Result<(), ErrorKind> {
    ensure(input.length()? == field, UNSOUND)
}
