//! A runaway script fails alone.

use crate::{ALLOWANCE_BYTES, Core};

const KILLED: &str =
    r"-ERR Script killed by user with SCRIPT KILL... script: SHA, on @user_script:1.\r\n";

#[test]
fn nothing_survives_a_kill() {
    let mut core = Core::new();
    for source in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "local function spin() while true do end end xpcall(error, spin)",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "coroutine.resume(coroutine.create(function() while true do end end)) redis.call('echo', 1)",
        "string.find(('a'):rep(50), ('a*'):rep(50) .. 'b')",
        "table.insert({}, -2000000000, 1)",
        "table.sort({1, 2, 3}, function() while true do end end)",
    ] {
        core.server.is_killing = true;
        assert_eq!(core.eval(source), KILLED, "{source}");
        assert_eq!(core.server.call_count, 0);
        core.server.is_killing = false;
        assert_eq!(core.eval("for i = 1, 5000 do end return 1"), r":1\r\n");
    }
}

/// Each script runs a few instructions after its command, so only the work inside them can poll.
#[test]
fn work_inside_an_instruction_or_a_reply_can_be_killed() {
    let prelude = "
        local text, numbers, cycle = (' '):rep(1e5), {}, {}
        for i = 1, 2e4 do numbers[i] = -i end
        cycle[1], cycle[2] = cycle, cycle
        local json, packed, padding = cjson.encode(numbers), cmsgpack.pack(numbers), ('x'):rep(2e4)
        local class, code = '^[' .. ('a'):rep(1e3) .. ' ]*', 'return ' .. ('a or '):rep(500) .. 'a'
        local emptied = {} for i = 1, 1e4 do emptied[i] = i end
        for i = 1, 1e4 do emptied[i] = nil end
        redis.call('echo', 1)";
    let single = [
        "return cycle",
        "return numbers",
        "cmsgpack.pack(cycle)",
        "pcall(cmsgpack.pack, cycle)",
        "cmsgpack.unpack(packed)",
        "cjson.encode(numbers)",
        "cjson.decode(json)",
        "struct.pack(padding)",
        "struct.unpack(padding, text)",
        "struct.size(padding)",
        "string.rep('a', 1e6)",
        "text:upper()",
        "text:find(class)",
        "text:find('%b x')",
        "text:gsub('.', '')",
        "table.sort(numbers)",
        "table.concat(numbers)",
        "table.remove(numbers, 1)",
        "table.maxn(numbers)",
        "table.foreach(numbers, coroutine.running)",
        "loadstring(code)",
    ];
    let repeated = [
        "text .. 'a'",
        "text < text",
        "text:find('a', 1, true)",
        "redis.sha1hex(text)",
        "next(emptied)",
        "collectgarbage()",
    ];
    let repeated = repeated.map(|work| format!("for i = 1, 20 do local _ = {work} end"));
    let mut core = Core::new();
    core.server.poll_count_max = Some(10);
    for work in single.into_iter().chain(repeated.iter().map(String::as_str)) {
        core.server.call_count = 0;
        let reply = core.eval(&format!("{prelude} do {work} end"));
        assert!(reply.starts_with("-ERR Script killed"), "{work}: {reply:.80}");
    }
    core.server.call_count = 0;
    assert_eq!(core.eval(&format!("{prelude} return #numbers")), r":20000\r\n");
}

#[test]
fn running_out_of_memory_is_an_error_and_frees_it() {
    let mut core = Core::new();
    let doubled = "local t = {('a'):rep(1000)} for i = 1, 15 do t = {t, t, t} end";
    for source in [
        "local s = 'a' while true do s = s .. s end",
        "local t = {} while true do t[#t + 1] = {} end",
        "return ('a'):rep(2e9)",
        "return cjson.decode('[' .. ('{},'):rep(1e6) .. '1]')",
        "return cmsgpack.unpack('\\221\\0\\255\\255\\255' .. ('\\144'):rep(1e6))",
        "local t, s = {}, ('a'):rep(1e6) for i = 1, 1000 do t[i] = s end redis.call(unpack(t))",
        &format!("{doubled} return cjson.encode(t)"),
        &format!("{doubled} return cmsgpack.pack(t)"),
    ] {
        assert_eq!(
            core.eval(source),
            r"-ERR Error running script SHA, not enough memory\r\n",
            "{source}"
        );
        assert!(core.interpreter.script_bytes() < ALLOWANCE_BYTES / 8, "{source}");
    }
    assert_eq!(
        core.eval(&format!("{doubled} return t")),
        r"-ERR the script's reply is too large\r\n"
    );
}

#[test]
fn a_coroutine_can_be_resumed_with_no_memory_left() {
    let source = "
        local many, hoard = {}, nil
        for i = 1, 7000 do many[i] = i end
        local thread = coroutine.create(function() end)
        local function grow() while true do hoard = {hoard} end end
        local function exhaust(...) pcall(grow) return coroutine.resume(thread, ...) end
        pcall(exhaust, unpack(many))
        return 1";
    assert_eq!(Core::new().eval(source), r":1\r\n");
}

#[test]
fn deep_recursion_is_an_error() {
    let mut core = Core::new();
    for (source, problem) in [
        ("local function f() ('a'):gsub('a', f) end f()", "C stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "C stack overflow"),
        ("return ('a'):rep(1e5):find(('a?'):rep(1e5))", "pattern too complex"),
        ("return assert(loadstring(('('):rep(1e5)))", "too many syntax levels"),
        ("cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6))", "too many nested"),
        ("cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)", "excessive nesting"),
        ("cmsgpack.unpack(('\\145'):rep(1e6))", "stack overflow"),
        ("cmsgpack.unpack(('\\1'):rep(1e4))", "stack overflow"),
        ("struct.unpack(('b'):rep(1e4), ('a'):rep(1e4))", "stack overflow"),
        ("local t = {} t[1] = t return t", "ERR reached lua stack limit"),
        ("local t = {} t.map = {a = t} return t", "ERR reached lua stack limit"),
    ] {
        let reply = core.eval(source);
        assert!(reply.contains(problem), "{source}: {reply}");
    }
}
