//! Keys on their way to another server, and what `MIGRATE` needs from whoever carries them.
//!
//! `MIGRATE` copies its keys at one position and marks them as migrating. A [`MigrateClient`] sends
//! them from another thread, and a task deletes them at a second position. In between they can be
//! read, and whatever may change them waits. That includes the next `MIGRATE`, so one runs at a
//! time.

use rondo_shard::keys::Detached;

use crate::context::Deferral;
use crate::prelude::*;
use crate::{Server, Task};

const PAUSE_POLL: Duration = Duration::from_millis(10);

pub trait MigrateClient: Send + Sync {
    /// Returns at once. The job is done on another thread.
    fn send(&self, job: MigrateJob);

    fn connection_count(&self) -> usize;
}

pub enum MigrateJob {
    /// Ends with [`MigrateRequest::finish`].
    Request(Box<MigrateRequest>),
    /// Takes only [`MigrateCompletion::retry`].
    Postponed(MigrateCompletion),
}

/// Requests share a connection only if they agree in all of this.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub address: HostPort,
    pub uses_tls: bool,
    /// The arguments of `AUTH`, if any.
    pub credentials: Vec<Vec<u8>>,
    pub db: i64,
}

pub struct MigratedKey {
    pub key: Box<[u8]>,
    pub value: Detached,
}

pub struct MigrateRequest {
    pub destination: Destination,
    /// The timeout of each read and each write.
    pub timeout: Duration,
    pub migrated_keys: Vec<MigratedKey>,
    pub replaces: bool,
    pub keeps_keys: bool,
    pub source_db: usize,
    pub sent_ms: u64,
    pub settings: Arc<Settings>,
    pub server: Arc<Server>,
    pub deferral: Deferral,
}

/// What the target did with the keys.
#[derive(Default)]
pub struct MigrateOutcome {
    /// For each key that the target has answered for, whether it has taken it.
    pub is_taken: Vec<bool>,
    /// The first error, if there was any.
    pub error: Option<Error>,
}

impl MigrateOutcome {
    pub fn fail(&mut self, error: ClusterError) {
        self.error.get_or_insert(error.into());
    }
}

/// What the task that deletes the migrated keys needs.
pub struct MigrateCompletion {
    pub(crate) db: usize,
    pub(crate) gone_keys: Vec<Box<[u8]>>,
    pub(crate) link_number: u64,
    pub(crate) error: Option<Error>,
    pub(crate) deferral: Deferral,
    server: Arc<Server>,
}

impl MigrateCompletion {
    /// Gives a pause of writes a moment to end, and submits the task again.
    pub fn retry(self) {
        self.server.platform.sleep(PAUSE_POLL);
        self.submit();
    }

    /// The sending thread does not wait for the task, since waking it again would delay the reply.
    fn submit(self) {
        let server = Arc::clone(&self.server);
        server.submit(Task::with_all_shards(&server, move |cx| {
            if let Some(unfinished) = cx.end_migration(self) {
                let client = cx.server.migrate_client().expect("it has sent these keys");
                client.send(MigrateJob::Postponed(unfinished));
            }
        }));
    }
}

impl MigrateRequest {
    pub fn key_count(&self) -> usize {
        self.migrated_keys.len()
    }

    /// Adds the request that restores one of the keys.
    pub fn write_request(&self, index: usize, output: &mut Output) -> Result<(), Error> {
        let (MigratedKey { key, value }, config) =
            (&self.migrated_keys[index], &self.settings.config);
        let payload = rondo_rdb::dump(value.content(), config.disk.rdb);
        let payload = payload.map_err(PersistenceError::failed)?;
        let ttl_ms = value.deadline_ms.map_or(0, |ms| ms.saturating_sub(self.sent_ms).max(1));
        let mut request = Reply::new(output, Protocol::Resp2);
        request.array(4 + usize::from(self.replaces));
        request.bulk(if config.cluster.is_enabled { "RESTORE-ASKING" } else { "RESTORE" });
        request.bulk(key);
        request.bulk(ttl_ms.to_string());
        request.bulk(payload);
        if self.replaces {
            request.bulk("REPLACE");
        }
        Ok(())
    }

    /// Deletes the keys that the target has taken, lifts their marks and answers the client. That
    /// is put off while writes are paused, since a replica may be catching up to take over.
    pub fn finish(self, MigrateOutcome { is_taken, error }: MigrateOutcome) {
        let MigrateRequest {
            migrated_keys, keeps_keys, server, settings, deferral, source_db, ..
        } = self;
        let taken = migrated_keys.into_iter().zip(is_taken).filter(|(_, is_taken)| *is_taken);
        let gone_keys = taken.map(|(it, _)| it.key).filter(|_| !keeps_keys).collect();
        let link_number = settings.replication_state.link_number;
        MigrateCompletion { db: source_db, gone_keys, link_number, error, deferral, server }
            .submit();
    }
}
