//! The commands about connections, the configuration and the server.

use crate::support::*;
use std::fs;

#[test]
fn replies_and_errors_are_those_of_redis() {
    let lines = "ECHO hi; SELECT 15; SELECT 16; SELECT -1; SELECT x; SELECT 99999999999; ROLE; \
        HELLO 4; HELLO x; HELLO 3 FOO; HELLO 3 SETNAME; HELLO 3 SETNAME 'a b'; CLIENT GETNAME; \
        CLIENT SETNAME 'a b'; CLIENT SETNAME me; CLIENT GETNAME; CLIENT SETINFO lib-name 'a b'; \
        CLIENT SETINFO x y; CLIENT NO-TOUCH x; CLIENT NO-EVICT on; CLIENT LIST TYPE x; \
        CLIENT LIST ID x; CLIENT LIST ID 999; CLIENT LIST TYPE master; CLIENT LIST x; \
        CLIENT KILL nowhere:1; CLIENT KILL ID 0; CLIENT KILL ID x; CLIENT KILL MAXAGE 0; \
        CLIENT KILL MAXAGE x; CLIENT KILL MAXAGE 999; CLIENT KILL USER x; CLIENT KILL SKIPME x; \
        CLIENT KILL ID 1 x; CLIENT KILL TYPE x; CONFIG GET Databases; CONFIG GET slowlog-max-l*; \
        CONFIG SET timeout 1 hz; CONFIG SET nothing 1; CONFIG SET databases 1; CONFIG SET dir /; \
        CONFIG SET timeout 1 TIMEOUT 2; CONFIG SET timeout 9 maxclients x; CONFIG GET timeout; \
        CONFIG SET latency-tracking-info-percentiles 101; CONFIG REWRITE; SLOWLOG GET -2; \
        CONFIG SET latency-tracking-info-percentiles '0.50 100'; SLOWLOG GET x; SLOWLOG get 1 2; \
        CONFIG GET latency-tracking-info-percentiles; LATENCY GRAPH x; LATENCY HISTORY x; \
        SHUTDOWN ABORT; SHUTDOWN SAVE NOSAVE; SHUTDOWN x; MODULE LOAD x; DEBUG nothing; \
        DEBUG OBJECT k; DEBUG ERROR oops; DEBUG POPULATE 3 p 9; GET p:2; LOLWUT VERSION x; INFO x";
    let types = "string integer double bignum null array set map attrib verbatim true false x";
    let samples = || types.split(' ').map(|name| format!("DEBUG PROTOCOL {name}"));
    let servers = [Server::start(BINARY, 3, &[]), Server::redis(&[])];
    let [mut rondo, mut redis] = servers.each_ref().map(Server::client);
    for line in lines.split("; ").map(str::to_owned).chain(samples()) {
        rondo.check(&line, &redis.call(&line).to_string());
    }
    let [mut rondo, mut redis] = servers.each_ref().map(Server::resp3_client);
    samples().for_each(|line| rondo.check(&line, &redis.call(&line).to_string()));
}

#[test]
fn digests_equal_those_of_redis() {
    let lines = "SET s 1; SET t text EX 9999; SETRANGE long 200000 x; RPUSH l 1 b; SADD set 1 b; \
        ZADD z 1.5 a -inf b 7 c; HSET h a 1 b 2; HEXPIRE h 9999 FIELDS 1 b; XADD x 1-2 f v g w; \
        XGROUP CREATE x group 0; MOVE s 3";
    let servers = [Server::start(BINARY, 3, &[]), Server::redis(&[])];
    let [mut rondo, mut redis] = servers.each_ref().map(Server::client);
    rondo.check("DEBUG DIGEST", &format!("+{}", "0".repeat(40)));
    for line in lines.split("; ") {
        for line in [line, "DEBUG DIGEST", "DEBUG DIGEST-VALUE s t long l set z h x"] {
            rondo.check(line, &redis.call(line).to_string());
        }
    }
}

