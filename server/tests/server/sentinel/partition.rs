//! A real partition, between two network namespaces that have no other way out.

use super::*;
use rondo_testkit::namespace::{EAST, WEST, linked_namespaces};

#[test]
fn the_majority_replaces_a_master_that_is_cut_off() {
    let Some((west, east)) = linked_namespaces() else { return };
    let master = Member::data_server(west.enter(rondo()), &["--bind", WEST]);
    let heir = Member::data_server(east.enter(rondo()), &["--bind", EAST]);
    master.call("SET before 1");
    heir.follow(WEST, &master);
    let sentinels =
        [(&west, WEST, 9), (&east, EAST, 2), (&east, EAST, 9)].map(|(side, ip, quorum)| {
            Member::sentinel(side.enter(rondo()), &monitor(WEST, &master, quorum), &["--bind", ip])
        });
    wait_for_discovery(&sentinels, 1);

    west.ip("link set wire down").unwrap();
    assert_eq!(master.call("SET during 1").to_string(), "+OK");
    lose_patience(&sentinels[1..]);
    wait_for_switch(&sentinels[1..], &heir);
    assert!(sentinels[0].names_as_master(&master) && master.shows("ROLE", "master"));

    // That makes it give up its stale links, and not wait for TCP to send again.
    lose_patience(&sentinels[..1]);
    west.ip("link set wire up").unwrap();
    wait_for_switch(&sentinels, &heir);
    wait_until(|| master.follows(&heir) && master.shows("MGET before during", "[1, nil]"));
}
