//! The sections that count keys: by database, and by shard.

use std::collections::BTreeMap;

use super::{Report, Totals};
use crate::prelude::*;

pub fn keyspace(cx: &Context, totals: &Totals, report: &mut Report) {
    let mut sums = BTreeMap::<_, (usize, usize, u128, usize)>::new();
    for share in totals.databases() {
        let (keys, expires, deadline_sum_ms, subexpiry) = sums.entry(share.db).or_default();
        *keys += share.key_count;
        *subexpiry += share.field_deadline_count;
        *expires += share.deadline_count;
        *deadline_sum_ms += share.deadline_sum_ms;
    }
    for (db, (keys, expires, deadline_sum_ms, subexpiry)) in sums {
        let ttl_ms = (deadline_sum_ms / expires.max(1) as u128).saturating_sub(cx.now_ms().into());
        // Only a cluster node imports, and it has one database.
        let keys = keys - totals.shards.iter().map(|shard| shard.hidden_keys).sum::<usize>();
        let expires = expires.min(keys);
        if keys > 0 {
            report.field(
                format_args!("db{db}"),
                format_args!(
                    "keys={keys},expires={expires},avg_ttl={ttl_ms},subexpiry={subexpiry}"
                ),
            );
        }
    }
}

pub fn shards(cx: &Context, totals: &Totals, report: &mut Report) {
    report.field("shards", cx.server.shard_count());
    for (index, (shard, core)) in totals.shards.iter().zip(cx.server.traffic()).enumerate() {
        let keys: usize = shard.databases.iter().map(|share| share.key_count).sum();
        let commands = shard.call_count;
        let (busy_us, wakeups) = (core.busy_ns.total() / 1000, core.wakeups.get());
        let (stalls, stalled_us) = (core.stalls.get(), core.stalled_us.get());
        let load = (core.busy_ns.per_second(cx.now_ms()) as f64 / 1e9).min(1.0);
        report.field(
            format_args!("shard{index}"),
            format_args!("keys={keys},commands={commands},load={load:.2},busy_usec={busy_us},wakeups={wakeups},stalls={stalls},stalled_usec={stalled_us}"),
        );
    }
}
