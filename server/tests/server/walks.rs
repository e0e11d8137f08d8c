//! Commands that walk the keyspace in slices.

use std::collections::BTreeSet;

use crate::eviction::for_each;
use crate::leases::lease;
use crate::support::*;

fn populate(client: &mut Client, count: usize, name: &str) {
    client.check(&format!("DEBUG POPULATE {count} {name}"), "+OK");
}

#[test]
fn a_long_scan_meets_each_key_once() {
    with_client(|client| {
        populate(client, 12_000, "key");
        client.check("RPUSH key:list a", ":1");
        let (mut cursor, mut keys, mut call_count) = ("0".to_owned(), Vec::new(), 0);
        while call_count == 0 || cursor != "0" {
            let page = client.call(&format!("SCAN {cursor} COUNT 2500"));
            keys.extend(page.items()[1].items().iter().map(Frame::text));
            (cursor, call_count) = (page.items()[0].text(), call_count + 1);
        }
        assert_eq!((keys.len(), call_count), (12_001, 5));
        assert_eq!(BTreeSet::from_iter(keys).len(), 12_001);
        client.check_all(
            "SCAN 0 COUNT 99999 TYPE list => [0, [key:list]]
             SCAN 18446744073709551615 COUNT 99999 => [0, []]
             MULTI
             SCAN 0 COUNT 99999 MATCH *:777
             EXEC => [[0, [key:777]]]
             EVAL \"return redis.call('SCAN', 0, 'COUNT', 99999, 'MATCH', '*:777')\" 0 => [0, [key:777]]",
        );
    });
}

#[test]
fn a_long_scan_keeps_its_place_in_a_pipeline_and_is_answered_after_a_half_close() {
    with_client(|client| {
        populate(client, 5000, "key");
        let lines = ["SET new 1", "SCAN 0 MATCH new* COUNT 9999", "SET newer 1", "DEL new"];
        lines.iter().for_each(|line| client.send(line));
        client.stream().shutdown(std::net::Shutdown::Write).unwrap();
        ["+OK", "[0, [new]]", "+OK", ":1"].iter().for_each(|reply| client.expect(reply));
    });
}

#[test]
fn a_long_scan_is_held_to_the_output_limit() {
    with_client(|client| {
        populate(client, 20_000, "key");
        client.check("CONFIG SET client-output-buffer-limit \"normal 50kb 0 0\"", "+OK");
        client.send("SCAN 0 COUNT 99999");
        client.expect_closed();
    });
}

#[test]
fn matching_keys_are_removed_here_and_in_the_log() {
    let folder = Folder::new();
    let server = folder.start(3, LOGGED);
    let client = &mut server.client();
    for_each(client, 0..3000, |n| format!("SET {}:{n} v", ["gone", "kept"][n % 2]));
    client.check_all(
        "COPY gone:0 gone:0 DB 1
         MULTI
         UNLINK.MATCH gone:1?
         EXEC => [:5]
         EVAL \"return redis.call('UNLINK.MATCH', 'gone:2?')\" 0 => :5",
    );
    let replies = client.pipeline(["UNLINK.MATCH gone:*", "SET gone:new v", "DBSIZE"]);
    assert_eq!(Vec::from_iter(replies.iter().map(Frame::to_string)), [":1490", "+OK", ":1501"]);
    drop(server);
    let server = folder.start(2, LOGGED);
    server.client().await_reply("KEYS gone*", "[gone:new]");
    server.client().check_all("DBSIZE => :1501\nSELECT 1\nDBSIZE => :1");
}

#[test]
fn a_removal_voids_the_leases_that_match_and_keeps_to_the_users_keys() {
    with_server(|server| {
        let client = &mut server.client();
        let [own, foreign, other] = ["a:own", "a:foreign", "b:own"].map(|key| lease(client, key));
        let [mut waiter] = server.blocked_clients(["LEASE.GET a:own 100000 WAIT 0"]);
        client.check_all(&format!(
            "MSET a:own1 v a:read v a:get v
             ACL SETUSER app on nopass +@all ~*own* %R~a:read (+get ~a:get)
             AUTH app x
             UNLINK.MATCH a:* => :1
             AUTH default x
             LEASE.SET a:own {own} v => nil
             LEASE.SET a:foreign {foreign} v => +OK
             LEASE.SET b:own {other} v => +OK
             EXISTS a:read a:get => :2"
        ));
        assert_eq!(waiter.read().items()[0].text(), "fill");
    });
}
