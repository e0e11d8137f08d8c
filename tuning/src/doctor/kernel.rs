//! What the kernel lets this process do.

use std::io;

use io_uring::{IoUring, Probe, opcode};
use nix::errno::Errno;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::Finding;
use crate::host::Host;
use crate::units::bytes;

/// The default of `maxclients`, and what the server keeps for itself at 256 shards.
const WANTED_DESCRIPTORS: u64 = 10_000 + 32 + 2 * 256;
/// The kernel's own default since Linux 5.16.
const WANTED_LOCKED_BYTES: u64 = 8 << 20;

pub fn io_uring(host: &Host) -> Finding {
    let error = match ring_features() {
        Ok(features) => return Finding::new("io_uring", format!("available, with {features}")),
        Err(error) => error,
    };
    let is_disabled = host.number("proc/sys/kernel/io_uring_disabled").is_some_and(|mode| mode > 0);
    let fix = match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
        Errno::EINVAL => "Run Linux 6.1 or later.",
        Errno::ENOMEM => "Raise ulimit -l, or LimitMEMLOCK in the unit.",
        _ if is_disabled => "sysctl kernel.io_uring_disabled=0",
        _ => {
            "Allow it in the seccomp profile; for Docker, --security-opt seccomp=tuning/seccomp.json"
        }
    };
    let cost = "The server falls back to epoll, with a system call for each read and write. \
                rondo-bench, run and capacity cannot work.";
    Finding::new("io_uring", format!("unavailable: {error}")).warn_if(true, cost, fix)
}

/// Makes a ring in the mode that the server uses.
fn ring_features() -> io::Result<String> {
    let ring: IoUring = IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(8)?;
    let mut probe = Probe::new();
    ring.submitter().register_probe(&mut probe)?;
    let features = [
        ("deferred task work", true),
        ("zero-copy sends", probe.is_supported(opcode::SendZc::CODE)),
        ("receive bundles", ring.params().is_feature_recvsend_bundle()),
        ("no iowait", ring.params().is_feature_no_iowait()),
    ];
    Ok(Vec::from_iter(features.iter().filter(|entry| entry.1).map(|entry| entry.0)).join(", "))
}

pub fn locked_memory(_: &Host) -> Finding {
    let Ok((limit, _)) = getrlimit(Resource::RLIMIT_MEMLOCK) else {
        return Finding::hidden("locked memory");
    };
    let found = if limit == RLIM_INFINITY { "unlimited".into() } else { bytes(limit as f64) };
    Finding::new("locked memory", found).warn_if(
        limit < WANTED_LOCKED_BYTES,
        "io_uring's rings count against it, so the server may have to fall back to epoll.",
        "ulimit -l 65536, or LimitMEMLOCK=64M in the unit.",
    )
}

/// The server raises its soft limit to the hard one.
pub fn descriptors(_: &Host) -> Finding {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return Finding::hidden("descriptors");
    };
    Finding::new("descriptors", format!("{soft}, and the server may raise that to {hard}")).warn_if(
        hard < WANTED_DESCRIPTORS,
        "The server lowers maxclients to fit, and refuses further clients.",
        "ulimit -Hn 65535 as root, or LimitNOFILE=65535 in the unit.",
    )
}
