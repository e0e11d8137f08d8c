//! Sockets: listening, dealing connections out to the cores, and each core's driver.
//!
//! Only [`uring`] knows which kernel interface moves the bytes.

mod dealer;
mod listener;
mod outbox;
pub mod uring;

pub use dealer::{Dealer, Mailbox};
pub use listener::{ListenError, Listener};
