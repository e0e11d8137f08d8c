//! How the kernel hands out memory, and takes it back.

use super::Finding;
use crate::host::Host;
use crate::units::bytes;

pub fn limit(host: &Host) -> Finding {
    let Some(installed) = host.memory_figure("MemTotal:") else { return Finding::hidden("memory") };
    let is_limited = host.memory_bytes < installed;
    let limit = if is_limited {
        format!("a cgroup limit of {}", bytes(host.memory_bytes as f64))
    } else {
        "no cgroup limit below that".into()
    };
    Finding::new("memory", format!("{}, with {limit}", bytes(installed as f64))).warn_if(
        is_limited,
        "At the limit the kernel kills the server, and maxmemory is unlimited by default.",
        &format!("Set maxmemory to {}mb or less.", (host.memory_bytes / 4 * 3) >> 20),
    )
}

pub fn huge_pages(host: &Host) -> Finding {
    let modes = host.text("sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    let Some(mode) = modes.split(['[', ']']).nth(1) else { return Finding::hidden("huge pages") };
    Finding::new("huge pages", format!("transparent huge pages: {mode}")).warn_if(
        mode == "always",
        "With disable-thp no, a server holds more memory and can stall while the kernel compacts it.",
        "Keep disable-thp yes, or: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled",
    )
}

pub fn overcommit(host: &Host) -> Finding {
    let Some(mode) = host.number("proc/sys/vm/overcommit_memory") else {
        return Finding::hidden("overcommit");
    };
    let remark =
        if mode == 0 { ", which suits Rondo; Redis and Valkey need 1 to fork" } else { "" };
    Finding::new("overcommit", format!("vm.overcommit_memory is {mode}{remark}")).warn_if(
        mode == 2,
        "Address space that the allocator only reserves counts as used, so allocation fails early.",
        "sysctl vm.overcommit_memory=0",
    )
}

pub fn swap(host: &Host) -> Finding {
    match host.memory_figure("SwapTotal:").zip(host.number("proc/sys/vm/swappiness")) {
        None => Finding::hidden("swap"),
        Some((0, _)) => Finding::new("swap", "none"),
        Some((total, swappiness)) => Finding::new(
            "swap",
            format!("{}, and vm.swappiness is {swappiness}", bytes(total as f64)),
        )
        .warn_if(
            swappiness > 1,
            "A page that is swapped out stalls its shard, and every round behind it.",
            "sysctl vm.swappiness=1, or MemorySwapMax=0 in the unit.",
        ),
    }
}
