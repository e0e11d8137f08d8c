//! Changes of role, and turning a master's stream on and off. All happen with all shards.

use std::net::Shutdown;
use std::sync::Arc;

use rondo_config::HostPort;
use rondo_engine::AllShards;
use rondo_engine::journal::{Commit, Sink};
use rondo_model::Targets;
use rondo_model::client::ClientFlags;
use rondo_model::error::ReplicationError;
use rondo_resp::Output;

use crate::Replicator;
use crate::replicator::LinkStatus;

/// Takes a master's own stream from the journal. No reply ever waits for a replica.
struct ReplicaSink(Arc<Replicator>);

impl Sink for ReplicaSink {
    fn append(&mut self, records: &mut Output) {
        self.0.extend_stream(|stream| {
            stream.rules.spelling.apply(records);
            stream.append(records);
        });
    }

    fn commit(&mut self, _: u64) -> Commit {
        Commit::Done
    }
}

impl Replicator {
    /// Whatever the old link has yet to run is dropped from this position on.
    pub(crate) fn change_master(&self, cx: &mut AllShards, master: Option<HostPort>) {
        let old_master = cx.config().replication.master.clone();
        cx.change_settings(|settings| {
            Arc::make_mut(&mut settings.config).replication.master.clone_from(&master);
            settings.replication_state.link_number += 1;
            settings.replication_state.is_link_up = false;
        });
        self.cut_socket();
        let number = cx.settings().replication_state.link_number;
        let has_stopped = master.is_some() && self.state().link.has_stopped;
        self.state().link = LinkStatus { number, has_stopped, ..LinkStatus::default() };

        if let Some(master) = master {
            log::info!("REPLICAOF {master} enabled");
            self.stop_recording(cx);
            self.in_stream(cx, |this| this.stream().is_master = false);
            if old_master.is_none() {
                release_waiters(cx);
                cx.void_all_leases();
            }
        } else {
            log::info!("MASTER MODE enabled");
            self.in_stream(cx, |this| this.stream().promote(this.now_ms()));
            self.start_recording(cx);
        }
        self.count_good_replicas(cx);
    }

    /// Returns whether there was a connection to the master.
    pub(crate) fn cut_socket(&self) -> bool {
        let socket = self.state().link.socket.take();
        socket.is_some_and(|socket| socket.shutdown(Shutdown::Both).is_ok())
    }

    pub(crate) fn start_recording(&self, cx: &mut AllShards) {
        if !cx.settings().effect_targets.contains(Targets::REPLICAS) {
            cx.change_settings(|settings| settings.effect_targets |= Targets::REPLICAS);
            let sink = Box::new(ReplicaSink(self.shared()));
            cx.mark_stream(|stream_targets| _ = stream_targets.replicas.replace(Some(sink)));
        }
    }

    pub(crate) fn stop_recording(&self, cx: &mut AllShards) {
        cx.change_settings(|settings| settings.effect_targets -= Targets::REPLICAS);
        cx.mark_stream(|stream_targets| _ = stream_targets.replicas.replace(None));
    }

    /// Brings the admission of writes in line with `min-replicas-to-write`.
    pub(crate) fn count_good_replicas(&self, cx: &mut AllShards) {
        let count = self.stream().count_good(self.now_ms());
        if count != cx.settings().replication_state.good_replicas {
            cx.change_settings(|settings| settings.replication_state.good_replicas = count);
        }
    }
}

/// Unblocks all clients. One that stayed blocked would pop what the master pushes, and the replica
/// would then differ from it.
fn release_waiters(cx: &mut AllShards) {
    let server = cx.server;
    for entry in server.clients.iter() {
        if entry.value().flags().contains(ClientFlags::BLOCKED) {
            cx.unblock(*entry.key(), Some(ReplicationError::Demoted.into()));
        }
    }
}