#[test]
fn hits_misses_and_expiries_are_counted_as_in_redis() {
    let lines = "SET s 1; SADD set 1; SINTER s a b; SUNIONSTORE d a s b; ZUNION 3 set s a; \
        BITOP AND d set a b; LCS set a; SET gone 1 PXAT 5; EXPIRE s -1; \
        XAUTOCLAIM a group name x 0";
    let servers = [Server::start(BINARY, 3, &[]), Server::redis(&[])];
    let mut clients = servers.each_ref().map(Server::client);
    for line in lines.split("; ") {
        let [rondo, redis] = clients.each_mut().map(|client| {
            client.call(line);
            ["keyspace_hits", "keyspace_misses", "expired_keys"].map(|field| client.info(field))
        });
        assert_eq!(rondo, redis, "after {line}");
    }
}

#[test]
fn an_idle_client_is_listed_with_all_its_replies_sent() {
    with_clients(|[admin, idle]| {
        let id = idle.call("CLIENT ID").integer();
        let sent = format!(" tot-net-out={} ", format!(":{id}\r\n").len());
        wait_until(|| {
            let line = admin.call(&format!("CLIENT LIST ID {id}")).text();
            line.contains(&sent) && line.contains(" omem=0 ")
        });
    });
}

#[test]
fn select_lasts_beyond_a_transaction_and_ends_with_a_script() {
    with_client(|client| {
        let script = "EVAL \"redis.call('select', 3)\" 0";
        let lines =
            ["SELECT 1", "SET k 1", "MULTI", "SELECT 2", "SET k 2", "EXEC", script, "GET k"];
        assert_eq!(client.pipeline(lines)[7].text(), "2");
        assert!(client.info("db1").starts_with("keys=1,expires=0"));
    });
}

#[test]
fn each_command_of_a_pipeline_runs_in_the_database_last_selected() {
    with_client(|client| {
        for round in 0..40 {
            // The keys move from shard to shard, and with them the transaction and the loan.
            let lines = format!(
                "SELECT 1; SET a{round} one; SELECT 16; SELECT x; GET a{round}; SELECT 2; \
                 GET a{round}; MULTI; SET a{round} two; SELECT 3; EXEC; CLIENT INFO; SELECT 2; \
                 RENAME a{round} b{round}; SELECT 1; MGET a{round} b{round}; SELECT 2; \
                 GET b{round}; SELECT 4"
            );
            let replies = client.pipeline(lines.split("; "));
            let values = [4, 6, 15, 17].map(|index| replies[index].clone());
            assert!(replies[11].text().contains(" db=3 "), "{}", replies[11].text());
            assert!(client.call("CLIENT INFO").text().contains(" db=4 "));
            client.check("SELECT 1", "+OK");
            let (one, none) = (client.call(&format!("GET a{round}")), client.call("GET none"));
            assert_eq!(one.text(), "one");
            assert_eq!(values[..3], [one, none, client.call(&format!("MGET a{round} none"))]);
            assert_eq!(values[3].text(), "two");
        }
    });
}

#[test]
fn clients_are_listed_and_killed() {
    with_clients(|[admin, named, listener]| {
        let id = named.call("HELLO 3 SETNAME worker").field("id").integer();
        named.check_all("CLIENT SETINFO LIB-VER 1.2 \n SELECT 4 \n MULTI \n PING");
        listener.call("SUBSCRIBE news");
        let line = admin.call(&format!("CLIENT LIST ID {id}")).text();
        for field in
            ["name=worker", "flags=x", "db=4", "multi=1", "cmd=ping", "resp=3", "lib-ver=1.2"]
        {
            assert!(line.split(' ').any(|own| own == field), "{field} is not in {line}");
        }
        admin.check(&format!("CLIENT KILL TYPE pubsub ID {id}"), ":0");
        admin.check_all("MULTI\n CLIENT KILL TYPE pubsub\n PUBLISH news x\n EXEC => [:1, :0]");
        listener.expect_closed();
        admin.check(&format!("CLIENT KILL {}", named.stream().local_addr().unwrap()), "+OK");
        named.expect_closed();
        admin.check_all("CLIENT KILL TYPE normal => :0 \n CLIENT KILL SKIPME no => :1");
        admin.expect_closed();
    });
}

