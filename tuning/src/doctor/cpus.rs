//! The CPUs that a server started from here would get.

use std::collections::BTreeSet;

use super::Finding;
use crate::host::Host;

fn folder(cpu: usize) -> String {
    format!("sys/devices/system/cpu/cpu{cpu}")
}

/// The different texts that the allowed CPUs have in one of their files.
fn texts(host: &Host, file: &str) -> BTreeSet<String> {
    host.cpus.iter().filter_map(|&cpu| host.text(format!("{}/{file}", folder(cpu)))).collect()
}

pub fn count(host: &Host) -> Finding {
    let (allowed, usable) = (host.cpus.len() as u64, host.usable_cpus);
    let quota = if usable < allowed {
        format!("a cgroup quota of {usable}")
    } else {
        "no cgroup quota below that".into()
    };
    Finding::new("CPUs", format!("{allowed} of {}, with {quota}", host.cpu_model)).warn_if(
        usable < allowed,
        "When the quota runs out, every shard stops until the next period, usually 100 ms long.",
        "Give whole CPUs instead: docker --cpuset-cpus, or AllowedCPUs in place of CPUQuota.",
    )
}

pub fn smt(host: &Host) -> Finding {
    match (texts(host, "topology/thread_siblings_list").len(), host.cpus.len()) {
        (0, _) => Finding::hidden("SMT"),
        (cores, cpus) => Finding::new("SMT", format!("{cpus} CPUs on {cores} cores")).warn_if(
            cores < cpus,
            "Two shards on one core share its caches and units, so each is slower.",
            "Sweep shards at both counts. For the lowest latency, \
             name one CPU of each core in server-cpulist.",
        ),
    }
}

pub fn numa(host: &Host) -> Finding {
    let names = host.cpus.iter().flat_map(|&cpu| host.list(folder(cpu)));
    match names.filter(|name| name.starts_with("node")).collect::<BTreeSet<_>>().len() {
        0 => Finding::hidden("NUMA"),
        1 => Finding::new("NUMA", "the CPUs are on one node"),
        nodes => Finding::new("NUMA", format!("the CPUs span {nodes} nodes")).warn_if(
            true,
            "Every shard reads every round, so each round crosses the link between nodes.",
            "Run one server for each node: numactl --cpunodebind=N --membind=N rondo-server",
        ),
    }
}

pub fn governor(host: &Host) -> Finding {
    let governors = Vec::from_iter(texts(host, "cpufreq/scaling_governor"));
    if governors.is_empty() {
        return Finding::hidden("governor");
    }
    Finding::new("governor", governors.join(", ")).warn_if(
        governors != ["performance"],
        "A core that has slowed down serves the start of each burst late.",
        "cpupower frequency-set --governor performance",
    )
}
