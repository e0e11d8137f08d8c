//! The subcommands of `CLUSTER` that start, list and cancel migrations. Each kind lists and
//! cancels those that the other has started too.

mod establish;
mod redis;
mod valkey;

use rondo_cluster::protocol::{Bus, OpenSlot};
use rondo_engine::AllShards;
use rondo_engine::services::slot_migration::SlotMigration;
use rondo_model::client::ClientFlags;
use rondo_model::error::{ClusterError, MigrationError};
use rondo_model::{Args, Result};
use rondo_resp::Reply;
use rondo_resp::slot::SLOT_COUNT;

use crate::job::{Direction, Job};
use crate::protocol::Outcome;
use crate::{Migrator, import};

type Checked<T> = std::result::Result<T, MigrationError>;

impl SlotMigration for Migrator {
    fn execute(&self, cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
        match args.command().last_word() {
            "migrateslots" => valkey::migrate(self, args, reply),
            "getslotmigrations" => valkey::list(self, reply),
            "cancelslotmigrations" => valkey::cancel(self, reply),
            "migration" => redis::migration(self, cx, args, reply),
            "syncslots" => establish::sync_slots(self, cx, args),
            _ => Err(args.wrong_subcommand()),
        }
    }

    fn require_idle(&self) -> Result<()> {
        for (direction, name) in [(Direction::Import, "import"), (Direction::Export, "export")] {
            // A tool may send its next command as soon as the other node has the slots.
            if self.running(direction).any(|job| job.status().state != "cleaning-up") {
                return Err(MigrationError::InProgress(name).into());
            }
        }
        Ok(())
    }

    fn running_count(&self) -> usize {
        self.jobs().iter().filter(|job| job.is_running()).count()
    }

    fn backlog_bytes(&self) -> usize {
        self.running(Direction::Export).map(|job| job.status().backlog_bytes).sum()
    }
}

impl Migrator {
    /// Ends a job at this position, unless it is too late. Returns whether it has.
    fn stop(&self, cx: &mut AllShards, job: &Job, outcome: Outcome) -> bool {
        let is_stopped = job.stop(outcome);
        if is_stopped && job.direction == Direction::Import {
            import::discard(self, job, cx);
        }
        is_stopped
    }

    /// Redis and older Valkeys would keep an unfinished import's keys when they are promoted.
    fn require_able_replicas(&self) -> Checked<()> {
        for entry in self.server.clients.iter() {
            let (client, labels) = (entry.value(), entry.value().labels.load());
            let is_able =
                labels.replconf.takes_valkey_flavor || labels.replconf.wants_snapshot_only;
            if client.flags().contains(ClientFlags::REPLICA) && !is_able {
                return Err(MigrationError::ForeignReplica(client.endpoints.peer.as_str().into()));
            }
        }
        Ok(())
    }
}

/// Valkey's checks of a node that is to take part, and that its data is known to be the latest.
fn require_settled_master(bus: &Bus) -> Checked<()> {
    match bus.table().moves.values().next() {
        _ if !bus.me().is_master() => Err(MigrationError::OnReplica),
        _ if bus.is_recovering() => Err(MigrationError::Recovering),
        Some(OpenSlot::From(_)) => Err(MigrationError::OpenSlots("imported")),
        Some(OpenSlot::To(_)) => Err(MigrationError::OpenSlots("migrated")),
        None => Ok(()),
    }
}

fn read_slot(args: &mut Args) -> Result<usize> {
    let slot = args.integer_or(ClusterError::SlotRange)?;
    if slot < SLOT_COUNT { Ok(slot) } else { Err(ClusterError::SlotRange.into()) }
}

fn message_of(outcome: Option<&Outcome>) -> String {
    match outcome {
        Some(Outcome::Failed(failure)) => failure.to_string(),
        _ => String::new(),
    }
}
