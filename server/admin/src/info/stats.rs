//! The sections of counters.

use rondo_model::client::Gauge;
use rondo_model::error::Reason;
use rondo_shard::monitoring::{Latencies, RateCounter, SlowCalls, Traffic};

use super::{Report, Totals};
use crate::prelude::*;

pub fn stats(cx: &Context, totals: &Totals, report: &mut Report) {
    let traffic = |gauge: fn(&Traffic) -> &Gauge| -> u64 {
        cx.server.traffic().map(|traffic| gauge(traffic).get()).sum()
    };
    let rate_counters =
        |rate_counter: fn(&Traffic) -> &RateCounter| cx.server.traffic().map(rate_counter);
    let total = |rate_counter| rate_counters(rate_counter).map(RateCounter::total).sum::<u64>();
    let rate = |rate_counter| {
        rate_counters(rate_counter)
            .map(|rate_counter| rate_counter.per_second(cx.now_ms()))
            .sum::<u64>()
    };
    let kbps = |bytes: u64| format!("{:.2}", bytes as f64 / 1024.0);
    // A master's link has a thread of its own, so the cores have not counted its bytes.
    let [(link_bytes, link_rate), (fed_bytes, fed_rate)] =
        cx.server.replication().map(|replication| replication.traffic()).unwrap_or_default();
    let names = |topic| {
        cx.subscriber_table().map_or(0, |subscriber_table| subscriber_table.topic(topic).len())
    };
    report.field("total_connections_received", traffic(|t| &t.connections_received));
    report.field("total_commands_processed", totals.call_count());
    report.field("instantaneous_ops_per_sec", rate(|t| &t.requests));
    report.field("total_net_input_bytes", total(|t| &t.received_bytes) + link_bytes);
    report.field("total_net_output_bytes", total(|t| &t.sent_bytes));
    report.field("total_net_repl_input_bytes", link_bytes);
    report.field("total_net_repl_output_bytes", fed_bytes);
    report.field("instantaneous_input_kbps", kbps(rate(|t| &t.received_bytes) + link_rate));
    report.field("instantaneous_output_kbps", kbps(rate(|t| &t.sent_bytes)));
    report.field("instantaneous_input_repl_kbps", kbps(link_rate));
    report.field("instantaneous_output_repl_kbps", kbps(fed_rate));
    report.field("rejected_connections", traffic(|t| &t.connections_rejected));
    let syncs = cx.server.replication().map(|replication| replication.stats());
    syncs.into_iter().flatten().for_each(|(name, count)| report.field(name, count));
    report.field("expired_subkeys", totals.expired_subkeys);
    report.field("evicted_scripts", totals.evicted_scripts);
    report.field("expired_keys", totals.expired_keys);
    report.field("expired_keys_active", totals.actively_expired_keys);
    report.field("expired_subkeys_active", totals.actively_expired_subkeys);
    report.field("expired_time_cap_reached_count", totals.unfinished_expiry_slices);
    report.field("expire_cycle_cpu_milliseconds", totals.expiry_ns / 1_000_000);
    report.field("evicted_keys", totals.evicted_keys);
    report.field("evicted_clients", traffic(|t| &t.evicted_clients));
    report.field("offloaded_commands", traffic(|t| &t.offloaded_commands));
    report.field("active_defrag_hits", cx.server.compaction.moved_blocks.get());
    report.field("active_defrag_misses", cx.server.compaction.kept_blocks.get());
    report.field("active_defrag_key_hits", cx.server.compaction.moved_keys.get());
    report.field("active_defrag_key_misses", cx.server.compaction.kept_keys.get());
    let pass_ms = cx.server.compaction.running_ms(cx.now_ms());
    report.field("total_active_defrag_time", cx.server.compaction.finished_ms.get() + pass_ms);
    report.field("current_active_defrag_time", pass_ms);
    let (current_ms, total_ms) = cx.server.memory.exceeded_ms(cx.now_ms());
    report.field("total_eviction_exceeded_time", total_ms);
    report.field("current_eviction_exceeded_time", current_ms);
    report.field("active_leases", totals.sum(|shard| shard.leases));
    report.field("granted_leases", totals.granted_leases);
    report.field("lease_waits", totals.lease_waits);
    report.field("lease_fills", totals.lease_fills);
    report.field("refused_lease_fills", totals.refused_lease_fills);
    report.field("keyspace_hits", totals.keyspace_hits);
    report.field("keyspace_misses", totals.keyspace_misses);
    report.field("pubsub_channels", names(Topic::Channel));
    report.field("pubsub_patterns", names(Topic::Pattern));
    report.field("pubsubshard_channels", names(Topic::ShardChannel));
    // The server never forks to do its work.
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
    report.field(
        "migrate_cached_sockets",
        cx.server.migrate_client().map_or(0, |it| it.connection_count()),
    );
    report.field("slave_expires_tracked_keys", totals.sum(|shard| shard.local_deadlines));
    report.field("tracking_total_keys", cx.server.tracked_keys.get());
    report.field("tracking_total_items", totals.sum(|shard| shard.tracked_items));
    report
        .field("tracking_total_prefixes", cx.subscriber_table().map_or(0, |a| a.prefixes().len()));
    report.field("total_error_replies", totals.error_replies);
    report.field("total_reads_processed", traffic(|t| &t.reads));
    report.field("total_writes_processed", traffic(|t| &t.writes));
    let (inputs, outputs) =
        (traffic(|t| &t.input_limit_disconnections), traffic(|t| &t.output_limit_disconnections));
    report.field("client_query_buffer_limit_disconnections", inputs);
    report.field("client_output_buffer_limit_disconnections", outputs);
    let commands_ns: u64 = totals.commands.iter().map(|command| command.elapsed_ns).sum();
    let turn_ns = rate(|t| &t.busy_ns) / rate(|t| &t.turns).max(1);
    report.field("eventloop_cycles", total(|t| &t.turns));
    report.field("eventloop_duration_sum", total(|t| &t.busy_ns) / 1000);
    report.field("eventloop_duration_cmd_sum", commands_ns / 1000);
    report.field("instantaneous_eventloop_cycles_per_sec", rate(|t| &t.turns));
    report.field("instantaneous_eventloop_duration_usec", turn_ns / 1000);
    let (requests, batches) = (total(|t| &t.requests), traffic(|t| &t.batches));
    report.field("eventloop_cycles_with_clients_processing", traffic(|t| &t.turns_with_input));
    report.field("total_client_processing_events", batches);
    report.field("avg_pipeline_length_sum", requests);
    report.field("avg_pipeline_length_cnt", batches);
    let mean_len = requests as f64 / batches.max(1) as f64;
    report.field("avg_pipeline_length", format_args!("{mean_len:.2}"));
    let mut slow = SlowCalls::default();
    totals.slow_calls.values().for_each(|calls| slow.add(*calls));
    report.field("slowlog_commands_count", slow.count);
    report.field("slowlog_commands_time_ms_max", milliseconds(slow.max_us));
    report.field("slowlog_commands_time_ms_sum", milliseconds(slow.sum_us));
    report.field("acl_access_denied_auth", cx.server.acl_log.count(Reason::Login));
    report.field("acl_access_denied_cmd", cx.server.acl_log.count(Reason::Command));
    report.field("acl_access_denied_key", cx.server.acl_log.count(Reason::Key));
    report.field("acl_access_denied_channel", cx.server.acl_log.count(Reason::Channel));
}

