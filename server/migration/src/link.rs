//! A connection to another master's client port, for a thread that may wait.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rondo_cluster::Id;
use rondo_config::HostPort;
use rondo_net::{BlockingStream, dial};
use rondo_resp::{Output, Parser, Protocol, Reply, Requests};

use crate::Migrator;
use crate::job::Job;
use crate::protocol::{Failure, Message};

/// No reply or message is longer.
const INPUT_MAX_BYTES: usize = 16 * 1024;

pub(crate) struct Link {
    stream: Box<dyn BlockingStream>,
    /// The socket under the stream.
    socket: TcpStream,
    input: Vec<u8>,
}

impl Link {
    /// Connects and logs in as a replica would. Stopping `job` cuts the link.
    pub fn open(migrator: &Migrator, job: &Job, node: &Id) -> Result<Link, Failure> {
        let config = migrator.server.config();
        let uses_tls = config.replication.uses_tls || config.cluster.uses_tls;
        let address = migrator.cluster.with_bus(|bus| {
            let node = &bus.table()[bus.table().find(node)?];
            Some(HostPort { host: node.host.clone(), port: bus.rules().port_of(node, uses_tls) })
        });
        let connect = || {
            let address = address.ok_or_else(|| io::Error::other("it has left the cluster"))?;
            let socket = dial(&address, migrator.timeout())?;
            let mut status = job.status();
            status.socket = status.outcome.is_none().then(|| socket.try_clone()).transpose()?;
            status.socket.as_ref().ok_or(ErrorKind::Interrupted)?;
            drop(status);
            let stream: Box<dyn BlockingStream> = match uses_tls {
                true => Box::new(migrator.tls.secure(socket.try_clone()?)?),
                false => Box::new(socket.try_clone()?),
            };
            Ok(Link { stream, socket, input: Vec::new() })
        };
        let mut link = connect().map_err(unreachable)?;
        let (user, password) = (&config.replication.user.0, &config.replication.password.0);
        if !password.is_empty() {
            let words = [&b"AUTH"[..], user, password].into_iter().filter(|it| !it.is_empty());
            link.call(words)?.map_err(Failure::Login)?;
        }
        Ok(link)
    }

    /// Sends `CLUSTER` with these words, and waits for its `OK`.
    pub fn require(
        &mut self,
        words: impl Iterator<Item = String>,
        refusal: fn(String) -> Failure,
    ) -> Result<(), Failure> {
        // Redis 7.0 lacks the subcommands. Redis 8 has a `SYNCSLOTS` of its own.
        const SIGNS: [&str; 2] = ["unknown subcommand", "only allowed for internal clients"];
        self.call(["CLUSTER".to_owned()].into_iter().chain(words))?.map_err(|error| {
            let is_unsupported = SIGNS.iter().any(|sign| error.contains(sign));
            if is_unsupported { Failure::Unsupported(error) } else { refusal(error) }
        })
    }

    /// The inner error is the reply, if that is not `OK`.
    fn call(
        &mut self,
        words: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<Result<(), String>, Failure> {
        let mut request = Output::default();
        Reply::new(&mut request, Protocol::Resp2).bulks(Vec::from_iter(words));
        self.send(&request).map_err(unreachable)?;
        loop {
            if let Some(end) = self.input.iter().position(|&byte| byte == b'\n') {
                let line = Vec::from_iter(self.input.drain(..=end));
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                return Ok(if line == "+OK" { Ok(()) } else { Err(line.into()) });
            }
            self.read().map_err(unreachable)?;
        }
    }

    pub fn send(&mut self, output: &Output) -> io::Result<()> {
        output.slices().try_for_each(|slice| self.stream.write_all(slice))?;
        self.stream.flush()
    }

    pub fn set_send_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_write_timeout(Some(timeout.max(Duration::from_millis(1))))
    }

    /// The next message, if one arrives within `wait`.
    pub fn receive(&mut self, wait: Duration) -> Result<Option<Message>, Failure> {
        if let Some(message) = self.take_message()? {
            return Ok(Some(message));
        }
        let outcome = if wait.is_zero() {
            let outcome = self.socket.set_nonblocking(true).and_then(|()| self.read());
            self.socket.set_nonblocking(false).and(outcome)
        } else {
            self.socket.set_read_timeout(Some(wait)).and_then(|()| self.read())
        };
        match outcome {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(Failure::TargetLost),
            _ => self.take_message(),
        }
    }

    fn take_message(&mut self) -> Result<Option<Message>, Failure> {
        let mut request = Requests::default();
        let parsed = Parser::default().parse(&self.input, INPUT_MAX_BYTES, &mut request);
        let Some(len) = parsed.or(Err(Failure::UnknownMessage))? else { return Ok(None) };
        self.input.drain(..len);
        let mut words = request.all();
        words.split_front(2);
        Message::parse(words).map(Some).ok_or(Failure::UnknownMessage)
    }

    fn read(&mut self) -> io::Result<()> {
        let mut buffer = [0; 1024];
        match self.stream.read(&mut buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(_) if self.input.len() > INPUT_MAX_BYTES => {
                return Err(ErrorKind::InvalidData.into());
            }
            Ok(len) => self.input.extend_from_slice(&buffer[..len]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn unreachable(error: io::Error) -> Failure {
    Failure::Unreachable(error.to_string())
}
