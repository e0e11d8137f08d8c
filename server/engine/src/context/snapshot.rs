//! Starting snapshots.

use std::io::{self, Write};

use rondo_rdb::{Encoder, Finished, Options, Version};
use rondo_shard::snapshot::{PIECE_BYTES, Queue, Walk, entry_to_save, large_value};

use super::import::migration_aux;
use crate::incoming_names::IncomingNames;
use crate::prelude::*;
use crate::scripts::HasPrograms;
use crate::services::replication::Replication;
use crate::snapshot::{Snapshot, SnapshotHeader};
use crate::{AllShards, Task};

impl AllShards<'_, '_> {
    /// Begins a snapshot at this position, unless the shards are still busy with another.
    pub fn start_snapshot(&mut self) -> Option<Snapshot> {
        self.start_snapshot_with(self.config().disk.rdb)
    }

    pub fn start_snapshot_with(&mut self, options: Options) -> Option<Snapshot> {
        if self.is_taking_snapshot() {
            return None;
        }
        let head = self.snapshot_head(options);
        let key_total = self.key_count();
        let limit_bytes = self.config().disk.snapshot_buffer_limit;
        let server = self.server.to_arc();
        let walk_later = Box::new(move |shard| {
            server.submit(Task::new(ShardSet::of(shard), |cx| cx.walk_slice()))
        });
        let shared = Arc::clone(&self.server.shared);
        let queue = Arc::new(Queue::new(shared, walk_later, limit_bytes, key_total as u64));
        for shard in self.shards.iter_mut() {
            let walk = Walk::new(&shard.databases, Arc::clone(&queue), head.options);
            shard.walk = Some(Box::new(walk));
            queue.resume(shard.index);
        }
        Some(Snapshot { head, queue, server: self.server.to_arc() })
    }

    /// Writes a whole snapshot here and now, whatever other one runs.
    pub fn write_snapshot<W: Write>(&self, sink: W) -> io::Result<Finished<W>> {
        let head = self.snapshot_head(self.config().disk.rdb);
        let (mut file, mut encoder) = (head.open(sink, Version::BASE)?, Encoder::new(head.options));
        for (db, table) in self.shards().flat_map(|shard| shard.databases.iter()) {
            for entry in table.iter() {
                table.with_expanded(entry, |entry| {
                    let entry = entry_to_save(db, entry, &self.access_tracker);
                    match large_value(entry.content) {
                        Some(_) => file.entry(entry),
                        None => encoder.push(entry),
                    }
                })?;
                if encoder.piece().len() >= PIECE_BYTES {
                    file.piece(&encoder.take())?;
                }
            }
        }
        file.piece(&encoder.take())?;
        file.finish()
    }

    fn snapshot_head(&self, options: Options) -> SnapshotHeader {
        let mut aux = vec![
            ("redis-ver", rondo_model::REDIS_VERSION.to_owned()),
            ("rondo-ver", env!("CARGO_PKG_VERSION").to_owned()),
            ("redis-bits", usize::BITS.to_string()),
            ("ctime", (self.now_ms / 1000).to_string()),
            ("used-mem", self.server.platform.allocated_bytes().to_string()),
        ];
        aux.extend(self.server.replication().into_iter().flat_map(Replication::snapshot_aux));
        aux.extend(migration_aux(self));
        aux.extend(IncomingNames::of(&self.config().renamed_commands).aux());
        let libraries = self.settings().programs().libraries.iter().cloned().collect();
        SnapshotHeader { aux, options, libraries }
    }
}
