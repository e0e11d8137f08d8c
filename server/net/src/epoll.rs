//! A core's driver on epoll, for hosts that forbid io_uring: one system call to wait, and one more
//! for each receive and each send.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{MsgFlags, recv};
use rondo_engine::io::{Driver, Events};
use rondo_model::SocketId;
use rondo_resp::{Output, OutputPool};
use smallvec::SmallVec;

use crate::CoreHandle;
use crate::sockets::{self, Sockets};

const WAKE_UP: u64 = u64::MAX;
const EVENTS_PER_POLL: usize = 512;
const RECEIVE_BYTES: usize = 64 << 10;
const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

type Connection = sockets::Connection<State>;

#[derive(Default)]
struct State {
    /// What epoll watches the socket for. One with no interest is taken out of the set, which
    /// would otherwise report its hang-up without end.
    watched: Option<EpollFlags>,
    /// The socket's buffer had no room for the last send.
    is_full: bool,
}

pub struct EpollDriver {
    epoll: Epoll,
    sockets: Sockets<State>,
    ready: Vec<EpollEvent>,
    buffer: Vec<u8>,
}

impl EpollDriver {
    pub fn new(handle: CoreHandle) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(
            handle.event_fd(),
            EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, WAKE_UP),
        )?;
        Ok(EpollDriver {
            epoll,
            sockets: Sockets::new(handle),
            ready: vec![EpollEvent::empty(); EVENTS_PER_POLL],
            buffer: vec![0; RECEIVE_BYTES],
        })
    }

    /// Makes the sends that are due. Returns whether the core must hear of them without a wait.
    fn flush(&mut self, events: &mut dyn Events) -> bool {
        let mut is_urgent = false;
        self.sockets.drain_changed(|connection, pool| {
            is_urgent |= connection.send(pool, events).unwrap_or_else(|_| {
                connection.stop_sending(events);
                true
            });
            if connection.watch(&self.epoll).is_err() {
                connection.abandon(&self.epoll);
                events.failed(connection.id);
                is_urgent = true;
            }
        });
        is_urgent
    }

    fn wait(&mut self, wait: Option<Duration>) -> usize {
        // Rounded up, so that a core does not spin through the last millisecond to its deadline.
        let timeout = wait.map_or(EpollTimeout::NONE, |wait| {
            wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(EpollTimeout::MAX)
        });
        match self.epoll.wait(&mut self.ready, timeout) {
            Err(Errno::EINTR) => 0,
            outcome => outcome.expect("the epoll descriptor and the event list are valid"),
        }
    }

    fn serve(&mut self, socket: SocketId, flags: EpollFlags, events: &mut dyn Events) {
        if flags != EpollFlags::EPOLLIN {
            self.sockets.mark_changed(socket).state.is_full = false;
        }
        let connection = &mut self.sockets.table[socket];
        if flags == EpollFlags::EPOLLOUT || !connection.is_receiving() {
            return;
        }
        match recv(connection.stream.as_raw_fd(), &mut self.buffer, MsgFlags::MSG_DONTWAIT) {
            Ok(len @ 1..) => {
                events.received(socket, &self.buffer[..len]);
                if len == RECEIVE_BYTES {
                    connection.receive_directly(events);
                }
            }
            Err(Errno::EAGAIN) => {}
            end => self.sockets.mark_changed(socket).stop_receiving(end.is_err(), events),
        }
    }
}

impl Connection {
    /// Makes one send if one is due. Returns whether something may have been waiting for it.
    fn send(&mut self, pool: &mut OutputPool, events: &mut dyn Events) -> io::Result<bool> {
        if self.send_queue.unsent_bytes() == 0 || self.state.is_full || self.is_broken {
            return Ok(false);
        }
        let byte_count = match self.send_now() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            outcome => outcome?,
        };
        self.state.is_full = byte_count < self.send_queue.unsent_bytes();
        if byte_count == 0 {
            return Ok(false);
        }
        let is_awaited = self.is_send_awaited(byte_count);
        self.send_queue.advance(byte_count, pool);
        events.sent(self.id, byte_count);
        Ok(is_awaited)
    }

    fn send_now(&self) -> io::Result<usize> {
        let slices: SmallVec<[_; 8]> = self.send_queue.next_slices().map(IoSlice::new).collect();
        match &*slices {
            [only] => self.stream.send_with_flags(only, SEND_FLAGS),
            slices => self.stream.send_vectored_with_flags(slices, SEND_FLAGS),
        }
    }

    /// Brings what epoll watches in line with what is wanted.
    fn watch(&mut self, epoll: &Epoll) -> io::Result<()> {
        let mut flags = EpollFlags::empty();
        flags.set(EpollFlags::EPOLLIN, self.is_receiving());
        flags.set(EpollFlags::EPOLLOUT, self.state.is_full && !self.is_broken);
        let wanted = Some(flags).filter(|flags| !flags.is_empty());
        let mut event = EpollEvent::new(flags, self.id as u64);
        match (self.state.watched, wanted) {
            (watched, wanted) if watched == wanted => {}
            (None, _) => epoll.add(&self.stream, event)?,
            (_, None) => epoll.delete(&self.stream)?,
            _ => epoll.modify(&self.stream, &mut event)?,
        }
        self.state.watched = wanted;
        Ok(())
    }

    /// Takes the socket out of the set. Closing it would not, while a child process that has yet
    /// to start its program holds a copy of the descriptor.
    fn abandon(&mut self, epoll: &Epoll) {
        (self.is_broken, self.has_ended) = (true, true);
        self.watch(epoll).expect("a watched socket is in the set");
    }
}

impl Driver for EpollDriver {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        let wait = if self.flush(events) { Some(Duration::ZERO) } else { wait };
        for index in 0..self.wait(wait) {
            match self.ready[index] {
                event if event.data() == WAKE_UP => self.sockets.adopt_accepted(events),
                event => self.serve(event.data() as SocketId, event.events(), events),
            }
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

    fn shorten_kernel_queue(&mut self, socket: SocketId) {
        self.sockets.table[socket].shorten_kernel_queue();
    }

    fn close(&mut self, socket: SocketId) {
        self.sockets.table[socket].abandon(&self.epoll);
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
    }

    fn now_us(&self) -> u64 {
        sockets::now_us()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::Balancer;

    #[test]
    fn a_closed_socket_is_silent_while_a_copy_of_its_descriptor_lives() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut driver = EpollDriver::new(Balancer::new(1).unwrap().handles()[0].clone()).unwrap();
        let socket = driver.connect(listener.local_addr().unwrap()).unwrap();
        let connection = &mut driver.sockets.table[socket];
        connection.watch(&driver.epoll).unwrap();
        let _copy = connection.stream.try_clone().unwrap();
        driver.close(socket);
        assert_eq!(driver.wait(Some(Duration::ZERO)), 0);
    }
}
