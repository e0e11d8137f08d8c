//! One TLS connection: records in and out, and the count of plain bytes behind them.

use std::io::{self, Read, Write};
use std::mem;

use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
use rondo_engine::io::{Events, PROMPT_SEND_BYTES, SocketId};
use rondo_resp::Output;

use super::{TlsError, ffi};
use crate::outbox::{Outbox, Pool};

/// Encryption stops while this much is unsent, so that a large reply stays shared with the store
/// and is encrypted a slice at a time. A send this large is reported promptly, which resumes it.
const WINDOW_BYTES: usize = 8 * PROMPT_SEND_BYTES;
/// The most plain bytes that a record holds.
const RECORD_BYTES: usize = 16 << 10;

/// Buffers that all sessions of a core share.
#[derive(Default)]
pub struct Scratch {
    pool: Pool,
    records: Output,
    incoming: Vec<u8>,
    /// One record's content, on its way in or out.
    plain: Vec<u8>,
}

impl Scratch {
    fn plain(&mut self) -> &mut [u8] {
        self.plain.resize(RECORD_BYTES, 0);
        &mut self.plain
    }
}

/// What OpenSSL takes for the socket. It never blocks a write. Both buffers are lent by the
/// [`Scratch`] for the length of a call, so an idle session has none.
#[derive(Default)]
struct Records {
    incoming: Vec<u8>,
    read_bytes: usize,
    outgoing: Output,
}

impl Read for Records {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (&self.incoming[self.read_bytes..]).read(buffer)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            len => {
                self.read_bytes += len;
                Ok(len)
            }
        }
    }
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Session {
    stream: SslStream<Records>,
    /// Plain bytes that are not encrypted yet.
    outbox: Outbox,
    /// Encrypted bytes that the driver below has yet to send.
    unsent_record_bytes: usize,
    /// Plain bytes that are encrypted, and not yet reported as sent.
    unreported_bytes: usize,
    pub wants_input: bool,
    /// Whether the driver below was told to stop receiving.
    is_paused: bool,
    is_handshaking: bool,
    has_ended: bool,
    has_failed: bool,
}

impl Session {
    /// A client's session starts out with its first record due.
    pub fn new(ssl: Ssl) -> Result<Box<Session>, TlsError> {
        let mut stream = SslStream::new(ssl, Records::default())?;
        if !stream.ssl().is_server()
            && let Some(errors) =
                stream.do_handshake().err().as_ref().and_then(ssl::Error::ssl_error)
        {
            return Err(errors.clone().into());
        }
        Ok(Box::new(Session {
            stream,
            outbox: Outbox::default(),
            unsent_record_bytes: 0,
            unreported_bytes: 0,
            wants_input: true,
            is_paused: false,
            is_handshaking: true,
            has_ended: false,
            has_failed: false,
        }))
    }

    /// Decides whether the driver below should receive.
    ///
    /// A handshake is always heard out, or what the core waits to see sent never would be. Past
    /// it, a peer that asks for key updates and reads nothing must not make the records pile up.
    pub fn settle_receiving(&mut self) -> bool {
        let is_wanted = self.wants_input || self.is_handshaking;
        self.is_paused =
            !is_wanted || self.has_ended || self.unsent_record_bytes > 4 * WINDOW_BYTES;
        !self.is_paused
    }

    pub fn has_work(&self) -> bool {
        !self.stream.get_ref().outgoing.is_empty()
            || self.outbox.unsent_bytes() > 0
            || self.is_paused
            || self.has_ended
    }

    pub fn queue(&mut self, output: &mut Output, scratch: &mut Scratch) {
        self.outbox.push(output, &mut scratch.pool);
    }

