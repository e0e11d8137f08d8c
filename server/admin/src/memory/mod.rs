//! The subcommands of `MEMORY` that are about the whole server.

mod big_keys;
mod buffers;
mod compression;
mod curve;
mod key_stats;
mod prefixes;

use rondo_config::{Basis, Scope};
use rondo_store::heap::{self, Mover};

use crate::prelude::*;
pub use buffers::{Buffers, Scripts};
pub use curve::curve_points;
pub use key_stats::{DatabaseSize, KeyStats};

/// `MEMORY DOCTOR` ignores ratios below this size, where fixed costs would dominate them.
const EXAMINED_LEAST_BYTES: usize = 16 << 20;

pub fn family() -> Family {
    let report = |name, handler| {
        all_shards_row(name, 2, handler)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special")
    };
    let commands = vec![
        Row::container("memory", "4.0.0", "Reports on memory."),
        report("memory|stats", stats).about("4.0.0", "", "Shows what the memory is used for."),
        report("memory|doctor", doctor).about("4.0.0", "", "Describes problems with memory."),
        report("memory|malloc-stats", malloc_stats).about(
            "4.0.0",
            "",
            "Shows what the allocator holds.",
        ),
        all_shards_row("memory|curve", -2, curve::curve)
            .about(
                "8.0.0",
                "[RESET]",
                "Shows the hit rate that recent reads would get at other limits.",
            )
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
        all_shards_row("memory|purge", 2, purge)
            .about("4.0.0", "", "Compacts the data, and returns free memory to the system.")
            .tips(ON_ALL_MASTERS),
        all_shards_row("memory|bigkeys", -2, big_keys::big_keys)
            .about(
                "8.0.0",
                "[COUNT count:int] [MIN-BYTES bytes:int] [ALLDBS]",
                "Lists the largest keys, while other commands go on.",
            )
            .flags(Flags::READONLY | Flags::BLOCKING)
            .cost(Cost::Sliced)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
        all_shards_row("memory|prefixes", -2, prefixes::prefixes)
            .about(
                "8.0.0",
                "[DEPTH depth:int] [COUNT count:int] [SEPARATOR separator]",
                "Lists the prefixes that take the most memory, while other commands go on.",
            )
            .flags(Flags::READONLY | Flags::BLOCKING)
            .cost(Cost::Sliced)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn stats(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key_stats, buffers, scripts) = (KeyStats::take(cx), Buffers::of(cx), Scripts::of(cx));
    let counts = [
        ("peak.allocated", key_stats.peak_bytes),
        ("total.allocated", key_stats.used_bytes),
        ("startup.allocated", key_stats.startup_bytes),
        ("replication.backlog", buffers.replication.backlog_bytes),
        ("clients.slaves", buffers.replica_bytes()),
        ("cluster.links", buffers.cluster_link_bytes),
        ("aof.buffer", buffers.aof_bytes),
        ("snapshot.buffers", buffers.snapshot_bytes),
        ("lua.caches", scripts.script_source_bytes),
        ("functions.caches", scripts.library_source_bytes),
        ("script.VMs", scripts.script_heap_bytes + scripts.function_heap_bytes),
        ("clients.normal", key_stats.client_bytes),
        ("clients.normal.shared", key_stats.client_shared_bytes),
        ("buffers.not-counted", key_stats.uncounted_bytes()),
        ("overhead.db.hashtable.lut", key_stats.table_bytes()),
        ("overhead.total", key_stats.overhead_bytes()),
        ("keys.count", key_stats.key_count),
        (
            "keys.bytes-per-key",
            key_stats.grown_bytes().checked_div(key_stats.key_count).unwrap_or(0),
        ),
        ("dataset.bytes", key_stats.dataset_bytes()),
        ("allocator.allocated", key_stats.used_bytes),
        ("allocator.active", key_stats.active_bytes()),
        ("allocator.resident", key_stats.resident_bytes),
        ("allocator-fragmentation.bytes", key_stats.slack_bytes),
    ];
    let (rss_ratio, rss_bytes) = key_stats.resident_excess();
    let ratios = [
        ("dataset.percentage", key_stats.dataset_percent()),
        ("peak.percentage", key_stats.peak_percent()),
        ("allocator-fragmentation.ratio", key_stats.active_ratio()),
        ("allocator-rss.ratio", rss_ratio),
        ("fragmentation", key_stats.fragmentation()),
    ];
    reply.map(counts.len() + key_stats.tables.len() + ratios.len() + 2);
    for (name, count) in counts {
        reply.field(name).integer(count);
    }
    for (db, (main_bytes, expires_bytes)) in &key_stats.tables {
        reply.field(format!("db.{db}")).map(2);
        reply.field("overhead.hashtable.main").integer(*main_bytes);
        reply.field("overhead.hashtable.expires").integer(*expires_bytes);
    }
    for (name, ratio) in ratios {
        reply.field(name).double(ratio);
    }
    reply.field("allocator-rss.bytes").integer(rss_bytes);
    reply.field("fragmentation.bytes").integer(key_stats.fragmentation_bytes());
    Ok(())
}

fn doctor(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key_stats, limit_bytes) = (KeyStats::take(cx), cx.config().memory.limit_bytes);
    let is_large = key_stats.peak_bytes >= EXAMINED_LEAST_BYTES;
    let policy = cx.config().memory.policy;
    let (settings, prefixes) = (cx.settings(), cx.settings().prefixes.table.all());
    let reserves = prefixes.iter().map(|prefix| prefix.usage.quota().reserve_bytes);
    let findings = [
        (
            cx.is_out_of_memory(),
            "The limit is passed and no key can be evicted, so commands that need memory are \
             refused. Raise maxmemory, delete keys, or choose another maxmemory-policy.",
        ),
        (
            settings.may_have_full_prefix()
                && prefixes.iter().any(|prefix| settings.is_prefix_full(prefix)),
            "A prefix is past its limit and none of its keys can be evicted, so commands that add \
             to it are refused. PREFIX STATS shows which. Raise its limit, delete its keys, or \
             choose another maxmemory-policy.",
        ),
        (
            (1..reserves.fold(0, usize::saturating_add)).contains(&limit_bytes),
            "The prefixes' reserves add up to more than maxmemory, so not all of them can be kept.",
        ),
        (
            cx.shards().any(|shard| shard.stats.evicted_keys > 0)
                && policy.scope != Scope::NoKeys
                && policy.basis != Basis::HitDensity,
            "Keys are being evicted. maxmemory-policy allkeys-adaptive or volatile-adaptive \
             usually gets more hits from the same memory, and MEMORY CURVE shows what more \
             memory would bring.",
        ),
        (
            limit_bytes > cx.server.platform.facts().system_memory_bytes,
            "maxmemory is more than this machine has.",
        ),
        (
            is_large && key_stats.peak_bytes / 3 > key_stats.used_bytes / 2,
            "The peak was more than 1.5 times the memory in use now.",
        ),
        (
            // Resident memory is no measure, since it includes the code and the sockets' rings.
            key_stats.slack_bytes > EXAMINED_LEAST_BYTES.max(key_stats.used_bytes / 5 * 2),
            "The pages of data have much free room between their values. MEMORY PURGE gives back \
             what it can.",
        ),
        (
            is_large
                && key_stats.client_bytes + key_stats.client_shared_bytes
                    > key_stats.used_bytes / 4,
            "Clients' buffers take more than a quarter of the memory in use. CLIENT LIST shows \
             whose, and maxmemory-clients bounds them.",
        ),
    ];
    let found = findings.iter().filter(|(applies, _)| *applies);
    let saving = compression::advice(cx);
    let found = found.map(|(_, advice)| *advice).chain(saving.as_deref());
    let text: String = found.flat_map(|advice| ["* ", advice, "\n"]).collect();
    reply.verbatim(if text.is_empty() { "No problem with memory was found.\n" } else { &text });
    Ok(())
}

fn malloc_stats(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let KeyStats { used_bytes, slack_bytes, resident_bytes, .. } = KeyStats::take(cx);
    reply.verbatim(format!(
        "allocator: {}\nallocated: {used_bytes}\nfree in pages: {slack_bytes}\nempty pages: {}\nresident: {resident_bytes}\n",
        cx.server.platform.facts().allocator,
        heap::idle_bytes(),
    ));
    Ok(())
}

fn purge(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    // The first walk skips pages that only look full enough, so a second one follows.
    const WALK_COUNT: usize = 2;
    for _ in (0..WALK_COUNT).take_while(|_| heap::reclaimable_bytes() > 0) {
        for shard in 0..cx.server.shard_count() {
            cx.compact(shard, &mut Mover::new(usize::MAX), &mut Default::default());
        }
    }
    cx.server.purge();
    reply.ok();
    Ok(())
}
