//! Writes a key as the plain commands that make it, which Valkey runs as well as Rondo.

use std::io;

use rondo_rdb::Options;
use rondo_resp::number::DoubleText;
use rondo_resp::{Output, Protocol, Reply, Requests};
use rondo_store::{Content, Hash, Value};

/// A large collection goes in commands of about this size, so that none holds up the target.
const COMMAND_BYTES: usize = 16 * 1024;
const COMMAND_WORDS: usize = 512;

pub(super) fn payload_options() -> Options {
    // Redis and Valkey have different forms of fields' deadlines, and of the newest streams.
    let (has_field_deadlines, has_newest_streams) = (false, false);
    Options { compresses: false, has_field_deadlines, has_newest_streams, ..Options::default() }
}

/// Writes the whole key at once.
pub(super) fn write_key(
    output: &mut Output,
    key: &[u8],
    content: Content,
    deadline_ms: Option<u64>,
) -> io::Result<()> {
    let mut command = Reply::new(output, Protocol::Resp2);
    if let Some(text) = content.text() {
        command.array(if deadline_ms.is_some() { 5 } else { 3 });
        command.bulk("SET");
        command.bulk(key);
        text.reply(&mut command);
        if let Some(deadline_ms) = deadline_ms {
            command.bulk("PXAT");
            command.bulk(itoa::Buffer::new().format(deadline_ms));
        }
        return Ok(());
    }
    let (payload, mut digits) = (rondo_rdb::dump(content, payload_options())?, itoa::Buffer::new());
    let deadline = digits.format(deadline_ms.unwrap_or(0)).as_bytes();
    command.bulks([b"RESTORE", key, deadline, &payload, b"REPLACE", b"ABSTTL"]);
    match content {
        Content::Value(Value::Hash(hash)) => write_field_deadlines(output, key, hash, |_| Ok(())),
        _ => Ok(()),
    }
}

/// Writes a large value in pieces, and lets `drain` send each.
pub(super) fn write_large_key(
    output: &mut Output,
    key: &[u8],
    content: Content,
    deadline_ms: Option<u64>,
    mut drain: impl FnMut(&mut Output) -> io::Result<()>,
) -> io::Result<()> {
    let mut pieces = Pieces { output, key, words: Requests::default(), drain: &mut drain };
    match content {
        Content::Value(Value::List(list)) => pieces
            .write("RPUSH", list.iter(), |words, it| it.with_bytes(|bytes| words.push(bytes)))?,
        Content::Value(Value::Set(set)) => {
            pieces.write("SADD", set.iter(), |words, member| words.push(&member))?
        }
        Content::Value(Value::SortedSet(set)) => {
            pieces.write("ZADD", set.iter(), |words, (member, score)| {
                words.extend([DoubleText::new(score).as_ref(), member])
            })?
        }
        Content::Value(Value::Hash(hash)) => {
            pieces.write("HSET", hash.iter(), |words, it| words.extend([it.name, it.value]))?;
            write_field_deadlines(output, key, hash, drain)?;
        }
        _ => return write_key(output, key, content, deadline_ms),
    }
    if let Some(deadline_ms) = deadline_ms {
        let deadline = deadline_ms.to_string();
        Reply::new(output, Protocol::Resp2).bulks([b"PEXPIREAT", key, deadline.as_bytes()]);
    }
    Ok(())
}

fn write_field_deadlines(
    output: &mut Output,
    key: &[u8],
    hash: &Hash,
    mut drain: impl FnMut(&mut Output) -> io::Result<()>,
) -> io::Result<()> {
    for field in hash.iter() {
        let Some(deadline) = field.deadline_ms.map(|ms| ms.to_string()) else { continue };
        let words = [b"HPEXPIREAT", key, deadline.as_bytes(), b"FIELDS", b"1", field.name];
        Reply::new(output, Protocol::Resp2).bulks(words);
        drain(output)?;
    }
    Ok(())
}

struct Pieces<'a> {
    output: &'a mut Output,
    key: &'a [u8],
    words: Requests,
    drain: &'a mut dyn FnMut(&mut Output) -> io::Result<()>,
}

impl Pieces<'_> {
    fn write<T>(
        &mut self,
        name: &str,
        elements: impl Iterator<Item = T>,
        add: impl Fn(&mut Requests, T),
    ) -> io::Result<()> {
        let (mut elements, words) = (elements.peekable(), &mut self.words);
        while elements.peek().is_some() {
            words.clear();
            words.extend([name.as_bytes(), self.key]);
            for element in elements.by_ref() {
                add(words, element);
                if words.len() >= COMMAND_WORDS || words.byte_len() >= COMMAND_BYTES {
                    break;
                }
            }
            Reply::new(self.output, Protocol::Resp2).bulks(words.all());
            (self.drain)(self.output)?;
        }
        Ok(())
    }
}
