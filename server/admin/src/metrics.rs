//! The figures of `INFO` in Prometheus's text format, under the names that `redis_exporter` gives
//! them, so that its dashboards keep working.

use std::fmt::{Display, Write};

use rondo_engine::{AllShards, Server};
use rondo_shard::keys::PrefixStats;

use crate::info::Report;
use crate::memory::curve_points;
use crate::monitoring::latency_events;

/// A field of `INFO`, and its metric.
const PLAIN: &[(&str, &str)] = &[
    ("uptime_in_seconds", "redis_uptime_in_seconds"),
    ("maxclients", "redis_max_clients"),
    ("tracking_clients", "redis_tracking_clients"),
    ("used_memory_peak", "redis_memory_used_peak_bytes"),
    ("maxmemory", "redis_memory_max_bytes"),
    ("lazyfree_pending_objects", "redis_lazyfree_pending_objects"),
    ("loading", "redis_loading_dump_file"),
    ("rdb_changes_since_last_save", "redis_rdb_changes_since_last_save"),
    ("rdb_bgsave_in_progress", "redis_rdb_bgsave_in_progress"),
    ("rdb_last_save_time", "redis_rdb_last_save_timestamp_seconds"),
    ("aof_enabled", "redis_aof_enabled"),
    ("aof_rewrite_in_progress", "redis_aof_rewrite_in_progress"),
    ("total_connections_received", "redis_connections_received_total"),
    ("rejected_connections", "redis_rejected_connections_total"),
    ("total_commands_processed", "redis_commands_processed_total"),
    ("total_net_input_bytes", "redis_net_input_bytes_total"),
    ("total_net_output_bytes", "redis_net_output_bytes_total"),
    ("expired_keys", "redis_expired_keys_total"),
    ("evicted_keys", "redis_evicted_keys_total"),
    ("keyspace_hits", "redis_keyspace_hits_total"),
    ("keyspace_misses", "redis_keyspace_misses_total"),
    ("pubsub_channels", "redis_pubsub_channels"),
    ("pubsub_patterns", "redis_pubsub_patterns"),
    ("connected_slaves", "redis_connected_slaves"),
    ("master_repl_offset", "redis_master_repl_offset"),
    ("compressed_values", "rondo_compressed_values"),
    ("compressed_bytes_before", "rondo_compressed_before_bytes"),
    ("compressed_bytes_after", "rondo_compressed_after_bytes"),
    ("compression_dictionary_bytes", "rondo_compression_dictionary_bytes"),
    ("compressed_reads", "rondo_compressed_reads_total"),
    ("used_cpu_compression", "rondo_compression_seconds_total"),
    ("used_cpu_decompression", "rondo_decompression_seconds_total"),
    ("used_cpu_compression_training", "rondo_compression_training_seconds_total"),
];

/// Fields such as `db0:keys=1,expires=0`, one for each of several things.
struct Labelled {
    /// What comes before the label's value in the field's name.
    prefix: &'static str,
    /// The label, and what comes before its value.
    label: (&'static str, &'static str),
    /// A part of the field, and its metric. The part of a metric in seconds is in microseconds.
    parts: &'static [(&'static str, &'static str)],
}

const LABELLED: &[Labelled] = &[
    Labelled {
        prefix: "db",
        label: ("db", "db"),
        parts: &[("keys", "redis_db_keys"), ("expires", "redis_db_keys_expiring")],
    },
    Labelled {
        prefix: "cmdstat_",
        label: ("cmd", ""),
        parts: &[
            ("calls", "redis_commands_total"),
            ("usec", "redis_commands_duration_seconds_total"),
            ("rejected_calls", "redis_commands_rejected_calls_total"),
            ("failed_calls", "redis_commands_failed_calls_total"),
        ],
    },
    Labelled {
        prefix: "errorstat_",
        label: ("err", ""),
        parts: &[("count", "redis_errors_total")],
    },
    Labelled {
        prefix: "shard",
        label: ("shard", ""),
        parts: &[
            ("keys", "rondo_shard_keys"),
            ("commands", "rondo_shard_commands_total"),
            ("busy_usec", "rondo_shard_busy_seconds_total"),
            ("wakeups", "rondo_shard_wakeups_total"),
            ("stalls", "rondo_shard_stalls_total"),
            ("stalled_usec", "rondo_shard_stalled_seconds_total"),
        ],
    },
];

pub fn of_shards(cx: &AllShards) -> String {
    let report = Report::new(cx, |title, _| !matches!(title, "Latencystats" | "Keysizes"));
    report.map(|report| from_info(report.text())).unwrap_or_default()
        + &of_latency_events(cx)
        + &of_prefixes(cx)
        + &of_curve(cx)
}

