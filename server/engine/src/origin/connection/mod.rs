//! A core's connections, what each keeps between its rounds, and the queues of those that need
//! attention.

mod account;
mod fairness;
mod input;
mod lazy_output;
mod long_string;
mod pacing;
mod receive;
mod transaction;

pub(crate) use account::{BufferAccount, LARGE_REQUEST_BYTES, ReceivePermit};
pub(crate) use fairness::RoundBudget;
use fairness::{ReadyQueue, Workload};
use input::Input;
pub(crate) use input::InputPool;
pub(crate) use input::SMALL_BYTES;
pub(crate) use lazy_output::{LazyOutput, LazyReply};
pub(crate) use long_string::LongStrings;
use pacing::Pacing;
pub(crate) use pacing::Quota;
use receive::LastLongString;
pub(crate) use receive::Receiving;
use rondo_resp::OutputPool;

use super::offloads::DeferredWrite;
use crate::prelude::*;
use crate::services::slot_migration::Diversion;
pub(crate) use transaction::{Phase, Transaction};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConnectionState {
    #[default]
    Open,
    /// The peer sends no more. What it has sent is still answered.
    Ended,
    /// Closes once its replies are sent.
    Draining,
    /// Closes as soon as it has no round in flight.
    Dead,
}

#[derive(Default)]
pub struct Connection {
    pub client: Arc<Client>,
    pub input: Input,
    /// Takes the input in place of the planner.
    pub diversion: Option<Box<dyn Diversion>>,
    pub parser: Parser,
    pub transaction: Transaction,
    pub output: Output,
    pub lazy_output: Option<Box<LazyOutput>>,
    /// One of its holds is for the backlog of its lazy replies.
    pub awaits_workers: bool,
    pub deferred_write: Option<Box<DeferredWrite>>,
    /// What the driver or the lazy output has taken, and is not yet sent.
    pub unsent_bytes: usize,
    pub sent_bytes: u64,
    /// The memory that the driver holds for those unsent bytes, or 0 if it is little.
    pub queue_bytes: usize,
    pub idle_check: IdleCheck,
    pub account: BufferAccount,
    pub pacing: Pacing,
    pub workload: Workload,
    pub state: ConnectionState,
    /// The peer has gone. What it sent still runs, and the replies are dropped.
    pub is_broken: bool,
    /// How many things keep it from being planned: a round, a wait, a pause, undelivered replies.
    pub holds: usize,
    pub is_in_flight: bool,
    pub waiter: Option<Arc<Waiter>>,
    pub retry_ms: Option<u64>,
    /// The shards on which other clients have waited for its leases.
    pub awaited_lease_shards: ShardSet,
    /// Its input holds no whole request.
    pub is_starved: bool,
    pub is_throttled: bool,
    pub last_long_string: LastLongString,
    pub receives_in_pieces: bool,
    pub has_short_kernel_queue: bool,
    pub is_ready: bool,
    pub is_dirty: bool,
}

impl Connection {
    /// The least that the unfinished request at the start of its input will take, or 0.
    pub fn announced_bytes(&self) -> usize {
        match self.input.long_strings.as_deref().and_then(LongStrings::unfinished) {
            Some(string) => string.len,
            _ => self.parser.announced_len(self.unparsed_input()).unwrap_or(0),
        }
    }

    /// It is unknown while the batch in flight lies in front of it.
    fn unparsed_input(&self) -> &[u8] {
        if self.is_in_flight && !self.input.is_shared() { &[] } else { self.input.unread() }
    }

    /// Looks ahead for the request's length, since one poll may bring all of it before it is
    /// planned.
    #[cold]
    fn grow_input(&mut self, byte_count: usize, bulk_max_bytes: usize) {
        let input = self.unparsed_input();
        let parser = self.parser.skip_arguments(input, bulk_max_bytes);
        let announced_bytes = parser.and_then(|parser| parser.announced_len(input));
        self.input.grow(byte_count, announced_bytes.unwrap_or(0));
    }

    pub fn has_spare_input(&self) -> bool {
        self.input.is_oversized(self.announced_bytes())
    }

    pub fn shrink_input(&mut self) {
        if self.has_spare_input() {
            self.input.shrink();
        }
    }
}

