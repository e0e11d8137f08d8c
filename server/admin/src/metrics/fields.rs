//! The metrics that are fields of `INFO` or `CLUSTER INFO`.

use super::page::{Page, labels};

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
    ("maxclients", "redis_config_maxclients"),
    ("maxmemory", "redis_config_maxmemory"),
    ("pubsub_clients", "redis_pubsub_clients"),
    ("client_recent_max_input_buffer", "redis_client_recent_max_input_buffer_bytes"),
    ("client_recent_max_output_buffer", "redis_client_recent_max_output_buffer_bytes"),
    ("used_memory_dataset", "redis_memory_used_dataset_bytes"),
    ("used_memory_overhead", "redis_memory_used_overhead_bytes"),
    ("used_memory_lua", "redis_memory_used_lua_bytes"),
    ("total_system_memory", "redis_total_system_memory_bytes"),
    ("mem_fragmentation_ratio", "redis_mem_fragmentation_ratio"),
    ("mem_fragmentation_bytes", "redis_mem_fragmentation_bytes"),
    ("mem_not_counted_for_evict", "redis_mem_not_counted_for_eviction_bytes"),
    ("mem_clients_normal", "redis_mem_clients_normal"),
    ("mem_clients_slaves", "redis_mem_clients_slaves"),
    ("mem_total_replication_buffers", "redis_mem_total_replication_buffers_bytes"),
    ("mem_aof_buffer", "redis_mem_aof_buffer_bytes"),
    ("rdb_last_bgsave_status", "redis_rdb_last_bgsave_status"),
    ("rdb_last_bgsave_time_sec", "redis_rdb_last_bgsave_duration_sec"),
    ("rdb_current_bgsave_time_sec", "redis_rdb_current_bgsave_duration_sec"),
    ("rdb_saves", "redis_rdb_saves_total"),
    ("aof_rewrite_scheduled", "redis_aof_rewrite_scheduled"),
    ("aof_last_rewrite_time_sec", "redis_aof_last_rewrite_duration_sec"),
    ("aof_current_rewrite_time_sec", "redis_aof_current_rewrite_duration_sec"),
    ("aof_last_bgrewrite_status", "redis_aof_last_bgrewrite_status"),
    ("aof_last_write_status", "redis_aof_last_write_status"),
    ("aof_current_size", "redis_aof_current_size_bytes"),
    ("aof_base_size", "redis_aof_base_size_bytes"),
    ("aof_buffer_length", "redis_aof_buffer_length"),
    ("aof_delayed_fsync", "redis_aof_delayed_fsync"),
    ("evicted_clients", "redis_evicted_clients_total"),
    ("total_error_replies", "redis_total_error_replies"),
    (
        "client_query_buffer_limit_disconnections",
        "redis_client_query_buffer_limit_disconnections_total",
    ),
    (
        "client_output_buffer_limit_disconnections",
        "redis_client_output_buffer_limit_disconnections_total",
    ),
    ("acl_access_denied_auth", "redis_acl_access_denied_auth_total"),
    ("acl_access_denied_cmd", "redis_acl_access_denied_cmd_total"),
    ("acl_access_denied_key", "redis_acl_access_denied_key_total"),
    ("acl_access_denied_channel", "redis_acl_access_denied_channel_total"),
    ("total_reads_processed", "redis_total_reads_processed"),
    ("total_writes_processed", "redis_total_writes_processed"),
    ("active_defrag_hits", "redis_defrag_hits"),
    ("active_defrag_misses", "redis_defrag_misses"),
    ("expired_time_cap_reached_count", "redis_expired_time_cap_reached_total"),
    ("slave_expires_tracked_keys", "redis_slave_expires_tracked_keys"),
    ("slave_priority", "redis_slave_priority"),
    ("repl_backlog_size", "redis_replication_backlog_bytes"),
    ("repl_backlog_active", "redis_repl_backlog_is_active"),
    ("repl_backlog_histlen", "redis_repl_backlog_history_bytes"),
    ("sync_full", "redis_replica_resyncs_full"),
    ("sync_partial_ok", "redis_replica_partial_resync_accepted"),
    ("sync_partial_err", "redis_replica_partial_resync_denied"),
    ("cluster_enabled", "redis_cluster_enabled"),
    ("cluster_connections", "redis_cluster_connections"),
    ("cluster_state", "redis_cluster_state"),
    ("cluster_slots_assigned", "redis_cluster_slots_assigned"),
    ("cluster_slots_ok", "redis_cluster_slots_ok"),
    ("cluster_slots_pfail", "redis_cluster_slots_pfail"),
    ("cluster_slots_fail", "redis_cluster_slots_fail"),
    ("cluster_known_nodes", "redis_cluster_known_nodes"),
    ("cluster_size", "redis_cluster_size"),
    ("cluster_current_epoch", "redis_cluster_current_epoch"),
    ("cluster_my_epoch", "redis_cluster_my_epoch"),
    ("cluster_stats_messages_sent", "redis_cluster_messages_sent_total"),
    ("cluster_stats_messages_received", "redis_cluster_messages_received_total"),
    ("active_clients", "rondo_active_clients"),
    ("avg_pipeline_length_sum", "rondo_batched_requests_total"),
    ("avg_pipeline_length_cnt", "rondo_batches_total"),
    ("mem_clients_normal_shared", "rondo_mem_clients_shared_bytes"),
    ("master_total_sync_attempts", "rondo_master_sync_attempts_total"),
    ("total_disconnect_time_sec", "rondo_master_link_down_seconds_total"),
    ("active_leases", "rondo_active_leases"),
    ("granted_leases", "rondo_granted_leases_total"),
    ("lease_waits", "rondo_lease_waits_total"),
    ("lease_fills", "rondo_lease_fills_total"),
    ("refused_lease_fills", "rondo_refused_lease_fills_total"),
    ("offloaded_commands", "rondo_offloaded_commands_total"),
    ("compressed_values", "rondo_compressed_values"),
    ("compressed_bytes_before", "rondo_compressed_before_bytes"),
    ("compressed_bytes_after", "rondo_compressed_after_bytes"),
    ("compression_dictionary_bytes", "rondo_compression_dictionary_bytes"),
    ("compressed_reads", "rondo_compressed_reads_total"),
    ("used_cpu_compression", "rondo_compression_seconds_total"),
    ("used_cpu_decompression", "rondo_decompression_seconds_total"),
    ("used_cpu_compression_training", "rondo_compression_training_seconds_total"),
];

