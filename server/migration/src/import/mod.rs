//! The target's thread: it runs what the source sends, and takes the slots over.

mod inbox;
mod replay;
mod request;

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use rondo_config::Fsync;
use rondo_config::settings::StreamPermit;
use rondo_engine::AllShards;
use rondo_engine::context::ImportEvent as ImportMark;
use rondo_engine::services::replication::Feed;
use rondo_loading::StreamReader;
use rondo_model::Targets;
use rondo_model::client::Client;
use rondo_resp::{Output, Protocol, Reply};

use self::inbox::{FULL_BYTES, Inbox};
use self::replay::{Guard, Replayer};
pub(crate) use self::request::ask_source;
use crate::Migrator;
use crate::job::{Job, unix_ms};
use crate::migrator::{Lineage, SHORT_TICK, TICK, has_stale_keys, set_paused};
use crate::protocol::{Failure, Import, ImportAction, ImportEvent, Message, Outcome};

/// The commands in this much of the input make one round.
const ROUND_BYTES: usize = 128 * 1024;

/// `client` has sent `ESTABLISH`, and waits for the answer.
pub(crate) fn run(migrator: &Migrator, job: &Arc<Job>, client: &Client) {
    let (server, inbox) = (&migrator.server, Arc::<Inbox>::default());
    server.feed(client.address, Feed::Divert(inbox.diversion()));
    let begun = begin(migrator, job);
    let mut answer = Output::default();
    match &begun {
        Ok(_) => Reply::new(&mut answer, Protocol::Resp2).ok(),
        Err(failure) => Reply::new(&mut answer, Protocol::Resp2).error(format!("ERR {failure}")),
    }
    server.feed(client.address, Feed::Bytes(answer));
    let outcome = begun.and_then(|guard| Importer::new(migrator, client, inbox, guard).run());
    server.feed(client.address, Feed::End);
    job.finish(outcome.unwrap_or_else(Outcome::Failed));
}

/// Marks the slots, once nothing is left of their earlier keys and writes may run.
fn begin(migrator: &Migrator, job: &Arc<Job>) -> Result<Guard, Failure> {
    let deadline = Instant::now() + migrator.timeout();
    let (lineage, permit) = migrator.repeat(job, move |migrator, job, cx| {
        migrator.cluster.follow_bus(cx);
        let permit = StreamPermit::ask(cx.settings(), cx.now_ms());
        let is_marked = |slot| cx.shards().any(|it| it.foreign_slots.imported.contains_key(&slot));
        let is_taken = job.slots.set.iter().any(|slot| cx.slot_len(slot) > 0 || is_marked(slot));
        match permit {
            _ if cx.settings().is_replica() => Some(Err(Failure::Failover)),
            _ if !job.is_running() => Some(Err(Failure::Aborted("Cancelled".to_owned()))),
            Some(permit) if !is_taken => {
                mark_slots(job, cx);
                Some(Ok((Lineage::of(cx), permit)))
            }
            _ if Instant::now() < deadline => None,
            Some(_) => Some(Err(Failure::StaleKeys)),
            None => Some(Err(Failure::WritesPaused)),
        }
    })??;
    Ok(Guard { job: Arc::clone(job), lineage, permit })
}

/// Only replicas need to be told. After a restart, the keys of another master's slots are deleted
/// anyway.
fn mark_slots(job: &Job, cx: &mut AllShards) {
    let name = job.name();
    cx.follow_import(ImportMark::Running {
        name: name.as_bytes(),
        ranges: job.slots.ranges.clone(),
    });
    cx.effect_for(Targets::REPLICAS, |effect| {
        effect.args(["CLUSTER", "SYNCSLOTS", "ESTABLISH", "SOURCE"]).arg(job.source.as_bytes());
        effect.arg("NAME").arg(name.as_bytes()).args(job.slots.words());
    });
}

/// Shows the slots' keys, if they have any.
fn unmark_slots(job: &Job, cx: &mut AllShards) {
    cx.follow_import(ImportMark::Ended { name: job.name().as_bytes(), has_succeeded: true });
}

/// Has the keys of an import that has failed deleted. The caller must be alone in its round.
pub(crate) fn discard(migrator: &Migrator, job: &Job, cx: &mut AllShards) {
    cx.lose_import(job.name().as_bytes());
    migrator.cluster.follow_bus(cx);
}

