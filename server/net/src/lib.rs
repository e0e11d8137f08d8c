//! Sockets: listening, balancing connections over the cores, each core's driver, and TLS.
//!
//! [`UringDriver`] and [`EpollDriver`] move the bytes, and [`TlsDriver`] wraps either.

mod balancer;
mod blocking;
mod epoll;
mod listen;
mod migrate;
mod send_queue;
mod sockets;
mod tls;
mod uring;

pub use balancer::{Balancer, CoreHandle};
pub use blocking::{BlockingStream, dial, send_without_waiting};
pub use epoll::EpollDriver;
pub use listen::{ListenError, Listeners};
pub use migrate::migrate_worker;
pub use tls::{TlsContext, TlsDriver, TlsError, TlsSettings};
pub use uring::{Unavailable, UringDriver, receive_buffer_bytes};
