//! The sizes at which values change their form.

use super::{BYTES, COUNT, Directive};
use crate::format::Integer;

pub const ROWS: &[Directive] = directives! {
    "hash-max-listpack-entries" | "hash-max-ziplist-entries"
        => limits.hash_max_listpack_entries: COUNT, Mutable,
        "The most fields in a packed hash.";
    "hash-max-listpack-value" | "hash-max-ziplist-value"
        => limits.hash_max_listpack_value: BYTES, Mutable,
        "The longest field or value in a packed hash.";
    "list-max-listpack-size" | "list-max-ziplist-size"
        => limits.list_max_listpack_size: Integer(i32::MIN as i64, i32::MAX as i64), Mutable,
        "The size of a list's nodes: elements if positive, or -1 to -5 for 4 to 64 KiB.";
    "set-max-intset-entries" => limits.set_max_intset_entries: COUNT, Mutable,
        "The most members in a packed set of integers.";
    "set-max-listpack-entries" => limits.set_max_listpack_entries: COUNT, Mutable,
        "The most members in a packed set of strings.";
    "set-max-listpack-value" => limits.set_max_listpack_value: COUNT, Mutable,
        "The longest member of a packed set.";
    "zset-max-listpack-entries" | "zset-max-ziplist-entries"
        => limits.zset_max_listpack_entries: COUNT, Mutable,
        "The most members in a packed sorted set.";
    "zset-max-listpack-value" | "zset-max-ziplist-value"
        => limits.zset_max_listpack_value: BYTES, Mutable,
        "The longest member of a packed sorted set.";
    "stream-node-max-bytes" => limits.stream_node_max_bytes: BYTES, Mutable,
        "The size at which a stream starts a new node.";
    "stream-node-max-entries" => limits.stream_node_max_entries: COUNT, Mutable,
        "The number of entries at which a stream starts a new node.";
    "stream-idmp-duration" => stream_idmp.duration_s: Integer(1, 86_400), Mutable,
        "The seconds for which a new stream remembers an idempotent producer's messages.";
    "stream-idmp-maxsize" => stream_idmp.max_len: Integer(1, 10_000), Mutable,
        "How many of each idempotent producer's messages a new stream remembers.";
    "hll-sparse-max-bytes" => limits.hll_sparse_max_bytes: BYTES, Mutable,
        "The size past which a HyperLogLog turns dense.";
};
