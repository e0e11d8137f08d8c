//! `MIGRATE` between single servers. A mock target holds keys in transit for as long as a test likes.

use crate::support::*;

const WRITE_FAILED: &str = "-IOERR error or timeout writing to target instance";
const READ_FAILED: &str = "-IOERR error or timeout reading to target instance";

fn migrate(port: u16, rest: &str) -> String {
    format!("MIGRATE 127.0.0.1 {port} {rest}")
}

/// Has `client` send `keys`, and returns the target's end with their requests unanswered.
fn receive(target: &MockServer, client: &mut Client, keys: &[&str]) -> Client {
    client.send(&migrate(target.port(), &format!("'' 0 60000 KEYS {}", keys.join(" "))));
    let mut link = target.accept();
    link.expect("[SELECT, 0]");
    link.send_raw("+OK\r\n");
    for key in keys {
        assert_eq!(link.read().texts()[..2], ["RESTORE", key]);
    }
    link
}

#[test]
fn every_type_goes_to_redis_and_back() {
    let (rondo, redis) = (Server::start(BINARY, 5, &[]), Server::redis(&["--requirepass", "x"]));
    let (mut ours, mut theirs) = (rondo.client(), redis.client());
    theirs.check_all("AUTH x\nSELECT 3");
    ours.check_all(
        "SET text a EX 1000\nSETRANGE rope 3000000 z\nRPUSH list a b\nSADD set 1 x\nZADD zset 1 a
         HSET hash a 1 b 2\nHEXPIRE hash 1000 FIELDS 1 a\nXADD stream 1-1 a b
         XGROUP CREATE stream readers 0\nXREADGROUP GROUP readers one STREAMS stream >",
    );
    ours.pipeline((0..2000).map(|number| format!("ZADD large {number} m{number}")));
    let keys = "text rope list set zset hash stream large";
    let digests = ours.call(&format!("DEBUG DIGEST-VALUE {keys}")).to_string();

    ours.check(&migrate(redis.port(), &format!("'' 3 30000 AUTH x KEYS {keys} text none")), "+OK");
    ours.check("DBSIZE", ":0");
    theirs.check(&format!("DEBUG DIGEST-VALUE {keys}"), &digests);
    theirs.check(&migrate(rondo.port(), &format!("'' 0 30000 KEYS {keys}")), "+OK");
    ours.check(&format!("DEBUG DIGEST-VALUE {keys}"), &digests);
    assert!((900..=1000).contains(&ours.call("TTL text").integer()));
    ours.check("XPENDING stream readers", "[:1, 1-1, 1-1, [[one, 1]]]");
}

#[test]
fn options_and_errors_are_those_of_redis() {
    let closed = Port::reserve();
    let transcript = |source: Server| {
        let target = Server::start(BINARY, 2, &[]);
        target.client().check_all("SET taken old\nACL SETUSER mover on >pw +@all ~*");
        let mut client = source.client();
        client.check_all("MSET a 1 b 2 c 3 d 4 taken new");
        let requests = "none 0 0; '' 0 0 KEYS; a 0 0 COPY; a 0 -1; a 0 0 REPLACE; taken 99 0; b x 0; \
            b 0 x; b 0 0 AUTH; b 0 0 AUTH2 x; b 0 0 AUTH2 mover pw; c 0 0 KEYS c; c 0 0 NOW; \
            '' 0 0 KEYS c taken d; taken 1 0";
        let mut lines = Vec::from_iter(requests.split("; ").map(|it| migrate(target.port(), it)));
        lines.insert(0, migrate(closed.number(), "a 0 0"));
        let run = |line: String| {
            // The short timeouts are there to be parsed, not to be met.
            let reply = client.call(&line.replace(" 0 0", " 0 30000").replace("9 0", "9 30000"));
            format!("{reply} {}", client.call("KEYS *").sorted())
        };
        Vec::from_iter(lines.into_iter().map(run))
    };
    let ours = transcript(Server::start(BINARY, 5, &[]));
    assert!(ours[0].starts_with(WRITE_FAILED));
    assert_eq!(ours, transcript(Server::redis(&[])));
}

