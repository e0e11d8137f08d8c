//! The sections about memory and hot keys.

use super::{Report, Totals};
use crate::hotkeys::active_session;
use crate::memory::{Buffers, KeyStats, Scripts};
use crate::prelude::*;

pub fn memory(cx: &Context, totals: &Totals, report: &mut Report) {
    let (facts, lazyfree) = (cx.server.platform.facts(), cx.server.lazyfree());
    let data_bytes = totals.sum(|shard| shard.data_bytes);
    let key_stats = KeyStats::of(cx, totals.databases(), data_bytes, report.allocated_bytes);
    let config = &cx.config().memory;
    report.bytes("used_memory", key_stats.used_bytes);
    report.bytes("used_memory_rss", key_stats.resident_bytes);
    report.bytes("used_memory_peak", key_stats.peak_bytes);
    report.field("used_memory_peak_time", cx.server.memory.peak_ms.get() / 1000);
    report.field("used_memory_peak_perc", format_args!("{:.2}%", key_stats.peak_percent()));
    report.field("used_memory_overhead", key_stats.overhead_bytes());
    report.field("used_memory_startup", key_stats.startup_bytes);
    report.field("used_memory_dataset", key_stats.dataset_bytes());
    report.field("used_memory_dataset_perc", format_args!("{:.2}%", key_stats.dataset_percent()));
    report.field("allocator_allocated", key_stats.used_bytes);
    report.field("allocator_active", key_stats.active_bytes());
    report.field("allocator_resident", key_stats.resident_bytes);
    report.field("allocator_frag_ratio", format_args!("{:.2}", key_stats.active_ratio()));
    report.field("allocator_frag_bytes", key_stats.slack_bytes);
    let (rss_ratio, rss_bytes) = key_stats.resident_excess();
    report.field("allocator_rss_ratio", format_args!("{rss_ratio:.2}"));
    report.field("allocator_rss_bytes", rss_bytes);
    report.bytes("total_system_memory", facts.system_memory_bytes);
    scripts(cx, report);
    report.bytes("maxmemory", config.limit_bytes);
    report.field("maxmemory_policy", config.policy.name());
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", key_stats.fragmentation()));
    report.field("mem_fragmentation_bytes", key_stats.fragmentation_bytes());
    report.field("mem_not_counted_for_evict", key_stats.uncounted_bytes());
    report.field("mem_clients_normal", key_stats.client_bytes);
    report.field("mem_clients_normal_shared", key_stats.client_shared_bytes);
    buffers(cx, report);
    report.field("mem_allocator", &facts.allocator);
    report.field("active_defrag_running", u8::from(cx.server.compaction.is_running()));
    report.field("lazyfree_pending_objects", lazyfree.pending_objects.get());
    report.field("lazyfreed_objects", lazyfree.freed_objects.get());
}

fn buffers(cx: &Context, report: &mut Report) {
    let buffers = Buffers::of(cx);
    report.field("mem_replication_backlog", buffers.replication.backlog_bytes);
    report.field("mem_total_replication_buffers", buffers.replication.stream_bytes);
    report.field("mem_clients_slaves", buffers.replica_bytes());
    report.field("mem_cluster_links", buffers.cluster_link_bytes);
    let migration_bytes = cx.server.slot_migration().map_or(0, |it| it.backlog_bytes());
    report.field("mem_cluster_slot_migration_output_buffer", migration_bytes);
    report.field("mem_aof_buffer", buffers.aof_bytes);
    report.field("mem_snapshot_buffers", buffers.snapshot_bytes);
}

fn scripts(cx: &Context, report: &mut Report) {
    let (scripts, libraries) =
        (&cx.settings().programs().scripts, &cx.settings().programs().libraries);
    let memory = Scripts::of(cx);
    let (script_heap, function_heap) = (memory.script_heap_bytes, memory.function_heap_bytes);
    let library_bytes = memory.library_source_bytes;
    report.bytes("used_memory_lua", script_heap);
    report.field("used_memory_vm_eval", script_heap);
    report.field("used_memory_scripts_eval", scripts.source_bytes());
    report.field("number_of_cached_scripts", scripts.count());
    report.field("number_of_functions", libraries.function_count());
    report.field("number_of_libraries", libraries.iter().len());
    report.field("used_memory_vm_functions", function_heap);
    report.bytes("used_memory_vm_total", script_heap + function_heap);
    report.field("used_memory_functions", library_bytes);
    report.bytes("used_memory_scripts", scripts.source_bytes() + library_bytes);
}

pub fn hotkeys(cx: &Context, _: &Totals, report: &mut Report) {
    if cx.hotkeys_session().is_some() {
        report.field("hotkeys-tracking-active", u8::from(active_session(cx).is_some()));
    }
}

impl Report {
    /// Writes a count of bytes, and a `_human` field beside it, such as `1.50M`.
    pub fn bytes(&mut self, name: &str, count: usize) {
        self.field(name, count);
        let power = count.max(1).ilog(1024) as usize;
        let scaled = count as f64 / 1024f64.powi(power as i32);
        let (unit, decimals) = (char::from(b"BKMGTPE"[power]), if power == 0 { 0 } else { 2 });
        self.field(format_args!("{name}_human"), format_args!("{scaled:.decimals$}{unit}"));
    }
}
