//! The thread that sends the keys of `MIGRATE`, so that no core waits for another server.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use rondo_engine::services::migration::{
    Destination, MigrateClient, MigrateJob, MigrateOutcome, MigrateRequest,
};
use rondo_model::client::Gauge;
use rondo_model::error::{ClusterError, Quoted};
use rondo_resp::{Output, Protocol, Reply};

use crate::TlsContext;
use crate::blocking::{BlockingStream, dial, set_timeouts};

/// As in Redis, up to 64 connections are cached, each for ten seconds after its last use.
const CACHED_MAX: usize = 64;
const CACHED_FOR: Duration = Duration::from_secs(10);
const WRITE_BYTES: usize = 32 * 1024;
const LINE_MAX_BYTES: u64 = 4096;

struct MigrateQueue {
    jobs: Sender<MigrateJob>,
    connection_count: Arc<Gauge>,
}

impl MigrateClient for MigrateQueue {
    fn send(&self, job: MigrateJob) {
        self.jobs.send(job).expect("the worker lasts as long as the process");
    }

    fn connection_count(&self) -> usize {
        self.connection_count.get() as usize
    }
}

/// Returns the queue that the engine fills, and the loop that a thread of its own must run.
pub fn migrate_worker(tls: TlsContext) -> (Arc<dyn MigrateClient>, impl FnOnce() + Send) {
    let ((jobs, inbox), count) = (channel(), Arc::<Gauge>::default());
    let queue = Arc::new(MigrateQueue { jobs, connection_count: Arc::clone(&count) });
    (queue, move || MigrateWorker { tls, cached: Vec::new() }.run(&inbox, &count))
}

/// Why a connection can be used no longer.
enum MigrateError {
    Connecting(io::Error),
    Writing(io::Error),
    Reading(io::Error),
    /// The target has refused `AUTH` or `SELECT`.
    Refusal(ClusterError),
    Unsendable(rondo_model::Error),
}

