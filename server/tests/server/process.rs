//! The process: its arguments, log, signals and threads, and life as a service.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

const READY: &str = "Ready to accept connections";

/// A field of a thread's or a process's `status` file.
fn status_field(directory: &str, name: &str) -> String {
    let status = fs::read_to_string(format!("{directory}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim().to_owned()
}

/// The CPUs that each shard's thread may run on.
fn shard_cpus(server: &Server) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{}/task", server.process_id())).unwrap();
    tasks
        .map(|task| task.unwrap().path().display().to_string())
        .filter(|task| status_field(task, "Name:").starts_with("shard-"))
        .map(|task| status_field(&task, "Cpus_allowed_list:"))
        .collect()
}

#[test]
fn version_and_help_print_and_succeed() {
    let version = concat!("Rondo server v=", env!("CARGO_PKG_VERSION"));
    for (option, start) in [("--version", version), ("-v", version), ("--help", "Usage: rondo")] {
        let output = Command::new(BINARY).arg(option).output().unwrap();
        assert!(output.status.success() && output.stdout.starts_with(start.as_bytes()), "{option}");
    }
}

#[test]
fn stop_signals_end_the_server_in_order_and_a_hang_up_does_not() {
    for signal in ["SIGTERM", "SIGINT"] {
        let mut server = Server::start(BINARY, 3, &["--pidfile", "pid"]);
        let pid_file = server.dir().join("pid");
        assert_eq!(fs::read_to_string(&pid_file).unwrap(), format!("{}\n", server.process_id()));
        server.signal("SIGHUP");
        assert_eq!(server.client().call("PING").text(), "PONG");
        server.signal(signal);
        assert!(server.wait_for_exit().success());
        assert!(server.log().contains(&format!("# Received {signal} scheduling shutdown")));
        assert!(!pid_file.exists());
    }
}

#[test]
fn the_log_file_has_redis_lines_follows_the_level_and_can_be_rotated() {
    let server = Server::spawn(Server::command(BINARY, 1), &["--logfile", "log"]);
    let path = server.dir().join("log");
    let log = || fs::read_to_string(&path).unwrap_or_default();
    wait_until(|| log().contains(READY));
    let line = log().lines().find(|line| line.contains(READY)).unwrap().to_owned();
    let rest = line.strip_prefix(&format!("{}:M ", server.process_id())).unwrap();
    let (time, _) = rest.split_once(" * ").unwrap();
    chrono::NaiveDateTime::parse_from_str(time, "%d %b %Y %H:%M:%S%.3f").unwrap();

    let mut client = server.client();
    client.check("CONFIG SET loglevel verbose", "+OK");
    assert!(!log().contains("Accepted"));
    fs::remove_file(&path).unwrap();
    server.client().check("PING", "+PONG");
    assert!(log().contains(" - Accepted 127.0.0.1:"));
    assert_eq!(server.log(), "");
}

#[test]
fn a_directory_or_log_file_that_cannot_be_used_is_named() {
    for directive in ["--dir", "--logfile"] {
        let error = startup_error(Server::command(BINARY, 1), &[directive, "missing/place"]);
        assert!(error.contains("missing/place: No such file or directory"), "{error}");
    }
}

#[test]
fn a_daemon_is_listening_when_its_command_returns() {
    let arguments = ["--daemonize", "yes", "--pidfile", "pid"];
    let mut parent = Server::spawn(Server::command(BINARY, 2), &arguments);
    assert!(parent.wait_for_exit().success());
    let id = fs::read_to_string(parent.dir().join("pid")).unwrap();
    let daemon = Pid::from_raw(id.trim().parse().unwrap());
    scopeguard::defer!(_ = kill(daemon, Signal::SIGKILL));
    assert_eq!(getsid(Some(daemon)), Ok(daemon));
    Client::connect(parent.port()).unwrap().check("PING", "+PONG");

    let port = parent.port().to_string();
    let error =
        startup_error(Server::command(BINARY, 1), &[&arguments[..], &["--port", &port]].concat());
    assert!(error.contains("Address already in use"), "{error}");
}

#[test]
fn systemd_hears_of_the_start_and_the_stop() {
    let dir = tempfile::tempdir().unwrap();
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut message = [0; 256];
        let len = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    };
    let mut command = Server::command(BINARY, 1);
    command.env("NOTIFY_SOCKET", dir.path().join("notify"));
    // Debian's file says to daemonize, and its unit adds the supervision that overrides it.
    let server = Server::from_command(command, &["--daemonize", "yes", "--supervised", "auto"]);
    assert!(hear().contains("READY=1"));
    server.signal("SIGTERM");
    assert!(hear().contains("STOPPING=1"));
}

#[test]
fn systemd_may_listen_on_an_abstract_socket() {
    use std::os::linux::net::SocketAddrExt;
    let name = format!("rondo-notify-{}", fastrand::u64(..));
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
    let systemd = UnixDatagram::bind_addr(&address).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = Server::command(BINARY, 1);
    command.env("NOTIFY_SOCKET", format!("@{name}"));
    let server = Server::from_command(command, &["--supervised", "systemd"]);
    assert_eq!(server.client().info("process_supervised"), "systemd");
    let mut message = [0; 256];
    let len = systemd.recv(&mut message).unwrap();
    assert!(message[..len].ends_with(b"READY=1\n"));
}

#[test]
fn upstart_sees_the_server_stop_itself_when_it_is_ready() {
    let mut command = Server::command(BINARY, 1);
    command.env("UPSTART_JOB", "rondo");
    let server = Server::from_command(command, &["--supervised", "upstart"]);
    let directory = format!("/proc/{}", server.process_id());
    wait_until(|| status_field(&directory, "State:").starts_with('T'));
    server.signal("SIGCONT");
    server.client().check("PING", "+PONG");
}

#[test]
fn shards_are_pinned_even_when_they_outnumber_the_cpus() {
    let own = status_field("/proc/self", "Cpus_allowed_list:");
    let cpu = own.rsplit([',', '-']).next().unwrap();
    let server = Server::start(BINARY, 3, &["--server-cpulist", cpu]);
    assert_eq!(shard_cpus(&server), [cpu; 3]);
    server.client().check("PING", "+PONG");

    let by_default = Server::from_command(Command::new(BINARY), &["--server-cpulist", cpu]);
    assert_eq!(shard_cpus(&by_default), [cpu]);
}

#[test]
fn used_memory_follows_a_large_value() {
    const VALUE_BYTES: usize = 8 << 20;
    let server = Server::start(BINARY, 2, &[]);
    let mut client = server.client();

    let before = client.info_number("used_memory");
    client.call_args(&["SET", "key", &"x".repeat(VALUE_BYTES)]);
    assert!(client.info_number("used_memory") > before + VALUE_BYTES * 3 / 4);
    client.call("DEL key");
    wait_until(|| client.info_number("used_memory") < before + VALUE_BYTES / 4);
}
