//! The memory limit, and how it is kept.

use super::{Directive, NATURAL};
use crate::format::{Integer, YesNo};
use crate::sections::memory::{AutoOrAllowance, MemoryLimit, POLICIES};

pub const ROWS: &[Directive] = directives! {
    "maxmemory" => memory: MemoryLimit, Mutable,
        "The memory that all shards' data may use together: bytes, or a percentage of the cgroup's or else the host's memory. 0 is no limit.";
    "maxmemory-policy" => memory.policy: POLICIES, Mutable,
        "Which keys are evicted at the limit. With `noeviction`, commands that need memory are refused.";
    "maxmemory-samples" => memory.samples: Integer(1, 64), Mutable,
        "How many keys are looked at for each one that is evicted. The `adaptive` policies look at four times as many.";
    "maxmemory-eviction-tenacity" => memory.tenacity: Integer(0, 100), Mutable,
        "How long a slice of eviction may take: 0.5 ms at 10, and 15% more for each step above.";
    "maxmemory-clients" => memory.clients: AutoOrAllowance, Mutable,
        "The bytes, or the percentage of `maxmemory`, that all clients' buffers may hold before the largest are disconnected. 0 is no limit, and `auto` follows `maxmemory`.";
    "value-compression" => memory.compresses_values: YesNo, Mutable,
        "Compress strings and small hashes in memory, with dictionaries that are trained on them. Hot values stay plain.";
    "lfu-log-factor" => memory.lfu_log_factor: NATURAL, Mutable,
        "The higher this is, the more uses it takes to raise a key's frequency.";
    "lfu-decay-time" => memory.lfu_decay_minutes: NATURAL, Mutable,
        "The minutes without a use that lower a key's frequency by one. 0 is never.";
};
