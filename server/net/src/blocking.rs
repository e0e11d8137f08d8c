//! Connections to other servers, for threads that may wait.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::time::Duration;

use rondo_config::HostPort;

/// A socket, or TLS over one.
pub trait BlockingStream: Read + Write {}

impl<T: Read + Write> BlockingStream for T {}

/// Connects to the first address of a host that answers. Reads and writes time out too.
pub fn dial(to: &HostPort, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in (&*to.host, to.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = outcome?;
    // This only tunes the connection, so a host may refuse it.
    _ = socket.set_nodelay(true);
    set_timeouts(&socket, timeout).map(|()| socket)
}

/// Sends a few bytes from a thread that must not wait. If the socket has no room for them, its peer
/// has long stopped reading, and the connection is shut down.
pub fn send_without_waiting(socket: &TcpStream, bytes: &[u8]) {
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    if socket2::SockRef::from(socket).send_with_flags(bytes, flags).ok() != Some(bytes.len()) {
        _ = socket.shutdown(Shutdown::Both);
    }
}

pub(crate) fn set_timeouts(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout)).and(socket.set_write_timeout(Some(timeout)))
}
