//! The section about memory.

use super::Report;
use crate::Context;
use crate::scripts::Kind;
use crate::stats::Stats;

pub fn memory(cx: &Context, _: &Stats, report: &mut Report) {
    let (platform, lazyfree) = (&cx.server.platform, cx.server.lazyfree());
    let (used, resident) = (platform.allocated_bytes(), platform.resident_bytes());
    report.bytes("used_memory", used);
    report.bytes("used_memory_rss", resident);
    report.bytes("total_system_memory", platform.facts().system_memory_bytes);
    scripts(cx, report);
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", ratio(resident, used)));
    report.field("mem_fragmentation_bytes", resident as i64 - used as i64);
    report.field("mem_allocator", &platform.facts().allocator);
    report.field("lazyfree_pending_objects", lazyfree.pending_objects.get());
    report.field("lazyfreed_objects", lazyfree.freed_objects.get());
}

fn scripts(cx: &Context, report: &mut Report) {
    let (scripts, libraries) = (&cx.settings().programs.scripts, &cx.settings().programs.libraries);
    let [script_heap, function_heap] =
        [Kind::Script, Kind::Function].map(|kind| cx.server.scripts.heap_bytes(kind) as usize);
    let library_bytes: usize = libraries.iter().map(|library| library.source.len()).sum();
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

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Report {
    /// A count of bytes, and its twin for people, such as `1.50M`.
    pub fn bytes(&mut self, name: &str, count: usize) {
        self.field(name, count);
        let power = count.max(1).ilog(1024) as usize;
        let scaled = count as f64 / 1024f64.powi(power as i32);
        let (unit, decimals) = (char::from(b"BKMGTPE"[power]), if power == 0 { 0 } else { 2 });
        self.field(format_args!("{name}_human"), format_args!("{scaled:.decimals$}{unit}"));
    }
}
