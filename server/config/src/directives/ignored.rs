//! Directives of Redis and Valkey that have no meaning here. Losing one risks neither data nor
//! security. Their values are checked, kept for `CONFIG GET`, and named in the log.

use super::{BYTES, Change, Directive, Format, Integer, ValueError};
use crate::format::{FilePath, YesNo};

fn check<T: Default>(format: impl Format<T>, text: &[u8]) -> Result<String, ValueError> {
    let mut value = T::default();
    format.parse(text, &mut value)?;
    Ok(format.print(&value))
}

fn flag(text: &[u8]) -> Result<String, ValueError> {
    check(YesNo, text)
}

fn number(text: &[u8]) -> Result<String, ValueError> {
    check::<i64>(Integer(i64::MIN, i64::MAX), text)
}

fn bytes(text: &[u8]) -> Result<String, ValueError> {
    check(BYTES, text)
}

fn text(text: &[u8]) -> Result<String, ValueError> {
    check(FilePath, text)
}

/// Groups of `"reason" { "name" | "alias": check = "default", ... }`.
macro_rules! ignored {
    ($($reason:literal { $($name:literal $(| $alias:literal)*: $check:ident = $default:literal,)* })*) => {
        &[$($(Directive {
            name: $name,
            aliases: &[$($alias),*],
            change: Change::Mutable,
            help: concat!("No meaning here: ", $reason, "."),
            is_list: true,
            parse: |config, value| {
                config.ignored.insert($name, $check(value)?);
                Ok(())
            },
            print: |config| config.ignored.get($name).map_or($default, String::as_str).to_owned(),
        },)*)*]
    };
}

pub const ROWS: &[Directive] = ignored! {
    "each shard's thread does its own I/O; see `shards`" {
        "io-threads": number = "1",
        "io-threads-do-reads": flag = "no",
        "events-per-io-thread": number = "2",
        "prefetch-batch-max-size": number = "16",
        "lookahead": number = "16",
    }
    "threads of their own accept connections" {
        "max-new-connections-per-cycle": number = "10",
        "max-new-tls-connections-per-cycle": number = "1",
    }
    "background work follows deadlines, with no periodic timer" {
        "hz": number = "10",
        "dynamic-hz": flag = "yes",
        "active-expire-effort": number = "1",
    }
    "tables grow a segment at a time, under a random seed" {
        "activerehashing": flag = "yes",
        "hash-seed": text = "",
    }
    "there is no jemalloc, and memory is always compacted" {
        "jemalloc-bg-thread": flag = "yes",
        "activedefrag": flag = "no",
        "active-defrag-cycle-max": number = "25",
        "active-defrag-cycle-min": number = "1",
        "active-defrag-cycle-us": number = "500",
        "active-defrag-ignore-bytes": bytes = "104857600",
        "active-defrag-max-scan-fields": number = "1000",
        "active-defrag-threshold-lower": number = "10",
        "active-defrag-threshold-upper": number = "100",
        "key-memory-histograms": flag = "no",
    }
    "the server never forks a child to do its work" {
        "ignore-warnings": text = "",
        "aof-rewrite-cpulist" | "aof_rewrite_cpulist": text = "",
        "bgsave-cpulist" | "bgsave_cpulist": text = "",
    }
    "only the shards' threads are pinned" {
        "bio-cpulist" | "bio_cpulist": text = "",
    }
    "use the service manager's setting, such as `OOMScoreAdjust`" {
        "oom-score-adj": text = "no",
        "oom-score-adj-values": text = "0 200 800",
    }
    "lists are not compressed, and `list-max-listpack-size` alone sizes their nodes" {
        "list-compress-depth": number = "0",
        "list-max-ziplist-entries": number = "512",
        "list-max-ziplist-value": number = "64",
    }
    "there are no arrays or vector sets" {
        "array-slice-size": number = "4096",
        "array-sparse-kmax": number = "10",
        "array-sparse-kmin": number = "5",
        "vset-force-single-threaded-execution": flag = "no",
    }
    "scripts are always replicated by their effects" {
        "lua-replicate-commands": flag = "yes",
    }
    "the base of the append-only file is always a snapshot" {
        "aof-use-rdb-preamble": flag = "yes",
    }
    "every snapshot and payload is checked in full" {
        "sanitize-dump-payload": text = "no",
    }
    "a snapshot of an unknown version is always refused" {
        "rdb-version-check": text = "strict",
    }
    "strings are compared byte by byte" {
        "locale-collate": text = "",
    }
    "the server always answers as Redis does" {
        "extended-redis-compatibility": flag = "no",
    }
    "it tunes a feature that only Valkey has" {
        "dual-channel-replication-enabled": flag = "no",
    }
    "the process keeps its command line as its title" {
        "set-proc-title": flag = "yes",
        "proc-title-template": text = "{title} {listen-addr} {server-mode}",
    }
    "the log goes to `logfile` in Redis's line format, with no logo" {
        "always-show-logo": flag = "no",
        "syslog-enabled": flag = "no",
        "syslog-facility": text = "local0",
        "syslog-ident": text = "redis",
        "log-format": text = "legacy",
        "log-timestamp-format": text = "legacy",
    }
    "a crash logs its cause and place, and dumps no memory or keys" {
        "crash-log-enabled": flag = "yes",
        "crash-memcheck-enabled": flag = "yes",
        "hide-user-data-from-log": flag = "no",
        "enable-debug-assert": flag = "no",
    }
    "connections use plain TCP" {
        "mptcp": flag = "no",
        "repl-mptcp": flag = "no",
        "rdma-bind": text = "",
        "rdma-completion-vector": number = "-1",
        "rdma-rx-size": number = "1048576",
    }
    "a snapshot in transfer is kept under no name, and is loaded once it is whole" {
        "rdb-del-sync-files": flag = "no",
        "replica-full-sync-buffer-limit": bytes = "0",
    }
    "a replica stops its link at a command that fails" {
        "propagation-error-behavior": text = "ignore",
    }
    "the stream is sent without delay" {
        "repl-disable-tcp-nodelay": flag = "no",
    }
    "a replica runs its master's writes whatever its memory limit and its disk say" {
        "replica-ignore-disk-write-errors": flag = "no",
        "replica-ignore-maxmemory" | "slave-ignore-maxmemory": flag = "yes",
    }
    "a cluster behaves as these defaults say" {
        "cluster-blacklist-ttl": number = "60",
        "cluster-config-save-behavior": text = "sync",
        "cluster-manual-failover-timeout": number = "5000",
    }
    "a slot migration follows Valkey's protocol" {
        "cluster-slot-migration-handoff-max-lag-bytes": bytes = "1048576",
    }
    "commands are not sampled for use in a cluster" {
        "cluster-compatibility-sample-ratio": number = "0",
    }
};
