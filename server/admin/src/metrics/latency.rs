//! How long each command takes, as a summary and as a histogram.

use rondo_shard::monitoring::Latencies;

use super::page::{Page, labels};
use crate::prelude::*;

/// The bounds are 1 µs and the powers of two after it, up to a quarter of a second. Every command
/// has all of them, so that Prometheus can add their buckets.
const BUCKET_COUNT: usize = 19;

/// A copy of the shards' histograms, since merging them takes too long to hold the shards for.
pub struct CommandLatencies {
    shards: Vec<Latencies>,
    /// By command id.
    elapsed_ns: Vec<u64>,
    percents: Vec<f64>,
}

impl CommandLatencies {
    /// Returns `None` with `latency-tracking no`.
    pub fn of(cx: &AllShards) -> Option<Self> {
        let elapsed_ns = |id: usize| cx.shards().map(|it| it.stats.commands[id].elapsed_ns).sum();
        cx.config().latency_tracking.then(|| CommandLatencies {
            shards: cx.shards().map(|shard| shard.stats.latencies.clone()).collect(),
            elapsed_ns: (0..COMMANDS.len()).map(elapsed_ns).collect(),
            percents: cx.config().latency_percentiles.iter().map(|it| it.percent()).collect(),
        })
    }

    pub fn write(&self, page: &mut Page) {
        const SUMMARY: &str = "redis_latency_percentiles_usec";
        const HISTOGRAM: &str = "redis_commands_latencies_usec";
        let (mut summaries, mut histograms) = (Page::default(), Page::default());
        let mut percents = self.percents.clone();
        percents.sort_by(f64::total_cmp);
        percents.dedup();
        for command in COMMANDS.iter() {
            let Some(times) = Latencies::merged(self.shards.iter(), command.id) else { continue };
            let own = labels([("cmd", command.name)]);
            // The exporter gives the quantiles in percent too.
            for &percent in &percents {
                let elapsed_us = times.value_at_percentile(percent) as f64 / 1e3;
                summaries.sample(SUMMARY, &format!("{own},quantile=\"{percent}\""), elapsed_us);
            }
            let bucket = format_args!("{HISTOGRAM}_bucket");
            for bound_us in (0..BUCKET_COUNT).map(|power| 1u64 << power) {
                let count = times.count_between(0, bound_us * 1000);
                histograms.sample(bucket, &format!("{own},le=\"{bound_us}\""), count);
            }
            histograms.sample(bucket, &format!("{own},le=\"+Inf\""), times.len());
            for (metric, part) in [(SUMMARY, &mut summaries), (HISTOGRAM, &mut histograms)] {
                part.sample(format_args!("{metric}_sum"), &own, self.elapsed_ns[command.id] / 1000);
                part.sample(format_args!("{metric}_count"), &own, times.len());
            }
        }
        for (metric, kind, part) in
            [(SUMMARY, "summary", summaries), (HISTOGRAM, "histogram", histograms)]
        {
            page.begin(metric, "The microseconds that each command's calls took.", kind);
            page.text += &part.text;
        }
    }
}
