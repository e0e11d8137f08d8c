//! What the writer of a stream calls the commands, under its `rename-command` lines.
//!
//! The snapshot ahead of a stream says so, if Rondo has written it. It holds hashes of the new
//! names, since those are secrets and whoever may `SYNC` can read it.

use std::sync::LazyLock;

use rondo_model::command::{Renames, Table};

use crate::prelude::*;

const AUX_NAME: &str = "rondo-renames";

/// The commands under their own names.
pub(crate) static ORIGINALS: LazyLock<Table> = LazyLock::new(Table::default);

/// The default is for a stream from Redis or Valkey, which is assumed to rename as this server
/// does.
#[derive(Clone, Default)]
pub struct IncomingNames {
    is_known: bool,
    /// The renamed commands, by the hashes of their new names.
    renamed: BTreeMap<String, &'static Command>,
    /// The ids of the commands and subcommands whose original name another command has taken.
    displaced: Vec<usize>,
}

impl IncomingNames {
    pub fn of(renames: &Renames) -> IncomingNames {
        IncomingNames::known(
            renames.recorded().map(|(name, command)| (hash(name), command)).collect(),
        )
    }

    /// `aux` is that of the snapshot which the stream follows.
    pub fn from_aux(aux: &[(Vec<u8>, Vec<u8>)]) -> IncomingNames {
        let find = |wanted: &str| aux.iter().find(|(name, _)| name == wanted.as_bytes());
        if find("rondo-ver").is_none() {
            return IncomingNames::default();
        }
        let text = find(AUX_NAME).map(|(_, text)| String::from_utf8_lossy(text));
        let pairs =
            text.iter().flat_map(|text| text.split(' ')).filter_map(|it| it.split_once('='));
        let entry =
            |(name, hash): (&str, &str)| Some((hash.to_owned(), ORIGINALS.find(name.as_bytes())?));
        IncomingNames::known(pairs.filter_map(entry).collect())
    }

    fn known(renamed: BTreeMap<String, &'static Command>) -> IncomingNames {
        let mut displaced = Vec::new();
        for (name, command) in Renames::default().commands() {
            if !renamed.is_empty() && renamed.contains_key(&hash(name)) {
                displaced.extend([command].into_iter().chain(command.subcommands()).map(|c| c.id));
            }
        }
        IncomingNames { is_known: true, renamed, displaced }
    }

    /// The field for a snapshot, if any command is renamed.
    pub fn aux(&self) -> Option<(&'static str, String)> {
        let pairs = self.renamed.iter().map(|(hash, command)| format!("{}={hash}", command.name));
        (!self.renamed.is_empty()).then(|| (AUX_NAME, Vec::from_iter(pairs).join(" ")))
    }

    /// Whether the two are known to rename the same commands alike, or to rename none.
    pub fn agrees_with(&self, other: &IncomingNames) -> bool {
        self.aux() == other.aux()
    }

    /// Whether a command goes under another's original name, so that a reader which is mistaken
    /// about the naming would run the wrong one.
    pub fn is_ambiguous(&self) -> bool {
        !self.displaced.is_empty()
    }

    /// The command of a record. `own` has this server's names.
    ///
    /// Redis passes a client's command on under its new name, and writes those that it makes itself
    /// under their original ones. So where the likelier meaning makes no record, the other counts.
    #[inline]
    pub fn resolve(&self, own: &Table, request: &Arguments) -> Option<&'static Command> {
        let is_record =
            |command: &&Command| command.is_recorded() && command.accepts(request.len());
        let likelier =
            if self.is_known { self.declared(request) } else { own.resolve(request).ok() };
        likelier.filter(is_record).or_else(|| {
            let others = [&*ORIGINALS, own].map(|table| table.resolve(request).ok());
            let mut others = others.into_iter().flatten();
            others.clone().find(is_record).or(likelier).or_else(|| others.next())
        })
    }

    #[inline]
    fn declared(&self, request: &Arguments) -> Option<&'static Command> {
        let original = ORIGINALS.resolve(request).ok();
        original
            .filter(|command| !self.displaced.contains(&command.id))
            .or_else(|| Table::descend(self.renamed.get(&hash(request.get(0)?))?, request).ok())
    }
}

fn hash(name: &[u8]) -> String {
    sha1_smol::Sha1::from(name.to_ascii_lowercase()).digest().to_string()
}