#[derive(Default)]
pub struct Connections {
    sockets: Vec<Option<Box<Connection>>>,
    pub ready: ReadyQueue,
    /// Those that may have output to send, or be due to close.
    pub dirty: Vec<SocketId>,
    pub input_pool: InputPool,
    pub output_pool: OutputPool,
}

impl Connections {
    pub fn insert(&mut self, socket: SocketId, connection: Connection) {
        if socket >= self.sockets.len() {
            self.sockets.resize_with(socket + 1, || None);
        }
        self.sockets[socket] = Some(Box::new(connection));
    }

    pub fn remove(&mut self, socket: SocketId) -> Option<Box<Connection>> {
        let connection = self.sockets[socket].take()?;
        if connection.is_ready {
            self.ready.remove(socket);
        }
        Some(connection)
    }

    /// A connection that is known to be open.
    #[inline]
    pub fn at(&mut self, socket: SocketId) -> &mut Connection {
        self.with_pool(socket).0
    }

    #[inline]
    pub fn with_pool(&mut self, socket: SocketId) -> (&mut Connection, &mut InputPool) {
        (self.sockets[socket].as_mut().expect("the socket is open"), &mut self.input_pool)
    }

    /// Lends a connection a buffer for its output, unless it has one.
    #[inline(always)]
    pub fn for_output(&mut self, socket: SocketId) -> &mut Connection {
        #[inline(never)]
        fn lend(output: &mut Output, pool: &mut OutputPool) {
            *output = pool.take();
        }
        let connection = self.sockets[socket].as_mut().expect("the socket is open");
        if connection.output.capacity() == 0 {
            lend(&mut connection.output, &mut self.output_pool);
        }
        connection
    }

    /// The connection of a client that may have gone.
    #[inline]
    pub fn find(&mut self, address: Address) -> Option<&mut Connection> {
        let connection = self.sockets.get_mut(address.socket)?.as_deref_mut()?;
        (connection.client.id() == address.id).then_some(connection)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Box<Connection>> {
        self.sockets.iter_mut().flatten()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    pub fn next_ready(&mut self) -> Option<SocketId> {
        let socket = self.ready.pop()?;
        self.at(socket).is_ready = false;
        Some(socket)
    }

    /// Queues a connection for planning, if it has input and nothing holds it.
    #[inline]
    pub fn offer(&mut self, socket: SocketId) {
        let connection = self.sockets[socket].as_mut().expect("the socket is open");
        let may_submit = connection.holds == 0 && connection.state < ConnectionState::Draining;
        if may_submit
            && !connection.is_starved
            && !std::mem::replace(&mut connection.is_ready, true)
        {
            self.ready.push(socket, &connection.workload);
        }
    }

    /// Lifts one hold.
    #[inline]
    pub fn release(&mut self, socket: SocketId) {
        self.at(socket).holds -= 1;
        self.offer(socket);
        self.mark_dirty(socket);
    }

    #[inline]
    pub fn mark_dirty(&mut self, socket: SocketId) {
        if !std::mem::replace(&mut self.at(socket).is_dirty, true) {
            self.dirty.push(socket);
        }
    }

    pub fn mark_all_dirty(&mut self) {
        for socket in 0..self.sockets.len() {
            if self.sockets[socket].is_some() {
                self.mark_dirty(socket);
            }
        }
    }

    /// Moves a connection toward its end.
    pub fn wind_down(&mut self, socket: SocketId, state: ConnectionState) {
        let connection = self.at(socket);
        connection.state = connection.state.max(state);
        self.mark_dirty(socket);
    }
}

/// How many bytes a connection had sent and received at the last sweep, and since when.
#[derive(Default)]
pub struct IdleCheck {
    pub byte_count: u64,
    pub since_ms: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_of_nothing_but_shared_chunks_is_kept() {
        let mut connections = Connections::default();
        connections.insert(0, Connection::default());
        for piece in ["snapshot", " and ", "stream"] {
            connections.for_output(0).output.push_chunk(&Arc::new(piece.into()));
        }
        assert_eq!(*connections.at(0).output.contiguous(), *b"snapshot and stream");
    }
}
