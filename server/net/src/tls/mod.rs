//! TLS as a layer between a core and its driver, so that neither knows of it.

mod context;
mod ffi;
mod handshakes;
mod records;
mod session;
mod settings;
mod stream;

use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{io, mem};

use openssl::ssl::{self, SslRef};
use openssl::x509::X509VerifyResult;
use rondo_engine::io::{Driver, Events};
use rondo_model::{Endpoints, SocketId, Transport};
use rondo_resp::Output;

pub use self::context::TlsContext;
use self::handshakes::HandshakeQueue;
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
    /// The sessions that hold input for their handshakes. An entry may outlive its session.
    handshakes: HandshakeQueue,
    scratch: Scratch,
}

impl TlsLayer {
    fn put(&mut self, socket: SocketId, kind: SocketKind) {
        self.kinds.resize_with(self.kinds.len().max(socket + 1), || SocketKind::Plain);
        self.kinds[socket] = kind;
    }

    /// Runs a slice of the waiting handshakes, if it is their turn.
    #[cold]
    fn shake_hands(&mut self, is_busy: bool, events: &mut dyn Events) {
        let start = Instant::now();
        if !self.handshakes.is_due(start, is_busy) {
            return;
        }
        let mut now = start;
        while now - start < handshakes::SLICE
            && let Some(socket) = self.handshakes.pop()
        {
            if let SocketKind::Secure(session) = &mut self.kinds[socket] {
                session.continue_handshake(socket, &mut self.scratch, events);
                self.changed.push(socket);
            }
            now = Instant::now();
        }
        self.handshakes.end_slice(start, now);
    }
}

impl<D: Driver> TlsDriver<D> {
    pub fn new(inner: D, context: TlsContext) -> Self {
        let (kinds, changed) = (Vec::new(), Vec::new());
        let handshakes = HandshakeQueue::new(Instant::now());
        let layer = TlsLayer { context, kinds, changed, handshakes, scratch: Scratch::default() };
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
        let may_wait = self.closing.is_empty() && self.layer.handshakes.is_empty();
        let mut decrypting = Decrypting { layer: &mut self.layer, events, has_input: false };
        self.inner.poll(if may_wait { wait } else { Some(Duration::ZERO) }, &mut decrypting);
        let is_busy = decrypting.has_input || wait == Some(Duration::ZERO);
        if !self.layer.handshakes.is_empty() {
            self.layer.shake_hands(is_busy, events);
        }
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

    fn shorten_kernel_queue(&mut self, socket: SocketId) {
        self.inner.shorten_kernel_queue(socket);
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
    /// Whether anything but a handshake has been received.
    has_input: bool,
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

    fn receive_directly(&mut self, socket: SocketId, read: &mut dyn FnMut(&mut Vec<u8>)) {
        if let None | Some(SocketKind::Plain) = self.layer.kinds.get(socket) {
            self.events.receive_directly(socket, read);
        }
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => {
                self.has_input = true;
                self.events.received(socket, bytes);
            }
            Some(SocketKind::Secure(session)) if session.is_handshaking() => {
                if session.hold(bytes) {
                    self.layer.handshakes.push(socket, session.is_under_way());
                }
                if session.holds_too_much() {
                    self.layer.changed.push(socket);
                }
            }
            Some(SocketKind::Secure(session)) => {
                self.has_input = true;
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
            Some(SocketKind::Secure(session)) => {
                session.settle_handshake(socket, &mut self.layer.scratch, self.events);
                session.end(socket, self.events);
                self.layer.changed.push(socket);
            }
            Some(SocketKind::Silent) => {}
        }
    }

    fn failed(&mut self, socket: SocketId) {
        match self.layer.kinds.get_mut(socket) {
            None | Some(SocketKind::Plain) => self.events.failed(socket),
            Some(SocketKind::Secure(session)) => {
                session.settle_handshake(socket, &mut self.layer.scratch, self.events);
                session.fail(socket, self.events);
            }
            Some(SocketKind::Silent) => {}
        }
    }
}
