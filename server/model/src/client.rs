//! What every core may know about a connection.

use std::any::Any;
use std::ops::{AddAssign, SubAssign};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use rondo_atomic::Ordering::Relaxed;
use rondo_atomic::{AtomicU32, AtomicU64};
use rondo_resp::Protocol;

use crate::{Endpoints, SocketId};

pub type ClientId = u64;

/// Says which core and socket a client is on. The id is needed because sockets are reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub id: ClientId,
    pub core: usize,
    pub socket: SocketId,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ClientFlags: u32 {
        const RESP3 = 1 << 0;
        const SUBSCRIBED = 1 << 1;
        /// The client waits for a key, or for a pause to end.
        const BLOCKED = 1 << 2;
        /// The client is gone or killed, so it runs no command and takes nothing that it waited
        /// for.
        const CLOSING = 1 << 3;
        const CLOSE_AFTER_REPLY = 1 << 4;
        const MULTI = 1 << 5;
        const NO_TOUCH = 1 << 6;
        const NO_EVICT = 1 << 7;
        const REPLY_OFF = 1 << 8;
        const SKIP_NEXT = 1 << 9;
        const SKIP = 1 << 10;
        const CACHING_NEXT = 1 << 11;
        const CACHING = 1 << 12;
        const TRACKING = 1 << 13;
        const BROADCAST = 1 << 14;
        const OPT_IN = 1 << 15;
        const OPT_OUT = 1 << 16;
        const NO_LOOP = 1 << 17;
        const BROKEN_REDIRECT = 1 << 18;
        const MONITOR = 1 << 19;
        /// The client has sent `CLIENT CAPA redirect`.
        const FOLLOWS_REDIRECT = 1 << 20;
        const ASKING_NEXT = 1 << 24;
        const ASKING = 1 << 25;
        /// The client has sent `READONLY`.
        const READS_REPLICA = 1 << 26;
        /// A command that the client queued in `MULTI` turned out to belong to another node.
        const REDIRECTED = 1 << 27;
        /// The client has subscribed to something that keyspace notifications may be sent to.
        const NOTIFIED = 1 << 28;
        /// A client has named this one in `CLIENT TRACKING … REDIRECT`.
        const REDIRECT_TARGET = 1 << 29;
        /// The client receives the replication stream.
        const REPLICA = 1 << 30;
        /// The client has not logged in, and the default user needed a password when it connected.
        const UNAUTHENTICATED = 1 << 31;
    }
}

impl ClientFlags {
    /// With any of these, a client is in the subscriber table and gets frames that answer no
    /// request.
    pub const LISTENING: Self = Self::SUBSCRIBED.union(Self::TRACKING).union(Self::MONITOR);
    /// With any of these, a client does not count against `maxmemory-clients`.
    pub const UNBUDGETED: Self = Self::NO_EVICT.union(Self::CLOSING).union(Self::REPLICA);
    /// Pairs of a flag that one command sets, and the flag that it becomes for the next command.
    pub const ONE_SHOT: [(Self, Self); 3] = [
        (Self::SKIP_NEXT, Self::SKIP),
        (Self::CACHING_NEXT, Self::CACHING),
        (Self::ASKING_NEXT, Self::ASKING),
    ];

    #[inline]
    pub fn protocol(self) -> Protocol {
        if self.contains(Self::RESP3) { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    /// Whether `CLIENT TRACKING` must remember the keys that the current command reads.
    #[inline]
    pub fn tracks_reads(self) -> bool {
        self & (Self::TRACKING | Self::BROADCAST) == Self::TRACKING
            && self.contains(Self::OPT_IN) == self.contains(Self::CACHING)
    }
}

/// A number that any thread may read, for reports.
#[derive(Debug, Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Returns the new value.
    #[inline]
    pub fn add(&self, amount: usize) -> u64 {
        self.0.fetch_add(amount as u64, Relaxed).wrapping_add(amount as u64)
    }

    /// Adds without a locked instruction, for a gauge that only one thread writes.
    #[inline]
    pub fn raise(&self, amount: usize) {
        self.set(self.get() + amount as u64);
    }

    #[inline]
    pub fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount as u64, Relaxed);
    }
}

/// What a client has said about itself.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub replconf: ReplConf,
}

