//! `SENTINEL FAILOVER name COORDINATED`, and the rolling restart that it allows.

use super::*;
use crate::stock_writers::StockWriters;

const FAIL_OVER: &str = "SENTINEL FAILOVER main COORDINATED";

fn group(programs: [Command; 3]) -> ([Member; 2], [Member; 3]) {
    let servers = [(); 2].map(|()| Member::data_server(rondo(), &[]));
    servers[1].follow(LOOPBACK, &servers[0]);
    servers[1].call("CONFIG REWRITE");
    let statements = monitor(LOOPBACK, &servers[0], 2) + "sentinel failover-timeout main 60000\n";
    let sentinels = programs.map(|program| Member::sentinel(program, &statements, &[]));
    wait_for_discovery(&sentinels, 1);
    (servers, sentinels)
}

/// The request is repeated, since a Sentinel may not have seen a replica's return yet.
#[track_caller]
fn fail_over(sentinels: &[Member], heir: &Member) {
    let leader = &sentinels[0];
    wait_until(|| {
        let is_idle = !leader.shows("SENTINEL MASTER main", "failover_in_progress");
        let is_done = leader.names_as_master(heir);
        if is_idle && !is_done {
            leader.call(FAIL_OVER);
        }
        is_idle && is_done
    });
    wait_for_switch(sentinels, heir);
}

#[test]
fn a_rolling_restart_under_stock_clients_loses_no_write() {
    let (mut servers, sentinels) = group([rondo(), Kind::Valkey.command(), redis()]);
    let mut writers = StockWriters::start(sentinels.iter().map(Member::port), Some(PASSWORD));
    for old in 0..servers.len() {
        fail_over(&sentinels, &servers[1 - old]);
        writers.await_more();
        let line = format!("replicaof {LOOPBACK} {}", servers[1 - old].port());
        wait_until(|| fs::read_to_string(servers[old].file()).unwrap().contains(&line));
        servers[old].server.signal("SIGTERM");
        assert!(servers[old].server.wait_for_exit().success());
        let command = with_config_file(servers[old].file());
        servers[old].server.restart(command, &[]);
        wait_until(|| servers[old].follows(&servers[1 - old]));
    }
    writers.await_more();
    writers.check();
}

#[test]
fn a_master_that_refuses_takes_writes_again() {
    let ([master, _replica], sentinels) = group([rondo(), rondo(), rondo()]);
    let reply = sentinels[0].call("SENTINEL FAILOVER main SOON").to_string();
    assert_eq!(reply, "-ERR Unknown failover option specified");
    // The pause is accepted, and the command after it fails as it runs.
    sentinels[0].call("SENTINEL SET main rename-command FAILOVER BITPOS failover-timeout 3600000");
    wait_until(|| sentinels[0].shows(FAIL_OVER, "+OK"));
    sentinels[0].server.await_log("The master refused FAILOVER");
    assert_eq!(master.call("SET a 1").to_string(), "+OK");
    assert!(sentinels[0].names_as_master(&master));
}
