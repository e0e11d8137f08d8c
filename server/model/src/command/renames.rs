//! The names that `rename-command` gives to commands.

use std::collections::BTreeMap;

use super::{COMMANDS, Command, Flags};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenameError {
    #[error("No such command in rename-command")]
    Unknown,
    #[error("Target command name already exists")]
    Taken,
}

/// Maps a command's id to its new name. An empty name removes the command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Renames(BTreeMap<usize, Vec<u8>>);

impl Renames {
    /// Renames the command that is called `old` after all earlier renames.
    pub fn rename(&mut self, old: &[u8], new: &[u8]) -> Result<(), RenameError> {
        let id_of = |wanted: &[u8]| {
            let found = self.commands().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, command)| command.id)
        };
        let id = id_of(old).ok_or(RenameError::Unknown)?;
        if id_of(new).is_some_and(|holder| holder != id) {
            return Err(RenameError::Taken);
        }
        self.0.insert(id, new.to_vec());
        Ok(())
    }

    /// The commands and containers that clients can reach, with the names that reach them.
    pub fn commands(&self) -> impl Iterator<Item = (&[u8], &'static Command)> {
        COMMANDS.iter().filter(|command| command.depth == 1).filter_map(|command| {
            let name = self.0.get(&command.id).map_or(command.name.as_bytes(), Vec::as_slice);
            (!name.is_empty()).then_some((name, command))
        })
    }

    /// The renamed commands that may be written to a replica or to the AOF, with their new names.
    pub fn recorded(&self) -> impl Iterator<Item = (&[u8], &'static Command)> {
        self.changes().filter(|(name, command)| {
            !name.is_empty()
                && (command.is_recorded() || command.subcommands().any(Command::is_recorded))
        })
    }

    /// Each command that is renamed or removed, with its new name or an empty one.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], &'static Command)> {
        self.0.iter().map(|(&id, name)| (name.as_slice(), &COMMANDS[id]))
    }
}

impl Command {
    /// Whether the command may be written to a replica or to the AOF.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
            || matches!(self.name, "select" | "multi" | "exec" | "ping" | "replconf")
    }
}
