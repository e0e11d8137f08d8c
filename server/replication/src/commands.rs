//! What the replicator does for the engine's commands.

use rondo_config::{HostPort, ShutdownOptions};
use rondo_engine::IncomingNames;
use rondo_engine::services::replication::{
    Acknowledgement, FailoverArgs, Memory, OFFSET_AUX, PsyncArgs, Replication, ReplicationProgress,
};
use rondo_engine::{AllShards, Context, Deferral};
use rondo_model::Result;
use rondo_model::client::{Client, ClientId};
use rondo_resp::Reply;

use crate::Replicator;
use crate::protocol::{Replica, ResumePoint, StreamRules};
use crate::replicator::ClientConnection;

impl Replication for Replicator {
    fn follow(&self, cx: &mut AllShards, master: Option<HostPort>) -> bool {
        let is_news =
            master != cx.config().replication.master || self.state().link.stop_reason.is_some();
        if is_news {
            self.change_master(cx, master, None);
        }
        is_news
    }

    fn follow_moved_master(&self, cx: &mut AllShards, master: Option<HostPort>) {
        let heard_ms = self.heard_ms();
        self.change_master(cx, master, heard_ms);
    }

    fn attach(&self, cx: &mut AllShards, resumption: Option<PsyncArgs>) {
        let client = cx.client();
        let replconf = client.labels.load().replconf.clone();
        let host = replconf.host.clone().unwrap_or_else(|| host_of(client));
        self.traffic.add_replica(client);
        let connection = ClientConnection::new(&self.server, client);
        let replica = Replica::new(connection, host, replconf, self.now_ms());
        if !cx.settings().is_replica() {
            self.start_recording(cx);
        }
        self.in_stream(cx, move |this| {
            let mut stream = this.stream();
            // Writes were not counted until now. The replica gets them, so in a cluster its offset
            // has to exceed that of any file that this node has written before.
            if this.server.cluster().is_ok()
                && stream.is_master
                && stream.history.backlog_len().is_none()
            {
                stream.history.point.offset += 1;
            }
            stream.attach(replica, resumption.as_ref());
        });
    }

    fn acknowledge(&self, replica: ClientId, acknowledgement: Acknowledgement) {
        self.stream().acknowledge(replica, acknowledgement, self.now_ms());
        if self.server.replication_state().holds_writes() {
            self.wake_cron();
        }
    }

    fn id(&self) -> String {
        self.stream().history.point.id.clone()
    }

    fn written_offset(&self) -> u64 {
        self.stream().written_offset
    }

    fn own_offset(&self) -> (u64, bool) {
        let stream = self.stream();
        match stream.is_master {
            true => (stream.history.point.offset, stream.history.backlog_len().is_some()),
            false => (0, false),
        }
    }

    fn count_from(&self, offset: u64) {
        let mut stream = self.stream();
        if stream.is_master && stream.history.backlog_len().is_none() {
            stream.history.point.offset = stream.history.point.offset.max(offset);
        }
    }

    fn progress(&self) -> ReplicationProgress {
        let heard_ms = self.heard_ms();
        let has_stopped = self.state().link.has_stopped;
        let stream = self.stream();
        let heard_ms = heard_ms.filter(|_| stream.history.known_point().is_some());
        let silence_ms = heard_ms.map(|heard_ms| self.now_ms().saturating_sub(heard_ms));
        ReplicationProgress { offset: stream.history.point.offset, silence_ms, has_stopped }
    }

    fn hold_stream(&self, cx: &mut AllShards, holds: bool) {
        cx.drain_journal();
        self.stream().is_frozen = holds;
    }

    fn count_replicas_at(&self, offset: u64, needs_sync: bool) -> usize {
        self.stream().count_at(offset, needs_sync)
    }

    fn ask_for_acknowledgements(&self) {
        self.stream().ask_for_acknowledgements();
    }

    fn start_failover(&self, cx: &mut AllShards, failover_args: FailoverArgs) -> Result<()> {
        Ok(self.begin_failover(cx, failover_args)?)
    }

