//! What a core needs from the world outside: sockets, a clock and a way to be woken.
//!
//! `rondo-net` implements this on the kernel, and the simulator implements it on a seed.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use rondo_resp::Output;

use crate::config::Config;

/// Names a connection within one driver. Ids are small, so they can index a table, and one is
/// reused only after [`Driver::close`] was called for it.
pub type SocketId = usize;

/// The two ends of a connection, as `CLIENT LIST` shows them.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    pub peer: String,
    pub local: String,
    pub descriptor: i32,
    pub transport: Transport,
    /// Whether the peer is on this host: on the loopback interface or a Unix socket.
    pub is_local: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    #[default]
    Tcp,
    Tls,
    Unix,
}

/// Receives what happened on a driver's sockets.
pub trait Events {
    /// A new connection now belongs to this core, and is receiving.
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints);

    /// Bytes arrived. They are only lent, so that nothing pins a receive buffer.
    fn received(&mut self, socket: SocketId, bytes: &[u8]);

    /// The kernel took this many more bytes of what [`Driver::send`] was given.
    fn sent(&mut self, socket: SocketId, byte_count: usize);

    /// The peer will send no more, but may still read.
    fn ended(&mut self, socket: SocketId);

    /// Nothing more can be sent or received, and all that had arrived has been reported, even if
    /// receiving was stopped. The core still has to close the connection.
    fn failed(&mut self, socket: SocketId);
}

/// The core hears at once of a send this large, since it may be holding back for it. It may hear of
/// a shorter one only when it next wakes.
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

    /// Closes the socket and drops what it has not sent. No event names it afterwards.
    fn close(&mut self, socket: SocketId);

    /// The memory that the socket's unsent output takes, without the chunks that it shares.
    fn queue_bytes(&self, _socket: SocketId) -> usize {
        0
    }

    /// The memory that [`Driver::shed_buffers`] would free.
    fn pooled_bytes(&self) -> usize {
        0
    }

    /// Frees the buffers that it keeps only for speed.
    fn shed_buffers(&mut self) {}

    /// Microseconds since the Unix epoch.
    fn now_us(&self) -> u64;
}

/// Ends one core's current or next wait in [`Driver::poll`], from any thread.
pub trait Waker: Send + Sync {
    fn wake(&self);
}

/// Processor time that a process has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuTimes {
    pub user: Duration,
    pub system: Duration,
}

/// What stays the same for as long as the process runs.
#[derive(Clone, Debug, Default)]
pub struct ProcessFacts {
    pub id: u32,
    pub executable: String,
    /// The kernel's name, release and machine type.
    pub operating_system: String,
    pub allocator: String,
    /// The kernel interface behind the [`Driver`].
    pub multiplexing_api: String,
    pub system_memory_bytes: usize,
    /// The most connections that the limit on file descriptors leaves room for.
    pub client_capacity: usize,
}

/// Why the process cannot take on new settings.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub directive: &'static str,
    pub reason: String,
}

/// The process that the server runs in, as `INFO` reports it.
pub trait Platform: Send + Sync {
    fn facts(&self) -> &ProcessFacts;

    /// Bytes that the allocator has handed out and not got back, over all threads.
    fn allocated_bytes(&self) -> usize;

    fn resident_bytes(&self) -> usize;

    /// Gives the memory that the calling thread has freed back to the system, where that is possible.
    fn release_memory(&self) {}

    fn cpu_times(&self) -> CpuTimes;

    /// Nanoseconds since some fixed moment, cheap enough to time every command.
    fn monotonic_ns(&self) -> u64;

    /// Puts the listeners, certificates, log level and working directory of `new` in force, for
    /// a `CONFIG SET` that named these directives. After a refusal, `old` is still in force.
    /// Makes `new.dir` absolute.
    fn reconfigure(&self, old: &Config, new: &mut Config, named: &[&str]) -> Result<(), Refusal>;

    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Gives a file new content, durably, and wholly or not at all.
    fn replace_file(&self, path: &Path, content: &[u8]) -> io::Result<()>;

    /// Holds up the calling thread, for `DEBUG SLEEP`.
    fn sleep(&self, duration: Duration);
}
