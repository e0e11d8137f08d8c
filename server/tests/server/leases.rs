//! Leases and jitter.

use std::collections::BTreeSet;

use crate::eviction::for_each;
use crate::support::*;

#[track_caller]
fn token(answer: Frame) -> String {
    assert_eq!(answer.items()[0].text(), "fill");
    answer.items()[1].text()
}

/// Takes a lease on a missing key, and returns its token.
#[track_caller]
pub fn lease(client: &mut Client, key: &str) -> String {
    token(client.call(&format!("LEASE.GET {key} 100000")))
}

#[track_caller]
fn left_ms(answer: Frame) -> i64 {
    assert_eq!(answer.items()[0].text(), "busy");
    answer.items()[1].integer()
}

#[test]
fn one_caller_fills_and_the_rest_get_its_value() {
    with_server(|server| {
        let client = &mut server.client();
        let token = lease(client, "k");
        assert!((1..=100_000).contains(&left_ms(client.call("LEASE.GET k 5"))));
        let waiters = server.blocked_clients(["LEASE.GET k 100000 WAIT 0"; 20]);
        client.check_all(&format!(
            "DBSIZE => :0
             LEASE.SET k 1{token} v => nil
             LEASE.SET other {token} v => nil
             LEASE.SET k {token} v EX 100 => +OK
             LEASE.SET k {token} w => nil
             LEASE.GET k 5 => [hit, v]"
        ));
        assert!((40..=100).contains(&client.call("TTL k").integer()));
        waiters.into_iter().for_each(|mut waiter| waiter.expect("[hit, v]"));
        assert_eq!(client.info_number("active_leases"), 0);
    });
}

#[test]
fn any_write_or_delete_voids_a_lease_and_no_read_does() {
    let writes = "DEL k;UNLINK a b k;GETDEL k;SET k v XX;SET k v;MSET a 1 k 2;EXPIRE k 0;HDEL k f;\
                  RPUSH k v;FLUSHALL;FLUSHDB;SWAPDB 0 1;RENAME a k;EVAL \"redis.call('del','k')\" 0";
    let reads = "GET k;EXISTS k;GETEX k EX 5;DEL other;LEASE.RELEASE k 0;SWAPDB 1 2";
    with_client(|client| {
        for (lines, expected) in [(writes, "nil"), (reads, "+OK")] {
            for line in lines.split(';') {
                client.check_all("DEL k\nSET a 1");
                let token = lease(client, "k");
                client.check_all(line);
                let outcome = client.call(&format!("LEASE.SET k {token} stale"));
                assert_eq!(outcome.to_string(), expected, "after {line}");
            }
        }
    });
}

#[test]
fn the_first_waiter_inherits_a_lease_that_ends_unused() {
    with_server(|server| {
        let client = &mut server.client();
        let first = lease(client, "k");
        let mut waiters = server.blocked_clients(["LEASE.GET k 100000 WAIT 0"; 4]);
        client.check(&format!("LEASE.RELEASE k {first}"), ":1");
        token(waiters[0].read());
        client.check("DEL k", ":0");
        token(waiters[1].read());
        client.check("FLUSHALL", "+OK");
        let last = token(waiters[2].read());
        client.check(&format!("LEASE.SET k {last} v"), "+OK");
        waiters[3].expect("[hit, v]");
    });
}

#[test]
fn a_lapsed_lease_is_inherited_or_forgotten() {
    with_clients(|[holder, heir]| {
        let lapsed = token(holder.call("LEASE.GET k 30"));
        token(heir.call("LEASE.GET k 30 WAIT 0"));
        holder.check(&format!("LEASE.SET k {lapsed} v"), "nil");
        holder.await_info("active_leases", 0);
    });
}

#[test]
fn the_queue_notices_each_lapse_whoever_has_left_it() {
    with_server(|server| {
        let client = &mut server.client();
        let first = lease(client, "k");
        let (short, long) = ("LEASE.GET k 50 WAIT 0", "LEASE.GET k 100000 WAIT 0");
        let [mut second, gone, mut third, mut fourth] =
            server.blocked_clients([short, short, short, long]);
        client.check(&format!("LEASE.RELEASE k {first}"), ":1");
        token(second.read());
        drop(gone);
        token(third.read());
        token(fourth.read());
    });
}

#[test]
fn a_hand_over_does_not_run_the_rest_of_the_queue_again() {
    with_server(|server| {
        let [mut client, mut last] = server.clients();
        let first = lease(&mut client, "k");
        let [mut heir, _next] = server.blocked_clients(["LEASE.GET k 100000 WAIT 0"; 2]);
        last.check_all("ACL SETUSER last on nopass ~* +@all\nAUTH last any");
        last.send("LEASE.GET k 100000 WAIT 0");
        client.await_info("blocked_clients", 3);
        // The last waiter is now refused as soon as it is run again, which shows when that is.
        client.check_all(&format!("ACL SETUSER last -@all\nLEASE.RELEASE k {first} => :1"));
        let token = token(heir.read());
        assert_eq!(client.info_number("blocked_clients"), 2);
        client.check(&format!("LEASE.SET k {token} v"), "+OK");
        assert!(last.read().to_string().starts_with("-NOPERM"));
    });
}

