//! Real failovers: in a quorum with stock Sentinels, with scripts, and under client libraries.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::*;
use crate::libraries::clients_folder;

/// The leader needs all three votes. The others have a quorum that is out of reach, so they vote
/// but never stand. The servers are the master, its heir and another replica.
fn fail_over(
    [master, heir, other]: [Command; 3],
    [leader, second, third]: [Command; 3],
) -> ([Member; 3], u16, u16) {
    let master = Member::data_server(master, &[]);
    let heir = Member::data_server(heir, &[]);
    let other = Member::data_server(other, &["--replica-priority", "0"]);
    master.call("SET kept 1");
    heir.follow(LOOPBACK, &master);
    other.follow(LOOPBACK, &master);
    let sentinels = [(leader, 3), (second, 9), (third, 9)].map(|(command, quorum)| {
        Member::sentinel(command, &monitor(LOOPBACK, &master, quorum), &[])
    });
    wait_for_discovery(&sentinels, 2);
    let mut subscriber = sentinels[1].server.client();
    subscriber.check(&format!("AUTH {PASSWORD}"), "+OK");
    subscriber.check("PSUBSCRIBE +switch-*", "[psubscribe, +switch-*, :1]");

    master.server.signal("SIGSTOP");
    lose_patience(&sentinels);
    wait_for_switch(&sentinels, &heir);
    let (old, new) = (master.port(), heir.port());
    let event = format!("main {LOOPBACK} {old} {LOOPBACK} {new}");
    assert_eq!(subscriber.read().texts(), ["pmessage", "+switch-*", "+switch-master", &event]);
    master.server.signal("SIGCONT");
    wait_until(|| other.follows(&heir) && master.follows(&heir) && heir.shows("GET kept", "1"));
    assert!(sentinels[0].server.log().contains("+elected-leader"));
    for replica in [&master, &other] {
        let line = format!("replicaof {LOOPBACK} {new}");
        wait_until(|| fs::read_to_string(replica.file()).unwrap().contains(&line));
    }
    (sentinels, old, new)
}

#[test]
fn rondo_leads_with_a_stock_sentinels_vote() {
    let (sentinels, old, new) = fail_over([rondo(), rondo(), rondo()], [rondo(), rondo(), redis()]);
    let file = fs::read_to_string(sentinels[0].file()).unwrap();
    assert!(file.contains(&format!("sentinel monitor main {LOOPBACK} {new} 3\n")), "{file}");
    assert!(file.contains(&format!("sentinel known-replica main {LOOPBACK} {old}\n")), "{file}");
}

#[test]
fn rondo_fails_over_from_a_rondo_server_to_a_redis_one() {
    let (sentinels, ..) = fail_over([rondo(), redis(), redis()], [rondo(), rondo(), rondo()]);
    assert!(sentinels[0].server.log().lines().all(|line| line.contains(":X ")));
}

#[test]
fn stock_sentinels_fail_over_rondo_servers() {
    fail_over([rondo(), rondo(), rondo()], [redis(), redis(), redis()]);
}

#[test]
fn a_stock_sentinel_leads_with_rondos_vote() {
    let (sentinels, ..) = fail_over([redis(), rondo(), rondo()], [redis(), rondo(), redis()]);
    let leader = sentinels[0].call("SENTINEL MYID").text();
    assert!(sentinels[1].server.log().contains(&format!("+vote-for-leader {leader}")));
}

