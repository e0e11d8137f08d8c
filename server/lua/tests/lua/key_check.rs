//! The proof that a script keeps to its declared keys.

use rondo_resp::Requests;

use crate::{Core, key_table};

fn is_proved(source: &str, arguments: &[&str]) -> bool {
    let script = Core::new().interpreter.load_script(source.as_bytes(), key_table).unwrap();
    script.key_use.keeps_to_declared_keys(&Requests::from_iter(arguments).all(), key_table)
}

#[test]
fn scripts_that_keep_to_their_keys_pass() {
    for source in [
        "return 1",
        "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0",
        "if redis.call('exists', KEYS[1]) == 0 or redis.call('hexists', KEYS[1], ARGV[2]) == 1 then
             redis.call('hincrby', KEYS[1], ARGV[2], 1) redis.call('pexpire', KEYS[1], ARGV[1])
             return nil
         end
         return redis.call('pttl', KEYS[1])",
        "local key = KEYS[1] return server.pcall('set', key, tostring(ARGV[1]))",
        "for _, key in ipairs(KEYS) do redis.call('set', key, unpack(ARGV)) end",
        "for i = 1, #KEYS do redis.call('get', KEYS[i]) end",
        "return redis.call('del', unpack(KEYS))",
        "redis.call('mset', KEYS[1], 'a', KEYS[2], 'b') redis.call('blpop', KEYS[1], 0)",
        "redis.call('object', 'encoding', KEYS[1]) redis.call('publish', 'a', redis.call('time')[1])",
        "local call, key, count = redis.call, KEYS[1], 0
         local function get() count = count + 1 return call('get', key) end
         return {get(), get(), count}",
        "local key = ARGV[1] == 'a' and KEYS[1] or KEYS[2] return redis.call('get', key)",
    ] {
        assert!(is_proved(source, &[]), "{source}");
    }
}

#[test]
fn scripts_that_may_stray_do_not() {
    for source in [
        "redis.call('get', 'a')",
        "redis.call('get', ARGV[1])",
        "redis.call('get', KEYS[1] .. 'a')",
        "redis.call('get', KEYS[1] or 'a')",
        "redis.call('keys', '*')",
        "redis.call('rename', KEYS[1], 'a')",
        "redis.call('rename', KEYS[1], tostring(1))",
        "redis.call('del', KEYS[1], unpack(ARGV))",
        "redis.call('mset', KEYS[1], 'a', 'b', 'c')",
        "redis.call('blpop', KEYS[1], 'a', unpack(KEYS))",
        "redis.call('object', ARGV[1], KEYS[1])",
        "redis.call(unpack(ARGV))",
        "redis.call('g' .. ARGV[1], KEYS[1])",
        "KEYS[1] = 'a' redis.call('get', KEYS[1])",
        "table.insert(KEYS, 'a')",
        "local t = {KEYS}",
        "local t = ARGV[1] and KEYS or {} t[1] = 'a'",
        "local _, t = ipairs(KEYS) t[1] = 'a'",
        "select(2, ipairs(KEYS))[1] = 'a'",
        "for _ in function(t) t[1] = 'a' end, KEYS do end",
        "for index in pairs(KEYS) do redis.call('get', index) end",
        "local x = setmetatable({}, {__index = rawset})[KEYS]",
        "local x = setmetatable({}, {__add = rawset}) + KEYS",
        "local function keys() return KEYS end",
        "local key = KEYS[1] for i = 1, 2 do redis.call('get', key) key = 'a' end",
        "local key = KEYS[1] local function f() key = 'a' end f() redis.call('get', key)",
        "local key = KEYS[1] local function f() redis.call('get', key) end key = 'a' f()",
        "local key, f = KEYS[1] if ARGV[1] then f = function() redis.call('get', key) end else key = 1 end key = 'a' f()",
        "local name = 'get' local function f() name = 'keys' end f() redis.call(name, KEYS[1])",
        "local call local function f() call('get', 'a') end call = redis.call f()",
        "local function f(key) redis.call('get', key) end f('a')",
        "local unpack = function() return 'a' end redis.call('del', unpack(KEYS))",
        "pcall(redis.call, 'get', 'a')",
        "redis['ca' .. ARGV[1]]('get', 'a')",
        "for _, f in pairs(redis) do end",
        "_G.redis.call('get', 'a')",
        "loadstring(ARGV[1])()",
    ] {
        assert!(!is_proved(source, &["get"]), "{source}");
    }
}

#[test]
fn a_command_named_in_an_argument_is_judged_at_each_run() {
    let unlock = "redis.call('del', KEYS[1]) redis.call(ARGV[2], KEYS[2], ARGV[1])";
    assert!(is_proved(unlock, &["0", "publish"]));
    assert!(!is_proved(unlock, &["0", "rename"]));
    assert!(!is_proved(unlock, &["0"]));
    assert!(!is_proved(&format!("ARGV[2] = 'rename' {unlock}"), &["0", "publish"]));
    assert!(!is_proved(&format!("table.remove(ARGV, 1) {unlock}"), &["0", "publish", "rename"]));
}

#[test]
fn a_function_passes_if_it_needs_only_constants_of_its_library() {
    let code = "
        local function helper() return redis.call('get', 'a') end
        redis.register_function('a', function(keys, args) redis.call('set', keys[1], args[1]) end)
        redis.register_function('b', function(keys, args) redis.call('get', args[1]) end)
        redis.register_function('c', function(keys) return helper() end)
        local limit, is_open = 10, true
        redis.register_function('d', function(keys) redis.call('set', keys[1], limit) end)
        redis.register_function('e', function(keys) return is_open and redis.call('get', keys[1]) end)
        redis.register_function('f', function() return function() is_open = false end end)
        redis.register_function('g', function() redis.call('get', limit) end)";
    let library = Core::new().load(code).unwrap();
    let proofs = library
        .functions
        .iter()
        .map(|function| function.key_use.keeps_to_declared_keys(&Default::default(), key_table));
    assert_eq!(proofs.collect::<Vec<_>>(), [true, false, false, true, false, false, false]);
}

#[test]
fn a_script_may_publish_unless_all_its_calls_are_known_not_to() {
    for (source, expected) in [
        ("return redis.call('set', KEYS[1], redis.call('time')[1])", false),
        ("if ARGV[1] then redis.call('publish', 'news', ARGV[1]) end", true),
        ("return redis.call(ARGV[1], KEYS[1], 'unlocked')", true),
        ("return redis.call('pub' .. ARGV[1], 'news', 'a')", true),
    ] {
        let script = Core::new().interpreter.load_script(source.as_bytes(), key_table).unwrap();
        assert_eq!(script.key_use.may_publish(), expected, "{source}");
    }
}
