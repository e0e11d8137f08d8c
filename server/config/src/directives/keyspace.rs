//! Databases, their events, and how values are freed.

use super::Directive;
use crate::format::{Integer, YesNo};
use crate::sections::events::EventLetters;

/// Every shard holds a slot for every database, so their number needs a bound.
const MAX_DATABASES: i64 = 1 << 16;

pub const ROWS: &[Directive] = directives! {
    "databases" => databases: Integer(1, MAX_DATABASES), Immutable,
        "How many databases `SELECT` can choose from. At most 65536.";
    "lazyfree-lazy-user-del" => lazyfree_lazy_user_del: YesNo, Mutable,
        "Free the values that `DEL` removes in the background. Large values always are.";
    "lazyfree-lazy-user-flush" => lazyfree_lazy_user_flush: YesNo, Mutable,
        "The same for `FLUSHDB` and `FLUSHALL` without an option.";
    "lazyfree-lazy-expire" => lazyfree_lazy_expire: YesNo, Mutable,
        "The same for keys that expire.";
    "lazyfree-lazy-server-del" => lazyfree_lazy_server_del: YesNo, Mutable,
        "The same for values that a command replaces.";
    "lazyfree-lazy-eviction" => lazyfree_lazy_eviction: YesNo, Mutable,
        "The same for evicted keys.";
    "replica-lazy-flush" | "slave-lazy-flush" => replica_lazy_flush: YesNo, Mutable,
        "The same for the data that a replica drops before it reloads.";
    "notify-keyspace-events" => notify_keyspace_events: EventLetters, Mutable,
        "The keyspace events to publish, as Redis's letters, such as `KEA`.";
};
