//! One TLS connection: records in and out, and the count of plain bytes behind them.

use std::io::{self, BufRead, IoSlice, Write};
use std::mem;

use rondo_engine::io::{Events, PROMPT_SEND_BYTES, SocketId};
use rondo_resp::Output;
use rustls::Connection;
use smallvec::SmallVec;

use crate::outbox::{Outbox, Pool};

/// Encryption stops while this much is unsent, so that a large reply stays shared with the store
/// and is encrypted a slice at a time. A send this large is reported promptly, which resumes it.
const WINDOW_BYTES: usize = 8 * PROMPT_SEND_BYTES;

/// Buffers that all sessions of a core share.
#[derive(Default)]
pub struct Scratch {
    pool: Pool,
    records: Output,
}

pub struct Session {
    connection: Connection,
    /// Plain bytes that are not encrypted yet.
    outbox: Outbox,
    /// Encrypted bytes that the driver below has yet to send.
    unsent_record_bytes: usize,
    /// Plain bytes that are encrypted, and not yet reported as sent.
    unreported_bytes: usize,
    pub wants_input: bool,
    /// Whether the driver below was told to stop receiving.
    is_paused: bool,
    has_ended: bool,
    has_failed: bool,
}

impl Session {
    pub fn new(mut connection: Connection) -> Session {
        connection.set_buffer_limit(Some(WINDOW_BYTES));
        Session {
            connection,
            outbox: Outbox::default(),
            unsent_record_bytes: 0,
            unreported_bytes: 0,
            wants_input: true,
            is_paused: false,
            has_ended: false,
            has_failed: false,
        }
    }

    /// Decides whether the driver below should receive.
    ///
    /// A handshake is always heard out, or what the core waits to see sent never would be. Past
    /// it, a peer that asks for key updates and reads nothing must not make the records pile up.
    pub fn settle_receiving(&mut self) -> bool {
        let is_wanted = self.wants_input || self.connection.is_handshaking();
        self.is_paused =
            !is_wanted || self.has_ended || self.unsent_record_bytes > 4 * WINDOW_BYTES;
        !self.is_paused
    }

    pub fn has_work(&self) -> bool {
        self.connection.wants_write()
            || self.outbox.unsent_bytes() > 0
            || self.is_paused
            || self.has_ended
    }

    pub fn queue(&mut self, output: &mut Output, scratch: &mut Scratch) {
        self.outbox.push(output, &mut scratch.pool);
    }

    /// The records that are due, which the caller must send.
    pub fn encrypt<'a>(&mut self, scratch: &'a mut Scratch) -> &'a mut Output {
        self.take_records(&mut scratch.records);
        while self.outbox.unsent_bytes() > 0
            && self.unsent_record_bytes < WINDOW_BYTES
            && !self.connection.is_handshaking()
            && !self.has_failed
        {
            let slices: SmallVec<[_; 8]> = self.outbox.offer().map(IoSlice::new).collect();
            let Ok(byte_count @ 1..) = self.connection.writer().write_vectored(&slices) else {
                break;
            };
            drop(slices);
            self.outbox.advance(byte_count, &mut scratch.pool);
            self.unreported_bytes += byte_count;
            self.take_records(&mut scratch.records);
        }
        &mut scratch.records
    }

    /// The last records: the alert that says why the session failed, or that it ends in order.
    pub fn finish(mut self, scratch: &mut Scratch) -> &mut Output {
        self.connection.send_close_notify();
        self.take_records(&mut scratch.records);
        &mut scratch.records
    }

    pub fn decrypt(&mut self, socket: SocketId, mut bytes: &[u8], events: &mut dyn Events) {
        while !bytes.is_empty() && !self.has_ended {
            if let Err(error) = self.decrypt_some(socket, &mut bytes, events) {
                log::debug!("Closing a TLS connection: {error}");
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

    pub fn end(&mut self, socket: SocketId, events: &mut dyn Events) {
        if self.connection.is_handshaking() {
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

    fn decrypt_some(
        &mut self,
        socket: SocketId,
        bytes: &mut &[u8],
        events: &mut dyn Events,
    ) -> io::Result<()> {
        self.connection.read_tls(bytes)?;
        let state = self.connection.process_new_packets().map_err(io::Error::other)?;
        let mut reader = self.connection.reader();
        while let Ok(plain @ [_, ..]) = reader.fill_buf() {
            events.received(socket, plain);
            let len = plain.len();
            reader.consume(len);
        }
        if state.peer_has_closed() {
            self.end(socket, events);
        }
        Ok(())
    }

    fn take_records(&mut self, records: &mut Output) {
        while let Ok(byte_count @ 1..) = self.connection.write_tls(&mut Appending(records)) {
            self.unsent_record_bytes += byte_count;
        }
    }
}

struct Appending<'a>(&'a mut Output);

impl Write for Appending<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
