//! One specification for each command. They drive routing, access control, `COMMAND` and the
//! manual. A [`Row`] pairs one with its handler, which is of a type that this crate does not know.

mod flags;
mod keys;
mod list;
mod outgoing_names;
mod renames;
mod row;
pub mod syntax;
mod table;

use rondo_resp::Arguments;

pub use flags::{Categories, Flags};
pub use keys::{Begin, Find, KeyFinder, KeyFlags, KeySpec};
pub use list::{COMMANDS, install};
pub use outgoing_names::OutgoingNames;
pub use renames::{RenameError, Renames};
pub use row::{Family, Row};
use syntax::Syntax;
pub use table::Table;

/// Finds the flags of a command whose arguments decide them, such as `SORT` with `STORE`.
pub type FlagsFromArgs = fn(Arguments) -> EffectiveFlags;

#[derive(Clone, Copy, Debug)]
pub struct EffectiveFlags {
    /// Whether it touches no key but those that its specifications name.
    pub keeps_to_its_keys: bool,
    /// These replace the row's flags.
    pub flags: Flags,
}

/// Which shards run a command.
#[derive(Clone, Copy, Debug, Default)]
pub enum Route {
    /// The shards of its keys run it, under a loan if there are several. With no keys, any does.
    #[default]
    Keys,
    /// The handler may be run for each key apart, with the `stride` arguments that start there.
    Split { stride: usize, merge: Merge },
    /// The handler may be run on each shard apart.
    EachShard(Merge),
    /// The handler runs on each shard apart, and the pieces meet in `Keys::gather` or
    /// `Keys::change_subscriber_table`. One of them answers for all.
    Gathered,
    /// The first function reads the first argument, and names the one shard that the call needs. If
    /// it names none, the call is gathered. A call to which the second gives `SESSION` may start a
    /// walk, and borrows all shards.
    Cursor(fn(&[u8]) -> Option<usize>, FlagsFromArgs),
    /// The command describes its connection, so it needs the shards of the keys that it watches.
    Connection,
    /// The command borrows all shards.
    AllShards,
    /// The function reads the request, and says whether its keys' shards are enough.
    Inspected(FlagsFromArgs),
    /// The script's declared flags say whether its keys' shards are enough.
    Script(ScriptName),
}

/// What the first argument of a command that runs a script is.
#[derive(Clone, Copy, Debug)]
pub enum ScriptName {
    Source,
    Digest,
    Function,
}

/// How a command's work grows, and what keeps it from holding up a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// It follows the size of the request, or the logarithm of a value's. `BRIEF` implies this.
    Bounded,
    /// A read that leaves the shard when its handler's budget runs out.
    LargeRead,
    /// A write whose result is computed off the shard when its handler's budget runs out.
    LargeWrite,
    /// A removal that answers with what it removes. When its handler's budget runs out, it takes
    /// effect in place, and its reply is made off the shard.
    LargePop,
    /// It lists the keys that match its first argument, in slices if they are many.
    Listing,
    /// It walks the keyspace in slices, and is not atomic.
    Sliced,
    /// It follows the size of a value or a count, and still runs in place.
    InPlace,
}

/// How the replies of a command's pieces become one. An error of the first piece stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// The first reply that any piece has written stands for all.
    First,
    /// The replies are integers, which are added.
    Sum,
    /// Each reply is an array of one string or null, as in `MGET`.
    Strings,
}

/// A command that controls a transaction, and so is not queued in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Multi,
    Exec,
    Discard,
    Watch,
    /// `UNWATCH` is queued inside `MULTI`. Outside it, the origin must also forget the watches.
    Unwatch,
    Reset,
    Quit,
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The name in lower case, which for a subcommand is `container|name`.
    pub name: &'static str,
    /// The number of arguments with the name, or its negative if there may be more.
    pub arity: i32,
    pub flags: Flags,
    pub categories: Categories,
    pub keys: Vec<KeySpec>,
    pub key_finder: Option<KeyFinder>,
    /// What a whole request does with the keys whose flags are `VARIABLE_FLAGS`.
    pub key_use: Option<fn(Arguments) -> KeyFlags>,
    pub route: Route,
    /// Every command that reads or writes keys has one.
    pub cost: Option<Cost>,
    pub control: Option<Control>,
    /// The arguments: `TOKEN`, `name` or `name:type`, `[optional]`, `(a|choice)` and `more...`.
    /// The types are `key`, `int`, `double`, `time` and `pattern`; the name `key` is of type `key`.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub since: &'static str,
    /// The hints for cluster clients, separated by spaces.
    pub tips: &'static str,

    /// Its place in [`COMMANDS`].
    pub id: usize,
    pub group: &'static str,
    /// The places of its subcommands in [`COMMANDS`].
    pub subcommands: Vec<usize>,
    /// How many arguments name the command: 2 for a subcommand.
    pub depth: usize,
    /// The position of the first key, if that is fixed.
    pub first_key: Option<usize>,
    /// Whether it runs on the shard of its first key, whatever the other arguments are, never
    /// needs a batch of its own, and leaves its connection as it was.
    pub is_plain: bool,
    /// Marks `GET`, since runs of it have a fast path that bypasses the handler.
    pub is_get: bool,
    pub takes_chunks: bool,
}

impl Command {
    pub fn new(name: &'static str, arity: i32) -> Self {
        Command { name, arity, depth: name.split('|').count(), ..Command::default() }
    }

    #[inline]
    pub fn accepts(&self, argument_count: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        argument_count == least || self.arity < 0 && argument_count > least
    }

    /// Visits each key of a whole request. A handler may touch no other key, unless its route gives
    /// it all shards.
    #[inline]
    pub fn for_each_key<'a>(
        &self,
        request: Arguments<'a>,
        mut visit: impl FnMut(&'a [u8], KeyFlags),
    ) {
        if let Some(finder) = self.key_finder {
            return finder(request, &mut visit);
        }
        for spec in self.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY)) {
            if let Some(keys) = spec.keys(request.clone()) {
                keys.for_each(|key| visit(key, spec.flags));
            }
        }
    }

    /// Like [`Command::for_each_key`], but resolves `VARIABLE_FLAGS` from the request's options.
    pub fn for_each_key_use<'a>(
        &self,
        request: Arguments<'a>,
        mut visit: impl FnMut(&'a [u8], KeyFlags),
    ) {
        let exact = self.key_use.map(|key_use| key_use(request.clone()));
        self.for_each_key(request, |key, flags| visit(key, exact.unwrap_or(flags)));
    }

    /// The parsed `syntax`. A container has no arguments of its own.
    pub fn arguments(&self) -> Syntax<'static> {
        let text = if self.subcommands.is_empty() { self.syntax } else { "" };
        Syntax::parse(text).expect("a test parses every row")
    }

    /// The subcommand's own name, or the command's.
    pub fn last_word(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, word)| word)
    }

    pub fn subcommands(&self) -> impl Iterator<Item = &'static Command> {
        self.subcommands.iter().map(|&id| &COMMANDS[id])
    }

    #[inline]
    pub fn may_read_collection(&self) -> bool {
        self.flags & (Flags::READONLY | Flags::BRIEF) == Flags::READONLY
    }
}
