//! `MEMORY BIGKEYS`: a walk that keeps the largest keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rondo_shard::keys::{Keys, WalkCursor, Walker};
use rondo_store::Length;

use crate::prelude::*;

const COUNT_MAX: i64 = 10_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BigKey {
    bytes: Reverse<usize>,
    key: Box<[u8]>,
    kind: &'static str,
    len: usize,
    db: usize,
}

struct Search {
    cursor: WalkCursor,
    covers_all_dbs: bool,
    count: usize,
    least_bytes: usize,
    /// The largest keys so far, with the smallest of them on top, where it is replaced.
    found: BinaryHeap<BigKey>,
}

pub fn big_keys(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (mut count, mut least_bytes, mut covers_all_dbs) = (10, 0, false);
    while !args.is_empty() {
        if args.flag("COUNT") {
            count = args.integer_between(1, COUNT_MAX)? as usize;
        } else if args.flag("MIN-BYTES") {
            least_bytes = args.count()?;
        } else if args.flag("ALLDBS") {
            covers_all_dbs = true;
        } else {
            return Err(Error::Syntax);
        }
    }
    let cursor = WalkCursor::new(cx, (!covers_all_dbs).then(|| cx.db()));
    cx.walk(Search { cursor, covers_all_dbs, count, least_bytes, found: BinaryHeap::new() }, reply);
    Ok(())
}

impl Walker for Search {
    fn next_shard(&self) -> Option<usize> {
        self.cursor.shard()
    }

    fn advance(&mut self, cx: &mut Keys) {
        let user = cx.restricted_user();
        cx.scan_slice(&mut self.cursor, usize::MAX, |db, entry| {
            let bytes = entry.memory_bytes();
            if bytes < self.least_bytes || user.is_some_and(|user| !user.may_read(entry.key())) {
                return;
            }
            let (key, content) = (entry.key().into(), entry.content());
            let (kind, len) = (content.kind().name(), content.length());
            self.found.push(BigKey { bytes: Reverse(bytes), key, kind, len, db });
            if self.found.len() > self.count
                && let Some(smallest) = self.found.pop()
            {
                self.least_bytes = smallest.bytes.0 + 1;
            }
        });
    }

    fn reply(self: Box<Self>, reply: &mut Reply) {
        reply.array(self.found.len());
        for BigKey { bytes, key, kind, len, db } in self.found.into_sorted_vec() {
            reply.array(4 + usize::from(self.covers_all_dbs));
            reply.bulk(key);
            reply.bulk(kind);
            reply.integer(len);
            reply.integer(bytes.0);
            if self.covers_all_dbs {
                reply.integer(db);
            }
        }
    }
}
