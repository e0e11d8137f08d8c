//! A master's shutdown waits for replicas that lag.

use super::*;

/// A master with a write that its replica, which is suspended, has not acknowledged.
fn lagging_pair(timeout_s: &str) -> (Server, Server) {
    let (master, replica) = linked(rondo(2, &["--shutdown-timeout", timeout_s]), rondo(1, &[]));
    replica.signal("SIGSTOP");
    let mut writer = master.client();
    wait_until(|| writer.pipeline(["SET last 1", "WAIT 1 20"])[1].integer() == 0);
    (master, replica)
}

#[test]
fn a_signal_holds_the_writes_until_the_replica_has_them_all() {
    let (mut master, replica) = lagging_pair("600");
    let [mut reader, mut writer] = master.clients();
    // More than the sockets between the two can hold.
    writer.call_args(&[&b"SET"[..], b"large", &vec![b'v'; 32 << 20]]);
    master.signal("SIGTERM");
    await_info(&master, "shutdown_in_milliseconds");
    writer.send("SET late 1");
    await_info(&master, "blocked_clients:1");
    reader.check("EXISTS last late", ":1");
    replica.signal("SIGCONT");
    assert!(master.wait_for_exit().success());
    writer.expect_closed();
    replica.client().check_all("EXISTS last large => :2\nEXISTS late => :0");
}

#[test]
fn it_can_be_given_up_and_can_fail() {
    const FAILED: &str = "-ERR Errors trying to SHUTDOWN. Check logs.";
    let (mut master, replica) = lagging_pair("600");
    let [mut caller, mut admin, mut writer] = master.clients();
    caller.send_raw("SHUTDOWN\r\nPING\r\n");
    await_info(&master, "shutdown_in_milliseconds");
    writer.send("INCR n");
    admin.check_all("SHUTDOWN ABORT => +OK\nSHUTDOWN ABORT => -ERR No shutdown in progress.");
    caller.expect(FAILED);
    caller.expect("+PONG");
    writer.expect(":1");

    std::fs::create_dir(master.dir().join("dump.rdb")).unwrap();
    caller.send("SHUTDOWN SAVE");
    await_info(&master, "shutdown_in_milliseconds");
    replica.signal("SIGCONT");
    caller.expect(FAILED);
    writer.check_all("INCR n => :2\nWAIT 1 0 => :1");
    caller.send("SHUTDOWN");
    assert!(master.wait_for_exit().success());
}

#[test]
fn the_timeout_or_now_ends_the_wait() {
    for (timeout_s, command) in [("1", "SHUTDOWN"), ("0", "SHUTDOWN"), ("600", "SHUTDOWN NOW")] {
        let (mut master, _replica) = lagging_pair(timeout_s);
        let mut caller = master.client();
        caller.send(command);
        assert!(master.wait_for_exit().success());
        caller.expect_closed();
        assert_eq!(master.log().contains("may lack the last writes"), timeout_s == "1");
    }
}

#[test]
fn a_replica_waits_for_its_own_replicas() {
    let (master, mut middle, last) =
        (rondo(1, &[]), rondo(2, &["--shutdown-timeout", "100"]), rondo(1, &[]));
    follow(&middle, &master);
    follow(&last, &middle);
    last.client().check("CLIENT PAUSE 100000 WRITE", "+OK");
    master.client().check_all("SET a 1\nWAIT 1 0 => :1");
    middle.signal("SIGTERM");
    await_info(&middle, "shutdown_in_milliseconds");
    last.client().check("CLIENT UNPAUSE", "+OK");
    assert!(middle.wait_for_exit().success());
    last.client().check("GET a", "1");
}
