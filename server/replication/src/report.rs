//! `ROLE` and `INFO replication`, with the fields that Sentinels read.

use std::fmt::Display;

use rondo_config::HostPort;
use rondo_engine::Context;
use rondo_resp::Reply;

use crate::protocol::ReplicaState;
use crate::replicator::{LinkState, Replicator};

#[derive(Default)]
struct Fields(Vec<(String, String)>);

impl Fields {
    fn add(&mut self, name: impl Display, value: impl Display) {
        self.0.push((name.to_string(), value.to_string()));
    }
}

impl Replicator {
    pub(crate) fn write_role(&self, cx: &Context, reply: &mut Reply) {
        let (stage, stream) = (self.stage(cx), self.stream());
        let offset = stream.history.point.offset as i64;
        let Some(master) = &cx.config().replication.master else {
            let online = Vec::from_iter(stream.online());
            reply.array(3);
            reply.bulk("master");
            reply.integer(offset);
            reply.array(online.len());
            for replica in online {
                let HostPort { host, port } = replica.address.clone();
                reply.bulks([host, port.to_string(), replica.acknowledged.offset.to_string()]);
            }
            return;
        };
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&master.host);
        reply.integer(i64::from(master.port));
        reply.bulk(match stage {
            LinkState::Down => "connect",
            LinkState::Connecting => "connecting",
            LinkState::Syncing => "sync",
            LinkState::Up => "connected",
        });
        reply.integer(if stage == LinkState::Up { offset } else { -1 });
    }

    /// The link is up exactly while the settings say so, since they admit the commands.
    fn stage(&self, cx: &Context) -> LinkState {
        if cx.settings().replication_state.is_link_up {
            LinkState::Up
        } else {
            self.state().link.stage
        }
    }

    pub(crate) fn fields(&self, cx: &Context) -> Vec<(String, String)> {
        let (mut fields, settings) = (Fields::default(), cx.settings());
        fields.add("role", if settings.is_replica() { "slave" } else { "master" });
        if let Some(master) = &settings.config.replication.master {
            self.describe_link(cx, master, &mut fields);
        }
        self.describe_replicas(cx, &mut fields);
        let failover = match (settings.replication_state.is_failing_over, settings.is_replica()) {
            (false, _) => "no-failover",
            (true, false) => "waiting-for-sync",
            (true, true) => "failover-in-progress",
        };
        fields.add("master_failover_state", failover);
        self.describe_history(&mut fields);
        fields.0
    }

    fn describe_link(&self, cx: &Context, master: &HostPort, fields: &mut Fields) {
        let (stage, offset) = (self.stage(cx), self.stream().history.point.offset);
        let (state, config, is_up) =
            (self.state(), &cx.config().replication, stage == LinkState::Up);
        let age_s = |time_ms: Option<u64>| {
            time_ms.map_or(-1, |time_ms| (self.now_ms().saturating_sub(time_ms) / 1000) as i64)
        };
        let link = &state.link;
        fields.add("master_host", &master.host);
        fields.add("master_port", master.port);
        fields.add("master_link_status", if is_up { "up" } else { "down" });
        fields.add("master_last_io_seconds_ago", age_s(is_up.then_some(link.heard_ms)));
        fields.add("master_sync_in_progress", u8::from(stage == LinkState::Syncing));
        fields.add(
            "slave_read_repl_offset",
            if is_up { link.read_offset.max(offset) } else { offset },
        );
        fields.add("slave_repl_offset", offset);
        if stage == LinkState::Syncing {
            fields.add("master_sync_read_bytes", link.snapshot_bytes);
            fields.add("master_sync_last_io_seconds_ago", age_s(Some(link.heard_ms)));
        }
        fields.add("master_current_sync_attempts", link.attempt_count);
        fields.add("master_total_sync_attempts", state.link_totals.attempt_count);
        if is_up {
            fields.add("master_link_up_since_seconds", age_s(link.up_since_ms).max(0));
        } else {
            fields.add("master_link_down_since_seconds", age_s(link.down_since_ms));
        }
        let down_ms = state.link_totals.down_ms + link.outage_ms(self.now_ms());
        fields.add("total_disconnect_time_sec", down_ms / 1000);
        link.stop_reason.iter().for_each(|reason| fields.add("master_link_stop_reason", reason));
        // No Sentinel promotes a replica whose priority is 0.
        fields.add("slave_priority", if link.has_stopped { 0 } else { config.priority });
        fields.add("slave_read_only", u8::from(config.is_read_only));
        fields.add("replica_announced", u8::from(config.is_announced));
    }

    fn describe_replicas(&self, cx: &Context, fields: &mut Fields) {
        let (stream, now_ms) = (self.stream(), self.now_ms());
        let replicas = Vec::from_iter(stream.connected());
        fields.add("connected_slaves", replicas.len());
        if cx.config().replication.replicas_needed() > 0 {
            fields.add("min_slaves_good_slaves", cx.settings().replication_state.good_replicas);
        }
        for (number, replica) in replicas.into_iter().enumerate() {
            let state = match replica.phase {
                ReplicaState::Waiting | ReplicaState::Preparing => "wait_bgsave",
                ReplicaState::Receiving | ReplicaState::Loading => "send_bulk",
                ReplicaState::Online => "online",
            };
            let HostPort { host, port } = &replica.address;
            let (offset, lag_s) = (replica.acknowledged.offset, replica.lag_s(now_ms));
            let core = replica.peer.core();
            fields.add(
                format_args!("slave{number}"),
                format_args!("ip={host},port={port},state={state},offset={offset},lag={lag_s},io-thread={core}"),
            );
        }
    }

    fn describe_history(&self, fields: &mut Fields) {
        let stream = self.stream();
        let point = &stream.history.point;
        let backlog_len =
            stream.history.backlog_len().map(|len| len.min(stream.rules.backlog_bytes));
        let previous = stream.history.previous.clone().map(|(id, end)| (id, end as i64 + 1));
        let (previous_id, previous_offset) = previous.unwrap_or(("0".repeat(point.id.len()), -1));
        fields.add("master_replid", &point.id);
        fields.add("master_replid2", previous_id);
        fields.add("master_repl_offset", point.offset);
        fields.add("second_repl_offset", previous_offset);
        fields.add("repl_backlog_active", u8::from(backlog_len.is_some()));
        fields.add("repl_backlog_size", stream.rules.backlog_bytes);
        let first_offset = backlog_len.map_or(0, |len| point.offset - len as u64 + 1);
        fields.add("repl_backlog_first_byte_offset", first_offset);
        fields.add("repl_backlog_histlen", backlog_len.unwrap_or(0));
    }
}
