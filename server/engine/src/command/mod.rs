//! One row for each command. The rows drive routing, access control, `COMMAND` and the manual.

mod flags;
mod keys;
mod renames;
mod spelling;
pub mod syntax;
mod table;

pub use flags::{Categories, Flags};
pub use keys::{Begin, Find, KeyFinder, KeyFlags, KeySpec};
pub use renames::{RenameError, Renames};
use rondo_resp::{Arguments, Reply};
pub use spelling::Spelling;
use syntax::Syntax;
pub use table::{COMMANDS, Family, Table};

use crate::settings::Settings;
use crate::{Args, Context, Result};

/// Writes exactly one reply, or returns an error, which replaces whatever it has written.
pub type Handler = fn(&mut Context, &mut Args, &mut Reply) -> Result<()>;

/// Tells from a whole request what it may do, for a command whose row cannot.
pub type Inspector = fn(&Settings, Arguments) -> Inspection;

#[derive(Clone, Copy, Debug)]
pub struct Inspection {
    /// Whether it touches no key but those that its specifications name.
    pub keeps_to_its_keys: bool,
    /// These replace the row's flags.
    pub flags: Flags,
}

/// Which shards run a command.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// Those of its keys: under a loan if there are several, and any one if there are none.
    Keys,
    /// The handler may be run for each key apart, with the `stride` arguments that start there.
    Split { stride: usize, merge: Merge },
    /// The handler may be run on each shard apart.
    EachShard(Merge),
    /// All, under a loan.
    AllShards,
    /// Those of its keys, or all, as the inspector says.
    Inspected(Inspector),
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
    pub handler: Handler,
    /// Writes the reply to a wait that has timed out.
    pub on_timeout: fn(&mut Context, &mut Args, &mut Reply),
    pub flags: Flags,
    pub categories: Categories,
    pub keys: Vec<KeySpec>,
    pub key_finder: Option<KeyFinder>,
    /// What a whole request does with the keys whose flags are `VARIABLE_FLAGS`.
    pub key_use: Option<fn(Arguments) -> KeyFlags>,
    pub way: Way,
    pub control: Option<Control>,
    /// The arguments: `TOKEN`, `name` or `name:type`, `[optional]`, `(a|choice)` and `more...`.
    /// The types are `key`, `int`, `double`, `time` and `pattern`; the name `key` is of type `key`.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub since: &'static str,
    /// The hints for cluster clients, separated by spaces.
    pub tips: &'static str,

    /// The row's place in [`COMMANDS`].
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
    pub(crate) is_plain: bool,
    /// A streak answers most calls of `GET` by itself.
    pub(crate) is_get: bool,
}

impl Command {
    pub fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Command {
            name,
            arity,
            handler,
            on_timeout: |_, _, reply| reply.null_array(),
            flags: Flags::empty(),
            categories: Categories::empty(),
            keys: Vec::new(),
            key_finder: None,
            key_use: None,
            way: Way::Keys,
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

    /// A name that only leads to subcommands. The table adds its `HELP`, as it does for any row
    /// whose syntax is `subcommand`.
    pub fn container(name: &'static str, since: &'static str, summary: &'static str) -> Self {
        Command::new(name, -2, |_, args, _| Err(args.wrong_arity())).about(
            since,
            "subcommand",
            summary,
        )
    }

    pub fn about(self, since: &'static str, syntax: &'static str, summary: &'static str) -> Self {
        Command { since, syntax, summary, ..self }
    }

    pub fn flags(self, flags: Flags) -> Self {
        Command { flags: self.flags | flags, ..self }
    }

    /// Adds to the categories that come from the flags and the family.
    pub fn categories(self, categories: Categories) -> Self {
        Command { categories, ..self }
    }

    pub fn keys(mut self, spec: KeySpec) -> Self {
        self.keys.push(spec);
        self
    }

    /// The finder then decides alone, and the specifications are only shown.
    pub fn key_finder(self, finder: KeyFinder) -> Self {
        Command { key_finder: Some(finder), ..self }
    }

    pub fn key_use(self, key_use: fn(Arguments) -> KeyFlags) -> Self {
        Command { key_use: Some(key_use), ..self }
    }

    pub fn way(self, way: Way) -> Self {
        Command { way, ..self }
    }

    pub fn on_timeout(self, on_timeout: fn(&mut Context, &mut Args, &mut Reply)) -> Self {
        Command { on_timeout, ..self }
    }

    pub fn control(self, control: Control) -> Self {
        Command { control: Some(control), ..self }
    }

    pub fn tips(self, tips: &'static str) -> Self {
        Command { tips, ..self }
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

    /// What a whole request may do.
    #[inline]
    pub fn inspect(&self, settings: &Settings, request: Arguments) -> Inspection {
        match self.way {
            Way::Inspected(inspector) => inspector(settings, request),
            Way::Keys | Way::Split { .. } => {
                Inspection { keeps_to_its_keys: true, flags: self.flags }
            }
            Way::EachShard(_) | Way::AllShards => {
                Inspection { keeps_to_its_keys: false, flags: self.flags }
            }
        }
    }

    /// The subcommand's own name, or the command's.
    pub fn last_word(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, word)| word)
    }

    pub fn subcommands(&self) -> impl Iterator<Item = &'static Command> {
        self.subcommands.iter().map(|&id| &COMMANDS[id])
    }
}
