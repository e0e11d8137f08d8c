//! One specification for each command. They drive routing, access control, `COMMAND` and the manual.
//! A [`Row`] pairs one with its handler, which is of a type that this crate does not know.

mod flags;
mod keys;
mod list;
mod outgoing_names;
mod renames;
mod row;
pub mod syntax;
mod table;

pub use flags::{Categories, Flags};
pub use keys::{Begin, Find, KeyFinder, KeyFlags, KeySpec};
pub use list::{COMMANDS, install};
pub use outgoing_names::OutgoingNames;
pub use renames::{RenameError, Renames};
use rondo_resp::Arguments;
pub use row::{Family, Row};
use syntax::Syntax;
pub use table::Table;

/// Tells from a whole request what it may do, for a command whose row cannot.
pub type FlagsFromArgs = fn(Arguments) -> EffectiveFlags;

#[derive(Clone, Copy, Debug)]
pub struct EffectiveFlags {
    /// Whether it touches no key but those that its specifications name.
    pub keeps_to_its_keys: bool,
    /// These replace the row's flags.
    pub flags: Flags,
}

/// Which shards run a command.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Those of its keys: under a loan if there are several, and any one if there are none.
    Keys,
    /// The handler may be run for each key apart, with the `stride` arguments that start there.
    Split { stride: usize, merge: Merge },
    /// The handler may be run on each shard apart.
    EachShard(Merge),
    /// All, under a loan.
    AllShards,
    /// Those of its keys, or all, as the inspector says.
    Inspected(FlagsFromArgs),
    /// The same, as the script that it runs says.
    Script(ScriptName),
}

/// What the first argument of a command that runs a script is.
#[derive(Clone, Copy, Debug)]
pub enum ScriptName {
    Source,
    Digest,
    Function,
}

/// How the replies of a command's pieces become one. An error of the first piece stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    First,
    /// Of integers.
    Sum,
    /// Of arrays.
    Concatenate,
    /// Of arrays that each hold one key's string, or null.
    Strings,
}

/// A command that steers transactions, and so is not queued in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Multi,
    Exec,
    Discard,
    Watch,
    /// This one is queued, but acts on the origin when it is not.
    Unwatch,
    Reset,
    Quit,
}

#[derive(Clone, Debug)]
pub struct Command {
    /// In lower case, and as `container|name` for a subcommand.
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
    /// Whether it runs on the shard of its first key, whatever the other arguments are, and
    /// leaves its connection as it was.
    pub is_plain: bool,
    /// A streak answers most calls of `GET` by itself.
    pub is_get: bool,
}

impl Command {
    pub fn new(name: &'static str, arity: i32) -> Self {
        Command {
            name,
            arity,
            flags: Flags::empty(),
            categories: Categories::empty(),
            keys: Vec::new(),
            key_finder: None,
            key_use: None,
            route: Route::Keys,
            control: None,
            syntax: "",
            summary: "",
            since: "",
            tips: "",
            id: 0,
            group: "",
            subcommands: Vec::new(),
            depth: name.split('|').count(),
            first_key: None,
            is_plain: false,
            is_get: false,
        }
    }

    #[inline]
    pub fn accepts(&self, argument_count: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        argument_count == least || self.arity < 0 && argument_count > least
    }

    /// Shows `visit` each key of a whole request. A handler touches no other key, unless its way
    /// gives it all shards.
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

    /// Like [`Command::for_each_key`], with the flags that this very request has.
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
