//! Balances new connections over the cores: each goes to the core that has the fewest.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::queue::SegQueue;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rondo_engine::io::Waker;
use rondo_model::Endpoints;
use socket2::Socket;

/// A storm of connections is taken a few at a time, between the rounds of those that are open.
const ACCEPTED_PER_POLL: usize = 16;

/// How other threads give connections to one core, and wake it. Clones name the same core.
#[derive(Clone)]
pub struct CoreHandle(Arc<CoreState>);

struct CoreState {
    accepted: SegQueue<(Socket, Endpoints)>,
    /// The core's connections, with those that it has yet to pick up.
    connection_count: AtomicUsize,
    /// Wakes the core. It is never read, because the driver watches it edge-triggered and its
    /// 64-bit count cannot overflow.
    event_fd: EventFd,
}

impl CoreHandle {
    fn new() -> io::Result<CoreHandle> {
        let event_fd = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let connection_count = AtomicUsize::new(0);
        Ok(CoreHandle(Arc::new(CoreState {
            accepted: SegQueue::new(),
            connection_count,
            event_fd,
        })))
    }

    pub(crate) fn event_fd(&self) -> BorrowedFd<'_> {
        self.0.event_fd.as_fd()
    }

    /// Takes some of the new connections. If it leaves any, the core is woken again for those.
    pub(crate) fn take_accepted(&self) -> Vec<(Socket, Endpoints)> {
        let taken = std::iter::from_fn(|| self.0.accepted.pop()).take(ACCEPTED_PER_POLL).collect();
        if !self.0.accepted.is_empty() {
            self.wake();
        }
        taken
    }

    pub(crate) fn note_opened(&self) {
        self.0.connection_count.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn note_closed(&self) {
        self.0.connection_count.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Waker for CoreHandle {
    fn wake(&self) {
        self.0.event_fd.write(1).expect("an open eventfd takes a write until 64 bits fill up");
    }
}

/// The handles of all cores.
#[derive(Clone)]
pub struct Balancer {
    handles: Vec<CoreHandle>,
}

impl Balancer {
    pub fn new(core_count: usize) -> io::Result<Balancer> {
        let handles = (0..core_count).map(|_| CoreHandle::new()).collect::<io::Result<_>>()?;
        Ok(Balancer { handles })
    }

    /// In the order of the cores.
    pub fn handles(&self) -> &[CoreHandle] {
        &self.handles
    }

    pub(crate) fn assign(&self, stream: Socket, endpoints: Endpoints) {
        let load = |handle: &&CoreHandle| handle.0.connection_count.load(Ordering::Relaxed);
        if let Some(handle) = self.handles.iter().min_by_key(load) {
            handle.note_opened();
            handle.0.accepted.push((stream, endpoints));
            handle.wake();
        }
    }
}
