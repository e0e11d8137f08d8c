//! Replication between Rondo, real Redis and real Valkey.

use crate::leases::lease;
use crate::support::*;
mod as_master;
mod as_replica;
mod buffers;
mod chains;
mod compressed;
mod forms;
mod full_disk;
mod moves;
mod redirects;
mod renames;
mod roles;
mod shutdown;

mod stopped;
mod waits;
mod workload;

/// No transfer waits for more replicas, and no ping moves an offset under a test's feet.
const PROMPT: &[&str] = &["--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "50"];

#[track_caller]
fn rondo(shards: usize, extra_args: &[&str]) -> Server {
    Server::start(BINARY, shards, &[PROMPT, extra_args].concat())
}

#[track_caller]
fn redis(extra_args: &[&str]) -> Server {
    Server::redis(&[PROMPT, &["--hz", "100"], extra_args].concat())
}

#[track_caller]
fn redis7(extra_args: &[&str]) -> Server {
    Kind::Redis7.start(&[PROMPT, &["--hz", "100"], extra_args].concat())
}

#[track_caller]
fn valkey(extra_args: &[&str]) -> Server {
    Server::valkey(&[PROMPT, &["--hz", "100"], extra_args].concat())
}

#[track_caller]
fn point_at(replica: &Server, port: u16) {
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
}

#[track_caller]
fn follow(replica: &Server, master: &Server) {
    point_at(replica, master.port());
    catch_up(replica, master);
}

/// Has `replica` follow `master`, and returns both once they are in step.
#[track_caller]
fn linked(master: Server, replica: Server) -> (Server, Server) {
    follow(&replica, &master);
    (master, replica)
}

/// Waits until `replica` has run all that `source` has, and `source` sends it what follows.
#[track_caller]
fn catch_up(replica: &Server, source: &Server) {
    let place =
        |client: &mut Client| ["master_replid", "master_repl_offset"].map(|f| client.info(f));
    let online = format!("port={},state=online", replica.port());
    let (mut replica, mut source) = (replica.client(), source.client());
    wait_until(|| {
        let info = replica.call("INFO replication").text();
        info.contains("master_link_status:up")
            && source.call("INFO replication").text().contains(&online)
            && place(&mut replica) == place(&mut source)
    });
}

#[track_caller]
fn await_info(server: &Server, text: &str) {
    let mut client = server.client();
    wait_until(|| client.call("INFO everything").text().contains(text));
}

/// How many full and partial syncs it has served.
#[track_caller]
fn syncs(server: &Server) -> [usize; 2] {
    ["sync_full", "sync_partial_ok"].map(|field| server.client().info_number(field))
}

#[track_caller]
fn assert_same(replica: &Server, master: &Server) {
    catch_up(replica, master);

    assert_holds(&mut replica.client(), &contents(&mut master.client()));
}

/// Like [`assert_same`], with what only Rondo as a master always propagates.
#[track_caller]
fn assert_exactly_same(replica: &Server, master: &Server) {
    catch_up(replica, master);
    assert_eq!(everything(replica, true), everything(master, true));
}

fn is_error(reply: &Frame, code: &str) -> bool {
    matches!(reply, Frame::Error(text) if text.starts_with(code))
}