    /// The records that are due, which the caller must send.
    pub fn encrypt<'a>(&mut self, scratch: &'a mut Scratch) -> &'a mut Output {
        let outgoing = &mut self.stream.get_mut().outgoing;
        scratch.records.push_all(outgoing);
        *outgoing = mem::take(&mut scratch.records);
        while self.outbox.unsent_bytes() > 0
            && self.unsent_record_bytes + self.stream.get_ref().outgoing.len() < WINDOW_BYTES
            && !self.is_handshaking
            && !self.has_failed
        {
            let Ok(byte_count) = self.stream.ssl_write(next_content(&self.outbox, scratch)) else {
                break;
            };
            self.outbox.advance(byte_count, &mut scratch.pool);
            self.unreported_bytes += byte_count;
        }
        scratch.records = mem::take(&mut self.stream.get_mut().outgoing);
        self.unsent_record_bytes += scratch.records.len();
        &mut scratch.records
    }

    /// The last records: the alert that says why the session failed, or that it ends in order.
    pub fn finish(mut self, scratch: &mut Scratch) -> &mut Output {
        if !self.has_failed && !self.is_handshaking {
            // The socket is closed next, whether or not the notice could be written.
            let _ = self.stream.shutdown();
        }
        scratch.records.push_all(&self.stream.get_ref().outgoing);
        &mut scratch.records
    }

    pub fn decrypt(
        &mut self,
        socket: SocketId,
        bytes: &[u8],
        scratch: &mut Scratch,
        events: &mut dyn Events,
    ) {
        if self.has_ended {
            return;
        }
        scratch.incoming.clear();
        scratch.incoming.extend_from_slice(bytes);
        self.stream.get_mut().incoming = mem::take(&mut scratch.incoming);
        let outcome = self.read_records(socket, scratch.plain(), events);
        let records = self.stream.get_mut();
        (scratch.incoming, records.read_bytes) = (mem::take(&mut records.incoming), 0);
        match outcome {
            Ok(()) => {}
            Err(error) if error.code() == ErrorCode::WANT_READ => {}
            Err(error) if error.code() == ErrorCode::ZERO_RETURN => self.end(socket, events),
            Err(error) => {
                let cause = super::describe(&error, self.stream.ssl());
                log::debug!("Closing a TLS connection: {cause}");
                self.fail(socket, events);
            }
        }
    }

    /// Records are longer than their content, so the last plain bytes count as sent only together
    /// with the last record.
    pub fn note_sent(&mut self, socket: SocketId, byte_count: usize, events: &mut dyn Events) {
        self.unsent_record_bytes -= byte_count;
        let sent_bytes = self.unreported_bytes.saturating_sub(self.unsent_record_bytes);
        if sent_bytes > 0 && !self.has_failed {
            self.unreported_bytes -= sent_bytes;
            events.sent(socket, sent_bytes);
        }
    }

    /// OpenSSL writes nothing more while it waits for the rest of a handshake message.
    pub fn end(&mut self, socket: SocketId, events: &mut dyn Events) {
        if !self.stream.ssl().is_init_finished() {
            self.fail(socket, events);
        } else if !mem::replace(&mut self.has_ended, true) {
            events.ended(socket);
        }
    }

    pub fn fail(&mut self, socket: SocketId, events: &mut dyn Events) {
        self.has_ended = true;
        if !mem::replace(&mut self.has_failed, true) {
            events.failed(socket);
        }
    }

    /// Stops as soon as nothing is left, which saves each request a read that finds nothing.
    fn read_records(
        &mut self,
        socket: SocketId,
        plain: &mut [u8],
        events: &mut dyn Events,
    ) -> Result<(), ssl::Error> {
        if self.is_handshaking {
            self.stream.do_handshake()?;
            self.is_handshaking = false;
            // An error left in this thread's queue would be blamed on another connection.
            ErrorStack::get();
        }
        while self.stream.get_ref().read_bytes < self.stream.get_ref().incoming.len()
            || ffi::has_pending(self.stream.ssl())
        {
            let len = self.stream.ssl_read(plain)?;
            events.received(socket, &plain[..len]);
        }
        Ok(())
    }
}

/// The bytes to encrypt next. Short slices are joined, so that each does not cost a record.
fn next_content<'a>(outbox: &'a Outbox, scratch: &'a mut Scratch) -> &'a [u8] {
    let first = outbox.offer().next().unwrap_or_default();
    if first.len() >= RECORD_BYTES {
        return &first[..WINDOW_BYTES.min(first.len() - first.len() % RECORD_BYTES)];
    }
    if first.len() == outbox.unsent_bytes() {
        return first;
    }
    let (plain, mut len) = (scratch.plain(), 0);
    for slice in outbox.offer() {
        let taken = slice.len().min(RECORD_BYTES - len);
        plain[len..][..taken].copy_from_slice(&slice[..taken]);
        len += taken;
        if len == RECORD_BYTES {
            break;
        }
    }
    &plain[..len]
}
