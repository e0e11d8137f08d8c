//! What both drivers keep: a table of connections, and a list of those that need attention.

use std::net::{Shutdown, SocketAddr};
use std::time::SystemTime;
use std::{io, mem};

use rondo_engine::io::{Events, PROMPT_SEND_BYTES};
use rondo_model::SocketId;
use rondo_resp::{Output, OutputPool};
use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, recv};
use slab::Slab;
use socket2::{Domain, Socket, Type};

use crate::CoreHandle;
use crate::send_queue::SendQueue;

/// The kernel asks for more when half of this is left. What is in flight does not count.
const SHORT_KERNEL_QUEUE_BYTES: u32 = 256 << 10;

/// One socket: what the core wants of it, and in `state` what the kernel has been asked so far.
pub struct Connection<State> {
    /// The socket is in blocking mode, so every call on it passes `MSG_DONTWAIT`.
    pub stream: Socket,
    pub id: SocketId,
    /// Tells this connection from earlier ones with its id.
    pub generation: u32,
    pub send_queue: SendQueue,
    pub wants_input: bool,
    /// Whether the peer has said that it will send no more.
    pub has_ended: bool,
    /// Whether nothing can be sent any more. What has arrived is still to be reported.
    pub is_broken: bool,
    pub state: State,
    is_changed: bool,
}

impl<State> Connection<State> {
    /// Whether something may be waiting for a send of this many bytes to be over: the rest of the
    /// queue, or a core that has stopped reading this connection.
    pub fn is_send_awaited(&self, byte_count: usize) -> bool {
        byte_count >= PROMPT_SEND_BYTES
            || byte_count < self.send_queue.unsent_bytes()
            || !self.is_receiving()
    }

    pub fn is_receiving(&self) -> bool {
        (self.wants_input || self.is_broken) && !self.has_ended
    }

    /// Call this after a send has failed. The kernel still holds what arrived before a reset, so
    /// the failure is reported only when that has been read. Shutting the socket down keeps more
    /// from arriving.
    pub fn stop_sending(&mut self, events: &mut dyn Events) {
        if !mem::replace(&mut self.is_broken, true) {
            self.shut_down();
            if self.has_ended {
                events.failed(self.id);
            }
        }
    }

    /// Call this after a receive has found the end of the input, or has failed.
    pub fn stop_receiving(&mut self, has_failed: bool, events: &mut dyn Events) {
        self.has_ended = true;
        self.is_broken |= has_failed;
        if self.is_broken { events.failed(self.id) } else { events.ended(self.id) }
    }

    /// Lets the core read on by itself. No receive may be under way in the kernel. The end of the
    /// input, or a failure, is left for the next receive to find.
    pub fn receive_directly(&self, events: &mut dyn Events) {
        events.receive_directly(self.id, &mut |buffer| {
            _ = recv(&self.stream, spare_capacity(buffer), RecvFlags::DONTWAIT);
        });
    }

    pub fn shorten_kernel_queue(&self) {
        // This fails for a Unix socket, whose queue is short already.
        let _ = self.stream.set_tcp_notsent_lowat(SHORT_KERNEL_QUEUE_BYTES);
    }

    fn shut_down(&self) {
        // This fails only for a connection that is already down.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl<State> Drop for Connection<State> {
    /// Requests in a ring keep a socket open past its descriptor. Shutting it down ends them.
    fn drop(&mut self) {
        self.shut_down();
    }
}

pub struct Sockets<State> {
    pub table: Slab<Connection<State>>,
    pub pool: OutputPool,
    pub handle: CoreHandle,
    /// The connections that have changed since the last poll.
    changed: Vec<SocketId>,
    last_generation: u32,
}

impl<State: Default> Sockets<State> {
    pub fn new(handle: CoreHandle) -> Self {
        let (table, pool) = (Slab::new(), OutputPool::default());
        Sockets { table, pool, handle, changed: Vec::new(), last_generation: 0 }
    }

    /// Gives a connection, and has the next poll look at it again.
    pub fn mark_changed(&mut self, socket: SocketId) -> &mut Connection<State> {
        let connection = &mut self.table[socket];
        if !mem::replace(&mut connection.is_changed, true) {
            self.changed.push(socket);
        }
        connection
    }

    /// Visits the changed connections in the order of their changes, and forgets them.
    pub fn drain_changed(
        &mut self,
        mut visit: impl FnMut(&mut Connection<State>, &mut OutputPool),
    ) {
        for socket in self.changed.drain(..) {
            // A closed connection's id stays in the list, and a new one with that id adds it again.
            // The flag keeps it from being visited twice.
            if let Some(connection) = self.table.get_mut(socket)
                && mem::take(&mut connection.is_changed)
            {
                visit(connection, &mut self.pool);
            }
        }
    }

    pub fn adopt_accepted(&mut self, events: &mut dyn Events) {
        for (stream, endpoints) in self.handle.take_accepted() {
            events.opened(self.insert(stream), endpoints);
        }
    }

    pub fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        let stream = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        // This only tunes the connection, so a host may refuse it.
        _ = stream.set_tcp_nodelay(true);
        // Until the handshake is over the socket has no room and no input, and the first send or
        // receive after it reports a failure. So it needs no state of its own.
        match stream.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => stream.set_nonblocking(false)?,
        }
        self.handle.note_opened();
        Ok(self.insert(stream))
    }

    pub fn send(&mut self, socket: SocketId, output: &mut Output) {
        self.mark_changed(socket);
        self.table[socket].send_queue.push(output, &mut self.pool);
    }

    pub fn close(&mut self, socket: SocketId) {
        self.handle.note_closed();
        self.table.remove(socket);
    }

    fn insert(&mut self, stream: Socket) -> SocketId {
        self.last_generation = self.last_generation.wrapping_add(1);
        let id = self.table.vacant_key();
        self.table.insert(Connection {
            stream,
            id,
            generation: self.last_generation,
            send_queue: SendQueue::default(),
            wants_input: true,
            has_ended: false,
            is_broken: false,
            state: State::default(),
            is_changed: false,
        });
        self.mark_changed(id).id
    }
}

pub fn now_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
}
