//! Hands a snapshot's keys to their shards, which decode them.

use std::io::Read;

use rondo_rdb::{Batch, Checksum, MetadataRecord, Splitter};

use crate::apply;
use crate::prelude::*;
use crate::{LoadError, TaskRunner, Window, WindowPermit};
use rondo_engine::context::task_for_aux;
use rondo_engine::snapshot::sleep_unless;
use rondo_engine::{Server, Task};

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadOptions {
    /// For a snapshot that commands will follow, which may still use such keys.
    pub keeps_expired: bool,
    /// Whether a key replaces one of the same name. If not, that is an error.
    pub merges: bool,
    /// Loads only the function libraries.
    pub skips_keys: bool,
}

impl LoadOptions {
    /// For the snapshot ahead of an append-only file's commands, or of a master's.
    pub const BASE: LoadOptions =
        LoadOptions { keeps_expired: true, merges: false, skips_keys: false };
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub key_count: u64,
    pub expired_count: u64,
    pub size_bytes: u64,
    /// The RDB aux fields, as names and values.
    pub aux: Vec<(Vec<u8>, Vec<u8>)>,
    /// What was read from the source past the snapshot's end.
    pub rest: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub loaded: Gauge,
    pub expired: Gauge,
}

/// One shard's keys in a batch.
pub(crate) struct ShardKeys {
    pub shard: usize,
    pub batch: Arc<Batch>,
    pub indexes: Vec<usize>,
    pub options: LoadOptions,
    pub counts: Arc<Counts>,
}

/// After an error the shards hold some of the keys. Nothing is propagated or published.
pub fn load_snapshot(
    source: impl Read,
    options: LoadOptions,
    runner: &mut impl TaskRunner,
) -> Result<Loaded, LoadError> {
    let mut load = Load { options, window: Arc::default(), counts: Arc::default() };
    let outcome = load.read(source, runner);
    let loaded = load.window.close(runner.server(), outcome)?;
    let Counts { loaded: key_count, expired } = &*load.counts;
    Ok(Loaded { key_count: key_count.get(), expired_count: expired.get(), ..loaded })
}

fn is_replication_id(record: &MetadataRecord) -> bool {
    matches!(record, MetadataRecord::Aux { name, .. } if name == b"repl-id")
}

type Permit = Arc<WindowPermit>;

struct Load {
    options: LoadOptions,
    window: Arc<Window>,
    counts: Arc<Counts>,
}

impl Load {
    fn read(
        &mut self,
        mut source: impl Read,
        runner: &mut impl TaskRunner,
    ) -> Result<Loaded, LoadError> {
        let verifies = runner.server().config().disk.rdb.has_checksum;
        let mut splitter =
            Splitter::new(if verifies { Checksum::Verify } else { Checksum::Ignore });
        let mut aux = Vec::new();
        while !splitter.is_done() && splitter.read_from(&mut source)? > 0 {
            let batch = Arc::new(splitter.split()?);
            let permit = self.window.admit(runner.server())?;
            // Replicas may go on from this snapshot, and have to hear of each key that expires.
            self.options.keeps_expired |= batch.notes().iter().any(is_replication_id);
            let mut tasks = match self.options.skips_keys {
                true => Vec::new(),
                false => self.partition(&batch, &permit, runner.server().shard_count()),
            };
            for note in batch.notes() {
                match note {
                    MetadataRecord::Aux { name, value } => {
                        tasks.extend(task_for_aux(runner.server(), name, value));
                        aux.push((name.clone(), value.clone()));
                    }
                    MetadataRecord::Function(source) => {
                        tasks.push(self.library_task(source.clone(), &permit, runner.server()));
                    }
                }
            }
            runner.run(tasks);
            let (server, key_count) = (runner.server(), batch.records().count() as u64);
            let delay_us = server.config().disk.key_load_delay_us.saturating_mul(key_count);
            sleep_unless(server, delay_us, || server.is_stopping());
        }
        self.window.finish_compressing(runner)?;
        let size_bytes = splitter.offset();
        Ok(Loaded { size_bytes, aux, rest: splitter.finish()?, ..Loaded::default() })
    }

    fn partition(&self, batch: &Arc<Batch>, permit: &Permit, shard_count: usize) -> Vec<Task> {
        let mut by_shard = vec![Vec::new(); shard_count];
        for (index, record) in batch.records().enumerate() {
            by_shard[shard_of(record.key, shard_count)].push(index);
        }
        let task = |(shard, indexes)| {
            let (batch, counts) = (Arc::clone(batch), Arc::clone(&self.counts));
            let shard_keys = ShardKeys { shard, batch, indexes, options: self.options, counts };
            let permit = Arc::clone(permit);
            Task::new(ShardSet::of(shard), move |cx| {
                apply::load_keys(cx, &shard_keys).unwrap_or_else(|error| permit.fail(error));
            })
        };
        let parts = by_shard.into_iter().enumerate();
        parts.filter(|(_, indexes)| !indexes.is_empty()).map(task).collect()
    }

    fn library_task(&self, source: Vec<u8>, permit: &Permit, server: &Server) -> Task {
        let (permit, replaces) = (Arc::clone(permit), self.options.merges);
        Task::with_all_shards(server, move |cx| {
            if let Err(error) = cx.load_library(&source, replaces) {
                permit.fail(LoadError::Library(error.to_string()));
            }
        })
    }
}
