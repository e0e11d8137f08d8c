//! One TLS connection: records in and out, and the count of plain bytes behind them.

use std::mem;

use openssl::ssl::Ssl;
use rondo_engine::io::{Events, PROMPT_SEND_BYTES};
use rondo_model::SocketId;
use rondo_resp::{Output, OutputPool};

use super::records::{CONTENT_BYTES, RecordCodec};
use super::stream::OpenSslStream;
use super::{InputEnd, TlsError};
use crate::send_queue::SendQueue;

/// Encryption stops while this much is unsent, so that a large reply stays shared with the store
/// and is encrypted a slice at a time. A send this large is reported promptly, which resumes it.
const WINDOW_BYTES: usize = 8 * PROMPT_SEND_BYTES;

/// A session stops receiving while this much waits for its handshake's turn.
const HELD_BYTES_MAX: usize = 32 << 10;
/// An honest peer's handshake takes no more steps than this, unless the network cuts it up.
const HANDSHAKE_STEPS_MAX: u8 = 4;

/// Buffers that all sessions of a core share.
#[derive(Default)]
pub struct Scratch {
    pool: OutputPool,
    records: Output,
    /// One record, or the input of one call of OpenSSL.
    buffer: Vec<u8>,
    /// What OpenSSL has decrypted.
    plain: Vec<u8>,
}

impl Scratch {
    pub fn capacity(&self) -> usize {
        let record_bytes = self.records.capacity() + self.buffer.capacity();
        self.pool.capacity() + record_bytes + self.plain.capacity()
    }
}

enum Codec {
    OpenSsl(OpenSslStream),
    RecordCodec(Box<RecordCodec>),
}

pub struct TlsSession {
    codec: Codec,
    /// Records that reading has made: those of the handshake, and alerts.
    answers: Output,
    /// What has been received during the handshake, and waits for its turn.
    held: Vec<u8>,
    handshake_steps: u8,
    /// Plain bytes that are not encrypted yet.
    send_queue: SendQueue,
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

impl TlsSession {
    /// A client's session starts out with its first record due.
    pub fn new(ssl: Ssl) -> Result<Box<TlsSession>, TlsError> {
        let is_client = !ssl.is_server();
        let (mut stream, mut answers) = (OpenSslStream::new(ssl)?, Output::default());
        if is_client
            && let Err(InputEnd::Failed(cause)) =
                stream.shake_hands(&mut &[][..], &mut Vec::new(), &mut answers)
        {
            return Err(TlsError::Handshake(cause));
        }
        Ok(Box::new(TlsSession {
            codec: Codec::OpenSsl(stream),
            answers,
            held: Vec::new(),
            handshake_steps: is_client.into(),
            send_queue: SendQueue::default(),
            unsent_record_bytes: 0,
            unreported_bytes: 0,
            wants_input: true,
            is_paused: false,
            is_handshaking: true,
            has_ended: false,
            has_failed: false,
        }))
    }

    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.is_handshaking
    }

    /// Whether its handshake has begun, and should be finished before others begin.
    pub fn is_under_way(&self) -> bool {
        (1..HANDSHAKE_STEPS_MAX).contains(&self.handshake_steps)
    }

    /// Keeps input for [`TlsSession::continue_handshake`]. Returns whether it held none before.
    pub fn hold(&mut self, bytes: &[u8]) -> bool {
        self.held.extend_from_slice(bytes);
        self.held.len() == bytes.len()
    }

    pub fn holds_too_much(&self) -> bool {
        self.held.len() >= HELD_BYTES_MAX
    }

    pub fn continue_handshake(
        &mut self,
        socket: SocketId,
        scratch: &mut Scratch,
        events: &mut dyn Events,
    ) {
        let held = mem::take(&mut self.held);
        if !held.is_empty() {
            self.handshake_steps = self.handshake_steps.saturating_add(1);
            self.decrypt(socket, &held, scratch, events);
        }
    }

    /// Call this when the peer sends no more. Requests may follow its last handshake message. But
    /// a peer that has had no answer yet cannot finish, so its hello is not worth one.
    pub fn settle_handshake(
        &mut self,
        socket: SocketId,
        scratch: &mut Scratch,
        events: &mut dyn Events,
    ) {
        if self.handshake_steps == 0 {
            self.held = Vec::new();
        }
        self.continue_handshake(socket, scratch, events);
    }

    /// Decides whether the driver below should receive.
    ///
    /// During a handshake it does so even against the core's wish, since no queued reply can leave
    /// before that is over. It stops while many records are unsent, or a peer that asks OpenSSL for
    /// answers and reads none would make them pile up.
    pub fn settle_receiving(&mut self) -> bool {
        let is_wanted = self.wants_input || self.is_handshaking;
        self.is_paused = !is_wanted
            || self.has_ended
            || self.holds_too_much()
            || self.unsent_record_bytes > 4 * WINDOW_BYTES;
        !self.is_paused
    }

    pub fn has_work(&self) -> bool {
        !self.answers.is_empty()
            || self.send_queue.unsent_bytes() > 0
            || self.is_paused
            || self.has_ended
    }

    pub fn queue_bytes(&self) -> usize {
        self.send_queue.capacity()
    }

    pub fn queue(&mut self, output: &mut Output, scratch: &mut Scratch) {
        self.send_queue.push(output, &mut scratch.pool);
    }

