//! Gathers the families' rows, and finds the row of a request.

use std::fmt::Write;
use std::sync::LazyLock;

use rondo_resp::{Arguments, Reply, name_word};

use super::{Begin, Categories, Command, Find, Flags, KeyFlags, Renames, Way};
use crate::error::Quoted;
use crate::{Args, Context, Error, Result, commands};

/// Commands that share a group in `COMMAND DOCS`, and the categories that all of them have.
pub struct Family {
    pub group: &'static str,
    pub categories: Categories,
    pub commands: Vec<Command>,
}

/// All commands and subcommands, each at its id.
pub static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let mut rows = Vec::new();
    for Family { group, categories, commands } in commands::families() {
        for command in commands {
            let has_help = command.depth == 1 && command.syntax == SUBCOMMAND;
            let help = has_help.then(|| help_row(&command));
            for row in [command].into_iter().chain(help) {
                rows.push(completed(row, rows.len(), group, categories));
            }
        }
    }
    for id in 0..rows.len() {
        if let Some((name, _)) = rows[id].name.split_once('|') {
            let container = rows.iter_mut().find(|row| row.name == name);
            container.expect("a subcommand has a container").subcommands.push(id);
        }
    }
    rows
});

/// The syntax of a command that has subcommands.
const SUBCOMMAND: &str = "subcommand";

fn completed(mut row: Command, id: usize, group: &'static str, categories: Categories) -> Command {
    (row.id, row.group) = (id, group);
    let is_container = row.syntax == SUBCOMMAND && row.arity < -1;
    row.categories |=
        row.flags.categories() | if is_container { Categories::empty() } else { categories };
    if row.categories.contains(Categories::SCRIPTING) {
        row.categories -= Categories::READ;
    }
    if row.flags.contains(Flags::FAST) {
        row.flags |= Flags::BRIEF;
    }
    if let Some(spec) = row.keys.first().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY))
        && let (Begin::Index(index), Find::Range { last, .. }) = (spec.begin, spec.find)
        && index < row.arity.unsigned_abs() as usize
    {
        row.first_key = Some(index);
        row.is_plain = last == 0
            && row.keys.len() == 1
            && row.key_finder.is_none()
            && !row
                .flags
                .intersects(Flags::BLOCKING | Flags::SESSION | Flags::ALONE | Flags::PROTECTED)
            && row.depth == 1
            && matches!(row.way, Way::Keys);
        row.is_get = row.name == "get";
    }
    row
}

fn help_row(container: &Command) -> Command {
    Command::new(format!("{}|help", container.name).leak(), 2, help)
        .about(container.since, "", "Prints this help.")
        .flags(Flags::LOADING | Flags::STALE)
}

