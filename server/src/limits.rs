//! What the host grants the process: file descriptors, CPUs and pages.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use rondo_config::Config;

use crate::error::Error;
use crate::sandbox;

/// For listeners, the log and data files.
const RESERVED_DESCRIPTORS: usize = 32;
/// Each shard needs an eventfd, and an io_uring or an epoll set.
const DESCRIPTORS_PER_SHARD: usize = 2;
const THIS_THREAD: Pid = Pid::from_raw(0);

/// Call this before any thread is started.
pub fn disable_huge_pages() {
    let disable = || nix::sys::prctl::set_thp_disable(true);
    if !sandbox::survives(disable) || disable().is_err() {
        log::warn!("disable-thp has no effect, since this host refuses PR_SET_THP_DISABLE");
    }
}

/// Raises the limit on open files as far as it goes, and lowers `maxclients` to fit. Returns the
/// most clients that there is room for.
pub fn make_room_for_clients(config: &mut Config) -> Result<usize, Error> {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        log::warn!("The limit on open files cannot be read, so maxclients may not fit it");
        return Ok(usize::MAX);
    };
    let raise = || setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    let is_raised = soft < hard && sandbox::survives(raise) && raise().is_ok();
    let limit = if is_raised { hard } else { soft } as usize;
    let reserved = RESERVED_DESCRIPTORS + DESCRIPTORS_PER_SHARD * config.shards;
    let capacity = limit.saturating_sub(reserved);
    if capacity == 0 {
        return Err(Error::DescriptorLimit(limit));
    }
    if capacity < config.maxclients {
        log::warn!(
            "maxclients is lowered to {capacity}, since only {limit} files may be open. Raise \
             `ulimit -n` (LimitNOFILE under systemd) to {}",
            config.maxclients + reserved
        );
        config.maxclients = capacity;
    }
    Ok(capacity)
}

/// The CPUs of each shard, or nothing if threads cannot be pinned.
pub fn place_shards(config: &Config) -> Option<Vec<CpuSet>> {
    let try_pinning = || {
        sched_getaffinity(THIS_THREAD)
            .and_then(|own| sched_setaffinity(THIS_THREAD, &own).map(|()| own))
    };
    let Some(Ok(allowed)) = sandbox::survives(try_pinning).then(try_pinning) else {
        log::warn!(
            "Running unpinned, since sched_setaffinity is forbidden. Allow it in the seccomp \
             filter (under systemd, add SystemCallFilter=sched_setaffinity)"
        );
        return None;
    };
    let cpus = match &*config.server_cpulist {
        [] => (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu) == Ok(true)).collect(),
        listed => listed.to_vec(),
    };
    let to_set = |cpus: Vec<usize>| {
        let mut set = CpuSet::new();
        cpus.into_iter().try_for_each(|cpu| set.set(cpu)).ok().map(|()| set)
    };
    (0..config.shards).map(|shard| to_set(cpus_of_shard(&cpus, shard, config.shards))).collect()
}

pub fn pin_this_thread(shard: usize, cpus: &CpuSet) {
    if let Err(error) = sched_setaffinity(THIS_THREAD, cpus) {
        log::warn!("Shard {shard} runs unpinned: {error}. Check server-cpulist against this host");
    }
}

/// Assigns the CPUs to the shards in turn. With CPUs to spare a shard gets several, so that small
/// servers on one host do not all crowd onto its first CPUs. With too few, shards share them.
fn cpus_of_shard(cpus: &[usize], shard: usize, shard_count: usize) -> Vec<usize> {
    cpus.iter().copied().skip(shard % cpus.len()).step_by(shard_count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_dealt_evenly() {
        let deal =
            |count| Vec::from_iter((0..count).map(|shard| cpus_of_shard(&[2, 4, 6], shard, count)));
        assert_eq!(deal(2), [vec![2, 6], vec![4]]);
        assert_eq!(deal(3), [[2], [4], [6]]);
        assert_eq!(deal(5), [[2], [4], [6], [2], [4]]);
    }
}
