//! The findings on made-up hosts.

use std::fs;

use super::*;

/// Of a host with eight CPUs, all the findings that come from files. `#` stands for each CPU.
fn examine(usable_cpus: u64, files: &[(&str, &str)]) -> Vec<Finding> {
    let root = tempfile::tempdir().unwrap();
    for (cpu, (path, text)) in (0..8).flat_map(|cpu| files.iter().map(move |file| (cpu, file))) {
        let [path, text] = [path, text].map(|text| text.replace('#', &cpu.to_string()));
        let path = root.path().join(path.replace("CPU", "sys/devices/system/cpu/cpu"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text + "\n").unwrap();
    }
    let mut all =
        findings(&Host::at(root.path().into(), (0..8).collect(), usable_cpus), root.path());
    all.retain(|one| !["io_uring", "locked memory", "descriptors", "fsync"].contains(&one.topic));
    all
}

#[test]
fn finds_every_fault_of_a_bad_host() {
    let findings = examine(
        2,
        &[
            ("proc/cpuinfo", "model name\t: Chip"),
            ("CPU#/topology/thread_siblings_list", "0-7"),
            ("CPU0/node0", ""),
            ("CPU7/node1", ""),
            ("CPU#/cpufreq/scaling_governor", "powersave"),
            ("proc/meminfo", "MemTotal: 8388608 kB\nSwapTotal: 1024 kB"),
            ("proc/self/cgroup", "0::/a/b"),
            ("sys/fs/cgroup/a/memory.max", "1073741824"),
            ("sys/fs/cgroup/a/b/memory.max", "max"),
            ("sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never"),
            ("proc/sys/vm/overcommit_memory", "2"),
            ("proc/sys/vm/swappiness", "60"),
            ("proc/sys/net/core/somaxconn", "128"),
            ("sys/class/net/eth0/device/msi_irqs/4#", ""),
            ("proc/irq/4#/effective_affinity_list", "0"),
        ],
    );
    assert!(findings.iter().all(|finding| finding.advice.is_some()));
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding.found)),
        [
            "8 of Chip, with a cgroup quota of 2",
            "8 CPUs on 1 cores",
            "the CPUs span 2 nodes",
            "powersave",
            "8 GiB, with a cgroup limit of 1 GiB",
            "transparent huge pages: always",
            "vm.overcommit_memory is 2",
            "1 MiB, and vm.swappiness is 60",
            "128",
            "eth0 has 8, on CPUs 0",
        ]
    );
}

#[test]
fn finds_no_fault_in_a_good_host_or_a_silent_one() {
    let good = [
        ("CPU#/topology/thread_siblings_list", "#"),
        ("CPU#/node0", ""),
        ("CPU#/cpufreq/scaling_governor", "performance"),
        ("proc/meminfo", "MemTotal: 8388608 kB\nSwapTotal: 0 kB"),
        ("proc/self/cgroup", "4:memory:/"),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"),
        ("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never"),
        ("proc/sys/vm/overcommit_memory", "0"),
        ("proc/sys/vm/swappiness", "60"),
        ("proc/sys/net/core/somaxconn", "4096"),
        ("sys/class/net/eth0/device/msi_irqs/4#", ""),
        ("proc/irq/4#/effective_affinity_list", "#"),
    ];
    for (files, hidden) in [(&good[..], 0), (&[], 9)] {
        let findings = examine(8, files);
        assert!(findings.iter().all(|finding| finding.advice.is_none()));
        assert_eq!(
            findings.iter().filter(|one| one.found.starts_with("not shown")).count(),
            hidden
        );
    }
}
