//! Sends one snapshot to all replicas that wait for it, straight or through a file.

use std::io::{self, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use rondo_engine::snapshot::Snapshot;
use rondo_rdb::{Flavor, Version};
use rondo_shard::snapshot::SnapshotProgress;

use crate::Replicator;
use crate::overflow::Overflow;
use crate::protocol::{Transfer, WINDOW_BYTES};

const PIECE_BYTES: usize = 256 * 1024;
/// Nothing signals that a socket has sent more, so the transfer polls.
const POLL: Duration = Duration::from_millis(1);

impl Replicator {
    /// Does nothing while the shards are busy with another snapshot.
    pub(crate) fn transfer(&self) {
        let Some((mut snapshot, transfer)) = self.begin_snapshot() else { return };
        snapshot.head.aux.extend(transfer.point.facts());
        let sent = match &transfer.mark {
            Some(mark) => self.send_as_made(snapshot, mark),
            None => self.send_through_file(snapshot),
        };
        match sent {
            Ok(()) => {
                log::info!("The snapshot for replication is sent");
                self.stream().end_transfer(&transfer);
            }
            Err(error) => {
                log::warn!("The snapshot for replication has failed: {error}");
                self.stream().fail_transfer();
            }
        }
    }

    fn begin_snapshot(&self) -> Option<(Snapshot, Transfer)> {
        self.ask(|this, cx, answer| {
            // All replicas that will share the snapshot have to be known first.
            cx.drain_journal();
            let mut options = cx.config().disk.rdb.for_replicas();
            options.has_newest_streams = this.stream().may_use_newest_streams();
            if this.stream().may_use_valkey_flavor() {
                options.flavor = Flavor::Valkey;
            }
            let snapshot = (!cx.settings().is_loading).then(|| cx.start_snapshot_with(options));
            let (Some(Some(snapshot)), this) = (snapshot, this.shared()) else { return };
            cx.mark_stream(move |stream_targets| {
                stream_targets.replicas.restart();
                let transfer = this.stream().begin_transfer();
                _ = answer.send((snapshot, transfer));
            });
        })
    }

    fn send_as_made(&self, snapshot: Snapshot, mark: &str) -> io::Result<()> {
        log::info!("Starting BGSAVE for SYNC with target: replicas sockets");
        let mut writer = ReplicaWriter::new(self, Some(snapshot.progress()));
        writer.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
        snapshot.stream_to(writer)?.finish()
    }

    /// The file has no name, so no crash leaves it behind.
    fn send_through_file(&self, snapshot: Snapshot) -> io::Result<()> {
        log::info!("Starting BGSAVE for SYNC with target: disk");
        let file = tempfile::tempfile_in(&self.server.config().dir)?;
        let mut finished = snapshot.write_to(file, Version::BASE)?;
        if let Some(header) = finished.header_patch {
            finished.sink.write_all_at(&header, 0)?;
        }
        finished.sink.rewind()?;
        let mut writer = ReplicaWriter::new(self, None);
        writer.write_all(format!("${}\r\n", finished.size_bytes).as_bytes())?;
        io::copy(&mut BufReader::with_capacity(PIECE_BYTES, finished.sink), &mut writer).map(drop)
    }
}

/// Writes to all replicas of the transfer, at the pace of the slowest.
struct ReplicaWriter<'a> {
    replicator: &'a Replicator,
    /// The snapshot, if it is still being made.
    source: Option<SnapshotProgress>,
    overflow: Overflow,
}

impl<'a> ReplicaWriter<'a> {
    fn new(replicator: &'a Replicator, source: Option<SnapshotProgress>) -> Self {
        ReplicaWriter { replicator, source, overflow: Overflow::default() }
    }

    /// A snapshot whose buffer fills up holds the master's writes, so before that the bytes go to
    /// the overflow.
    fn may_wait(&self) -> bool {
        self.source.as_ref().is_none_or(SnapshotProgress::may_wait)
    }

    /// Sends what the window takes of the overflow. Returns whether a new piece can follow at once.
    fn make_room(&mut self) -> io::Result<bool> {
        loop {
            let lag_bytes = self.replicator.stream().transfer_lag_bytes();
            let lag_bytes = lag_bytes.ok_or_else(|| io::Error::other("no replica is left"))?;
            let has_room = lag_bytes + PIECE_BYTES as u64 <= WINDOW_BYTES;
            if !has_room || self.overflow.is_empty() {
                return Ok(has_room);
            }
            let piece = self.overflow.pop(PIECE_BYTES)?;
            self.replicator.stream().transfer(&piece);
        }
    }

    fn finish(mut self) -> io::Result<()> {
        while !self.overflow.is_empty() {
            self.make_room()?;
            thread::sleep(POLL);
        }
        Ok(())
    }
}

impl Write for ReplicaWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        while !self.make_room()? {
            if self.may_wait() {
                thread::sleep(POLL);
                continue;
            }
            match self.overflow.push(piece, &self.replicator.server.config().dir) {
                Ok(()) => return Ok(piece.len()),
                // With no room on the disk, the piece waits in memory, where the stream limits it.
                Err(_) if self.overflow.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        self.replicator.stream().transfer(piece);
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
