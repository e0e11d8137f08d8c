//! Tells the check of a script's keys where each command has them.

use std::sync::LazyLock;

use rondo_lua::KeyPositions;
use rondo_model::command::{Begin, Find, KeyFlags, KeySpec, Table};

use crate::prelude::*;

static TABLE: LazyLock<Table> = LazyLock::new(Table::default);

/// A [`rondo_lua::KeyTable`]. It may name more arguments than are keys, but never fewer.
pub(crate) fn key_positions(name: &[u8], subcommand: Option<&[u8]>) -> Option<KeyPositions> {
    let mut command = TABLE.find(name)?;
    if !command.subcommands.is_empty() {
        let word = subcommand?;
        let is_named = |row: &&Command| row.last_word().as_bytes().eq_ignore_ascii_case(word);
        command = command.subcommands().find(is_named)?;
    }
    if !matches!(command.route, Route::Keys | Route::Split { .. }) {
        return None;
    }
    if command.flags.contains(Flags::PUBLISHES) {
        return Some(KeyPositions::Publishes);
    }
    let mut specs = command.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY));
    let Some(spec) = specs.next() else {
        return command.key_finder.is_none().then_some(KeyPositions::None);
    };
    let (first, last, step) = specs.try_fold(range(spec)?, |(first, last, _), spec| {
        let (other_first, other_last, _) = range(spec)?;
        let last = if last < 0 || other_last < 0 { -1 } else { last.max(other_last) };
        Some((first.min(other_first), last, 1))
    })?;
    // A finder beside one lone key only refines that key's flags, as that of `SET` does.
    let is_complete =
        command.key_finder.is_none() || command.keys.len() == 1 && last == first as isize;
    is_complete.then_some(KeyPositions::Range { first, last, step })
}

fn range(spec: &KeySpec) -> Option<(usize, isize, usize)> {
    match (spec.begin, spec.find) {
        _ if spec.flags.contains(KeyFlags::INCOMPLETE) => None,
        (Begin::Index(first), Find::Range { last, step, .. }) => {
            Some((first, if last < 0 { last } else { first as isize + last }, step))
        }
        _ => None,
    }
}
