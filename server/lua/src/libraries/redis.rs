//! The `redis` table, also known as `server`.

use rondo_resp::number::DoubleText;
use rondo_resp::{Protocol, Reply, Requests};

use super::{push_library, set_functions, set_texts};
use crate::binding::{Lua, Native, Value};
use crate::convert::{push_error, push_reply, push_wrapped};
use crate::error::LuaError;
use crate::session::Session;
use crate::{AclCheck, Propagation, ScriptSha};

const VERSION: &str = "8.8.0";
const VERSION_NUMBER: u32 = 0x08_08_00;

/// A command of up to this size is too small to count against a script's memory.
const UNMEASURED_BYTES: usize = 64 * 1024;

/// A command may take any time, so only a few run between two polls.
const COMMAND_STEPS: usize = 200;

/// In the order of their numbers.
const LOG_LEVELS: [(&str, log::Level); 4] = [
    ("LOG_DEBUG", log::Level::Trace),
    ("LOG_VERBOSE", log::Level::Debug),
    ("LOG_NOTICE", log::Level::Info),
    ("LOG_WARNING", log::Level::Warn),
];

const PROPAGATIONS: [(&str, Propagation); 5] = [
    ("REPL_NONE", Propagation::empty()),
    ("REPL_AOF", Propagation::AOF),
    ("REPL_SLAVE", Propagation::REPLICAS),
    ("REPL_REPLICA", Propagation::REPLICAS),
    ("REPL_ALL", Propagation::all()),
];

const RUNNING: &[(&str, Native)] = &[
    ("call", call),
    ("pcall", protected_call),
    ("setresp", set_protocol),
    ("sha1hex", sha1_hex),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("set_repl", set_propagation),
    ("acl_check_cmd", check_permission),
];

/// Effects are always what is replicated, and there is no debugger, so these answer as Redis's do
/// outside a debugging session.
const SCRIPT_ONLY: &[(&str, Native)] = &[
    ("replicate_commands", |lua, _| give(lua, true)),
    ("breakpoint", |lua, _| give(lua, false)),
    ("debug", |_, _| Ok(0)),
];

pub fn push_script_table(lua: &mut Lua) {
    push_function_table(lua);
    set_functions(lua, -2, SCRIPT_ONLY);
}

pub fn push_function_table(lua: &mut Lua) {
    push_common_table(lua);
    set_functions(lua, -2, RUNNING);
    for (name, propagation) in PROPAGATIONS {
        set_number(lua, name, propagation.bits().into());
    }
}

/// What the top level of a library sees.
pub fn push_loading_table(lua: &mut Lua, register: Native) {
    push_common_table(lua);
    set_functions(lua, -2, &[("register_function", register)]);
}

fn push_common_table(lua: &mut Lua) {
    push_library(lua, &[("log", write_log)]);
    for (number, (name, _)) in (0..).zip(LOG_LEVELS) {
        set_number(lua, name, number);
    }
    set_number(lua, "REDIS_VERSION_NUM", VERSION_NUMBER);
    set_texts(lua, &[("REDIS_VERSION", VERSION)]);
}

fn set_number(lua: &mut Lua, name: &str, number: u32) {
    lua.push_number(number.into());
    lua.set_field(-2, name);
}

fn give(lua: &mut Lua, value: bool) -> Result<i32, LuaError> {
    lua.push_boolean(value);
    Ok(1)
}

fn call(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    session.spend(lua, COMMAND_STEPS)?;
    let scratch = &mut *session.scratch;
    read_command(lua, &mut scratch.command)?;
    scratch.reply.clear();
    let reply = &mut Reply::new(&mut scratch.reply, session.protocol);
    let host = session.task.host()?;
    let old_bytes = host.effect_bytes();
    host.call(scratch.command.all(), reply);
    lua.charge(host.effect_bytes().saturating_sub(old_bytes));
    // The reply is held twice while it becomes a value.
    lua.check_memory(2 * scratch.reply.len())?;
    let reply = scratch.reply.contiguous();
    push_reply(lua, &mut &*reply)?;
    if reply.starts_with(b"-") { Err(LuaError::Top) } else { Ok(1) }
}

fn protected_call(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    match call(lua, session) {
        Err(LuaError::Top) => Ok(1),
        Err(LuaError::Reply(text)) => give_error(lua, text),
        outcome => outcome,
    }
}

fn give_error(lua: &mut Lua, text: &str) -> Result<i32, LuaError> {
    push_error(lua, format!("ERR {text}").as_bytes());
    Ok(1)
}

