//! Clients that wait for lists, whose keys lie on several shards.

use crate::support::*;

#[test]
fn the_first_to_wait_is_served_first_wherever_its_keys_lie() {
    with_server(|server| {
        let [mut first, mut second, mut third] = server.blocked_clients([
            "BLPOP a b c q 0",
            "BLPOP q 0",
            "BLMPOP 0 3 d e q LEFT COUNT 5",
        ]);
        server.client().check("RPUSH q 1 2 3 4", ":4");
        first.expect("[q, 1]");
        second.expect("[q, 2]");
        third.expect("[q, [3, 4]]");
    });
}

#[test]
fn an_element_runs_down_a_chain_of_moves() {
    with_server(|server| {
        let [mut last, mut middle, mut first] =
            server.blocked_clients(["BRPOP c 0", "BRPOPLPUSH b c 0", "BLMOVE a b LEFT RIGHT 0"]);
        server.client().check("RPUSH a job", ":1");
        first.expect("job");
        middle.expect("job");
        last.expect("[c, job]");
        last.check("EXISTS a b c", ":0");
    });
}

#[test]
fn a_waiter_that_is_gone_takes_nothing() {
    with_server(|server| {
        let [gone, mut patient] = server.blocked_clients(["BLPOP a b c q 0", "BLPOP q 0"]);
        drop(gone);
        server.client().await_info("blocked_clients", 1);
        server.client().check("RPUSH q 1 2", ":2");
        patient.expect("[q, 1]");
        patient.check("LRANGE q 0 -1", "[2]");
    });
}

#[test]
fn a_wait_can_be_ended_by_another_client() {
    with_clients(|[waiter, admin]| {
        let id = waiter.call("CLIENT ID").integer();
        waiter.send("BLPOP a b c 0");
        admin.await_info("blocked_clients", 1);
        admin.check(&format!("CLIENT UNBLOCK {id} ERROR"), ":1");
        waiter.expect("-UNBLOCKED client unblocked via CLIENT UNBLOCK");
        admin.check_all("RPUSH a 1\n LLEN a => :1");
    });
}

#[test]
fn a_waiter_sees_only_the_end_of_a_transaction() {
    with_server(|server| {
        let [mut waiter] = server.blocked_clients(["BLPOP a b 0"]);
        server.client().check_all("MULTI\n RPUSH a 1\n DEL a\n RPUSH b 2\n LPUSH b 3\n EXEC");
        waiter.expect("[b, 3]");
    });
}

#[test]
fn waits_time_out_and_never_start_in_a_transaction() {
    check_transcript(
        "BLPOP a b c 0.01 => *nil
         BLMOVE a b LEFT LEFT 0.01 => *nil
         BLPOP a -1 => -ERR timeout is negative
         MULTI
         BLPOP a b 0
         BLMOVE a b LEFT LEFT 0
         EXEC => [*nil, nil]",
    );
}

#[test]
fn a_call_that_waits_counts_when_it_is_answered() {
    with_server(|server| {
        let mut admin = server.client();
        let [mut served, _waiting] = server.blocked_clients(["BLPOP a b 0", "BLPOP c 0"]);
        assert!(!admin.call("INFO commandstats").text().contains("blpop"));
        admin.check_all("RPUSH b job\nBLPOP d 0.001");
        served.expect("[b, job]");
        assert!(admin.info("cmdstat_blpop").starts_with("calls=2,"));
    });
}
