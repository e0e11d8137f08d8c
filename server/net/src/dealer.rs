//! Hands each new connection to the core that has the fewest.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::queue::SegQueue;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rondo_engine::io::{Endpoints, Waker};
use socket2::Socket;

/// How other threads reach one core. Clones name the same mailbox.
#[derive(Clone)]
pub struct Mailbox(Arc<Shared>);

struct Shared {
    arrivals: SegQueue<(Socket, Endpoints)>,
    /// The core's connections, with those that it has yet to pick up.
    connection_count: AtomicUsize,
    /// Never read: a driver watches it edge-triggered, and 64 bits do not fill up.
    bell: EventFd,
}

impl Mailbox {
    fn new() -> io::Result<Mailbox> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let connection_count = AtomicUsize::new(0);
        Ok(Mailbox(Arc::new(Shared { arrivals: SegQueue::new(), connection_count, bell })))
    }

    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.0.bell.as_fd()
    }

    pub(crate) fn take_arrival(&self) -> Option<(Socket, Endpoints)> {
        self.0.arrivals.pop()
    }

    pub(crate) fn note_opened(&self) {
        self.0.connection_count.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn note_closed(&self) {
        self.0.connection_count.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Waker for Mailbox {
    fn wake(&self) {
        self.0.bell.write(1).expect("an open eventfd takes a write until 64 bits fill up");
    }
}

/// The mailboxes of all cores.
#[derive(Clone)]
pub struct Dealer {
    mailboxes: Vec<Mailbox>,
}

impl Dealer {
    pub fn new(core_count: usize) -> io::Result<Dealer> {
        let mailboxes = (0..core_count).map(|_| Mailbox::new()).collect::<io::Result<_>>()?;
        Ok(Dealer { mailboxes })
    }

    /// In the order of the cores.
    pub fn mailboxes(&self) -> &[Mailbox] {
        &self.mailboxes
    }

    pub(crate) fn deal(&self, stream: Socket, endpoints: Endpoints) {
        let load = |mailbox: &&Mailbox| mailbox.0.connection_count.load(Ordering::Relaxed);
        if let Some(mailbox) = self.mailboxes.iter().min_by_key(load) {
            mailbox.note_opened();
            mailbox.0.arrivals.push((stream, endpoints));
            mailbox.wake();
        }
    }
}
