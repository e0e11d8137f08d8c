//! A `SCAN` with a large `COUNT`, which runs in slices.

use std::sync::Arc;

use rondo_model::command::EffectiveFlags;
use rondo_resp::number::parse_i64;
use rondo_resp::{Arguments, Chunk, Output, Protocol, glob};
use rondo_shard::keys::{WalkCursor, Walker};
use rondo_store::CURSOR_BITS;

use super::listing::first_cursor;
use crate::common::scan::{self, Options};
use crate::prelude::*;

/// A `SCAN` of up to this many keys takes about as long as a slice, and runs in place.
pub const SHORT_COUNT_MAX: usize = 2048;

/// A request that may be long ends its batch, so that later commands wait for its reply.
pub fn inspect(request: Arguments) -> EffectiveFlags {
    let is_long = request.clone().zip(request.skip(1)).any(|(name, value)| {
        name.eq_ignore_ascii_case(b"COUNT") && parse_i64(value) > Some(SHORT_COUNT_MAX as i64)
    });
    let flags = if is_long { Flags::READONLY | Flags::SESSION } else { Flags::READONLY };
    EffectiveFlags { keeps_to_its_keys: false, flags }
}

pub struct LongScan {
    cursor: WalkCursor,
    pattern: Box<[u8]>,
    type_name: Option<Box<[u8]>>,
    left_count: usize,
    /// Each slice's keys as they are sent, so that the reply is never copied whole.
    chunks: Vec<Chunk>,
    chunk_bytes: usize,
    len: usize,
}

impl LongScan {
    pub fn new(cx: &Keys, cursor: u64, options: Options) -> Self {
        let shard = (cursor >> CURSOR_BITS) as usize;
        let within = cursor - first_cursor(shard);
        LongScan {
            cursor: WalkCursor::new(cx, Some(cx.db())).starting_at(shard, within),
            pattern: options.pattern.into(),
            type_name: options.type_name.map(Box::from),
            left_count: options.count,
            chunks: Vec::new(),
            chunk_bytes: 0,
            len: 0,
        }
    }
}

impl Walker for LongScan {
    fn next_shard(&self) -> Option<usize> {
        self.cursor.shard().filter(|_| self.left_count > 0)
    }

    fn advance(&mut self, cx: &mut Keys) {
        let mut output = Output::default();
        let mut keys = Reply::new(&mut output, Protocol::Resp2);
        let count = cx.scan_slice(&mut self.cursor, self.left_count, |_, entry| {
            if scan::has_type(entry, self.type_name.as_deref())
                && glob::matches_name(&self.pattern, entry.key())
            {
                keys.bulk(entry.key());
                self.len += 1;
            }
        });
        self.left_count = self.left_count.saturating_sub(count);
        if !output.is_empty() {
            self.chunks.push(Arc::new(output.contiguous().into_owned()));
            self.chunk_bytes += output.len();
            cx.check_reply_size(self.chunk_bytes);
        }
    }

    fn reply(self: Box<Self>, reply: &mut Reply) {
        let next =
            self.cursor.shard().map_or(0, |shard| first_cursor(shard) + self.cursor.within());
        scan::reply_head(reply, next, self.len);
        self.chunks.iter().for_each(|chunk| reply.output().push_chunk(chunk));
    }
}
