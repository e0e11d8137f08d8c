//! Puts received bytes in a connection's input, and those of a long string in its chunks.

use rondo_model::command::Table;
use rondo_resp::{UnfinishedArgument, name_word};
use rondo_store::INLINE_MAX;

use super::{Connection, InputPool, LongString, ReceivePermit};
use crate::prelude::*;

/// Shorter receives are not searched for the start of a long string.
const SEARCHED_BYTES_MIN: usize = 1024;
/// This much is searched before the rest is copied anywhere.
const HEAD_BYTES: usize = 256;
/// From this length on, reading a socket straight into chunks saves more than its calls cost.
const DIRECT_BYTES_MIN: usize = 48 * 1024;
/// One connection is read for no more than this in a poll.
const DIRECT_CHUNKS_MAX: usize = 16;
/// A long string is often followed by another, so this many later receives take only one piece.
const PIECEWISE_RECEIVES: u8 = 8;

impl Connection {
    #[inline]
    pub fn receive(
        &mut self,
        bytes: &[u8],
        config: &Config,
        commands: &Table,
        pool: &mut InputPool,
    ) {
        self.piecewise_receives = self.piecewise_receives.saturating_sub(1);
        let may_be_long = bytes.len() >= SEARCHED_BYTES_MIN || self.input.long_string.is_some();
        let rest =
            if may_be_long { self.receive_long(bytes, config, commands, pool) } else { bytes };
        self.push_input(rest, config, pool);
    }

    #[inline]
    pub fn wants_pieces(&self) -> bool {
        self.piecewise_receives > 0 || self.account.permit == ReceivePermit::Expected
    }

    /// Has `read` append what the socket holds of a long string, and of the end of its request.
    pub fn receive_directly(&mut self, read: &mut dyn FnMut(&mut Vec<u8>)) {
        let may_receive =
            matches!(self.account.permit, ReceivePermit::Unneeded | ReceivePermit::Granted(_));
        for _ in 0..DIRECT_CHUNKS_MAX {
            let Some(long_string) = &mut self.input.long_string else { return };
            if long_string.is_whole() || !may_receive || !long_string.fill_chunk(&mut *read) {
                return;
            }
            if long_string.is_whole() {
                return self.input.fill(HEAD_BYTES, read);
            }
        }
    }

    /// Gives the bytes that it has not put anywhere.
    #[inline(never)]
    fn receive_long<'a>(
        &mut self,
        mut bytes: &'a [u8],
        config: &Config,
        commands: &Table,
        pool: &mut InputPool,
    ) -> &'a [u8] {
        if self.input.long_string.is_none() {
            let head;
            (head, bytes) = bytes.split_at(HEAD_BYTES);
            self.push_input(head, config, pool);
            self.find_long_string(config, commands);
        }
        let Some(long_string) = &mut self.input.long_string else { return bytes };
        if long_string.len >= DIRECT_BYTES_MIN {
            self.piecewise_receives = PIECEWISE_RECEIVES;
        }
        long_string.take_from(bytes)
    }

    fn find_long_string(&mut self, config: &Config, commands: &Table) {
        if let Some(UnfinishedArgument { command_name, index, header, len }) =
            UnfinishedArgument::find(self.unparsed_input(), config.proto_max_bulk_len)
            && len > INLINE_MAX
            && let Some(command) = name_word(command_name).and_then(|word| commands.by_word(word))
            && command.takes_chunks
            && !config.users.demands_login(self.client.flags())
        {
            self.input.begin_long_string(header, LongString::new(index, len));
        }
    }

    #[inline]
    fn push_input(&mut self, bytes: &[u8], config: &Config, pool: &mut InputPool) {
        if self.input.must_grow_for(bytes.len()) {
            self.grow_input(bytes.len(), config.proto_max_bulk_len);
        }
        self.input.push(bytes, pool);
    }
}
