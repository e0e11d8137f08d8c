//! Scripts and functions.

use crate::support::*;

const SPIN: &str = "while true do pcall(function() while true do end end) end";

fn digest(client: &mut Client, script: &str) -> String {
    client.call_args(&["EVAL_RO", "return redis.sha1hex(ARGV[1])", "0", script]).text()
}

fn library(name: &str, function: &str, body: &str) -> String {
    let callback = format!("function(KEYS, ARGV) {body} end");
    format!("#!lua name={name}\\nredis.register_function('{function}', {callback})")
}

/// Waits until `count` scripts have become busy. A `PING` sent sooner could share the round of the
/// last one, and so wait for it.
fn wait_for_busy(server: &Server, count: usize, client: &mut Client) {
    wait_until(|| server.log().matches("is still running").count() == count);
    wait_until(|| matches!(client.call("PING"), Frame::Error(_)));
}

#[test]
fn scripts_run_commands_on_declared_and_computed_keys() {
    // The second run of each is routed by what the first has proved.
    let script = r#"
        EVAL "return {KEYS, ARGV}" 2 a b c => [[a, b], [c]]
        EVAL "for i, key in ipairs(KEYS) do redis.call('set', key, i) end" 4 a b c d => nil
        EVAL "return redis.call('mget', unpack(KEYS))" 3 a b d => [1, 2, 4]
        EVAL "return redis.call('get', ARGV[1])" 1 a c => 3
        EVAL "return redis.call('dbsize')" 1 a => :4
        EVAL "redis.call('rename', KEYS[1], 'e') redis.call('rename', 'e', KEYS[1])" 1 a => nil
        EVAL "return redis.call(ARGV[1], KEYS[1], ARGV[2])" 1 a publish 1 => :0
        EVAL "return redis.call(ARGV[1], KEYS[1], ARGV[2])" 1 a mget d => [1, 4]
        EVAL "redis.call('select', 1) return redis.call('get', KEYS[1])" 1 a => nil
        GET a => 1
    "#;
    check_transcript(&script.repeat(2));
}

#[test]
fn bad_calls_get_redis_errors() {
    check_transcript(
        r#"
        EVAL "return 1" x => -ERR value is not an integer or out of range
        EVAL "return 1" -1 => -ERR Number of keys can't be negative
        EVAL "return 1" 9223372036854775807 a => -ERR Number of keys can't be greater than number of args
        EVALSHA short x => -NOSCRIPT No matching script. Please use EVAL.
        EVAL "return redis.pcall('nothing')" 0 => -ERR Unknown Redis command called from script
        EVAL "return redis.pcall('get')" 0 => -ERR Wrong number of args calling Redis command from script
        EVAL "return redis.pcall('exec')" 0 => -ERR This Redis command is not allowed from script
        EVAL_RO "return redis.pcall('publish', 'a', 1)" 0 => -ERR Write commands are not allowed from read-only scripts.
        EVAL '#!lua' 0 => -ERR Invalid script shebang
        EVAL " #!lua" 0 => -ERR Error compiling script (new function): user_script:1: unexpected symbol near '#'
        SCRIPT DEBUG YES => -ERR Rondo has no Lua debugger. Use redis.log to trace a script.
        SCRIPT FLUSH later => -ERR SCRIPT FLUSH only support SYNC|ASYNC option
        SCRIPT KILL => -NOTBUSY No scripts in execution right now.
        "#,
    );
}

#[test]
fn flags_in_a_shebang_are_kept_to() {
    check_transcript(
        r##"EVAL "#!lua flags=no-writes\nreturn redis.pcall('set', 'a', 1)" 0 => -ERR Write commands are not allowed from read-only scripts.
         EVAL_RO "#!lua\nreturn 1" 0 => -ERR Can not execute a script with write flag using *_ro command.
         CLIENT PAUSE 600000 WRITE => +OK
         EVAL "#!lua flags=no-writes\nreturn 1" 0 => :1"##,
    );
}

#[test]
fn the_cache_changes_in_the_order_of_a_pipeline() {
    with_client(|client| {
        let script = "return redis.call('exists', KEYS[1])";
        let name = digest(client, script);
        let run = format!("EVALSHA {} 1 key", name.to_uppercase());
        let (load, eval) =
            (format!("SCRIPT LOAD \"{script}\""), format!("EVAL \"{script}\" 1 key"));
        let exists = format!("SCRIPT EXISTS {name} other");
        let replies =
            client.pipeline([&run, &load, &run, "SCRIPT FLUSH", &run, &eval, &run, &exists]);
        let missing = "-NOSCRIPT No matching script. Please use EVAL.";
        let replies: Vec<_> = replies.iter().map(Frame::to_string).collect();
        assert_eq!(replies, [missing, &name, ":0", "+OK", missing, ":0", ":0", "[:1, :0]"]);
    });
}

