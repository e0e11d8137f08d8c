//! What a core needs from the world outside: sockets, a clock and a way to be woken.
//!
//! `rondo-net` implements this on the kernel, and the simulator implements it on a seed.

use std::io;
use std::net::SocketAddr;

use crate::prelude::*;

/// Receives what happened on a driver's sockets.
pub trait Events {
    /// A new connection now belongs to this core, and is receiving.
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints);

    /// Bytes arrived. They are only lent, so that nothing pins a receive buffer.
    fn received(&mut self, socket: SocketId, bytes: &[u8]);

    /// May follow [`Events::received`]. Each call of `read` appends what else has arrived to a
    /// buffer, up to its capacity, which saves a copy.
    fn receive_directly(&mut self, _socket: SocketId, _read: &mut dyn FnMut(&mut Vec<u8>)) {}

    /// The kernel took this many more bytes of what [`Driver::send`] was given.
    fn sent(&mut self, socket: SocketId, byte_count: usize);

    /// The peer will send no more, but may still read.
    fn ended(&mut self, socket: SocketId);

    /// Nothing more can be sent or received, and all that had arrived has been reported, even if
    /// receiving was stopped. The core still has to close the connection.
    fn failed(&mut self, socket: SocketId);
}

/// A driver reports a finished send of this size at once, since the core may be waiting for it. It
/// may delay the report of a shorter one until the core next wakes.
pub const PROMPT_SEND_BYTES: usize = 16 << 10;

/// The sockets and the clock of one core. Only [`Driver::poll`] may wait.
pub trait Driver {
    /// Submits the queued sends and reports all that has happened. If nothing has, waits up to
    /// `wait` for an event or for the core's [`Waker`]; `None` waits without a limit.
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events);

    /// Starts a plain TCP connection without waiting for it. The socket takes sends at once and
    /// is receiving; if the connection cannot be made, it fails. It is not reported as opened.
    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId>;

    /// Like [`Driver::connect`], over TLS with the server's certificates, if it has any.
    fn connect_tls(&mut self, _address: SocketAddr) -> io::Result<SocketId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Queues `output` behind whatever the socket has yet to send, and leaves it empty.
    ///
    /// A small send does not end the wait of the poll that makes it. A core that waits for
    /// [`Events::sent`], as it does before closing, must stop receiving on that socket.
    fn send(&mut self, socket: SocketId, output: &mut Output);

    /// Stops or resumes receiving. Bytes already on their way are still reported.
    fn set_receiving(&mut self, socket: SocketId, receiving: bool);

    /// Has each poll take only one small buffer's worth from the socket, so that the core learns
    /// the length of a request before most of it is received. Some drivers always do.
    fn set_receiving_in_pieces(&mut self, _socket: SocketId, _in_pieces: bool) {}

    /// Keeps the kernel from taking much more than it can transmit. Otherwise it takes megabytes at
    /// a time, and [`Events::sent`] is silent for seconds while a slow peer reads them.
    fn shorten_kernel_queue(&mut self, _socket: SocketId) {}

    /// Closes the socket and drops what it has not sent. No event names it afterwards.
    fn close(&mut self, socket: SocketId);

    /// The memory that the socket's unsent output takes, without the chunks that it shares.
    fn queue_bytes(&self, _socket: SocketId) -> usize {
        0
    }

    /// The memory that [`Driver::free_buffers`] would free.
    fn pooled_bytes(&self) -> usize {
        0
    }

    /// Frees the buffers that it keeps only for speed.
    fn free_buffers(&mut self) {}

    /// Microseconds since the Unix epoch.
    fn now_us(&self) -> u64;
}

/// Ends one core's current or next wait in [`Driver::poll`], from any thread.
pub trait Waker: Send + Sync {
    fn wake(&self);
}