/// A replica's fields about its link. They are labelled with the master's address.
const OF_LINK: &[(&str, &str)] = &[
    ("master_link_status", "redis_master_link_up"),
    ("master_last_io_seconds_ago", "redis_master_last_io_seconds_ago"),
    ("master_sync_in_progress", "redis_master_sync_in_progress"),
    ("slave_repl_offset", "redis_slave_repl_offset"),
];

/// The fields that label `redis_instance_info`.
const OF_INSTANCE: [&str; 11] = [
    "role",
    "redis_version",
    "rondo_version",
    "redis_build_id",
    "redis_mode",
    "os",
    "maxmemory_policy",
    "tcp_port",
    "run_id",
    "process_id",
    "master_replid",
];

/// Fields such as `db0:keys=1,expires=0`, one for each of several things.
struct Labelled {
    /// What all their names start with.
    prefix: &'static str,
    /// Gets the rest of a field's name, and its value.
    labels: fn(&str, &str) -> String,
    /// A part of the field, and its metric. A part in microseconds becomes seconds.
    parts: &'static [(&'static str, &'static str)],
}

const LABELLED: &[Labelled] = &[
    Labelled {
        prefix: "db",
        labels: |number, _| labels([("db", &*format!("db{number}"))]),
        parts: &[("keys", "redis_db_keys"), ("expires", "redis_db_keys_expiring")],
    },
    Labelled {
        prefix: "cmdstat_",
        labels: |name, _| labels([("cmd", name)]),
        parts: &[
            ("calls", "redis_commands_total"),
            ("usec", "redis_commands_duration_seconds_total"),
            ("rejected_calls", "redis_commands_rejected_calls_total"),
            ("failed_calls", "redis_commands_failed_calls_total"),
        ],
    },
    Labelled {
        prefix: "errorstat_",
        labels: |name, _| labels([("err", name)]),
        parts: &[("count", "redis_errors_total")],
    },
    Labelled {
        prefix: "slave",
        labels: |_, value| {
            let names = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")];
            labels(names.map(|(label, name)| (label, part_of(value, name).unwrap_or_default())))
        },
        parts: &[
            ("offset", "redis_connected_slave_offset_bytes"),
            ("lag", "redis_connected_slave_lag_seconds"),
        ],
    },
    Labelled {
        prefix: "shard",
        labels: |name, _| labels([("shard", name)]),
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

pub fn write(info: &str, page: &mut Page) {
    let fields = Vec::from_iter(info.lines().filter_map(|line| line.split_once(':')));
    let find =
        |field: &str| fields.iter().find(|(name, _)| *name == field).map(|(_, value)| *value);
    let label = |field: &'static str| Some((field, find(field)?));
    let master = labels(["master_host", "master_port"].into_iter().filter_map(label));
    for (table, labels) in [(PLAIN, ""), (OF_LINK, &master)] {
        for (field, metric) in table {
            let sample = find(field).and_then(number).map(|it| (labels.to_owned(), it));
            page.metric(metric, &format!("The INFO field {field}."), sample);
        }
    }
    let instance = labels(OF_INSTANCE.into_iter().filter_map(label));
    page.metric(
        "redis_instance_info",
        "Always 1, with labels about the server.",
        find("role").map(|_| (instance, 1)),
    );
    let link = |mode| (format!("{master},{}", labels([("read_only", mode)])), 1);
    page.metric(
        "redis_slave_info",
        "Always 1, with labels about the replica.",
        find("slave_read_only").map(link),
    );

    for Labelled { prefix, labels, parts } in LABELLED {
        for (part, metric) in *parts {
            let sample = |&(name, value): &(&str, &str)| {
                let (thing, figure) = (name.strip_prefix(prefix)?, number(part_of(value, part)?)?);
                Some((
                    labels(thing, value),
                    figure / if part.ends_with("usec") { 1e6 } else { 1.0 },
                ))
            };
            page.metric(
                metric,
                &format!("From {part} in the INFO fields {prefix}*."),
                fields.iter().filter_map(sample),
            );
        }
    }
}

fn part_of<'a>(value: &'a str, name: &str) -> Option<&'a str> {
    value.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn number(value: &str) -> Option<f64> {
    match value {
        "ok" | "up" => Some(1.0),
        "err" | "fail" | "down" => Some(0.0),
        _ => value.parse().ok(),
    }
}

#[test]
fn statuses_become_numbers_and_labels_stay_text_and_distinct() {
    let info = "# Stats\r\nshards:2\r\naof_last_write_status:err\r\nerrorstat_A\"}\\:count=2\r\n\
        master_host:\"\r\nmaster_port:1\r\nmaster_link_status:up\r\n\
        slave0:ip=::1,port=0,state=online,lag=3\r\nslave1:ip=::1,port=0,state=online,lag=4\r\n";
    let expected = r#"# HELP redis_aof_last_write_status The INFO field aof_last_write_status.
# TYPE redis_aof_last_write_status gauge
redis_aof_last_write_status 0
# HELP redis_master_link_up The INFO field master_link_status.
# TYPE redis_master_link_up gauge
redis_master_link_up{master_host="\"",master_port="1"} 1
# HELP redis_errors_total From count in the INFO fields errorstat_*.
# TYPE redis_errors_total counter
redis_errors_total{err="A\"}\\"} 2
# HELP redis_connected_slave_lag_seconds From lag in the INFO fields slave*.
# TYPE redis_connected_slave_lag_seconds gauge
redis_connected_slave_lag_seconds{slave_ip="::1",slave_port="0",slave_state="online"} 3
"#;
    let mut page = Page::default();
    write(info, &mut page);
    assert_eq!(page.text, expected);
}
