//! What the table says about a command's nature.

bitflags::bitflags! {
    /// The flags that `COMMAND INFO` shows, in its order, and then those that only the engine
    /// reads.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1 << 0;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_ASYNC_LOADING = 1 << 15;
        const NO_MULTI = 1 << 16;
        const ALLOW_BUSY = 1 << 17;

        /// May have effects without being a write, so a pause of writes holds it too.
        const MAY_REPLICATE = 1 << 20;
        /// Changes how the connection's later commands are read, so they wait for the next round.
        const SESSION = 1 << 21;
        /// The command gets a round of its own. Any command that changes the settings needs this,
        /// since the rest of its round was planned under the old ones.
        const ALONE = 1 << 22;
        /// A subscribed RESP2 connection may run it.
        const ALLOW_SUBSCRIBED = 1 << 23;
        /// Its reply is sent in spite of `CLIENT REPLY OFF`.
        const ALWAYS_REPLIES = 1 << 24;
        /// Takes constant time, so consecutive calls are timed as one. Implied by `FAST`.
        const BRIEF = 1 << 25;
        /// Needs `enable-debug-command`, or under `MODULE` needs `enable-module-command`.
        const PROTECTED = 1 << 26;
        /// May send a message to a channel, so later messages wait for it.
        const PUBLISHES = 1 << 30;
        /// A master may send this command in its stream, though it is `ADMIN` and not a write.
        const REPLAYABLE = 1 << 31;
    }

    /// The categories of access control, in the order of `COMMAND INFO`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1 << 0;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
        const BLOOM = 1 << 21;
    }
}

impl Flags {
    /// The flags that `COMMAND INFO` shows.
    pub const PUBLIC: Flags = Flags::from_bits_truncate((1 << 20) - 1);

    /// These flags grant a permission, so `EXEC` has one only if all its commands do.
    pub const PERMITS: Flags = Flags::STALE.union(Flags::LOADING);

    /// The flags of two commands that run as one.
    pub fn combined_with(self, other: Flags) -> Flags {
        (self | other) - (Flags::PERMITS - (self & other))
    }

    /// The categories that these flags imply.
    pub(super) fn categories(self) -> Categories {
        let implied = [
            (Flags::WRITE, Categories::WRITE),
            (Flags::READONLY, Categories::READ),
            (Flags::ADMIN, Categories::ADMIN | Categories::DANGEROUS),
            (Flags::PUBSUB, Categories::PUBSUB),
            (Flags::BLOCKING, Categories::BLOCKING),
        ];
        let speed = if self.contains(Flags::FAST) { Categories::FAST } else { Categories::SLOW };
        let held = implied.into_iter().filter(|(flag, _)| self.contains(*flag));
        held.fold(speed, |all, (_, categories)| all | categories)
    }
}
