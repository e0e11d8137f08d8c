//! `redis.register_function`, in its positional and its named form.

use crate::binding::{Lua, Native, Value};
use crate::convert::push_error;
use crate::error::{BAD_NAME, LuaError};
use crate::program::valid_name;
use crate::session::{CallKind, Session};
use crate::{Flags, Function, KeyUse};

#[derive(Default)]
struct Registration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: Flags,
}

/// `register_function` for the `redis` table and for the `server` table. An error names the
/// function as the library wrote it, which gives Redis's text for the one and Valkey's for the
/// other.
pub const REGISTRARS: [(&str, Native); 2] =
    [("redis", register_function), ("server", register_through_server)];

fn register_through_server(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    match register_function(lua, session) {
        Err(LuaError::Reply(text)) => {
            push_error(lua, format!("ERR {}", text.replace("redis.", "server.")).as_bytes());
            Err(LuaError::Top)
        }
        outcome => outcome,
    }
}

fn register_function(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let CallKind::Load { functions, .. } = &mut session.task else {
        return refuse("redis.register_function can only be called on FUNCTION LOAD command");
    };
    let Registration { name, description, flags } = match lua.argument_count() {
        1 => read_named(lua)?,
        2 => read_positional(lua)?,
        _ => return refuse("wrong number of arguments to redis.register_function"),
    };
    let Some(name) = name else {
        return refuse("redis.register_function must get a function name argument");
    };
    if lua.get(-1) != Value::Function {
        return refuse("redis.register_function must get a callback argument");
    }
    let name = valid_name(&name).ok_or(LuaError::Reply(BAD_NAME))?;
    if functions.iter().any(|(function, _)| function.name.eq_ignore_ascii_case(&name)) {
        return refuse("Function already exists in the library");
    }
    let function =
        Function { name, description, flags, key_use: KeyUse::UNKNOWN, is_stateful: true };
    functions.push((function, lua.keep()));
    Ok(0)
}

fn refuse<T>(text: &'static str) -> Result<T, LuaError> {
    Err(LuaError::Reply(text))
}

/// Leaves the callback on top of the stack.
fn read_positional(lua: &mut Lua) -> Result<Registration, LuaError> {
    let Ok(name) = lua.text_argument(1) else {
        return refuse("first argument to redis.register_function must be a string");
    };
    if lua.argument(2) != Value::Function {
        return refuse("second argument to redis.register_function must be a function");
    }
    lua.push_copy(2);
    Ok(Registration { name: Some(name.to_vec()), ..Registration::default() })
}

/// Leaves the callback, or nil, on top of the stack.
fn read_named(lua: &mut Lua) -> Result<Registration, LuaError> {
    if lua.argument(1) != Value::Table {
        return refuse(
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        );
    }
    let mut registration = Registration::default();
    let mut callback_key = String::new();
    lua.push_nil();
    while lua.next(1) {
        let Value::Text(key) = lua.get(-2) else {
            return refuse("named argument key given to redis.register_function is not a string");
        };
        match (key.to_ascii_lowercase().as_slice(), lua.get(-1)) {
            (b"function_name", Value::Text(text)) => registration.name = Some(text.to_vec()),
            (b"description", Value::Text(text)) => registration.description = Some(text.to_vec()),
            (b"callback", Value::Function) => callback_key = crate::error::lossy(key),
            (b"flags", Value::Table) => registration.flags = read_flags(lua)?,
            (key, _) => return refuse(wrong_named_argument(key)),
        }
        lua.pop(1);
    }
    lua.push_field(1, &callback_key);
    Ok(registration)
}

fn wrong_named_argument(key: &[u8]) -> &'static str {
    match key {
        b"function_name" => {
            "function_name argument given to redis.register_function must be a string"
        }
        b"description" => "description argument given to redis.register_function must be a string",
        b"callback" => "callback argument given to redis.register_function must be a function",
        b"flags" => {
            "flags argument to redis.register_function must be a table representing function flags"
        }
        _ => "unknown argument given to redis.register_function",
    }
}

fn read_flags(lua: &mut Lua) -> Result<Flags, LuaError> {
    let mut flags = Flags::empty();
    for position in 1.. {
        lua.push_item(-1, position);
        let flag = match lua.get(-1) {
            Value::Nil => break,
            Value::Text(name) => Flags::named(&name.to_ascii_lowercase()),
            _ => None,
        };
        flags |= flag.ok_or(LuaError::Reply("unknown flag given"))?;
        lua.pop(1);
    }
    lua.pop(1);
    Ok(flags)
}
