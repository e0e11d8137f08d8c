//! Runs a master's stream on the cores, and tells the master how far that has come.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rondo_config::Fsync;
use rondo_config::settings::StreamPermit;
use rondo_engine::loading::{RecordBatch, RecordError, ReplayObserver};
use rondo_engine::{Context, Task};
use rondo_model::Targets;
use rondo_sequence::ShardSet;

use super::{MasterConnection, MasterLink, Result};
use crate::error::LinkError;
use crate::protocol::{MasterReader, RawRecords, request};
use crate::replicator::TICK;

/// This many rounds keep the shards busy. The rest of the stream waits in the master's buffer.
const ROUNDS_IN_FLIGHT: usize = 8;
const ACKNOWLEDGEMENT_PERIOD: Duration = Duration::from_millis(900);
const HOLD_POLL: Duration = Duration::from_millis(10);
const SYNC_POLL: Duration = Duration::from_millis(2);

impl MasterLink {
    pub(super) fn run_stream(&self, connection: &mut MasterConnection) -> Result<Infallible> {
        let shared = SessionState { link: self.clone(), failure: OnceLock::new() };
        let mut session = StreamSession {
            link: self,
            connection,
            shared: Arc::new(shared),
            in_flight: VecDeque::new(),
            acknowledged: Instant::now(),
            synced_offset: None,
            awaited_sync: None,
            postponed: Vec::new(),
            permit: None,
        };
        let Err(error) = session.run();
        // A failure among the last rounds matters more than why the reading ended.
        session.settle()?;
        Err(error)
    }
}

struct SessionState {
    link: MasterLink,
    /// The first command that has failed.
    failure: OnceLock<RecordError>,
}

/// Whole records of the stream, parsed and as bytes.
type ParsedRecords = (Arc<RecordBatch>, RawRecords);

struct CommandGuard {
    shared: Arc<SessionState>,
    permit: Option<StreamPermit>,
}

impl CommandGuard {
    fn is_permitted(&self, cx: &Context) -> bool {
        self.permit.is_some_and(|permit| permit.is_valid(cx.settings()))
    }
}

impl ReplayObserver for CommandGuard {
    fn admits(&self, cx: &Context) -> bool {
        self.is_permitted(cx)
            && self.shared.link.is_in_force(cx)
            && self.shared.failure.get().is_none()
    }

    fn expects_failure(&self) -> bool {
        self.permit.is_some_and(|permit| permit.has_own_writes)
    }

    fn note_failure(&self, failure: RecordError) {
        self.shared.failure.get_or_init(|| failure);
        // The link's thread learns of it only later, and nobody may promote the replica meanwhile.
        self.shared.link.update(|status| status.has_stopped = true);
    }
}

struct StreamSession<'a, 'link> {
    link: &'a MasterLink,
    connection: &'a mut MasterConnection<'link>,
    shared: Arc<SessionState>,
    /// One channel for each submitted round, which closes when the journal has passed that round. A
    /// round that was not permitted first sends its records back.
    in_flight: VecDeque<Receiver<ParsedRecords>>,
    postponed: Vec<ParsedRecords>,
    permit: Option<StreamPermit>,
    acknowledged: Instant,
    synced_offset: Option<u64>,
    /// An offset, and how much of the append-only file has to be synced to cover it.
    awaited_sync: Option<(u64, u64)>,
}

impl StreamSession<'_, '_> {
    fn run(&mut self) -> Result<Infallible> {
        let server = &self.link.replicator.server;
        let start = self.link.replicator.stream().history.point.clone();
        let incoming_names =
            self.link.replicator.state().link.incoming_names.clone().unwrap_or_default();
        let mut master_reader = MasterReader::new(&start, server.config().databases)
            .with_incoming_names(incoming_names);
        self.link.update(|status| status.read_offset = start.offset);
        self.acknowledge(false)?;
        loop {
            let parsed = master_reader.feed(&self.connection.input, &server.commands);
            self.link.update(|status| status.read_offset += self.connection.input.len() as u64);
            self.connection.input.clear();
            if let Some((record_batch, raw)) = master_reader.take() {
                self.submit(Some((Arc::new(record_batch), raw)));
            }
            self.resubmit_postponed()?;
            self.wait_for_fewer(ROUNDS_IN_FLIGHT)?;
            parsed?;
            let is_asked = master_reader.take_question();
            if is_asked || self.acknowledged.elapsed() >= ACKNOWLEDGEMENT_PERIOD {
                self.acknowledge(is_asked)?;
            } else if self.has_newly_synced()? {
                // Only what has settled is known to have run without a failure.
                self.settle()?;
                self.send_offsets()?;
            }
            self.connection.receive()?;
        }
    }

