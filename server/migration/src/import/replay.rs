//! Runs the source's commands on the shards, as a replica runs its master's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rondo_config::Scope;
use rondo_config::settings::StreamPermit;
use rondo_engine::Context;
use rondo_engine::services::storage::Storage;
use rondo_loading::{RecordBatch, RecordError, ReplayObserver};
use rondo_model::client::Client;
use rondo_model::command::Flags;
use rondo_model::{Command, Targets};
use rondo_resp::Arguments;
use rondo_resp::slot::slot_of;

use crate::Migrator;
use crate::job::Job;
use crate::migrator::{Lineage, SHORT_TICK, TICK};
use crate::protocol::{Failure, Message};

/// This many rounds keep the shards busy, and clients wait behind no more.
const ROUNDS_IN_FLIGHT: usize = 4;
/// How long eviction may fail to make room.
const EVICTION_WAIT: Duration = Duration::from_millis(500);
/// While the disk stalls, the rest of the stream waits at the source.
const UNWRITTEN_MAX_BYTES: usize = 32 << 20;

/// What has to hold wherever an import changes anything.
#[derive(Clone)]
pub(super) struct Guard {
    pub job: Arc<Job>,
    pub lineage: Lineage,
    pub permit: StreamPermit,
}

impl Guard {
    pub fn check(&self, cx: &Context) -> Result<(), Failure> {
        self.lineage.check(cx)?;
        self.permit.is_valid(cx.settings()).then_some(()).ok_or(Failure::WritesPaused)
    }
}

struct Observer {
    guard: Guard,
    /// Closes when the round has run.
    _running: Sender<()>,
}

impl ReplayObserver for Observer {
    fn admits(&self, cx: &Context) -> bool {
        self.guard.check(cx).unwrap_or_else(|failure| self.guard.job.fail(failure));
        self.guard.job.is_running()
    }

    fn note_failure(&self, failure: RecordError) {
        self.guard.job.fail(Failure::Command(failure.kind.to_string()));
    }
}

pub(super) struct Replayer<'a> {
    migrator: &'a Migrator,
    client: &'a Client,
    pub guard: Guard,
    in_flight: VecDeque<Receiver<()>>,
}

impl<'a> Replayer<'a> {
    pub fn new(migrator: &'a Migrator, client: &'a Client, guard: Guard) -> Self {
        Replayer { migrator, client, guard, in_flight: VecDeque::new() }
    }

    /// Submits the batch, and returns the messages in it.
    pub fn run(&mut self, batch: RecordBatch) -> Result<Vec<Message>, Failure> {
        let (server, mut messages) = (&self.migrator.server, Vec::new());
        let config = server.config();
        let user = config.users.restricting(self.client);
        for (command, mut request) in batch.calls() {
            if command.name == "cluster|syncslots" {
                request.split_front(2);
                messages.push(Message::parse(request).ok_or(Failure::UnknownMessage)?);
                continue;
            }
            // Nothing checks the commands that a script calls here. Valkey sends the `PFCOUNT`
            // that has cached a count, which needs no permission since its reply goes nowhere.
            let is_allowed = command.name == "pfcount"
                || user.is_none_or(|user| {
                    command.name != "eval" && user.check(command, &request).is_ok()
                });
            if !is_allowed {
                return Err(Failure::Command(format!(
                    "the link's user may not run '{}'",
                    command.name
                )));
            } else if !self.belongs(command, request) {
                return Err(Failure::Command(format!(
                    "'{}' is no write to the slots",
                    command.name
                )));
            }
        }
        if batch.commands().len() > messages.len() {
            self.wait_for_room()?;
            let (sender, running) = mpsc::channel();
            let observer = Observer { guard: self.guard.clone(), _running: sender };
            server.submit_round(Arc::new(batch).into_tasks(server, Targets::all(), observer));
            self.in_flight.push_back(running);
        }
        Ok(messages)
    }

    fn belongs(&self, command: &Command, request: Arguments) -> bool {
        let (mut has_key, mut is_within) = (false, true);
        command.for_each_key(request, |key, _| {
            has_key = true;
            is_within &= self.guard.job.slots.set.contains(slot_of(key));
        });
        let writes =
            command.flags.contains(Flags::WRITE) || matches!(command.name, "eval" | "pfcount");
        writes && has_key && is_within || command.name == "function|restore"
    }

    fn wait_for_room(&mut self) -> Result<(), Failure> {
        while self.in_flight.len() >= ROUNDS_IN_FLIGHT
            && let Some(running) = self.in_flight.pop_front()
        {
            self.migrator.receive(&running)?;
        }
        let is_stalled = |storage: &dyn Storage| storage.unwritten_bytes() > UNWRITTEN_MAX_BYTES;
        let started = Instant::now();
        while self.migrator.server.storage().is_ok_and(is_stalled) {
            if started.elapsed() > self.migrator.timeout() {
                return Err(Failure::NotDurable);
            }
            thread::sleep(TICK);
        }
        self.wait_for_memory()
    }

    /// Only the target's own keys can be evicted to make room.
    pub fn wait_for_memory(&self) -> Result<(), Failure> {
        let (server, started) = (&self.migrator.server, Instant::now());
        loop {
            let memory = server.config().memory;
            // Clients' writes keep a full cache just about at its limit.
            let may_evict = memory.policy.scope != Scope::NoKeys;
            let margin_bytes = if may_evict { memory.limit_bytes / 64 } else { 0 };
            if memory.limit_bytes == 0
                || server.memory.counted_bytes() <= memory.limit_bytes.saturating_add(margin_bytes)
            {
                return Ok(());
            } else if !may_evict || started.elapsed() > EVICTION_WAIT {
                return Err(Failure::OutOfMemory);
            }
            thread::sleep(SHORT_TICK);
        }
    }
}
