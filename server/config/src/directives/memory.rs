//! The memory limit, and how it is kept.

use super::{Directive, NATURAL};
use crate::format::{Integer, YesNo};
use crate::sections::memory::{AutoOrAllowance, MemoryLimit, POLICIES};

pub const ROWS: &[Directive] = directives! {
    "maxmemory" => memory: MemoryLimit, Mutable,
        "The bound on the data: bytes, or a percentage of the cgroup's or else the host's memory at the time that it is set. 0 is no limit.";
    "maxmemory-policy" => memory.policy: POLICIES, Mutable,
        "Which keys are evicted: `noeviction`, `volatile-ttl`, or `allkeys-` or `volatile-` followed by `adaptive`, `lru`, `lrm`, `lfu` or `random`.";
    "maxmemory-samples" => memory.samples: Integer(1, 64), Mutable,
        "How many keys are looked at for each one that is evicted. The `adaptive` policies look at four times as many.";
    "maxmemory-eviction-tenacity" => memory.tenacity: Integer(0, 100), Mutable,
        "How long a slice of eviction may take: 0.5 ms at 10, 15% more for each step above, and no bound at 100.";
    "maxmemory-clients" => memory.clients: AutoOrAllowance, Mutable,
        "The bound on all clients' buffers: bytes (at least 128 KB), a percentage of `maxmemory`, or `auto` to follow `maxmemory`. 0 is no limit.";
    "value-compression" => memory.compresses_values: YesNo, Mutable,
        "Compress strings and small hashes in memory, with dictionaries that are trained on them. Hot values stay plain.";
    "lfu-log-factor" => memory.lfu_log_factor: NATURAL, Mutable,
        "The higher this is, the more uses it takes to raise a key's frequency.";
    "lfu-decay-time" => memory.lfu_decay_minutes: NATURAL, Mutable,
        "The minutes without a use that lower a key's frequency by one. 0 is never.";
};
