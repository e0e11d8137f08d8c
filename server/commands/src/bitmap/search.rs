//! Counting and finding bits within a range.

use std::ops::Range;

use rondo_derived::bits;
use rondo_model::error::BitmapError;
use rondo_store::Text;

use crate::prelude::*;
use crate::string::Span;

const BYTE_BITS: usize = 8;

pub fn bitcount(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let span = match args.len() {
        0 => Span::WHOLE,
        2 | 3 => Span { first: args.integer()?, last: args.integer()? },
        _ => return Err(Error::Syntax),
    };
    let (unit_bits, budget) = (parse_unit(args)?, cx.budget());
    let text = cx.read_text(key)?.unwrap_or_default();
    let range = if span.is_backwards() { 0..0 } else { bit_range(span, unit_bits, text) };
    budget.spend(work::of_bytes(range.len() / BYTE_BITS))?;
    reply.integer(bits::count(text, range));
    Ok(())
}

pub fn bitpos(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let bit = match args.integer()? {
        bit @ 0..=1 => bit == 1,
        _ => return Err(BitmapError::SoughtBit.into()),
    };
    if args.len() > 3 {
        return Err(Error::Syntax);
    }
    let first = if args.is_empty() { 0 } else { args.integer()? };
    // Redis reports a bad unit before a bad end, so this error is kept for later.
    let last = (!args.is_empty()).then(|| args.integer());
    let (unit_bits, last) = (parse_unit(args)?, last.transpose()?);
    let budget = cx.budget();
    let position = match cx.read_text(key)? {
        Some(text) => {
            let range = bit_range(Span { first, last: last.unwrap_or(-1) }, unit_bits, text);
            // With no end given, the string counts as padded with zeros.
            let padding = (!bit && last.is_none() && !range.is_empty()).then_some(range.end);
            find_bit(text, range, bit, budget)?.or(padding)
        }
        None => (!bit).then_some(0),
    };
    reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

/// Searches a stretch at a time, since the bit may come long before the end of a large range.
fn find_bit(
    text: Text,
    range: Range<usize>,
    bit: bool,
    mut budget: Budget,
) -> Result<Option<usize>> {
    const STRETCH_BITS: usize = 64 * 1024 * BYTE_BITS;
    let position = (range.clone().step_by(STRETCH_BITS))
        .map(|start| start..range.end.min(start + STRETCH_BITS))
        .take_while(|stretch| budget.allows(work::of_bytes(stretch.len() / BYTE_BITS)))
        .find_map(|stretch| bits::position(text, stretch, bit));
    budget.check().map(|()| position)
}

/// How many bits each index of a range stands for.
fn parse_unit(args: &mut Args) -> Result<usize> {
    let unit_bits = args.choice(&[("BYTE", BYTE_BITS), ("BIT", 1)]);
    args.finish()?;
    Ok(unit_bits.unwrap_or(BYTE_BITS))
}

fn bit_range(span: Span, unit_bits: usize, text: Text) -> Range<usize> {
    let units = span.within(text.len() * BYTE_BITS / unit_bits);
    units.start * unit_bits..units.end * unit_bits
}
