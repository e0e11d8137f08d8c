//! `MEMORY PREFIXES`: a walk that finds the prefixes with the most bytes.

use rondo_model::error::CacheError;
use rondo_prefix::Census;
use rondo_shard::keys::{Keys, WalkCursor, Walker};

use crate::prelude::*;

const COUNT_MAX: i64 = 1000;
const DEPTH_MAX: i64 = 64;

struct Search {
    cursor: WalkCursor,
    census: Census,
    count: usize,
}

pub fn prefixes(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (mut depth, mut count, mut separator) = (1, 10, &b":"[..]);
    while !args.is_empty() {
        if args.flag("DEPTH") {
            depth = args.integer_between(1, DEPTH_MAX)? as usize;
        } else if args.flag("COUNT") {
            count = args.integer_between(1, COUNT_MAX)? as usize;
        } else if args.flag("SEPARATOR") {
            separator = args.value()?;
        } else {
            return Err(Error::Syntax);
        }
    }
    if separator.is_empty() {
        return Err(CacheError::EmptySeparator.into());
    }
    let cursor = WalkCursor::new(cx, None);
    cx.walk(Search { cursor, census: Census::new(separator, depth), count }, reply);
    Ok(())
}

impl Walker for Search {
    fn next_shard(&self) -> Option<usize> {
        self.cursor.shard()
    }

    fn advance(&mut self, cx: &mut Keys) {
        let user = cx.restricted_user();
        cx.scan_slice(&mut self.cursor, usize::MAX, |_, entry| {
            if user.is_none_or(|user| user.may_read(entry.key())) {
                self.census.add(entry.key(), entry.weight());
            }
        });
        if self.cursor.shard().is_none() && self.census.end_pass() {
            self.cursor = WalkCursor::new(cx, None);
        }
    }

    fn reply(self: Box<Self>, reply: &mut Reply) {
        let found = self.census.largest(self.count);
        reply.array(found.len());
        for (name, holding) in found {
            reply.array(4);
            reply.bulk(name);
            reply.integer(holding.key_count);
            reply.integer(holding.bytes);
            reply.integer(holding.key_count - holding.deadline_count);
        }
    }
}
