//! `LATENCY`: the spikes of events, and the histograms of commands.

use std::collections::BTreeSet;
use std::fmt::Write;

use hdrhistogram::Histogram;
use rondo_shard::monitoring::{Latencies, LatencyEvents, Series};

use super::ADMIN;
use crate::prelude::*;

pub fn rows() -> Vec<Row> {
    let row = |name, arity, handler| {
        all_shards_row(name, arity, handler)
            .flags(ADMIN | Flags::NOSCRIPT)
            .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
    };
    vec![
        Row::container("latency", "2.8.13", "Shows what has held the server up."),
        row("latency|latest", 2, latest).about("2.8.13", "", "Returns each event's last spike."),
        row("latency|history", 3, history).about("2.8.13", "event", "Returns an event's spikes."),
        row("latency|graph", 3, graph).about("2.8.13", "event", "Draws an event's spikes."),
        row("latency|doctor", 2, doctor).about("2.8.13", "", "Sums up the spikes, with advice."),
        row("latency|reset", -2, reset)
            .about("2.8.13", "[event...]", "Forgets the spikes of these events, or of all.")
            .tips("request_policy:all_nodes response_policy:agg_sum"),
        row("latency|histogram", -2, histogram).about(
            "7.0.0",
            "[command...]",
            "Returns how long the calls of these commands took, or of all.",
        ),
    ]
}

pub fn latency_events(cx: &Context) -> LatencyEvents {
    let mut merged = LatencyEvents::new();
    for (event, series) in cx.shards().flat_map(|shard| &shard.latency_events) {
        merged.entry(event).or_default().add(series);
    }
    merged
}

fn series(cx: &Context, event: &[u8]) -> Option<Series> {
    latency_events(cx).remove(str::from_utf8(event).ok()?)
}

fn latest(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let latency_events = latency_events(cx);
    reply.array(latency_events.len());
    for (event, mut series) in latency_events {
        let (time_s, elapsed_ms) = series.samples.pop_last().unwrap_or_default();
        reply.array(4);
        reply.bulk(event);
        [time_s, elapsed_ms, series.worst_ms].into_iter().for_each(|number| reply.integer(number));
    }
    Ok(())
}

fn history(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let samples = series(cx, args.bytes()).unwrap_or_default().samples;
    reply.array(samples.len());
    for (time_s, elapsed_ms) in samples {
        reply.array(2);
        reply.integer(time_s);
        reply.integer(elapsed_ms);
    }
    Ok(())
}

/// One bar for each spike, oldest first.
fn graph(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    const BAR_WIDTH: u64 = 56;
    let event = args.bytes();
    let name = Quoted::whole(event);
    let Series { samples, worst_ms } =
        series(cx, event).ok_or_else(|| AdminError::NoSamples(name.clone()))?;
    let (high, low) = (samples.values().max().unwrap_or(&1), samples.values().min().unwrap_or(&1));
    let mut text = format!("{name} - high {high} ms, low {low} ms (all time high {worst_ms} ms)\n");
    text += &("-".repeat(80) + "\n");
    for (time_s, elapsed_ms) in &samples {
        let age_s = (cx.now_ms() / 1000).saturating_sub(*time_s);
        let bar = "#".repeat((elapsed_ms * BAR_WIDTH).div_ceil(*high) as usize);
        let _ = writeln!(text, "{age_s:>7}s ago {elapsed_ms:>7} ms {bar}");
    }
    reply.verbatim(text);
    Ok(())
}

fn doctor(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut text = String::new();
    for (event, Series { samples, worst_ms }) in latency_events(cx) {
        let mean_ms = samples.values().sum::<u64>() / samples.len() as u64;
        let _ = writeln!(
            text,
            "{event}: {} latency spikes (average {mean_ms} ms, worst {worst_ms} ms). {}",
            samples.len(),
            advice(event)
        );
    }
    match cx.config().latency_monitor_threshold_ms {
        0 => text += "The latency monitor is off: set latency-monitor-threshold to turn it on.\n",
        least_ms if text.is_empty() => text = format!("Nothing has taken {least_ms} ms or more.\n"),
        _ => {}
    }
    reply.verbatim(text);
    Ok(())
}

fn advice(event: &str) -> &'static str {
    match event {
        "command" => "SLOWLOG GET shows the commands. Prefer SCAN and ranges to whole collections.",
        "event-loop" => "A core was held up. If no other event shows why, check the host's CPUs.",
        "expire-cycle" => "Many keys expire together: spread their deadlines.",
        "eviction-cycle" => "Lower maxmemory-eviction-tenacity, or write smaller values.",
        _ => "This work is brief, so check whether the host takes the CPUs away or swaps.",
    }
}

fn reset(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (names, mut latency_events) = (args.rest(), latency_events(cx));
    latency_events
        .retain(|event, _| names.len() == 0 || names.clone().any(|name| name == event.as_bytes()));
    latency_events.keys().for_each(|event| cx.reset_latency_events(event));
    reply.integer(latency_events.len());
    Ok(())
}

fn histogram(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut ids = BTreeSet::new();
    if args.is_empty() {
        ids.extend(0..COMMANDS.len());
    }
    for command in args.rest().filter_map(|name| cx.server.commands.find_full_name(name)) {
        ids.extend(command.subcommands.iter().chain([&command.id]));
    }
    let merged = |id| Latencies::merged(cx.shards().map(|shard| &shard.stats.latencies), id);
    let histograms: Vec<_> = ids.into_iter().filter_map(|id| Some((id, merged(id)?))).collect();
    reply.map(histograms.len());
    for (id, histogram) in histograms {
        reply.bulk(COMMANDS[id].name);
        write_histogram(&histogram, reply);
    }
    Ok(())
}

/// The calls up to each bound. Bounds double from a microsecond, and those that add none are left
/// out.
fn write_histogram(histogram: &Histogram<u64>, reply: &mut Reply) {
    let buckets = histogram.iter_log(1024, 2.0).filter(|at| at.count_since_last_iteration() > 0);
    let buckets: Vec<_> = buckets.collect();
    reply.map(2);
    reply.field("calls").integer(histogram.len());
    reply.field("histogram_usec").map(buckets.len());
    let mut call_count = 0;
    for bucket in buckets {
        call_count += bucket.count_since_last_iteration();
        reply.integer(bucket.value_iterated_to() / 1000);
        reply.integer(call_count);
    }
}
