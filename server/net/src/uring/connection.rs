//! The requests that one socket has in the ring, and what their completions mean.

use std::mem;
use std::os::fd::{AsFd, BorrowedFd};

use rondo_engine::io::Events;

use super::ring::{Completion, Ring};
use super::tag::{Operation, Tag};
use crate::outbox::Pool;
use crate::sockets::Connection;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Receiver {
    #[default]
    Idle,
    Armed,
    Cancelling,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sender {
    #[default]
    Ready,
    /// The socket's buffer is full.
    Full,
    AwaitingRoom,
    Broken,
}

#[derive(Default)]
pub struct Requests {
    receiver: Receiver,
    sender: Sender,
    /// What the send under way has delivered, unless a completion says otherwise.
    sent_bytes: usize,
}

impl Connection<Requests> {
    /// Makes the requests that bring the kernel in line with what is wanted, all but the send.
    /// Returns the size of the send that is due.
    pub(super) fn prepare(&mut self, ring: &mut Ring) -> usize {
        match (self.state.receiver, self.is_receiving()) {
            (Receiver::Idle, true) => {
                ring.receive(self.stream.as_fd(), self.tag(Operation::Receive));
                self.state.receiver = Receiver::Armed;
            }
            (Receiver::Armed, false) => {
                ring.cancel(self.tag(Operation::Receive), self.tag(Operation::Cancel));
                self.state.receiver = Receiver::Cancelling;
            }
            _ => {}
        }
        match self.state.sender {
            Sender::Ready => self.state.sent_bytes = self.outbox.offer().map(<[u8]>::len).sum(),
            Sender::Full => {
                ring.await_room(self.stream.as_fd(), self.tag(Operation::AwaitRoom));
                self.state.sender = Sender::AwaitingRoom;
            }
            Sender::AwaitingRoom | Sender::Broken => {}
        }
        self.state.sent_bytes
    }

    pub(super) fn due_send(&self) -> (BorrowedFd<'_>, u64, impl Iterator<Item = &[u8]>) {
        (self.stream.as_fd(), self.tag(Operation::Send), self.outbox.offer())
    }

    /// Returns whether the connection has to be prepared again.
    pub(super) fn complete(
        &mut self,
        operation: Operation,
        completion: &Completion,
        events: &mut dyn Events,
    ) -> bool {
        let state = &mut self.state;
        if state.sender == Sender::Broken {
            return false;
        }
        match (operation, completion.result) {
            (Operation::Receive, 0) => {
                (state.receiver, self.has_ended) = (Receiver::Idle, true);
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
                state.receiver = Receiver::Idle;
            }
            (Operation::Send, result) if result >= 0 || result == -libc::EAGAIN => {
                state.sent_bytes = result.max(0) as usize;
                state.sender = Sender::Full;
            }
            // If the wait itself failed, the next send finds out why.
            (Operation::AwaitRoom, _) => state.sender = Sender::Ready,
            (Operation::Cancel | Operation::Bell, _) => {}
            (Operation::Receive | Operation::Send, _) => {
                *state = Requests { sender: Sender::Broken, ..Requests::default() };
                self.has_ended = true;
                events.failed(self.id);
            }
        }
        true
    }

    /// Accounts for the send once all completions are in. Returns whether more is left to send.
    pub(super) fn finish_send(&mut self, pool: &mut Pool, events: &mut dyn Events) -> bool {
        let byte_count = mem::take(&mut self.state.sent_bytes);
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
