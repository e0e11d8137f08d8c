//! Changes of role, and turning a master's stream on and off. All happen with all shards.

use std::net::Shutdown;
use std::sync::Arc;

use rondo_config::HostPort;
use rondo_engine::AllShards;
use rondo_engine::journal::{Commit, Sink};
use rondo_model::Targets;
use rondo_model::client::{ClientFlags, ClientId};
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
    /// Whatever the old link has yet to run is dropped from this position on. `heard_ms` is when
    /// this master was last heard, if it was.
    pub(crate) fn change_master(
        &self,
        cx: &mut AllShards,
        master: Option<HostPort>,
        heard_ms: Option<u64>,
    ) {
        let old_master = cx.config().replication.master.clone();
        cx.change_settings(|settings| {
            Arc::make_mut(&mut settings.config).replication.master.clone_from(&master);
            settings.replication_state.link_number += 1;
            settings.replication_state.is_link_up = false;
        });
        self.cut_socket();
        let number = cx.settings().replication_state.link_number;
        let has_stopped = master.is_some() && self.state().link.has_stopped;
        self.state().link =
            LinkStatus { number, has_stopped, down_since_ms: heard_ms, ..LinkStatus::default() };

        if let Some(master) = master {
            log::info!("REPLICAOF {master} enabled");
            self.stop_recording(cx);
            self.in_stream(cx, |this| this.stream().is_master = false);
            if old_master.is_none() {
                release_waiters(cx, &master, &self.shutdown_callers());
                cx.void_all_leases();
            }
        } else {
            log::info!("MASTER MODE enabled");
            self.in_stream(cx, |this| this.stream().promote(this.now_ms()));
            self.start_recording(cx);
        }
        self.count_good_replicas(cx);
    }

    /// When the master was last heard on a link that was up.
    pub(crate) fn heard_ms(&self) -> Option<u64> {
        let is_up = self.server.replication_state().is_link_up;
        let link = &self.state().link;
        if is_up { Some(link.heard_ms) } else { link.down_since_ms }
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

/// Unblocks all clients but `spared`. One that stayed blocked would pop what the master pushes, and the replica
/// would then differ from it.
fn release_waiters(cx: &mut AllShards, master: &HostPort, spared: &[ClientId]) {
    let server = cx.server;
    for entry in server.clients.iter() {
        let flags = entry.value().flags();
        if flags.contains(ClientFlags::BLOCKED) && !spared.contains(entry.key()) {
            let error =
                match flags.contains(ClientFlags::FOLLOWS_REDIRECT) && server.cluster().is_err() {
                    true => ReplicationError::Redirect(master.to_string().into()),
                    false => ReplicationError::Demoted,
                };
            cx.unblock(*entry.key(), Some(error.into()));
        }
    }
}
