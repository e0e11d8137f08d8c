//! Where the server listens.

use super::Directive;
use crate::config::format::{Integer, WordList};

pub const ROWS: &[Directive] = directives! {
    "bind" => bind: WordList, Immutable,
        "Addresses to listen on. `*` is all of IPv4, `::*` all of IPv6, and one that starts with `-` may be missing.";
    "port" => port: Integer(0, u16::MAX as i64), Immutable,
        "The TCP port to listen on.";
    "tcp-backlog" => tcp_backlog: Integer(0, i32::MAX as i64), Immutable,
        "Connections that the kernel queues until they are accepted.";
};
