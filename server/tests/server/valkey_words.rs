//! What Valkey's clients, charts and operator ask of a server.

use std::fs;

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

/// The users, directives and commands are those with which the operator forms a cluster.
#[test]
fn a_node_starts_and_is_set_up_as_by_the_valkey_operator() {
    let (_users, users) = temporary_file(
        "user operator on >a +@connection +cluster|myid +cluster|myshardid +cluster|info \
         +cluster|addslotsrange +cluster|set-config-epoch +cluster|getslotmigrations \
         +cluster|migrateslots +config|set +acl|load +acl|users +info +role\n\
         user replication on >b -@all +psync +sync +replconf +ping +cluster|syncslots\n",
    );
    let (_file, path) = temporary_file(&format!(
        "aclfile {users}\ncluster-enabled yes\ncluster-node-timeout 2000\n\
         cluster-allow-replica-migration no\ncluster-replica-validity-factor 0\n"
    ));
    let bus = Port::reserve();
    let own = format!(
        "--cluster-announce-ip 127.0.0.1 --primaryuser replication --primaryauth b --cluster-port {}",
        bus.number()
    );
    let node = Server::from_command(with_config_file(path), &Vec::from_iter(own.split(' ')));
    let mut client = node.client();
    client.check_all(
        "AUTH operator a
         PING => +PONG
         CLUSTER SET-CONFIG-EPOCH 1
         CLUSTER ADDSLOTSRANGE 0 16383
         CONFIG SET maxmemory 1gb
         ACL LOAD
         ACL USERS => [default, operator, replication]",
    );
    assert_eq!(client.call("CLUSTER MYSHARDID").text().len(), 40);
    wait_until(|| client.call("CLUSTER INFO").text().contains("cluster_state:ok"));
}