#[test]
fn a_failover_runs_over_tls() {
    let (authority, ports) = (Authority::generate(), [(); 4].map(|()| Port::reserve()));
    let [old, new, first, second] = ports.each_ref().map(|port| port.number().to_string());
    let tls = |port| authority.arguments(&["--tls-replication", "yes", "--tls-port", port]);
    let [master, heir] = [&old, &new].map(|port| Member::data_server(rondo(), &tls(port)));
    heir.call(&format!("REPLICAOF {LOOPBACK} {old}"));
    wait_until(|| heir.shows("ROLE", "connected"));
    let sentinels = [(rondo(), &first, 2), (redis(), &second, 9)].map(|(command, port, quorum)| {
        let statements = monitor(LOOPBACK, &master, quorum);
        let statements = statements.replacen(&master.port().to_string(), &old, 1);
        Member::sentinel(command, &statements, &tls(port))
    });
    wait_for_discovery(&sentinels, 1);
    drop(master);
    lose_patience(&sentinels);
    for sentinel in &sentinels {
        wait_until(|| sentinel.shows("SENTINEL GET-MASTER-ADDR-BY-NAME main", &new));
    }
    assert!(heir.shows("ROLE", "master"));
}

#[test]
fn a_script_gets_each_warning_as_two_words_and_no_blocked_signal() {
    let dir = tempfile::tempdir().unwrap();
    let (script, told) = (dir.path().join("tell me"), dir.path().join("tell me.out"));
    let text = "#!/bin/bash\ntrap 'echo \"$1|$2\" >>\"$0.out\"' TERM\nkill -TERM $$\n";
    fs::write(&script, text).unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    let master = Member::data_server(redis(), &[]);
    let statements = monitor(LOOPBACK, &master, 2);
    let statements = format!("{statements}sentinel notification-script main {script:?}\n");
    let sentinel = Member::sentinel(rondo(), &statements, &[]);
    let event = format!("+set|master main {LOOPBACK} {} rename-command a $(b); *\n", master.port());
    // While another test forks, the script may still be open for writing, and cannot be run.
    wait_until(|| {
        sentinel.call("SENTINEL SET main rename-command a '$(b); *'");
        fs::read_to_string(&told).is_ok_and(|told| told.contains(&event))
    });
}

/// Each writes until it has reached a second server, and prints the port of each.
const LIBRARIES: [(&str, &str, &str); 2] = [
    ("python/bin/python", "-c", include_str!("follow.py")),
    ("bin/node", "-e", include_str!("follow.js")),
];

#[test]
fn client_libraries_follow_a_failover() {
    let clients = clients_folder();
    let [master, heir] = [(); 2].map(|()| Member::data_server(rondo(), &[]));
    heir.follow(LOOPBACK, &master);
    let sentinels = [Member::sentinel(rondo(), &monitor(LOOPBACK, &master, 1), &[])];
    wait_for_discovery(&sentinels, 1);
    let followers = LIBRARIES.map(|(interpreter, option, source)| {
        let mut process = Command::new(clients.join(interpreter))
            .args([option, source])
            .env("SENTINEL_PORT", sentinels[0].port().to_string())
            .env("PASSWORD", PASSWORD)
            .current_dir(&clients)
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/install-clients should have been run");
        let mut ports = BufReader::new(process.stdout.take().unwrap()).lines();
        assert_eq!(ports.next().unwrap().unwrap(), master.port().to_string());
        (process, ports)
    });

    drop(master);
    lose_patience(&sentinels);
    wait_for_switch(&sentinels, &heir);
    for (mut process, mut ports) in followers {
        assert_eq!(ports.next().unwrap().unwrap(), heir.port().to_string());
        assert!(process.wait().unwrap().success());
    }
}

#[test]
fn a_replica_that_has_stopped_following_is_passed_over() {
    for program in [rondo, redis] {
        let (mut master, whole) =
            (Member::data_server(redis(), &[]), Member::data_server(redis(), &[]));
        let preferred = Member::data_server(rondo(), &["--replica-priority", "10"]);
        [&whole, &preferred].iter().for_each(|replica| replica.follow("127.0.0.1", &master));
        let sentinels = [Member::sentinel(program(), &monitor("127.0.0.1", &master, 1), &[])];
        wait_for_discovery(&sentinels, 2);
        master.call("ARSET array 0 x");
        wait_until(|| preferred.shows("INFO replication", "master_link_stop_reason"));
        master.server.kill();
        lose_patience(&sentinels);
        wait_for_switch(&sentinels, &whole);
    }
}