fn milliseconds(elapsed_us: u64) -> String {
    format!("{:.2}", elapsed_us as f64 / 1000.0)
}

pub fn commands(_: &Context, totals: &Totals, report: &mut Report) {
    let rows = COMMANDS.iter().zip(&totals.commands);
    for (command, stats) in rows.filter(|(_, s)| s.calls + s.rejected_calls + s.failed_calls > 0) {
        let slow = totals.slow_calls.get(&command.id).map(|SlowCalls { count, sum_us, max_us }| {
            let (sum, max) = (milliseconds(*sum_us), milliseconds(*max_us));
            format!(",slowlog_count={count},slowlog_time_ms_sum={sum},slowlog_time_ms_max={max}")
        });
        report.field(
            format_args!("cmdstat_{}", command.name),
            format_args!(
                "calls={},usec={},usec_per_call={:.2},rejected_calls={},failed_calls={}{}",
                stats.calls,
                stats.elapsed_ns / 1000,
                stats.elapsed_ns as f64 / 1000.0 / stats.calls.max(1) as f64,
                stats.rejected_calls,
                stats.failed_calls,
                slow.unwrap_or_default(),
            ),
        );
    }
}

pub fn errors(_: &Context, totals: &Totals, report: &mut Report) {
    for (code, count) in &totals.errors {
        let code = code.replace(['#', ':'], "_");
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn latencies(cx: &Context, totals: &Totals, report: &mut Report) {
    let percentiles = &cx.config().latency_percentiles;
    if !cx.config().latency_tracking || percentiles.is_empty() {
        return;
    }
    for command in COMMANDS.iter() {
        let shards = totals.shards.iter().map(|shard| &shard.latencies);
        let Some(histogram) = Latencies::merged(shards, command.id) else { continue };
        let values = percentiles.iter().map(|percentile| {
            let elapsed_ns = histogram.value_at_percentile(percentile.percent());
            format!("p{}={:.3}", percentile.percent(), elapsed_ns as f64 / 1000.0)
        });
        let name = format_args!("latency_percentiles_usec_{}", command.name);
        report.field(name, Vec::from_iter(values).join(","));
    }
}
