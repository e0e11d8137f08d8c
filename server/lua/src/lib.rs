//! The Lua 5.1 sandbox that runs scripts and functions.
//!
//! A [`Script`] or [`Library`] is checked once and then shared by all cores. Each core has its own
//! [`Interpreter`], which compiles it on first use and runs it against a [`ScriptHost`]. A function
//! that can see its library change runs in the library's own state instead, whichever core calls.

mod binding;
mod bytecode;
mod convert;
mod error;
mod host;
mod interpreter;
mod key_check;
mod libraries;
mod program;
mod sandbox;
mod session;
mod shebang;
mod upvalues;

pub use error::{LoadError, RunError};
pub use host::{AclCheck, Killed, Propagation, ScriptHost};
pub use interpreter::{Interpreter, Invocation};
pub use key_check::{KeyPositions, KeyTable, KeyUse};
pub use libraries::Random;
pub use program::{Flags, Function, Library, Script, ScriptSha};
