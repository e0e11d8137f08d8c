//! Directives for what the server lacks, where ignoring them would risk data or security. Each
//! takes only the value that asks for nothing.

use super::{Change, Directive, ValueError};

fn require(value: &[u8], only: &'static str, reason: &'static str) -> Result<(), ValueError> {
    let is_harmless = value.eq_ignore_ascii_case(only.as_bytes());
    is_harmless.then_some(()).ok_or(ValueError::Unsupported { reason, only })
}

/// Groups of `"reason" { "name" | "alias" = "the only value", ... }`.
macro_rules! refused {
    ($($reason:literal { $($name:literal $(| $alias:literal)* = $only:literal,)* })*) => {
        &[$($(Directive {
            name: $name,
            aliases: &[$($alias),*],
            change: Change::Mutable,
            help: concat!("Refused unless it is \"", $only, "\": ", $reason, "."),
            is_list: true,
            parse: |_, value| require(value, $only, $reason),
            print: |_| $only.to_owned(),
        },)*)*]
    };
}

pub const LOADMODULE: Directive = Directive {
    name: "loadmodule",
    aliases: &[],
    change: Change::Mutable,
    help: "Refused unless it names a Bloom filter module, without arguments: those filters are built in.",
    is_list: true,
    parse: |config, value| {
        let path = String::from_utf8_lossy(value);
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        if name.contains("bloom") && name.ends_with(".so") && !name.contains(' ') {
            config.ignored.insert("loadmodule", path.into());
        } else if !value.is_empty() {
            return Err(ValueError::Module);
        }
        Ok(())
    },
    print: |_| String::new(),
};

pub const ROWS: &[Directive] = refused! {
    "a certificate does not log its client in" {
        "tls-auth-clients-user" = "off",
    }
    "the kernel alone chooses how packets leave" {
        "bind-source-addr" = "",
        "socket-mark-id" = "0",
    }
    "the socket takes the group of the process or of its set-group-ID directory" {
        "unixsocketgroup" = "",
    }
    "there is no RDMA" {
        "rdma-port" = "0",
    }
    "expiry and eviction cannot be suspended for an import" {
        "import-mode" = "no",
    }
    "a node announces the same address to clients and to other nodes" {
        "cluster-announce-client-ipv4" = "",
        "cluster-announce-client-ipv6" = "",
        "cluster-announce-client-port" = "0",
        "cluster-announce-client-tls-port" = "0",
    }
    "a cluster has one database" {
        "cluster-databases" = "1",
    }
};
