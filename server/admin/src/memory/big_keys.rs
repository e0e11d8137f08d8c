//! `MEMORY BIGKEYS`: a scan of one shard after another, in slices between other commands.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rondo_config::acl::User;
use rondo_engine::{Deferral, Task};
use rondo_sequence::ShardSet;
use rondo_store::{Content, EntryRef, Value};

use crate::prelude::*;

const COUNT_MAX: i64 = 10_000;
/// About 0.2 ms of work.
const SLICE_BUCKETS: usize = 256;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BigKey {
    bytes: Reverse<usize>,
    key: Box<[u8]>,
    kind: &'static str,
    len: u64,
}

struct Search {
    /// The caller's user, unless it may do everything.
    user: Option<User>,
    db: usize,
    count: usize,
    least_bytes: usize,
    shard: usize,
    cursor: u64,
    /// The largest keys so far, with the smallest of them on top, where it is replaced.
    found: BinaryHeap<BigKey>,
}

pub fn big_keys(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (user, found) = (cx.restricted_user().cloned(), BinaryHeap::new());
    let mut search =
        Search { user, db: cx.db(), count: 10, least_bytes: 0, shard: 0, cursor: 0, found };
    while !args.is_empty() {
        if args.flag("COUNT") {
            search.count = args.integer_between(1, COUNT_MAX)? as usize;
        } else if args.flag("MIN-BYTES") {
            search.least_bytes = args.count()?;
        } else {
            return Err(Error::Syntax);
        }
    }
    if cx.is_nested() {
        while search.shard < cx.server.shard_count() {
            search.scan_slice(cx);
        }
        search.reply(reply);
    } else {
        let deferral = cx.defer();
        search.continue_later(deferral, cx);
    }
    Ok(())
}

impl Search {
    fn continue_later(mut self, deferral: Deferral, cx: &Context) {
        let task = if self.shard == cx.server.shard_count() {
            Task::new(deferral.shards(), move |cx| cx.resume(&deferral, |reply| self.reply(reply)))
        } else {
            Task::new(ShardSet::of(self.shard), move |cx| {
                if deferral.is_awaited() {
                    self.scan_slice(cx);
                    self.continue_later(deferral, cx);
                }
            })
        };
        cx.server.submit(task);
    }

    fn scan_slice(&mut self, cx: &Context) {
        let shard = cx.shards().find(|shard| shard.index == self.shard);
        let keyspace = shard.and_then(|shard| shard.databases.get(self.db));
        for _ in 0..SLICE_BUCKETS {
            self.cursor = keyspace.map_or(0, |keyspace| {
                keyspace.scan(self.cursor, |entry| {
                    if cx.is_live(entry) {
                        self.consider(entry);
                    }
                })
            });
            if self.cursor == 0 {
                self.shard += 1;
                return;
            }
        }
    }

    fn consider(&mut self, entry: EntryRef) {
        let bytes = entry.memory_bytes();
        if bytes < self.least_bytes
            || self.user.as_ref().is_some_and(|it| !it.may_read(entry.key()))
        {
            return;
        }
        let (key, content) = (entry.key().into(), entry.content());
        let (kind, len) = (content.kind().name(), length(content));
        self.found.push(BigKey { bytes: Reverse(bytes), key, kind, len });
        if self.found.len() > self.count
            && let Some(smallest) = self.found.pop()
        {
            self.least_bytes = smallest.bytes.0 + 1;
        }
    }

    fn reply(self, reply: &mut Reply) {
        reply.array(self.found.len());
        for BigKey { bytes, key, kind, len } in self.found.into_sorted_vec() {
            reply.array(4);
            reply.bulk(key);
            reply.bulk(kind);
            reply.integer(len);
            reply.integer(bytes.0);
        }
    }
}

/// The bytes of a string, or the elements of anything else.
fn length(content: Content) -> u64 {
    match content {
        Content::Inline(bytes) => bytes.len() as u64,
        Content::Value(Value::String(rope)) => rope.len() as u64,
        Content::Value(Value::List(list)) => list.len() as u64,
        Content::Value(Value::Set(set)) => set.len() as u64,
        Content::Value(Value::Hash(hash)) => hash.len() as u64,
        Content::Value(Value::SortedSet(set)) => set.len() as u64,
        Content::Value(Value::Stream(stream)) => stream.entries().len() as u64,
        Content::Value(Value::Bloom(bloom)) => bloom.item_count(),
    }
}
