//! Configuration files, as operators bring them from Redis and Valkey.

use crate::support::*;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

fn setting(server: &Server, name: &str) -> String {
    server.client().call_args(&["CONFIG", "GET", name]).texts().remove(1)
}

fn start_on(content: &str) -> Server {
    let (_file, path) = temporary_file(&content.replace('\n', "\r\n"));
    Server::from_command(with_config_file(path), &["--pidfile", "pid"])
}

#[test]
fn the_stock_file_applies_and_its_ignored_lines_are_named() {
    let stock = fs::read_to_string(Server::peer("redis/etc/redis.conf")).unwrap();
    let server = start_on(&stock);
    assert_eq!(setting(&server, "lazyfree-lazy-expire"), "no");
    let log = server.log();
    let line = log.lines().find(|line| line.contains("no meaning")).unwrap();
    assert!(line.contains(" dynamic-hz, ") && !line.contains("tcp-keepalive"), "{line}");
}

#[test]
fn a_bad_value_that_a_release_took_is_logged_and_left_out() {
    let lines = [
        ("cluster-slot-stats-enabled", "true", "no"),
        ("commandlog-large-reply-max-len", "-1", "128"),
        ("commandlog-request-larger-than", "-5", "1048576"),
        ("repl-diskless-load", "yes", "disabled"),
        ("stream-idmp-duration", "0", "100"),
    ];
    let server = start_on(&lines.map(|(name, value, _)| format!("{name} {value}\n")).concat());
    for ((name, value, default), number) in lines.into_iter().zip(1..) {
        assert_eq!(setting(&server, name), default);
        assert!(server.log().contains(&format!("line {number}: '{name} {value}': argument")));
        let reply = server.client().call(&format!("CONFIG SET {name} {value}"));
        assert!(reply.to_string().contains("CONFIG SET failed"), "{reply}");
    }
    server.client().check("CONFIG REWRITE", "+OK");
    assert_eq!(setting(&start_on("availability-zone rack 1"), "availability-zone"), "rack 1");
}

#[test]
fn every_directive_of_both_peers_takes_their_default() {
    for peer in [Server::redis(&[]), Server::valkey(&[])] {
        let settings = peer.client().call("CONFIG GET *").texts();
        let lines = settings.chunks(2).map(|pair| format!("{} '{}'\n", pair[0], pair[1]));
        let server = start_on(&String::from_iter(lines));
        assert_eq!(setting(&server, "syslog-ident"), setting(&peer, "syslog-ident"));
    }
}

#[test]
fn the_example_file_starts_the_server() {
    let command =
        with_config_file(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tuning/rondo.conf"));
    Server::from_command(command, &[]).client().check("PING", "+PONG");
}

#[test]
fn included_files_standard_input_and_arguments_apply_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &str| fs::write(dir.path().join(name), content).unwrap();
    write("main.conf", "hz 1\ninclude part-*.conf\ninclude none-*.conf\n");
    write("part-a.conf", "hz 2\ndatabases 2\nmaxclients 2\ntcp-backlog 2");
    write("part-b.conf", "databases 3\nmaxclients 3\ntcp-backlog 3");
    write("input", "maxclients 40\ntcp-backlog 4");
    let mut command = Command::new("sh");
    command.args(["-c", "exec \"$0\" main.conf \"$@\" - < input", BINARY]).current_dir(&dir);
    let server = Server::from_command(command, &["--tcp-backlog", "50"]);
    let values =
        ["hz", "databases", "maxclients", "tcp-backlog"].map(|name| setting(&server, name));
    assert_eq!(values, ["2", "3", "40", "50"]);
}

#[test]
fn a_bad_file_stops_the_start_with_its_place_and_cause() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a.conf");
    assert!(startup_error(with_config_file(&path), &[]).contains("a.conf: No such file"));
    for (line, cause) in [
        ("maxclient 5", "unknown directive; the nearest is 'maxclients'"),
        ("loadmodule /lib/json.so", "modules cannot be loaded"),
        ("include gone.conf", "No such file"),
    ] {
        fs::write(&path, format!("\r\n{line}\r\n")).unwrap();
        let error = startup_error(with_config_file(&path), &[]);
        assert!(error.contains(&format!("a.conf, line 2: '{line}': {cause}")), "{error}");
    }
    File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert!(startup_error(with_config_file(&path), &[]).contains("file too large"));
}

#[test]
fn a_percentage_for_maxmemory_is_read_as_bytes_and_rewritten_as_it_was_given() {
    let (_file, path) = temporary_file("maxmemory 100%\n");
    let server = Server::from_command(with_config_file(&path), &[]);
    let mut client = server.client();
    let installed_bytes = client.info("total_system_memory").parse().unwrap();
    let group_bytes = rondo_cgroup::memory_limit_bytes(Path::new("/"));
    let whole_bytes = group_bytes.unwrap_or(u64::MAX).min(installed_bytes);
    assert_eq!(setting(&server, "maxmemory"), whole_bytes.to_string());
    for (given, bytes) in [("25%", whole_bytes / 4), ("0%", 0), ("123456789", 123_456_789)] {
        client.check_all(&format!("CONFIG SET maxmemory {given}\nCONFIG REWRITE"));
        for bad in ["101%", "-1%", "%", "1.5%"] {
            client.check_start(&format!("CONFIG SET maxmemory {bad}"), "-ERR");
        }
        assert_eq!(setting(&server, "maxmemory"), bytes.to_string());
        assert_eq!(client.info("maxmemory"), bytes.to_string());
        assert!(fs::read_to_string(&path).unwrap().starts_with(&format!("maxmemory {given}\n")));
    }
}

#[test]
fn setting_a_directive_with_no_meaning_is_remembered_and_logged() {
    let server = Server::start(BINARY, 1, &[]);
    server.client().check("CONFIG SET activerehashing NO", "+OK");
    assert_eq!(setting(&server, "activerehashing"), "no");
    assert!(server.log().contains("no meaning in Rondo: activerehashing\n"));
}

#[test]
fn all_that_a_redis_lets_a_tool_set_again_can_be_set_again() {
    let (server, redis) = (Server::start(BINARY, 2, &[]), Server::redis(&[]));
    let (client, oracle) = (&mut server.client(), &mut redis.client());
    let settings = client.call("CONFIG GET *").texts();
    for pair in settings.chunks(2) {
        let request = ["CONFIG", "SET", &pair[0], &pair[1]];
        let reply = client.call_args(&request).to_string();
        assert!(reply == "+OK" || reply == oracle.call_args(&request).to_string(), "{reply}");
    }
    let refusal = client.call("CONFIG SET shards 3").to_string();
    assert!(refusal.ends_with("can't set immutable config"), "{refusal}");
}

#[test]
fn the_delay_of_a_load_is_shown_only_by_name_and_is_obeyed() {
    let server = Server::start(BINARY, 2, &["--key-load-delay", "50000"]);
    let client = &mut server.client();
    client
        .check_all("CONFIG GET key-load-delay => [key-load-delay, 50000]\nCONFIG GET key-l* => []");
    client.check_all("MSET a 1 b 2");
    let start = std::time::Instant::now();
    client.check_all("DEBUG RELOAD\nDBSIZE => :2");
    assert!(start.elapsed().as_millis() >= 100);
}
