//! The section about memory.

use super::Report;
use crate::Context;
use crate::stats::Stats;

pub fn memory(cx: &Context, _: &Stats, report: &mut Report) {
    let (platform, lazyfree) = (&cx.server.platform, cx.server.lazyfree());
    let (used, resident) = (platform.allocated_bytes(), platform.resident_bytes());
    report.bytes("used_memory", used);
    report.bytes("used_memory_rss", resident);
    report.bytes("total_system_memory", platform.facts().system_memory_bytes);
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", ratio(resident, used)));
    report.field("mem_fragmentation_bytes", resident as i64 - used as i64);
    report.field("mem_allocator", &platform.facts().allocator);
    report.field("lazyfree_pending_objects", lazyfree.pending_objects.get());
    report.field("lazyfreed_objects", lazyfree.freed_objects.get());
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
