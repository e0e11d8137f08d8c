//! TLS as a layer between a core and its driver, so that neither knows of it.

mod context;
mod ffi;
mod records;
mod session;
mod settings;
mod stream;

use std::io;
use std::mem;
use std::net::SocketAddr;
use std::time::Duration;

use openssl::ssl::{self, SslRef};
use openssl::x509::X509VerifyResult;
use rondo_engine::io::{Driver, Endpoints, Events, SocketId, Transport};
use rondo_resp::Output;

pub use self::context::TlsContext;
use self::session::{Scratch, Session};
pub use self::settings::{TlsError, TlsSettings};

/// Why a connection gives no more input.
enum Stop {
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

enum Slot {
    Plain,
    Secure(Box<Session>),
    /// The core is done with it or about to be, and hears no more of it.
    Silent,
}

/// Encrypts the connections that came in on a TLS port or went out as TLS, and passes the others through.
pub struct TlsDriver<D> {
    inner: D,
    layer: Layer,
    /// Closed by the core. They get one more poll to send their last record.
    closing: Vec<SocketId>,
}

struct Layer {
    context: TlsContext,
    /// By socket. Those past the end are plain.
    slots: Vec<Slot>,
    /// The sessions that may have something to send, or whose need for input has changed.
    listed: Vec<SocketId>,
    scratch: Scratch,
}

impl Layer {
    fn put(&mut self, socket: SocketId, slot: Slot) {
        self.slots.resize_with(self.slots.len().max(socket + 1), || Slot::Plain);
        self.slots[socket] = slot;
    }
}

impl<D: Driver> TlsDriver<D> {
    pub fn new(inner: D, context: TlsContext) -> Self {
        let (slots, listed) = (Vec::new(), Vec::new());
        let layer = Layer { context, slots, listed, scratch: Scratch::default() };
        TlsDriver { inner, layer, closing: Vec::new() }
    }
}

impl<D: Driver> Driver for TlsDriver<D> {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        let Layer { slots, listed, scratch, .. } = &mut self.layer;
        for socket in listed.drain(..) {
            if let Slot::Secure(session) = &mut slots[socket] {
                self.inner.send(socket, session.encrypt(scratch));
                self.inner.set_receiving(socket, session.settle_receiving());
            }
        }
        let wait = if self.closing.is_empty() { wait } else { Some(Duration::ZERO) };
        self.inner.poll(wait, &mut Decrypting { layer: &mut self.layer, events });
        for socket in self.closing.drain(..) {
            self.layer.slots[socket] = Slot::Plain;
            self.inner.close(socket);
        }
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        self.inner.connect(address)
    }

    fn connect_tls(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        let session =
            self.layer.context.connect().and_then(Session::new).map_err(io::Error::other)?;
        let socket = self.inner.connect(address)?;
        self.layer.put(socket, Slot::Secure(session));
        self.layer.listed.push(socket);
        Ok(socket)
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.inner.send(socket, output),
            Some(Slot::Secure(session)) => {
                session.queue(output, &mut self.layer.scratch);
                self.layer.listed.push(socket);
            }
            Some(Slot::Silent) => output.clear(),
        }
    }

    fn set_receiving(&mut self, socket: SocketId, receiving: bool) {
        if let Some(Slot::Secure(session)) = self.layer.slots.get_mut(socket) {
            session.wants_input = receiving;
            self.layer.listed.push(socket);
        } else {
            self.inner.set_receiving(socket, receiving);
        }
    }

    fn set_receiving_in_pieces(&mut self, socket: SocketId, in_pieces: bool) {
        self.inner.set_receiving_in_pieces(socket, in_pieces);
    }

    fn close(&mut self, socket: SocketId) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.inner.close(socket),
            Some(slot) => {
                if let Slot::Secure(session) = mem::replace(slot, Slot::Silent) {
                    self.inner.send(socket, session.finish(&mut self.layer.scratch));
                }
                self.closing.push(socket);
            }
        }
    }

    fn queue_bytes(&self, socket: SocketId) -> usize {
        let plain_bytes = match self.layer.slots.get(socket) {
            Some(Slot::Secure(session)) => session.queue_bytes(),
            _ => 0,
        };
        plain_bytes + self.inner.queue_bytes(socket)
    }

    fn pooled_bytes(&self) -> usize {
        self.layer.scratch.capacity() + self.inner.pooled_bytes()
    }

    fn shed_buffers(&mut self) {
        self.layer.scratch = Scratch::default();
        self.inner.shed_buffers();
    }

    fn now_us(&self) -> u64 {
        self.inner.now_us()
    }
}

/// Turns what happens to the encrypted streams into what happens to the plain ones.
struct Decrypting<'a> {
    layer: &'a mut Layer,
    events: &'a mut dyn Events,
}

impl Events for Decrypting<'_> {
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        let is_secure = endpoints.transport == Transport::Tls;
        self.events.opened(socket, endpoints);
        if is_secure {
            let slot = match self.layer.context.accept().and_then(Session::new) {
                Ok(session) => Slot::Secure(session),
                Err(error) => {
                    log::debug!("Closing a TLS connection: {error}");
                    self.events.failed(socket);
                    Slot::Silent
                }
            };
            self.layer.put(socket, slot);
        }
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.events.received(socket, bytes),
            Some(Slot::Secure(session)) => {
                session.decrypt(socket, bytes, &mut self.layer.scratch, self.events);
                if session.has_work() {
                    self.layer.listed.push(socket);
                }
            }
            Some(Slot::Silent) => {}
        }
    }

    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.events.sent(socket, byte_count),
            Some(Slot::Secure(session)) => {
                session.note_sent(socket, byte_count, self.events);
                if session.has_work() {
                    self.layer.listed.push(socket);
                }
            }
            Some(Slot::Silent) => {}
        }
    }

    fn ended(&mut self, socket: SocketId) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.events.ended(socket),
            Some(Slot::Secure(session)) => session.end(socket, self.events),
            Some(Slot::Silent) => {}
        }
    }

    fn failed(&mut self, socket: SocketId) {
        match self.layer.slots.get_mut(socket) {
            None | Some(Slot::Plain) => self.events.failed(socket),
            Some(Slot::Secure(session)) => session.fail(socket, self.events),
            Some(Slot::Silent) => {}
        }
    }
}
