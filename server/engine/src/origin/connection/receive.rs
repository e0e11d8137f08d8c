//! Puts received bytes in a connection's input, and those of a long string in its chunks.

use rondo_model::command::Table;
use rondo_resp::{UnfinishedArgument, whole_requests_len};
use rondo_store::INLINE_MAX;

use super::{Connection, InputPool, LongStrings, ReceivePermit};
use crate::prelude::*;

/// Shorter receives are not searched for the start of a long string.
const SEARCHED_BYTES_MIN: usize = 1024;
/// This much is searched before the rest is copied anywhere.
const HEAD_BYTES: usize = 256;
/// From this length on, reading a socket straight into chunks saves more than its calls cost.
const DIRECT_BYTES_MIN: usize = 48 * 1024;
/// One connection is read for no more than this in a poll.
const DIRECT_CHUNKS_MAX: usize = 16;
/// A long string is often followed by another, which is expected for this many receives.
const EXPECTANT_RECEIVES: u8 = 8;

#[derive(Default)]
pub struct LastLongString {
    receives_left: u8,
    is_direct: bool,
}

/// What a connection needs of its core in order to receive.
pub struct Receiving<'a> {
    pub config: &'a Config,
    pub commands: &'a Table,
    pub pool: &'a mut InputPool,
}

impl Connection {
    #[inline]
    pub fn receive(&mut self, bytes: &[u8], core: &mut Receiving) {
        let receives_left = &mut self.last_long_string.receives_left;
        *receives_left = receives_left.saturating_sub(1);
        if bytes.len() >= SEARCHED_BYTES_MIN || self.input.long_strings.is_some() {
            self.receive_long(bytes, core)
        } else {
            self.push_input(bytes, core)
        }
    }

    /// Whether the driver should take little at a time, and leave the rest in the socket.
    #[inline]
    pub fn wants_pieces(&self) -> bool {
        self.last_long_string.receives_left > 0 && self.last_long_string.is_direct
            || self.account.permit == ReceivePermit::Expected
    }

    /// Has `read` append what the socket holds of a run of long strings.
    pub fn receive_directly(&mut self, read: &mut dyn FnMut(&mut Vec<u8>), core: &mut Receiving) {
        if matches!(self.account.permit, ReceivePermit::Expected | ReceivePermit::Waiting) {
            return;
        }
        for _ in 0..DIRECT_CHUNKS_MAX {
            let strings = self.input.long_strings.as_deref_mut();
            let Some(string) = strings.and_then(LongStrings::unfinished_mut) else { return };
            if !string.fill_chunk(&mut *read) {
                return;
            }
            if string.is_whole() {
                let mut head = Vec::with_capacity(HEAD_BYTES);
                read(&mut head);
                self.push_input(&head, core);
                // The next request needs a permit of its own.
                if self.account.permit == ReceivePermit::Unneeded {
                    self.find_long_string(core);
                }
            }
        }
    }

    #[inline(never)]
    fn receive_long(&mut self, mut bytes: &[u8], core: &mut Receiving) {
        let mut step_bytes = HEAD_BYTES;
        while !bytes.is_empty() {
            let strings = self.input.long_strings.as_deref_mut();
            if let Some(string) = strings.and_then(LongStrings::unfinished_mut) {
                self.last_long_string = LastLongString::of(string.len);
                (bytes, step_bytes) = (string.take_from(bytes), HEAD_BYTES);
            } else {
                let step;
                (step, bytes) = bytes.split_at(bytes.len().min(step_bytes));
                self.push_input(step, core);
                self.find_long_string(core);
                step_bytes = usize::MAX;
            }
        }
    }

    /// Searches past the first request only if one is expected, since that parses them twice.
    fn find_long_string(&mut self, Receiving { config, commands, .. }: &Receiving) {
        let (input, bulk_max_bytes) = (self.input.unread(), config.proto_max_bulk_len);
        let mut offset = self.input.long_strings.as_deref().map_or(0, LongStrings::last_offset);
        if self.last_long_string.receives_left > 0 {
            offset += whole_requests_len(&input[offset..], bulk_max_bytes);
        }
        if let Some(argument) = UnfinishedArgument::find(&input[offset..], bulk_max_bytes)
            && argument.len > INLINE_MAX
            && commands.by_word(argument.command_word).is_some_and(|command| command.takes_chunks)
            && !config.users.demands_login(self.client.flags())
        {
            self.last_long_string = LastLongString::of(argument.len);
            self.input.begin_long_string(offset, argument);
        }
    }

    #[inline]
    fn push_input(&mut self, bytes: &[u8], core: &mut Receiving) {
        if self.input.must_grow_for(bytes.len()) {
            self.grow_input(bytes.len(), core.config.proto_max_bulk_len);
        }
        self.input.push(bytes, core.pool);
    }
}

impl LastLongString {
    fn of(len: usize) -> Self {
        LastLongString { receives_left: EXPECTANT_RECEIVES, is_direct: len >= DIRECT_BYTES_MIN }
    }
}
