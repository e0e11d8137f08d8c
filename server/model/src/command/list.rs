//! The list of all commands, which is installed once for the process.

use std::ops::Deref;
use std::sync::OnceLock;

use super::row::SUBCOMMAND;
use super::{Begin, Categories, Command, Cost, Family, Find, Flags, KeyFlags, Route, Row};

/// All commands and subcommands, each at its id. Reading it before [`install`] panics.
pub static COMMANDS: Commands = Commands(OnceLock::new());

pub struct Commands(OnceLock<Vec<Command>>);

impl Deref for Commands {
    type Target = [Command];

    #[inline]
    fn deref(&self) -> &[Command] {
        self.0.get().expect("`install_commands` was not called")
    }
}

/// Fills [`COMMANDS`], and returns the rows in its order. `help` answers every container's `HELP`.
pub fn install<H: Copy>(families: Vec<Family<H>>, help: H) -> Vec<Row<H>> {
    let mut rows: Vec<Row<H>> = Vec::new();
    for Family { group, categories, commands } in families {
        for row in commands {
            let Command { name, since, depth, syntax, .. } = row.command;
            let help = (depth == 1 && syntax == SUBCOMMAND).then(|| {
                Row::new(format!("{name}|help").leak(), 2, help)
                    .about(since, "", "Prints this help.")
                    .flags(Flags::LOADING | Flags::STALE)
            });
            for row in [row].into_iter().chain(help) {
                let command = completed(row.command, rows.len(), group, categories);
                rows.push(Row { command, ..row });
            }
        }
    }
    for id in 0..rows.len() {
        if let Some((name, _)) = rows[id].command.name.split_once('|') {
            let container = rows.iter_mut().find(|row| row.command.name == name);
            container.expect("a subcommand has a container").command.subcommands.push(id);
        }
    }
    let commands = rows.iter().map(|row| row.command.clone()).collect();
    COMMANDS.0.set(commands).expect("the commands are installed once");
    rows
}

fn completed(mut row: Command, id: usize, group: &'static str, categories: Categories) -> Command {
    (row.id, row.group) = (id, group);
    let is_container = row.syntax == SUBCOMMAND && row.arity < -1;
    row.categories |=
        row.flags.categories() | if is_container { Categories::empty() } else { categories };
    if row.categories.contains(Categories::SCRIPTING) {
        row.categories -= Categories::READ;
    }
    // Redis calls `DIGEST` fast, though its time follows the length of the string.
    if row.flags.contains(Flags::FAST) && row.cost != Some(Cost::LargeRead) {
        row.flags |= Flags::BRIEF;
    }
    if row.flags.contains(Flags::BRIEF) {
        row.cost.get_or_insert(Cost::Bounded);
    }
    if let Some(spec) = row.keys.first().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY))
        && let (Begin::Index(index), Find::Range { last, .. }) = (spec.begin, spec.find)
        && index < row.arity.unsigned_abs() as usize
    {
        row.first_key = Some(index);
        let special = Flags::BLOCKING | Flags::SESSION | Flags::ALONE | Flags::PROTECTED;
        row.is_plain = last == 0
            && row.keys.len() == 1
            && row.key_finder.is_none()
            && !row.flags.intersects(special)
            && row.cost != Some(Cost::LargeWrite)
            && row.depth == 1
            && matches!(row.route, Route::Keys);
        row.is_get = row.name == "get";
    }
    row
}

impl Command {
    /// Whether a request with this many arguments is plain. That of `LEASE.GET` is without `WAIT`.
    #[inline(always)]
    pub fn is_plain_with(&self, argument_count: usize) -> bool {
        self.is_plain || argument_count == 3 && self.is_lease_get()
    }

    /// No other brief read can block, and flags are quicker to compare than names.
    #[inline(always)]
    pub fn is_lease_get(&self) -> bool {
        self.flags.contains(Flags::READONLY.union(Flags::BRIEF).union(Flags::BLOCKING))
    }
}