impl MigrateError {
    /// Whether the target may just have closed a connection that was kept.
    fn is_worth_retrying(&self) -> bool {
        matches!(self, MigrateError::Writing(error) | MigrateError::Reading(error)
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
    }

    fn into_error(self) -> rondo_model::Error {
        match self {
            // Redis notices a refused connection only as it writes.
            MigrateError::Connecting(error) if error.kind() != ErrorKind::ConnectionRefused => {
                ClusterError::TargetUnreachable.into()
            }
            MigrateError::Connecting(_) | MigrateError::Writing(_) => {
                ClusterError::TargetSilent("writing").into()
            }
            MigrateError::Reading(_) => ClusterError::TargetSilent("reading").into(),
            MigrateError::Refusal(error) => error.into(),
            MigrateError::Unsendable(error) => error,
        }
    }
}

struct MigrateWorker {
    tls: TlsContext,
    /// Cached connections, the least recently used first.
    cached: Vec<Connection>,
}

impl MigrateWorker {
    fn run(mut self, inbox: &Receiver<MigrateJob>, connection_count: &Gauge) {
        loop {
            self.cached.retain(|connection| connection.used.elapsed() < CACHED_FOR);
            connection_count.set(self.cached.len() as u64);
            let left = |oldest: &Connection| CACHED_FOR.saturating_sub(oldest.used.elapsed());
            match inbox.recv_timeout(self.cached.first().map_or(Duration::MAX, left)) {
                Ok(MigrateJob::Postponed(completion)) => completion.retry(),
                Ok(MigrateJob::Request(migrate_request)) => {
                    let mut migrate_outcome = MigrateOutcome::default();
                    if let Err(failure) = self.migrate(&migrate_request, &mut migrate_outcome) {
                        migrate_outcome.error.get_or_insert(failure.into_error());
                    }
                    connection_count.set(self.cached.len() as u64);
                    migrate_request.finish(migrate_outcome);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn migrate(
        &mut self,
        migrate_request: &MigrateRequest,
        migrate_outcome: &mut MigrateOutcome,
    ) -> Result<(), MigrateError> {
        let fits = |connection: &Connection| connection.destination == migrate_request.destination;
        if let Some(index) = self.cached.iter().position(fits) {
            let connection = self.cached.remove(index);
            match self.migrate_over(connection, migrate_request, migrate_outcome) {
                Err(failure)
                    if failure.is_worth_retrying() && migrate_outcome.is_taken.is_empty() => {}
                outcome => return outcome,
            }
        }
        self.migrate_over(
            Connection::open(migrate_request, &self.tls)?,
            migrate_request,
            migrate_outcome,
        )
    }

    fn migrate_over(
        &mut self,
        mut connection: Connection,
        migrate_request: &MigrateRequest,
        migrate_outcome: &mut MigrateOutcome,
    ) -> Result<(), MigrateError> {
        connection.restore(migrate_request, migrate_outcome)?;
        connection.used = Instant::now();
        self.cached.push(connection);
        self.cached.drain(..self.cached.len().saturating_sub(CACHED_MAX));
        Ok(())
    }
}

struct Connection {
    destination: Destination,
    stream: BufReader<Box<dyn BlockingStream>>,
    /// The socket under the stream.
    socket: TcpStream,
    /// What the socket's timeouts are set to.
    timeout: Duration,
    used: Instant,
}

impl Connection {
    /// No key is sent before the target has agreed to the login and the database.
    fn open(
        migrate_request: &MigrateRequest,
        tls: &TlsContext,
    ) -> Result<Connection, MigrateError> {
        let destination = migrate_request.destination.clone();
        let connect = || {
            let socket = dial(&destination.address, migrate_request.timeout)?;
            let stream: Box<dyn BlockingStream> = match destination.uses_tls {
                true => Box::new(tls.secure(socket.try_clone()?)?),
                false => Box::new(socket.try_clone()?),
            };
            Ok((BufReader::new(stream), socket))
        };
        let (stream, socket) = connect().map_err(MigrateError::Connecting)?;
        let (timeout, used) = (migrate_request.timeout, Instant::now());
        let mut connection = Connection { destination, stream, socket, timeout, used };
        let Destination { credentials, db, .. } = &migrate_request.destination;
        if !credentials.is_empty() {
            connection.require("AUTH", credentials)?;
        }
        connection.require("SELECT", &[db.to_string().into()])?;
        Ok(connection)
    }

    fn require(&mut self, name: &str, arguments: &[Vec<u8>]) -> Result<(), MigrateError> {
        let mut output = Output::default();
        Reply::new(&mut output, Protocol::Resp2).bulks([&[name.into()], arguments].concat());
        self.write(&mut output)?;
        self.read_refusal()?.map_or(Ok(()), |refusal| Err(MigrateError::Refusal(refusal)))
    }

    fn restore(
        &mut self,
        migrate_request: &MigrateRequest,
        migrate_outcome: &mut MigrateOutcome,
    ) -> Result<(), MigrateError> {
        if self.timeout != migrate_request.timeout {
            self.timeout = migrate_request.timeout;
            set_timeouts(&self.socket, self.timeout).map_err(MigrateError::Writing)?;
        }
        let mut output = Output::default();
        for index in 0..migrate_request.key_count() {
            migrate_request.write_request(index, &mut output).map_err(MigrateError::Unsendable)?;
            if output.len() >= WRITE_BYTES {
                self.write(&mut output)?;
            }
        }
        self.write(&mut output)?;
        for _ in 0..migrate_request.key_count() {
            let refusal = self.read_refusal()?;
            migrate_outcome.is_taken.push(refusal.is_none());
            refusal.into_iter().for_each(|refusal| migrate_outcome.fail(refusal));
        }
        Ok(())
    }

    fn write(&mut self, output: &mut Output) -> Result<(), MigrateError> {
        let stream = self.stream.get_mut();
        let written = output.slices().try_for_each(|slice| stream.write_all(slice));
        output.clear();
        written.and_then(|()| stream.flush()).map_err(MigrateError::Writing)
    }

    /// Reads one reply. Only `+OK` lets a key be deleted.
    fn read_refusal(&mut self) -> Result<Option<ClusterError>, MigrateError> {
        let mut line = Vec::new();
        let mut bounded = self.stream.by_ref().take(LINE_MAX_BYTES);
        bounded.read_until(b'\n', &mut line).map_err(MigrateError::Reading)?;
        match line.strip_suffix(b"\r\n") {
            Some(b"+OK") => Ok(None),
            Some([b'-', text @ ..]) => Ok(Some(ClusterError::TargetRefused(Quoted::whole(text)))),
            _ => Err(MigrateError::Reading(ErrorKind::InvalidData.into())),
        }
    }
}
