//! What Valkey's clients, charts and operator ask of a server.

use std::fs;
use std::process::Command;

use crate::support::*;

#[test]
fn commands_answer_as_in_valkey() {
    let script = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db";
    let requests = format!(
        "SET k 10; DELIFEQ k 1; DELIFEQ k 10; EXISTS k; DELIFEQ k 10; LPUSH l a; DELIFEQ l a; \
         SCRIPT LOAD 'return 1'; SCRIPT SHOW {script}; CLIENT CAPA other; CLIENT KILL TYPE primary; \
         COMMANDLOG GET -2 slow; COMMANDLOG LEN x; CONFIG SET commandlog-execution-slower-than 0; \
         COMMANDLOG RESET SLOW; COMMANDLOG LEN slow; COMMANDLOG GET 0 slow"
    );
    let zone = ["--availability-zone", "eu-1"];
    let (rondo, valkey) = (Server::start(BINARY, 3, &zone), Server::valkey(&zone));
    let (mut ours, mut theirs) = (rondo.client(), valkey.client());
    for line in requests.split("; ") {
        ours.check(line, &theirs.call(line).to_string());
    }
    assert!(ours.call("COMMANDLOG GET 1 slow").to_string().contains("[COMMANDLOG, GET, 0, slow]"));
    ours.check_start("SCRIPT SHOW a", "-NOSCRIPT");
    assert_eq!(ours.info("availability_zone"), "eu-1");
    assert_eq!(ours.call("HELLO 3").field("availability_zone").text(), "eu-1");
}

#[test]
fn a_replica_redirects_the_clients_that_ask_for_it() {
    let master = Server::start(BINARY, 2, &["--repl-diskless-sync-delay", "0"]);
    let port = master.port().to_string();
    let own = ["--replicaof", "127.0.0.1", &port];
    let (rondo, valkey) = (Server::start(BINARY, 2, &own), Server::valkey(&own));
    master.client().check("SET k v", "+OK");
    [&rondo, &valkey].iter().for_each(|replica| replica.client().await_reply("GET k", "v"));
    let requests = "GET k; SET k w; CLIENT CAPA redirect; GET k; SET k w; PING; MULTI; SET k w; \
        DISCARD; READONLY; GET k; DEL k; READWRITE; GET k; REPLICAOF NO ONE; SET k w";
    let replies = |server: &Server| {
        Vec::from_iter(server.client().pipeline(requests.split("; ")).iter().map(Frame::to_string))
    };
    let ours = replies(&rondo);
    assert_eq!(ours[3], format!("-REDIRECT 127.0.0.1:{port}"));
    assert_eq!(ours, replies(&valkey));
}

#[test]
fn a_sentinel_knows_primaries() {
    let absent = Port::reserve();
    let (_file, path) =
        temporary_file(&format!("sentinel monitor main 127.0.0.1 {} 2", absent.number()));
    let sentinel = Server::spawn(with_config_file(path), &["--sentinel"]);
    sentinel.await_log("Ready to accept");
    let mut client = sentinel.client();
    client.check(
        "SENTINEL GET-PRIMARY-ADDR-BY-NAME main",
        &format!("[127.0.0.1, {}]", absent.number()),
    );
    client.check("SENTINEL IS-PRIMARY-DOWN-BY-ADDR 127.0.0.1 1 0 *", "[:0, *, :0]");
    client.check_start("SENTINEL PRIMARY main", "[name, main, ");
    client.check_start("SENTINEL PRIMARIES", "[[name, main, ");
}

#[test]
fn changed_certificates_are_read_again_and_bad_ones_are_not() {
    let (old, new, port) = (Authority::generate(), Authority::generate(), Port::reserve());
    let number = port.number().to_string();
    let own = ["--tls-port", &number, "--tls-auto-reload-interval", "1"];
    let server = Server::start(BINARY, 1, &old.arguments(&own));
    let file = |name| server.client().call_args(&["CONFIG", "GET", name]).texts().remove(1);
    let [old_client, new_client] = [&old, &new].map(|it| crate::tls::trusting(it, Some(it)));
    let assert_trusts = |client| {
        assert_eq!(call_on(&mut crate::tls::open(&port, client), "PING").unwrap().text(), "PONG");
    };
    fs::write(file("tls-key-file"), "half a key").unwrap();
    server.await_log("The old TLS files stay in use");
    assert_trusts(&old_client);
    for path in ["tls-ca-cert-file", "tls-cert-file", "tls-key-file"].map(file) {
        fs::copy(new.path(path.rsplit('/').next().unwrap()), &path).unwrap();
    }
    server.await_log("were read again");
    assert_trusts(&new_client);
}

