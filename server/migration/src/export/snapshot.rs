//! Copies the slots in slices, each shard one slot after the other.
//!
//! Each slot's copy is of the moment at which it began, and the slot's stream begins there. That is
//! enough, since no command spans two slots and nobody reads the copies before all are up to date.

use rondo_engine::{Context, Server, Task};
use rondo_model::slot::shard_of_slot;
use rondo_resp::Output;
use rondo_sequence::ShardSet;
use rondo_shard::snapshot::large_value;
use rondo_store::Value;

use super::encode::write_key;
use super::tap::{Item, Tap};
use crate::migrator::Lineage;
use crate::protocol::Failure;

/// A slice takes about 200 µs, in units of a byte written.
const SLICE_COST: usize = 256 * 1024;
const KEY_COST: usize = 128;
const SLOT_COST: usize = 64;

/// What is left to copy on one shard.
pub(super) struct ShardCursor {
    shard: usize,
    /// Last first.
    slots: Vec<usize>,
    tap: Tap,
    lineage: Lineage,
}

/// A value that shares its memory with the store, and is encoded off the cores.
pub(super) struct LargeKey {
    pub key: Box<[u8]>,
    pub value: Value,
    pub deadline_ms: Option<u64>,
}

#[derive(Default)]
pub(super) struct Slice {
    pub commands: Output,
    pub large_keys: Vec<LargeKey>,
    pub key_count: usize,
    pub finished_slots: Vec<usize>,
    pub unfinished_slot: Option<usize>,
    /// `None` after a shard's last slice.
    pub next: Option<ShardCursor>,
}

impl ShardCursor {
    /// One for each shard that has any of the slots.
    pub fn all(tap: &Tap, lineage: Lineage, shard_count: usize) -> Vec<ShardCursor> {
        let cursor = |shard| ShardCursor { shard, slots: Vec::new(), tap: tap.clone(), lineage };
        let mut cursors = Vec::from_iter((0..shard_count).map(cursor));
        for &slot in tap.job.slots.listed.iter().rev() {
            cursors[shard_of_slot(slot, shard_count)].slots.push(slot);
        }
        cursors.retain(|cursor| !cursor.slots.is_empty());
        cursors
    }

    pub fn submit(self, server: &Server) {
        server.submit(Task::new(ShardSet::of(self.shard), move |cx| {
            let tap = self.tap.clone();
            if tap.job.is_running() {
                match self.copy_slice(cx) {
                    Ok(slice) => cx.mark_stream(move |_| tap.send(Item::Slice(slice))),
                    Err(failure) => tap.job.fail(failure),
                }
            }
        }));
    }

    fn copy_slice(mut self, cx: &mut Context) -> Result<Slice, Failure> {
        self.lineage.check(cx)?;
        let mut slice = Slice { commands: Output::with_capacity(SLICE_COST), ..Slice::default() };
        let (mut cost, mut outcome) = (0, Ok(()));
        while cost < SLICE_COST
            && let Some(&slot) = self.slots.last()
        {
            cost += SLOT_COST;
            let is_finished =
                cx.copy_slot(self.tap.job.number, slot, |key, content, deadline_ms| {
                    let old_len = slice.commands.len();
                    if let Some(value) = large_value(content) {
                        cost += value.heap_bytes();
                        let (key, value) = (key.into(), value.clone());
                        slice.large_keys.push(LargeKey { key, value, deadline_ms });
                    } else if let Err(error) =
                        write_key(&mut slice.commands, key, content, deadline_ms)
                    {
                        outcome = Err(Failure::Command(error.to_string()));
                    }
                    slice.key_count += 1;
                    cost += KEY_COST + slice.commands.len() - old_len;
                    cost < SLICE_COST
                });
            slice.unfinished_slot = (!is_finished).then_some(slot);
            slice.finished_slots.extend(self.slots.pop_if(|_| is_finished));
        }
        slice.next = (!self.slots.is_empty()).then_some(self);
        outcome.map(|()| slice)
    }
}
