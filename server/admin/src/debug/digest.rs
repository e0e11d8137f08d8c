//! `DEBUG DIGEST` and `DEBUG DIGEST-VALUE`: fingerprints of data that depend on neither its
//! encoding nor its shards. They equal Redis's, so they can check a replica or a move between the
//! two. A deadline counts only as being there, and a stream's groups do not count.

use rondo_resp::number::DoubleText;
use rondo_store::stream::StreamId;
use rondo_store::{Content, EntryRef, Kind, Text, Value};
use sha1_smol::Sha1;

use crate::prelude::*;

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    /// Takes in an item whose order does not matter.
    fn add(&mut self, bytes: &[u8]) {
        self.add_text(bytes.into());
    }

    fn add_text(&mut self, text: Text) {
        let mut hasher = Sha1::new();
        text.slices(..).for_each(|slice| hasher.update(slice));
        self.0.iter_mut().zip(hasher.digest().bytes()).for_each(|(own, new)| *own ^= new);
    }

    /// Takes in an item whose order matters.
    fn chain(&mut self, bytes: &[u8]) {
        self.chain_text(bytes.into());
    }

    fn chain_text(&mut self, text: Text) {
        self.add_text(text);
        self.0 = Sha1::from(self.0).digest().bytes();
    }

    fn of(items: &[&[u8]]) -> Digest {
        let mut digest = Digest::default();
        items.iter().for_each(|item| digest.chain(item));
        digest
    }

    fn with_value(mut self, entry: EntryRef) -> Digest {
        self.chain(&type_number(entry.content().kind()).to_be_bytes());
        match entry.content() {
            Content::Inline(bytes) => self.chain(bytes),
            Content::Value(value) => self.take_elements(value),
            Content::Compressed(_) => unreachable!("a value is expanded before it is read"),
        }
        if entry.deadline_ms().is_some() {
            self.add(b"!!expire!!");
        }
        self
    }

    fn take_elements(&mut self, value: &Value) {
        match value {
            Value::String(rope) => self.chain_text(rope.text()),
            Value::List(list) => {
                list.iter().for_each(|element| element.with_bytes(|bytes| self.chain(bytes)));
            }
            Value::Set(set) => set.iter().for_each(|member| self.add(&member)),
            Value::SortedSet(set) => {
                for (member, score) in set.iter() {
                    self.add(&Digest::of(&[member, DoubleText::new(score).as_ref()]).0);
                }
            }
            Value::Hash(hash) => {
                for field in hash.iter() {
                    let mut pair = Digest::of(&[field.name, field.value]);
                    if field.deadline_ms.is_some() {
                        pair.add(b"!!hexpire!!");
                    }
                    self.add(&pair.0);
                }
            }
            Value::Stream(stream) => {
                for entry in stream.entries().range(StreamId::MIN..=StreamId::MAX) {
                    self.chain(format!("{}.{}", entry.id.ms, entry.id.sequence).as_bytes());
                    for (name, value) in entry.fields {
                        self.chain(name);
                        self.chain(value.as_ref());
                    }
                }
            }
            Value::Bloom(bloom) => {
                self.chain(&bloom.header());
                bloom.layers().iter().for_each(|layer| self.chain_text(layer.bytes.text()));
            }
        }
    }

    fn reply(self, reply: &mut Reply) {
        reply.status(hex::encode(self.0));
    }
}

/// Redis's number for a type.
fn type_number(kind: Kind) -> u32 {
    match kind {
        Kind::String => 0,
        Kind::List => 1,
        Kind::Set => 2,
        Kind::SortedSet => 3,
        Kind::Hash => 4,
        Kind::Bloom => 5,
        Kind::Stream => 6,
    }
}

pub fn all(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut digest = Digest::default();
    for db in cx.database_numbers() {
        let keyspaces = cx.shards().filter_map(|shard| shard.databases.get(db));
        digest.chain(&(db as u32).to_be_bytes());
        for keyspace in keyspaces {
            let mut add =
                |entry: EntryRef| digest.add(&Digest::of(&[entry.key()]).with_value(entry).0);
            keyspace.iter().for_each(|entry| keyspace.with_expanded(entry, &mut add));
        }
    }
    digest.reply(reply);
    Ok(())
}

pub fn values(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.array(args.len());
    for key in args.rest() {
        let digest = cx.inspect_value(key).map(|entry| Digest::default().with_value(entry));
        digest.unwrap_or_default().reply(reply);
    }
    Ok(())
}
