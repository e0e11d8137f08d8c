//! A replica's link to its master, on a thread of its own. It lasts until the master changes.

mod connection;
mod snapshot;
mod spool;
mod stream;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use connection::MasterConnection;
use rondo_config::HostPort;
use rondo_engine::IncomingNames;
use rondo_engine::services::replication::Replication;
use rondo_engine::{AllShards, Context};

use crate::error::LinkError;
use crate::protocol::{Handshake, PsyncReply, ResumePoint};
use crate::replicator::{LinkState, LinkStatus, Replicator, TICK};

/// The wait before the next try doubles from the first of these to the second.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];

/// Each try costs the master a snapshot, so a disk without room for one is tried seldom.
const DISK_RETRY_WAIT: Duration = Duration::from_secs(60);
/// The link stops when this many snapshots in a row have arrived garbled.
const GARBLED_SNAPSHOTS_MAX: usize = 3;

type Result<T> = std::result::Result<T, LinkError>;

#[derive(Clone)]
pub struct MasterLink {
    pub replicator: Arc<Replicator>,
    /// See [`rondo_engine::replication::ReplicationState::link_number`].
    pub number: u64,
    pub master: HostPort,
}

impl MasterLink {
    pub fn run(&self) {
        let (mut wait, mut garbled_count) = (RETRY_WAITS[0], 0);
        while self.is_wanted() {
            let Err(error) = self.follow();
            let was_up = self.replicator.server.replication_state().is_link_up;
            garbled_count =
                if was_up { 0 } else { garbled_count + usize::from(error.is_garbled_snapshot()) };
            let is_final = error.is_final() || garbled_count == GARBLED_SNAPSHOTS_MAX;
            let lacks_disk = matches!(error, LinkError::Disk(_));
            if self.note_end(&error, is_final || lacks_disk).is_err() || is_final {
                return;
            }
            wait = if was_up { RETRY_WAITS[0] } else { (2 * wait).min(RETRY_WAITS[1]) };
            self.sleep(if lacks_disk { DISK_RETRY_WAIT } else { wait });
        }
    }

    fn sleep(&self, span: Duration) {
        let started = Instant::now();
        while self.is_wanted() && started.elapsed() < span {
            thread::sleep(span.min(TICK));
        }
    }

    fn follow(&self) -> Result<std::convert::Infallible> {
        log::info!("Connecting to MASTER {}", self.master);
        self.update(|status| {
            status.stage = LinkState::Connecting;
            status.attempt_count += 1;
        });
        self.replicator.state().link_totals.attempt_count += 1;
        let point = self.settled_point()?;
        let mut connection = MasterConnection::connect(self)?;
        let psync_reply = self.shake_hands(&mut connection, point.as_ref())?;
        self.in_sequence(Replicator::end_failover)?;
        match psync_reply {
            PsyncReply::Continue(id) => {
                self.in_sequence(|this, cx| {
                    this.in_stream(cx, |this| this.stream().continue_as(id));
                    cx.change_settings(|settings| settings.replication_state.is_link_up = true);
                })?;
                log::info!("MASTER <-> REPLICA sync: Master accepted a Partial Resynchronization");
            }
            PsyncReply::Full { id, offset } => {
                self.replace_data(&mut connection, ResumePoint { id, offset, db: 0 })?;
                log::info!("MASTER <-> REPLICA sync: Finished with success");
            }
        }
        self.note_up();
        self.run_stream(&mut connection)
    }

    /// The point to resume from, once all earlier writes and changes of role have reached the
    /// history.
    fn settled_point(&self) -> Result<Option<ResumePoint>> {
        self.in_sequence(|_, _| ())?;
        // If `rename-command` swaps names, only the master's snapshot tells which command a name
        // means, so a full sync is needed first. `FAILOVER` is exempt, since it has to resume.
        let server = &self.replicator.server;
        let needs_naming = IncomingNames::of(&server.config().renamed_commands).is_ambiguous()
            && !server.replication_state().is_failing_over;
        let may_resume = {
            let status = &self.replicator.state().link;
            !status.has_stopped && (status.incoming_names.is_some() || !needs_naming)
        };
        Ok(self.replicator.stream().history.known_point().filter(|_| may_resume))
    }

    fn shake_hands(
        &self,
        connection: &mut MasterConnection,
        point: Option<&ResumePoint>,
    ) -> Result<PsyncReply> {
        let server = &self.replicator.server;
        let takes_over = server.replication_state().is_failing_over;
        let mut handshake = Handshake::new(&server.config(), point, takes_over);
        server.cluster().iter().for_each(|cluster| handshake.tell_node_id(&cluster.node_id()));
        loop {
            connection.send(&handshake.request().contiguous())?;
            if let Some(psync_reply) = handshake.answer(&connection.line()?)? {
                return Ok(psync_reply);
            }
        }
    }

    fn note_up(&self) {
        let (now_ms, mut state) = (self.replicator.now_ms(), self.replicator.state());
        if state.link.number == self.number {
            state.link_totals.down_ms += state.link.outage_ms(now_ms);
            state.link.up_since_ms = Some(now_ms);
        }
    }

    fn note_end(&self, error: &LinkError, stops: bool) -> Result<()> {
        let (reason, master) = (error.to_string(), self.master.clone());
        self.in_sequence(move |this, cx| {
            let was_up = cx.settings().replication_state.is_link_up;
            if stops {
                log::error!(
                    "Replication from {master} has stopped: {reason}. REPLICAOF restarts it"
                );
            } else {
                log::warn!("No link with MASTER {master}: {reason}");
            }
            if was_up {
                cx.change_settings(|settings| settings.replication_state.is_link_up = false);
            }
            // A stopped replica's data may differ from its master's, so its own replicas are
            // dropped and none may resume from it.
            if stops {
                this.in_stream(cx, |this| this.stream().forget());
            }
            let mut state = this.state();
            let status = &mut state.link;
            (status.stage, status.socket, status.up_since_ms) = (LinkState::Down, None, None);
            status.down_since_ms = was_up.then(|| this.now_ms()).or(status.down_since_ms);
            if stops {
                (status.stop_reason, status.has_stopped) = (Some(reason.clone()), true);
            }
            drop(state);
            if cx.settings().replication_state.is_failing_over {
                this.abort_failover(cx, &reason);
            }
        })
    }

    fn is_wanted(&self) -> bool {
        let server = &self.replicator.server;
        server.replication_state().link_number == self.number && !server.is_stopping()
    }

    /// Like [`MasterLink::is_wanted`], at a position.
    fn is_in_force(&self, cx: &Context) -> bool {
        cx.settings().replication_state.link_number == self.number
    }

    fn update(&self, change: impl FnOnce(&mut LinkStatus)) {
        let mut state = self.replicator.state();
        if state.link.number == self.number {
            change(&mut state.link);
        }
    }

    /// Runs `step` with all shards unless the master has changed, and waits for the stream to
    /// pass it.
    fn in_sequence(
        &self,
        step: impl FnOnce(&Replicator, &mut AllShards) + Send + 'static,
    ) -> Result<()> {
        let link = self.clone();
        let done = self.replicator.ask(move |this, cx, answer| {
            if link.is_in_force(cx) {
                step(this, cx);
                cx.mark_stream(move |_| _ = answer.send(()));
            }
        });
        done.ok_or(LinkError::Superseded)
    }
}
