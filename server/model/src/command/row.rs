//! A command's specification beside its handler, as the files of commands write them.

use rondo_resp::Arguments;

use super::{Categories, Command, Control, Cost, Flags, KeyFinder, KeyFlags, KeySpec, Route};

/// The syntax of a command that has subcommands.
pub(super) const SUBCOMMAND: &str = "subcommand";

#[derive(Clone)]
pub struct Row<H> {
    pub command: Command,
    /// A container, such as `CONFIG`, has no handler of its own.
    pub handler: Option<H>,
    /// Writes the reply to a wait that has timed out, if that is not a null array.
    pub on_timeout: Option<H>,
}

/// Commands that share a group in `COMMAND DOCS`, and the categories that all of them have.
pub struct Family<H> {
    pub group: &'static str,
    pub categories: Categories,
    pub commands: Vec<Row<H>>,
}

impl<H> Family<H> {
    pub fn map<T>(self, wrap: fn(H) -> T) -> Family<T> {
        let commands = self.commands.into_iter().map(|Row { command, handler, on_timeout }| Row {
            command,
            handler: handler.map(wrap),
            on_timeout: on_timeout.map(wrap),
        });
        Family { group: self.group, categories: self.categories, commands: commands.collect() }
    }
}

impl<H> Row<H> {
    pub fn new(name: &'static str, arity: i32, handler: H) -> Self {
        Row { command: Command::new(name, arity), handler: Some(handler), on_timeout: None }
    }

    /// A name that only leads to subcommands. The table adds its `HELP`, as it does for any row
    /// whose syntax is `subcommand`.
    pub fn container(name: &'static str, since: &'static str, summary: &'static str) -> Self {
        let row = Row { command: Command::new(name, -2), handler: None, on_timeout: None };
        row.about(since, SUBCOMMAND, summary)
    }

    pub fn about(
        mut self,
        since: &'static str,
        syntax: &'static str,
        summary: &'static str,
    ) -> Self {
        self.command = Command { since, syntax, summary, ..self.command };
        self
    }

    pub fn since(mut self, since: &'static str) -> Self {
        self.command.since = since;
        self
    }

    /// Has a long argument received straight into the chunks of a string.
    pub fn takes_chunks(mut self) -> Self {
        self.command.takes_chunks = true;
        self
    }

    pub fn flags(mut self, flags: Flags) -> Self {
        self.command.flags |= flags;
        self
    }

    /// Adds to the categories that come from the flags and the family.
    pub fn categories(mut self, categories: Categories) -> Self {
        self.command.categories = categories;
        self
    }

    pub fn keys(mut self, spec: KeySpec) -> Self {
        self.command.keys.push(spec);
        self
    }

    /// Finds the keys with a function. The key specifications then only serve `COMMAND INFO`.
    pub fn key_finder(mut self, finder: KeyFinder) -> Self {
        self.command.key_finder = Some(finder);
        self
    }

    pub fn key_use(mut self, key_use: fn(Arguments) -> KeyFlags) -> Self {
        self.command.key_use = Some(key_use);
        self
    }

    pub fn route(mut self, route: Route) -> Self {
        self.command.route = route;
        self
    }

    pub fn cost(mut self, cost: Cost) -> Self {
        self.command.cost = Some(cost);
        self
    }

    pub fn on_timeout(mut self, on_timeout: H) -> Self {
        self.on_timeout = Some(on_timeout);
        self
    }

    pub fn control(mut self, control: Control) -> Self {
        self.command.control = Some(control);
        self
    }

    pub fn tips(mut self, tips: &'static str) -> Self {
        self.command.tips = tips;
        self
    }
}
