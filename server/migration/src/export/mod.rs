//! The source's thread: it sends the snapshot and the stream, and pauses the slots.

mod encode;
mod filter;
mod snapshot;
mod tap;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use rondo_engine::scripts::HasPrograms;
use rondo_resp::{Output, Protocol, Reply};
use rondo_store::Content;

use self::filter::WriteFilter;
use self::snapshot::{LargeKey, ShardCursor, Slice};
use self::tap::{Item, Tap};
use crate::Migrator;
use crate::job::{Job, unix_ms};
use crate::link::Link;
use crate::migrator::{Lineage, SHORT_TICK, TICK, has_stale_keys, set_paused};
use crate::protocol::{Export, ExportAction, ExportEvent, ExportRules, Failure, Outcome};

const SEND_BYTES: usize = 64 * 1024;

pub(crate) fn run(migrator: &Migrator, job: &Arc<Job>) {
    let outcome = export(migrator, job).unwrap_or_else(Outcome::Failed);
    job.finish(outcome);
}

fn export(migrator: &Migrator, job: &Arc<Job>) -> Result<Outcome, Failure> {
    let mut link = Link::open(migrator, job, &job.target)?;
    job.enter("reading-establish-response");
    let (source, name) = (job.source.to_string(), job.id.to_string());
    let words = ["SYNCSLOTS", "ESTABLISH", "SOURCE", &source, "NAME", &name].map(String::from);
    link.require(words.into_iter().chain(job.slots.words()), Failure::Refused)?;

    let mut exporter = Exporter::begin(migrator, job, link)?;
    let outcome = exporter.run();
    let paused = exporter.paused;
    drop(exporter);
    if outcome != Outcome::Success {
        job.finish(outcome.clone());
    }
    let own_job = Arc::clone(job);
    migrator.in_sequence(move |migrator, cx| {
        // The writes that have waited must find the slots' new owner.
        migrator.cluster.follow_bus(cx);
        set_paused(cx, &own_job, false);
        cx.abandon_slot_copies(own_job.number);
        Tap::close(migrator, cx, own_job.number);
    })?;
    job.status().pause_ms = paused.map_or(0, |since| since.elapsed().as_millis() as u64);
    if outcome == Outcome::Success {
        migrator.repeat(job, |_, job, cx| (!has_stale_keys(cx, job)).then_some(()))?;
    }
    Ok(outcome)
}

struct Exporter<'a> {
    migrator: &'a Migrator,
    job: &'a Arc<Job>,
    machine: Export,
    /// `None` once it is lost.
    link: Option<Link>,
    output: Output,
    tap: Tap,
    items: Receiver<Item>,
    filter: WriteFilter,
    lineage: Lineage,
    /// The shards that have more to copy.
    copying_count: usize,
    paused: Option<Instant>,
    outcome: Option<Outcome>,
}

impl<'a> Exporter<'a> {
    fn begin(migrator: &'a Migrator, job: &'a Arc<Job>, link: Link) -> Result<Self, Failure> {
        let (config, (sender, items)) = (migrator.server.config(), mpsc::channel());
        let limit_bytes = match config.client_output_buffer_limit.replica.hard_bytes {
            0 => usize::MAX,
            limit_bytes => limit_bytes,
        };
        let tap =
            Tap { job: Arc::clone(job), items: sender, backlog_bytes: Arc::default(), limit_bytes };
        let own_tap = tap.clone();
        let lineage = migrator.in_sequence(move |migrator, cx| {
            own_tap.open(migrator, cx);
            Lineage::of(cx)
        })?;
        let cursors = ShardCursor::all(&tap, lineage, migrator.server.shard_count());
        let copying_count = cursors.len();
        cursors.into_iter().for_each(|cursor| cursor.submit(&migrator.server));

        let rules = ExportRules {
            silence_timeout_ms: migrator.timeout().as_millis() as u64,
            pause_timeout_ms: config.cluster.migration_pause_timeout_ms,
            backlog_bytes: config.cluster.migration_backlog_bytes.unwrap_or(usize::MAX),
        };
        let now_ms = migrator.cluster.with_bus(|bus| bus.now_ms);
        let mut output = Output::default();
        Export::GREETING.iter().for_each(|message| message.write(&mut output));
        write_functions(migrator, &mut output);
        Ok(Exporter {
            migrator,
            job,
            machine: Export::new(job.slots.set.clone(), job.target, rules, now_ms),
            link: Some(link),
            output,
            tap,
            items,
            filter: WriteFilter::new(),
            lineage,
            copying_count,
            paused: None,
            outcome: None,
        })
    }

