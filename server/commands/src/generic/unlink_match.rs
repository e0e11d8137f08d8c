//! `UNLINK.MATCH`: a walk that removes the keys that match a pattern.

use rondo_model::Command;
use rondo_resp::Requests;
use rondo_resp::glob;
use rondo_shard::keys::{FreeReason, WalkCursor, Walker};

use crate::prelude::*;

/// About as much work as a slice of the walk.
const REMOVALS_PER_SLICE: usize = 512;

struct Removal {
    command: &'static Command,
    pattern: Box<[u8]>,
    cursor: WalkCursor,
    /// The shard whose leases are voided, and that has the keys in `found`.
    shard: Option<usize>,
    /// The keys that the last scan has found, of which those from `next` on are left.
    found: Requests,
    next: usize,
    removed_count: usize,
}

pub fn unlink_match(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let removal = Removal {
        command: args.command(),
        pattern: args.bytes().into(),
        cursor: WalkCursor::new(cx, Some(cx.db())),
        shard: None,
        found: Requests::default(),
        next: 0,
        removed_count: 0,
    };
    cx.walk(removal, reply);
    Ok(())
}

impl Removal {
    fn scan(&mut self, cx: &mut Keys) {
        let request = Requests::from_iter([self.command.name.as_bytes(), &self.pattern]);
        let is_wanted = |cx: &Keys, key: &[u8]| {
            glob::matches_name(&self.pattern, key)
                && cx
                    .restricted_user()
                    .is_none_or(|it| it.may_write(self.command, &request.all(), key))
        };
        // A key that is filled before this is met by the walk, and none can be filled after it.
        if let Some(shard) = self.cursor.shard().filter(|&it| self.shard.replace(it) != Some(it)) {
            cx.void_leases_if(shard, is_wanted);
        }
        self.found.clear();
        self.next = 0;
        cx.scan_slice(&mut self.cursor, usize::MAX, |_, entry| {
            if is_wanted(cx, entry.key()) {
                self.found.push(entry.key());
            }
        });
    }
}

impl Walker for Removal {
    fn next_shard(&self) -> Option<usize> {
        if self.next < self.found.len() { self.shard } else { self.cursor.shard() }
    }

    fn advance(&mut self, cx: &mut Keys) {
        if self.next == self.found.len() {
            self.scan(cx);
        }
        let end = self.found.len().min(self.next + REMOVALS_PER_SLICE);
        for key in self.found.slice(std::mem::replace(&mut self.next, end)..end) {
            if cx.remove(key, FreeReason::Unlink) {
                cx.effect(|effect| _ = effect.arg("UNLINK").arg(key));
                self.removed_count += 1;
            }
            cx.end_record_of_slice();
        }
    }

    fn reply(self: Box<Self>, reply: &mut Reply) {
        reply.integer(self.removed_count);
    }
}
