//! The connection to a master. Every wait ends at `repl-timeout`, or when the master changes.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rondo_net::{BlockingStream, dial};

use super::{MasterLink, Result};
use crate::error::LinkError;
use crate::replicator::TICK;

const READ_BYTES: usize = 128 * 1024;
const LINE_MAX_BYTES: usize = 4096;

pub struct MasterConnection<'a> {
    link: &'a MasterLink,
    stream: Box<dyn BlockingStream>,
    /// The socket under the stream.
    socket: TcpStream,
    uses_tls: bool,
    buffer: Box<[u8]>,
    /// What has arrived and is not yet used.
    pub input: Vec<u8>,
    heard: Instant,
}

impl<'a> MasterConnection<'a> {
    pub fn connect(link: &'a MasterLink) -> Result<MasterConnection<'a>> {
        let socket = dial(&link.master, timeout_of(link))?;
        let (handle, plain) = (socket.try_clone()?, socket.try_clone()?);
        link.update(|status| status.socket = Some(handle));
        let uses_tls = link.replicator.server.config().replication.uses_tls;
        let stream: Box<dyn BlockingStream> = match uses_tls {
            true => Box::new(link.replicator.tls.secure(plain)?),
            false => Box::new(plain),
        };
        let buffer = vec![0; READ_BYTES].into();
        let connection = MasterConnection {
            link,
            stream,
            socket,
            uses_tls,
            buffer,
            input: Vec::new(),
            heard: Instant::now(),
        };
        connection.set_read_timeout(TICK)?;
        Ok(connection)
    }

    /// Sets how long [`MasterConnection::receive`] waits.
    pub fn set_read_timeout(&self, timeout: Duration) -> Result<()> {
        Ok(self.socket.set_read_timeout(Some(timeout))?)
    }

    /// A second handle for other threads to send on, unless the link carries TLS.
    pub fn plain_socket(&self) -> Result<Option<TcpStream>> {
        Ok((!self.uses_tls).then(|| self.socket.try_clone()).transpose()?)
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes)?;
        Ok(self.stream.flush()?)
    }

    /// Call this after a pause in reading, so that the pause does not count as the master's
    /// silence.
    pub fn reset_timeout(&mut self) {
        self.heard = Instant::now();
    }

    /// Adds to the input what arrives soon, which may be nothing.
    pub fn receive(&mut self) -> Result<()> {
        if !self.link.is_wanted() {
            return Err(LinkError::Superseded);
        }
        match self.stream.read(&mut self.buffer) {
            Ok(0) => return Err(LinkError::Closed),
            Ok(len) => {
                self.input.extend_from_slice(&self.buffer[..len]);
                self.heard = Instant::now();
                let now_ms = self.link.replicator.now_ms();
                self.link.replicator.traffic.received_bytes.add(len, now_ms);
                self.link.update(|status| status.heard_ms = now_ms);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            Err(_) if self.heard.elapsed() > timeout_of(self.link) => {
                return Err(LinkError::Silent);
            }
            Err(_) => {}
        }
        Ok(())
    }

    /// The next line that is not empty. A master sends empty ones to show that it is alive.
    pub fn line(&mut self) -> Result<Vec<u8>> {
        loop {
            match self.input.iter().position(|&byte| byte == b'\n') {
                Some(end) => {
                    let line = self.input.drain(..=end).as_slice().trim_ascii_end().to_vec();
                    if !line.is_empty() {
                        return Ok(line);
                    }
                }
                None if self.input.len() > LINE_MAX_BYTES => {
                    return Err(LinkError::refused("the handshake", &self.input));
                }
                None => self.receive()?,
            }
        }
    }
}

fn timeout_of(link: &MasterLink) -> Duration {
    Duration::from_secs(link.replicator.server.config().replication.timeout_s)
}