    fn run(&mut self) -> Outcome {
        loop {
            if let Err(failure) = self.turn() {
                self.handle(ExportEvent::Stopped(Outcome::Failed(failure)));
            }
            if let Some(outcome) = self.outcome.take() {
                return outcome;
            } else if self.migrator.server.is_stopping() {
                return Outcome::Failed(Failure::Stopping);
            }
        }
    }

    /// Waits for the target or for the shards, whichever has the next step.
    fn turn(&mut self) -> Result<(), Failure> {
        let awaits_target = self.machine.awaits_target();
        self.receive_messages(if awaits_target { SHORT_TICK } else { Duration::ZERO });
        let backlog_bytes =
            self.send_items(if awaits_target { Duration::ZERO } else { SHORT_TICK })?;
        self.handle(ExportEvent::Tick { backlog_bytes });
        self.job.status().backlog_bytes = backlog_bytes;
        self.flush();
        Ok(())
    }

    fn receive_messages(&mut self, mut wait: Duration) {
        loop {
            let Some(link) = &mut self.link else { return thread::sleep(wait) };
            match link.receive(std::mem::take(&mut wait)) {
                Ok(None) => return,
                Ok(Some(message)) => {
                    self.job.status().heard_ms = unix_ms();
                    self.handle(ExportEvent::Received(message));
                }
                Err(failure) => self.lose_link(failure),
            }
        }
    }

    /// Sends what is queued, for at most a tick. Returns how much of the stream is then unsent.
    fn send_items(&mut self, mut wait: Duration) -> Result<usize, Failure> {
        let started = Instant::now();
        while started.elapsed() < TICK && self.outcome.is_none() {
            // During the snapshot a further slice is sure to follow soon.
            let wait = if self.copying_count > 0 { TICK } else { std::mem::take(&mut wait) };
            let Ok(item) = self.items.recv_timeout(wait) else {
                return Ok(self.filter.held_bytes());
            };
            // What the filter holds back counts against the limit too.
            let mut passed_bytes = self.filter.held_bytes();
            match item {
                Item::Writes(writes) => {
                    passed_bytes += writes.len();
                    if self.machine.is_streaming() {
                        let commands = &self.migrator.server.commands;
                        self.filter.pass(&writes, commands, &mut self.output)?;
                    }
                }
                Item::Slice(slice) => self.send_slice(slice)?,
                Item::Pause => self.handle(ExportEvent::StreamSent),
            }
            let backlog_bytes = &self.tap.backlog_bytes;
            backlog_bytes.fetch_add(self.filter.held_bytes(), Ordering::Relaxed);
            backlog_bytes.fetch_sub(passed_bytes, Ordering::Relaxed);
            if self.output.len() >= SEND_BYTES {
                self.flush();
            }
        }
        Ok(self.tap.backlog_bytes.load(Ordering::Relaxed))
    }

    /// A shard makes its next slice while this one is sent, so a slow target slows the shards.
    fn send_slice(&mut self, slice: Slice) -> Result<(), Failure> {
        let Slice { commands, large_keys, key_count, finished_slots, unfinished_slot, next } =
            slice;
        self.copying_count -= usize::from(next.is_none());
        next.into_iter().for_each(|cursor| cursor.submit(&self.migrator.server));
        self.flush();
        self.output = commands;
        for large_key in large_keys {
            self.send_large_key(large_key)?;
        }
        finished_slots.into_iter().for_each(|slot| self.filter.finish_slot(slot, &mut self.output));
        unfinished_slot.into_iter().for_each(|slot| self.filter.begin_slot(slot));
        self.delay(key_count);
        if self.copying_count == 0 {
            self.handle(ExportEvent::SnapshotSent);
        }
        Ok(())
    }

