//! The table of directives. Adding a setting means one field of [`Config`] and one row here.

use super::events::EventLetters;
use super::format::{
    AppendOnly, Choice, FilePath, Format, Integer, Memory, SavePoints, ValueError, WordList, YesNo,
};
use super::output_limits::ClassLimits;
use super::{Config, MAX_SHARDS, Permission};

/// Whether `CONFIG SET` may change a directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Mutable,
    Immutable,
    /// Refused because it would let a client choose where the server writes files.
    Protected,
}

pub struct Directive {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub change: Change,
    pub help: &'static str,
    /// Whether a line may give several words, which `parse` takes joined by spaces.
    pub is_list: bool,
    pub parse: fn(&mut Config, &[u8]) -> Result<(), ValueError>,
    pub print: fn(&Config) -> String,
}

impl Directive {
    /// Looks a directive up by its name or an alias, in any letter case.
    pub fn find(name: &[u8]) -> Option<&'static Directive> {
        let matches = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
        DIRECTIVES.iter().find(|directive| directive.names().any(matches))
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }
}

/// The second argument only tells the compiler the setting's type.
const fn is_list<T, F: Format<T>>(_: &F, _: fn(&Config) -> &T) -> bool {
    F::IS_LIST
}

/// Rows of `"name" | "alias" => field: format, change, "help";`.
macro_rules! directives {
    ($($name:literal $(| $alias:literal)* => $($field:ident).+: $format:expr, $change:ident, $help:literal;)*) => {
        &[$(Directive {
            name: $name,
            aliases: &[$($alias),*],
            change: Change::$change,
            help: $help,
            is_list: is_list(&$format, |config| &config.$($field).+),
            parse: |config, text| $format.parse(text, &mut config.$($field).+),
            print: |config| $format.print(&config.$($field).+),
        }),*]
    };
}

/// Every shard holds a slot for every database, so their number needs a bound.
const MAX_DATABASES: i64 = 1 << 16;

const COUNT: Integer = Integer(0, i64::MAX);
const BYTES: Memory = Memory { least: 0 };
const BUFFER_BYTES: Memory = Memory { least: 1 << 20 };
const PERMISSION: Choice<Permission> =
    Choice(&[("no", Permission::No), ("yes", Permission::Yes), ("local", Permission::Local)]);

pub static DIRECTIVES: &[Directive] = directives! {
    "bind" => bind: WordList, Immutable,
        "Addresses to listen on. `*` is all of IPv4, `::*` all of IPv6, and one that starts with `-` may be missing.";
    "port" => port: Integer(0, u16::MAX as i64), Immutable,
        "The TCP port to listen on.";
    "tcp-backlog" => tcp_backlog: Integer(0, i32::MAX as i64), Immutable,
        "Connections that the kernel queues until they are accepted.";
    "dir" => dir: FilePath, Protected,
        "The working directory.";
    "shards" => shards: Integer(1, MAX_SHARDS as i64), Immutable,
        "Threads that serve clients, each with its share of the keys. At most 256.";
    "databases" => databases: Integer(1, MAX_DATABASES), Immutable,
        "How many databases `SELECT` can choose from. At most 65536.";
    "save" => save: SavePoints, Mutable,
        "When to write snapshots. Only the empty value, never, is accepted.";
    "appendonly" => appendonly: AppendOnly, Mutable,
        "Whether to log every write to disk. Only `no` is accepted.";
    "enable-debug-command" => enable_debug_command: PERMISSION, Immutable,
        "Who may run `DEBUG`: `no`, `yes`, or `local` for clients on loopback.";
    "maxclients" => maxclients: Integer(1, u32::MAX as i64), Mutable,
        "Connections past this number are refused.";
    "client-query-buffer-limit" => client_query_buffer_limit: BUFFER_BYTES, Mutable,
        "A client with more input than this waiting to run is disconnected.";
    "proto-max-bulk-len" => proto_max_bulk_len: BUFFER_BYTES, Mutable,
        "The longest argument, and the longest string value.";
    "client-output-buffer-limit" => client_output_buffer_limit: ClassLimits, Mutable,
        "`class hard soft seconds`: a client is disconnected when its unsent replies reach `hard`, or stay at `soft` for `seconds`. 0 is no limit.";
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
    "hll-sparse-max-bytes" => limits.hll_sparse_max_bytes: BYTES, Mutable,
        "The size past which a HyperLogLog turns dense.";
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
    "busy-reply-threshold" | "lua-time-limit" => busy_reply_threshold_ms: COUNT, Mutable,
        "Milliseconds that a script may run before other clients are answered `BUSY`.";
    "tracking-table-max-keys" => tracking_table_max_keys: COUNT, Mutable,
        "The most keys remembered for `CLIENT TRACKING`. 0 is no limit.";
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_finds_its_own_row_and_every_default_reads_back() {
        let defaults = Config::default();
        for directive in DIRECTIVES {
            for name in directive.names() {
                let found = Directive::find(name.to_uppercase().as_bytes());
                assert_eq!(found.map(|found| found.name), Some(directive.name));
            }
            let mut config = defaults.clone();
            (directive.parse)(&mut config, (directive.print)(&defaults).as_bytes()).unwrap();
            assert_eq!(config, defaults, "{}", directive.name);
        }
    }
}
