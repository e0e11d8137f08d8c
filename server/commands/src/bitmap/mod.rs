//! The bitmap commands, which treat a string as an array of bits.

mod field;
mod search;

use rondo_derived::bits::{self, Operator};
use rondo_model::error::BitmapError;
use rondo_resp::number::parse_i64;
use rondo_shard::keys::FreeReason;
use rondo_store::Rope;

use super::string::SET;
use crate::common::rows::*;
use crate::prelude::*;

const SETBIT: Event = Event::new(EventClasses::STRING, "setbit");

const OPERATORS: &[(&str, Operator)] = &[
    ("AND", Operator::And),
    ("OR", Operator::Or),
    ("XOR", Operator::Xor),
    ("NOT", Operator::Not),
    ("DIFF", Operator::Diff),
    ("DIFF1", Operator::Diff1),
    ("ANDOR", Operator::AndOr),
    ("ONE", Operator::One),
];

pub fn family() -> Family {
    let row =
        |name, arity, handler| Row::new(name, arity, handler).flags(Flags::WRITE | Flags::DENYOOM);
    let commands = vec![
        reader("getbit", 3, getbit)
            .about("2.2.0", "key offset:int", "Reads one bit.")
            .flags(Flags::FAST),
        row("setbit", 4, setbit)
            .about("2.2.0", "key offset:int value:int", "Sets or clears one bit.")
            .keys(KeySpec::at(1, READ_AND_UPDATE))
            .cost(Cost::Bounded),
        reader("bitcount", -2, search::bitcount)
            .about("2.6.0", "key [start:int end:int [BYTE|BIT]]", "Counts the bits that are set.")
            .cost(Cost::LargeRead),
        reader("bitpos", -3, search::bitpos)
            .about(
                "2.8.7",
                "key bit:int [start:int [end:int [BYTE|BIT]]]",
                "Finds the first bit that is set, or clear.",
            )
            .cost(Cost::LargeRead),
        row("bitop", -4, bitop)
            .about(
                "2.6.0",
                "(AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) destkey:key key...",
                "Combines strings bit by bit, and stores the result.",
            )
            .keys(KeySpec::at(2, OVERWRITE))
            .keys(KeySpec::from(3, READ))
            .cost(Cost::LargeWrite),
        row("bitfield", -2, field::bitfield)
            .about(
                "3.2.0",
                "key [GET encoding offset:int|OVERFLOW (WRAP|SAT|FAIL)\
                 |SET encoding offset:int value:int|INCRBY encoding offset:int increment:int]...",
                "Reads and changes integers of any width within a string.",
            )
            .keys(KeySpec::at(1, READ_AND_UPDATE | KeyFlags::VARIABLE_FLAGS))
            .key_use(bitfield_key_use)
            .cost(Cost::Bounded),
        reader("bitfield_ro", -2, field::bitfield)
            .about(
                "6.0.0",
                "key [GET encoding offset:int]...",
                "Reads integers of any width within a string.",
            )
            .flags(Flags::FAST),
    ];
    Family { group: "bitmap", categories: Categories::BITMAP, commands }
}

/// Reads an offset that counts in steps of `step_bits`, and lies within the longest string.
fn parse_offset(cx: &Keys, digits: &[u8], step_bits: u32) -> Result<usize> {
    let (offset, has_wrapped) =
        parse_i64(digits).ok_or(BitmapError::Offset)?.overflowing_mul(step_bits.into());
    // A Redis master lets the multiplication wrap around and propagates the offset as it was given,
    // so a replay has to accept that.
    let offset = usize::try_from(offset).ok().filter(|_| !has_wrapped || cx.is_replayed());
    Ok(offset.filter(|offset| offset / 8 < cx.string_max_bytes()).ok_or(BitmapError::Offset)?)
}

fn getbit(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, offset) = (args.key(), parse_offset(cx, args.bytes(), 1)?);
    reply.integer(bits::read(cx.read_text(key)?.unwrap_or_default(), offset, 1));
    Ok(())
}

fn setbit(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, offset) = (args.key(), parse_offset(cx, args.bytes(), 1)?);
    let bit @ 0..=1 = args.integer_or(BitmapError::Bit)? else {
        return Err(BitmapError::Bit.into());
    };
    let mut rope = cx.write_or_create::<Rope>(key)?;
    let old = bits::read(rope.text(), offset, 1);
    if old != bit || offset / 8 >= rope.len() {
        bits::write(&mut rope, offset, 1, bit);
        rope.changed(SETBIT);
    }
    reply.integer(old);
    Ok(())
}

fn bitop(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let name = args.peek().unwrap_or_default();
    let operator = args.choice(OPERATORS).ok_or(Error::Syntax)?;
    let (destination, keys) = (args.key(), args.rest());
    match (operator, keys.len()) {
        (Operator::Not, 2..) => return Err(BitmapError::TooManySources.into()),
        (Operator::Diff | Operator::Diff1 | Operator::AndOr, 1) => {
            let name = String::from_utf8_lossy(name).to_uppercase();
            return Err(BitmapError::TooFewSources(name).into());
        }
        _ => {}
    }
    let result = cx.compute(|cx, budget| {
        let sources = cx.read_each_text(keys)?;
        let result_len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        budget.spend(work::of_bytes(result_len * sources.len()))?;
        Ok(bits::combine(operator, sources[0], &sources[1..]))
    })?;
    reply.integer(result.len());
    // Redis 7.0 lacks the other operators, so it is given their result.
    let is_new = !matches!(operator, Operator::And | Operator::Or | Operator::Xor | Operator::Not);
    if result.is_empty() {
        if cx.remove(destination, FreeReason::Replacement) && is_new {
            cx.effect(|effect| _ = effect.arg("DEL").arg(destination));
        }
    } else {
        if is_new {
            cx.effect(|effect| _ = effect.arg("SET").arg(destination).text((&result).into()));
        }
        cx.store_result(destination, result, SET);
    }
    Ok(())
}

/// Whether a request writes. Searching all its words is enough, since no valid encoding or offset
/// can be mistaken for `SET` or `INCRBY`.
fn bitfield_key_use(request: rondo_resp::Arguments) -> KeyFlags {
    let writes =
        |word: &[u8]| word.eq_ignore_ascii_case(b"set") || word.eq_ignore_ascii_case(b"incrby");
    KeyFlags::ACCESS | if request.skip(2).any(writes) { UPDATE } else { KeyFlags::RO }
}
