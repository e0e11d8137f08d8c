//! `bit`: operations on 32-bit integers, with the interface of LuaBitOp.

use crate::binding::{Lua, Native};
use crate::error::LuaError;
use crate::session::Session;

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("tobit", |lua, _| unary(lua, |value| value)),
    ("bnot", |lua, _| unary(lua, |value| !value)),
    ("bswap", |lua, _| unary(lua, u32::swap_bytes)),
    ("band", |lua, _| fold(lua, |left, right| left & right)),
    ("bor", |lua, _| fold(lua, |left, right| left | right)),
    ("bxor", |lua, _| fold(lua, |left, right| left ^ right)),
    ("lshift", |lua, _| shift(lua, u32::wrapping_shl)),
    ("rshift", |lua, _| shift(lua, u32::wrapping_shr)),
    ("arshift", |lua, _| shift(lua, |value, count| (value as i32).wrapping_shr(count) as u32)),
    ("rol", |lua, _| shift(lua, u32::rotate_left)),
    ("ror", |lua, _| shift(lua, u32::rotate_right)),
    ("tohex", to_hex),
];

/// Adding 2^52 + 2^51 rounds a number and leaves it, modulo 2^32, in the low bits.
fn bits(lua: &Lua, position: i32) -> Result<u32, LuaError> {
    Ok((lua.number_argument(position)? + 6_755_399_441_055_744.0).to_bits() as u32)
}

fn give(lua: &mut Lua, value: u32) -> Result<i32, LuaError> {
    lua.push_number((value as i32).into());
    Ok(1)
}

fn unary(lua: &mut Lua, operation: fn(u32) -> u32) -> Result<i32, LuaError> {
    give(lua, operation(bits(lua, 1)?))
}

fn shift(lua: &mut Lua, operation: fn(u32, u32) -> u32) -> Result<i32, LuaError> {
    give(lua, operation(bits(lua, 1)?, bits(lua, 2)?))
}

fn fold(lua: &mut Lua, operation: fn(u32, u32) -> u32) -> Result<i32, LuaError> {
    let mut value = bits(lua, 1)?;
    for position in 2..=lua.argument_count() {
        value = operation(value, bits(lua, position)?);
    }
    give(lua, value)
}

/// A negative width asks for capitals.
fn to_hex(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    let value = bits(lua, 1)?;
    let width = if lua.argument_count() < 2 { 8 } else { bits(lua, 2)? as i32 };
    let digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    lua.push_text(&digits.as_bytes()[8 - width.unsigned_abs().min(8) as usize..]);
    Ok(1)
}
