//! Sockets: listening, dealing connections out to the cores, each core's driver, and TLS.
//!
//! [`UringDriver`] and [`EpollDriver`] move the bytes, and [`TlsDriver`] wraps either.

mod blocking;
mod courier;
mod dealer;
mod epoll;
mod listen;
mod outbox;
mod sockets;
mod tls;
mod uring;

pub use blocking::{Stream, dial};
pub use courier::courier;
pub use dealer::{Dealer, Mailbox};
pub use epoll::EpollDriver;
pub use listen::{ListenError, Listeners};
pub use tls::{TlsContext, TlsDriver, TlsError, TlsSettings};
pub use uring::{Unavailable, UringDriver, receive_buffer_bytes};
