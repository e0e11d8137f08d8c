//! The names under which commands are written to replicas and to the append-only file.
//!
//! Redis looks up what it is sent under the names of its own `rename-command` lines, and a replica
//! skips what it does not find. So every record takes the new name, also those that no client has
//! sent, such as the `DEL` of an expired key.

use rondo_resp::number::parse_i64;
use rondo_resp::{Output, Protocol, Reply};

use super::{Command, Renames};

/// If `rename-command` removes the first command of a pair, the second is written instead.
const EQUIVALENTS: [(&str, &str); 2] = [("del", "unlink"), ("unlink", "del")];

/// Each original name that is not written as it is, and what takes its place.
#[derive(Clone, Debug, Default)]
pub struct OutgoingNames(Vec<(&'static str, Vec<u8>)>);

impl OutgoingNames {
    pub fn of(renames: &Renames) -> OutgoingNames {
        let entry = |(name, command): (&[u8], &'static Command)| (command.name, name.to_vec());
        let mut names = Vec::from_iter(renames.recorded().map(entry));
        let name_of = |original| renames.commands().find(|(_, command)| command.name == original);
        for (original, equivalent) in EQUIVALENTS {
            if let (None, Some((name, _))) = (name_of(original), name_of(equivalent)) {
                names.push((original, name.to_vec()));
            }
        }
        OutgoingNames(names)
    }

    /// Renames the commands in `records`, which are whole and which this server has written.
    #[inline]
    pub fn apply(&self, records: &mut Output) {
        if !self.0.is_empty()
            && let Some(renamed) = self.renamed(&records.contiguous())
        {
            *records = renamed;
        }
    }

    /// Gives `None` if no name changes.
    fn renamed(&self, records: &[u8]) -> Option<Output> {
        let (mut renamed, mut copied_len, mut rest) = (Output::default(), 0, records);
        while !rest.is_empty() {
            let word_count = take_length(&mut rest);
            let name_start = records.len() - rest.len();
            let name = take_bulk(&mut rest);
            let is_named = |(old, _): &&(&str, _)| old.as_bytes().eq_ignore_ascii_case(name);
            if let Some((_, new)) = self.0.iter().find(is_named) {
                renamed.push(&records[copied_len..name_start]);
                Reply::new(&mut renamed, Protocol::Resp2).bulk(new);
                copied_len = records.len() - rest.len();
            }
            (1..word_count).for_each(|_| _ = take_bulk(&mut rest));
        }
        (copied_len > 0).then(|| {
            renamed.push(&records[copied_len..]);
            renamed
        })
    }
}

/// Reads a line such as `*3` or `$5`.
fn take_length(bytes: &mut &[u8]) -> usize {
    let end = bytes.iter().position(|&byte| byte == b'\r');
    let (line, rest) = bytes.split_at(end.expect("a record is whole"));
    *bytes = &rest[2..];
    parse_i64(&line[1..]).expect("the server has written this length") as usize
}

fn take_bulk<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_length(bytes);
    let (bulk, rest) = bytes.split_at(len);
    *bytes = &rest[2..];
    bulk
}
