//! The stack of one Lua call frame.
//!
//! Indexes are Lua's: from 1 at the bottom, or from -1 at the top. Callers name only values that
//! exist, give table operations only tables, and call [`Lua::reserve`] before they hold more than
//! a few values. They pop no argument and write to no frozen table. Every build checks all of this,
//! here or in Lua's own assertions, and ends the process at a breach.

use std::ffi::{CStr, c_int, c_void};
use std::{mem, ptr, slice};

use mlua_sys as ffi;

use super::state::{HeapState, Native, trampoline};
use crate::error::LuaError;

/// A value on the stack. A string is borrowed from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// An argument that was not given.
    Missing,
    Nil,
    Boolean(bool),
    Number(f64),
    Text(&'a [u8]),
    Table,
    Function,
    /// `cjson.null`, the only userdata that scripts can get.
    Null,
    Thread,
}

impl Value<'_> {
    pub fn type_name(self) -> &'static str {
        match self {
            Value::Missing => "no value",
            Value::Nil => "nil",
            Value::Boolean(_) => "boolean",
            Value::Number(_) => "number",
            Value::Text(_) => "string",
            Value::Table => "table",
            Value::Function => "function",
            Value::Null => "userdata",
            Value::Thread => "thread",
        }
    }

    pub fn is_true(self) -> bool {
        !matches!(self, Value::Missing | Value::Nil | Value::Boolean(false))
    }
}

/// A value that the registry keeps alive.
#[derive(Debug)]
pub struct Reference(c_int);

/// A place in Lua source.
#[derive(Debug)]
pub struct Location {
    pub source: Vec<u8>,
    pub line: i32,
}

pub struct Lua<'frame> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) shared: &'frame HeapState,
    /// Arguments are never popped, so their strings live as long as the frame.
    pub(super) argument_count: c_int,
}

/// Defines methods that are one call of Lua's API, with the number of values that each pops.
macro_rules! operations {
    ($($(#[$doc:meta])* fn $name:ident($lua:ident $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?
        $(where pops $count:literal)? { $body:expr })*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(&mut self $(, $argument: $kind)*) $(-> $result)? {
            $(self.assert_may_pop($count);)?
            let $lua = self.state;
            // SAFETY: the state is alive, the rules at the top of this file are checked, and none
            // of these raises, since none runs a metamethod and memory is not limited in Rust.
            unsafe { $body }
        }
    )*};
}

