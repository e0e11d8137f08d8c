//! The globals that scripts see. Every table that one script can reach from another is frozen.

use crate::binding::{Lua, Reference, State, Value};
use crate::error::{LuaError, lossy};
use crate::libraries::register::REGISTRARS;
use crate::libraries::{self, redis};
use crate::session::Session;

/// Functions of the base library that reach files or change what other functions see.
const REMOVED: [&str; 6] = ["dofile", "loadfile", "print", "getfenv", "setfenv", "newproxy"];

pub const SCRIPT_ARRAYS: [&str; 2] = ["KEYS", "ARGV"];

/// A Lua state, and what a script can change in it.
pub struct Sandbox {
    pub state: State,
    json_settings: Reference,
    /// Only one library runs here, so the settings of `cjson` that it makes are its own to keep.
    pub is_private: bool,
}

impl Sandbox {
    fn new(push_redis_table: fn(&mut Lua)) -> Sandbox {
        let mut state = State::new();
        let lua = &mut state.lua();
        for name in REMOVED {
            lua.push_nil();
            lua.set_field(Lua::GLOBALS, name);
        }
        let json_settings = libraries::open(lua);
        push_redis_table(lua);
        lua.push_copy(-1);
        lua.set_field(Lua::GLOBALS, "redis");
        lua.set_field(Lua::GLOBALS, "server");
        freeze_fields(lua);
        lua.push_text(b"");
        lua.push_metatable(-1);
        lua.set_frozen(-1, true);
        state.clear_stack();
        Sandbox { state, json_settings, is_private: false }
    }

    /// Also gives the tables of [`SCRIPT_ARRAYS`], so that a run need not look them up by name.
    pub fn for_scripts() -> (Sandbox, [Reference; 2]) {
        let mut sandbox = Sandbox::new(redis::push_script_table);
        let lua = &mut sandbox.state.lua();
        let arrays = SCRIPT_ARRAYS.map(|name| {
            lua.push_table(0, 0);
            lua.push_copy(-1);
            lua.set_field(Lua::GLOBALS, name);
            lua.keep()
        });
        lua.push_copy(Lua::GLOBALS);
        protect(lua);
        sandbox.state.clear_stack();
        (sandbox, arrays)
    }

    /// A library's top level sees other globals than its functions do. So here the globals are
    /// empty, and their metatable leads to one or the other.
    pub fn for_libraries() -> (Sandbox, Views) {
        let mut sandbox = Sandbox::new(redis::push_function_table);
        let lua = &mut sandbox.state.lua();
        let running = move_globals(lua);

        lua.push_table(0, 0);
        let globals = lua.top();
        for (name, register) in REGISTRARS {
            redis::push_loading_table(lua, register);
            protect(lua);
            lua.set_field(globals, name);
        }
        protect(lua);
        let loading = keep_as_view(lua);
        (sandbox, Views { running, loading })
    }

    /// Chooses the globals of a sandbox for libraries.
    pub fn show(&mut self, view: &Reference) {
        let lua = &mut self.state.lua();
        lua.set_frozen(Lua::GLOBALS, false);
        lua.push_reference(view);
        lua.set_metatable(Lua::GLOBALS);
        lua.set_frozen(Lua::GLOBALS, true);
    }

    pub fn restore_settings(&mut self) {
        let json_settings = (!self.is_private).then_some(&self.json_settings);
        libraries::restore_settings(&mut self.state.lua(), json_settings);
    }
}

/// Metatables for the globals of a sandbox for libraries.
pub struct Views {
    pub running: Reference,
    pub loading: Reference,
}

/// Freezes the libraries, but not yet the globals, which hold themselves as `_G`.
fn freeze_fields(lua: &mut Lua) {
    lua.push_nil();
    while lua.next(Lua::GLOBALS) {
        if lua.get(-1) == Value::Table {
            lua.set_frozen(-1, true);
        }
        lua.pop(1);
    }
    lua.set_frozen(Lua::GLOBALS, false);
}

/// Moves all globals into a protected table, and returns a view of it.
fn move_globals(lua: &mut Lua) -> Reference {
    lua.push_table(0, 0);
    let moved = lua.top();
    lua.push_nil();
    while lua.next(Lua::GLOBALS) {
        let name = if let Value::Text(name) = lua.get(-2) { lossy(name) } else { String::new() };
        lua.set_field(moved, &name);
        lua.push_nil();
        lua.set_field(Lua::GLOBALS, &name);
    }
    lua.push_copy(moved);
    lua.set_field(moved, "_G");
    protect(lua);
    keep_as_view(lua)
}

/// Pops a table, and keeps a metatable that leads to it.
fn keep_as_view(lua: &mut Lua) -> Reference {
    lua.push_copy(-1);
    push_index_metatable(lua);
    let view = lua.keep();
    lua.pop(2);
    view
}

/// Freezes the table on top of the stack, and makes it an error to read a field that it lacks.
fn protect(lua: &mut Lua) {
    lua.push_function(refuse_missing_global);
    push_index_metatable(lua);
    lua.set_metatable(-3);
    lua.pop(1);
    lua.set_frozen(-1, true);
}

/// Pushes a frozen metatable whose `__index` is the value on top of the stack.
fn push_index_metatable(lua: &mut Lua) {
    lua.push_table(0, 1);
    lua.push_copy(-2);
    lua.set_field(-2, "__index");
    lua.set_frozen(-1, true);
}

fn refuse_missing_global(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    Err(LuaError::Message(match lua.text_argument(2) {
        Ok(name) => {
            format!("Script attempted to access nonexistent global variable '{}'", lossy(name))
        }
        Err(_) => "Second argument to luaProtectedTableError must be a string or number".into(),
    }))
}
