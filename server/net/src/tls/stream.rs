//! The work that OpenSSL does: every handshake, and the records that [`RecordCodec`] cannot take.

use std::io::{self, Read, Write};
use std::mem;
use std::sync::{LazyLock, OnceLock};

use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::ssl::{self, ErrorCode, Ssl, SslRef, SslStream};
use rondo_resp::Output;

use super::records::{CONTENT_BYTES, RecordCodec, Suite};
use super::{InputEnd, TlsError, describe, ffi};

/// The secrets of an accepted TLS 1.3 connection's application data.
#[derive(Default)]
struct Secrets {
    client: OnceLock<Vec<u8>>,
    server: OnceLock<Vec<u8>>,
}

static SECRETS: LazyLock<Index<Ssl, Secrets>> =
    LazyLock::new(|| Ssl::new_ex_index().expect("OpenSSL has memory for one index"));

/// Takes a line of OpenSSL's key log, which is the only way that it tells a secret. The line goes
/// nowhere else.
pub fn note_secret(ssl: &SslRef, line: &str) {
    let Some(secrets) = ssl.ex_data(*SECRETS) else { return };
    let mut words = line.split(' ');
    let slot = match words.next() {
        Some("CLIENT_TRAFFIC_SECRET_0") => &secrets.client,
        Some("SERVER_TRAFFIC_SECRET_0") => &secrets.server,
        _ => return,
    };
    if let Some(Ok(secret)) = words.next_back().map(hex::decode) {
        slot.get_or_init(|| secret);
    }
}

/// The socket as OpenSSL sees it. A write never blocks. Both buffers are borrowed for the length of
/// a call, so an idle connection has none.
#[derive(Default)]
struct MemoryIo {
    incoming: Vec<u8>,
    read_bytes: usize,
    outgoing: Output,
}

impl Read for MemoryIo {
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

impl Write for MemoryIo {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct OpenSslStream(SslStream<MemoryIo>);

impl OpenSslStream {
    pub fn new(mut ssl: Ssl) -> Result<OpenSslStream, TlsError> {
        if ssl.is_server() {
            ssl.set_ex_data(*SECRETS, Secrets::default());
        }
        // Whatever follows the handshake must be left unread, for `Records`.
        ffi::set_read_ahead(&ssl, false);
        Ok(OpenSslStream(SslStream::new(ssl, MemoryIo::default())?))
    }

    /// OpenSSL writes nothing while it waits for the rest of a handshake message.
    pub fn can_write(&self) -> bool {
        self.0.ssl().is_init_finished()
    }

    /// Takes what it needs of `bytes`, and returns whether the handshake is over.
    pub fn shake_hands(
        &mut self,
        bytes: &mut &[u8],
        buffer: &mut Vec<u8>,
        outgoing: &mut Output,
    ) -> Result<bool, InputEnd> {
        let outcome = self.with_input(bytes, buffer, outgoing, SslStream::do_handshake);
        // An error left in this thread's queue would be blamed on another connection.
        ErrorStack::get();
        outcome
    }

    /// Call this after the handshake, whose last step wrote `tickets`. Gives our own codec if it
    /// can take the connection over from OpenSSL.
    pub fn hand_over(&self, tickets: &[u8]) -> Option<RecordCodec> {
        ffi::set_read_ahead(self.0.ssl(), true);
        let ssl = self.0.ssl();
        let secrets = ssl.ex_data(*SECRETS)?;
        let suite = Suite::named(ssl.current_cipher()?.name())?;
        if ffi::has_pending(ssl) || ffi::limits_record_size(ssl.session()?) {
            return None;
        }
        RecordCodec::new(suite, secrets.client.get()?, secrets.server.get()?, tickets)
    }

    /// Stops as soon as nothing is left, which saves each request a read that finds nothing.
    pub fn read(
        &mut self,
        mut bytes: &[u8],
        [buffer, plain]: [&mut Vec<u8>; 2],
        outgoing: &mut Output,
        deliver: &mut impl FnMut(&[u8]),
    ) -> Result<(), InputEnd> {
        plain.resize(CONTENT_BYTES, 0);
        let read_all = |stream: &mut SslStream<MemoryIo>| {
            while stream.get_ref().read_bytes < stream.get_ref().incoming.len()
                || ffi::has_pending(stream.ssl())
            {
                let len = stream.ssl_read(plain)?;
                deliver(&plain[..len]);
            }
            Ok(())
        };
        self.with_input(&mut bytes, buffer, outgoing, read_all).map(drop)
    }

    /// Returns whether it could be written.
    pub fn write(&mut self, content: &[u8], outgoing: &mut Output) -> bool {
        self.with_output(outgoing, |stream| stream.ssl_write(content).is_ok())
    }

    pub fn close(&mut self, outgoing: &mut Output) {
        // The socket is closed next, whether or not the notice could be written.
        let _ = self.with_output(outgoing, SslStream::shutdown);
    }

    /// Returns whether `call` finished, where it may also have run out of input.
    fn with_input(
        &mut self,
        bytes: &mut &[u8],
        buffer: &mut Vec<u8>,
        outgoing: &mut Output,
        call: impl FnOnce(&mut SslStream<MemoryIo>) -> Result<(), ssl::Error>,
    ) -> Result<bool, InputEnd> {
        buffer.clear();
        buffer.extend_from_slice(bytes);
        mem::swap(&mut self.0.get_mut().incoming, buffer);
        let outcome = self.with_output(outgoing, call);
        mem::swap(&mut self.0.get_mut().incoming, buffer);
        *bytes = &bytes[mem::take(&mut self.0.get_mut().read_bytes)..];
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(false),
            Err(error) if error.code() == ErrorCode::ZERO_RETURN => Err(InputEnd::Closed),
            Err(error) => Err(InputEnd::Failed(describe(&error, self.0.ssl()))),
        }
    }

    fn with_output<T>(
        &mut self,
        outgoing: &mut Output,
        call: impl FnOnce(&mut SslStream<MemoryIo>) -> T,
    ) -> T {
        mem::swap(&mut self.0.get_mut().outgoing, outgoing);
        let result = call(&mut self.0);
        mem::swap(&mut self.0.get_mut().outgoing, outgoing);
        result
    }
}