#[test]
fn a_connection_never_waits_for_its_own_lease() {
    with_client(|client| {
        let mut answers = client.pipeline(["LEASE.GET k 100000 WAIT 0"; 10]).into_iter();
        let token = token(answers.next().unwrap());
        answers.for_each(|answer| assert!(left_ms(answer) > 0));
        client.check(&format!("LEASE.SET k {token} v"), "+OK");
    });
}

#[test]
fn a_disconnect_passes_the_lease_on_and_leaves_its_token_valid() {
    let long_key = "k".repeat(200);
    with_server(|server| {
        for (key, ending) in [("k", ""), ("quit", "QUIT"), (&long_key, "CLIENT KILL SKIPME no ID")]
        {
            let [mut pooled, mut holder] = server.clients();
            let (first, id) = (lease(&mut holder, key), holder.call("CLIENT ID").integer());
            let wait = format!("LEASE.GET {key} 100000 WAIT 0");
            let [mut second, mut third, mut fourth, mut last] = server.blocked_clients([&*wait; 4]);
            match ending {
                "" => drop(holder),
                "QUIT" => holder.check(ending, "+OK"),
                _ => pooled.check(&format!("{ending} {id}"), ":1"),
            }
            token(second.read());
            drop(second);
            pooled.check(&format!("LEASE.RELEASE {key} {}", token(third.read())), ":1");
            let newest = token(fourth.read());
            pooled.check_all(&format!(
                "LEASE.SET {key} {first} v => +OK
                 LEASE.SET {key} {newest} w => nil"
            ));
            last.expect("[hit, v]");
        }

        // Nobody has to wait for it, and a write voids the old token too.
        let (first, client) = (lease(&mut server.client(), "polled"), &mut server.client());
        wait_until(|| client.call("LEASE.GET polled 100000").items()[0].text() == "fill");
        client.check_all(&format!("DEL polled\nLEASE.SET polled {first} stale => nil"));
        assert_eq!(client.info_number("active_leases"), 0);
    });
}

#[test]
fn each_call_is_one_hit_or_one_miss() {
    with_server(|server| {
        let [mut client, mut impatient] = server.clients();
        let first = lease(&mut client, "k");
        left_ms(impatient.call("LEASE.GET k 5"));
        left_ms(impatient.call("LEASE.GET k 5 WAIT 1"));
        let [mut heir, mut others @ ..] = server.blocked_clients(["LEASE.GET k 100000 WAIT 0"; 4]);
        client.check(&format!("LEASE.RELEASE k {first}"), ":1");
        client.check(&format!("LEASE.SET k {} v", token(heir.read())), "+OK");
        others.iter_mut().for_each(|other| other.expect("[hit, v]"));
        client.check(&format!("LEASE.SET k {first} v"), "nil");
        client.pipeline(["LEASE.GET k 5", "LEASE.GET k 5 WAIT 0", "LEASE.GET k 5"]);
        let fields = "keyspace_hits keyspace_misses granted_leases lease_waits lease_fills refused_lease_fills";
        let counts = Vec::from_iter(fields.split(' ').map(|field| client.info_number(field)));
        assert_eq!(counts, [6, 4, 2, 5, 1, 1]);
        assert!(client.info("cmdstat_lease.get").starts_with("calls=10,"));
    });
}

#[test]
fn a_hit_is_a_read_and_a_lease_is_granted_only_where_it_can_be_filled() {
    let states = [
        ("CLIENT PAUSE 100000 WRITE", "[fill", "CLIENT UNPAUSE"),
        ("CONFIG SET min-replicas-to-write 1", "-NOREPLICAS", "CONFIG SET min-replicas-to-write 0"),
        ("ACL SETUSER default -@write", "-NOPERM", "ACL SETUSER default +@write"),
        ("ACL SETUSER default resetkeys %R~*", "-NOPERM", "ACL SETUSER default allkeys"),
        ("REPLICAOF 127.0.0.1 PORT", "-READONLY", "REPLICAOF NO ONE"),
    ];
    let silent_master = MockServer::listen();
    with_client(|client| {
        client.check("SET k v", "+OK");
        for (enter, miss, leave) in states {
            client.check(&enter.replace("PORT", &silent_master.port().to_string()), "+OK");
            client.check_all(
                r#"LEASE.GET k 5 => [hit, v]
                   LEASE.GET k 5 WAIT 0 => [hit, v]
                   EVAL_RO "return redis.call('lease.get', KEYS[1], 5)" 1 k => [hit, v]
                   MULTI
                   LEASE.GET k 5
                   EXEC => [[hit, v]]"#,
            );
            client.check_start("LEASE.GET missing 100000", miss);
            client.check_all(&format!("{leave} => +OK\nDEL missing"));
        }
    });
}