fn help(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let container = &COMMANDS[args.command().id - 1];
    let name = container.name.to_uppercase();
    reply.array(1 + 2 * container.subcommands.len());
    reply.status(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    let mut rows: Vec<_> = container.subcommands().collect();
    rows.sort_by_key(|row| (row.id == args.command().id, row.name));
    for row in rows {
        reply.status(format!("{} {}", row.last_word().to_uppercase(), row.arguments()).trim_end());
        reply.status(format!("    {}", row.summary));
    }
    Ok(())
}

/// An open-addressed map from names, in any letter case, to commands.
pub struct Table {
    slots: Box<[Option<Slot>; Table::SLOT_COUNT]>,
    /// The same for short names that lead to no subcommand, found with one comparison. See [`name_word`].
    by_word: Box<[Option<(u64, &'static Command)>; Table::SLOT_COUNT]>,
}

struct Slot {
    name: Box<[u8]>,
    command: &'static Command,
}

impl Default for Table {
    fn default() -> Self {
        Table::new(&Renames::default())
    }
}

impl Table {
    const SLOT_COUNT: usize = 1024;

    pub fn new(renames: &Renames) -> Self {
        let mut slots = Box::new([const { None }; Table::SLOT_COUNT]);
        for (name, command) in renames.commands() {
            let free = Table::probe(name).find(|&slot| slots[slot].is_none());
            slots[free.expect("there are more slots than commands")] =
                Some(Slot { name: name.into(), command });
        }
        let mut by_word = Box::new([None; Table::SLOT_COUNT]);
        for (name, command) in renames.commands() {
            if let Some(word) = name_word(name)
                && name.iter().all(u8::is_ascii_alphabetic)
                && command.subcommands.is_empty()
            {
                let free = word_slots(word).find(|&slot| by_word[slot].is_none());
                by_word[free.expect("there are more slots than commands")] = Some((word, command));
            }
        }
        Table { slots, by_word }
    }

    /// The command, or container, with this name.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        let mut slots = Table::probe(name).map_while(|slot| self.slots[slot].as_ref());
        slots.find(|slot| slot.name.eq_ignore_ascii_case(name)).map(|slot| slot.command)
    }

    /// The row with this name, which for a subcommand is `container|name`.
    pub fn find_full_name(&self, name: &[u8]) -> Option<&'static Command> {
        let command = self.find(name.split(|byte| *byte == b'|').next()?)?;
        let mut rows = [command].into_iter().chain(command.subcommands());
        rows.find(|row| row.name.as_bytes().eq_ignore_ascii_case(name))
    }

    /// The command or subcommand that a request names. Its arity is not yet checked.
    #[inline(always)]
    pub fn resolve(&self, request: &Arguments) -> Result<&'static Command> {
        match request.get(0).and_then(name_word).and_then(|word| self.by_word(word)) {
            Some(command) => Ok(command),
            None => self.search(request),
        }
    }

    #[inline(always)]
    pub(crate) fn by_word(&self, word: u64) -> Option<&'static Command> {
        let mut rows = word_slots(word).map_while(|slot| self.by_word[slot]);
        rows.find(|(known, _)| *known == word).map(|(_, command)| command)
    }

    fn search(&self, request: &Arguments) -> Result<&'static Command> {
        let command = self.find(request.get(0).unwrap_or_default());
        Table::descend(command.ok_or_else(|| unknown_command(request.clone()))?, request)
    }

    /// The subcommand of `command` that a request names, or `command` if it has none.
    pub(crate) fn descend(
        command: &'static Command,
        request: &Arguments,
    ) -> Result<&'static Command> {
        if command.subcommands.is_empty() || request.len() == 1 {
            return Ok(command);
        }
        let name = request.get(1).unwrap_or_default();
        let is_named = |row: &&Command| row.last_word().as_bytes().eq_ignore_ascii_case(name);
        let unknown = || Error::UnknownSubcommand { name: name.into(), container: command.name };
        command.subcommands().find(is_named).ok_or_else(unknown)
    }

    #[inline]
    fn probe(name: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let mix =
            |hash: usize, byte: &u8| hash.wrapping_mul(31).wrapping_add(usize::from(byte | 32));
        let home = name.iter().take(32).fold(0, mix);
        (0..Table::SLOT_COUNT).map(move |step| home.wrapping_add(step) % Table::SLOT_COUNT)
    }
}

#[inline(always)]
fn word_slots(word: u64) -> impl Iterator<Item = usize> {
    let home = (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize;
    (home..).map(|slot| slot % Table::SLOT_COUNT)
}

#[cold]
fn unknown_command(mut request: Arguments) -> Error {
    let name = request.next().unwrap_or_default().into();
    let mut list = String::new();
    for argument in request {
        let Some(room @ 1..) = Quoted::MAX_BYTES.checked_sub(list.len()) else { break };
        let _ = write!(list, "'{}' ", Quoted::whole(&argument[..argument.len().min(room)]));
    }
    let lead = if list.is_empty() { "" } else { ", with args beginning with: " };
    Error::UnknownCommand { name, arguments: format!("{lead}{list}").into() }
}