    fn abort_failover(&self, cx: &mut AllShards, reason: &str) {
        log::warn!("FAILOVER aborted: {reason}");
        if cx.settings().is_replica() {
            self.change_master(cx, None, None);
        }
        self.end_failover(cx);
    }

    fn cut_link(&self) -> bool {
        self.cut_socket()
    }

    fn follow_config(&self, cx: &mut AllShards) {
        self.stream().rules = StreamRules::of(cx.config());
        self.count_good_replicas(cx);
        self.wake_cron();
    }

    fn delay_shutdown(
        &self,
        cx: &mut AllShards,
        options: ShutdownOptions,
        caller: fn(&mut AllShards) -> Option<Deferral>,
    ) -> bool {
        self.await_replicas(cx, options, caller)
    }

    fn abort_shutdown(&self, cx: &mut AllShards) -> bool {
        self.give_up_shutdown(cx)
    }

    fn shutdown_in_ms(&self) -> Option<u64> {
        Some(self.state().shutdown.as_ref()?.deadline_ms.saturating_sub(self.now_ms()))
    }

    fn prepare_to_stop(&self, cx: &mut AllShards) {
        if self.stream().history.known_point().is_none() {
            return;
        }
        cx.drain_journal();
        let point = {
            let mut stream = self.stream();
            stream.is_frozen = true;
            stream.history.known_point()
        };
        self.state().final_point = point;
    }

    fn carry_on(&self) {
        self.state().final_point = None;
        self.stream().is_frozen = self.server.replication_state().is_failing_over;
    }

    fn snapshot_aux(&self) -> Vec<(&'static str, String)> {
        let offset = self.stream().history.point.offset;
        let own = self.server.cluster().is_ok().then(|| (OFFSET_AUX, offset.to_string()));
        self.state().final_point.iter().flat_map(ResumePoint::facts).chain(own).collect()
    }

    fn resume(&self, cx: &mut AllShards, facts: &[(Vec<u8>, Vec<u8>)]) {
        let Some(point) = ResumePoint::from_facts(facts, cx.config().databases) else { return };
        // A stream that goes on has no snapshot to tell its reader that names have been swapped.
        let (old, new) =
            (IncomingNames::from_aux(facts), IncomingNames::of(&cx.config().renamed_commands));
        if (old.is_ambiguous() || new.is_ambiguous()) && !old.agrees_with(&new) {
            return;
        }
        self.stream().resume(point, self.now_ms());
        if !cx.settings().is_replica() {
            self.start_recording(cx);
        }
    }

    fn describe_role(&self, cx: &Context, reply: &mut Reply) {
        self.write_role(cx, reply);
    }

    fn report(&self, cx: &Context) -> Vec<(String, String)> {
        self.fields(cx)
    }

    fn stats(&self) -> Vec<(&'static str, u64)> {
        let counts = self.stream().counts;
        vec![
            ("sync_full", counts.full_syncs),
            ("sync_partial_ok", counts.resumptions),
            ("sync_partial_err", counts.refused_resumptions),
            ("replica_output_buffer_limit_disconnections", counts.limit_disconnections),
            ("total_repl_throttled_ms", counts.throttled.as_millis() as u64),
        ]
    }

    fn traffic(&self) -> [(u64, u64); 2] {
        let (traffic, now_ms) = (&self.traffic, self.now_ms());
        traffic.count_sent(now_ms);
        [&traffic.received_bytes, &traffic.sent_bytes].map(|it| (it.total(), it.per_second(now_ms)))
    }

    fn memory(&self) -> Memory {
        self.stream().memory()
    }

    fn reset_stats(&self) {
        self.traffic.count_sent(self.now_ms());
        self.traffic.received_bytes.reset();
        self.traffic.sent_bytes.reset();
        self.stream().counts = Default::default();
    }
}

fn host_of(client: &Client) -> String {
    let peer = &client.endpoints.peer;
    let host = peer.rsplit_once(':').map_or(&**peer, |(host, _)| host);
    host.trim_matches(['[', ']']).to_owned()
}
