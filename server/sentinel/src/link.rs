//! A connection to another instance, and the replies that come over it.

use std::collections::VecDeque;

use rondo_resp::number::parse_i64;
use rondo_resp::{Output, Protocol, Reply};

use crate::host::SocketId;
use crate::local::LocalSentinel;

/// The longest reply that is accepted. No real `INFO` comes near it.
const MOST_REPLY_BYTES: usize = 1 << 20;
const MOST_DEPTH: usize = 4;

/// The command that a pending reply belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentCommand {
    Ping,
    Info,
    Hello,
    IsMasterDown,
    Login,
    Failover,
    Unpause,
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ReplyValue {
    /// A status or a bulk string.
    Text(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Null,
    Array(Vec<ReplyValue>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ReadError {
    Unfinished,
    Malformed,
}

pub struct Link {
    pub socket: SocketId,
    pub opened_ms: u64,
    pub heard_ms: u64,
    pub awaited: VecDeque<SentCommand>,
    input: Vec<u8>,
}

impl Link {
    pub fn new(socket: SocketId, now_ms: u64) -> Link {
        let (awaited, input) = Default::default();
        Link { socket, opened_ms: now_ms, heard_ms: now_ms, awaited, input }
    }

    pub fn send(&mut self, local: &mut LocalSentinel, sent: SentCommand, words: &[&[u8]]) {
        let mut output = Output::default();
        Reply::new(&mut output, Protocol::Resp2).bulks(words);
        local.host.send(self.socket, &mut output);
        self.awaited.push_back(sent);
    }

    /// Gives the replies that `bytes` completes, each with its command, or `None` if the link must
    /// be closed. A published message belongs to no command.
    pub fn receive(&mut self, bytes: &[u8]) -> Option<Vec<(Option<SentCommand>, ReplyValue)>> {
        self.input.extend_from_slice(bytes);
        let (mut answers, mut rest) = (Vec::new(), self.input.as_slice());
        loop {
            match read(rest, 0) {
                Ok((answer, after)) => {
                    answers.push((self.awaited.pop_front(), answer));
                    rest = after;
                }
                Err(ReadError::Unfinished) if rest.len() <= MOST_REPLY_BYTES => break,
                Err(_) => return None,
            }
        }
        self.input.drain(..self.input.len() - rest.len());
        Some(answers)
    }
}

fn read(input: &[u8], depth: usize) -> Result<(ReplyValue, &[u8]), ReadError> {
    let end = input.iter().position(|byte| *byte == b'\n').ok_or(ReadError::Unfinished)?;
    let (line, mut rest) = input.split_at(end + 1);
    let [kind, text @ .., b'\r', b'\n'] = line else { return Err(ReadError::Malformed) };
    let answer = match (kind, parse_i64(text)) {
        (b'+', _) => ReplyValue::Text(text.to_vec()),
        (b'-', _) => ReplyValue::Error(text.to_vec()),
        (b':', Some(value)) => ReplyValue::Integer(value),
        (b'$' | b'*', Some(-1)) => ReplyValue::Null,
        (b'$', Some(len @ 0..)) => {
            let text = rest.split_off(..len as usize + 2).ok_or(ReadError::Unfinished)?;
            ReplyValue::Text(text.strip_suffix(b"\r\n").ok_or(ReadError::Malformed)?.to_vec())
        }
        (b'*', Some(len @ 0..)) if depth < MOST_DEPTH => {
            let mut items = Vec::new();
            for _ in 0..len {
                let (item, after) = read(rest, depth + 1)?;
                items.push(item);
                rest = after;
            }
            ReplyValue::Array(items)
        }
        _ => return Err(ReadError::Malformed),
    };
    Ok((answer, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_may_be_cut_anywhere() {
        let reply = b"*3\r\n:1\r\n$2\r\n\r\n\r\n$-1\r\n";
        for cut in 0..reply.len() {
            let mut link = Link::new(0, 0);
            assert!(link.receive(&reply[..cut]).unwrap().is_empty());
            let items =
                vec![ReplyValue::Integer(1), ReplyValue::Text(b"\r\n".into()), ReplyValue::Null];
            assert_eq!(link.receive(&reply[cut..]).unwrap()[0].1, ReplyValue::Array(items));
        }
    }

    #[test]
    fn nonsense_and_endless_replies_end_the_link() {
        let endless = format!("$9223372036854775807\r\n{}", "x".repeat(MOST_REPLY_BYTES));
        for reply in ["HTTP/1.1 400\r\n", "\n", "$1\r\nabc", &"*1\r\n".repeat(9), &endless] {
            assert!(Link::new(0, 0).receive(reply.as_bytes()).is_none());
        }
    }
}
