//! Hosts that restrict the server: real seccomp filters, and limits on descriptors.

use std::process::Command;
use std::{fs, thread};

use crate::support::*;
use crate::tls;
use serde_json::{Value, json};

const EPERM: u32 = 1;
const URING_CALLS: [&str; 3] = ["io_uring_setup", "io_uring_enter", "io_uring_register"];

/// Runs `work` on a thread whose filter its children inherit.
fn under_filter<T: Send>(
    rules: Vec<Value>,
    on_match: Value,
    otherwise: Value,
    work: impl FnOnce() -> T + Send,
) -> T {
    let filter = json!({ "filter": rules, "match_action": on_match, "mismatch_action": otherwise });
    let source = json!({ "only": filter }).to_string();
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let programs = seccompiler::compile_from_json(source.as_bytes(), architecture).unwrap();
    let filtered = || {
        seccompiler::apply_filter(&programs["only"]).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

fn calls(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| json!({ "syscall": name })).collect()
}

/// The server, with `soft:hard` as its limit on open files. Another process sets it, so that a
/// filter can forbid a process to set its own.
fn with_open_files(limit: &str) -> Command {
    let mut command = Command::new("sh");
    let script = format!("prlimit --pid $$ --nofile={limit} && exec \"$@\"");
    command.args(["-c", &script, "sh"]);
    let server = Server::command(BINARY, 2);
    command.arg(server.get_program()).args(server.get_args());
    command
}

fn assert_serves(server: &Server) {
    let mut client = server.client();
    client.check("SET key 1", "+OK");
    assert_eq!(client.call("GET key").text(), "1");
}

/// The other tests take whichever back end they get, so this one tells when that is never io_uring.
#[test]
fn auto_chooses_io_uring() {
    if let Err(error) = rondo_net::UringDriver::probe() {
        return cannot_run(&error.to_string());
    }
    let server = Server::start(BINARY, 2, &["--io-backend", "auto", "--appendonly", "yes"]);
    assert_eq!(server.client().info("multiplexing_api"), "io_uring");
    assert!(!server.log().contains("unavailable"), "{}", server.log());
}

#[test]
fn auto_falls_back_to_epoll_with_one_line_however_io_uring_is_denied() {
    for call in URING_CALLS {
        for action in [json!({ "errno": EPERM }), json!("kill_process")] {
            let start = || Server::start(BINARY, 3, &["--io-backend", "auto"]);
            let server = under_filter(calls(&[call]), action, json!("allow"), start);
            assert_serves(&server);
            assert_eq!(server.client().info("multiplexing_api"), "epoll");
            let log = server.log();
            let lines = Vec::from_iter(log.lines().filter(|line| line.contains("io_uring")));
            assert!(matches!(lines[..], [line] if line.contains("allow io_uring_setup")), "{log}");
        }
    }
}

#[test]
fn asking_for_io_uring_where_it_is_denied_is_an_error() {
    let start = || startup_error(Server::command(BINARY, 2), &["--io-backend", "io_uring"]);
    let error = under_filter(calls(&URING_CALLS), json!({ "errno": EPERM }), json!("allow"), start);
    assert!(error.contains("io_uring is unavailable: Operation not permitted"), "{error}");
}

#[test]
fn a_filter_that_kills_for_pinning_and_limits_is_survived() {
    let mut rules = calls(&["sched_setaffinity", "mbind", "set_mempolicy", "setrlimit"]);
    let of_itself = json!({ "index": 0, "type": "dword", "op": "eq", "val": 0 });
    let sets = json!({ "index": 2, "type": "qword", "op": "ne", "val": 0 });
    rules.push(json!({ "syscall": "prlimit64", "args": [of_itself, sets] }));
    let start = || Server::from_command(with_open_files("200:1000"), &[]);
    let server = under_filter(rules, json!("kill_process"), json!("allow"), start);
    assert_serves(&server);
    assert!(server.log().contains("Running unpinned") && server.log().contains("ulimit -n"));
    assert_eq!(server.client().call("CONFIG GET maxclients").texts()[1], "164");
}

#[test]
fn calls_that_only_tune_the_server_may_be_refused() {
    use nix::libc::{IPPROTO_TCP, PR_SET_THP_DISABLE};
    let with = |call, index, value| json!({ "syscall": call, "args": [{ "index": index, "type": "dword", "op": "eq", "val": value }] });
    let mut rules = calls(&["prlimit64", "madvise", "setpriority", "sched_setaffinity"]);
    rules.extend([with("prctl", 0, PR_SET_THP_DISABLE), with("setsockopt", 1, IPPROTO_TCP)]);
    let start = || Server::spawn(Server::command(BINARY, 2), &[]);
    let server = under_filter(rules, json!({ "errno": EPERM }), json!("allow"), start);
    server.await_log("Ready to accept");
    assert_serves(&server);
    assert!(server.log().contains("disable-thp has no effect"));
}

#[test]
fn the_shipped_seccomp_profile_allows_all_that_the_server_does() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tuning/seccomp.json");
    let profile: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let groups = profile["syscalls"].as_array().unwrap().iter();
    let is_ours = |group: &&Value| cfg!(target_arch = "x86_64") || group["includes"].is_null();
    let names = groups.filter(is_ours).flat_map(|group| group["names"].as_array().unwrap());
    let rules = names.map(|name| json!({ "syscall": name })).collect();
    let (ours, port) = (Authority::generate(), Port::reserve());
    let (number, dir) = (port.number().to_string(), ours.path(""));
    let own = [
        "--unixsocket",
        "socket",
        "--pidfile",
        "pid",
        "--tls-port",
        &number,
        "--tls-ca-cert-dir",
        &dir,
    ];
    let start = || Server::start(BINARY, 2, &ours.arguments(&own));
    let mut server = under_filter(rules, json!("allow"), json!("kill_process"), start);
    assert_serves(&server);
    let mut secure = tls::open(&port, &tls::trusting(&ours, Some(&ours)));
    assert_eq!(call_on(&mut secure, "PING").unwrap().text(), "PONG");
    assert!(server.client().call("INFO everything").text().contains("used_memory_rss"));
    assert!(!server.log().contains("kills") && !server.log().contains("unpinned"));
    server.signal("SIGTERM");
    assert!(server.wait_for_exit().success());
}

#[test]
fn maxclients_fits_the_hard_limit_on_open_files() {
    let server = Server::from_command(with_open_files("100:1000"), &[]);
    assert_eq!(server.client().call("CONFIG GET maxclients").texts()[1], "964");
    assert!(startup_error(with_open_files("30:30"), &[]).contains("no room for clients"));
}

#[test]
fn without_descriptors_new_clients_are_refused_and_old_ones_kept() {
    let server = Server::start(BINARY, 2, &[]);
    let id = server.process_id().to_string();
    output_of(Command::new("prlimit").args(["--pid", &id, "--nofile=24"]));
    let admit = || {
        let mut client = server.client();
        client.send("PING");
        client.try_read().is_ok_and(|reply| reply.to_string() == "+PONG").then_some(client)
    };
    let mut clients: Vec<Client> = (0..24).map_while(|_| admit()).collect();
    assert!((1..24).contains(&clients.len()));
    for _ in 0..3 {
        assert_eq!(server.client().read().to_string(), "-ERR max number of clients reached");
    }
    clients.iter_mut().for_each(|client| client.check("PING", "+PONG"));
    clients.clear();
    wait_until(|| admit().is_some());
}
