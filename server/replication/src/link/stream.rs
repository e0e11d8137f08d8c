//! Runs a master's stream on the cores, and tells the master how far that has come.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rondo_config::Fsync;
use rondo_config::settings::StreamPermit;
use rondo_engine::{Context, Task};
use rondo_loading::{RecordBatch, RecordError, ReplayObserver};
use rondo_model::Targets;
use rondo_resp::Output;
use rondo_sequence::ShardSet;

use super::{MasterConnection, MasterLink, Result};
use crate::error::LinkError;
use crate::protocol::{MasterReader, RawRecords, request};
use crate::replicator::TICK;

/// This many rounds keep the shards busy. The rest of the stream waits in the master's buffer.
const ROUNDS_IN_FLIGHT: usize = 8;
/// One core runs this many commands for less than it costs to wake another.
const BRIEF_COMMANDS: usize = 32;
const ACKNOWLEDGEMENT_PERIOD: Duration = Duration::from_millis(900);
const HOLD_POLL: Duration = Duration::from_millis(10);
/// This is more than a failing append-only file keeps, with which the stream goes on.
const UNWRITTEN_MAX_BYTES: usize = 32 << 20;
const SYNC_POLL: Duration = Duration::from_millis(2);

impl MasterLink {
    pub(super) fn run_stream(&self, connection: &mut MasterConnection) -> Result<Infallible> {
        let socket = connection.plain_socket()?;
        let shared = SessionState { link: self.clone(), failure: OnceLock::new(), socket };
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
    /// The link's socket, unless it carries TLS.
    socket: Option<TcpStream>,
}

impl SessionState {
    /// Passes on the bytes of records that have run. The core that has run them answers the master
    /// itself, since waking the link's thread would cost more than all the rest of a `WAIT`.
    fn pass_on(&self, records: ParsedRecords) {
        let mut offset = 0;
        self.link.replicator.extend_stream(|stream| {
            records.raw.pass_on(stream);
            offset = stream.history.point.offset;
        });
        if let Some(socket) = self.socket.as_ref().filter(|_| records.are_acknowledged) {
            rondo_net::send_without_waiting(socket, &acknowledgement(offset, None).contiguous());
        }
    }
}

/// Whole records of the stream, parsed and as bytes.
struct ParsedRecords {
    batch: Arc<RecordBatch>,
    raw: RawRecords,
    /// Whether the master is told at once when they have run.
    are_acknowledged: bool,
}

fn acknowledgement(offset: u64, synced_offset: Option<u64>) -> Output {
    let mut words = vec!["REPLCONF".to_owned(), "ACK".to_owned(), offset.to_string()];
    words.extend(synced_offset.iter().flat_map(|at| ["FACK".to_owned(), at.to_string()]));
    request(&words)
}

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
            let mut is_asked = master_reader.take_question();
            if let Some((batch, raw)) = master_reader.take() {
                // With an append-only file, the question also starts a sync.
                let may_delegate = self.shared.socket.is_some() && !server.config().appendonly;
                let are_acknowledged = may_delegate && std::mem::take(&mut is_asked);
                self.submit(Some(ParsedRecords { batch: Arc::new(batch), raw, are_acknowledged }));
            }
            self.resubmit_postponed()?;
            self.wait_for_fewer(ROUNDS_IN_FLIGHT)?;
            parsed?;
            self.wait_for_disk();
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
        let mut tasks = records.as_ref().map_or_else(Vec::new, |records| {
            Arc::clone(&records.batch).into_tasks(server, Targets::AOF, guard())
        });
        let is_brief =
            records.as_ref().is_none_or(|it| it.batch.commands().len() <= BRIEF_COMMANDS);
        let (guard, (sender, passed)) = (guard(), mpsc::channel());
        tasks.push(Task::new(ShardSet::of(0), move |cx| {
            let records = records.filter(|_| guard.shared.link.is_in_force(cx));
            let (is_permitted, shared) = (guard.is_permitted(cx), guard.shared);
            cx.mark_stream(move |_| {
                match records.filter(|_| shared.failure.get().is_none()) {
                    Some(records) if is_permitted => shared.pass_on(records),
                    Some(postponed) => _ = sender.send(postponed),
                    None => {}
                }
                drop(sender);
            });
        }));
        tasks.iter_mut().for_each(|task| task.is_brief = is_brief);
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

    /// While the disk stalls, the rest of the stream waits in the master's buffer.
    fn wait_for_disk(&mut self) {
        let server = &self.link.replicator.server;
        while server.storage().is_ok_and(|it| it.unwritten_bytes() > UNWRITTEN_MAX_BYTES)
            && self.link.is_wanted()
        {
            thread::sleep(HOLD_POLL);
            self.connection.reset_timeout();
        }
    }

    /// Waits until all that was submitted has run, and has been given to the append-only file. A
    /// round's own marker may come before some of its effects, so an empty round follows.
    fn settle(&mut self) -> Result<()> {
        if self.link.replicator.server.config().appendonly {
            self.submit(None);
        }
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
        self.acknowledged = Instant::now();
        self.connection.send(&acknowledgement(offset, self.synced_offset).contiguous())
    }
}
