//! What a data server says of itself in `INFO`.

use crate::instance::Role;
use crate::text::{number, word};

const DEFAULT_PRIORITY: u64 = 100;

#[derive(Debug, Default)]
pub struct InfoReport {
    pub run_id: Option<String>,
    pub role: Option<Role>,
    pub replicas: Vec<(String, u16)>,
    pub master_host: Option<String>,
    pub master_port: u16,
    pub is_link_up: bool,
    /// Negative for a replica that has never been connected.
    pub link_down_ms: i64,
    pub priority: u64,
    pub offset: u64,
    pub is_announced: bool,
}

impl InfoReport {
    /// Skips whatever it does not understand.
    pub fn parse(info: &str) -> InfoReport {
        let fields: Vec<_> = info.lines().filter_map(|line| line.split_once(':')).collect();
        let field = |name| fields.iter().find(|field| field.0 == name).map(|it| it.1.as_bytes());
        let down_s: Option<i64> = field("master_link_down_since_seconds").and_then(number);
        InfoReport {
            run_id: field("run_id").and_then(word).map(String::from),
            role: match field("role") {
                Some(b"master") => Some(Role::Master),
                Some(b"slave") => Some(Role::Replica),
                _ => None,
            },
            replicas: fields.iter().filter_map(|(name, value)| replica(name, value)).collect(),
            master_host: field("master_host").and_then(word).map(String::from),
            master_port: field("master_port").and_then(number).unwrap_or(0),
            is_link_up: field("master_link_status") == Some(b"up"),
            link_down_ms: down_s.unwrap_or(0).saturating_mul(1000),
            priority: field("slave_priority").and_then(number).unwrap_or(DEFAULT_PRIORITY),
            offset: field("slave_repl_offset").and_then(number).unwrap_or(0),
            is_announced: field("replica_announced") != Some(b"0"),
        }
    }
}

/// Reads a line such as `slave0:ip=10.0.0.2,port=6379,state=online`.
fn replica(name: &str, value: &str) -> Option<(String, u16)> {
    name.strip_prefix("slave")?.parse::<u32>().ok()?;
    let field = |prefix| value.split(',').find_map(|field| field.strip_prefix(prefix));
    Some((field("ip=")?.to_owned(), field("port=")?.parse().ok().filter(|port| *port != 0)?))
}
