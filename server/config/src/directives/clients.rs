//! What clients may hold, and for how long.

use super::{COUNT, Directive, NATURAL};
use crate::format::{Integer, Memory};
use crate::sections::output_limits::ClassLimits;

const BUFFER_BYTES: Memory = Memory { least: 1 << 20 };

pub const ROWS: &[Directive] = directives! {
    "maxclients" => maxclients: Integer(1, u32::MAX as i64), Mutable,
        "Connections past this number are refused.";
    "timeout" => timeout_s: NATURAL, Mutable,
        "Seconds of silence after which a client that waits for nothing is disconnected. Subscribers and monitors are spared. 0 is never.";
    "client-query-buffer-limit" => client_query_buffer_limit: BUFFER_BYTES, Mutable,
        "A client with more input than this waiting to run is disconnected.";
    "proto-max-bulk-len" => proto_max_bulk_len: BUFFER_BYTES, Mutable,
        "The longest argument, and the longest string value.";
    "client-output-buffer-limit" => client_output_buffer_limit: ClassLimits, Mutable,
        "`class hard soft seconds`: a client is disconnected when its unsent replies reach `hard`, or stay at `soft` for `seconds`. 0 is no limit, and any other is at least 16 KiB.";
    "busy-reply-threshold" | "lua-time-limit" => busy_reply_threshold_ms: COUNT, Mutable,
        "Milliseconds that a script may run before other clients are answered `BUSY`. 0 is never.";
    "offload-threshold" => offload_threshold_us: Integer(-1, 1_000_000_000), Mutable,
        "Microseconds of estimated work past which a command leaves its shard, so that other clients do not wait for it. -1 is never.";
    "script-memory-limit" => script_memory_limit: BUFFER_BYTES, Mutable,
        "The memory that one run of a script may take, with its reply and its effects.";
    "tracking-table-max-keys" => tracking_table_max_keys: COUNT, Mutable,
        "The most keys remembered for `CLIENT TRACKING`. 0 is no limit.";
};
