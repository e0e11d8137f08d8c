//! The only code that calls C.
//!
//! Lua raises errors with `longjmp`, which must never cross a Rust frame that has something to
//! drop. So native functions use only operations that cannot raise: table access is raw, and the
//! memory limit is lifted while they run. They fail by returning a
//! [`LuaError`](crate::error::Fault), which one small trampoline raises after they have returned.
//! They never call back into Lua.

#![allow(unsafe_code)]

mod arguments;
mod c_library;
mod stack;
mod state;
#[cfg(test)]
mod tests;

use std::ffi::c_int;

use mlua_sys::lua_State;

pub use c_library::{parse_number_prefix, thread_cpu_seconds, write_number};
pub use stack::{Location, Lua, Reference, Value};
pub use state::{Failure, Native, State};

// Added to Lua by the patches.
unsafe extern "C-unwind" {
    fn rondo_setfrozen(state: *mut lua_State, index: c_int, frozen: c_int);
    fn rondo_recycle(state: *mut lua_State, index: c_int) -> c_int;
    fn rondo_ishookdue(state: *mut lua_State, steps: usize) -> c_int;
    fn rondo_abort(state: *mut lua_State) -> !;
}