#[test]
fn only_the_least_recently_used_eval_scripts_are_evicted() {
    with_client(|client| {
        let names = ["return 0", "return 1", "return 2"].map(|script| digest(client, script));
        client.check("SCRIPT FLUSH", "+OK");
        client.check_all("EVAL 'return 0' 0\nSCRIPT LOAD 'return 0'");
        client.pipeline((1..=500).map(|number| format!("EVAL 'return {number}' 0")));
        client.check(&format!("EVALSHA {} 0", names[1]), ":1");
        client.check("EVAL 'return 501' 0", ":501");
        client.check(&format!("SCRIPT EXISTS {}", names.join(" ")), "[:1, :1, :0]");
        assert_eq!(client.info("number_of_cached_scripts"), "501");
        assert_eq!(client.info("evicted_scripts"), "1");

        assert_ne!(client.info("used_memory_lua"), "0");
        client.check("SCRIPT FLUSH ASYNC", "+OK");
        client.await_info("used_memory_lua", 0);
    });
}

#[test]
fn an_error_is_counted_once() {
    with_client(|client| {
        client.call(r#"EVAL "redis.call('select', 99)" 0"#);
        client.call(r#"EVAL "return redis.error_reply('MINE text')" 0"#);
        assert_eq!(client.info("total_error_replies"), "2");
        assert_eq!(client.info("errorstat_MINE"), "count=1");
    });
}

#[test]
fn a_script_that_takes_too_much_memory_fails_alone() {
    with_client(|client| {
        client.check("CONFIG SET script-memory-limit 2mb", "+OK");
        let reply = client.call("EVAL 'local t = {} while true do t = {t} end' 0").to_string();
        assert!(reply.ends_with("not enough memory"), "{reply}");
        client.check(r#"EVAL "return #('a'):rep(100000)" 0"#, ":100000");
    });
}

#[test]
fn the_effects_of_a_script_count_against_its_memory() {
    let server = Server::start(BINARY, 2, &["--appendonly", "yes", "--script-memory-limit", "8mb"]);
    let mut client = server.client();
    let script = "local v = ('v'):rep(1000) for i = 1, ARGV[1] do redis.pcall('set', 'k', v) end";
    let mut run = |count| client.call_args(&["EVAL", script, "0", count]).to_string();
    assert!(run("10000").ends_with("not enough memory"));
    assert_eq!(run("500"), "nil");
}

#[test]
fn a_long_reply_of_a_script_is_whole() {
    let lens = (0..300).map(|number| if number % 50 == 0 { 70_000 } else { number * 20 });
    let words = Vec::from_iter(lens.enumerate().map(|(at, len)| at.to_string() + &"-".repeat(len)));
    let request = [&["EVAL", "return ARGV", "0"].map(String::from)[..], &words].concat();
    with_client(|client| assert!(client.call_args(&request).texts() == words));
}

#[test]
fn libraries_are_loaded_replaced_and_removed() {
    let (first, second) = (library("one", "get", "return 1"), library("one", "Get", "return KEYS"));
    let (rival, broken) = (library("two", "GET", ""), library("one", "get", "return +"));
    check_transcript(&format!(
        r#"
        FUNCTION LOAD "{first}" => one
        FUNCTION LOAD "{second}" => -ERR Library 'one' already exists
        FUNCTION LOAD "{rival}" => -ERR Function GET already exists
        FUNCTION LOAD REPLACE "{broken}" => -ERR Error compiling function: user_function:2: unexpected symbol near '+'
        FCALL get 0 => :1
        FCALL_RO get 0 => -ERR Can not execute a script with write flag using *_ro command.
        FCALL get x => -ERR Bad number of keys provided
        MULTI
        FUNCTION LOAD REPLACE "{second}"
        FCALL get 2 a b
        EXEC => [one, [a, b]]
        FUNCTION LIST LIBRARYNAME O* => [[library_name, one, engine, LUA, functions, [[name, Get, description, nil, flags, []]]]]
        FUNCTION LIST LIBRARYNAME x WITHCODE => []
        FUNCTION STATS => [running_script, nil, engines, [LUA, [libraries_count, :1, functions_count, :1]]]
        FUNCTION DELETE one => +OK
        FUNCTION DELETE one => -ERR Library not found
        FUNCTION LOAD "{rival}" => two
        FUNCTION FLUSH => +OK
        FCALL get 0 => -ERR Function not found
        "#
    ));
}

#[test]
fn a_slow_script_makes_all_cores_busy_until_it_is_killed() {
    with_server(|server| {
        let mut others = server.clients::<6>();
        others[0].check("CONFIG SET busy-reply-threshold 5", "+OK");
        let mut caller = server.client();
        // With all shards when it is new, and then with one.
        for count in 1..=2 {
            caller.send(&format!("EVAL '{SPIN}' 1 key"));
            wait_for_busy(server, count, &mut others[0]);
            let busy = "-BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.";
            others.iter_mut().for_each(|other| other.check("GET key", busy));
            others[1].check("FUNCTION KILL", busy);
            others[1].check("SCRIPT KILL", "+OK");
            assert!(caller.read().to_string().starts_with("-ERR Script killed by user"));
            others.iter_mut().for_each(|other| other.check("PING", "+PONG"));
        }
    });
}

#[test]
fn a_slow_function_is_shown_and_killed() {
    with_server(|server| {
        let [mut caller, mut other] = server.clients();
        other.check("CONFIG SET busy-reply-threshold 5", "+OK");
        other.check(&format!("FUNCTION LOAD \"{}\"", library("slow", "spin", SPIN)), "slow");
        caller.send("FCALL spin 0 argument");
        wait_for_busy(server, 1, &mut other);
        assert!(other.call("SCRIPT KILL").to_string().contains("only call FUNCTION KILL"));
        let stats = other.call("FUNCTION STATS");
        let command = stats.field("running_script").field("command");
        assert_eq!(command.to_string(), "[fcall, spin, 0, argument]");
        other.check("FUNCTION KILL", "+OK");
        assert!(caller.read().to_string().starts_with("-ERR Script killed by user"));
    });
}

#[test]
fn only_a_shutdown_ends_a_script_that_has_written() {
    let mut server = Server::start(BINARY, 3, &["--busy-reply-threshold", "5"]);
    let [mut caller, mut other] = server.clients();
    caller.send(&format!("EVAL \"redis.call('set', KEYS[1], 1) {SPIN}\" 1 key"));
    wait_for_busy(&server, 1, &mut other);
    other.check_start("SCRIPT KILL", "-UNKILLABLE");
    other.send("SHUTDOWN NOSAVE");
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_script_on_its_own_keys_leaves_other_shards_free() {
    let server = Server::start(BINARY, 4, &["--busy-reply-threshold", "0"]);
    let mut caller = server.client();
    // Each prints a line and then spins, so two lines mean that two scripts run at once.
    let script =
        "redis.log(redis.LOG_WARNING, 'spinning') while not redis.call('get', KEYS[1]) do end";
    let name = caller.call_args(&["SCRIPT", "LOAD", script]).text();
    let mut callers = server.clients::<32>();
    callers.iter_mut().for_each(|caller| caller.check("PING", "+PONG"));
    for (number, caller) in callers.iter_mut().enumerate() {
        caller.send(&format!("EVALSHA {name} 1 key{number}"));
    }
    wait_until(|| server.log().matches("spinning").count() >= 2);
}

/// Starts a script that holds shard 0 of two for good, and returns the connections to keep open,
/// and a subscriber, a blocked client and an idle one of the other core.
fn beside_endless_script(server: &Server, call: &str) -> (Vec<Client>, [Client; 3]) {
    let mut cores = [Vec::new(), Vec::new()];
    while cores.iter().any(|clients| clients.len() < 3) {
        let mut client = server.client();
        cores[usize::from(client.call("CLIENT INFO").text().contains("io-thread=1"))].push(client);
    }
    // `a` is on shard 1 and `b` on shard 0.
    let [mut spinner, mut first, mut second, mut third] =
        [0, 1, 1, 1].map(|core| cores[core].pop().unwrap());
    let script = format!(
        "\"redis.log(redis.LOG_WARNING, 'spins') while not ARGV[1] do end redis.call({call})\""
    );
    spinner.call(&format!("SCRIPT LOAD {script}"));
    first.check("SUBSCRIBE news", "[subscribe, news, :1]");
    second.send("BLPOP a 0");
    third.await_info("blocked_clients", 1);
    spinner.send(&format!("EVAL {script} 1 b"));
    server.await_log("spins");
    cores[0].push(spinner);
    (cores.into_iter().flatten().collect(), [first, second, third])
}

#[test]
fn messages_and_answers_do_not_wait_for_a_script_on_another_shard() {
    for appendonly in ["no", "yes"] {
        let args = ["--busy-reply-threshold", "100000", "--appendonly", appendonly];
        let server = Server::start(BINARY, 2, &args);
        let (_others, [mut subscriber, mut waiter, mut sender]) =
            beside_endless_script(&server, "'incr', KEYS[1]");
        for message in ["first", "second"] {
            sender.check(&format!("PUBLISH news {message}"), ":1");
            subscriber.expect(&format!("[message, news, {message}]"));
        }
        subscriber.check("PING", "[pong, \"\"]");
        // With the file on, a write is shown only once it is there, behind the script's.
        if appendonly == "no" {
            sender.check("RPUSH a job", ":1");
            waiter.expect("[a, job]");
        }
    }
}

#[test]
fn a_message_waits_for_an_earlier_script_that_may_publish() {
    let server = Server::start(BINARY, 2, &["--busy-reply-threshold", "100000"]);
    let (_others, [mut subscriber, _waiter, mut sender]) =
        beside_endless_script(&server, "'publish', 'news', 'first'");
    sender.check("PUBLISH news second", ":1");
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert!(!subscriber.has_input());
}

#[test]
fn transfers_by_script_keep_their_sum() {
    let transfer = "redis.call('decrby', KEYS[1], 7) redis.call('incrby', KEYS[2], 7)";
    let sum = "local sum = 0 for i = 0, 7 do sum = sum + (redis.call('get', 'k' .. i) or 0) end return sum";
    let server = Server::start(BINARY, 4, &[]);
    in_parallel(4, |index| {
        let mut client = server.client();
        for round in 0..100 {
            let (from, to) = (round % 8, (round + index + 1) % 8);
            client.check(&format!("EVAL \"{transfer}\" 2 k{from} k{to}"), "nil");
            client.check(&format!("EVAL \"{sum}\" 0"), ":0");
        }
    });
}

#[test]
fn a_variable_of_a_library_counts_the_calls_of_all_clients_in_order() {
    const CLIENTS: i64 = 6;
    const CALLS: i64 = 100;
    let server = Server::start(BINARY, 5, &[]);
    let code = "#!lua name=ids
        local last, seen = 0, {}
        redis.register_function('next', function(keys)
            last = last + 1
            seen[last] = string.rep('x', 1000) .. last
            redis.call('rpush', keys[1], last)
            return #seen
        end)";
    let mut client = server.client();
    client.call_args(&["FUNCTION", "LOAD", code]);
    let call_often = |index| {
        let mut client = server.client();
        Vec::from_iter((0..CALLS).map(|_| client.call(&format!("FCALL next 1 {index}")).integer()))
    };
    let mut ids = in_parallel(CLIENTS as usize, call_often).concat();
    ids.sort();
    assert_eq!(ids, Vec::from_iter(1..=CLIENTS * CALLS));

    let heap = |client: &mut Client| client.info_number("used_memory_vm_functions") as i64;
    let heap_bytes = heap(&mut client);
    client.call_args(&["FUNCTION", "LOAD", "REPLACE", code]);
    assert!(heap_bytes - heap(&mut client) > CLIENTS * CALLS * 900);
    client.check("FCALL next 1 key", ":1");
}

#[test]
fn a_seed_holds_for_the_later_scripts_of_every_client_as_in_redis() {
    let draws = |server: Server| {
        let mut clients = server.clients::<5>();
        clients[0].call("EVAL 'math.randomseed(7) math.random()' 0");
        clients[1]
            .call(&format!(r#"FUNCTION LOAD "{}""#, library("l", "f", "return math.random(1e6)")));
        let requests = ["EVAL 'return math.random(1e6)' 1", "FCALL f 1"];
        Vec::from_iter(
            (0..10).map(|at| clients[at % 5].call(&format!("{} {at}", requests[at % 2])).integer()),
        )
    };
    assert_eq!(draws(Server::start(BINARY, 5, &[])), draws(Server::redis(&[])));
}

#[test]
fn watch_and_reset_during_a_busy_script_hold_after_it() {
    let server = Server::start(BINARY, 3, &["--busy-reply-threshold", "5"]);
    let [mut runner, mut watcher, mut resetter] = server.clients();
    resetter.check_all("SELECT 1\nWATCH key");
    runner.send(r#"EVAL "while true do end" 0"#);
    wait_for_busy(&server, 1, &mut watcher);
    watcher.check("WATCH key", "+OK");
    resetter.check("RESET", "+RESET");
    watcher.check("SCRIPT KILL", "+OK");
    runner.read();
    runner.check_all("SET key 0\nSELECT 1\nSET key 1");
    watcher.check_all("MULTI\nGET key\nEXEC => *nil");
    resetter.check_all("MULTI\nGET key\nEXEC => [0]");
}
