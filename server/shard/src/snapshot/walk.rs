//! One shard's walk over the tables that it had when a snapshot began.
//!
//! A table is walked in hash order, so a key behind the cursor is already saved. A key ahead of the
//! cursor is skipped if it is marked, which means that it was saved before a change or was created
//! later. The walk clears each mark that it passes, so none is left for the next snapshot.

use rondo_rdb::{Encoder, Entry, Options};

use super::queue::LargeKey;
use super::{PIECE_BYTES, Queue, SnapshotChunk, entry_to_save, large_value};
use crate::eviction::AccessTracker;
use crate::prelude::*;

/// About 50 µs, in units of a bucket, a key or 64 bytes. A core runs one slice in a turn, so this
/// sets the share that a snapshot takes from its clients.
const SLICE_COST: usize = 640;
const BYTES_PER_COST: usize = 64;

/// A table that is yet to be walked to its end.
#[derive(Clone, Copy)]
struct TableCursor {
    /// The table's database number when the snapshot began. `SWAPDB` may have changed it since.
    db: usize,
    cursor: u64,
}

pub struct Walk {
    /// The unfinished tables, by their current database number.
    live: BTreeMap<usize, TableCursor>,
    /// Tables that were flushed.
    retired: Vec<(TableCursor, Keyspace)>,
    writer: ChunkWriter,
}

impl Walk {
    pub fn new(databases: &Databases, queue: Arc<Queue>, options: Options) -> Self {
        let writer = ChunkWriter { encoder: Encoder::new(options), key_count: 0, queue };
        Walk {
            live: databases.iter().map(|(db, _)| (db, TableCursor { db, cursor: 0 })).collect(),
            retired: Vec::new(),
            writer,
        }
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.writer.queue
    }

    /// Saves an entry that is about to change, unless the snapshot is done with it.
    #[inline(never)]
    pub(crate) fn preserve(
        &mut self,
        db: usize,
        table: &mut Keyspace,
        slot: Slot,
        access_tracker: &AccessTracker,
    ) {
        if let Some(table_cursor) = self.route_to(db, slot)
            && !table.entry(slot).is_marked()
        {
            table.with_expanded(table.entry(slot), |entry| {
                self.writer.save(entry_to_save(table_cursor.db, entry, access_tracker))
            });
            table.mark(slot);
        }
    }

    /// Keeps a new entry out of the snapshot.
    #[inline(never)]
    pub(crate) fn exclude(&self, db: usize, table: &mut Keyspace, slot: Slot) {
        if self.route_to(db, slot).is_some() {
            table.mark(slot);
        }
    }

    /// Takes a flushed table, or gives it back if the snapshot does not need it.
    pub(crate) fn retire(&mut self, db: usize, table: Keyspace) -> Option<Keyspace> {
        let Some(table_cursor) = self.live.remove(&db) else { return Some(table) };
        self.writer.queue.count_retired(table.heap_bytes() as isize);
        self.retired.push((table_cursor, table));
        None
    }

    pub(crate) fn swap(&mut self, first: usize, second: usize) {
        let routes = [(first, self.live.remove(&second)), (second, self.live.remove(&first))];
        self.live
            .extend(routes.into_iter().filter_map(|(db, table_cursor)| Some((db, table_cursor?))));
    }

    /// Walks one slice, and returns whether that was the last.
    pub(crate) fn advance(
        &mut self,
        databases: &mut Databases,
        access_tracker: &AccessTracker,
    ) -> bool {
        let Walk { live, retired, writer } = self;
        let mut cost = 0;
        while let Some((table_cursor, table)) = retired.last_mut() {
            if !writer.queue.is_cancelled()
                && !writer.sweep(table_cursor, table, access_tracker, &mut cost)
            {
                return false;
            }
            if let Some((_, table)) = retired.pop() {
                writer.queue.count_retired(-(table.heap_bytes() as isize));
                let (drop_cost, len) = (table.drop_cost(), table.len());
                writer.queue.shared.lazyfree().dispose(table, drop_cost, len, true);
            }
        }
        while let Some(mut pending) = live.first_entry() {
            let table = &mut databases[*pending.key()];
            if !writer.sweep(pending.get_mut(), table, access_tracker, &mut cost) {
                return false;
            }
            pending.remove();
        }
        writer.hand_over();
        true
    }

    /// The route through a database, if it has yet to reach `slot`.
    #[inline]
    fn route_to(&self, db: usize, slot: Slot) -> Option<TableCursor> {
        self.live
            .get(&db)
            .copied()
            .filter(|table_cursor| slot.hash().cursor() >= table_cursor.cursor)
    }
}

/// Gathers saved keys into chunks.
struct ChunkWriter {
    encoder: Encoder,
    key_count: usize,
    queue: Arc<Queue>,
}

impl ChunkWriter {
    /// Goes on until the slice is spent, and returns whether the table has ended.
    fn sweep(
        &mut self,
        table_cursor: &mut TableCursor,
        table: &mut Keyspace,
        access_tracker: &AccessTracker,
        cost: &mut usize,
    ) -> bool {
        while *cost < SLICE_COST {
            *cost += 1;
            table_cursor.cursor = table.sweep(table_cursor.cursor, |entry| {
                *cost += self.save(entry_to_save(table_cursor.db, entry, access_tracker))
            });
            if table_cursor.cursor == 0 {
                return true;
            }
        }
        false
    }

    /// Saves one key, and returns how much of the slice that used.
    #[inline]
    fn save(&mut self, entry: Entry) -> usize {
        if self.queue.is_cancelled() {
            return 1;
        }
        if let Some(value) = large_value(entry.content) {
            let Entry { db, key, deadline_ms, usage, .. } = entry;
            let large = LargeKey { db, key: key.into(), value: value.clone(), deadline_ms, usage };
            self.queue.push(SnapshotChunk::LargeKey(large));
            return SLICE_COST / 16 + value.drop_cost();
        }
        let old_len = self.encoder.piece().len();
        if let Err(error) = self.encoder.push(entry) {
            self.queue.fail(error);
        }
        self.key_count += 1;
        let len = self.encoder.piece().len();
        if len >= PIECE_BYTES.min(self.queue.limit_bytes / 16) {
            self.hand_over();
        }
        // Compression takes its time for the bytes that go in, however few come out.
        let text_bytes = entry.content.text().map_or(0, |text| text.len());
        1 + (len - old_len).max(text_bytes) / BYTES_PER_COST
    }

    fn hand_over(&mut self) {
        if self.key_count > 0 {
            let key_count = std::mem::take(&mut self.key_count);
            self.queue.push(SnapshotChunk::EncodedKeys { piece: self.encoder.take(), key_count });
        }
    }
}
