//! One migration, as its thread and the commands share it.

use std::fmt;
use std::net::{Shutdown, TcpStream};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use rondo_cluster::Id;

use crate::lock;
use crate::protocol::{Failure, Outcome};
use crate::slots::Slots;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Export,
    Import,
}

pub(crate) struct Job {
    /// Tells it from this server's other jobs.
    pub number: u64,
    /// What `CLUSTER MIGRATION` calls it.
    pub id: Id,
    pub direction: Direction,
    pub slots: Slots,
    pub source: Id,
    pub target: Id,
    pub created_ms: u64,
    pub status: Mutex<Status>,
}

/// Its times are Unix times.
#[derive(Default)]
pub(crate) struct Status {
    /// What the source calls it. An import that this node has asked for has no name at first.
    pub name: Option<Id>,
    pub state: &'static str,
    /// The first outcome that is set stays.
    pub outcome: Option<Outcome>,
    /// The other node may have the slots, so the job can no longer be stopped.
    pub is_committed: bool,
    /// The source has been asked to begin this import, and has yet to connect.
    pub awaits_source: bool,
    pub updated_ms: u64,
    pub heard_ms: u64,
    pub pause_ms: u64,
    pub backlog_bytes: usize,
    /// Shutting this down ends the thread's wait.
    pub socket: Option<TcpStream>,
}

pub(crate) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_millis() as u64)
}

impl Job {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub fn name(&self) -> Id {
        self.status().name.unwrap_or(self.id)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.status().outcome.clone()
    }

    pub fn is_running(&self) -> bool {
        self.status().outcome.is_none()
    }

    pub fn enter(&self, state: &'static str) {
        let mut status = self.status();
        if status.state != state && status.outcome.is_none() {
            (status.state, status.updated_ms) = (state, unix_ms());
        }
    }

    /// Ends the job from any thread, unless it is too late. Returns whether it has.
    pub fn stop(&self, outcome: Outcome) -> bool {
        let status = self.status();
        !status.is_committed && self.conclude(status, outcome)
    }

    pub fn fail(&self, failure: Failure) {
        self.stop(Outcome::Failed(failure));
    }

    /// For the job's own thread, which knows how a committed job has ended.
    pub fn finish(&self, outcome: Outcome) {
        self.conclude(self.status(), outcome);
    }

    fn conclude(&self, mut status: MutexGuard<Status>, outcome: Outcome) -> bool {
        if status.outcome.is_some() {
            return false;
        }
        match &outcome {
            Outcome::Success => log::info!("{self} has succeeded"),
            Outcome::Cancelled => log::info!("{self} is cancelled"),
            Outcome::Failed(failure) => {
                log::warn!("{self} has failed: {}", failure.to_string().escape_debug())
            }
        }
        (status.outcome, status.updated_ms, status.backlog_bytes) = (Some(outcome), unix_ms(), 0);
        status.socket.take().map(|socket| socket.shutdown(Shutdown::Both));
        true
    }
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Job { id, source, target, .. } = self;
        let count = self.slots.listed.len();
        match self.direction {
            Direction::Export => write!(formatter, "The export {id} of {count} slots to {target}"),
            Direction::Import => {
                write!(formatter, "The import {id} of {count} slots from {source}")
            }
        }
    }
}
