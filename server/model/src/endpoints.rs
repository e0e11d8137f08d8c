//! How a client is connected.

/// Names a connection within one driver. Ids are small, so they can index a table, and one is
/// reused only after the driver was told to close it.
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
