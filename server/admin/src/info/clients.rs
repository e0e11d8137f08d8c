//! The sections about connections.

use std::collections::HashSet;

use super::{Report, Totals};
use crate::prelude::*;

/// As in Redis, a client is active for this long after a command.
const ACTIVE_MS: u64 = 512;

pub fn clients(cx: &Context, totals: &Totals, report: &mut Report) {
    let clients: Vec<_> = cx.server.clients.iter().map(|entry| entry.value().clone()).collect();
    let most = |measure: fn(&Client) -> u64| clients.iter().map(|c| measure(c)).max().unwrap_or(0);
    let count = |holds: fn(&Client) -> bool| clients.iter().filter(|c| holds(c)).count();
    report.field("connected_clients", clients.len());
    report.field("cluster_connections", cx.server.cluster().map_or(0, |bus| bus.link_count()));
    report.field("maxclients", cx.config().maxclients);
    report.field("client_recent_max_input_buffer", most(|c| c.buffers.input_capacity.get()));
    report.field("client_recent_max_output_buffer", most(|c| c.buffers.unsent_bytes() as u64));
    report.field("blocked_clients", cx.server.blocked_clients.get());
    report.field("tracking_clients", count(|c| c.flags().contains(ClientFlags::TRACKING)));
    report.field("pubsub_clients", count(|c| c.flags().contains(ClientFlags::SUBSCRIBED)));
    report.field("watching_clients", count(|c| c.activity.watched_keys.get() > 0));
    let timed: HashSet<_> = totals.shards.iter().flat_map(|shard| &shard.timed_waiters).collect();
    report.field("clients_in_timeout_table", timed.len());
    let is_active = |client: &&Arc<Client>| {
        cx.now_ms() < client.activity.last_active_ms.get() + ACTIVE_MS
            || client.id() == cx.client().id()
    };
    report.field("active_clients", clients.iter().filter(is_active).count());
    report.field("total_watched_keys", totals.sum(|shard| shard.watched_keys));
    report.field("total_blocking_keys", totals.sum(|shard| shard.awaited_keys));
    report.field("total_blocking_keys_on_nokey", totals.sum(|shard| shard.any_change_keys));
}

/// Every core does what one of Redis's I/O threads does.
pub fn threads(cx: &Context, _: &Totals, report: &mut Report) {
    let mut client_counts = vec![0; cx.server.shard_count()];
    cx.server.clients.iter().for_each(|entry| client_counts[entry.value().address.core] += 1);
    for (core, (traffic, clients)) in cx.server.traffic().zip(client_counts).enumerate() {
        let (reads, writes) = (traffic.reads.get(), traffic.writes.get());
        report.field(
            format_args!("io_thread_{core}"),
            format_args!("clients={clients},reads={reads},writes={writes}"),
        );
    }
}