/// What a client has been doing, as `CLIENT LIST` shows it.
#[derive(Debug, Default)]
pub struct Activity {
    /// The id of the last command plus one, so that 0 can mean none.
    pub last_command: Gauge,
    pub last_active_ms: Gauge,
    pub commands: Gauge,
    pub reads: Gauge,
    /// The batches that it has had in rounds, and the requests in them.
    pub batches: Gauge,
    pub batched_requests: Gauge,
    pub received_bytes: Gauge,
    pub sent_bytes: Gauge,
    pub queued_commands: Gauge,
    pub watched_keys: Gauge,
    /// The counts of its subscriptions to channels, patterns and shard channels.
    pub subscriptions: [Gauge; 3],
    /// The client that gets its invalidations, or 0.
    pub redirect: Gauge,
}

/// The memory that is held for a client.
#[derive(Debug, Default)]
pub struct Buffers {
    pub input_bytes: Gauge,
    pub input_capacity: Gauge,
    /// Replies that are assembled and not yet sent.
    pub output_bytes: Gauge,
    /// The memory that the unsent replies take in the core and the driver, less shared chunks.
    pub output_capacity: Gauge,
    /// The large replies that shards have made for the client's round in flight.
    pub pending: UsageGauge,
    /// Letters that wait for the frontier. They are counted only while their core has many.
    pub delivery_bytes: Gauge,
    /// The commands that are queued since `MULTI`.
    pub queued_bytes: Gauge,
    /// The request on which the client is blocked.
    pub request_bytes: Gauge,
    /// Its watches, subscriptions and tracking prefixes, which the shards keep.
    pub registered_bytes: Gauge,
    /// The values that offloaded reads hold while they wait for the client, or for earlier replies.
    pub handle_bytes: Gauge,
    /// The steady-clock time at which the client counts as stalled, or 0 if it is not waiting.
    pub stalls_at_ms: Gauge,
}

impl Buffers {
    /// The memory that the client holds even while it runs no command.
    #[inline]
    pub fn lasting_bytes(&self) -> u64 {
        self.queued_bytes.get() + self.request_bytes.get() + self.registered_bytes.get()
    }

    /// All that counts against `client-output-buffer-limit`.
    pub fn unsent_bytes(&self) -> usize {
        (self.output_bytes.get() + self.delivery_bytes.get()) as usize
            + self.pending.get().total_bytes
    }

    /// The unsent bytes that lie in chunks which the store or other clients may hold too.
    pub fn shared_bytes(&self) -> usize {
        let pending = self.pending.get();
        self.output_bytes.get().saturating_sub(self.output_capacity.get()) as usize
            + pending.total_bytes.saturating_sub(pending.private_bytes)
    }
}

/// Estimates the memory that remembers a key, a channel or a prefix for a client. The name is
/// stored twice, so that it can be found by client and by name.
pub fn registration_bytes(name: &[u8]) -> usize {
    2 * name.len() + 192
}

/// A place where one thread leaves a value of any type for another.
#[derive(Debug, Default)]
pub struct Attachment(Mutex<Option<Box<dyn Any + Send>>>);

impl Attachment {
    pub fn put(&self, value: Box<dyn Any + Send>) {
        *self.0.lock().expect("a panic ends the process") = Some(value);
    }

    pub fn take(&self) -> Option<Box<dyn Any + Send>> {
        self.0.lock().expect("a panic ends the process").take()
    }
}

#[derive(Debug, Default)]
pub struct Client {
    pub address: Address,
    pub endpoints: Endpoints,
    pub created_ms: Gauge,
    pub db: Gauge,
    /// The id of its ACL user.
    pub user: Gauge,
    pub labels: ArcSwap<Labels>,
    pub activity: Activity,
    pub buffers: Buffers,
    /// What was computed off the shard for the client's next request.
    pub computed: Attachment,
    flags: AtomicU32,
    /// The size of the core's own state for this connection.
    connection_bytes: usize,
}

impl Client {
    pub fn new(address: Address, endpoints: Endpoints, connection_bytes: usize) -> Self {
        Client { address, endpoints, connection_bytes, ..Client::default() }
    }

    #[inline]
    pub fn id(&self) -> ClientId {
        self.address.id
    }

