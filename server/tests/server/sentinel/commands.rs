//! A Sentinel's replies and its file, held against a stock Sentinel's.

use super::*;
use std::fs;
use std::io::Write;
use std::net::TcpStream;

const SAME_REPLIES: &str = "\
PING
PING a b
ROLE
GET a b
AUTH wrong
HELLO 4
HELLO 3 SETNAME
CLIENT GETNAME
CLIENT SETNAME 'a b'
CLIENT SETINFO lib-name x
CLIENT KILL ID 999999
SUBSCRIBE +sdown
UNSUBSCRIBE
PUBLISH a b
PUBLISH __sentinel__:hello nonsense
SENTINEL
SENTINEL nonsense
SENTINEL MASTER
SENTINEL MASTER none
SENTINEL DEBUG
SENTINEL DEBUG ping-period 0
SENTINEL DEBUG nonsense 1
SENTINEL CKQUORUM main
SENTINEL SET main quorum 3 parallel-syncs 2
SENTINEL CKQUORUM main
SENTINEL SET main quorum 0
SENTINEL SET main quorum 3 nonsense
SENTINEL SET main rename-command '' a
SENTINEL SET main notification-script /bin/true
SENTINEL GET-MASTER-ADDR-BY-NAME main
SENTINEL GET-MASTER-ADDR-BY-NAME none
SENTINEL MONITOR main 127.0.0.1 PORT 1
SENTINEL MONITOR new localhost PORT 1
SENTINEL MONITOR new 127.0.0.1 65536 1
SENTINEL MONITOR new 127.0.0.1 x 1
SENTINEL MONITOR new 127.0.0.1 PORT 0
SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 PORT 0 *
SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 PORT 5 first
SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 PORT 5 second
SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 x 5 *
SENTINEL MONITOR new 127.0.0.1 PORT 1
SENTINEL FAILOVER new
SENTINEL RESET n*
SENTINEL REMOVE new
SENTINEL REMOVE new
SENTINEL CONFIG SET sentinel-user someone loglevel verbose
SENTINEL CONFIG GET *
SENTINEL CONFIG SET nonsense 1
SENTINEL CONFIG SET announce-port x
SENTINEL CONFIG SET announce-port 1 announce-port 2
SENTINEL CONFIG SET announce-port 1 announce-ip
SENTINEL CONFIG SET announce-port
SENTINEL SIMULATE-FAILURE help
SENTINEL SIMULATE-FAILURE nonsense
SENTINEL PENDING-SCRIPTS
SENTINEL INFO-CACHE none
SENTINEL FLUSHCONFIG";

