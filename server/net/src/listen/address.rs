//! The places that a configuration says to listen on, and how a socket is opened for each.

use std::fmt;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_config::{Config, given};
use rondo_model::Transport;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

/// The kernel refuses a longer keepalive time.
const MOST_KEEPALIVE_S: u64 = 32_767;
const KEEPALIVE_PROBES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListenAddress {
    Internet { host: String, port: u16, transport: Transport },
    Unix(PathBuf),
}

impl ListenAddress {
    /// All addresses to listen on, each with whether it is optional, which `bind` marks with a `-`.
    pub fn all_in(config: &Config) -> Vec<(ListenAddress, bool)> {
        let mut addresses = Vec::new();
        for (port, transport) in [(config.port, Transport::Tcp), (config.tls.port, Transport::Tls)]
        {
            for entry in config.bind.iter().filter(|_| port != 0) {
                let host = entry.trim_start_matches('-').to_owned();
                addresses.push((
                    ListenAddress::Internet { host, port, transport },
                    entry.starts_with('-'),
                ));
            }
        }
        if let Some(path) = given(&config.unixsocket) {
            addresses.push((ListenAddress::Unix(path.into()), false));
        }
        addresses
    }

    pub fn listen(&self, config: &Config) -> io::Result<Socket> {
        let socket = match self {
            ListenAddress::Internet { host, port, .. } => bind_internet(host, *port)?,
            ListenAddress::Unix(path) => bind_unix(path, config.unixsocketperm)?,
        };
        if let Err(error) = self.set_keepalive(&socket, config) {
            log::warn!("tcp-keepalive has no effect on this host: {error}");
        }
        socket.listen(config.tcp_backlog)?;
        Ok(socket)
    }

    /// Connections inherit this from their listener. A dead peer is found after twice the setting.
    pub fn set_keepalive(&self, listener: &Socket, config: &Config) -> io::Result<()> {
        match (self, config.tcp_keepalive_s.min(MOST_KEEPALIVE_S)) {
            (ListenAddress::Unix(_), _) => Ok(()),
            (_, 0) => listener.set_keepalive(false),
            (_, idle_s) => listener.set_tcp_keepalive(
                &TcpKeepalive::new()
                    .with_time(Duration::from_secs(idle_s))
                    .with_interval(Duration::from_secs(idle_s.div_ceil(KEEPALIVE_PROBES.into())))
                    .with_retries(KEEPALIVE_PROBES),
            ),
        }
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ListenAddress::Internet { host, port, .. } => write!(formatter, "{host}, port {port}"),
            ListenAddress::Unix(path) => write!(formatter, "the Unix socket {}", path.display()),
        }
    }
}

fn bind_internet(host: &str, port: u16) -> io::Result<Socket> {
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
    // Connections inherit this.
    if let Err(error) = socket.set_tcp_nodelay(true) {
        log::warn!("Small replies may be delayed, since TCP_NODELAY is refused: {error}");
    }
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

fn bind_unix(path: &Path, mode: u32) -> io::Result<Socket> {
    let address = SockAddr::unix(path)?;
    if is_abandoned(path, &address)? {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&address)?;
    // Nobody can connect before `listen`, so the wider mode is never in use.
    if mode != 0 {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(socket)
}

/// Whether `path` is the socket of a server that is gone. Any other file there is left alone.
fn is_abandoned(path: &Path, address: &SockAddr) -> io::Result<bool> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    let probe = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    Ok(is_socket && probe.connect(address).is_err_and(is_refused))
}
