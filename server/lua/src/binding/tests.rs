use std::env;
use std::process::Command;

use super::{Lua, State};
use crate::session::{CallKind, Scratch, Session};

const CASE: &str = "RONDO_LUA_MISUSE";

const MISUSES: [fn(&mut Lua); 10] = [
    |lua| (0..100).for_each(|_| lua.push_nil()),
    |lua| _ = lua.get(-5),
    |lua| lua.pop(1),
    |lua| _ = lua.keep(),
    |lua| lua.push_item(1, 1),
    |lua| lua.set_frozen(1, true),
    |lua| _ = lua.recycle(1),
    |lua| lua.set_field(Lua::GLOBALS, "name"),
    |lua| {
        lua.push_table(0, 0);
        lua.set_frozen(-1, true);
        lua.push_nil();
        lua.set_item(-2, 1);
    },
    |lua| {
        lua.push_text(b"absent");
        lua.next(Lua::GLOBALS);
    },
];

/// Each case ends its process, so this test runs itself again for each, as a native function that
/// has one string for its argument.
#[test]
fn a_misuse_of_the_stack_is_caught_before_it_does_harm() {
    if env::var_os(CASE).is_some() {
        let mut state = State::new();
        state.lua().push_function(|lua, _| {
            MISUSES[env::var(CASE).unwrap().parse::<usize>().unwrap()](lua);
            Ok(0)
        });
        state.lua().push_text(b"argument");
        let task = CallKind::Load { deadline: None, functions: &mut Vec::new() };
        let mut scratch = Scratch::new(crate::Random::new(0).into());
        let _ = state.call(&mut Session::new(task, &mut scratch), 1);
        return;
    }
    for case in 0..MISUSES.len() {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["a_misuse_of_the_stack", "--nocapture"]).env("RUST_BACKTRACE", "0");
        let output = command.env(CASE, case.to_string()).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr).to_lowercase();
        assert!(!output.status.success() && message.contains("assertion"), "{case}: {output:?}");
    }
}
