//! The libraries that Redis adds to Lua.

mod bit;
mod collector;
mod json;
mod math;
mod msgpack;
pub mod redis;
pub mod register;
mod structs;

pub use collector::collect_garbage;
pub use math::Random;

use crate::binding::{Lua, Native, Reference, Value, thread_cpu_seconds};

/// How deep a value may be in a reply, JSON or MessagePack. Each level takes native stack.
pub const MAX_NESTING: usize = 1000;

/// Adds the libraries to the globals, and returns the settings of `cjson`.
pub fn open(lua: &mut Lua) -> Reference {
    set_functions(lua, Lua::GLOBALS, collector::FUNCTIONS);
    lua.push_field(Lua::GLOBALS, "math");
    set_functions(lua, -2, math::FUNCTIONS);
    lua.pop(1);

    let os: &[(&str, Native)] = &[("clock", |lua, _| {
        lua.push_number(thread_cpu_seconds());
        Ok(1)
    })];
    for (name, functions) in [("os", os), ("bit", bit::FUNCTIONS), ("struct", structs::FUNCTIONS)] {
        push_library(lua, functions);
        lua.set_field(Lua::GLOBALS, name);
    }
    msgpack::push_module(lua);
    lua.set_field(Lua::GLOBALS, "cmsgpack");
    json::push_module(lua);
    lua.set_field(Lua::GLOBALS, "cjson");
    lua.keep()
}

/// Undoes what a script may have set.
pub fn restore_settings(lua: &mut Lua, json_settings: Option<&Reference>) {
    if let Some(json_settings) = json_settings {
        lua.push_reference(json_settings);
        json::restore_defaults(lua);
        lua.pop(1);
    }
    collector::restore_defaults(lua);
}

pub fn count_pairs(lua: &mut Lua, table: i32) -> usize {
    let mut count = 0;
    lua.push_nil();
    while lua.next(table) {
        count += 1;
        lua.pop(1);
    }
    count
}

/// The highest key and the number of keys, if all keys of a table are positive integers.
fn array_shape(lua: &mut Lua, table: i32) -> Option<(f64, usize)> {
    let (mut highest, mut count) = (0.0f64, 0);
    lua.push_nil();
    while lua.next(table) {
        match lua.get(-2) {
            Value::Number(key) if key >= 1.0 && key.fract() == 0.0 => highest = highest.max(key),
            _ => {
                lua.pop(2);
                return None;
            }
        }
        count += 1;
        lua.pop(1);
    }
    Some((highest, count))
}

fn push_library(lua: &mut Lua, functions: &[(&str, Native)]) {
    lua.push_table(0, 0);
    set_functions(lua, -2, functions);
}

/// `table` is its index while one function lies on top.
fn set_functions(lua: &mut Lua, table: i32, functions: &[(&str, Native)]) {
    for (name, function) in functions {
        lua.push_function(*function);
        lua.set_field(table, name);
    }
}

/// Sets string fields of the table on top of the stack.
fn set_texts(lua: &mut Lua, fields: &[(&str, &str)]) {
    for (name, text) in fields {
        lua.push_text(text.as_bytes());
        lua.set_field(-2, name);
    }
}
