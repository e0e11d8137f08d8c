//! The table of directives, one file for each subject. Adding a setting means one field of
//! [`Config`] and one row.

use std::sync::LazyLock;

use crate::prelude::*;

/// These directives are not settings: each line adds to the earlier ones, and `CONFIG` lacks them.
pub const INCLUDE: &str = "include";
pub const USER: &str = "user";
pub const RENAME_COMMAND: &str = "rename-command";
pub const PREFIX: &str = "prefix";
pub const SENTINEL: &str = "sentinel";
const LONGEST_NAME: usize = 64;

/// Whether `CONFIG SET` may change a directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Mutable,
    Immutable,
    /// `CONFIG SET` needs `enable-protected-configs`, since this chooses where files are written.
    Protected,
}

#[derive(Clone)]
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

    /// The known name that takes the fewest edits to reach from `name`.
    pub(crate) fn nearest_name(name: &[u8]) -> &'static str {
        let name = String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]).to_lowercase();
        let names = DIRECTIVES.iter().flat_map(Directive::names).chain([
            INCLUDE,
            USER,
            RENAME_COMMAND,
            PREFIX,
            SENTINEL,
        ]);
        names.min_by_key(|known| strsim::osa_distance(known, &name)).unwrap_or(INCLUDE)
    }

    /// Whether the values of the directive with this name must stay out of every log.
    pub fn is_secret(name: &[u8]) -> bool {
        security::SECRET_NAMES.iter().any(|secret| secret.as_bytes().eq_ignore_ascii_case(name))
    }

    /// Whether `CONFIG GET` gives it only by its name, as Redis does with those for tests.
    pub fn is_hidden(&self) -> bool {
        matches!(self.name, "key-load-delay" | "rdb-key-save-delay")
    }

    /// Whether `CONFIG SET` takes this value though the directive is immutable. A tool that sets
    /// all that `CONFIG GET *` gave it knows which of Redis's to leave out, but not Rondo's own.
    pub fn is_restated(&self, config: &Config, value: &[u8]) -> bool {
        matches!(self.name, "io-backend" | "metrics-bind" | "metrics-port" | "shards")
            && self.value_in_force(config).as_bytes() == value
    }

    /// A release that ignored these took any value, and rewrote it as several words. Such files
    /// must still open, so the words are joined, and a line with a bad value is only logged.
    pub(crate) fn was_once_ignored(&self) -> bool {
        matches!(
            self.name,
            "availability-zone"
                | "cluster-slot-migration-log-max-len"
                | "cluster-slot-migration-write-pause-timeout"
                | "cluster-slot-stats-enabled"
                | "commandlog-large-reply-max-len"
                | "commandlog-large-request-max-len"
                | "commandlog-reply-larger-than"
                | "commandlog-request-larger-than"
                | "oom-score-adj-values"
                | "rdma-bind"
                | "repl-diskless-load"
                | "slot-migration-max-failover-repl-bytes"
                | "stream-idmp-duration"
                | "stream-idmp-maxsize"
                | "tls-dh-params-file"
        )
    }

    /// Whether Redis takes the value as several words. It wants any other list as one quoted word.
    pub(crate) fn takes_several_words(&self) -> bool {
        matches!(
            self.name,
            "bind"
                | "client-output-buffer-limit"
                | "latency-tracking-info-percentiles"
                | "metrics-bind"
                | "oom-score-adj-values"
                | "rdma-bind"
                | "replicaof"
                | "save"
                | "shutdown-on-sigint"
                | "shutdown-on-sigterm"
        )
    }

    /// The value for `CONFIG GET`. Clients read `maxmemory` as a number, however it was given.
    pub fn value_in_force(&self, config: &Config) -> String {
        match self.name {
            "maxmemory" => config.memory.limit_bytes.to_string(),
            _ => (self.print)(config),
        }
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
            change: super::Change::$change,
            help: $help,
            is_list: super::is_list(&$format, |config| &config.$($field).+),
            parse: |config, text| super::Format::parse(&$format, text, &mut config.$($field).+),
            print: |config| super::Format::print(&$format, &config.$($field).+),
        }),*]
    };
}

mod clients;
mod cluster;
mod encodings;
mod ignored;
mod keyspace;
mod memory;
mod monitoring;
mod network;
mod persistence;
mod process;
mod refused;
mod replication;
mod security;

const SUBJECTS: &[&[Directive]] = &[
    network::ROWS,
    process::ROWS,
    security::ROWS,
    &[security::REQUIREPASS],
    clients::ROWS,
    keyspace::ROWS,
    memory::ROWS,
    encodings::ROWS,
    persistence::ROWS,
    replication::ROWS,
    cluster::ROWS,
    monitoring::ROWS,
    ignored::ROWS,
    &[refused::LOADMODULE],
    refused::ROWS,
];

pub static DIRECTIVES: LazyLock<Vec<Directive>> = LazyLock::new(|| SUBJECTS.concat());

const COUNT: Integer = Integer(0, i64::MAX);
const NATURAL: Integer = Integer(0, i32::MAX as i64);
const PORT: Integer = Integer(0, u16::MAX as i64);
const BYTES: Memory = Memory { least: 0 };

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_finds_its_own_row_and_every_default_reads_back() {
        let defaults = Config::default();
        for directive in DIRECTIVES.iter() {
            for name in directive.names() {
                let found = Directive::find(name.to_uppercase().as_bytes()).unwrap();
                assert!(std::ptr::eq(found, directive), "{name} has two rows");
            }
            let mut config = defaults.clone();
            (directive.parse)(&mut config, (directive.print)(&defaults).as_bytes()).unwrap();
            config.ignored.clear();
            assert_eq!(config, defaults, "{}", directive.name);
        }
    }
}