    fn send_large_key(
        &mut self,
        LargeKey { key, value, deadline_ms }: LargeKey,
    ) -> Result<(), Failure> {
        let Some(link) = &mut self.link else { return Ok(()) };
        let mut is_lost = false;
        let drain = |output: &mut Output| -> io::Result<()> {
            if output.len() >= SEND_BYTES {
                link.send(output).inspect_err(|_| is_lost = true)?;
                output.clear();
            }
            Ok(())
        };
        let content = Content::Value(&value);
        match encode::write_large_key(&mut self.output, &key, content, deadline_ms, drain) {
            Err(_) if is_lost => self.lose_link(Failure::TargetLost),
            outcome => outcome.map_err(|error| Failure::Command(error.to_string()))?,
        }
        Ok(())
    }

    /// Obeys `rdb-key-save-delay`, in steps between which the migration can end.
    fn delay(&mut self, key_count: usize) {
        let delay_us = || self.migrator.server.config().disk.key_save_delay_us;
        let started = Instant::now();
        while self.outcome.is_none()
            && started.elapsed()
                < Duration::from_micros(delay_us().saturating_mul(key_count as u64))
        {
            self.flush();
            self.receive_messages(TICK);
            self.handle(ExportEvent::Tick { backlog_bytes: usize::MAX });
        }
    }

    fn flush(&mut self) {
        let link = self.link.as_mut().filter(|_| !self.output.is_empty());
        let is_lost = link.is_some_and(|link| link.send(&self.output).is_err());
        self.output.clear();
        if is_lost {
            self.lose_link(Failure::TargetLost);
        }
    }

    /// A target that gives up says why before it closes the link.
    fn lose_link(&mut self, failure: Failure) {
        let mut link = self.link.take();
        while let Some(Ok(Some(message))) = link.as_mut().map(|it| it.receive(Duration::ZERO)) {
            self.handle(ExportEvent::Received(message));
        }
        self.handle(ExportEvent::Stopped(Outcome::Failed(failure)));
    }

    fn handle(&mut self, event: ExportEvent) {
        // The lock is held across the step, so that a job is either stopped or granted.
        let mut status = self.job.status();
        let event = status.outcome.clone().map_or(event, ExportEvent::Stopped);
        let action = self.migrator.cluster.with_bus(|bus| self.machine.handle(event, bus));
        status.is_committed |= self.machine.is_granted();
        drop(status);
        self.job.enter(self.machine.state());
        match action {
            None => {}
            Some(ExportAction::Send(message)) => message.write(&mut self.output),
            Some(ExportAction::Pause) => self.pause(),
            Some(ExportAction::Finish(outcome)) => self.outcome = Some(outcome),
        }
    }

    fn pause(&mut self) {
        let timeout_ms = self.migrator.server.config().cluster.migration_pause_timeout_ms;
        let timeout = Duration::from_millis(timeout_ms);
        if self.link.as_ref().is_none_or(|link| link.set_send_timeout(timeout).is_err()) {
            return self.lose_link(Failure::TargetLost);
        }
        self.paused = Some(Instant::now());
        let (tap, lineage) = (self.tap.clone(), self.lineage);
        self.migrator.server.in_sequence(move |cx| match lineage.check(cx) {
            Ok(()) => {
                set_paused(cx, &tap.job, true);
                cx.mark_stream(move |_| tap.send(Item::Pause));
            }
            Err(failure) => tap.job.fail(failure),
        });
    }
}

/// The keys' users may call the source's functions, so the target gets them, as it does in Redis.
fn write_functions(migrator: &Migrator, output: &mut Output) {
    let settings = migrator.server.settings();
    let mut sources = settings.programs().libraries.iter().map(|it| &it.source).peekable();
    if sources.peek().is_some() {
        let payload = rondo_rdb::dump_functions(sources, encode::payload_options());
        Reply::new(output, Protocol::Resp2).bulks([
            b"FUNCTION",
            &b"RESTORE"[..],
            &payload,
            b"REPLACE",
        ]);
    }
}
