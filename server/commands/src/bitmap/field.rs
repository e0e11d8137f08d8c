//! `BITFIELD`, which reads and writes integers of any width at any bit offset of a string.

use std::ops::RangeInclusive;

use rondo_derived::bits;
use rondo_model::error::BitmapError;
use rondo_resp::number::parse_i64;
use rondo_store::{Rope, Text};
use smallvec::SmallVec;

use super::{SETBIT, parse_offset};
use crate::prelude::*;

#[derive(Clone, Copy)]
struct BitField {
    offset: usize,
    width: u32,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subcommand {
    Get,
    Set,
    Add,
}

#[derive(Clone, Copy)]
struct BitFieldOp {
    subcommand: Subcommand,
    field: BitField,
    operand: i64,
    overflow: Overflow,
}

pub fn bitfield(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, operations) = (args.key(), parse_operations(cx, args)?);
    reply.array(operations.len());
    let writes = operations.iter().filter(|operation| operation.subcommand != Subcommand::Get);
    let Some(least_len) = writes.map(|operation| operation.field.end_byte()).max() else {
        let text = cx.read_text(key)?.unwrap_or_default();
        operations.iter().for_each(|operation| reply.integer(operation.field.read(text)));
        return Ok(());
    };
    if args.command().flags.contains(Flags::READONLY) {
        return Err(BitmapError::ReadOnly.into());
    }
    // The string grows even for a write that then fails.
    let mut rope = cx.write_or_create::<Rope>(key)?;
    let has_grown = rope.len() < least_len;
    rope.grow_to(least_len);
    let outcomes = operations.into_iter().filter_map(|operation| operation.run(&mut rope, reply));
    let change_count = outcomes.filter(|has_changed| has_grown || *has_changed).count();
    if has_grown || change_count > 0 {
        rope.changed_by(SETBIT, change_count);
    }
    Ok(())
}

fn parse_operations(cx: &Keys, args: &mut Args) -> Result<SmallVec<[BitFieldOp; 8]>> {
    const SUBCOMMANDS: &[(&str, Subcommand)] =
        &[("GET", Subcommand::Get), ("SET", Subcommand::Set), ("INCRBY", Subcommand::Add)];
    const OVERFLOWS: &[(&str, Overflow)] =
        &[("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)];
    let (mut operations, mut overflow) = (SmallVec::new(), Overflow::Wrap);
    while !args.is_empty() {
        if args.len() > 1 && args.flag("OVERFLOW") {
            overflow = args.choice(OVERFLOWS).ok_or(BitmapError::OverflowType)?;
            continue;
        }
        let subcommand = args.choice(SUBCOMMANDS).ok_or(Error::Syntax)?;
        let has_operand = subcommand != Subcommand::Get;
        if args.len() < 2 + usize::from(has_operand) {
            return Err(Error::Syntax);
        }
        let field = BitField::parse(cx, args)?;
        let operand = if has_operand { args.integer()? } else { 0 };
        operations.push(BitFieldOp { subcommand, field, operand, overflow });
    }
    Ok(operations)
}

impl BitFieldOp {
    /// Runs it and writes its reply. Only a write that succeeds returns whether it changed the
    /// string.
    fn run(self, rope: &mut Rope, reply: &mut Reply) -> Option<bool> {
        let old = self.field.read(rope.text());
        let Some(new) = self.outcome(old) else {
            reply.null();
            return None;
        };
        reply.integer(if self.subcommand == Subcommand::Add { new } else { old });
        if new != old {
            bits::write(rope, self.field.offset, self.field.width, new as u64);
        }
        (self.subcommand != Subcommand::Get).then_some(new != old)
    }

    /// The field's new value, unless that overflows under `FAIL`.
    fn outcome(self, old: i64) -> Option<i64> {
        let (least, most) = self.field.values().into_inner();
        let exact = match self.subcommand {
            Subcommand::Get => old.into(),
            Subcommand::Add => i128::from(old) + i128::from(self.operand),
            Subcommand::Set if self.is_read_as_unsigned() => (self.operand as u64).into(),
            Subcommand::Set => self.operand.into(),
        };
        let saturated = exact.clamp(least.into(), most.into());
        match self.overflow {
            Overflow::Wrap => Some(self.field.value_of(exact as u64)),
            Overflow::Saturate => Some(saturated as i64),
            Overflow::Fail => (saturated == exact).then_some(exact as i64),
        }
    }

    /// Whether Redis treats a negative operand as a huge unsigned one. It does so for an unsigned
    /// field, and when the operand's distance from the field's maximum overflows. Rondo does the
    /// same, since a Redis replica must get the same result.
    fn is_read_as_unsigned(self) -> bool {
        let is_far = self.field.values().end().checked_sub(self.operand).is_none();
        !self.field.is_signed || is_far && self.field.width < i64::BITS
    }
}

impl BitField {
    /// Reads a type such as `i16` or `u8`, and an offset in bits, or in fields after a `#`.
    fn parse(cx: &Keys, args: &mut Args) -> Result<BitField> {
        let (is_signed, width) = match args.bytes() {
            [sign @ (b'i' | b'u'), digits @ ..] => (*sign == b'i', parse_i64(digits)),
            _ => (false, None),
        };
        let widths = 1..=if is_signed { 64 } else { 63 };
        let width = width.filter(|width| widths.contains(width)).ok_or(BitmapError::FieldType)?;
        let width = width as u32;
        let offset = match args.bytes() {
            [b'#', digits @ ..] => parse_offset(cx, digits, width)?,
            digits => parse_offset(cx, digits, 1)?,
        };
        Ok(BitField { offset, width, is_signed })
    }

    fn end_byte(self) -> usize {
        (self.offset + self.width as usize).div_ceil(8)
    }

    fn values(self) -> RangeInclusive<i64> {
        let spare_bits = i64::BITS - self.width;
        if self.is_signed {
            i64::MIN >> spare_bits..=i64::MAX >> spare_bits
        } else {
            0..=(u64::MAX >> spare_bits) as i64
        }
    }

    fn read(self, text: Text) -> i64 {
        self.value_of(bits::read(text, self.offset, self.width))
    }

    /// What the low bits of `word` mean in this field.
    fn value_of(self, word: u64) -> i64 {
        let spare_bits = i64::BITS - self.width;
        let at_top = word << spare_bits;
        if self.is_signed { at_top as i64 >> spare_bits } else { (at_top >> spare_bits) as i64 }
    }
}
