//! A full sync. The old data and the old files stay until the new snapshot is here and whole.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use rondo_engine::AllShards;
use rondo_engine::IncomingNames;
use rondo_engine::services::storage::Reload;
use rondo_loading::{LoadOptions, load_snapshot};
use rondo_rdb::{Checksum, Splitter};

use super::spool::Spool;
use super::{MasterConnection, MasterLink, Result};
use crate::error::LinkError;
use crate::protocol::{ResumePoint, SnapshotFraming};
use crate::replicator::LinkState;

const KEEPALIVE_PERIOD: Duration = Duration::from_millis(500);

impl MasterLink {
    /// Leaves the data at `point` and the link up.
    pub(super) fn replace_data(
        &self,
        connection: &mut MasterConnection,
        point: ResumePoint,
    ) -> Result<()> {
        self.update(|status| (status.stage, status.snapshot_bytes) = (LinkState::Syncing, 0));
        let spool = self.receive_snapshot(connection)?;
        log::info!("MASTER <-> REPLICA sync: Loading DB in memory");
        self.in_sequence(|this, cx| {
            this.state().is_loading = true;
            cx.change_settings(|settings| settings.is_loading = true);
            cx.server.storage().iter().for_each(|storage| storage.prepare_to_replace(cx));
            cx.reloading(true, |_| ());
            this.in_stream(cx, |this| this.stream().forget());
        })?;

        let source = KeepaliveReader { spool, connection, last_keepalive: Instant::now() };
        let loaded = load_snapshot(source, LoadOptions::BASE, &mut &*self.replicator.server);
        connection.reset_timeout();
        let database_count = self.replicator.server.config().databases;
        let point = loaded.as_ref().ok().map(|loaded| ResumePoint {
            db: ResumePoint::db_in(&loaded.aux, database_count).unwrap_or(0),
            ..point
        });
        if let Ok(loaded) = &loaded {
            let incoming_names = IncomingNames::from_aux(&loaded.aux);
            self.update(|status| status.incoming_names = Some(incoming_names));
        }
        let link = self.clone();
        self.replicator.in_sequence(move |_, cx| link.end_load(cx, point));
        Ok(loaded.map(drop)?)
    }

    /// `point` is where the data is, if it has loaded. The master may have changed meanwhile.
    fn end_load(&self, cx: &mut AllShards, point: Option<ResumePoint>) {
        if point.is_none() {
            go_back_to_files(cx);
        }
        let point = point.filter(|_| self.is_in_force(cx));
        cx.change_settings(|settings| {
            (settings.is_loading, settings.replication_state.is_link_up) = (false, point.is_some());
        });
        self.replicator.state().is_loading = false;
        if point.is_some() {
            self.update(|status| (status.stop_reason, status.has_stopped) = (None, false));
        }
        self.replicator.in_stream(cx, |this| {
            point.into_iter().for_each(|point| this.stream().history.restart_at(point));
        });
        cx.server.storage().iter().for_each(|storage| storage.follow_config(cx));
    }

    /// Checks the structure and the checksum on the way.
    fn receive_snapshot(&self, connection: &mut MasterConnection) -> Result<Spool> {
        let mut payload = SnapshotFraming::open(&connection.line()?)?;
        let mut spool = Spool::new(&self.replicator.server.config()).map_err(LinkError::Disk)?;
        let mut splitter = Splitter::new(Checksum::Verify);
        loop {
            let (bytes, is_last) = payload.take(&mut connection.input);
            spool.append(&bytes).map_err(LinkError::Disk)?;
            if !splitter.is_done() {
                splitter.feed(&bytes);
                splitter.split()?;
            }
            self.update(|status| status.snapshot_bytes += bytes.len() as u64);
            if is_last {
                splitter.finish()?;
                return Ok(spool);
            }
            connection.receive()?;
        }
    }
}

/// Reloads the server's own files after a failed load. Otherwise a later save would replace them
/// with half of the master's data, or with nothing.
fn go_back_to_files(cx: &mut AllShards) {
    cx.reloading(true, |_| ());
    let Ok(storage) = cx.server.storage() else { return };
    let outcome = if cx.config().appendonly {
        storage.reload_log(cx)
    } else {
        storage.reload_snapshot(cx, Reload { saves: false, flushes: true, merges: false })
    };
    if outcome.is_err() {
        log::warn!("There are no files to go back to, so this replica is empty");
    }
}

/// A snapshot whose reader shows the master now and then that the replica is alive.
struct KeepaliveReader<'a, 'link> {
    spool: Spool,
    connection: &'a mut MasterConnection<'link>,
    last_keepalive: Instant,
}

impl Read for KeepaliveReader<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.last_keepalive.elapsed() >= KEEPALIVE_PERIOD {
            self.last_keepalive = Instant::now();
            // The snapshot is worth loading without the link, whose end is noticed afterwards.
            _ = self.connection.send(b"\n");
        }
        self.spool.read(buffer)
    }
}