#[test]
fn info_sums_over_the_shards_and_resets() {
    with_client(|client| {
        client.check_all("MSET a 1 b 2 c 3 d 4 \n MGET a b c x \n EXPIRE a 100");
        client.call("LPOP b");
        assert_eq!([client.info("keyspace_hits"), client.info("keyspace_misses")], ["3", "1"]);
        assert!(client.info("db0").starts_with("keys=4,expires=1,"));
        assert!(client.info("cmdstat_mset").starts_with("calls=1,"));
        assert!(client.info("cmdstat_lpop").contains("failed_calls=1"));
        assert_eq!(client.info("errorstat_WRONGTYPE"), "count=1");
        client.call("EXEC");
        assert!(client.info("cmdstat_exec").contains("rejected_calls=0,failed_calls=1"));
        assert!(client.info("shard0").contains(",wakeups="));
        wait_until(|| client.info("instantaneous_ops_per_sec") != "0");
        client.call("CONFIG RESETSTAT");
        assert_eq!(client.info("total_commands_processed"), "1");
        let text = client.call("INFO CPU keyspace").text();
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| line.starts_with('#'))),
            ["# CPU", "# Keyspace"]
        );
    });
}

#[test]
fn there_are_no_modules() {
    check_transcript("MODULE LIST => []");
    let server = Server::start(BINARY, 1, &["--enable-module-command", "yes"]);
    let refusal = "-ERR Error loading the extension. Rondo does not load modules.";
    server.client().check("MODULE LOAD a.so", refusal);
}

#[test]
fn shutdown_ends_the_process_without_a_reply() {
    let mut server = Server::start(BINARY, 3, &[]);
    let mut client = server.client();
    client.send("SHUTDOWN NOSAVE");
    client.expect_closed();
    assert!(server.wait_for_exit().success());
}

#[test]
fn only_clients_that_wait_for_nothing_time_out() {
    on_shard_counts(BINARY, &["--timeout", "1"], |server| {
        let [mut subscriber, mut waiter] = server.clients();
        subscriber.call("SUBSCRIBE news");
        waiter.send("BLPOP jobs 0");
        for _ in 0..2 {
            server.client().expect_closed();
        }
        server.client().check_all("PUBLISH news hi => :1 \n RPUSH jobs a => :1");
        waiter.expect("[jobs, a]");
    });
}

#[test]
fn a_rewritten_file_keeps_its_comments_and_gives_the_same_settings() {
    let dir = tempfile::tempdir().unwrap();
    let (file, included) = (dir.path().join("a.conf"), dir.path().join("b.conf"));
    let kept = "# It's mine\r\n\r\nproto-max-bulk-len 2MB\r\n";
    fs::write(&included, "slowlog-max-len 5").unwrap();
    let rest = format!("TIMEOUT 100\r\ntimeout 200\r\ninclude {}\r\n", included.display());
    fs::write(&file, [kept, &rest].concat()).unwrap();
    let start = || Server::from_command(with_config_file(&file), &[]);

    let first = start();
    let mut client = first.client();
    client.check_all(
        r#"CONFIG SET timeout 300 slowlog-max-len 128 syslog-ident "a\"\nport 1  '\\"
           ACL SETUSER worker on >secret ~jobs:* +get
           CONFIG REWRITE"#,
    );
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.starts_with(&format!("{kept}timeout 300\r\ninclude ")), "{text}");
    client.check("CONFIG REWRITE", "+OK");
    assert_eq!(fs::read_to_string(&file).unwrap(), text);

    let second = start();
    for line in ["CONFIG GET timeout slowlog-* syslog-* proto-*", "ACL LIST"] {
        second.client().check(line, &client.call(line).to_string());
    }

    fs::write(&file, "no such line").unwrap();
    client.check_start("CONFIG REWRITE", "-ERR Rewriting config file");
    assert_eq!(fs::read_to_string(&file).unwrap(), "no such line");
}
