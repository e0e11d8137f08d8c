//! Starting snapshots, and the gate's part in keeping them at one point in time.

use std::io::{self, Write};
use std::sync::Arc;

use rondo_rdb::{Encoder, Finished, Options, Version};
use rondo_store::Slot;

use super::{Context, Place};
use crate::cluster::migration_facts;
use crate::loading::Naming;
use crate::replication::Replication;
use crate::snapshot::{Head, PIECE_BYTES, Queue, Snapshot, Walk, entry_to_save, large_value};

impl Context<'_> {
    /// Begins a snapshot at this position, unless the shards are still busy with another. The
    /// command has all shards.
    pub fn start_snapshot(&mut self) -> Option<Snapshot> {
        self.start_snapshot_with(self.config().disk.rdb)
    }

    pub fn start_snapshot_with(&mut self, options: Options) -> Option<Snapshot> {
        assert!(self.holds_all_shards());
        if self.is_taking_snapshot() {
            return None;
        }
        let head = self.snapshot_head(options);
        let key_total = self.key_count();
        let limit_bytes = self.config().disk.snapshot_buffer_limit;
        let queue = Arc::new(Queue::new(self.server.shared(), limit_bytes, key_total as u64));
        for shard in self.shards.iter_mut() {
            let walk = Walk::new(&shard.databases, Arc::clone(&queue), head.options);
            shard.walk = Some(Box::new(walk));
            queue.resume(shard.index);
        }
        Some(Snapshot { head, queue })
    }

    pub fn is_taking_snapshot(&self) -> bool {
        self.shards().any(|shard| shard.walk.is_some())
    }

    /// Writes a whole snapshot here and now, whatever other one runs. The command has all shards.
    pub fn write_snapshot<W: Write>(&self, sink: W) -> io::Result<Finished<W>> {
        assert!(self.holds_all_shards());
        let head = self.snapshot_head(self.config().disk.rdb);
        let (mut file, mut encoder) = (head.open(sink, Version::BASE)?, Encoder::new(head.options));
        for (db, table) in self.shards().flat_map(|shard| shard.databases.iter()) {
            for entry in table.iter().map(|entry| entry_to_save(db, entry, &self.meter)) {
                match large_value(entry.content) {
                    Some(_) => file.entry(entry)?,
                    None => encoder.push(entry)?,
                }
                if encoder.piece().len() >= PIECE_BYTES {
                    file.piece(&encoder.take())?;
                }
            }
        }
        file.piece(&encoder.take())?;
        file.finish()
    }

    fn snapshot_head(&self, options: Options) -> Head {
        let mut aux = vec![
            ("redis-ver", crate::commands::info::REDIS_VERSION.to_owned()),
            ("rondo-ver", env!("CARGO_PKG_VERSION").to_owned()),
            ("redis-bits", usize::BITS.to_string()),
            ("ctime", (self.now_ms / 1000).to_string()),
            ("used-mem", self.server.platform.allocated_bytes().to_string()),
        ];
        aux.extend(self.server.replication().into_iter().flat_map(Replication::snapshot_facts));
        aux.extend(migration_facts(self));
        aux.extend(Naming::of(&self.config().renamed_commands).aux());
        let libraries = self.settings().programs.libraries.iter().cloned().collect();
        Head { aux, options, libraries }
    }

    /// Takes the walk of the one shard at hand a slice further.
    pub(crate) fn walk_slice(&mut self) {
        let shard = &mut *self.shards[0];
        let Some(walk) = &mut shard.walk else { return };
        if walk.advance(&mut shard.databases, &self.meter) {
            walk.queue().end_walk();
            shard.walk = None;
        } else {
            walk.queue().resume(shard.index);
        }
    }

    /// Comes before any change to an entry, and before its removal.
    #[inline]
    pub(super) fn preserve(&mut self, place: Place, slot: Slot) {
        let shard = &mut *self.shards[place.seat];
        if let Some(walk) = &mut shard.walk {
            walk.preserve(self.db, &mut shard.databases[self.db], slot, &self.meter);
        }
    }

    /// Comes after an entry is made.
    #[inline]
    pub(super) fn exclude_from_snapshot(&mut self, place: Place, slot: Slot) {
        let shard = &mut *self.shards[place.seat];
        if let Some(walk) = &shard.walk {
            walk.exclude(self.db, &mut shard.databases[self.db], slot);
        }
    }
}
