//! The server's figures for Prometheus, under the names that `redis_exporter` gives them, so that
//! its dashboards and alerts keep working.

mod fields;
mod latency;
mod page;

use std::fmt::Display;

use rondo_engine::{AllShards, Server};
use rondo_shard::keys::PrefixStats;
use rondo_shard::monitoring::LogKind;

use crate::info::Report;
use crate::memory::curve_points;
use crate::monitoring::latency_events;
use crate::readiness;
use latency::CommandLatencies;
use page::{Page, labels};

/// Reads the shards. The function that it returns does the slow part of the formatting, so call
/// that without them.
pub fn of_shards(cx: &mut AllShards) -> Box<dyn FnOnce() -> String + Send> {
    let report = Report::new(cx, |title, _| !matches!(title, "Latencystats" | "Keysizes"));
    let mut info = report.map(|report| report.text().to_owned()).unwrap_or_default();
    info.extend(cx.server.cluster().map(|cluster| cluster.info(cx)));
    let (latencies, mut page) = (CommandLatencies::of(cx), Page::default());
    page.single(
        "redis_start_time_seconds",
        "When the server started.",
        cx.server.started_ms.get() / 1000,
    );
    page.single(
        "rondo_ready",
        "Whether /ready answers 200.",
        u8::from(readiness::obstacle(cx).is_none()),
    );
    write_command_logs(cx, &mut page);
    write_latency_events(cx, &mut page);
    write_prefixes(cx, &mut page);
    write_curve(cx, &mut page);
    Box::new(move || {
        fields::write(&info, &mut page);
        latencies.iter().for_each(|latencies| latencies.write(&mut page));
        page.text
    })
}

fn write_command_logs(cx: &mut AllShards, page: &mut Page) {
    let log = cx.command_log(LogKind::Slow);
    let newest = log.entries().next().map(|(id, call)| (id, call.amount));
    let (id, elapsed_us) = newest.unwrap_or_default();
    page.single("redis_slowlog_length", "The entries in the slow log.", log.entries().len());
    page.single("redis_slowlog_last_id", "The id of the slow log's newest entry.", id);
    page.single(
        "redis_last_slow_execution_duration_seconds",
        "How long the newest slow call took.",
        elapsed_us as f64 / 1e6,
    );
    page.single("rondo_slow_commands_total", "The calls ever logged as slow.", log.call_count());
    page.single(
        "rondo_large_requests_total",
        "The requests ever logged as large.",
        cx.command_log(LogKind::LargeRequest).call_count(),
    );
    page.single(
        "rondo_large_replies_total",
        "The replies ever logged as large.",
        cx.command_log(LogKind::LargeReply).call_count(),
    );
}

fn write_prefixes(cx: &AllShards, page: &mut Page) {
    const METRICS: [&str; 8] = [
        "rondo_prefix_keys",
        "rondo_prefix_bytes",
        "rondo_prefix_hits_total",
        "rondo_prefix_misses_total",
        "rondo_prefix_expired_keys_total",
        "rondo_prefix_evicted_keys_total",
        "rondo_prefix_reserve_bytes",
        "rondo_prefix_limit_bytes",
    ];
    let rows = Vec::from_iter(cx.settings().prefixes.table.all().iter().map(|prefix| {
        let mut stats = PrefixStats::default();
        cx.shards().for_each(|shard| stats.add_shard(shard, prefix));
        // A label has to be UTF-8, and no two prefixes may get the same labels.
        let labels = match str::from_utf8(&prefix.name) {
            Ok(name) => labels([("prefix", name)]),
            Err(_) => labels([("prefix_hex", &*hex::encode(&prefix.name))]),
        };
        (labels, stats.fields(prefix))
    }));
    for (place, metric) in METRICS.into_iter().enumerate() {
        let samples = rows.iter().map(|(labels, fields)| (labels.clone(), fields[place].1));
        page.metric(metric, "A figure of PREFIX STATS, for each declared prefix.", samples);
    }
}

/// The time and the length of each event's last spike.
fn write_latency_events(cx: &AllShards, page: &mut Page) {
    let events = latency_events(cx);
    let spikes = events.iter().filter_map(|(event, series)| {
        Some((labels([("event_name", *event)]), series.samples.last_key_value()?))
    });
    let times = spikes.clone().map(|(labels, (time_s, _))| (labels, time_s));
    page.metric("redis_latency_spike_last", "When each event's last spike was.", times);
    let lengths = spikes.map(|(labels, (_, elapsed_ms))| (labels, *elapsed_ms as f64 / 1e3));
    page.metric(
        "redis_latency_spike_duration_seconds",
        "How long each event's last spike took.",
        lengths,
    );
}

/// The points are labelled by their ratio to today's size, since their bytes may change at any time.
fn write_curve(cx: &AllShards, page: &mut Page) {
    let points = curve_points(cx);
    let labelled = || points.iter().map(|point| (format!("size=\"{:.3}\"", point.ratio), point));
    let limits = labelled().map(|(label, point)| (label, point.limit_bytes));
    page.metric(
        "rondo_curve_maxmemory_bytes",
        "The limit at each point of the hit-rate curve.",
        limits,
    );
    page.metric(
        "rondo_curve_hit_ratio",
        "The hit rate to expect at each point.",
        labelled().map(|(label, point)| (label, point.hit_rate)),
    );
}

/// The metrics that any thread can read at any time.
pub fn of_process(server: &Server, are_shards_answering: bool) -> String {
    let (platform, mut page) = (&server.platform, Page::default());
    let cpu_times = platform.cpu_times();
    let figures: [(&str, &str, &dyn Display); _] = [
        ("redis_up", "Always 1.", &1),
        (
            "rondo_shards_answering",
            "Whether the shards' metrics are current.",
            &u8::from(are_shards_answering),
        ),
        ("redis_connected_clients", "The open connections.", &server.clients.len()),
        (
            "redis_blocked_clients",
            "The clients that wait for a key or a pause.",
            &server.blocked_clients.get(),
        ),
        ("redis_memory_used_bytes", "The allocated memory.", &platform.allocated_bytes()),
        ("redis_memory_used_rss_bytes", "The resident memory.", &platform.resident_bytes()),
        (
            "redis_cpu_sys_seconds_total",
            "The CPU time in the kernel.",
            &cpu_times.system.as_secs_f64(),
        ),
        (
            "redis_cpu_user_seconds_total",
            "The CPU time outside the kernel.",
            &cpu_times.user.as_secs_f64(),
        ),
    ];
    figures.into_iter().for_each(|(metric, help, value)| page.single(metric, help, value));
    page.text
}
