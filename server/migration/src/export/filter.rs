//! Picks out of the server's stream the writes that the target needs.

use std::collections::BTreeMap;

use rondo_cluster::SlotSet;
use rondo_engine::IncomingNames;
use rondo_loading::StreamReader;
use rondo_model::command::{Renames, Table};
use rondo_resp::slot::slot_of;
use rondo_resp::{Output, Protocol, Reply};

use crate::protocol::Failure;

/// A write to a slot whose copy has not begun is dropped, since the copy will show it.
pub(super) struct WriteFilter {
    reader: StreamReader,
    copied: SlotSet,
    /// The writes to each slot whose copy has begun and not ended.
    held: BTreeMap<usize, Output>,
}

impl WriteFilter {
    pub fn new() -> WriteFilter {
        let originals = IncomingNames::of(&Renames::default());
        let reader = StreamReader::new(0, 0, 1).with_incoming_names(originals);
        WriteFilter { reader, copied: SlotSet::EMPTY, held: BTreeMap::new() }
    }

    /// Transactions lose their `MULTI` and `EXEC`, since nobody reads the target's copy yet.
    pub fn pass(
        &mut self,
        writes: &Output,
        commands: &Table,
        output: &mut Output,
    ) -> Result<(), Failure> {
        writes.slices().for_each(|slice| self.reader.feed(slice));
        self.reader.parse(commands).map_err(|error| Failure::Command(error.to_string()))?;
        for (command, request) in self.reader.take().calls() {
            if matches!(command.name, "flushall" | "flushdb") {
                return Err(Failure::Flushed);
            } else if command.name == "pfcount" {
                // It only caches a count, and a user that may just write cannot run it.
                continue;
            }
            let mut slot = None;
            command.for_each_key(request.clone(), |key, _| {
                _ = slot.get_or_insert_with(|| slot_of(key))
            });
            let destination = match slot {
                Some(slot) if self.copied.contains(slot) => Some(&mut *output),
                slot => slot.and_then(|slot| self.held.get_mut(&slot)),
            };
            if let Some(destination) = destination {
                Reply::new(destination, Protocol::Resp2).bulks(request);
            }
        }
        Ok(())
    }

    pub fn begin_slot(&mut self, slot: usize) {
        self.held.entry(slot).or_default();
    }

    pub fn finish_slot(&mut self, slot: usize, output: &mut Output) {
        self.copied.set(slot, true);
        self.held.remove(&slot).inspect(|held| output.push_all(held));
    }

    pub fn held_bytes(&self) -> usize {
        self.held.values().map(Output::len).sum()
    }
}
