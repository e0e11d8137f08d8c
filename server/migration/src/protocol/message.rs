//! The messages on an established link.

use rondo_resp::number::parse_i64;
use rondo_resp::{Arguments, Output, Protocol, Reply};

const CAPABILITY: &str = "rondo";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Ack,
    /// Both sides are Rondo once each has sent this. Valkey ignores it.
    Capa {
        is_rondo: bool,
    },
    SnapshotEnd,
    RequestPause,
    Paused,
    RequestFailover,
    /// Only Rondo sends Rondo the source's current epoch.
    FailoverGranted {
        epoch: Option<u64>,
    },
    /// Only Rondo tells Rondo that the target will never take the slots, and why.
    Abort(String),
}

impl Message {
    /// `words` follow `CLUSTER SYNCSLOTS`.
    pub fn parse(mut words: Arguments) -> Option<Message> {
        Some(match &words.next()?.to_ascii_uppercase()[..] {
            b"ACK" => Message::Ack,
            b"CAPA" => Message::Capa { is_rondo: words.any(|word| word == CAPABILITY.as_bytes()) },
            b"SNAPSHOT-EOF" => Message::SnapshotEnd,
            b"REQUEST-PAUSE" => Message::RequestPause,
            b"PAUSED" => Message::Paused,
            b"REQUEST-FAILOVER" => Message::RequestFailover,
            b"FAILOVER-GRANTED" => {
                let epoch = words.next().and_then(parse_i64).and_then(|it| it.try_into().ok());
                Message::FailoverGranted { epoch }
            }
            b"ABORT" => Message::Abort(String::from_utf8_lossy(words.next()?).into()),
            _ => return None,
        })
    }

    pub fn write(&self, output: &mut Output) {
        let (word, argument) = match self {
            Message::Ack => ("ACK", None),
            Message::Capa { is_rondo } => ("CAPA", is_rondo.then(|| CAPABILITY.to_owned())),
            Message::SnapshotEnd => ("SNAPSHOT-EOF", None),
            Message::RequestPause => ("REQUEST-PAUSE", None),
            Message::Paused => ("PAUSED", None),
            Message::RequestFailover => ("REQUEST-FAILOVER", None),
            Message::FailoverGranted { epoch } => {
                ("FAILOVER-GRANTED", epoch.map(|epoch| epoch.to_string()))
            }
            Message::Abort(reason) => ("ABORT", Some(reason.clone())),
        };
        let words = ["CLUSTER", "SYNCSLOTS", word].into_iter().chain(argument.as_deref());
        Reply::new(output, Protocol::Resp2).bulks(Vec::from_iter(words));
    }
}
