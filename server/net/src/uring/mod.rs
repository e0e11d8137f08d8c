//! A core's driver on io_uring: one system call for each poll, whatever it sends and receives.
//!
//! Between polls only the connections' state changes. Requests are made from that state at the
//! start of a poll and submitted within it, so none can name a descriptor that has been closed.

mod buffers;
mod connection;
mod ring;
mod tag;

use std::io;
use std::time::{Duration, SystemTime};

use rondo_engine::io::{Driver, Events, SocketId};
use rondo_resp::Output;
use slab::Slab;

use self::connection::Connection;
use self::ring::Ring;
use self::tag::Tag;
use crate::Mailbox;
use crate::outbox::Pool;

#[derive(Debug, thiserror::Error)]
#[error(
    "Could not set up io_uring: {0}. Rondo needs Linux 6.1 or later, the sysctl \
     kernel.io_uring_disabled at 0, room under `ulimit -l`, and in a container a seccomp profile \
     that allows io_uring_setup, io_uring_enter and io_uring_register"
)]
pub struct Unavailable(#[from] io::Error);

pub struct UringDriver {
    ring: Ring,
    mailbox: Mailbox,
    is_bell_watched: bool,
    connections: Connections,
    /// The connections that send in this poll.
    sending: Vec<SocketId>,
    pool: Pool,
}

#[derive(Default)]
struct Connections {
    table: Slab<Connection>,
    /// Those whose state has changed since they were last prepared.
    listed: Vec<SocketId>,
    last_generation: u32,
}

impl Connections {
    /// A connection, which the next poll will attend to.
    fn list(&mut self, socket: SocketId) -> &mut Connection {
        let connection = &mut self.table[socket];
        if !std::mem::replace(&mut connection.is_listed, true) {
            self.listed.push(socket);
        }
        connection
    }
}

impl UringDriver {
    /// Must be called on the thread that will poll.
    pub fn new(mailbox: Mailbox) -> Result<Self, Unavailable> {
        Ok(UringDriver {
            ring: Ring::new()?,
            mailbox,
            is_bell_watched: false,
            connections: Connections::default(),
            sending: Vec::new(),
            pool: Pool::default(),
        })
    }

    fn submit(&mut self, mut wait: Option<Duration>) {
        if !std::mem::replace(&mut self.is_bell_watched, true) {
            self.ring.watch_input(self.mailbox.bell(), Tag::BELL.pack());
        }
        let Connections { table, listed, .. } = &mut self.connections;
        for socket in listed.drain(..) {
            // An id outlasts its connection in the list, and may be there again for the next.
            let Some(connection) = table.get_mut(socket) else { continue };
            if std::mem::take(&mut connection.is_listed) && connection.prepare(&mut self.ring) {
                self.sending.push(socket);
                if connection.is_send_awaited() {
                    wait = Some(Duration::ZERO);
                }
            }
        }
        self.ring.enter(self.sending.iter().map(|socket| table[*socket].due_send()), wait);
    }

    fn report_completions(&mut self, events: &mut dyn Events) {
        let connections = &mut self.connections;
        self.ring.drain(|completion| {
            let tag = Tag::unpack(completion.tag);
            if tag == Tag::BELL {
                self.is_bell_watched = completion.continues;
            } else if let Some(connection) = connections.table.get_mut(tag.socket)
                && connection.generation == tag.generation
                && connection.complete(tag.operation, &completion, events)
            {
                connections.list(tag.socket);
            }
        });
        for socket in self.sending.drain(..) {
            if connections.table[socket].finish_send(&mut self.pool, events) {
                connections.list(socket);
            }
        }
    }

    fn adopt_arrivals(&mut self, events: &mut dyn Events) {
        let connections = &mut self.connections;
        while let Some((stream, endpoints)) = self.mailbox.take_arrival() {
            connections.last_generation = connections.last_generation.wrapping_add(1);
            let socket = connections.table.vacant_key();
            connections.table.insert(Connection::new(stream, socket, connections.last_generation));
            connections.list(socket);
            events.opened(socket, endpoints);
        }
    }
}

impl Driver for UringDriver {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        self.submit(wait);
        self.report_completions(events);
        self.adopt_arrivals(events);
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        self.connections.list(socket).outbox.push(output, &mut self.pool);
    }

    fn set_receiving(&mut self, socket: SocketId, receiving: bool) {
        self.connections.list(socket).wants_input = receiving;
    }

    fn close(&mut self, socket: SocketId) {
        self.mailbox.note_closed();
        self.connections.table.remove(socket);
    }

    fn now_us(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
    }
}