    /// Submits the rounds again that their positions did not admit, once the stream may go on.
    fn resubmit_postponed(&mut self) -> Result<()> {
        let server = &self.link.replicator.server;
        if self.in_flight.is_empty() && self.postponed.is_empty()
            || self.permit.is_some_and(|permit| permit.is_valid(&server.settings()))
        {
            return Ok(());
        }
        self.settle()?;
        while !self.postponed.is_empty() {
            self.permit = Some(self.wait_for_permit()?);
            std::mem::take(&mut self.postponed).into_iter().for_each(|it| self.submit(Some(it)));
            self.settle()?;
        }
        Ok(())
    }

    /// `CLIENT PAUSE` keeps the data still, and so does a shutdown that waits for this server's own
    /// replicas. The master goes on hearing that the replica is alive.
    fn wait_for_permit(&mut self) -> Result<StreamPermit> {
        let replicator = &self.link.replicator;
        while self.link.is_wanted() {
            let permit = replicator.ask(|_, cx, answer| {
                _ = answer.send(StreamPermit::ask(cx.settings(), cx.now_ms()))
            });
            if let Some(permit) = permit.flatten() {
                return Ok(permit);
            }
            if self.acknowledged.elapsed() >= ACKNOWLEDGEMENT_PERIOD {
                self.acknowledge(false)?;
            }
            thread::sleep(HOLD_POLL);
            self.connection.reset_timeout();
        }
        Err(LinkError::Superseded)
    }

    /// One round runs the commands and passes their bytes on, or does neither.
    fn submit(&mut self, records: Option<ParsedRecords>) {
        let server = &self.link.replicator.server;
        let guard = || CommandGuard { shared: Arc::clone(&self.shared), permit: self.permit };
        let mut tasks = records.as_ref().map_or_else(Vec::new, |(record_batch, _)| {
            Arc::clone(record_batch).into_tasks(server, Targets::AOF, guard())
        });
        let (guard, (sender, passed)) = (guard(), mpsc::channel());
        tasks.push(Task::new(ShardSet::of(0), move |cx| {
            let records = records.filter(|_| guard.shared.link.is_in_force(cx));
            let (is_permitted, shared) = (guard.is_permitted(cx), guard.shared);
            cx.mark_stream(move |_| {
                match records.filter(|_| shared.failure.get().is_none()) {
                    Some((_, raw)) if is_permitted => {
                        shared.link.replicator.extend_stream(|stream| raw.pass_on(stream));
                    }
                    Some(postponed) => _ = sender.send(postponed),
                    None => {}
                }
                drop(sender);
            });
        }));
        server.submit_round(tasks);
        self.in_flight.push_back(passed);
    }

    fn wait_for_fewer(&mut self, count: usize) -> Result<()> {
        while self.in_flight.len() >= count
            && let Some(passed) = self.in_flight.pop_front()
        {
            self.postponed.extend(self.link.replicator.receive(&passed));
        }
        self.shared.failure.get().map_or(Ok(()), |failure| Err(failure.clone().into()))
    }

    /// Waits until all that was submitted has run and is in the append-only file. A round's own
    /// marker may come before some of its effects, so an empty round follows.
    fn settle(&mut self) -> Result<()> {
        self.submit(None);
        self.wait_for_fewer(1)
    }

    fn acknowledge(&mut self, is_asked: bool) -> Result<()> {
        self.settle()?;
        let (server, offset) = (&self.link.replicator.server, self.offset());
        let config = server.config();
        self.has_newly_synced()?;
        if let Ok(storage) = server.storage()
            && config.appendonly
            && (is_asked || config.disk.appendfsync != Fsync::No)
        {
            self.awaited_sync = Some((offset, storage.appended_bytes()));
            self.connection.set_read_timeout(SYNC_POLL)?;
        }
        self.send_offsets()
    }

    fn has_newly_synced(&mut self) -> Result<bool> {
        let Some((offset, appended_bytes)) = self.awaited_sync else { return Ok(false) };
        let server = &self.link.replicator.server;
        let is_logging = server.config().appendonly;
        let is_synced = is_logging && server.storage().is_ok_and(|s| s.is_synced(appended_bytes));
        if is_synced || !is_logging {
            (self.synced_offset, self.awaited_sync) = (is_synced.then_some(offset), None);
            self.connection.set_read_timeout(TICK)?;
        }
        Ok(is_synced)
    }

    fn offset(&self) -> u64 {
        self.link.replicator.stream().history.point.offset
    }

    fn send_offsets(&mut self) -> Result<()> {
        let offset = self.offset();
        // Once the master has changed, the offset may be that of another stream.
        if !self.link.is_wanted() {
            return Err(LinkError::Superseded);
        }
        let mut words = vec!["REPLCONF".to_owned(), "ACK".to_owned(), offset.to_string()];
        words.extend(self.synced_offset.iter().flat_map(|at| ["FACK".to_owned(), at.to_string()]));
        self.acknowledged = Instant::now();
        self.connection.send(&request(&words).contiguous())
    }
}