#[inline]
fn read_command(lua: &Lua, command: &mut Requests) -> Result<(), LuaError> {
    if lua.argument_count() == 0 {
        return Err(LuaError::Reply(
            "Please specify at least one argument for this redis lib call",
        ));
    }
    command.clear();
    lua.check_memory(0)?;
    let mut is_measured = false;
    for position in 1..=lua.argument_count() {
        match lua.argument(position) {
            Value::Text(text) => {
                if !is_measured && command.byte_len() + text.len() > UNMEASURED_BYTES {
                    make_room(lua, command, position)?;
                    is_measured = true;
                }
                command.push(text);
            }
            Value::Number(number) => push_number(command, number),
            _ => {
                const TEXT: &str = "Lua redis lib command arguments must be strings or integers";
                return Err(LuaError::Reply(TEXT));
            }
        }
    }
    Ok(())
}

/// Reserves what the arguments from `first` on need. One large string can be given thousands of
/// times.
#[cold]
fn make_room(lua: &Lua, command: &mut Requests, first: i32) -> Result<(), LuaError> {
    const NUMBER_BYTES: usize = 32;
    let len = |position| match lua.argument(position) {
        Value::Text(text) => text.len(),
        _ => NUMBER_BYTES,
    };
    let byte_count = (first..=lua.argument_count()).map(len).sum();
    lua.check_memory(byte_count)?;
    command.reserve(byte_count);
    Ok(())
}

/// Unlike `tostring`, this loses no digit and gives no whole number an exponent.
fn push_number(command: &mut Requests, number: f64) {
    if number.abs() <= (1u64 << 62) as f64 && number as i64 as f64 == number {
        command.push(itoa::Buffer::new().format(number as i64).as_bytes());
    } else {
        command.push(DoubleText::new(number).as_ref());
    }
}

fn check_permission(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    read_command(lua, &mut session.scratch.command)?;
    match session.task.host()?.permission(session.scratch.command.all()) {
        AclCheck::Granted => give(lua, true),
        AclCheck::Denied => give(lua, false),
        AclCheck::UnknownCommand => {
            Err(LuaError::Reply("Invalid command passed to redis.acl_check_cmd()"))
        }
        AclCheck::WrongArity => {
            Err(LuaError::Reply("Wrong number of args for redis.acl_check_cmd()"))
        }
    }
}

fn set_protocol(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    if lua.argument_count() != 1 {
        return Err(LuaError::Reply("redis.setresp() requires one argument."));
    }
    session.protocol = match lua.integer_argument(1) {
        Ok(2) => Protocol::Resp2,
        Ok(3) => Protocol::Resp3,
        _ => return Err(LuaError::Reply("RESP version must be 2 or 3.")),
    };
    Ok(0)
}

fn set_propagation(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    if lua.argument_count() != 1 {
        return Err(LuaError::Reply("redis.set_repl() requires one argument."));
    }
    let bits = u8::try_from(lua.integer_argument(1).unwrap_or(0)).ok();
    let propagation = bits.and_then(Propagation::from_bits).ok_or(LuaError::Reply(
        "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
    ))?;
    session.task.host()?.set_propagation(propagation);
    Ok(0)
}

fn sha1_hex(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    if lua.argument_count() != 1 {
        return Err(LuaError::Reply("wrong number of arguments"));
    }
    let digest = ScriptSha::of(lua.text_argument(1).unwrap_or_default());
    lua.push_text(digest.as_ref());
    Ok(1)
}

fn error_reply(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    wrap_text(lua, |lua, text| push_error(lua, text.strip_prefix(b"-").unwrap_or(text)))
}

fn status_reply(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    wrap_text(lua, |lua, text| push_wrapped(lua, "ok", text))
}

fn wrap_text(lua: &mut Lua, push: fn(&mut Lua, &[u8])) -> Result<i32, LuaError> {
    let (1, Value::Text(text)) = (lua.argument_count(), lua.argument(1)) else {
        return give_error(lua, "wrong number or type of arguments");
    };
    push(lua, text);
    Ok(1)
}

fn write_log(lua: &mut Lua, _: &mut Session) -> Result<i32, LuaError> {
    /// Redis cuts a log message here too.
    const MAX_MESSAGE_BYTES: usize = 1024;

    if lua.argument_count() < 2 {
        return Err(LuaError::Reply("redis.log() requires two arguments or more."));
    }
    let number = lua.integer_argument(1);
    let number =
        number.map_err(|_| LuaError::Reply("First argument must be a number (log level)."))?;
    let level = usize::try_from(number).ok().and_then(|number| LOG_LEVELS.get(number));
    let (_, level) = level.ok_or(LuaError::Reply("Invalid log level."))?;
    if log::log_enabled!(*level) {
        let words = (2..=lua.argument_count()).filter_map(|at| lua.text_argument(at).ok());
        let bytes = words.flat_map(|word| b" ".iter().chain(word)).skip(1);
        let message: Vec<u8> = bytes.copied().take(MAX_MESSAGE_BYTES).collect();
        // A script must not be able to forge a line of the log.
        log::log!(*level, "{}", String::from_utf8_lossy(&message).replace(char::is_control, " "));
    }
    Ok(0)
}