/// How far the replicas and the append-only file have to come.
#[derive(Clone, Copy)]
struct Durability {
    offset: u64,
    appended_bytes: u64,
}

struct Importer<'a> {
    migrator: &'a Migrator,
    job: Arc<Job>,
    client: &'a Client,
    inbox: Arc<Inbox>,
    reader: StreamReader,
    replayer: Replayer<'a>,
    /// It is away while a task takes the slots over.
    machine: Option<Import>,
    awaited: Option<Durability>,
    ticked: Instant,
    outcome: Option<Outcome>,
}

impl<'a> Importer<'a> {
    fn new(migrator: &'a Migrator, client: &'a Client, inbox: Arc<Inbox>, guard: Guard) -> Self {
        let (job, timeout_ms) = (Arc::clone(&guard.job), migrator.timeout().as_millis() as u64);
        let now_ms = migrator.cluster.with_bus(|bus| bus.now_ms);
        Importer {
            migrator,
            machine: Some(Import::new(job.slots.set.clone(), job.source, timeout_ms, now_ms)),
            job,
            client,
            inbox,
            reader: StreamReader::new(0, 0, 1),
            replayer: Replayer::new(migrator, client, guard),
            awaited: None,
            ticked: Instant::now(),
            outcome: None,
        }
    }

    fn run(mut self) -> Result<Outcome, Failure> {
        let mut bytes = Vec::new();
        let outcome = loop {
            if let Err(failure) = self.turn(&mut bytes) {
                self.handle(ImportEvent::Stopped(Outcome::Failed(failure)))?;
            }
            if let Some(outcome) = self.outcome.take() {
                break outcome;
            } else if self.migrator.server.is_stopping() {
                return Err(Failure::Stopping);
            }
        };
        match outcome {
            Outcome::Success => self.open_slots()?,
            _ => self.drop_slots(&outcome)?,
        }
        Ok(outcome)
    }

    fn turn(&mut self, bytes: &mut Vec<u8>) -> Result<(), Failure> {
        let is_open =
            self.inbox.take(bytes, if self.awaited.is_some() { SHORT_TICK } else { TICK });
        if bytes.len() >= FULL_BYTES {
            // Any feed makes the core look at the inbox again.
            self.migrator.server.feed(self.client.address, Feed::Bytes(Output::default()));
        }
        for piece in bytes.chunks(ROUND_BYTES) {
            self.handle(ImportEvent::Heard)?;
            if self.outcome.is_some() {
                return Ok(());
            }
            self.reader.feed(piece);
            let parsed = self.reader.parse(&self.migrator.server.commands);
            parsed.map_err(|error| Failure::Command(error.kind.to_string()))?;
            for message in self.replayer.run(self.reader.take())? {
                self.job.status().heard_ms = unix_ms();
                self.handle(ImportEvent::Received(message))?;
            }
        }
        if !is_open {
            return Err(Failure::SourceLost);
        }
        if self.awaited.take_if(|awaited| awaited.is_reached(self.migrator)).is_some() {
            self.handle(ImportEvent::Secured)?;
        }
        if self.ticked.elapsed() >= TICK {
            self.ticked = Instant::now();
            self.handle(ImportEvent::Tick)?;
        }
        Ok(())
    }

    fn handle(&mut self, event: ImportEvent) -> Result<(), Failure> {
        let mut machine = self.machine.take().ok_or(Failure::Stopping)?;
        let event = self.job.outcome().map_or(event, ImportEvent::Stopped);
        let action;
        if let ImportEvent::Received(Message::FailoverGranted { .. }) = event {
            let guard = self.replayer.guard.clone();
            (action, machine) = self.migrator.in_sequence(move |migrator, cx| {
                (take_over(migrator, &guard, &mut machine, event, cx), machine)
            })?;
        } else {
            action = self.migrator.cluster.with_bus(|bus| machine.handle(event, bus));
        }
        self.job.enter(self.machine.insert(machine).state());
        match action {
            None => {}
            Some(ImportAction::Send(message)) => self.send(&message),
            Some(ImportAction::Secure) => self.awaited = Some(self.secure()?),
            Some(ImportAction::TakeOver) => self.await_echo()?,
            Some(ImportAction::Finish(outcome)) => self.outcome = Some(outcome),
        }
        Ok(())
    }

