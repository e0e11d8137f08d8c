//! Listening sockets, each served by a thread that only accepts.
//!
//! A core's ring could accept too, but the kernel tears a ring down some time after its process
//! has gone. A listener in it would keep the port from a server that is restarted at once.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rondo_engine::config::Config;
use rondo_engine::io::{Endpoints, Transport};
use socket2::{Domain, Socket, Type};

use crate::Dealer;

/// How long to let a shortage of memory or descriptors pass before accepting again.
const RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("Could not listen on {host}, port {port}: {cause}")]
    Address { host: String, port: u16, cause: io::Error },
    #[error("Configured to listen nowhere: see bind and port")]
    Nowhere,
}

pub struct Listener(TcpListener);

impl Listener {
    /// Listens on every address of `bind`. One marked with `-` is skipped if this host lacks it.
    pub fn bind_all(config: &Config) -> Result<Vec<Listener>, ListenError> {
        let mut listeners = Vec::new();
        for entry in config.bind.iter().filter(|_| config.port != 0) {
            let host = entry.trim_start_matches('-');
            let failure =
                |cause| ListenError::Address { host: host.into(), port: config.port, cause };
            match Listener::bind(host, config.port, config.tcp_backlog) {
                Ok(listener) => listeners.push(listener),
                Err(cause) if host != entry && cause.kind() != ErrorKind::AddrInUse => {
                    log::warn!("{}; going on without it", failure(cause));
                }
                Err(cause) => return Err(failure(cause)),
            }
        }
        if listeners.is_empty() { Err(ListenError::Nowhere) } else { Ok(listeners) }
    }

    fn bind(host: &str, port: u16, backlog: i32) -> io::Result<Listener> {
        let address: SocketAddr = match host {
            "*" => (Ipv4Addr::UNSPECIFIED, port).into(),
            "::*" => (Ipv6Addr::UNSPECIFIED, port).into(),
            // A name stands for its IPv4 address if it has one.
            _ => (host, port)
                .to_socket_addrs()?
                .min_by_key(SocketAddr::is_ipv6)
                .ok_or(ErrorKind::AddrNotAvailable)?,
        };
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        socket.set_tcp_nodelay(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        socket.listen(backlog)?;
        Ok(Listener(socket.into()))
    }

    /// Accepts connections and deals them out, for as long as the process lives.
    ///
    /// A connection is admitted only if one more descriptor can be opened beside it. When they run
    /// out, giving that spare up leaves room to accept a newcomer and tell it so, where it would
    /// otherwise hang in the backlog.
    pub fn serve(self, dealer: &Dealer) -> ! {
        let mut spare = None;
        loop {
            match self.0.accept() {
                Ok((stream, peer)) => {
                    spare = spare.or_else(|| self.0.try_clone().ok());
                    if spare.is_some() { admit(stream, peer, dealer) } else { refuse(stream) }
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if spare.take().is_none() {
                        log::debug!("Accepting a connection: {error}");
                        std::thread::sleep(RETRY_DELAY);
                    }
                }
            }
        }
    }
}

fn admit(stream: TcpStream, peer: SocketAddr, dealer: &Dealer) {
    let endpoints = Endpoints {
        peer: peer.to_string(),
        local: stream.local_addr().map(|local| local.to_string()).unwrap_or_default(),
        descriptor: stream.as_raw_fd(),
        transport: Transport::Tcp,
        is_local: peer.ip().is_loopback(),
    };
    dealer.deal(stream, endpoints);
}

fn refuse(mut stream: TcpStream) {
    // A new socket has room for this, and a peer that has already left need not hear it.
    let _ = stream.write_all(b"-ERR max number of clients reached\r\n");
}