    /// The records that are due, which the caller must send.
    pub fn encrypt<'a>(&mut self, scratch: &'a mut Scratch) -> &'a mut Output {
        let Scratch { pool, records, buffer, .. } = scratch;
        if !self.answers.is_empty() {
            records.push_all(&mem::take(&mut self.answers));
        }
        while self.send_queue.unsent_bytes() > 0
            && self.unsent_record_bytes + records.len() < WINDOW_BYTES
            && !self.is_handshaking
            && !self.has_failed
        {
            gather(&self.send_queue, buffer);
            let byte_count = buffer.len();
            match &mut self.codec {
                Codec::RecordCodec(codec) => codec.write(buffer, records),
                Codec::OpenSsl(stream) => {
                    if !stream.write(buffer, records) {
                        break;
                    }
                }
            }
            self.send_queue.advance(byte_count, pool);
            self.unreported_bytes += byte_count;
        }
        self.unsent_record_bytes += records.len();
        records
    }

    /// The last records: the alert that says why the session failed, or that it ends in order.
    pub fn finish(mut self, scratch: &mut Scratch) -> &mut Output {
        scratch.records.push_all(&self.answers);
        match &mut self.codec {
            _ if self.has_failed || self.is_handshaking => {}
            Codec::RecordCodec(codec) => codec.close(&mut scratch.records),
            Codec::OpenSsl(stream) => stream.close(&mut scratch.records),
        }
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
        match self.read(bytes, scratch, &mut |plain| events.received(socket, plain)) {
            Ok(()) => {}
            Err(InputEnd::Closed) => self.end(socket, events),
            Err(InputEnd::Failed(cause)) => {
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

    pub fn end(&mut self, socket: SocketId, events: &mut dyn Events) {
        if matches!(&self.codec, Codec::OpenSsl(stream) if !stream.can_write()) {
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

    fn read(
        &mut self,
        mut bytes: &[u8],
        Scratch { buffer, plain, .. }: &mut Scratch,
        deliver: &mut impl FnMut(&[u8]),
    ) -> Result<(), InputEnd> {
        let answers = &mut self.answers;
        if let (true, Codec::OpenSsl(stream)) = (self.is_handshaking, &mut self.codec) {
            let start = answers.mark();
            if !stream.shake_hands(&mut bytes, buffer, answers)? {
                return Ok(());
            }
            self.is_handshaking = false;
            if let Some(records) = stream.hand_over(answers.own_bytes(start, answers.mark())) {
                self.codec = Codec::RecordCodec(Box::new(records));
            }
        }
        match &mut self.codec {
            Codec::RecordCodec(codec) => codec.read(bytes, buffer, answers, deliver),
            Codec::OpenSsl(stream) => stream.read(bytes, [buffer, plain], answers, deliver),
        }
    }
}

/// Copies the content of the next record. Short slices are joined, so that each does not cost one.
fn gather(send_queue: &SendQueue, content: &mut Vec<u8>) {
    content.clear();
    for slice in send_queue.next_slices() {
        content.extend_from_slice(&slice[..slice.len().min(CONTENT_BYTES - content.len())]);
        if content.len() == CONTENT_BYTES {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use openssl::ssl::{SslContext, SslMethod, SslStream, SslVersion};
    use rondo_config::ClientCertificates;
    use rondo_config::TlsConfig;
    use rondo_testkit::Authority;

    use super::*;
    use crate::{TlsContext, TlsSettings};

    /// The client's first request comes in one piece with the end of its handshake, under TLS 1.3.
    #[test]
    fn only_tls_1_3_leaves_openssl_and_no_byte_is_lost_on_the_way() {
        let (ours, context) = (Authority::generate(), TlsContext::default());
        let settings = TlsSettings::load(&TlsConfig {
            cert_file: ours.path("cert.pem").into(),
            key_file: ours.path("key.pem").into(),
            auth_clients: ClientCertificates::No,
            ..TlsConfig::default()
        });
        context.replace(Some(settings.unwrap().0));
        let client_context = SslContext::builder(SslMethod::tls()).unwrap().build();
        for version in [SslVersion::TLS1_2, SslVersion::TLS1_3] {
            let (mut near, far) = UnixStream::pair().unwrap();
            far.set_nonblocking(true).unwrap();
            let mut ssl = Ssl::new(&client_context).unwrap();
            ssl.set_max_proto_version(Some(version)).unwrap();
            ssl.set_connect_state();
            let mut client = SslStream::new(ssl, far).unwrap();
            let mut session = TlsSession::new(context.accept().unwrap()).unwrap();
            let (mut scratch, mut echo) = (Scratch::default(), Output::default());
            let (mut packet, mut has_written) = ([0; 4096], false);
            while !has_written {
                has_written = client.write(b"hello").is_ok();
                let len = near.read(&mut packet).unwrap();
                let read = session.read(&packet[..len], &mut scratch, &mut |it| echo.push(it));
                assert!(read.is_ok());
                session.queue(&mut echo, &mut scratch);
                near.write_all(&mem::take(session.encrypt(&mut scratch)).contiguous()).unwrap();
            }
            let len = client.read(&mut packet).unwrap();
            assert_eq!(&packet[..len], b"hello");
            assert_eq!(
                matches!(session.codec, Codec::RecordCodec(_)),
                version == SslVersion::TLS1_3
            );
        }
    }
}