    #[inline]
    pub fn flags(&self) -> ClientFlags {
        ClientFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    /// The memory of the client and all its buffers.
    pub fn usage(&self) -> Usage {
        let (settled, pending) = (self.settled_usage(), self.buffers.pending.get());
        Usage {
            total_bytes: settled.total_bytes + pending.total_bytes,
            private_bytes: settled.private_bytes + pending.private_bytes,
        }
    }

    /// Like [`Client::usage`], but leaves out the replies of the round in flight.
    pub fn settled_usage(&self) -> Usage {
        let buffers = &self.buffers;
        let (output_bytes, output_capacity) =
            (buffers.output_bytes.get() as usize, buffers.output_capacity.get() as usize);
        let other_bytes = size_of::<Client>()
            + self.connection_bytes
            + (buffers.input_capacity.get() + buffers.lasting_bytes()) as usize;
        Usage {
            total_bytes: other_bytes
                + output_bytes.max(output_capacity)
                + (buffers.delivery_bytes.get() + buffers.handle_bytes.get()) as usize,
            private_bytes: other_bytes + output_capacity,
        }
    }

    /// Returns whether any of the flags changed.
    pub fn set_flags(&self, flags: ClientFlags, on: bool) -> bool {
        if on {
            self.flags.fetch_or(flags.bits(), Relaxed) & flags.bits() != flags.bits()
        } else {
            self.flags.fetch_and(!flags.bits(), Relaxed) & flags.bits() != 0
        }
    }
}

/// A client as it was when its commands for a round were planned.
#[derive(Clone, Debug)]
pub struct Caller {
    pub client: Arc<Client>,
    pub db: usize,
    pub flags: ClientFlags,
    /// The memory that one reply may take while it is made.
    pub reply_max_bytes: usize,
    /// The client has only one command in the round, so that one can be put off.
    pub is_lone_command: bool,
}

impl Default for Caller {
    fn default() -> Self {
        Caller::of(&Arc::default())
    }
}

impl Caller {
    #[inline]
    pub fn of(client: &Arc<Client>) -> Self {
        Caller {
            client: Arc::clone(client),
            db: client.db.get() as usize,
            flags: client.flags(),
            reply_max_bytes: usize::MAX,
            is_lone_command: false,
        }
    }
}

/// An amount of memory, with and without the chunks of large strings that are shared with the
/// store or with other clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub total_bytes: usize,
    pub private_bytes: usize,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.total_bytes += other.total_bytes;
        self.private_bytes += other.private_bytes;
    }
}

impl SubAssign for Usage {
    fn sub_assign(&mut self, other: Usage) {
        self.total_bytes -= other.total_bytes;
        self.private_bytes -= other.private_bytes;
    }
}

/// A [`Usage`] that any thread may read.
#[derive(Debug, Default)]
pub struct UsageGauge {
    total_bytes: Gauge,
    private_bytes: Gauge,
}

impl UsageGauge {
    #[inline]
    pub fn get(&self) -> Usage {
        Usage {
            total_bytes: self.total_bytes.get() as usize,
            private_bytes: self.private_bytes.get() as usize,
        }
    }

    /// Replaces one contribution with another.
    pub fn replace(&self, old: Usage, new: Usage) {
        if old != new {
            self.total_bytes.add(new.total_bytes.wrapping_sub(old.total_bytes));
            self.private_bytes.add(new.private_bytes.wrapping_sub(old.private_bytes));
        }
    }
}

/// What a connection has said with `REPLCONF`, before it asks for the stream.
#[derive(Clone, Debug, Default)]
pub struct ReplConf {
    pub host: Option<String>,
    pub port: u16,
    /// The replica accepts a snapshot that ends with a mark, so its size need not be known.
    pub takes_marked: bool,
    /// The replica can continue under a new replication id (`capa psync2`).
    pub takes_new_id: bool,
    pub wants_snapshot_only: bool,
    /// The replica reads hash field deadlines in the form of Valkey 9.
    pub takes_valkey_flavor: bool,
    /// The replica is Redis 8, so it is assumed to read the newest encoding of streams.
    pub takes_newest_streams: bool,
    /// Its id in the cluster. A replica that tells it understands `CLUSTER FAILOVER REPLICAID`.
    pub node_id: Option<String>,
}
