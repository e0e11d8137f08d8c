//! Logging in, and what a client can do before it has.

use crate::support::*;
use std::io::Write;

const NO_LOGIN: &str = "-NOAUTH Authentication required.";
const WRONG: &str = "-WRONGPASS invalid username-password pair or user is disabled.";

fn with_password(test: impl Fn(&Server)) {
    on_shard_counts(BINARY, &["--requirepass", "open sesame"], test);
}

#[test]
fn nothing_runs_before_a_login_or_after_a_reset() {
    with_password(|server| {
        let mut client = server.client();
        client.check_all(&format!(
            "SET a 1 => {NO_LOGIN}
             PING => {NO_LOGIN}
             MULTI => {NO_LOGIN}
             AUTH open => {WRONG}
             AUTH nobody 'open sesame' => {WRONG}
             AUTH a b c => -ERR syntax error
             AUTH 'open sesame' => +OK
             AUTH wrong => {WRONG}
             GET a => nil
             RESET => +RESET
             GET a => {NO_LOGIN}
             HELLO 3 AUTH default wrong => {WRONG}"
        ));
        client.check_start("HELLO 3", "-NOAUTH HELLO must be called");
        assert_eq!(client.call("HELLO 3 AUTH default 'open sesame'").field("proto").integer(), 3);
        assert_eq!(client.info("acl_access_denied_auth"), "4");
        assert!(!client.call("ACL LOG").to_string().contains("sesame"));
        assert!(!server.log().contains("sesame"));
    });
}

#[test]
fn a_pipeline_has_its_rights_from_the_login_on() {
    with_password(|server| {
        let big = format!("SET big {}", "x".repeat(3 << 20));
        let lines = ["SET a 1", "AUTH 'open sesame'", "INCR a", &big, "RESET", "INCR a"];
        let replies = server.client().pipeline(lines);
        let replies = Vec::from_iter(replies.iter().map(ToString::to_string));
        assert_eq!(replies, [NO_LOGIN, "+OK", ":1", "+OK", "+RESET", NO_LOGIN]);
    });
}

#[test]
fn a_new_password_binds_only_new_connections() {
    with_server(|server| {
        let mut old = server.client();
        old.check_start("AUTH x", "-ERR AUTH <password> called without");
        old.check_all("AUTH default anything\n CONFIG SET requirepass p\n PING => +PONG");
        let mut new = server.client();
        new.check("GET a", NO_LOGIN);
        old.check_all("CONFIG GET requirepass => [requirepass, p]\n CONFIG SET requirepass ''");
        new.check("GET a", "nil");
        old.check("ACL SETUSER default off", "+OK");
        server.client().check_all(&format!("GET a => {NO_LOGIN}\n AUTH default x => {WRONG}"));
    });
}

#[test]
fn a_stranger_may_send_only_small_frames() {
    with_password(|server| {
        for (frame, cause) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
            let mut client = server.client();
            client.send_raw(frame);
            client.expect(&format!("-ERR Protocol error: unauthenticated {cause} length"));
            client.expect_closed();
        }
        assert_eq!(server.client().call_args(&["AUTH", &"x".repeat(16384)]).to_string(), WRONG);
    });
}

#[test]
fn a_stranger_that_reads_no_replies_is_dropped() {
    with_password(|server| {
        let [stranger, mut admin] = server.clients();
        let requests = encode(&["HELLO"]).repeat(1000);
        while stranger.stream().write_all(&requests).is_ok() {}
        admin.check("AUTH 'open sesame'", "+OK");
        admin.await_info("client_output_buffer_limit_disconnections", 1);
    });
}

#[test]
fn an_http_request_is_dropped_before_its_body() {
    with_server(|server| {
        for head in ["POST / HTTP/1.1\r\n", "host: localhost\r\n"] {
            let mut client = server.client();
            client.send_raw(format!("{head}\r\nSET a 1\r\n"));
            client.expect_closed();
        }
        server.client().check("GET a", "nil");
        assert_eq!(server.log().matches("SECURITY ATTACK").count(), 1);
    });
}

#[test]
fn a_renamed_command_has_only_its_new_name_and_keeps_its_rules() {
    let renames = ["--rename-command", "get", "Fetch", "--rename-command", "FLUSHALL", ""];
    Server::start(BINARY, 2, &renames).client().check_all(
        "SET a 1
         fETCH a => 1
         GET => -ERR unknown command 'GET'
         FLUSHALL => -ERR unknown command 'FLUSHALL'
         ACL SETUSER default -get
         FETCH a => -NOPERM User default has no permissions to run the 'get' command",
    );
}

#[test]
fn neither_a_new_name_nor_a_rule_hinders_the_replay_of_the_log() {
    let arguments = ["--rename-command", "incr", "bump", "--appendonly", "yes"];
    Server::start(BINARY, 2, &arguments).client().check_all(
        "BUMP a
         ACL SETUSER default -incr
         DEBUG LOADAOF
         GET a => 1",
    );
}

#[test]
fn an_error_in_the_configuration_shows_no_secret() {
    for (arguments, cause) in [
        (&["--requirepass", "hunter2", "hunter2"][..], "wrong number of arguments"),
        (&["--requirepas", "hunter2"], "the nearest is 'requirepass'"),
        (&["--tls-key-file-pass", "hunter2", "hunter2"], "wrong number of arguments"),
        (&["--user", "a", "on", "hunter2"], "Error in user declaration: Syntax error"),
        (&["--user", "a", ">hunter2", "~*", "+@all", "extra"], "operation 'extra': Syntax error"),
        (&["--sentinel auth-pass a 'hunter2"], "unbalanced quotes"),
        (&["--user", "a", ">hunter2", "+nope"], "operation '+nope': Unknown command"),
        (&["--rename-command", "nope", "hunter2"], "No such command"),
        (&["--rename-command", "get", "SET"], "already exists"),
    ] {
        let error = startup_error(Server::command(BINARY, 1), arguments);
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn protected_settings_are_off_by_default() {
    check_transcript(
        "CONFIG GET protected-mode => [protected-mode, yes]
         CONFIG SET dir / => -ERR CONFIG SET failed (possibly related to argument 'dir') - can't set protected config",
    );
}
