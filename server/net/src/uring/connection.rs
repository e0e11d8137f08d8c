//! One socket's state: what the core wants of it, and what the kernel has been asked so far.

use std::mem;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use rondo_engine::io::{Events, SocketId};

use super::ring::{Completion, Ring};
use super::tag::{Operation, Tag};
use crate::outbox::{Outbox, Pool};

/// The core hears at once of a send this large, since it may be holding back for it.
const PROMPT_SEND_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiver {
    Idle,
    Armed,
    Cancelling,
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    Ready,
    /// The socket's buffer is full.
    Full,
    AwaitingRoom,
    Broken,
}

pub struct Connection {
    stream: TcpStream,
    id: SocketId,
    pub generation: u32,
    pub outbox: Outbox,
    pub wants_input: bool,
    /// Whether the driver's list of connections to attend to has this one.
    pub is_listed: bool,
    receiver: Receiver,
    sender: Sender,
    /// What the send under way has delivered, unless a completion says otherwise.
    sent_bytes: usize,
}

impl Connection {
    pub fn new(stream: TcpStream, id: SocketId, generation: u32) -> Self {
        Connection {
            stream,
            id,
            generation,
            outbox: Outbox::default(),
            wants_input: true,
            is_listed: false,
            receiver: Receiver::Idle,
            sender: Sender::Ready,
            sent_bytes: 0,
        }
    }

    /// Makes the requests that bring the kernel in line with what is wanted, all but the send.
    /// Returns whether a send is due.
    pub fn prepare(&mut self, ring: &mut Ring) -> bool {
        match (self.receiver, self.wants_input) {
            (Receiver::Idle, true) => {
                ring.receive(self.stream.as_fd(), self.tag(Operation::Receive));
                self.receiver = Receiver::Armed;
            }
            (Receiver::Armed, false) => {
                ring.cancel(self.tag(Operation::Receive), self.tag(Operation::Cancel));
                self.receiver = Receiver::Cancelling;
            }
            _ => {}
        }
        match self.sender {
            Sender::Ready => self.sent_bytes = self.outbox.offer().map(<[u8]>::len).sum(),
            Sender::Full => {
                ring.await_room(self.stream.as_fd(), self.tag(Operation::AwaitRoom));
                self.sender = Sender::AwaitingRoom;
            }
            Sender::AwaitingRoom | Sender::Broken => {}
        }
        self.sent_bytes > 0
    }

    /// Whether something may be waiting for the due send to be over: the rest of the outbox, or a
    /// core that has stopped reading this connection.
    pub fn is_send_awaited(&self) -> bool {
        self.sent_bytes >= PROMPT_SEND_BYTES
            || self.sent_bytes < self.outbox.unsent_bytes()
            || !self.wants_input
            || self.receiver == Receiver::Ended
    }

    pub fn due_send(&self) -> (BorrowedFd<'_>, u64, impl Iterator<Item = &[u8]>) {
        (self.stream.as_fd(), self.tag(Operation::Send), self.outbox.offer())
    }

    /// Returns whether the connection has to be prepared again.
    pub fn complete(
        &mut self,
        operation: Operation,
        completion: &Completion,
        events: &mut dyn Events,
    ) -> bool {
        if self.sender == Sender::Broken {
            return false;
        }
        match (operation, completion.result) {
            (Operation::Receive, 0) => {
                self.receiver = Receiver::Ended;
                events.ended(self.id);
            }
            (Operation::Receive, result)
                if result > 0 || result == -libc::ENOBUFS || result == -libc::ECANCELED =>
            {
                if result > 0 {
                    events.received(self.id, completion.received);
                }
                if completion.continues {
                    return false;
                }
                self.receiver = Receiver::Idle;
            }
            (Operation::Send, result) if result >= 0 || result == -libc::EAGAIN => {
                self.sent_bytes = result.max(0) as usize;
                self.sender = Sender::Full;
            }
            // If the wait itself failed, the next send finds out why.
            (Operation::AwaitRoom, _) => self.sender = Sender::Ready,
            (Operation::Cancel | Operation::Bell, _) => {}
            (Operation::Receive | Operation::Send, _) => {
                (self.receiver, self.sender, self.sent_bytes) =
                    (Receiver::Ended, Sender::Broken, 0);
                events.failed(self.id);
            }
        }
        true
    }

    /// Accounts for the send once all completions are in. Returns whether more is left to send.
    pub fn finish_send(&mut self, pool: &mut Pool, events: &mut dyn Events) -> bool {
        let byte_count = mem::take(&mut self.sent_bytes);
        if byte_count > 0 {
            self.outbox.advance(byte_count, pool);
            events.sent(self.id, byte_count);
        }
        self.outbox.unsent_bytes() > 0
    }

    fn tag(&self, operation: Operation) -> u64 {
        Tag { operation, socket: self.id, generation: self.generation }.pack()
    }
}

impl Drop for Connection {
    /// Requests in the ring keep a socket open past its descriptor. Shutting it down ends them.
    fn drop(&mut self) {
        // This fails only for a connection that is already down.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