    fn await_echo(&mut self) -> Result<(), Failure> {
        let started = Instant::now();
        while self.outcome.is_none() && !self.migrator.server.is_stopping() {
            thread::sleep((started.elapsed() / 8).clamp(SHORT_TICK, TICK));
            self.handle(ImportEvent::Tick)?;
        }
        Ok(())
    }

    fn send(&self, message: &Message) {
        let mut output = Output::default();
        message.write(&mut output);
        self.migrator.server.feed(self.client.address, Feed::Bytes(output));
    }

    fn secure(&self) -> Result<Durability, Failure> {
        let (server, guard) = (&self.migrator.server, self.replayer.guard.clone());
        let checked = self.migrator.in_sequence(move |_, cx| guard.check(cx))?;
        let checked = checked.and_then(|()| self.replayer.wait_for_memory());
        checked.unwrap_or_else(|failure| self.job.fail(failure));
        let offset = server.replication().map_or(0, |replication| {
            let offset = replication.written_offset();
            replication.ask_for_acknowledgements();
            offset
        });
        Ok(Durability {
            offset,
            appended_bytes: server.storage().map_or(0, |it| it.appended_bytes()),
        })
    }

    /// Lets the writes in, once a restart would find the claim in `nodes.conf`.
    fn open_slots(&self) -> Result<(), Failure> {
        while self.migrator.receive(&self.migrator.cluster.when_saved())? != Some(None) {
            thread::sleep(10 * TICK);
        }
        self.announce_end(true)
    }

    fn drop_slots(&self, outcome: &Outcome) -> Result<(), Failure> {
        let farewell = self.machine.as_ref().and_then(|machine| machine.farewell(outcome));
        let (job, outcome) = (Arc::clone(&self.job), outcome.clone());
        self.migrator.in_sequence(move |migrator, cx| {
            job.finish(outcome);
            discard(migrator, &job, cx);
        })?;
        farewell.iter().for_each(|message| self.send(message));
        self.migrator.server.feed(self.client.address, Feed::End);
        self.announce_end(false)
    }

    /// A Valkey replica shows the keys as soon as it hears of the end, so a failure is told only
    /// after they are deleted.
    fn announce_end(&self, has_succeeded: bool) -> Result<(), Failure> {
        self.migrator.repeat(&self.job, move |_, job, cx| {
            set_paused(cx, job, false);
            let is_master = !cx.settings().is_replica();
            if is_master && cx.settings().holds_writes(cx.now_ms())
                || !has_succeeded && has_stale_keys(cx, job)
            {
                return None;
            }
            unmark_slots(job, cx);
            if is_master {
                let failure = (!has_succeeded).then_some("The import has failed on the master");
                cx.propagate_end_of_import(job.name().as_bytes(), failure);
            }
            Some(())
        })
    }
}

/// Gives the grant to the state machine at one position, at which the keys are known to be whole.
fn take_over(
    migrator: &Migrator,
    guard: &Guard,
    machine: &mut Import,
    grant: ImportEvent,
    cx: &mut AllShards,
) -> Option<ImportAction> {
    let job = &guard.job;
    guard.check(cx).unwrap_or_else(|failure| job.fail(failure));
    let event = job.outcome().map_or(grant, ImportEvent::Stopped);
    let action = migrator.cluster.with_bus(|bus| machine.handle(event, bus));
    if action == Some(ImportAction::TakeOver) {
        job.status().is_committed = true;
        unmark_slots(job, cx);
        set_paused(cx, job, true);
        migrator.cluster.follow_bus(cx);
    }
    action
}

impl Durability {
    fn is_reached(self, migrator: &Migrator) -> bool {
        let (server, config) = (&migrator.server, migrator.server.config());
        let is_logged = !config.appendonly
            || server.storage().is_ok_and(|storage| match config.disk.appendfsync {
                Fsync::No => storage.unwritten_bytes() == 0,
                _ => storage.is_synced(self.appended_bytes),
            });
        let needed_count = migrator.cluster.with_bus(|bus| bus.electable_replica_count());
        let count = server.replication().map_or(0, |it| it.count_replicas_at(self.offset, false));
        is_logged && count >= needed_count
    }
}
