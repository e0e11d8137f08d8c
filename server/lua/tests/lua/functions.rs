//! Libraries of functions.

use rondo_lua::Flags;

use crate::{Core, key_table};

#[test]
fn a_library_loaded_on_one_core_runs_on_another() {
    let code = "
        local function join(keys, arguments) return keys[1] .. string.upper(arguments[1]) end
        redis.register_function('first', join)
        server.register_function{
            function_name = 'second', description = 'text', flags = {'NO-WRITES'},
            callback = function() return KEYS end,
        }";
    let library = Core::new().load(code).unwrap();
    let second = &library.functions[1];
    assert_eq!((&*library.name, &*second.name), ("library", "second"));
    assert_eq!(
        (second.flags, second.description.as_deref()),
        (Flags::NO_WRITES, Some(&b"text"[..]))
    );

    let mut other = Core::new();
    assert_eq!(other.fcall(&library, 0), r"$11\r\nkeyARGUMENT\r\n");
    assert_eq!(
        other.fcall(&library, 1),
        "-ERR user_function:7: Script attempted to access nonexistent global variable 'KEYS' \
         script: second, on @user_function:7.\\r\\n"
    );
}

#[test]
fn the_top_level_can_only_register() {
    let mut core = Core::new();
    let register = "redis.register_function";
    for (code, problem) in [
        ("return 1", "ERR No functions registered"),
        ("x x", "ERR Error compiling function: user_function:2: '=' expected near 'x'"),
        ("while true do end", "ERR Error registering functions: ERR FUNCTION LOAD timeout"),
        ("x = 1", "Attempt to modify a readonly table"),
        ("redis.x = 1", "Attempt to modify a readonly table"),
        ("math.random()", "nonexistent global variable 'math'"),
        ("redis.call('echo', 1)", "nonexistent global variable 'call'"),
        (&format!("{register}()"), "ERR wrong number of arguments to redis.register_function"),
        ("server.register_function()", "ERR wrong number of arguments to server.register_function"),
        (&format!("{register}('f')"), "only applicable to Lua table"),
        (&format!("{register}('f', 1)"), "second argument"),
        (&format!("{register}('a b', function() end)"), "can only contain letters"),
        (&format!("{register}{{function_name = 'f'}}"), "must get a callback"),
        (&format!("{register}{{flags = {{'x'}}}}"), "unknown flag given"),
        (&format!("{register}{{x = 1}}"), "unknown argument given"),
        (&format!("for i = 1, 2 do {register}('f', function() end) end"), "already exists"),
    ] {
        let error = core.load(code).unwrap_err();
        assert!(error.contains(problem), "{code}: {error}");
    }
    let code = "local r = redis r.register_function('f', function() r.register_function() end)";
    let library = core.load(code).unwrap();
    assert!(core.fcall(&library, 0).contains("can only be called on FUNCTION LOAD"));
}

#[test]
fn metadata_is_checked() {
    for (source, error) in [
        ("return 1", "ERR Missing library metadata"),
        ("#!lua name=a", "ERR Invalid library metadata"),
        ("#!lua\n", "ERR Library name was not given"),
        ("#!lua x=1\n", "ERR Invalid metadata value given: x=1"),
        ("#!js name=a\n", "ERR Engine 'js' not found"),
        ("#!LUA NAME=a\r\n", "ERR No functions registered"),
    ] {
        let outcome = Core::new().interpreter.load_library(source.as_bytes(), key_table, true);
        assert_eq!(outcome.unwrap_err().to_string(), error);
    }
}
