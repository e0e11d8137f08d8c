//! TLS as a layer between a core and its driver, so that neither knows of it.

mod context;
mod ffi;
mod records;
mod session;
mod settings;
mod stream;

use std::net::SocketAddr;
use std::time::Duration;
use std::{io, mem};

use openssl::ssl::{self, SslRef};
use openssl::x509::X509VerifyResult;
use rondo_engine::io::{Driver, Events};
use rondo_model::{Endpoints, SocketId, Transport};
use rondo_resp::Output;

pub use self::context::TlsContext;
use self::session::{Scratch, TlsSession};
pub use self::settings::{TlsError, TlsSettings};

/// Why a connection gives no more input.
enum InputEnd {
    Closed,
    Failed(String),
}

/// OpenSSL's own text does not say what was wrong with a certificate.
fn describe(error: &ssl::Error, ssl: &SslRef) -> String {
    match ssl.verify_result() {
        X509VerifyResult::OK => error.to_string(),
        cause => format!("the peer's certificate is not trusted: {cause}"),
    }
}

enum SocketKind {
    Plain,
    Secure(Box<TlsSession>),
    /// The core has closed it or has been told that it failed, and gets no more events for it.
    Silent,
}

/// Encrypts the connections that came in on a TLS port or went out as TLS, and passes the others
/// through.
pub struct TlsDriver<D> {
    inner: D,
    layer: TlsLayer,
    /// Closed by the core. They get one more poll to send their last record.
    closing: Vec<SocketId>,
}

struct TlsLayer {
    context: TlsContext,
    /// Indexed by socket id. Sockets past the end are plain.
    kinds: Vec<SocketKind>,
    /// The sessions that may have something to send, or whose need for input has changed.
    changed: Vec<SocketId>,
    scratch: Scratch,
}

impl TlsLayer {
    fn put(&mut self, socket: SocketId, kind: SocketKind) {
        self.kinds.resize_with(self.kinds.len().max(socket + 1), || SocketKind::Plain);
        self.kinds[socket] = kind;
    }
}

impl<D: Driver> TlsDriver<D> {
    pub fn new(inner: D, context: TlsContext) -> Self {
        let (kinds, changed) = (Vec::new(), Vec::new());
        let layer = TlsLayer { context, kinds, changed, scratch: Scratch::default() };
        TlsDriver { inner, layer, closing: Vec::new() }
    }
}

impl<D: Driver> Driver for TlsDriver<D> {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        let TlsLayer { kinds, changed, scratch, .. } = &mut self.layer;
        for socket in changed.drain(..) {
            if let SocketKind::Secure(session) = &mut kinds[socket] {
                self.inner.send(socket, session.encrypt(scratch));
                self.inner.set_receiving(socket, session.settle_receiving());
            }
        }
        let wait = if self.closing.is_empty() { wait } else { Some(Duration::ZERO) };
        self.inner.poll(wait, &mut Decrypting { layer: &mut self.layer, events });
        for socket in self.closing.drain(..) {
            self.layer.kinds[socket] = SocketKind::Plain;
            self.inner.close(socket);
        }
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        self.inner.connect(address)
    }

    fn connect_tls(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        let session =
            self.layer.context.connect().and_then(TlsSession::new).map_err(io::Error::other)?;
        let socket = self.inner.connect(address)?;
        self.layer.put(socket, SocketKind::Secure(session));
        self.layer.changed.push(socket);
        Ok(socket)
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.inner.send(socket, output),
            Some(SocketKind::Secure(session)) => {
                session.queue(output, &mut self.layer.scratch);
                self.layer.changed.push(socket);
            }
            Some(SocketKind::Silent) => output.clear(),
        }
    }

    fn set_receiving(&mut self, socket: SocketId, receiving: bool) {
        if let Some(SocketKind::Secure(session)) = self.layer.kinds.get_mut(socket) {
            session.wants_input = receiving;
            self.layer.changed.push(socket);
        } else {
            self.inner.set_receiving(socket, receiving);
        }
    }

    fn set_receiving_in_pieces(&mut self, socket: SocketId, in_pieces: bool) {
        self.inner.set_receiving_in_pieces(socket, in_pieces);
    }

    fn close(&mut self, socket: SocketId) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.inner.close(socket),
            Some(kind) => {
                if let SocketKind::Secure(session) = mem::replace(kind, SocketKind::Silent) {
                    self.inner.send(socket, session.finish(&mut self.layer.scratch));
                }
                self.closing.push(socket);
            }
        }
    }

    fn queue_bytes(&self, socket: SocketId) -> usize {
        let plain_bytes = match self.layer.kinds.get(socket) {
            Some(SocketKind::Secure(session)) => session.queue_bytes(),
            _ => 0,
        };
        plain_bytes + self.inner.queue_bytes(socket)
    }

    fn pooled_bytes(&self) -> usize {
        self.layer.scratch.capacity() + self.inner.pooled_bytes()
    }

    fn free_buffers(&mut self) {
        self.layer.scratch = Scratch::default();
        self.inner.free_buffers();
    }

    fn now_us(&self) -> u64 {
        self.inner.now_us()
    }
}

/// Turns what happens to the encrypted streams into what happens to the plain ones.
struct Decrypting<'a> {
    layer: &'a mut TlsLayer,
    events: &'a mut dyn Events,
}

impl Events for Decrypting<'_> {
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        let is_secure = endpoints.transport == Transport::Tls;
        self.events.opened(socket, endpoints);
        if is_secure {
            let kind = match self.layer.context.accept().and_then(TlsSession::new) {
                Ok(session) => SocketKind::Secure(session),
                Err(error) => {
                    log::debug!("Closing a TLS connection: {error}");
                    self.events.failed(socket);
                    SocketKind::Silent
                }
            };
            self.layer.put(socket, kind);
        }
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.events.received(socket, bytes),
            Some(SocketKind::Secure(session)) => {
                session.decrypt(socket, bytes, &mut self.layer.scratch, self.events);
                if session.has_work() {
                    self.layer.changed.push(socket);
                }
            }
            Some(SocketKind::Silent) => {}
        }
    }

    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.events.sent(socket, byte_count),
            Some(SocketKind::Secure(session)) => {
                session.note_sent(socket, byte_count, self.events);
                if session.has_work() {
                    self.layer.changed.push(socket);
                }
            }
            Some(SocketKind::Silent) => {}
        }
    }

    fn ended(&mut self, socket: SocketId) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.events.ended(socket),
            Some(SocketKind::Secure(session)) => session.end(socket, self.events),
            Some(SocketKind::Silent) => {}
        }
    }

    fn failed(&mut self, socket: SocketId) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.events.failed(socket),
            Some(SocketKind::Secure(session)) => session.fail(socket, self.events),
            Some(SocketKind::Silent) => {}
        }
    }
}