fn of_prefixes(cx: &AllShards) -> String {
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
            Ok(name) => format!("{{prefix=\"{}\"}}", label_text(name)),
            Err(_) => format!("{{prefix_hex=\"{}\"}}", hex::encode(&prefix.name)),
        };
        (labels, stats.fields(prefix))
    }));
    let mut text = String::new();
    for (place, metric) in METRICS.into_iter().enumerate() {
        let samples = rows.iter().map(|(labels, fields)| (labels.clone(), fields[place].1));
        write_metric(&mut text, metric, samples);
    }
    text
}

fn label_text(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// The time and the length of each event's last spike.
fn of_latency_events(cx: &AllShards) -> String {
    let (events, mut text) = (latency_events(cx), String::new());
    let spikes = events.iter().filter_map(|(event, series)| {
        Some((format!("{{event_name=\"{event}\"}}"), series.samples.last_key_value()?))
    });
    let times = spikes.clone().map(|(labels, (time_s, _))| (labels, time_s));
    write_metric(&mut text, "redis_latency_spike_last", times);
    let lengths = spikes.map(|(labels, (_, elapsed_ms))| (labels, *elapsed_ms as f64 / 1e3));
    write_metric(&mut text, "redis_latency_spike_duration_seconds", lengths);
    text
}

/// The points are labelled by their ratio to today's size, since their bytes may change at any time.
fn of_curve(cx: &AllShards) -> String {
    let (points, mut text) = (curve_points(cx), String::new());
    let labelled =
        || points.iter().map(|point| (format!("{{size=\"{:.3}\"}}", point.ratio), point));
    let limits = labelled().map(|(label, point)| (label, point.limit_bytes));
    write_metric(&mut text, "rondo_curve_maxmemory_bytes", limits);
    let hit_rates = labelled().map(|(label, point)| (label, point.hit_rate));
    write_metric(&mut text, "rondo_curve_hit_ratio", hit_rates);
    text
}

/// The metrics that any thread can read at any time.
pub fn of_process(server: &Server, are_shards_answering: bool) -> String {
    let (platform, mut text) = (&server.platform, String::new());
    let cpu_times = platform.cpu_times();
    let figures: [(&str, &dyn Display); _] = [
        ("redis_up", &1),
        ("rondo_shards_answering", &u8::from(are_shards_answering)),
        ("redis_connected_clients", &server.clients.len()),
        ("redis_blocked_clients", &server.blocked_clients.get()),
        ("redis_memory_used_bytes", &platform.allocated_bytes()),
        ("redis_memory_used_rss_bytes", &platform.resident_bytes()),
        ("redis_cpu_sys_seconds_total", &cpu_times.system.as_secs_f64()),
        ("redis_cpu_user_seconds_total", &cpu_times.user.as_secs_f64()),
    ];
    for (metric, value) in figures {
        write_metric(&mut text, metric, [(String::new(), value)]);
    }
    text
}

fn from_info(info: &str) -> String {
    let (fields, mut text) = (info.lines().filter_map(|line| line.split_once(':')), String::new());
    for (field, metric) in PLAIN {
        let values = fields.clone().filter(|(name, _)| name == field);
        write_metric(&mut text, metric, values.map(|(_, value)| (String::new(), value)));
    }
    for Labelled { prefix, label: (label, lead), parts } in LABELLED {
        for (part, metric) in *parts {
            let sample = |(name, value): (&str, &str)| {
                let thing = label_text(name.strip_prefix(prefix)?);
                let mut pairs = value.split(',').filter_map(|pair| pair.split_once('='));
                let number: f64 = pairs.find(|(own, _)| own == part)?.1.parse().ok()?;
                let divisor = if metric.contains("_seconds") { 1e6 } else { 1.0 };
                Some((format!("{{{label}=\"{lead}{thing}\"}}"), number / divisor))
            };
            write_metric(&mut text, metric, fields.clone().filter_map(sample));
        }
    }
    text
}

/// Each sample has its labels in braces, or none.
fn write_metric(
    text: &mut String,
    metric: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) {
    let kind = if metric.ends_with("_total") { "counter" } else { "gauge" };
    for (number, (labels, value)) in samples.into_iter().enumerate() {
        if number == 0 {
            let _ = writeln!(text, "# TYPE {metric} {kind}");
        }
        let _ = writeln!(text, "{metric}{labels} {value}");
    }
}

#[test]
fn a_label_stays_text() {
    let info = "# Stats\r\nshards:2\r\nkeyspace_hits:3\r\nerrorstat_A\"}\\:count=2\r\n";
    let expected = "# TYPE redis_keyspace_hits_total counter\nredis_keyspace_hits_total 3\n\
        # TYPE redis_errors_total counter\nredis_errors_total{err=\"A\\\"}\\\\\"} 2\n";
    assert_eq!(from_info(info), expected);
}
