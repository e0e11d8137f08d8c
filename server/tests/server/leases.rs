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
    with_client(|client| {
        let lapsed = token(client.call("LEASE.GET k 30"));
        token(client.call("LEASE.GET k 30 WAIT 0"));
        client.check(&format!("LEASE.SET k {lapsed} v"), "nil");
        client.await_info("active_leases", 0);
    });
}

#[test]
fn a_wait_that_cannot_go_on_answers_busy() {
    with_client(|client| {
        client.call("SELECT 2");
        lease(client, "k");
        assert!((1..=99_980).contains(&left_ms(client.call("LEASE.GET k 5 WAIT 20"))));
        client.check_all("MULTI\nLEASE.GET k 5 WAIT 0");
        assert!(left_ms(client.call("EXEC").items()[0].clone()) > 0);
        client.call("SELECT 0");
        lease(client, "k");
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
