//! A replica's requests up to `PSYNC`, one at a time, and what the answers mean.

use std::collections::VecDeque;

use rondo_config::Config;
use rondo_resp::Output;

use super::{ResumePoint, parse_count, parse_id, request};
use crate::error::LinkError;

#[derive(Debug, PartialEq, Eq)]
pub enum PsyncReply {
    /// The stream goes on, perhaps under a new id.
    Continue(Option<String>),
    /// A snapshot comes, and then the stream from this place.
    Full { id: String, offset: u64 },
}

pub struct Handshake {
    /// Each request that is not yet answered, after its name.
    requests: VecDeque<(&'static str, Output)>,
    may_continue: bool,
}

impl Handshake {
    /// `point` is where the data is. With `takes_over`, the other side is asked to become master.
    pub fn new(config: &Config, point: Option<&ResumePoint>, takes_over: bool) -> Handshake {
        let own = &config.replication;
        let mut requests = VecDeque::new();
        let mut add = |name: &'static str, arguments: &[&[u8]]| {
            requests.push_back((name, request(&[&[name.as_bytes()], arguments].concat())));
        };
        add("PING", &[]);
        match (&own.user.0[..], &own.password.0[..]) {
            (_, []) => {}
            ([], password) => add("AUTH", &[password]),
            (user, password) => add("AUTH", &[user, password]),
        }
        let ports = [own.announced_port, if own.uses_tls { config.tls.port } else { 0 }];
        let port = ports.into_iter().find(|&port| port != 0).unwrap_or(config.port);
        add("REPLCONF", &[b"listening-port", port.to_string().as_bytes()]);
        if let Some(host) = &own.announced_host {
            add("REPLCONF", &[b"ip-address", host.as_bytes()]);
        }
        add("REPLCONF", &[b"capa", b"eof", b"capa", b"psync2"]);
        // Without it, Valkey cannot put field deadlines in a snapshot. Redis refuses it.
        add("REPLCONF", &[b"version", b"9.0.0"]);
        let (id, next_offset) =
            point.map_or(("?", "-1".into()), |at| (&at.id, (at.offset + 1).to_string()));
        let words = [id.as_bytes(), next_offset.as_bytes(), b"FAILOVER"];
        add("PSYNC", &words[..2 + usize::from(takes_over)]);
        Handshake { requests, may_continue: point.is_some() }
    }

    /// Tells the master which node of the cluster this is, so that it can hand over to it.
    pub fn tell_node_id(&mut self, id: &str) {
        let words = request(&["REPLCONF", "SET-CLUSTER-NODE-ID", id]);
        self.requests.insert(self.requests.len() - 1, ("REPLCONF", words));
    }

    /// What to send now, until there is a verdict.
    pub fn request(&self) -> &Output {
        &self.requests[0].1
    }

    /// Takes the line that answers the last request.
    pub fn answer(&mut self, line: &[u8]) -> Result<Option<PsyncReply>, LinkError> {
        let name = self.requests[0].0;
        let refused = || LinkError::refused(name, line);
        let is_accepted = match name {
            "PSYNC" => return self.psync_reply(line).map(Some).ok_or_else(refused),
            "PING" => [&b"+"[..], b"-NOAUTH", b"-NOPERM"].iter().any(|ok| line.starts_with(ok)),
            // A master may lack an option, and serves a replica without it.
            "REPLCONF" => !line.starts_with(b"-NOAUTH"),
            _ => line.starts_with(b"+"),
        };
        self.requests.pop_front();
        if is_accepted { Ok(None) } else { Err(refused()) }
    }

    fn psync_reply(&self, line: &[u8]) -> Option<PsyncReply> {
        match Vec::from_iter(line.split(|&byte| byte == b' '))[..] {
            [b"+CONTINUE"] if self.may_continue => Some(PsyncReply::Continue(None)),
            [b"+CONTINUE", id] if self.may_continue => {
                Some(PsyncReply::Continue(Some(parse_id(id)?)))
            }
            [b"+FULLRESYNC", id, offset] => {
                Some(PsyncReply::Full { id: parse_id(id)?, offset: parse_count(offset)? })
            }
            _ => None,
        }
    }
}
