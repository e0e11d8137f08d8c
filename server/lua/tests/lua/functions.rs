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
fn a_variable_at_the_top_level_is_one_for_all_cores() {
    for (top_level, body) in [
        ("local n = 0", "n = n + 1 return n"),
        ("local n", "n = (n or 0) + 1 return n"),
        ("local n = 0", "pcall(function() n = n + 1 end) return n"),
        ("local n = 0 local function next() n = n + 1 return n end", "return next()"),
        (
            "local next = (function(n) return function() n = n + 1 return n end end)(0)",
            "return next()",
        ),
        ("local t = {n = 0}", "t.n = t.n + 1 return t.n"),
        ("local t = {{}}", "table.insert(t[1], 0) return #t[1]"),
        ("local t = {} local function add(t) rawset(t, #t + 1, 0) end", "add(t) return #t"),
        (
            "local c",
            "c = c or coroutine.wrap(function() for n = 1, 9 do coroutine.yield(n) end end) return c()",
        ),
    ] {
        let code = format!("{top_level} redis.register_function('f', function() {body} end)");
        let mut cores = [Core::new(), Core::new(), Core::new()];
        let library = cores[0].load(&code).unwrap();
        for count in 1..=6 {
            assert_eq!(cores[count % 3].fcall(&library, 0), format!(r":{count}\r\n"), "{code}");
        }
        let reloaded = cores[0].load(&code).unwrap();
        assert_eq!(cores[1].fcall(&reloaded, 0), r":1\r\n");
    }
}

#[test]
fn a_function_that_only_reads_sees_what_another_has_set() {
    let code = "
        local is_set = false
        redis.register_function('set', function() is_set = true cjson.encode_number_precision(2) end)
        redis.register_function('get', function() if is_set then return cjson.encode(1.234) end end)";
    let (mut first, mut second) = (Core::new(), Core::new());
    let library = first.load(code).unwrap();
    first.fcall(&library, 0);
    assert_eq!(second.fcall(&library, 1), r"$3\r\n1.2\r\n");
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
