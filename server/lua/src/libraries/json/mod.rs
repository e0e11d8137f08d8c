//! `cjson`, with the interface and the messages of Lua CJSON 2.1 as Redis ships it.
//!
//! The functions of one module share a table of settings, in which nil means the default.

mod decode;
mod encode;

use super::{MAX_NESTING, set_texts};
use crate::binding::{Lua, Native, Value};
use crate::error::LuaError;
use crate::session::Session;

/// The field of a metatable that makes an empty table encode as an array.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
enum Setting {
    SparseConvert = 1,
    SparseRatio,
    SparseSafe,
    EncodeMaxDepth,
    DecodeMaxDepth,
    Precision,
    KeepBuffer,
    EncodeInvalidNumbers,
    DecodeInvalidNumbers,
    MarkArrays,
}
use Setting::*;

enum Domain {
    /// The place of a name, which can also be given as a boolean.
    Choice(&'static [&'static str]),
    Range(i32, i32),
}

const OFF: i32 = 0;
const ON: i32 = 1;

impl Setting {
    fn definition(self) -> (i32, Domain) {
        const SWITCH: Domain = Domain::Choice(&["off", "on"]);
        match self {
            SparseConvert | MarkArrays => (OFF, SWITCH),
            KeepBuffer | DecodeInvalidNumbers => (ON, SWITCH),
            EncodeInvalidNumbers => (OFF, Domain::Choice(&["off", "on", "null"])),
            SparseRatio => (2, Domain::Range(0, i32::MAX)),
            SparseSafe => (10, Domain::Range(0, i32::MAX)),
            EncodeMaxDepth | DecodeMaxDepth => (MAX_NESTING as i32, Domain::Range(1, i32::MAX)),
            Precision => (14, Domain::Range(1, 14)),
        }
    }

    fn get(self, lua: &mut Lua) -> i32 {
        lua.push_item(Lua::BOUND, self as i32);
        let value = match lua.get(-1) {
            Value::Number(value) => value as i32,
            _ => self.definition().0,
        };
        lua.pop(1);
        value
    }

    fn read_argument(self, lua: &mut Lua, position: i32) -> Result<i32, LuaError> {
        match (self.definition().1, lua.argument(position)) {
            (Domain::Choice(_), Value::Boolean(value)) => Ok(value.into()),
            (Domain::Choice(names), _) => Ok(lua.option_argument(position, names)? as i32),
            (Domain::Range(low, high), _) => i32::try_from(lua.integer_argument(position)?)
                .ok()
                .filter(|value| (low..=high).contains(value))
                .ok_or_else(|| {
                    LuaError::argument(
                        position,
                        format!("expected integer between {low} and {high}"),
                    )
                }),
        }
    }
}

const FUNCTIONS: &[(&str, Native)] = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("encode_sparse_array", |lua, session| {
        configure(lua, session, &[SparseConvert, SparseRatio, SparseSafe])
    }),
    ("encode_max_depth", |lua, session| configure(lua, session, &[EncodeMaxDepth])),
    ("decode_max_depth", |lua, session| configure(lua, session, &[DecodeMaxDepth])),
    ("encode_number_precision", |lua, session| configure(lua, session, &[Precision])),
    ("encode_keep_buffer", |lua, session| configure(lua, session, &[KeepBuffer])),
    ("encode_invalid_numbers", |lua, session| configure(lua, session, &[EncodeInvalidNumbers])),
    ("decode_invalid_numbers", |lua, session| configure(lua, session, &[DecodeInvalidNumbers])),
    ("decode_array_with_array_mt", |lua, session| configure(lua, session, &[MarkArrays])),
    ("new", |lua, _| {
        push_module(lua);
        Ok(1)
    }),
];

/// Pushes a table of settings, and then the module that uses it.
pub fn push_module(lua: &mut Lua) {
    lua.push_table(0, 0);
    lua.push_table(0, 0);
    for (name, function) in FUNCTIONS {
        lua.push_copy(-2);
        lua.push_closure(*function);
        lua.set_field(-2, name);
    }
    lua.push_null();
    lua.set_field(-2, "null");
    set_texts(lua, &[("_NAME", "cjson"), ("_VERSION", "2.1.0")]);
}

/// Empties the table of settings on top of the stack.
pub fn restore_defaults(lua: &mut Lua) {
    for position in SparseConvert as i32..=MarkArrays as i32 {
        lua.push_nil();
        lua.set_item(-2, position);
    }
}

/// Sets those of `settings` that have an argument, and returns the values of all.
fn configure(lua: &mut Lua, session: &mut Session, settings: &[Setting]) -> Result<i32, LuaError> {
    let count = settings.len() as i32;
    if lua.argument_count() > count {
        return Err(LuaError::argument(count + 1, "found too many arguments"));
    }
    for (position, setting) in (1..).zip(settings) {
        if lua.has_argument(position) {
            let value = setting.read_argument(lua, position)?;
            lua.push_number(value.into());
            lua.set_item(Lua::BOUND, *setting as i32);
            session.changed_settings = true;
        }
        match (setting.definition().1, setting.get(lua)) {
            (Domain::Choice(_), value @ (OFF | ON)) => lua.push_boolean(value == ON),
            (Domain::Choice(names), value) => lua.push_text(names[value as usize].as_bytes()),
            (Domain::Range(..), value) => lua.push_number(value.into()),
        }
    }
    Ok(count)
}

fn expect_one_argument(lua: &Lua) -> Result<(), LuaError> {
    if lua.argument_count() == 1 {
        Ok(())
    } else {
        Err(LuaError::argument(1, "expected 1 argument"))
    }
}

fn max_depth(lua: &mut Lua, setting: Setting) -> usize {
    MAX_NESTING.min(setting.get(lua) as usize)
}
