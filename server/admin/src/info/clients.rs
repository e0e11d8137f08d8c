//! The section about connections.

use std::collections::HashSet;

use super::{Report, Totals};
use crate::prelude::*;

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
    report.field("total_watched_keys", totals.sum(|shard| shard.watched_keys));
    report.field("total_blocking_keys", totals.sum(|shard| shard.awaited_keys));
    report.field("total_blocking_keys_on_nokey", totals.sum(|shard| shard.any_change_keys));
}
