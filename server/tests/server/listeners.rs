//! Where the server listens, and changing that while it runs.

use crate::support::*;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

fn answers(host: &str, port: u16) -> bool {
    let reply =
        TcpStream::connect((host, port)).and_then(|mut stream| call_on(&mut stream, "PING"));
    reply.is_ok_and(|reply| reply.to_string() == "+PONG")
}

/// Whether the kernel runs a keepalive timer for the server's end of this connection.
fn has_keepalive(server: &Server, client: &Client) -> bool {
    let client_port = client.stream().local_addr().unwrap().port();
    let ends = format!(":{:04X} 0100007F:{client_port:04X} ", server.port());
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let row = table.lines().find_map(|line| line.split_once(&ends));
    row.and_then(|(_, rest)| rest.split(' ').nth(2)).is_some_and(|timer| timer.starts_with("02:"))
}

#[test]
fn a_port_that_another_rondo_holds_is_named() {
    let first = Server::start(BINARY, 2, &[]);
    let port = first.port().to_string();
    for bind in ["127.0.0.1", "-127.0.0.1"] {
        let error = startup_error(Server::command(BINARY, 2), &["--port", &port, "--bind", bind]);
        assert!(
            error.contains(&format!("127.0.0.1, port {port}: Address already in use")),
            "{error}"
        );
    }
    assert!(answers("127.0.0.1", first.port()));
}

#[test]
fn a_killed_server_frees_its_port_at_once() {
    let port = Port::reserve();
    for _ in 0..3 {
        let _server = Server::start(BINARY, 2, &["--port", &port.number().to_string()]);
        assert!(answers("127.0.0.1", port.number()));
    }
}

#[test]
fn several_addresses_are_served_and_only_an_optional_one_may_be_missing() {
    // 192.0.2.0/24 is set aside for documentation, so no interface has it.
    let server = Server::start(BINARY, 2, &["--bind", "127.0.0.1 127.0.0.2 -::1 -192.0.2.199"]);
    assert!(answers("127.0.0.1", server.port()) && answers("127.0.0.2", server.port()));
    assert!(!answers("127.0.0.3", server.port()));
    assert_eq!(answers("::1", server.port()), TcpListener::bind("[::1]:0").is_ok());

    let error = startup_error(Server::command(BINARY, 1), &["--bind", "127.0.0.1 192.0.2.199"]);
    assert!(error.contains("Could not listen on 192.0.2.199"), "{error}");
    let error = startup_error(Server::command(BINARY, 1), &["--port", "0"]);
    assert!(error.contains("listen nowhere"), "{error}");
}

#[test]
fn a_unix_socket_replaces_only_an_abandoned_one_and_is_removed_at_the_end() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("rondo.sock");
    let name = path.to_str().unwrap();
    let arguments = ["--port", "0", "--unixsocket", name, "--unixsocketperm", "640"];
    let is_refused = || startup_error(Server::command(BINARY, 1), &arguments).contains("in use");

    fs::write(&path, "precious").unwrap();
    assert!(is_refused());
    assert_eq!(fs::read(&path).unwrap(), b"precious");
    fs::remove_file(&path).unwrap();
    drop(UnixListener::bind(&path).unwrap());
    // A child that another test is starting may hold the listener for a moment.
    wait_until(|| UnixStream::connect(&path).is_err());

    let mut server = Server::start(BINARY, 2, &arguments);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(is_refused());
    let info = call_on(&mut UnixStream::connect(&path).unwrap(), "CLIENT INFO").unwrap().text();
    assert!(info.contains(&format!(" addr={name}:0 ")), "{info}");
    server.signal("SIGTERM");
    assert!(server.wait_for_exit().success() && !path.exists());
}

#[test]
fn config_set_moves_the_listeners_and_keeps_the_clients() {
    let (server, port) = (Server::start(BINARY, 2, &[]), Port::reserve());
    let mut client = server.client();
    client.check(&format!("CONFIG SET port {}", port.number()), "+OK");
    assert!(answers("127.0.0.1", port.number()) && !answers("127.0.0.1", server.port()));
    client.check("CONFIG SET bind 127.0.0.2", "+OK");
    assert!(answers("127.0.0.2", port.number()) && !answers("127.0.0.1", port.number()));
    client.check("CONFIG SET bind ''", "+OK");
    assert!(!answers("127.0.0.2", port.number()));
}

#[test]
fn a_config_set_that_cannot_listen_changes_nothing() {
    let server = Server::start(BINARY, 2, &[]);
    let taken = MockServer::listen();
    let taken_port = taken.port().to_string();
    let mut client = server.client();
    for (name, value, reason) in [
        ("port", &*taken_port, "Unable to listen on this port. Check server logs."),
        ("bind", "127.0.0.2 192.0.2.199", "Failed to bind to specified addresses."),
    ] {
        let before = client.call_args(&["CONFIG", "GET", name]);
        assert_eq!(
            client.call_args(&["CONFIG", "SET", name, value]).to_string(),
            format!("-ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        );
        assert_eq!(client.call_args(&["CONFIG", "GET", name]), before);
        assert!(answers("127.0.0.1", server.port()) && !answers("127.0.0.2", server.port()));
    }
}

#[test]
fn new_connections_follow_tcp_keepalive() {
    let server = Server::start(BINARY, 1, &["--tcp-keepalive", "0"]);
    let mut without = server.client();
    without.check("CONFIG SET tcp-keepalive 2147483647", "+OK");
    let with = server.client();
    wait_until(|| has_keepalive(&server, &with));
    assert!(!has_keepalive(&server, &without));
}
