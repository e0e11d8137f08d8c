//! How connections and packets reach the server.

use std::collections::BTreeSet;

use super::Finding;
use crate::host::Host;

/// The `tcp-backlog` of the example configuration.
const WANTED_BACKLOG: u64 = 4096;
/// One CPU can take in the packets of about this many shards.
const FEW_CPUS: usize = 4;

pub fn backlog(host: &Host) -> Finding {
    let Some(limit) = host.number("proc/sys/net/core/somaxconn") else {
        return Finding::hidden("somaxconn");
    };
    Finding::new("somaxconn", limit.to_string()).warn_if(
        limit < WANTED_BACKLOG,
        "It caps tcp-backlog. In a burst of connections, those past it retry after a second.",
        &format!("sysctl net.core.somaxconn={WANTED_BACKLOG}"),
    )
}

pub fn interrupts(host: &Host) -> Finding {
    let (mut cards, mut is_crowded) = (Vec::new(), false);
    for card in host.list("sys/class/net") {
        // A virtio card's interrupts belong to the PCI device above it.
        let lists = ["device/msi_irqs", "device/../msi_irqs"]
            .map(|list| host.list(format!("sys/class/net/{card}/{list}")));
        let numbers = lists.concat();
        let cpus_of = |number| host.text(format!("proc/irq/{number}/effective_affinity_list"));
        let cpus = Vec::from_iter(numbers.iter().filter_map(cpus_of).collect::<BTreeSet<_>>());
        if !cpus.is_empty() {
            is_crowded |= matches!(&cpus[..], [only] if only.parse::<usize>().is_ok());
            cards.push(format!("{card} has {}, on CPUs {}", numbers.len(), cpus.join(",")));
        }
    }
    if cards.is_empty() {
        return Finding::hidden("network interrupts");
    }
    Finding::new("network interrupts", cards.join("; ")).warn_if(
        is_crowded && host.cpus.len() > FEW_CPUS,
        "One CPU takes in all of a card's packets, which caps the rate and delays the shard there.",
        "Add queues with ethtool -L, spread them with irqbalance, \
         and leave their CPUs out of server-cpulist.",
    )
}
