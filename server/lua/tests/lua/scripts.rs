//! What scripts see, return and raise.

use rondo_lua::{Flags, Propagation};

use crate::{Core, key_table, printed};

#[test]
fn scripts_answer_as_in_redis() {
    let mut core = Core::new();
    let lines = include_str!("recorded.txt").lines();
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let differences: Vec<_> = lines
        .chunks(2)
        .map(|case| (case[0], case[1].trim_start(), core.eval(case[0])))
        .filter(|(_, expected, found)| expected != found)
        .collect();
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn every_kind_of_reply_passes_through_lua() {
    let mut core = Core::new();
    let mut relay = |reply: &str| {
        let source = "redis.setresp(3) return {redis.pcall('raw', ARGV[1])}";
        core.eval_with(source, &[], &[reply]).replace(r"\r\n", "\r\n")
    };
    for reply in [
        "+OK\r\n",
        "-WRONGTYPE no\r\n",
        ":-7\r\n",
        "$4\r\na\r\nb\r\n",
        "*2\r\n*0\r\n#t\r\n",
        ",1.5\r\n",
        ",inf\r\n",
        "(123\r\n",
        "=5\r\ntxt:a\r\n",
        "%1\r\n$1\r\na\r\n:1\r\n",
        "~1\r\n$1\r\na\r\n",
    ] {
        assert_eq!(relay(reply), format!("*1\r\n{reply}"));
    }
    assert_eq!(relay("$-1\r\n"), "*1\r\n#f\r\n");
    assert_eq!(relay("_\r\n"), "*0\r\n");
    assert_eq!(relay("|1\r\n:1\r\n:2\r\n:3\r\n"), "*1\r\n:3\r\n");
}

#[test]
fn an_error_says_whether_a_command_made_it() {
    let mut core = Core::new();
    for (source, is_counted) in [
        ("redis.call('x')", true),
        ("return redis.pcall('x')", true),
        ("error('x')", false),
        ("return redis.error_reply('A b')", false),
    ] {
        let script = core.interpreter.load_script(source.as_bytes(), key_table).unwrap();
        printed(&[], &[], |invocation, reply| {
            let outcome = core.interpreter.run_script(&script, invocation, &mut core.server, reply);
            assert_eq!(outcome.unwrap_err().is_counted, is_counted, "{source}");
            Ok(())
        });
    }
}

#[test]
fn the_host_decides_permissions_and_propagation() {
    let mut core = Core::new();
    let source = "return {redis.acl_check_cmd('echo', 1), redis.acl_check_cmd('raw')}";
    assert_eq!(core.eval(source), r"*2\r\n:1\r\n_\r\n");
    assert!(core.eval("redis.acl_check_cmd('x')").starts_with("-ERR Invalid command passed"));
    assert!(core.eval("redis.acl_check_cmd('echo')").starts_with("-ERR Wrong number of args"));
    core.eval("server.set_repl(server.REPL_AOF)");
    assert_eq!(core.server.propagation, Some(Propagation::AOF));
}

#[test]
fn shebangs_give_flags_and_keep_line_numbers() {
    let mut core = Core::new();
    let mut flags = |source: &str| {
        let script = core.interpreter.load_script(source.as_bytes(), key_table);
        script.map(|script| script.flags).map_err(|error| error.to_string())
    };
    assert_eq!(flags("return 1"), Ok(None));
    assert_eq!(flags("#!lua flags=\n"), Ok(Some(Flags::empty())));
    let both = Flags::NO_WRITES | Flags::ALLOW_OOM;
    assert_eq!(flags("#!lua flags=no-writes,allow-oom\r\n"), Ok(Some(both)));
    for (source, error) in [
        ("#!lua", "ERR Invalid script shebang"),
        ("#!lua \"\n", "ERR Invalid engine in script shebang"),
        ("#!LUA\n", "ERR Unexpected engine in script shebang: #!LUA"),
        ("#!lua a=b\n", "ERR Unknown lua shebang option: a=b"),
        ("#!lua flags=no-writes,\n", "ERR Unexpected flag in script shebang: "),
    ] {
        assert_eq!(flags(source), Err(error.to_owned()));
    }
    assert!(core.eval("#!lua\nerror('x')").ends_with(r"on @user_script:2.\r\n"));
}

#[test]
fn a_script_leaves_nothing_for_the_next() {
    let mut core = Core::new();
    let probe = "return cjson.encode{#KEYS, #ARGV, KEYS.x, getmetatable(ARGV), cjson.encode(1.25), \
                 collectgarbage('setpause', 200), true}";
    let clean = core.eval_with(probe, &["a"], &[]);
    assert!(clean.contains(r#"[1,0,null,null,"1.25",200,true]"#), "{clean}");
    for source in [
        "KEYS[3] = 'c'",
        "KEYS.x = 1 setmetatable(ARGV, {})",
        "cjson.encode_number_precision(1) collectgarbage('setpause', 900) error('x')",
    ] {
        core.eval_with(source, &["a", "b"], &["c"]);
        assert_eq!(core.eval_with(probe, &["a"], &[]), clean, "{source}");
    }
}

#[test]
fn any_core_runs_a_script_and_forgets_it_once_dropped() {
    let script = Core::new().interpreter.load_script(b"return ARGV[1]", key_table).unwrap();
    let mut other = Core::new();
    let reply = printed(&[], &["a"], |invocation, reply| {
        other.interpreter.run_script(&script, invocation, &mut other.server, reply)
    });
    assert_eq!(reply, r"$1\r\na\r\n");
    drop(script);
    for number in 0..5000 {
        other.eval(&format!("return {number}"));
    }
    assert!(other.interpreter.script_bytes() < 200_000);
    other.interpreter.forget_scripts();
    assert_eq!(other.interpreter.script_bytes(), 0);
}
