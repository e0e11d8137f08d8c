//! Measures requests and replies, for the logs of large ones and for `CLUSTER SLOT-STATS`.
//!
//! The origin tells from a round's size whether any of its requests can be large, and a large
//! reply is already known by its charge. So the steps of an ordinary round are never measured.

use rondo_shard::keys::CHARGED_REPLY_BYTES;
use rondo_shard::monitoring::{LogKind, SlotUsage};

use super::Context;
use crate::prelude::*;
use crate::round::{Action, Guarded, PlannedCall, Round, Step};

/// `MULTI` and its reply, and the reply to a queued command, all of which precede `EXEC`.
const MULTI_BYTES: usize = b"*1\r\n$5\r\nMULTI\r\n".len();
const OK_BYTES: usize = b"+OK\r\n".len();
const QUEUED_BYTES: usize = b"+QUEUED\r\n".len();

/// Whether a round with these requests has to measure the calls whose replies are not charged.
#[inline]
pub(crate) fn needs_measuring(config: &Config, requests: &Requests) -> bool {
    config.large_requests.takes(requests.request_bytes_bound())
        // The fast path decides by a value's length, and its reply is a little longer.
        || config.large_replies.takes(2 * CHARGED_REPLY_BYTES)
        || config.cluster.counts_slots()
}

impl Context<'_> {
    /// Measures the steps from number `first` on, which took `elapsed_ns` together. `ends` has the
    /// end of each step's reply.
    #[cold]
    pub(super) fn measure_steps(
        &mut self,
        round: &Round,
        (steps, first): (&[Step], usize),
        (replies, ends): (&Output, &[Mark]),
        elapsed_ns: u64,
    ) {
        let cpu_ns = elapsed_ns / (steps.len() - first) as u64;
        // Otherwise only the last reply is large.
        let first = if round.is_measured { first } else { steps.len() - 1 };
        for (number, step) in steps.iter().enumerate().skip(first) {
            let start = number.checked_sub(1).map_or(Mark::default(), |before| ends[before]);
            let bytes_out = replies.len_between(start, ends[number]);
            // A call that waits is measured when it is answered.
            let mut blocked = self.follow_up.blocked.iter().rev().take(steps.len() - first);
            if !blocked.any(|waiter| waiter.ticket.index == step.index) {
                self.measure_step(round, step, SlotUsage { cpu_ns, bytes_in: 0, bytes_out });
            }
        }
    }

    fn measure_step(&mut self, round: &Round, step: &Step, mut usage: SlotUsage) {
        let caller = &round.callers[step.caller as usize];
        let position = Position { index: step.index, piece: step.piece, ..self.position };
        let log = |cx: &mut Self, kind, call: &PlannedCall, byte_count| {
            let call = (call.command, round.request(call));
            cx.log_if_large(kind, caller, call, position, byte_count);
        };
        let mut has_requests = true;
        let calls = match &step.action {
            Action::Run(call) | Action::Guarded { call, kind: Guarded::Run, .. } => {
                match self.offload_at(step.index) {
                    // A write that was put off runs again, and a read counts the rest when it ends.
                    Some(offload) if offload.is_write => return,
                    Some(_) => usage = SlotUsage::default(),
                    None => log(self, LogKind::LargeReply, call, usage.bytes_out),
                }
                std::slice::from_ref(call)
            }
            // Only the origin knows the length of a split command's reply.
            Action::Piece { call, is_first, .. } => {
                has_requests = *is_first;
                std::slice::from_ref(call)
            }
            // Each queued command has logged its own reply.
            Action::Exec { call, queued }
            | Action::Guarded { call, queued, kind: Guarded::Exec } => {
                usage.bytes_in = MULTI_BYTES + round.request(call).request_bytes();
                usage.bytes_out += OK_BYTES + queued.len() * QUEUED_BYTES;
                &round.queued[queued.clone()]
            }
            _ => return,
        };
        if !round.is_measured {
            return;
        }
        for call in calls.iter().filter(|_| has_requests) {
            let byte_count = round.request(call).request_bytes();
            usage.bytes_in += byte_count;
            log(self, LogKind::LargeRequest, call, byte_count);
        }
        let slot = |call: &PlannedCall| self.counted_slot(call.command, round.request(call));
        if let Some(slot) = calls.iter().find_map(slot) {
            self.count_for_slot(slot, usage);
        }
    }

    /// Measures the call that ends a wait.
    pub(super) fn measure_answer(&mut self, waiter: &Waiter, cpu_ns: u64, bytes_out: usize) {
        let Waiter { caller, command, request, .. } = waiter;
        let bytes_in = request.all().request_bytes();
        for (kind, byte_count) in
            [(LogKind::LargeRequest, bytes_in), (LogKind::LargeReply, bytes_out)]
        {
            self.log_if_large(kind, caller, (command, request.all()), self.position, byte_count);
        }
        if let Some(slot) = self.counted_slot(command, request.all()) {
            self.count_for_slot(slot, SlotUsage { cpu_ns, bytes_in, bytes_out });
        }
    }

    /// Logs the reply of a call within a transaction or a script.
    #[cold]
    pub(super) fn log_nested_reply(&mut self, command: &Command, request: Arguments, len: usize) {
        let entry = self.log_entry(&self.caller, command, request);
        self.log_call(LogKind::LargeReply, entry, len as u64);
    }

    /// The slot of a call that names a key or a shard channel, if slots are counted.
    pub(crate) fn counted_slot(
        &self,
        command: &'static Command,
        request: Arguments,
    ) -> Option<usize> {
        if !self.config().cluster.counts_slots() {
            return None;
        }
        match command.first_key.filter(|_| command.is_plain_with(request.len())) {
            Some(place) => request.get(place).map(slot_of),
            None => Some(SlotRequest::of([(command, request)]).ok()??.slot),
        }
    }

    #[inline]
    fn log_if_large(
        &mut self,
        kind: LogKind,
        caller: &Caller,
        (command, request): (&Command, Arguments),
        position: Position,
        byte_count: usize,
    ) {
        let Config { large_requests, large_replies, .. } = self.config();
        let log = if kind == LogKind::LargeRequest { large_requests } else { large_replies };
        if log.takes(byte_count) {
            let mut entry = self.log_entry(caller, command, request);
            entry.position = position;
            self.log_call(kind, entry, byte_count as u64);
        }
    }
}
