//! Runs `rondo-tune inspect` against Redis, and against a stand-in that answers as Rondo does.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use rondo_testkit::{Authority, MockServer, Port, Server, wait_until};

/// Asserts the exit status, and gives the page and then all that was printed.
#[track_caller]
fn inspect(port: u16, arguments: &[&str], status: i32) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo-tune"));
    command.args(["inspect", &format!("127.0.0.1:{port}")]).args(arguments);
    let output = command.current_dir(&folder).env_remove("REDISCLI_AUTH").output().unwrap();
    let page = fs::read(folder.path().join("inspect.html")).unwrap_or_default();
    let text = String::from_utf8([page, output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
}

#[test]
fn shows_what_redis_can_give_as_text_and_changes_nothing() {
    let server = Server::redis(&["--slowlog-log-slower-than", "0"]);
    let mut client = server.client();
    client.check_all("SELECT 3\nSETRANGE \"<script>\\xff\\x1b:1\" 2000000 x\nSET é:1 x");
    let counters = ["rdb_changes_since_last_save", "keyspace_hits", "keyspace_misses"];
    let before = counters.map(|name| client.info(name));
    let text = inspect(server.port(), &["--watch", "0"], 0);
    assert_eq!(counters.map(|name| client.info(name)), before);
    let prefix = r"<code>&lt;script&gt;\xff\u{1b}:</code>";
    assert_has(&text, &[prefix, "<code>é:</code>", "keeps no hit-rate curve", "Set maxmemory"]);
    let page = text.split_once("</html>").unwrap().0;
    assert!(!page.contains("<script") && !page.contains("src=") && !text.contains('\x1b'));
}

#[test]
fn finds_a_hot_key() {
    let (server, is_done) = (Server::redis(&[]), AtomicBool::new(false));
    let mut client = server.client();
    let page = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                client.pipeline(["MGET \"hot] \\\"key\" \"hot] \\\"key\""; 500]);
            }
        });
        let page = scope.spawn(|| inspect(server.port(), &["--watch", "20"], 0)).join();
        is_done.store(true, Ordering::Relaxed);
        page.unwrap()
    });
    assert_has(&page, &["“hot] \"key” is in 100% of the commands"]);
}

#[test]
fn takes_tls_and_a_user_and_names_what_is_refused() {
    let (authority, port) = (Authority::generate(), Port::reserve());
    let number = port.number().to_string();
    let server = Server::redis(&authority.arguments(&["--tls-port", &number]));
    server
        .client()
        .check_all("ACL SETUSER eye on >s3cret ~* +@all -slowlog\nACL SETUSER default off");
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| authority.path(name));
    let tls = ["--watch", "0", "--tls", "--cacert", &ca, "--cert", &cert, "--key", &key];
    let run = |more: &[&str], status| {
        inspect(port.number(), &[&tls, more, &["--sni", "localhost"]].concat(), status)
    };
    assert_has(&run(&[], 1), &["needs a password"]);
    assert_has(&run(&["--user", "eye", "-a", "wrong"], 1), &["refused the password"]);
    assert_has(&inspect(port.number(), &tls, 1), &["IP address mismatch"]);
    let text = run(&["--user", "eye", "-a", "s3cret"], 0);
    assert!(text.contains("SLOWLOG GET 1024 was refused: NOPERM") && !text.contains("s3cret"));
}

#[test]
fn reads_a_whole_cluster_and_says_which_node_is_missing() {
    let buses = [Port::reserve(), Port::reserve()];
    let [one, mut other] = buses.each_ref().map(|bus| {
        Server::redis(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()])
    });
    let meet = format!("CLUSTER MEET 127.0.0.1 {} {}", other.port(), buses[1].number());
    one.client().check(&meet, "+OK");
    wait_until(|| one.client().call("CLUSTER NODES").text().matches("master").count() == 2);
    assert_has(&inspect(one.port(), &["--watch", "0"], 0), &["a cluster of 2 nodes"]);
    other.kill();
    let missing = format!("lacks a node: cannot read 127.0.0.1:{}", other.port());
    assert_has(&inspect(one.port(), &["--watch", "0"], 1), &[&missing]);
}

#[test]
fn gives_the_memory_for_a_hit_rate_from_rondos_curve() {
    let mock = MockServer::listen();
    let port = mock.port();
    let server = thread::spawn(move || {
        let mut peer = mock.accept();
        while let Ok(request) = peer.try_read() {
            peer.send_raw(match request.texts().get(1).map(String::as_str) {
                Some("everything") => "$33\r\nrondo_version:1\r\nmaxmemory:1024\r\n\r\n",
                Some("CURVE") => "*2\r\n*2\r\n:1024\r\n+0.5\r\n*2\r\n:3072\r\n+0.9\r\n",
                Some("PREFIXES") => "*1\r\n*4\r\n+a:\r\n:4\r\n:512\r\n:1\r\n",
                _ => "*1\r\n:7\r\n",
            });
        }
    });
    let text = inspect(port, &["--watch", "0", "--hit-rate", "70%"], 0);
    assert_has(&text, &["raise maxmemory from 1 KiB to 2 KiB", "<svg", "<code>a:</code>", "25%"]);
    server.join().unwrap();
}