impl Lua<'_> {
    /// The globals, as an index.
    pub const GLOBALS: i32 = ffi::LUA_GLOBALSINDEX;
    /// The value bound by [`Lua::push_closure`], as an index.
    pub const BOUND: i32 = ffi::lua_upvalueindex(2);

    operations! {
        /// The index of the topmost value.
        fn top(state) -> i32 { ffi::lua_gettop(state) }
        fn push_nil(state) { ffi::lua_pushnil(state) }
        fn push_null(state) { ffi::lua_pushlightuserdata(state, ptr::null_mut()) }
        fn push_boolean(state, value: bool) { ffi::lua_pushboolean(state, value.into()) }
        fn push_number(state, value: f64) { ffi::lua_pushnumber(state, value) }
        fn push_text(state, text: &[u8]) {
            ffi::lua_pushlstring_(state, text.as_ptr().cast(), text.len())
        }
        fn push_copy(state, index: i32) { ffi::lua_pushvalue(state, index) }
        fn push_table(state, item_count: usize, field_count: usize) {
            ffi::lua_createtable(state, size_hint(item_count), size_hint(field_count))
        }
        fn push_item(state, table: i32, position: i32) { ffi::lua_rawgeti_(state, table, position) }
        /// Pushes the metatable of a value, if it has one.
        fn push_metatable(state, index: i32) -> bool { ffi::lua_getmetatable(state, index) != 0 }
        fn push_reference(state, reference: &Reference) {
            ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, reference.0)
        }
        /// Pops a value into the registry.
        fn keep(state) -> Reference where pops 1 {
            Reference(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX))
        }
        fn release(state, reference: Reference) {
            ffi::luaL_unref(state, ffi::LUA_REGISTRYINDEX, reference.0)
        }
        /// Pops a value into a table that is not frozen.
        fn set_item(state, table: i32, position: i32) where pops 1 {
            ffi::lua_rawseti_(state, table, position)
        }
        /// Pops a metatable for a table that is not frozen.
        fn set_metatable(state, table: i32) where pops 1 { _ = ffi::lua_setmetatable(state, table) }
        fn set_frozen(state, table: i32, is_frozen: bool) {
            super::rondo_setfrozen(state, table, is_frozen.into())
        }
        /// Empties a table if it is a small plain array.
        fn recycle(state, table: i32) -> bool { super::rondo_recycle(state, table) != 0 }
        /// Counts work toward the next poll, in steps of about one instruction, and returns whether
        /// that poll is due. The caller must then make it.
        fn is_poll_due(state, steps: usize) -> bool { super::rondo_ishookdue(state, steps) != 0 }
        /// Pops a key, and pushes the next key and its value unless the table has no more.
        fn next(state, table: i32) -> bool where pops 1 { ffi::lua_next(state, table) != 0 }
        /// The `#` of a table.
        fn len(state, table: i32) -> usize { ffi::lua_objlen(state, table) }
        /// `collectgarbage`, with an option's number from `lua.h`.
        fn collector(state, option: i32, value: i32) -> i32 { ffi::lua_gc(state, option, value) }
    }

    #[inline]
    pub fn get(&self, index: i32) -> Value<'_> {
        // SAFETY: a string stays on the stack while `self` is borrowed, since only `&mut self`
        // pops.
        unsafe { self.read(index) }
    }

    /// # Safety
    /// A string must stay on the stack for `'a`.
    #[inline]
    pub(super) unsafe fn read<'a>(&self, index: i32) -> Value<'a> {
        // SAFETY: each value is read as the type that it has.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut len);
                    Value::Text(slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                ffi::LUA_TNONE => Value::Missing,
                _ => Value::Null,
            }
        }
    }

    #[inline]
    pub fn pop(&mut self, count: i32) {
        self.assert_may_pop(count);
        // SAFETY: this only shrinks the stack, and leaves the arguments.
        unsafe { ffi::lua_settop(self.state, -count - 1) };
    }

    /// Pops all that lies above `index`, which counts from the bottom.
    #[inline]
    pub fn truncate(&mut self, index: i32) {
        let count = self.top() - index;
        self.pop(count);
    }

    #[inline]
    pub(super) fn assert_may_pop(&mut self, count: i32) {
        assert!((0..=self.top() - self.argument_count).contains(&count));
    }

    /// Makes room for one more level of a nested value, if the stack's limit allows.
    #[must_use]
    pub fn reserve(&mut self) -> bool {
        // SAFETY: growing the stack does not raise while memory is not limited.
        unsafe { ffi::lua_checkstack(self.state, 6) != 0 }
    }

    /// Fails if Lua's heap, with `extra_bytes` more, is past the running script's allowance.
    #[inline]
    pub fn check_memory(&self, extra_bytes: usize) -> Result<(), LuaError> {
        if self.shared.has_room_for(extra_bytes) { Ok(()) } else { Err(LuaError::OutOfMemory) }
    }

    /// Fails unless there is room for a buffer that grows to `len`, and for the string made of it.
    /// The buffer doubles, so the blocks that it has left behind take up to twice its length.
    #[inline]
    pub fn check_buffer(&self, len: usize) -> Result<(), LuaError> {
        self.check_memory(len.saturating_mul(4))
    }

    /// What is left of the allowance of the script that is running, or has just ended.
    #[inline]
    pub fn room_bytes(&self) -> usize {
        self.shared.room_bytes()
    }

    /// Takes memory outside Lua's heap from the running script's allowance.
    #[inline]
    pub fn charge(&self, bytes: usize) {
        self.shared.charge(bytes);
    }

    /// Pushes a field of a table, without asking its metatable.
    #[inline]
    pub fn push_field(&mut self, table: i32, name: &str) -> Value<'_> {
        self.push_text(name.as_bytes());
        // SAFETY: a raw read does not raise.
        unsafe { ffi::lua_rawget_(self.state, after_push(table)) };
        self.get(-1)
    }

    /// Pops a value into a field of a table that is not frozen.
    #[inline]
    pub fn set_field(&mut self, table: i32, name: &str) {
        self.assert_may_pop(1);
        self.push_text(name.as_bytes());
        // SAFETY: the key is a string and the table is writable, so this does not raise.
        unsafe {
            ffi::lua_insert(self.state, -2);
            ffi::lua_rawset(self.state, after_push(table));
        }
    }

    /// Pops a value and its key into a table that is not frozen.
    pub fn set_pair(&mut self, table: i32) -> Result<(), LuaError> {
        self.assert_may_pop(2);
        match self.get(-2) {
            Value::Nil => return Err(LuaError::message("table index is nil")),
            Value::Number(key) if key.is_nan() => {
                return Err(LuaError::message("table index is NaN"));
            }
            // SAFETY: the key is valid and the table is writable, so this does not raise.
            _ => unsafe { ffi::lua_rawset(self.state, table) },
        }
        self.check_memory(0)
    }

    pub fn push_function(&mut self, function: Native) {
        self.push_nil();
        self.push_closure(function);
    }

    /// Pops a value, and pushes a function that finds it at [`Lua::BOUND`].
    pub fn push_closure(&mut self, function: Native) {
        self.assert_may_pop(1);
        // SAFETY: the trampoline finds the function in its first upvalue.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, function as *mut c_void);
            ffi::lua_insert(self.state, -2);
            ffi::lua_pushcclosure(self.state, trampoline, 2);
        }
    }

    /// Pushes an upvalue of a function and returns its name, if there is one at `position`.
    pub fn push_upvalue(&mut self, function: i32, position: i32) -> Option<Vec<u8>> {
        // SAFETY: this does not raise, and the function keeps the name alive while it is copied.
        unsafe {
            let name = ffi::lua_getupvalue(self.state, function, position);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes().to_vec())
        }
    }

    /// The bytecode of the function on top of the stack; empty for a native one.
    pub fn dump(&mut self) -> Vec<u8> {
        unsafe extern "C-unwind" fn write(
            _: *mut ffi::lua_State,
            start: *const c_void,
            len: usize,
            output: *mut c_void,
        ) -> c_int {
            if len > 0 {
                // SAFETY: `output` is the vector below, and Lua passes `len` readable bytes.
                unsafe {
                    (*output.cast::<Vec<u8>>())
                        .extend(slice::from_raw_parts(start.cast::<u8>(), len))
                };
            }
            0
        }
        let mut output = Vec::<u8>::new();
        // SAFETY: dumping does not raise, and `output` outlives it.
        unsafe { ffi::lua_dump_(self.state, write, (&raw mut output).cast()) };
        output
    }

    /// Where the function at `level` of the call stack is, or its caller if it is native.
    pub fn location(&self, level: i32) -> Option<Location> {
        let mut record = self.describe(level)?;
        // SAFETY: `describe` has set both strings, and the running functions keep them alive.
        unsafe {
            if CStr::from_ptr(record.what) == c"C" {
                record = self.describe(level + 1)?;
            }
            let source = CStr::from_ptr(record.source).to_bytes().to_vec();
            Some(Location { source, line: record.currentline })
        }
    }

    /// The name under which the running native function was called.
    pub(super) fn function_name(&mut self) -> String {
        match self.describe(0).filter(|record| !record.name.is_null()) {
            // SAFETY: the name is a constant of the calling function.
            Some(record) => unsafe { CStr::from_ptr(record.name) }.to_string_lossy().into_owned(),
            None => "?".to_owned(),
        }
    }

    fn describe(&self, level: i32) -> Option<ffi::lua_Debug> {
        // SAFETY: the record is plain data, and is filled in only for a level that exists.
        unsafe {
            let mut record = mem::zeroed();
            let exists = ffi::lua_getstack(self.state, level, &mut record) != 0;
            (exists && ffi::lua_getinfo(self.state, c"nSl".as_ptr(), &mut record) != 0)
                .then_some(record)
        }
    }
}

/// What `index` becomes when one more value is pushed.
fn after_push(index: i32) -> i32 {
    if index < 0 && index > ffi::LUA_REGISTRYINDEX { index - 1 } else { index }
}

/// Lua raises past 2^26 slots. A table that needs more than this grows by itself.
fn size_hint(count: usize) -> c_int {
    count.min(1 << 20) as c_int
}
