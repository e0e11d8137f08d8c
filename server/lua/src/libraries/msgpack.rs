//! `cmsgpack`: MessagePack without its binary and extension types, as in Redis.

use super::{MAX_NESTING, array_shape, count_pairs, push_library, set_texts};
use crate::binding::{Lua, Native, Value};
use crate::error::LuaError;
use crate::session::{Session, VALUE_STEPS};

/// A table deeper than this is packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
/// Each of these is followed by the markers of the wider forms, which double in size.
const UNSIGNED_8: u8 = 0xcc;
const SIGNED_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
/// These carry a small length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |lua, session| unpack(lua, session, 0, 0)),
    ("unpack_one", |lua, session| unpack(lua, session, 1, lua.integer_argument_or(2, 0)?)),
    ("unpack_limit", |lua, session| {
        unpack(lua, session, lua.integer_argument(2)?, lua.integer_argument_or(3, 0)?)
    }),
];

pub fn push_module(lua: &mut Lua) {
    push_library(lua, FUNCTIONS);
    set_texts(lua, &[("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")]);
}

fn pack(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    if lua.argument_count() == 0 {
        return Err(LuaError::argument(0, "MessagePack pack needs input."));
    }
    let mut packer = MsgpackWriter(Vec::with_capacity(128));
    for position in 1..=lua.argument_count() {
        lua.push_copy(position);
        packer.value(lua, session, 0)?;
    }
    lua.push_text(&packer.0);
    Ok(1)
}

struct MsgpackWriter(Vec<u8>);

impl MsgpackWriter {
    /// Writes and pops the value on top of the stack.
    fn value(
        &mut self,
        lua: &mut Lua,
        session: &mut Session,
        depth: usize,
    ) -> Result<(), LuaError> {
        session.spend(lua, VALUE_STEPS)?;
        match lua.get(-1) {
            Value::Text(text) => {
                lua.check_buffer(self.0.len() + text.len())?;
                self.header(text.len(), (SHORT_STRING, 32), (STRING_8, 1));
                self.0.extend_from_slice(text);
            }
            Value::Number(number) => self.number(number),
            Value::Boolean(value) => self.0.push(if value { TRUE } else { FALSE }),
            Value::Table if depth < MAX_PACKED_DEPTH => self.table(lua, session, depth + 1)?,
            _ => self.0.push(NIL),
        }
        lua.pop(1);
        lua.check_buffer(self.0.len())
    }

    fn table(
        &mut self,
        lua: &mut Lua,
        session: &mut Session,
        depth: usize,
    ) -> Result<(), LuaError> {
        reserve(lua, depth)?;
        let table = lua.top();
        match array_shape(lua, table) {
            Some((highest, len)) if highest == len as f64 => {
                self.header(len, (SHORT_ARRAY, 16), (ARRAY_16, 2));
                for position in 1..=len as i32 {
                    lua.push_item(table, position);
                    self.value(lua, session, depth)?;
                }
            }
            _ => {
                self.header(count_pairs(lua, table), (SHORT_MAP, 16), (MAP_16, 2));
                lua.push_nil();
                while lua.next(table) {
                    lua.push_copy(-2);
                    self.value(lua, session, depth)?;
                    self.value(lua, session, depth)?;
                }
            }
        }
        Ok(())
    }

    fn number(&mut self, number: f64) {
        let whole = number as i64;
        if whole as f64 == number && whole != i64::MAX {
            match whole {
                -32..128 => self.0.push(whole as u8),
                128.. => self.sized((UNSIGNED_8, 1), whole as u64, 64 - whole.leading_zeros()),
                _ => self.sized((SIGNED_8, 1), whole as u64, 65 - whole.leading_ones()),
            }
        } else if f64::from(number as f32) == number {
            self.sized((FLOAT_32, 4), (number as f32).to_bits().into(), 32);
        } else {
            self.sized((FLOAT_64, 8), number.to_bits(), 64);
        }
    }

    fn header(&mut self, len: usize, (short_marker, short_limit): (u8, usize), long: (u8, u32)) {
        if len < short_limit {
            self.0.push(short_marker | len as u8);
        } else {
            self.sized(long, len as u64, usize::BITS - len.leading_zeros());
        }
    }

    /// Writes `value` in the narrowest form that holds `bit_count` bits, starting from the given.
    fn sized(&mut self, (mut marker, mut width_bytes): (u8, u32), value: u64, bit_count: u32) {
        while width_bytes * 8 < bit_count {
            (marker, width_bytes) = (marker + 1, width_bytes * 2);
        }
        self.0.push(marker);
        self.0.extend(&value.to_be_bytes()[8 - width_bytes as usize..]);
    }
}