#[test]
fn keys_in_transit_can_be_read_and_their_writers_wait() {
    with_server(|server| {
        let (target, mut mover, mut other) =
            (MockServer::listen(), server.client(), server.client());
        other.check_all("MSET a 1 b 1\nRPUSH list x");
        let [mut waiter] = server.blocked_clients(["BLMOVE feed list LEFT LEFT 0"]);
        let mut link = receive(&target, &mut mover, &["a", "b", "list"]);

        let mut writers = server.clients::<4>();
        writers[0].send("INCR a");
        writers[1].send("INCR b");
        writers[2].check_all("MULTI\nINCRBY a 0 => +QUEUED");
        writers[2].send("EXEC");
        writers[3].send(
            "EVAL \"return redis.call('llen', 'li' .. 'st') < 2 and redis.call('set', 'z', 1)\" 0",
        );
        other.await_info("blocked_clients", 6);
        other.check_all("MGET a b => [1, 1]\nSET c 1\nRPUSH feed y => :1\nLLEN list => :1");

        link.send_raw("+OK\r\n-BUSYKEY taken\r\n+OK\r\n");
        mover.expect("-ERR Target instance replied with error: BUSYKEY taken");
        writers[0].expect(":1");
        writers[1].expect(":2");
        assert!(writers[2].read().items()[0].integer() < 2);
        writers[3].expect("+OK");
        waiter.expect("y");
        other.check("LRANGE list 0 -1", "[y]");
    });
}

#[test]
fn a_target_that_fails_costs_no_key() {
    let server = Server::start(BINARY, 2, &[]);
    let (target, mut client) = (MockServer::listen(), server.client());
    client.check("MSET a 1 b 2", "+OK");
    for reply in ["", ":1\r\n", "+OK", "HTTP/1.1 400 Bad Request\r\n", &"-".repeat(9000)] {
        receive(&target, &mut client, &["a", "b"]).send_raw(reply);
        client.expect(READ_FAILED);
        client.check("EXISTS a b", ":2");
    }
    receive(&target, &mut client, &["a", "b"]).send_raw("+OK\r\n");
    client.expect(READ_FAILED);
    client.check("MGET a b", "[nil, 2]");
    client.check(&migrate(target.port(), "b 0 20"), READ_FAILED);
    client.check(&migrate(server.port(), "b 1 20"), READ_FAILED);
    client.check_all("GET b => 2\nMULTI");
    client.check(&migrate(target.port(), "b 0 20"), "+QUEUED");
    client.check("EXEC", "[-ERR MIGRATE cannot be used in a transaction or a script]");
}

#[test]
fn a_kept_connection_takes_the_timeout_of_each_request() {
    let server = Server::start(BINARY, 2, &[]);
    let (target, mut client) = (MockServer::listen(), server.client());
    client.check("MSET a 1 b 2", "+OK");
    let mut link = receive(&target, &mut client, &["a"]);
    link.send_raw("+OK\r\n");
    client.expect("+OK");
    client.check(&migrate(target.port(), "b 0 20"), READ_FAILED);
    client.check("INCR b", ":3");
    assert_eq!(link.read().texts()[..2], ["RESTORE", "b"]);
}

#[test]
fn the_deletion_outlasts_its_client_waits_for_a_pause_and_reaches_replicas() {
    let server = Server::start(BINARY, 2, &["--repl-diskless-sync-delay", "0"]);
    let replica =
        Server::start(BINARY, 1, &["--replicaof", &format!("127.0.0.1 {}", server.port())]);
    let (target, mut mover, mut client) = (MockServer::listen(), server.client(), server.client());
    client.check_all("MSET a 1 b 2\nWAIT 1 0 => :1");
    let mut link = receive(&target, &mut mover, &["a"]);
    drop(mover);
    client.check("CLIENT PAUSE 60000 WRITE", "+OK");
    link.send_raw("+OK\r\n");
    client.await_info("migrate_cached_sockets", 1);
    client.check_all("EXISTS a => :1\nCLIENT UNPAUSE");
    replica.client().await_reply("MGET a b", "[nil, 2]");
}

#[test]
fn a_connection_is_kept_made_again_and_secured() {
    let (authority, port) = (Authority::generate(), Port::reserve());

    let start = |args: [&str; 2]| Server::start(BINARY, 2, &authority.arguments(&args));
    let target = start(["--tls-port", &port.number().to_string()]);
    let source = start(["--tls-cluster", "yes"]);
    let (mut ours, mut theirs) = (source.client(), target.client());
    let mut send = |key: &str| {
        ours.check(&format!("SET {key} 1"), "+OK");
        ours.check(&migrate(port.number(), &format!("{key} 0 30000")), "+OK");
    };
    send("a");
    send("b");
    theirs.check("CLIENT KILL TYPE normal", ":1");
    send("c");
    theirs.check("EXISTS a b c", ":3");
    assert_eq!(theirs.info("total_connections_received"), "3");
}