#[test]
fn the_words_of_a_shutdown_are_valkeys() {
    let requests = "SHUTDOWN FAILOVER; SHUTDOWN SAFE ABORT; SHUTDOWN ABORT FAILOVER; \
        CONFIG SET shutdown-on-sigint 'failover safe force now default nosave'; \
        CONFIG GET shutdown-on-sigint; CONFIG SET shutdown-on-sigint other; \
        REPLCONF set-cluster-node-id a; CONFIG SET shutdown-on-sigterm 'safe failover'";
    let (mut rondo, valkey) = (Server::start(BINARY, 1, &[]), Server::valkey(&[]));
    for line in requests.split("; ") {
        rondo.client().check(line, &valkey.client().call(line).to_string());
    }
    // Outside a cluster the signal's words ask for nothing.
    rondo.signal("SIGTERM");
    assert!(rondo.wait_for_exit().success());
}

const OPERATOR_USERS: &str = "\
    user operator on >a +@connection +cluster|myid +cluster|myshardid +cluster|info +cluster|nodes \
    +cluster|meet +cluster|addslotsrange +cluster|replicate +cluster|forget +cluster|failover \
    +cluster|getslotmigrations +cluster|migrateslots +cluster|set-config-epoch +config|set \
    +config|get +acl|load +acl|getuser +acl|users +info +role\n\
    user replication on >b -@all +psync +sync +replconf +ping +cluster|syncslots +select +@write \
    ~* -flushall -flushdb -swapdb\n\
    user exporter on >c -@all +@connection +memory -readonly +strlen +config|get +xinfo +pfcount \
    -quit +zcard +type +xlen -readwrite -command +client -wait +scard +llen +hlen +get +eval \
    +slowlog +cluster|info +cluster|slots +cluster|nodes -hello -echo +info +latency +scan -reset \
    -auth -asking\n";

/// The users, directives, probes and commands are those with which the operator forms a shard,
/// rolls it, and replaces a node. Only its `protected-mode no` is left out.
#[test]
fn a_shard_is_run_as_by_the_valkey_operator() {
    let (_users, users) = temporary_file(OPERATOR_USERS);
    let (_file, path) = temporary_file(&format!(
        "# Base Config\naclfile {users}\ncluster-allow-replica-migration no\ncluster-enabled yes\n\
         cluster-node-timeout 2000\ncluster-replica-validity-factor 0\n\
         shutdown-on-sigterm failover\n"
    ));
    let buses = [(); 2].map(|()| Port::reserve());
    let [mut first, second] = buses.each_ref().map(|bus| {
        let own = format!(
            "--cluster-announce-ip 127.0.0.1 --primaryuser replication --primaryauth b \
             --repl-diskless-sync-delay 0 --cluster-port {}",
            bus.number()
        );
        let node = Server::from_command(with_config_file(&path), &Vec::from_iter(own.split(' ')));
        let mut probe = Command::new(Server::peer("valkey/bin/valkey-cli"));
        probe.args([
            "-h",
            "127.0.0.1",
            "-p",
            &node.port().to_string(),
            "--user",
            "operator",
            "PING",
        ]);
        assert_eq!(output_of(probe.env("VALKEYCLI_AUTH", "a")), "PONG\n");
        node
    });
    let [mut old, mut new] = [&first, &second].map(Server::client);
    let shows = |client: &mut Client, line, part: &str| client.call(line).text().contains(part);
    for client in [&mut old, &mut new] {
        client.check_all(
            "AUTH operator a
             CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru maxclients 500
             ACL LOAD
             ACL USERS => [default, exporter, operator, replication]",
        );
        assert_eq!(client.call("ACL GETUSER replication").field("passwords").items().len(), 1);
    }
    old.check_all("CLUSTER SET-CONFIG-EPOCH 1\nCLUSTER ADDSLOTSRANGE 0 16383");
    new.check(&format!("CLUSTER MEET 127.0.0.1 {} {}", first.port(), buses[0].number()), "+OK");
    let id = old.call("CLUSTER MYID").text();
    new.await_reply(&format!("CLUSTER REPLICATE {id}"), "+OK");
    wait_until(|| shows(&mut old, "CLUSTER INFO", "cluster_state:ok"));
    wait_until(|| {
        shows(&mut old, "CLUSTER NODES", "slave") && new.info("master_link_status") == "up"
    });
    new.check("CLUSTER MYSHARDID", &old.call("CLUSTER MYSHARDID").text());
    assert!(new.info_number("slave_repl_offset") > 0);
    first.client().check("SET kept 1", "+OK");

    first.signal("SIGTERM");
    assert!(first.wait_for_exit().success());
    assert!(shows(&mut new, "INFO replication", "role:master"));
    new.check(&format!("CLUSTER FORGET {id}"), "+OK");
    assert!(shows(&mut new, "CLUSTER INFO", "cluster_known_nodes:1\r\ncluster_size:1"));
    second.client().await_reply("GET kept", "1");
}