/// The fields of an instance, without the values that depend on the moment or on who is asked.
fn steady_fields(instance: &Frame) -> Vec<String> {
    let varies = |name: &str| {
        ["last-", "link-pending", "info-refresh", "role-reported-time", "slave-repl-offset"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    let field = |it: &[String]| if varies(&it[0]) { it[0].clone() } else { it.join("=") };
    instance.texts().chunks(2).map(field).collect()
}

#[test]
fn replies_equal_a_stock_sentinels() {
    let master = Member::data_server(redis(), &[]);
    let sentinels =
        [rondo(), redis()].map(|it| Member::sentinel(it, &monitor("127.0.0.1", &master, 2), &[]));
    wait_for_discovery(&sentinels, 0);
    for line in SAME_REPLIES.replace("PORT", &master.port().to_string()).lines() {
        assert_eq!(sentinels[0].call(line), sentinels[1].call(line), "{line}");
    }
}

#[test]
fn instances_are_described_as_by_a_stock_sentinel() {
    let [master, replica] = [(); 2].map(|()| Member::data_server(redis(), &[]));
    replica.follow("127.0.0.1", &master);
    let sentinels = [rondo(), redis(), rondo()]
        .map(|it| Member::sentinel(it, &monitor("127.0.0.1", &master, 2), &[]));
    wait_for_discovery(&sentinels, 1);
    let third = sentinels[2].call("SENTINEL MYID").text();
    let view = |sentinel: &Member| {
        let lists = ["MASTERS", "REPLICAS main", "SENTINELS main"]
            .map(|words| sentinel.call(&format!("SENTINEL {words}")));
        let all = lists.iter().flat_map(Frame::items).map(steady_fields);
        let is_shared = |it: &Vec<String>| it[4] != "flags=sentinel" || it[0].ends_with(&third);
        all.filter(is_shared).collect::<Vec<_>>()
    };
    wait_until(|| view(&sentinels[0]) == view(&sentinels[1]));
    assert_eq!(view(&sentinels[0]).len(), 3);
}

#[test]
fn each_reads_the_file_that_the_other_wrote() {
    let master = Member::data_server(redis(), &[]);
    let mut file = format!("# A note.\n{}", monitor("127.0.0.1", &master, 2));
    let mut ids = Vec::new();
    for command in [rondo(), redis(), rondo()] {
        let mut sentinel = Member::sentinel(command, &file, &[]);
        ids.push(sentinel.call("SENTINEL MYID"));
        let ask = format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {} 5 a", master.port());
        let vote = if ids.len() == 1 { "[:0, a, :5]" } else { "[:0, *, :5]" };
        assert_eq!(sentinel.call(&ask).to_string(), vote);
        sentinel.server.signal("SIGTERM");
        assert!(sentinel.server.wait_for_exit().success());
        file = fs::read_to_string(sentinel.file()).unwrap();
        assert!(file.contains("# A note.\n"), "{file}");
        // Only Rondo knows the one, and the other names a folder that is about to go.
        let is_portable =
            |line: &&str| !line.starts_with("io-backend") && !line.starts_with("dir ");
        file = file.split_inclusive('\n').filter(is_portable).collect();
    }
    assert!(ids.iter().all(|id| *id == ids[0]));
}

#[test]
fn clients_log_in_and_are_held_to_their_rules() {
    let users = "user reader on >pass +@all -@admin +sentinel|replicas resetchannels &+sdown\n";
    let mut sentinel = Member::sentinel(rondo(), users, &[]);
    let mut client = sentinel.server.client();
    client.check_all(&format!(
        "SENTINEL MASTERS => -NOAUTH Authentication required.
         AUTH reader pass => +OK
         SENTINEL MASTERS => -NOPERM User reader has no permissions to run the 'sentinel|masters' command
         SENTINEL REPLICAS none => -ERR No such master with that name
         SUBSCRIBE +odown => -NOPERM No permissions to access a channel
         HELLO 3 AUTH default {PASSWORD} SETNAME me
         SUBSCRIBE +odown => >[subscribe, +odown, :1]
         SENTINEL CONFIG GET announce-port => {{announce-port: 0}}
         CLIENT GETNAME => me
         QUIT => +OK"
    ));
    client.expect_closed();
    let mut client = sentinel.server.client();
    client.send_raw("*1\r\n$x\r\n");
    client.expect("-ERR Protocol error: unauthenticated bulk length");
    client.expect_closed();
    assert_eq!(sentinel.try_call("SHUTDOWN"), None);
    assert!(sentinel.server.wait_for_exit().success());
}

#[test]
fn it_does_not_start_without_a_sound_file() {
    assert!(startup_error(rondo(), &["--sentinel"]).contains("needs a file for its state"));

    let content = "\nsentinel auth-pass none hidden\n";
    let (file, _) = temporary_file(content);

    let error = startup_error(with_config_file(&file), &["--sentinel"]);
    assert!(error.contains("line 2: No such master") && !error.contains("hidden"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), content);
}

#[test]
fn the_example_file_is_sound() {
    let master = Member::data_server(redis(), &[]);
    let example = include_str!("../../../../tuning/sentinel.conf")
        .replace(" 6379 ", &format!(" {} ", master.port()));
    let sentinel = Member::sentinel(rondo(), &example, &[]);
    assert!(sentinel.names_as_master(&master));
}

#[test]
fn rename_command_holds() {
    let lines =
        "rename-command SHUTDOWN ''\nrename-command CLIENT peer\nrename-command ROLE CLIENT\n";
    for program in [rondo, redis] {
        let sentinel = Member::sentinel(program(), lines, &[]);
        for line in ["SHUTDOWN", "ROLE", "''"] {
            assert!(sentinel.shows(line, "-ERR unknown command"), "{line}");
        }
        assert!(sentinel.shows("client", "[sentinel, []]"));
        assert!(sentinel.shows("PEER SETNAME a", "+OK"));
    }
}

#[test]
fn a_stranger_cannot_pile_up_replies() {
    let sentinel = Member::sentinel(rondo(), "", &[]);
    let mut stream = TcpStream::connect(("127.0.0.1", sentinel.port())).unwrap();
    // The replies are more than the kernel's buffers hold, and less than a user's limit. The write
    // fails if the connection is closed first.
    _ = stream.write_all(&b"PING\n".repeat(600_000));
    sentinel.server.await_log("does not read its replies");
}
