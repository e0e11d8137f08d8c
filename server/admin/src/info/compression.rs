//! The section about value compression.

use super::{Report, Totals};
use crate::prelude::*;

pub fn compression(cx: &Context, stats: &Totals, report: &mut Report) {
    let totals = Vec::from_iter(stats.databases().map(|share| share.compressed));
    let plain_bytes: usize = totals.iter().map(|it| it.plain_bytes).sum();
    let stored_bytes: usize = totals.iter().map(|it| it.stored_bytes).sum();
    let (server, dictionaries) = (cx.server, &cx.server.memory.dictionaries);
    let ratio = plain_bytes.max(1) as f64 / (stored_bytes + dictionaries.bytes()).max(1) as f64;
    report.field("compression_enabled", u8::from(cx.config().memory.compresses_values));
    report.field("compressed_values", totals.iter().map(|it| it.count).sum::<usize>());
    report.field("compressed_bytes_before", plain_bytes);
    report.field("compressed_bytes_after", stored_bytes);
    report.field("compression_ratio", format_args!("{ratio:.2}"));
    report.field("compression_dictionaries", dictionaries.count());
    report.field("compression_dictionary_bytes", dictionaries.bytes());
    report.field("compression_dictionary_changes", server.trainer.change_count());
    report.field("compressed_reads", stats.compressed_reads);
    for (name, ns) in [
        ("used_cpu_compression", stats.compression_ns),
        ("used_cpu_decompression", stats.decompression_ns),
        ("used_cpu_compression_training", server.training_ns.get()),
    ] {
        report.field(name, format_args!("{:.6}", ns as f64 / 1e9));
    }
}
