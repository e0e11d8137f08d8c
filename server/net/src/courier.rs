//! The thread that carries the keys of `MIGRATE`, so that no core waits for another server.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use rondo_engine::client::Gauge;
use rondo_engine::error::{ClusterError, Quoted};
use rondo_engine::migration::{Courier, Destination, Receipt, Shipment};
use rondo_resp::{Output, Protocol, Reply};

use crate::TlsContext;
use crate::blocking::{Stream, dial, set_timeouts};

/// As in Redis, so many connections are kept, each for so long after its last use.
const KEPT_MAX: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(10);
const WRITE_BYTES: usize = 32 * 1024;
const LINE_MAX_BYTES: u64 = 4096;

struct Desk {
    shipments: Sender<Shipment>,
    connection_count: Arc<Gauge>,
}

impl Courier for Desk {
    fn send(&self, shipment: Shipment) {
        self.shipments.send(shipment).expect("the courier lasts as long as the process");
    }

    fn connection_count(&self) -> usize {
        self.connection_count.get() as usize
    }
}

/// The engine's side, and the work for a thread of its own.
pub fn courier(tls: TlsContext) -> (Arc<dyn Courier>, impl FnOnce() + Send) {
    let ((shipments, inbox), count) = (channel(), Arc::<Gauge>::default());
    let desk = Arc::new(Desk { shipments, connection_count: Arc::clone(&count) });
    (desk, move || Carrier { tls, kept: Vec::new() }.run(&inbox, &count))
}

/// Why a connection can be used no longer.
enum Fault {
    Connecting(io::Error),
    Writing(io::Error),
    Reading(io::Error),
    /// Of `AUTH` or `SELECT`.
    Refusal(ClusterError),
    Unsendable(rondo_engine::Error),
}

impl Fault {
    /// Whether the target may just have closed a connection that was kept.
    fn is_worth_retrying(&self) -> bool {
        matches!(self, Fault::Writing(error) | Fault::Reading(error)
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
    }

    fn into_error(self) -> rondo_engine::Error {
        match self {
            // Redis notices a refused connection only as it writes.
            Fault::Connecting(error) if error.kind() != ErrorKind::ConnectionRefused => {
                ClusterError::TargetUnreachable.into()
            }
            Fault::Connecting(_) | Fault::Writing(_) => {
                ClusterError::TargetSilent("writing").into()
            }
            Fault::Reading(_) => ClusterError::TargetSilent("reading").into(),
            Fault::Refusal(error) => error.into(),
            Fault::Unsendable(error) => error,
        }
    }
}

struct Carrier {
    tls: TlsContext,
    /// The longest unused comes first.
    kept: Vec<Connection>,
}

impl Carrier {
    fn run(mut self, inbox: &Receiver<Shipment>, connection_count: &Gauge) {
        loop {
            self.kept.retain(|connection| connection.used.elapsed() < KEPT_FOR);
            connection_count.set(self.kept.len() as u64);
            let left = |oldest: &Connection| KEPT_FOR.saturating_sub(oldest.used.elapsed());
            match inbox.recv_timeout(self.kept.first().map_or(Duration::MAX, left)) {
                Ok(shipment) => {
                    let mut receipt = Receipt::default();
                    if let Err(fault) = self.carry(&shipment, &mut receipt) {
                        receipt.error.get_or_insert(fault.into_error());
                    }
                    connection_count.set(self.kept.len() as u64);
                    shipment.finish(receipt);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn carry(&mut self, shipment: &Shipment, receipt: &mut Receipt) -> Result<(), Fault> {
        let fits = |connection: &Connection| connection.destination == shipment.destination;
        if let Some(index) = self.kept.iter().position(fits) {
            let connection = self.kept.remove(index);
            match self.carry_over(connection, shipment, receipt) {
                Err(fault) if fault.is_worth_retrying() && receipt.is_taken.is_empty() => {}
                outcome => return outcome,
            }
        }
        self.carry_over(Connection::open(shipment, &self.tls)?, shipment, receipt)
    }

    fn carry_over(
        &mut self,
        mut connection: Connection,
        shipment: &Shipment,
        receipt: &mut Receipt,
    ) -> Result<(), Fault> {
        connection.restore(shipment, receipt)?;
        connection.used = Instant::now();
        self.kept.push(connection);
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_MAX));
        Ok(())
    }
}

struct Connection {
    destination: Destination,
    stream: BufReader<Box<dyn Stream>>,
    /// The socket under the stream.
    socket: TcpStream,
    used: Instant,
}

impl Connection {
    /// No key is sent before the target has agreed to the login and the database.
    fn open(shipment: &Shipment, tls: &TlsContext) -> Result<Connection, Fault> {
        let destination = shipment.destination.clone();
        let connect = || {
            let socket = dial(&destination.address, shipment.timeout)?;
            let stream: Box<dyn Stream> = match destination.uses_tls {
                true => Box::new(tls.secure(socket.try_clone()?)?),
                false => Box::new(socket.try_clone()?),
            };
            Ok((BufReader::new(stream), socket))
        };
        let (stream, socket) = connect().map_err(Fault::Connecting)?;
        let mut connection = Connection { destination, stream, socket, used: Instant::now() };
        let Destination { credentials, db, .. } = &shipment.destination;
        if !credentials.is_empty() {
            connection.require("AUTH", credentials)?;
        }
        connection.require("SELECT", &[db.to_string().into()])?;
        Ok(connection)
    }

    fn require(&mut self, name: &str, arguments: &[Vec<u8>]) -> Result<(), Fault> {
        let mut output = Output::default();
        let mut request = Reply::new(&mut output, Protocol::Resp2);
        request.array(1 + arguments.len());
        request.bulk(name);
        arguments.iter().for_each(|argument| request.bulk(argument));
        self.write(&mut output)?;
        self.read_refusal()?.map_or(Ok(()), |refusal| Err(Fault::Refusal(refusal)))
    }

    fn restore(&mut self, shipment: &Shipment, receipt: &mut Receipt) -> Result<(), Fault> {
        set_timeouts(&self.socket, shipment.timeout).map_err(Fault::Writing)?;
        let mut output = Output::default();
        for index in 0..shipment.key_count() {
            shipment.write_request(index, &mut output).map_err(Fault::Unsendable)?;
            if output.len() >= WRITE_BYTES {
                self.write(&mut output)?;
            }
        }
        self.write(&mut output)?;
        for _ in 0..shipment.key_count() {
            let refusal = self.read_refusal()?;
            receipt.is_taken.push(refusal.is_none());
            refusal.into_iter().for_each(|refusal| receipt.fail(refusal));
        }
        Ok(())
    }

    fn write(&mut self, output: &mut Output) -> Result<(), Fault> {
        let stream = self.stream.get_mut();
        let written = output.slices().try_for_each(|slice| stream.write_all(slice));
        output.clear();
        written.and_then(|()| stream.flush()).map_err(Fault::Writing)
    }

    /// Reads one reply. Only `+OK` lets a key be deleted.
    fn read_refusal(&mut self) -> Result<Option<ClusterError>, Fault> {
        let mut line = Vec::new();
        let mut bounded = self.stream.by_ref().take(LINE_MAX_BYTES);
        bounded.read_until(b'\n', &mut line).map_err(Fault::Reading)?;
        match line.strip_suffix(b"\r\n") {
            Some(b"+OK") => Ok(None),
            Some([b'-', text @ ..]) => Ok(Some(ClusterError::TargetRefused(Quoted::whole(text)))),
            _ => Err(Fault::Reading(ErrorKind::InvalidData.into())),
        }
    }
}
