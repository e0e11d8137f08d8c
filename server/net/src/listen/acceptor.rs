//! One listening socket, served by a thread that only accepts.
//!
//! A core's ring could accept too, but the kernel tears a ring down some time after its process
//! has gone. A listener in it would keep the port from a server that is restarted at once.

use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use rondo_model::{Endpoints, Transport};
use socket2::{SockAddr, Socket};

use super::address::ListenAddress;
use crate::Balancer;

/// How long to let a shortage of memory or descriptors pass before accepting again.
const RETRY_DELAY: Duration = Duration::from_millis(10);

/// Dropping it frees the address at once, and ends the thread.
pub struct Acceptor {
    pub address: ListenAddress,
    socket: Arc<Socket>,
    /// The file of a Unix socket, by a path that outlasts a change of directory.
    file: Option<PathBuf>,
}

impl Acceptor {
    pub fn start(
        address: ListenAddress,
        socket: Socket,
        balancer: &Balancer,
    ) -> io::Result<Acceptor> {
        let file = match &address {
            ListenAddress::Unix(path) => Some(std::path::absolute(path)?),
            ListenAddress::Internet { .. } => None,
        };
        let acceptor = Acceptor { address: address.clone(), socket: Arc::new(socket), file };
        let (socket, balancer) = (Arc::clone(&acceptor.socket), balancer.clone());
        let serve = move || serve(&socket, &address, &balancer);
        thread::Builder::new().name("accept".into()).spawn(serve)?;
        Ok(acceptor)
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        let removal = self.file.as_ref().map_or(Ok(()), fs::remove_file);
        if let Err(error) = self.socket.shutdown(Shutdown::Both).and(removal) {
            log::warn!("Closing the listener on {}: {error}", self.address);
        }
    }
}

/// Accepts connections and hands them to the cores, until the listener is shut down.
///
/// A connection is admitted only if one more descriptor can be opened beside it. When they run
/// out, giving that spare up leaves room to accept a newcomer and tell it so, where it would
/// otherwise hang in the backlog.
fn serve(listener: &Socket, address: &ListenAddress, balancer: &Balancer) {
    let mut spare = None;
    loop {
        match listener.accept() {
            Ok((stream, peer)) => {
                spare = spare.or_else(|| listener.try_clone().ok());
                let endpoints = endpoints(&stream, &peer, address);
                if spare.is_some() {
                    log::debug!("Accepted {}", endpoints.peer);
                    balancer.assign(stream, endpoints);
                } else if endpoints.transport != Transport::Tls {
                    // A new socket has room for this, and a peer that has left need not hear it.
                    let _ = stream.send(b"-ERR max number of clients reached\r\n");
                }
            }
            Err(error) => match error.raw_os_error() {
                Some(libc::EINVAL) => return,
                Some(libc::ECONNABORTED | libc::EINTR) => {}
                _ if spare.take().is_some() => {}
                _ => {
                    log::debug!("Accepting a connection: {error}");
                    thread::sleep(RETRY_DELAY);
                }
            },
        }
    }
}

fn endpoints(stream: &Socket, peer: &SockAddr, address: &ListenAddress) -> Endpoints {
    let descriptor = stream.as_raw_fd();
    match address {
        ListenAddress::Unix(path) => {
            let name = format!("{}:0", path.display());
            let transport = Transport::Unix;
            Endpoints { peer: name.clone(), local: name, descriptor, transport, is_local: true }
        }
        ListenAddress::Internet { transport, .. } => {
            let name = |end: &SockAddr| end.as_socket().map(|end| end.to_string());
            Endpoints {
                peer: name(peer).unwrap_or_default(),
                local: stream.local_addr().ok().as_ref().and_then(name).unwrap_or_default(),
                descriptor,
                transport: *transport,
                is_local: peer.as_socket().is_some_and(|peer| peer.ip().is_loopback()),
            }
        }
    }
}
