//! The state of `MULTI` and `WATCH` that a connection keeps.

use crate::prelude::*;
use crate::round::PlannedCall;

#[derive(Clone, Copy, Default)]
pub struct Phase {
    pub is_open: bool,
    /// A command was refused while queueing.
    pub is_spoiled: bool,
    /// The combined flags of all queued commands.
    pub flags: Flags,
    /// The shards that hold marks of `WATCH`.
    pub watched: ShardSet,
}

impl Phase {
    /// `EXEC` is admitted as all its commands would be, though none of them blocks there.
    pub fn flags_of_exec(self, own: Flags) -> Flags {
        let queued = self.flags - Flags::BLOCKING - Flags::PROTECTED - Flags::NO_AUTH;
        let queued = queued - Flags::ALLOW_BUSY - Flags::ALLOW_SUBSCRIBED;
        if self.is_open { own.combined_with(queued) } else { own }
    }
}

/// A connection's transaction between its batches.
#[derive(Default)]
pub struct Transaction {
    pub phase: Phase,
    requests: Requests,
    queued: Vec<PlannedCall>,
}

impl Transaction {
    pub fn len(&self) -> usize {
        self.queued.len()
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.requests.byte_len()
    }

    pub fn capacity(&self) -> usize {
        self.requests.capacity() + self.queued.capacity() * size_of::<PlannedCall>()
    }

    pub fn requests(&self) -> impl Iterator<Item = (&'static Command, Arguments<'_>)> {
        self.queued.iter().map(|call| (call.command, self.requests.slice(call.request.clone())))
    }

    /// Takes over what a batch that has run leaves queued.
    pub fn commit(&mut self, ends_queue: bool, queued: &[PlannedCall], requests: &Requests) {
        if ends_queue {
            *self = Transaction::default();
        }

        self.queued.extend(queued.iter().map(|call| copy(call, requests, &mut self.requests)));
    }

    /// Adds the queued commands to those of a round.
    pub fn copy_queue(&self, requests: &mut Requests, calls: &mut Vec<PlannedCall>) {
        calls.extend(self.queued.iter().map(|call| copy(call, &self.requests, requests)));
    }
}

fn copy(call: &PlannedCall, from: &Requests, to: &mut Requests) -> PlannedCall {
    let start = to.len();
    to.extend(from.slice(call.request.clone()));
    PlannedCall { command: call.command, request: start..to.len() }
}
