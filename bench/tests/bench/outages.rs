//! Runs that are cut short, or that lose their server.

use std::fs;
use std::process::{Child, Command, Stdio};

use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use rondo_testkit::{Client, Port, Server, wait_until};
use serde_json::Value;

use crate::{bench, check_failure, command};

/// Starts a load that counts in the key `n`, and runs until it is interrupted.
fn start(port: u16, arguments: &str) -> Child {
    let line = format!("--json -c 2 -s 100 --rate 500 --command 'INCR n' {arguments}");
    command(port, &line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn await_load(server: &Server) {
    let mut client = server.client();
    let mut count = || client.call("INCRBY n 0").integer();
    let before = count();
    wait_until(|| count() > before + 5);
}

fn finish(child: Child, code: i32) -> Value {
    let output = child.wait_with_output().unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(code), "{report}");
    report
}

fn press_ctrl_c(child: &Child) {
    Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
}

fn interrupt(child: Child) -> Value {
    press_ctrl_c(&child);
    finish(child, 130)
}

#[test]
fn reports_after_closed_connections_and_ctrl_c() {
    for more in ["", "--no-io-uring"] {
        let server = Server::redis(&[]);
        let log = server.dir().join("log.hlog");
        let child = start(server.port(), &format!("--hdr-log {} {more}", log.display()));
        await_load(&server);
        server.client().call("CLIENT KILL TYPE normal");
        await_load(&server);
        let report = interrupt(child);
        assert_eq!(report["gaps"][0]["cause"], "the server closed a connection");
        let [done, lost] = ["operations", "lost"].map(|name| report[name].as_i64().unwrap());
        let counted = server.client().call("INCRBY n 0").integer();
        assert!((done..=done + lost).contains(&counted), "{counted} {report}");
        let log = fs::read(log).unwrap();
        let entries = Vec::from_iter(IntervalLogIterator::new(&log).map(Result::unwrap));
        assert!(matches!(entries[..], [LogEntry::StartTime(_), LogEntry::Interval(_), ..]));
    }
}

#[test]
fn reports_and_fails_when_the_server_stays_away() {
    let mut server = Server::redis(&[]);
    let child = start(server.port(), "--reconnect-seconds 0.05");
    await_load(&server);
    server.kill();
    let report = finish(child, 1);
    assert!(report["operations"].as_u64() > Some(0) && report["seconds"].as_f64() < Some(99.0));
    assert_eq!(report["failure"], "the server closed a connection");
}

#[test]
fn a_count_that_lost_operations_fails() {
    let server = Server::redis(&[]);
    let output = bench(server.port(), "-c 1 -P 2 -n 4 --command QUIT");
    assert!(String::from_utf8_lossy(&output.stderr).contains("2 operations were lost"));
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn follows_a_cluster_to_its_new_master() {
    let buses = [Port::reserve(), Port::reserve()];
    let [mut master, replica] = buses.each_ref().map(|bus| {
        Server::redis(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()])
    });
    let [mut old, mut new] = [&master, &replica].map(Server::client);
    old.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    old.check(&format!("CLUSTER MEET 127.0.0.1 {} {}", replica.port(), buses[1].number()), "+OK");
    let replicate = format!("CLUSTER REPLICATE {}", old.call("CLUSTER MYID"));
    wait_until(|| new.call(&replicate).to_string() == "+OK");
    wait_until(|| old.call("CLUSTER NODES").text().contains("slave"));
    wait_until(|| old.call("CLUSTER INFO").text().contains("cluster_state:ok"));

    let child = start(master.port(), "--cluster");
    await_load(&master);
    master.kill();
    new.check("CLUSTER FAILOVER TAKEOVER", "+OK");
    wait_until(|| new.call("CLUSTER INFO").text().contains("cluster_state:ok"));
    await_load(&replica);
    let report = interrupt(child);
    assert!(report["gaps"][0]["seconds"].as_f64() > Some(0.0), "{report}");
}

#[test]
fn loops_or_idles_until_ctrl_c() {
    let server = Server::redis(&[]);
    let mut client = server.client();
    let start = |line| {
        command(server.port(), line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let stop = |child: Child| {
        press_ctrl_c(&child);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));
        String::from_utf8(output.stdout).unwrap()
    };
    let idle = start("-I -c 7");
    client.await_info("connected_clients", 8);
    assert_eq!(stop(idle), "");
    client.check("DBSIZE", ":0");

    let looping = start("-l -q -n 2 -c 1 INCR n");
    wait_until(|| client.call("INCRBY n 0").integer() > 6);
    assert!(stop(looping).matches("INCR n: ").count() >= 3);
}

#[test]
fn follows_a_sentinel_with_a_password_when_the_master_steps_down() {
    let [old, new] = [(); 2].map(|()| Server::redis(&[]));
    let file = old.dir().join("sentinel.conf");
    let monitor = |server: &Server| format!("monitor m 127.0.0.1 {} 2", server.port());
    fs::write(&file, format!("requirepass secret\nsentinel {}\n", monitor(&old))).unwrap();
    let mut program = Command::new(Server::peer("redis/bin/redis-server"));
    program.arg(file).arg("--sentinel");
    let sentinel = Server::spawn(program, &[]);
    sentinel.await_log("+monitor");
    wait_until(|| Client::connect(sentinel.port()).is_ok());
    check_failure(sentinel.port(), "--sentinel m", "asking the Sentinel: the server refused");

    let child = start(sentinel.port(), "--sentinel m --sentinel-password secret");
    await_load(&old);
    // Its clients stay connected, and only the errors to their writes tell them.
    let mut demoted = old.client();
    demoted.check(&format!("REPLICAOF 127.0.0.1 {}", new.port()), "+OK");
    wait_until(|| demoted.call("INFO errorstats").text().contains("READONLY"));
    sentinel
        .client()
        .check_all(&format!("AUTH secret\nSENTINEL REMOVE m\nSENTINEL {}", monitor(&new)));
    await_load(&new);
    let report = interrupt(child);
    assert_eq!(report["gaps"][0]["cause"], "the master has become a replica");
    assert!(report["wrong_replies"] == 0 && !report.to_string().contains("secret"), "{report}");
}