#[test]
fn a_hit_is_tracked_even_after_a_wait() {
    with_server(|server| {
        let (mut reader, mut writer) = (server.resp3_client(), server.client());
        reader.check("CLIENT TRACKING ON", "+OK");
        let token = lease(&mut writer, "k");
        reader.send("LEASE.GET k 5 WAIT 0");
        writer.await_info("blocked_clients", 1);
        writer.check(&format!("LEASE.SET k {token} v"), "+OK");
        for _ in 0..2 {
            reader.expect("[hit, v]");
            writer.check("SET k v", "+OK");
            assert_eq!(reader.read().items()[1].texts(), ["k"]);
            reader.send("LEASE.GET k 5");
        }
    });
}

#[test]
fn a_wait_that_cannot_go_on_answers_busy() {
    with_clients(|[holder, client]| {
        holder.call("SELECT 2");
        client.call("SELECT 2");
        lease(holder, "k");
        assert!((1..=99_980).contains(&left_ms(client.call("LEASE.GET k 5 WAIT 20"))));
        client.check_all("MULTI\nLEASE.GET k 5 WAIT 0");
        assert!(left_ms(client.call("EXEC").items()[0].clone()) > 0);
        client.call("SELECT 0");
        lease(client, "k");
    });
}

#[test]
fn a_pipeline_of_long_names_keeps_its_order_and_its_errors() {
    with_client(|client| {
        let lines = "SET k v;lease.get k 5;LEASE.GET k 5;LEASE.GET k;LEASE-GET k 5;SISMEMBER s m;\
                     LEASE.GET k 5 WAIT 0;PEXPIREAT k 1;LEASE.SET k 0 w;LEASE.GET k 5000;GET k";
        let starts = "+OK [hit [hit -ERR -ERR :0 [hit :1 nil [fill nil".split(' ');
        for (answer, start) in client.pipeline(lines.split(';')).iter().zip(starts) {
            assert!(answer.to_string().starts_with(start), "{answer} is not {start}");
        }
    });
}

#[test]
fn runs_of_calls_get_the_answers_that_single_calls_do() {
    with_client(|client| {
        client.check_all(&format!("SET k v\nSET long {}\nRPUSH list v", "v".repeat(70_000)));
        lease(client, "leased");
        let tails = "k 5;k 0;k x;k 9223372036854775807;long 5;list 5;k 5 WAIT 0;k 5 NOW;leased 5";
        let lines = Vec::from_iter(tails.split(';').map(|tail| format!("LEASE.GET {tail}")));
        // The time that a lease has left differs from call to call.
        let gist = |answer: &Frame| answer.to_string().replace(|it: char| it.is_ascii_digit(), "");
        for line in &lines {
            let alone = gist(&client.call(line));
            let run = client.pipeline(["LEASE.GET k 5", line].repeat(20));
            assert!(run.iter().step_by(2).all(|answer| gist(answer) == "[hit, v]"), "{line}");
            assert!(run.iter().skip(1).step_by(2).all(|answer| gist(answer) == alone), "{line}");
        }
        assert_eq!(client.info_number("keyspace_misses"), 22);
        assert!(client.info("cmdstat_lease.get").starts_with("calls=370,"));
    });
}

#[test]
fn another_run_gives_other_tokens() {
    let tokens = std::cell::RefCell::new(BTreeSet::new());
    for _ in 0..2 {
        with_client(|client| {
            assert!(tokens.borrow_mut().insert(token(client.call("LEASE.GET k 1000"))));
        });
    }
}

#[test]
fn jitter_spreads_deadlines_over_its_whole_range() {
    with_client(|client| {
        for line in ["SET k v EX 1000", "GETEX k PX 1000000", "EXPIRE k 1000", "PEXPIRE k 1000000"]
        {
            let steps = [format!("{line} JITTER 500000"), "TTL k".to_owned()];
            let replies = for_each(client, 0..400, |step| steps[step % 2].clone());
            let seconds: BTreeSet<_> =
                replies.iter().skip(1).step_by(2).map(Frame::integer).collect();
            assert!((990..1100).contains(seconds.first().unwrap()), "{line}: {seconds:?}");
            assert!((1400..=1500).contains(seconds.last().unwrap()), "{line}: {seconds:?}");
        }
    });
}

#[test]
fn bad_arguments_change_nothing() {
    check_transcript(
        "LEASE.GET k 0 => -ERR invalid expire time in 'lease.get' command
         LEASE.GET k 9223372036854775807 => -ERR invalid expire time in 'lease.get' command
         LEASE.GET k 5 WAIT -1 => -ERR timeout is negative
         LEASE.GET k 5 WAIT => -ERR syntax error
         LEASE.SET k 1 v NX => -ERR syntax error
         SET k v JITTER 5 => -ERR syntax error
         SET k v EX 5 JITTER -1 => -ERR JITTER must be a number of milliseconds that is not negative
         SET k v EX 5 JITTER 9223372036854775807 => -ERR invalid expire time in 'set' command
         RPUSH k v => :1
         EXPIRE k 100 JITTER => -ERR syntax error
         EXPIRE k 100 JITTER 0 XX => :0
         LEASE.GET k 5 => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}
