//! The logs of commands, latency, and the metrics port.

use super::{COUNT, Directive, PORT};
use crate::format::{Integer, Memory, WordList, YesNo};
use crate::sections::monitoring::Percentiles;
use crate::sections::slot_metrics::MetricNames;

pub const ROWS: &[Directive] = directives! {
    "slowlog-log-slower-than" | "commandlog-execution-slower-than" => slowlog.threshold_us: Integer(-1, i64::MAX), Mutable,
        "Microseconds from which a command goes into the slow log. 0 logs all, and -1 none.";
    "slowlog-max-len" | "commandlog-slow-execution-max-len" => slowlog.max_len: COUNT, Mutable,
        "The most entries in the slow log.";
    "slowlog-entry-max-argc" => slowlog.max_arguments: Integer(2, i32::MAX as i64), Mutable,
        "The most arguments in an entry.";
    "slowlog-entry-max-string-len" => slowlog.max_argument_bytes: Memory { least: 1 }, Mutable,
        "The most bytes of each argument in an entry.";
    "commandlog-request-larger-than" => large_requests.threshold_bytes: Integer(-1, i64::MAX), Mutable,
        "Bytes from which a command goes into the `large-request` log. -1 logs none.";
    "commandlog-large-request-max-len" => large_requests.max_len: COUNT, Mutable,
        "The most entries in that log.";
    "commandlog-reply-larger-than" => large_replies.threshold_bytes: Integer(-1, i64::MAX), Mutable,
        "Bytes from which a command goes into the `large-reply` log. -1 logs none.";
    "commandlog-large-reply-max-len" => large_replies.max_len: COUNT, Mutable,
        "The most entries in that log.";
    "cluster-slot-stats-enabled" => cluster.slot_metrics: MetricNames, Mutable,
        "What `CLUSTER SLOT-STATS` counts besides keys: `yes`, `no`, or any of `cpu` and `net`. `mem` adds nothing.";
    "latency-monitor-threshold" => latency_monitor_threshold_ms: COUNT, Mutable,
        "Milliseconds from which `LATENCY` records an event. 0 records none.";
    "latency-tracking" => latency_tracking: YesNo, Mutable,
        "Whether to keep a histogram of each command's time.";
    "latency-tracking-info-percentiles" => latency_percentiles: Percentiles, Mutable,
        "The percentiles that `INFO latencystats` shows.";
    "metrics-port" => metrics_port: PORT, Immutable,
        "The port that serves Prometheus metrics and health checks over HTTP. 0 is none.";
    "metrics-bind" => metrics_bind: WordList, Immutable,
        "The addresses of that port, which asks for no password.";
};