/// With no limit and no offset, returns all values. Otherwise returns the next offset, or -1 at
/// the end, and then up to `limit` values.
fn unpack(lua: &mut Lua, session: &mut Session, limit: i64, offset: i64) -> Result<i32, LuaError> {
    let whole = lua.text_argument(1)?;
    let len = whole.len();
    if offset < 0 || limit < 0 {
        return Err(LuaError::Message(format!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let mut input = whole.get(offset as usize..).ok_or_else(|| {
        LuaError::Message(format!("Start offset {offset} greater than input length {len}."))
    })?;
    let wants_all = limit == 0 && offset == 0;
    lua.push_table(0, 0);
    let values = lua.top();
    let mut count = 0;
    while !input.is_empty() && (wants_all || i64::from(count) < limit) {
        count += 1;
        push_value(lua, session, &mut input, 0)?;
        lua.set_item(values, count);
    }
    lua.push_number(if input.is_empty() { -1.0 } else { (len - input.len()) as f64 });
    for position in 1..=count {
        reserve(lua, 0)?;
        lua.push_item(values, position);
    }
    Ok(count + i32::from(!wants_all))
}

fn push_value(
    lua: &mut Lua,
    session: &mut Session,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), LuaError> {
    session.spend(lua, VALUE_STEPS)?;
    let marker = take_unsigned(input, 1)? as u8;
    let mut take_sized = |first: u8, width: usize| take_unsigned(input, width << (marker - first));
    match marker {
        SHORT_ARRAY..SHORT_STRING => {
            push_array(lua, session, (marker - SHORT_ARRAY).into(), input, depth)
        }
        ARRAY_16..MAP_16 => push_array(lua, session, take_sized(ARRAY_16, 2)?, input, depth),
        SHORT_MAP..SHORT_ARRAY => push_map(lua, session, (marker - SHORT_MAP).into(), input, depth),
        MAP_16..0xe0 => push_map(lua, session, take_sized(MAP_16, 2)?, input, depth),
        _ => push_scalar(lua, marker, input),
    }
}

fn push_scalar(lua: &mut Lua, marker: u8, input: &mut &[u8]) -> Result<(), LuaError> {
    let mut take_sized = |first: u8, width: usize| take_unsigned(input, width << (marker - first));
    match marker {
        0..SHORT_MAP | 0xe0.. => lua.push_number((marker as i8).into()),
        NIL => lua.push_nil(),
        FALSE | TRUE => lua.push_boolean(marker == TRUE),
        FLOAT_32 => lua.push_number(f32::from_bits(take_unsigned(input, 4)? as u32).into()),
        FLOAT_64 => lua.push_number(f64::from_bits(take_unsigned(input, 8)?)),
        UNSIGNED_8..SIGNED_8 => lua.push_number(take_sized(UNSIGNED_8, 1)? as f64),
        SIGNED_8..=0xd3 => {
            let unused_bits = 64 - (8 << (marker - SIGNED_8));
            let value = (take_sized(SIGNED_8, 1)? << unused_bits) as i64 >> unused_bits;
            lua.push_number(value as f64);
        }
        SHORT_STRING..NIL => lua.push_text(take(input, (marker - SHORT_STRING).into())?),
        STRING_8..ARRAY_16 => {
            let len = take_sized(STRING_8, 1)?;
            lua.push_text(take(input, len as usize)?);
        }
        _ => return Err(LuaError::message("Bad data format in input.")),
    }
    lua.check_memory(0)
}

fn push_array(
    lua: &mut Lua,
    session: &mut Session,
    len: u64,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), LuaError> {
    reserve(lua, depth)?;
    lua.push_table(0, 0);
    for position in (1..i32::MAX).take(len as usize) {
        push_value(lua, session, input, depth + 1)?;
        lua.set_item(-2, position);
    }
    Ok(())
}

fn push_map(
    lua: &mut Lua,
    session: &mut Session,
    len: u64,
    input: &mut &[u8],
    depth: usize,
) -> Result<(), LuaError> {
    reserve(lua, depth)?;
    lua.push_table(0, 0);
    for _ in 0..len {
        push_value(lua, session, input, depth + 1)?;
        push_value(lua, session, input, depth + 1)?;
        lua.set_pair(-3)?;
    }
    Ok(())
}

fn reserve(lua: &mut Lua, depth: usize) -> Result<(), LuaError> {
    if depth < MAX_NESTING && lua.reserve() {
        return lua.check_memory(0);
    }
    Err(LuaError::message("stack overflow (too many MessagePack values at once)"))
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], LuaError> {
    input.split_off(..len).ok_or_else(|| LuaError::message("Missing bytes in input."))
}

fn take_unsigned(input: &mut &[u8], width_bytes: usize) -> Result<u64, LuaError> {
    Ok(take(input, width_bytes)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
}
