//! The sections that count keys: by database, and by shard.

use rondo_store::Keyspace;

use super::Report;
use crate::prelude::*;

pub fn keyspace(cx: &Context, _: &Stats, report: &mut Report) {
    for db in cx.database_numbers() {
        let parts = || cx.shards().filter_map(|shard| shard.databases.get(db));
        let keys: usize = parts().map(Keyspace::len).sum();
        let expires: usize = parts().map(Keyspace::deadline_count).sum();
        let deadline_sum_ms: u128 = parts().map(Keyspace::deadline_sum_ms).sum();
        let ttl_ms = (deadline_sum_ms / expires.max(1) as u128).saturating_sub(cx.now_ms().into());
        report.field(
            format_args!("db{db}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl_ms}"),
        );
    }
}

pub fn shards(cx: &Context, _: &Stats, report: &mut Report) {
    report.field("shards", cx.server.shard_count());
    for (shard, core) in cx.shards().zip(cx.server.traffic()) {
        let keys = shard.databases.totals().key_count;
        let commands = shard.stats.call_count();
        let (busy_us, wakeups) = (core.busy_ns.total() / 1000, core.wakeups.get());
        let (stalls, stalled_us) = (core.stalls.get(), core.stalled_us.get());
        let load = (core.busy_ns.per_second(cx.now_ms()) as f64 / 1e9).min(1.0);
        report.field(
            format_args!("shard{}", shard.index),
            format_args!("keys={keys},commands={commands},load={load:.2},busy_usec={busy_us},wakeups={wakeups},stalls={stalls},stalled_usec={stalled_us}"),
        );
    }
}
