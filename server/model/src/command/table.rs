//! Finds the command that a request names.

use std::fmt::Write;

use rondo_resp::{Arguments, name_word};

use super::{Command, Renames};
use crate::error::Quoted;
use crate::{Error, Result};

/// An open-addressed map from names, in any letter case, to commands.
pub struct Table {
    slots: Box<[Option<TableCell>; Table::SLOT_COUNT]>,
    /// Short names without subcommands, packed by [`name_word`] so that one comparison finds them.
    by_word: Box<[Option<(u64, &'static Command)>; Table::SLOT_COUNT]>,
}

struct TableCell {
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
                Some(TableCell { name: name.into(), command });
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
    pub fn by_word(&self, word: u64) -> Option<&'static Command> {
        let mut rows = word_slots(word).map_while(|slot| self.by_word[slot]);
        rows.find(|(known, _)| *known == word).map(|(_, command)| command)
    }

    fn search(&self, request: &Arguments) -> Result<&'static Command> {
        let command = self.find(request.get(0).unwrap_or_default());
        Table::descend(command.ok_or_else(|| unknown_command(request.clone()))?, request)
    }

    /// The subcommand of `command` that a request names, or `command` if it has none.
    pub fn descend(command: &'static Command, request: &Arguments) -> Result<&'static Command> {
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
