//! `collectgarbage`, whose settings last only as long as the script that made them.

use mlua_sys::{
    LUA_GCCOLLECT, LUA_GCCOUNT, LUA_GCCOUNTB, LUA_GCRESTART, LUA_GCSETPAUSE, LUA_GCSETSTEPMUL,
    LUA_GCSTEP, LUA_GCSTOP,
};

use crate::binding::{Lua, Native};
use crate::error::LuaError;
use crate::session::Session;

pub const FUNCTIONS: &[(&str, Native)] = &[("collectgarbage", control)];

const OPTIONS: [(&str, i32); 7] = [
    ("stop", LUA_GCSTOP),
    ("restart", LUA_GCRESTART),
    ("collect", LUA_GCCOLLECT),
    ("count", LUA_GCCOUNT),
    ("step", LUA_GCSTEP),
    ("setpause", LUA_GCSETPAUSE),
    ("setstepmul", LUA_GCSETSTEPMUL),
];
const DEFAULT_PERCENT: i32 = 200;

pub fn collect_garbage(lua: &mut Lua) {
    lua.collector(LUA_GCCOLLECT, 0);
}

pub fn restore_defaults(lua: &mut Lua) {
    lua.collector(LUA_GCSETPAUSE, DEFAULT_PERCENT);
    lua.collector(LUA_GCSETSTEPMUL, DEFAULT_PERCENT);
    lua.collector(LUA_GCRESTART, 0);
}

fn control(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let mut option = LUA_GCCOLLECT;
    if lua.has_argument(1) {
        option = OPTIONS[lua.option_argument(1, &OPTIONS.map(|(name, _)| name))?].1;
    }
    let value = lua.integer_argument_or(2, 0)?.clamp(0, i32::MAX.into()) as i32;
    session.changed_settings |= option != LUA_GCCOUNT;
    let result = lua.collector(option, value);
    match option {
        LUA_GCSTEP => lua.push_boolean(result != 0),
        LUA_GCCOUNT => {
            let odd_bytes = lua.collector(LUA_GCCOUNTB, 0);
            lua.push_number(f64::from(result) + f64::from(odd_bytes) / 1024.0);
        }
        _ => lua.push_number(result.into()),
    }
    Ok(1)
}
