//! `cjson.encode`.

use super::{ARRAY_MARK, OFF, ON, Setting, expect_one_argument, max_depth};
use crate::binding::{Lua, Value, write_number};
use crate::error::LuaError;
use crate::libraries::array_shape;
use crate::session::{Session, VALUE_STEPS};

pub fn encode(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    expect_one_argument(lua)?;
    let mut encoder = Encoder {
        session,
        output: Vec::with_capacity(128),
        max_depth: max_depth(lua, Setting::EncodeMaxDepth),
        precision: Setting::Precision.get(lua) as u8,
    };
    lua.push_copy(1);
    encoder.value(lua, 0)?;
    lua.push_text(&encoder.output);
    Ok(1)
}

struct Encoder<'a, 'host> {
    session: &'a mut Session<'host>,
    output: Vec<u8>,
    max_depth: usize,
    precision: u8,
}

impl Encoder<'_, '_> {
    /// Writes and pops the value on top of the stack.
    fn value(&mut self, lua: &mut Lua, depth: usize) -> Result<(), LuaError> {
        self.session.spend(lua, VALUE_STEPS)?;
        match lua.get(-1) {
            Value::Text(text) => self.string(lua, text)?,
            Value::Number(number) => self.number(lua, number)?,
            Value::Boolean(true) => self.output.extend(b"true"),
            Value::Boolean(false) => self.output.extend(b"false"),
            Value::Nil | Value::Null => self.output.extend(b"null"),
            Value::Table => self.table(lua, depth + 1)?,
            other => return Err(cannot_serialise(other, "type not supported")),
        }
        lua.pop(1);
        lua.check_buffer(self.output.len())
    }

    fn string(&mut self, lua: &Lua, text: &[u8]) -> Result<(), LuaError> {
        const PIECE_BYTES: usize = 16 * 1024;
        self.output.push(b'"');
        for piece in text.chunks(PIECE_BYTES) {
            lua.check_buffer(self.output.len())?;
            if piece.len() == PIECE_BYTES {
                self.session.poll(lua)?;
            }
            self.escape(piece);
        }
        self.output.push(b'"');
        Ok(())
    }

    fn escape(&mut self, text: &[u8]) {
        for byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.output.extend([b'\\', *byte]),
                b'\x08' => self.output.extend(b"\\b"),
                b'\t' => self.output.extend(b"\\t"),
                b'\n' => self.output.extend(b"\\n"),
                b'\x0c' => self.output.extend(b"\\f"),
                b'\r' => self.output.extend(b"\\r"),
                0..0x20 | 0x7f => self.output.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.output.push(*byte),
            }
        }
    }

    fn number(&mut self, lua: &mut Lua, number: f64) -> Result<(), LuaError> {
        let whole = number as i64;
        if whole as f64 == number && (1..10i64.pow(self.precision.into())).contains(&whole) {
            self.output.extend(itoa::Buffer::new().format(whole).bytes());
            return Ok(());
        }
        match if number.is_finite() { ON } else { Setting::EncodeInvalidNumbers.get(lua) } {
            OFF => return Err(cannot_serialise(Value::Number(number), "must not be NaN or Inf")),
            ON if number.is_nan() => self.output.extend(b"nan"),
            ON => write_number(&mut self.output, number, self.precision),
            _ => self.output.extend(b"null"),
        }
        Ok(())
    }

    fn table(&mut self, lua: &mut Lua, depth: usize) -> Result<(), LuaError> {
        if depth > self.max_depth || !lua.reserve() {
            return Err(LuaError::Message(format!(
                "Cannot serialise, excessive nesting ({depth})"
            )));
        }
        let table = lua.top();
        let Some(len) = array_len(lua, table)? else { return self.object(lua, table, depth) };
        self.output.push(b'[');
        for position in 1..=len {
            self.output.extend((position > 1).then_some(b','));
            lua.push_item(table, position);
            self.value(lua, depth)?;
        }
        self.output.push(b']');
        Ok(())
    }

    fn object(&mut self, lua: &mut Lua, table: i32, depth: usize) -> Result<(), LuaError> {
        self.output.push(b'{');
        let mut separator = None;
        lua.push_nil();
        while lua.next(table) {
            self.output.extend(separator.replace(b','));
            match lua.get(-2) {
                Value::Text(key) => self.string(lua, key)?,
                Value::Number(key) => {
                    self.output.push(b'"');
                    self.number(lua, key)?;
                    self.output.push(b'"');
                }
                key => return Err(cannot_serialise(key, "table key must be a number or string")),
            }
            self.output.push(b':');
            self.value(lua, depth)?;
        }
        self.output.push(b'}');
        Ok(())
    }
}

/// The length of a table that encodes as an array.
fn array_len(lua: &mut Lua, table: i32) -> Result<Option<i32>, LuaError> {
    let is_marked = lua.push_metatable(table) && lua.push_field(-1, ARRAY_MARK).is_true();
    lua.truncate(table);
    if is_marked {
        return Ok(Some(lua.len(table) as i32));
    }
    let Some((highest, count @ 1..)) = array_shape(lua, table) else { return Ok(None) };
    let ratio = f64::from(Setting::SparseRatio.get(lua));
    let is_sparse = ratio > 0.0
        && highest > count as f64 * ratio
        && highest > f64::from(Setting::SparseSafe.get(lua));
    if !is_sparse {
        Ok(Some(highest as i32))
    } else if Setting::SparseConvert.get(lua) == ON {
        Ok(None)
    } else {
        Err(cannot_serialise(Value::Table, "excessively sparse array"))
    }
}

fn cannot_serialise(value: Value, reason: &str) -> LuaError {
    LuaError::Message(format!("Cannot serialise {}: {reason}", value.type_name()))
}
