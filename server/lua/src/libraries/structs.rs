//! `struct`: packs values as C lays them out, with the formats of Roberto Ierusalimschy's library.

use crate::binding::{Lua, Native, Value};
use crate::error::LuaError;
use crate::session::{Session, VALUE_STEPS};

pub const FUNCTIONS: &[(&str, Native)] = &[("pack", pack), ("unpack", unpack), ("size", size)];

const MAX_INTEGER_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum FieldKind {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// A string of the field's size. Size 0 means all of it, or the number unpacked just before.
    Characters,
    ZeroEnded,
}

struct Field {
    kind: FieldKind,
    size: usize,
    /// The bytes skipped before it, for alignment.
    gap: usize,
}

struct StructFormat<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> StructFormat<'a> {
    fn new(lua: &mut Lua<'a>) -> Result<Self, LuaError> {
        let is_big_endian = cfg!(target_endian = "big");
        Ok(StructFormat { rest: lua.text_argument(1)?, is_big_endian, alignment: 1 })
    }

    /// The next field, given that the previous one ended at `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<Field>, LuaError> {
        while let Some(option) = self.rest.split_off_first() {
            let integer =
                if option.is_ascii_lowercase() { FieldKind::Signed } else { FieldKind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (FieldKind::Float, 4),
                b'd' => (FieldKind::Double, 8),
                b'x' => (FieldKind::Padding, 1),
                b'c' => (FieldKind::Characters, self.number(1)?),
                b's' => (FieldKind::ZeroEnded, 0),
                _ => {
                    self.control(*option)?;
                    continue;
                }
            };
            let is_aligned = size > 0 && kind != FieldKind::Characters;
            let mask = if is_aligned { size.min(self.alignment) - 1 } else { 0 };
            return Ok(Some(Field { kind, size, gap: (mask + 1 - (offset & mask)) & mask }));
        }
        Ok(None)
    }

    fn control(&mut self, option: u8) -> Result<(), LuaError> {
        match option {
            b' ' => {}
            b'>' | b'<' => self.is_big_endian = option == b'>',
            b'!' => match self.number(align_of::<f64>())? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => {
                    return Err(LuaError::Message(format!(
                        "alignment {other} is not a power of 2"
                    )));
                }
            },
            _ => {
                let option = char::from(option);
                return Err(LuaError::argument(1, format!("invalid format option '{option}'")));
            }
        }
        Ok(())
    }

    fn integer_size(&mut self) -> Result<usize, LuaError> {
        match self.number(4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(LuaError::Message(format!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    fn number(&mut self, default: usize) -> Result<usize, LuaError> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(len);
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number
            .map(|number| number as usize)
            .ok_or_else(|| LuaError::message("integral size overflow"))
    }

    /// Writes the low `size` bytes of `bits`.
    fn write(&self, output: &mut Vec<u8>, bits: u64, size: usize) {
        let start = output.len();
        output.extend(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(size));
        if self.is_big_endian {
            output[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, shift_in)
        } else {
            bytes.iter().rfold(0, shift_in)
        }
    }
}

fn pack(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let mut format = StructFormat::new(lua)?;
    let mut output = Vec::new();
    let mut position = 1;
    while let Some(Field { kind, size, gap }) = format.next(output.len())? {
        session.spend(lua, VALUE_STEPS)?;
        output.resize(output.len() + gap, 0);
        position += i32::from(kind != FieldKind::Padding);
        match kind {
            FieldKind::Padding => output.push(0),
            FieldKind::Characters | FieldKind::ZeroEnded => {
                let text = lua.text_argument(position)?;
                let text = if size == 0 { Some(text) } else { text.get(..size) };
                let text =
                    text.ok_or_else(|| LuaError::argument(position + 1, "string too short"))?;
                output.extend(text);
                output.extend((kind == FieldKind::ZeroEnded).then_some(0));
            }
            _ if lua.argument(position) == Value::Missing => {
                return Err(LuaError::argument(position, "number expected, got nil"));
            }
            _ => format.write(&mut output, to_bits(kind, lua.number_argument(position)?), size),
        }
        lua.check_buffer(output.len())?;
    }
    lua.push_text(&output);
    Ok(1)
}

fn to_bits(kind: FieldKind, number: f64) -> u64 {
    match kind {
        FieldKind::Float => (number as f32).to_bits().into(),
        FieldKind::Double => number.to_bits(),
        _ if number < 0.0 => number as i64 as u64,
        _ => number as u64,
    }
}

fn from_bits(kind: FieldKind, bits: u64, size: usize) -> f64 {
    let unused_bits = 8 * (8 - size.clamp(1, 8));
    match kind {
        FieldKind::Float => f32::from_bits(bits as u32).into(),
        FieldKind::Double => f64::from_bits(bits),
        FieldKind::Signed => ((bits << unused_bits) as i64 >> unused_bits) as f64,
        _ => bits as f64,
    }
}

/// Returns the values, and then the position after them.
fn unpack(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let mut format = StructFormat::new(lua)?;
    let data = lua.text_argument(2)?;
    let mut offset = match lua.integer_argument_or(3, 1)? {
        position @ 1.. => position as usize - 1,
        _ => return Err(LuaError::argument(3, "offset must be 1 or greater")),
    };
    let too_short = || LuaError::argument(2, "data string too short");
    while let Some(Field { kind, mut size, gap }) = format.next(offset)? {
        session.spend(lua, VALUE_STEPS)?;
        offset += gap;
        let rest = data.get(offset..).ok_or_else(too_short)?;
        if kind == FieldKind::ZeroEnded {
            let end = rest.iter().position(|byte| *byte == 0);
            size = end.ok_or_else(|| LuaError::message("unfinished string in data"))?;
        } else if kind == FieldKind::Characters && size == 0 {
            size = pop_size(lua)?;
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        if !lua.reserve() {
            return Err(LuaError::message("stack overflow (too many results)"));
        }
        match kind {
            FieldKind::Padding => {}
            FieldKind::Characters | FieldKind::ZeroEnded => lua.push_text(bytes),
            _ => lua.push_number(from_bits(kind, format.read(bytes), size)),
        }
        offset += size + usize::from(kind == FieldKind::ZeroEnded);
    }
    lua.push_number(offset as f64 + 1.0);
    Ok(lua.top() - lua.argument_count())
}

fn pop_size(lua: &mut Lua) -> Result<usize, LuaError> {
    let has_results = lua.top() > lua.argument_count();
    let size = match lua.get(-1) {
        Value::Number(size) => Some(size),
        Value::Text(text) => rondo_resp::number::parse_f64(text),
        _ => None,
    };
    let size = size.filter(|_| has_results);
    let size = size.ok_or_else(|| LuaError::message("format 'c0' needs a previous size"))?;
    lua.pop(1);
    Ok(if size < 0.0 { usize::MAX } else { size as usize })
}

fn size(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let mut format = StructFormat::new(lua)?;
    let mut total = 0;
    while let Some(field) = format.next(total)? {
        session.spend(lua, VALUE_STEPS)?;
        match (field.kind, field.size) {
            (FieldKind::ZeroEnded, _) => {
                return Err(LuaError::argument(1, "option 's' has no fixed size"));
            }
            (FieldKind::Characters, 0) => {
                return Err(LuaError::argument(1, "option 'c0' has no fixed size"));
            }
            _ => total += field.gap + field.size,
        }
    }
    lua.push_number(total as f64);
    Ok(1)
}
