//! The requests that one socket has in the ring, and what their completions mean.

use std::mem;
use std::os::fd::{AsFd, BorrowedFd};

use rondo_engine::io::Events;
use rondo_resp::OutputPool;

use super::ring::{Completion, Ring};
use super::tag::{Operation, Tag};
use crate::sockets::Connection;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ReceiveState {
    #[default]
    Idle,
    Armed,
    ArmedOnce,
    Cancelling,
}

#[derive(Default)]
pub struct SocketRequests {
    receiver: ReceiveState,
    pub(super) receives_in_pieces: bool,
    /// The socket's buffer had no room for the last send.
    is_full: bool,
    is_watching_room: bool,
    /// The kernel ends every wait for room at once when the peer has shut its sending side. From
    /// then on one lasting request is used, which completes only when something changes.
    has_seen_hang_up: bool,
    /// What the send under way has delivered, unless a completion says otherwise.
    sent_bytes: usize,
}

impl Connection<SocketRequests> {
    /// Makes the requests that bring the kernel in line with what is wanted, all but the send.
    /// Returns the size of the send that is due.
    pub(super) fn prepare(&mut self, ring: &mut Ring) -> usize {
        match (self.state.receiver, self.is_receiving(), self.state.receives_in_pieces) {
            (ReceiveState::Idle, true, true) => {
                ring.receive_once(self.stream.as_fd(), self.tag(Operation::Receive));
                self.state.receiver = ReceiveState::ArmedOnce;
            }
            (ReceiveState::Idle, true, false) => {
                ring.receive(self.stream.as_fd(), self.tag(Operation::Receive));
                self.state.receiver = ReceiveState::Armed;
            }
            (ReceiveState::Armed | ReceiveState::ArmedOnce, false, _)
            | (ReceiveState::Armed, _, true) => {
                ring.cancel(self.tag(Operation::Receive), self.tag(Operation::Cancel));
                self.state.receiver = ReceiveState::Cancelling;
            }
            _ => {}
        }
        match self.state.is_full {
            _ if self.is_broken => {}
            false => self.state.sent_bytes = self.send_queue.next_slices().map(<[u8]>::len).sum(),
            true if !mem::replace(&mut self.state.is_watching_room, true) => {
                let is_lasting = self.state.has_seen_hang_up;
                ring.await_room(self.stream.as_fd(), is_lasting, self.tag(Operation::AwaitRoom));
            }
            true => {}
        }
        self.state.sent_bytes
    }

    /// Shutting a socket down ends its other requests, but not a multishot poll, which would keep
    /// it open for ever.
    pub(super) fn cancel_lasting_request(&self, ring: &mut Ring) {
        if self.state.is_watching_room && self.state.has_seen_hang_up {
            ring.cancel(self.tag(Operation::AwaitRoom), self.tag(Operation::Cancel));
        }
    }

    pub(super) fn due_send(&self) -> (BorrowedFd<'_>, u64, impl Iterator<Item = &[u8]>) {
        (self.stream.as_fd(), self.tag(Operation::Send), self.send_queue.next_slices())
    }

    /// Returns whether the connection has to be prepared again.
    pub(super) fn complete(
        &mut self,
        operation: Operation,
        completion: &Completion,
        events: &mut dyn Events,
    ) -> bool {
        let state = &mut self.state;
        match (operation, completion.result) {
            (Operation::Receive, result)
                if result > 0 || result == -libc::ENOBUFS || result == -libc::ECANCELED =>
            {
                if result > 0 {
                    events.received(self.id, completion.received);
                }
                if completion.continues {
                    return false;
                }
                state.receiver = ReceiveState::Idle;
                if result > 0 && self.wants_input {
                    self.receive_directly(events);
                }
            }
            (Operation::Send, result) if result >= 0 || result == -libc::EAGAIN => {
                state.sent_bytes = result.max(0) as usize;
                state.is_full = true;
            }
            (Operation::Receive, result) => {
                state.receiver = ReceiveState::Idle;
                self.stop_receiving(result < 0, events);
            }
            (Operation::Send, _) => self.stop_sending(events),
            // If the wait itself failed, the next send finds out why.
            (Operation::AwaitRoom, result) => {
                (state.is_full, state.is_watching_room) = (false, completion.continues);
                state.has_seen_hang_up |= result > 0 && result & i32::from(libc::POLLRDHUP) != 0;
            }
            (Operation::Cancel | Operation::WakeUp, _) => {}
        }
        true
    }

    /// Accounts for the send once all completions are in. Returns whether more is left to send.
    pub(super) fn finish_send(&mut self, pool: &mut OutputPool, events: &mut dyn Events) -> bool {
        let byte_count = mem::take(&mut self.state.sent_bytes);
        if byte_count > 0 && !self.is_broken {
            self.send_queue.advance(byte_count, pool);
            events.sent(self.id, byte_count);
        }
        self.send_queue.unsent_bytes() > 0
    }

    fn tag(&self, operation: Operation) -> u64 {
        Tag { operation, socket: self.id, generation: self.generation }.pack()
    }
}
