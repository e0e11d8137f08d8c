//! A disk that fills in the middle of a full sync.

use std::process::Command;

use super::*;

/// No file can grow past 64 KiB.
fn with_small_disk(extra_args: &[&str]) -> Server {
    let mut limited = Command::new("prlimit");
    limited.args(["--fsize=65536:unlimited", BINARY]).args(Kind::Rondo.command().get_args());
    Server::from_command(limited, &[PROMPT, extra_args].concat())
}

fn make_room(server: &Server) {
    let id = server.process_id().to_string();
    output_of(Command::new("prlimit").args(["--pid", &id, "--fsize=unlimited"]));
}

fn populate(master: Server) -> Server {
    master.client().check_all("CONFIG SET rdbcompression no\nDEBUG POPULATE 1000 key 1000");
    master
}

#[test]
fn a_replica_keeps_its_data_and_syncs_once_there_is_room() {
    let (master, replica) = (populate(rondo(2, &[])), with_small_disk(&[]));
    replica.client().check_all("SET old 1\nSAVE");
    point_at(&replica, master.port());
    await_info(&replica, "master_link_stop_reason");
    replica.client().check_all("GET old => 1\nDBSIZE => :1\nDEBUG RELOAD NOSAVE\nGET old => 1");
    make_room(&replica);
    point_at(&replica, master.port());
    assert_same(&replica, &master);
}

#[test]
fn a_diskless_replica_goes_on_in_memory() {
    let master = populate(rondo(2, &[]));
    let replica = with_small_disk(&["--repl-diskless-load", "swapdb"]);
    point_at(&replica, master.port());
    assert_same(&replica, &master);
}

#[test]
fn a_master_that_cannot_write_its_snapshot_sends_none_and_goes_on() {
    let master = populate(with_small_disk(&["--repl-diskless-sync", "no"]));
    let replica = rondo(1, &[]);
    replica.client().check("SET old 1", "+OK");
    point_at(&replica, master.port());
    master.await_log("its snapshot has failed");
    master.client().check("SET new 1", "+OK");
    replica.client().check("DBSIZE", ":1");
    make_room(&master);
    assert_same(&replica, &master);
}
