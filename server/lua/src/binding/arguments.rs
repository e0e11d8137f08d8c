//! The arguments of a native function, converted and refused as Lua's own libraries do it.

use mlua_sys as ffi;

use super::{Lua, Value};
use crate::error::{LuaError, lossy};

impl<'frame> Lua<'frame> {
    #[inline]
    pub fn argument_count(&self) -> i32 {
        self.argument_count
    }

    /// Counts from 1.
    #[inline]
    pub fn argument(&self, position: i32) -> Value<'frame> {
        if !(1..=self.argument_count).contains(&position) {
            return Value::Missing;
        }
        // SAFETY: arguments stay on the stack for the whole frame.
        unsafe { self.read(position) }
    }

    pub fn has_argument(&self, position: i32) -> bool {
        !matches!(self.argument(position), Value::Missing | Value::Nil)
    }

    /// A string, or a number as text.
    pub fn text_argument(&mut self, position: i32) -> Result<&'frame [u8], LuaError> {
        if let Value::Number(_) = self.argument(position) {
            // SAFETY: this replaces a number, which nothing borrows, with its text.
            unsafe { ffi::lua_tolstring(self.state, position, std::ptr::null_mut()) };
        }
        match self.argument(position) {
            Value::Text(text) => Ok(text),
            other => Err(wrong_type(position, "string", other)),
        }
    }

    /// A number, or a string that reads as one.
    pub fn number_argument(&self, position: i32) -> Result<f64, LuaError> {
        match self.argument(position) {
            Value::Number(number) => Ok(number),
            // SAFETY: the argument exists, and neither call changes it.
            Value::Text(_) if unsafe { ffi::lua_isnumber(self.state, position) } != 0 => {
                // SAFETY: as above.
                Ok(unsafe { ffi::lua_tonumber(self.state, position) })
            }
            other => Err(wrong_type(position, "number", other)),
        }
    }

    pub fn integer_argument(&self, position: i32) -> Result<i64, LuaError> {
        Ok(self.number_argument(position)? as i64)
    }

    pub fn integer_argument_or(&self, position: i32, default: i64) -> Result<i64, LuaError> {
        if self.has_argument(position) { self.integer_argument(position) } else { Ok(default) }
    }

    /// The place in `options` of a string argument.
    pub fn option_argument(&mut self, position: i32, options: &[&str]) -> Result<usize, LuaError> {
        let text = self.text_argument(position)?;
        let place = options.iter().position(|option| option.as_bytes() == text);
        place.ok_or_else(|| {
            LuaError::argument(position, format!("invalid option '{}'", lossy(text)))
        })
    }
}

fn wrong_type(position: i32, expected: &str, found: Value) -> LuaError {
    LuaError::argument(position, format!("{expected} expected, got {}", found.type_name()))
}
