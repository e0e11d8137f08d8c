//! Runs `rondo-bench` against a real Redis.

mod outages;
mod redis_benchmark;
mod traffic;

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::thread;

use rondo_testkit::{Authority, Port, Server, wait_until};
use serde_json::Value;

fn command(port: u16, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo-bench"));
    command.args(["-p", &port.to_string()]).args(shell_words::split(arguments).unwrap());
    command
}

fn bench(port: u16, arguments: &str) -> Output {
    command(port, arguments).output().unwrap()
}

/// The lines that `MONITOR` shows while `load` runs.
fn monitored(server: &Server, load: impl FnOnce()) -> Vec<String> {
    let mut monitor = server.client();
    monitor.check("MONITOR", "+OK");
    load();
    server.client().call("ECHO end");
    let lines = std::iter::repeat_with(|| monitor.read().text().to_string());
    lines.take_while(|line| !line.ends_with(r#""ECHO" "end""#)).collect()
}

#[track_caller]
fn report(server: &Server, arguments: &str) -> Value {
    let output = bench(server.port(), &format!("--json {arguments}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn check_failure(port: u16, arguments: &str, expected: &str) {
    let output = bench(port, arguments);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains(expected), "{message}");
}

#[test]
fn loads_a_server_through_tls_and_through_its_unix_socket() {
    let (authority, port) = (Authority::generate(), Port::reserve());
    let (number, socket) = (port.number().to_string(), authority.path("socket"));
    let more = ["--tls-port", &number, "--tls-auth-clients", "no", "--unixsocket", &socket];
    let server = Server::redis(&authority.arguments(&more));
    let tls = format!("--tls --cacert {} -c 3 -P 4 --keys 30 -d 40000", authority.path("ca.pem"));
    for load in ["--fill", "-n 100", "-n 100 --no-io-uring"] {
        let output = bench(port.number(), &format!("{tls} --host localhost {load}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    server.client().check("STRLEN key:000000000029", ":40000");
    check_failure(port.number(), &tls, "certificate verify failed");
    check_failure(port.number(), "--tls --host localhost", "certificate verify failed");

    for trust in [format!("--cacert {}", authority.path("ca.pem")), "--insecure".into()] {
        assert!(bench(port.number(), &format!("--tls {trust} -t ping -c 1 -n 1")).status.success());
    }

    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo-bench"));
    let output = command.args(["--socket", &socket, "--fill", "--keys", "50"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    server.client().check("DBSIZE", ":50");
    assert!(bench(port.number(), &format!("-s {socket} -n 7 incr n")).status.success());
    server.client().check("GET n", "7");
}

#[test]
fn fills_every_key_and_reads_them_back() {
    let server = Server::redis(&[]);
    assert_eq!(report(&server, "--keys 1001 -n 50 --set-percent 0")["misses"], 50);
    assert_eq!(report(&server, "--keys 1001 --fill -P 7 --threads 3")["operations"], 1001);
    server.client().check("DBSIZE", ":1001");
    assert_eq!(
        server.client().call("GET key:000000001000").text(),
        "000000001000xxxxxxxxxxxxxxxxxxxx"
    );
    for more in ["", "--distribution zipf", "--setup 'HELLO 3'"] {
        let report = report(&server, &format!("--keys 1001 -n 3000 -P 16 {more}"));
        assert_eq!([&report["operations"], &report["misses"]], [3000, 0]);
    }
}

#[test]
fn counts_what_the_server_counts() {
    let server = Server::redis(&[]);
    let report = report(&server, "-s 0.1 -P 5 --command 'MULTI ; INCR n => QUEUED ; EXEC'");
    assert_eq!(server.client().call("GET n").text(), report["operations"].to_string());
}

#[test]
fn carries_values_larger_than_all_its_buffers() {
    let server = Server::redis(&[]);
    let command = "--command 'SET __key__ __value__ ; GET __key__ => __value__'";
    for more in ["", "--no-io-uring"] {
        let report = report(&server, &format!("-c 2 -P 2 -n 4 -d 5000000 {command} {more}"));
        assert_eq!([&report["operations"], &report["misses"]], [4, 0]);
    }
}

#[test]
fn a_fixed_rate_counts_the_wait_behind_a_slow_server() {
    let server = Server::redis(&[]);
    // The last operation is due after 19 ms, and cannot end before 200.
    let report = report(&server, "-c 1 -n 20 --rate 1000 --command 'DEBUG SLEEP 0.01'");
    assert!(report["latency_us"]["max"].as_f64().unwrap() > 180_000.0, "{report}");
}

#[test]
fn a_fixed_rate_accounts_for_what_it_could_not_send() {
    let server = Server::redis(&[]);
    let report = report(&server, "-c 1 -s 0.05 --rate 1000 --command 'DEBUG SLEEP 0.1'");
    assert_eq!([&report["operations"], &report["unsent"]], [1, 49]);
}

#[test]
fn subscribers_get_every_message() {
    let server = Server::redis(&[]);
    for setup in ["PING", "'HELLO 3'"] {
        let publish = "--command 'PUBLISH channel __value__ => 5'";
        let arguments = format!("-c 2 -P 8 -n 300 --subscribers 5 --setup {setup} {publish}");
        assert_eq!(report(&server, &arguments)["messages"], 1500);
    }
}

#[test]
fn prints_text_by_default() {
    let server = Server::redis(&[]);
    let text = String::from_utf8(bench(server.port(), "-n 10").stdout).unwrap();
    assert!(text.starts_with("operations     10 in "), "{text}");
    assert!(text.contains("latency p99.9 "), "{text}");
}

#[test]
fn says_what_went_wrong() {
    let server = Server::redis(&[]);
    server.client().call("SET key:000000000000 other");
    for (arguments, expected) in [
        ("-n 3 --keys 1 --set-percent 0", "3 replies were wrong; the first: GET got \"other\""),
        ("-n 1 --command NOPE", "NOPE got the error \"ERR unknown command"),
        ("-n 1 --command 'MULTI ; INCR key:000000000000 ; EXEC'", "EXEC got the error"),
        ("--setup 'SELECT 99'", "DB index is out of range"),
        ("-c 1 --command 'BLPOP empty 0' --timeout-seconds 0.2", "no reply for 200ms"),
        ("-c 1 --command QUIT --reconnect-seconds 0", "the server closed a connection"),
        ("--setup 'PING => no'", "refused a new connection's first commands"),
        ("--distribution uniform --zipf-exponent 2", "does not go with"),
        ("--zipf-exponent 2 --command 'GET __random__'", "no command would follow"),
        ("--ttls 5 --command 'SET a b'", "--ttls needs a command with __ttl__"),
        ("--incompressible --command 'SET a b'", "need a command with __value__"),
        ("--read-through --command 'GET __key__'", "needs a lone GET, and a lone SET"),
        ("--channel news", "--channel needs --subscribers"),
        ("--cluster --command 'INCR a ; INCR b'", "must share a slot"),
        ("-t set -k 1", "write --keys N"),
        ("-t set,gte", "no test \"gte\""),
        ("-t set --fill", "--fill does not go with"),
        ("-s 1 -n 1", "-s SECONDS does not go with"),
        ("-u http://localhost", "-u takes"),
        ("--depth 0", "--depth must be from 1 to 1000000, not 0"),
        ("--rate NaN", "--rate must be from"),
        ("-d 100000000", "over 4 GiB would be in flight"),
        ("--command '0: PING'", "a weight above 0"),
    ] {
        check_failure(server.port(), arguments, expected);
    }
    let unused = Port::reserve();
    check_failure(unused.number(), "", "cannot connect to 127.0.0.1:");
}

#[test]
fn refuses_a_server_of_another_protocol() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n").unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    });
    check_failure(port, "", "not RESP: \"HTTP/1.1 400");
    server.join().unwrap();
}

#[test]
fn follows_a_cluster_whose_slots_are_on_the_move() {
    let buses = [Port::reserve(), Port::reserve()];
    let nodes = buses.each_ref().map(|bus| {
        Server::redis(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()])
    });
    let [mut source, mut target] = nodes.each_ref().map(Server::client);
    source.check("CLUSTER ADDSLOTSRANGE 0 9999", "+OK");
    target.check("CLUSTER ADDSLOTSRANGE 10000 16383", "+OK");
    source
        .check(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[1].port(), buses[1].number()), "+OK");
    for client in [&mut source, &mut target] {
        wait_until(|| client.call("CLUSTER INFO").text().contains("cluster_state:ok"));
    }
    assert_eq!(report(&nodes[0], "--cluster --keys 500 --fill -P 7")["redirections"], 0);
    assert_eq!(source.call("DBSIZE").integer() + target.call("DBSIZE").integer(), 500);

    // The tag's slot is 3300.
    target.check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", source.call("CLUSTER MYID")), "+OK");
    source.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", target.call("CLUSTER MYID")), "+OK");
    let counts = "--command 'INCR {b}' --command 'MULTI ; INCR {b} => QUEUED ; EXEC'";
    let report = report(&nodes[0], &format!("--cluster -n 300 -P 4 {counts}"));
    assert_eq!([&report["operations"], &report["redirections"]], [300, 300]);
    target.check_all("ASKING\nGET {b} => 300");

    // Only the command that was redirected may be sent again.
    source.check("CLUSTER SETSLOT 3300 STABLE", "+OK");
    source.check("SET {b}old 0", "+OK");
    source.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", target.call("CLUSTER MYID")), "+OK");
    let three = "INCR {b}:__id__ ; INCR {b}old ; MULTI ; INCR {b}new ; EXEC";
    self::report(&nodes[0], &format!("--cluster --keys 1 -n 20 -c 2 -P 3 --command '{three}'"));
    source.check("GET {b}old", "20");
    target.check_all("ASKING\nGET {b}:0 => 20\nASKING\nGET {b}new => 20");
    assert!(
        bench(nodes[0].port(), "--cluster -t ping,mset,lpush -r 9 -n 50 -c 2").status.success()
    );
    check_failure(Server::redis(&[]).port(), "--cluster", "cluster support disabled");
}
