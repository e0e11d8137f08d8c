//! A core's driver on io_uring: one system call for each poll, whatever it sends and receives.
//!
//! Between polls only the connections' state changes. Requests are made from that state at the
//! start of a poll and submitted within it, so none can name a descriptor that has been closed.

mod buffers;
mod connection;
mod ring;
mod tag;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

pub use buffers::receive_buffer_bytes;
use rondo_engine::io::{Driver, Events};
use rondo_model::SocketId;
use rondo_resp::Output;

use self::connection::SocketRequests;
use self::ring::Ring;
use self::tag::Tag;
use crate::CoreHandle;
use crate::sockets::{self, Sockets};

#[derive(Debug, thiserror::Error)]
#[error("io_uring is unavailable: {0}. {advice}", advice = self.advice())]
pub struct Unavailable(#[from] pub io::Error);

impl Unavailable {
    fn advice(&self) -> &'static str {
        match self.0.raw_os_error() {
            Some(libc::EINVAL) => "It needs Linux 6.1 or later",
            Some(libc::ENOMEM) => "Raise `ulimit -l` (LimitMEMLOCK under systemd)",
            Some(libc::EMFILE) => "Raise `ulimit -n` (LimitNOFILE under systemd)",
            _ => {
                "Set the sysctl kernel.io_uring_disabled to 0, and allow io_uring_setup, \
                 io_uring_enter and io_uring_register in any seccomp profile"
            }
        }
    }
}

pub struct UringDriver {
    ring: Ring,
    is_event_fd_watched: bool,
    sockets: Sockets<SocketRequests>,
    /// The connections that send in this poll.
    sending: Vec<SocketId>,
}

impl UringDriver {
    /// Must be called on the thread that will poll.
    pub fn new(handle: CoreHandle) -> Result<Self, Unavailable> {
        let (ring, sockets) = (Ring::new()?, Sockets::new(handle));
        Ok(UringDriver { ring, is_event_fd_watched: false, sockets, sending: Vec::new() })
    }

    /// Makes each kind of system call that a driver makes, and keeps nothing.
    pub fn probe() -> Result<(), Unavailable> {
        Ok(Ring::new().map(drop)?)
    }

    fn submit(&mut self, mut wait: Option<Duration>) {
        if !std::mem::replace(&mut self.is_event_fd_watched, true) {
            self.ring.watch_input(self.sockets.handle.event_fd(), Tag::WAKE_UP.pack());
        }
        self.sockets.drain_changed(|connection, _| {
            let byte_count = connection.prepare(&mut self.ring);
            if byte_count > 0 {
                self.sending.push(connection.id);
                if connection.is_send_awaited(byte_count) {
                    wait = Some(Duration::ZERO);
                }
            }
        });
        let table = &self.sockets.table;
        self.ring.enter(self.sending.iter().map(|socket| table[*socket].due_send()), wait);
    }

    /// Returns whether another thread has woken the core.
    fn report_completions(&mut self, events: &mut dyn Events) -> bool {
        let sockets = &mut self.sockets;
        let mut was_woken = false;
        self.ring.drain(|completion| {
            let tag = Tag::unpack(completion.tag);
            if tag == Tag::WAKE_UP {
                (was_woken, self.is_event_fd_watched) = (true, completion.continues);
            } else if let Some(connection) = sockets.table.get_mut(tag.socket)
                && connection.generation == tag.generation
                && connection.complete(tag.operation, &completion, events)
            {
                sockets.mark_changed(tag.socket);
            }
        });
        for socket in self.sending.drain(..) {
            if sockets.table[socket].finish_send(&mut sockets.pool, events) {
                sockets.mark_changed(socket);
            }
        }
        was_woken
    }
}

impl Driver for UringDriver {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        self.submit(wait);
        if self.report_completions(events) {
            self.sockets.adopt_accepted(events);
        }
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        self.sockets.connect(address)
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        self.sockets.send(socket, output);
    }

    fn set_receiving(&mut self, socket: SocketId, receiving: bool) {
        self.sockets.mark_changed(socket).wants_input = receiving;
    }

    fn set_receiving_in_pieces(&mut self, socket: SocketId, in_pieces: bool) {
        self.sockets.mark_changed(socket).state.receives_in_pieces = in_pieces;
    }

    fn shorten_kernel_queue(&mut self, socket: SocketId) {
        self.sockets.table[socket].shorten_kernel_queue();
    }

    fn close(&mut self, socket: SocketId) {
        self.sockets.table[socket].cancel_lasting_request(&mut self.ring);
        self.sockets.close(socket);
    }

    fn queue_bytes(&self, socket: SocketId) -> usize {
        self.sockets.table[socket].send_queue.capacity()
    }

    fn pooled_bytes(&self) -> usize {
        self.sockets.pool.capacity()
    }

    fn free_buffers(&mut self) {
        self.sockets.pool = Default::default();
        self.ring.free_buffers();
    }

    fn now_us(&self) -> u64 {
        sockets::now_us()
    }
}
