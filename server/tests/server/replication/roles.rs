//! Promotions, restarts and `FAILOVER`, none of which needs a full sync.

use super::*;

#[test]
fn the_others_resume_from_a_promoted_replica() {
    let (old, new, other) = (rondo(2, &[]), rondo(5, &[]), redis(&[]));
    fill(&mut old.client());
    [&new, &other].into_iter().for_each(|replica| follow(replica, &old));
    let mut waiter = old.client();
    waiter.check_all("SET a 1\nWAIT 2 0 => :2");
    waiter.send("BLPOP queue 0");
    await_info(&old, "blocked_clients:1");
    [&new, &other].into_iter().for_each(|replica| catch_up(replica, &old));

    new.client().check_all("REPLICAOF NO ONE\nRPUSH queue x");
    assert_eq!(new.client().info("master_replid2"), old.client().info("master_replid"));
    for replica in [&old, &other] {
        point_at(replica, new.port());
        assert_same(replica, &new);
    }
    assert!(is_error(&waiter.read(), "UNBLOCKED"));
    assert_eq!(syncs(&new), [0, 2]);
}

#[test]
fn a_master_with_writes_of_its_own_needs_a_full_sync() {
    let (old, new) = linked(rondo(2, &[]), rondo(2, &[]));
    new.client().check_all("REPLICAOF NO ONE\nSET kept a-longer-value");
    old.client().check("SET lost 1", "+OK");
    follow(&old, &new);
    assert_eq!(old.client().call("KEYS *").texts(), ["kept"]);
    assert_eq!(syncs(&new), [1, 0]);
}

#[test]
fn either_side_resumes_after_a_clean_restart() {
    let (mut master, mut replica) = (rondo(2, &[]), rondo(5, &[]));
    let stop = |server: &mut Server| {
        server.client().send("SHUTDOWN SAVE");
        assert!(server.wait_for_exit().success());
        server.dir().display().to_string()
    };
    follow(&replica, &master);
    let mut writer = master.client();
    writer.check_all("SELECT 2\nINCR n");
    catch_up(&replica, &master);
    let dir = stop(&mut replica);
    writer.check("INCR n", ":2");
    let port = master.port().to_string();
    let new_replica = rondo(1, &["--dir", &dir, "--replicaof", "127.0.0.1", &port]);
    assert_same(&new_replica, &master);
    assert_eq!(syncs(&master), [1, 1]);

    writer.check_all("DEBUG SET-ACTIVE-EXPIRE 0\nSET brief 1 PX 1");
    catch_up(&new_replica, &master);
    let new_master = rondo(5, &["--dir", &stop(&mut master)]);
    follow(&new_replica, &new_master);
    await_info(&new_replica, "db2:keys=1,");
    assert_eq!(syncs(&new_master), [0, 1]);
}

#[test]
fn failover_swaps_roles_with_redis_and_back() {
    let (ours, theirs) = linked(rondo(5, &[]), redis(&[]));
    for (old, new) in [(&ours, &theirs), (&theirs, &ours)] {
        old.client().check_all("INCR n\nFAILOVER");
        old.client().check_start("INCR n", "-READONLY");
        catch_up(old, new);
        await_info(old, "master_failover_state:no-failover");
    }
    ours.client().check("INCR n", ":3");
    assert_eq!([syncs(&ours), syncs(&theirs)], [[1, 1], [0, 1]]);
}

#[test]
fn a_failover_that_is_given_up_lets_the_writes_go_on() {
    let (master, replica) = linked(rondo(2, &[]), rondo(1, &[]));
    replica.signal("SIGSTOP");
    let [mut admin, mut writer] = master.clients();
    wait_until(|| admin.pipeline(["SET a 1", "WAIT 1 20"])[1].integer() == 0);
    admin.check_all("FAILOVER TIMEOUT 20\nINCR n => :1\nFAILOVER");
    writer.send("INCR n");
    await_info(&master, "blocked_clients:1");
    admin.check_all("FAILOVER => -ERR FAILOVER already in progress.\nFAILOVER ABORT");
    writer.expect(":2");
}

#[test]
fn a_change_of_role_voids_leases_and_shows_in_the_log() {
    let (server, other) = (rondo(2, &[]), rondo(1, &[]));
    let mut client = server.client();
    let token = lease(&mut client, "k");
    // It never answers, so no snapshot replaces the data.
    other.signal("SIGSTOP");
    point_at(&server, other.port());
    client.check_all(&format!("REPLICAOF NO ONE\nLEASE.SET k {token} stale\nEXISTS k => :0"));
    let log = server.log();
    let letter = |text| log.lines().find(|line| line.contains(text))?.split([':', ' ']).nth(1);
    let letters = ["is starting", "REPLICAOF 127", "MASTER MODE"].map(letter);
    assert_eq!(letters, ["M", "S", "M"].map(Some));
}
