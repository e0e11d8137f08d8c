//! The commands that a Sentinel answers: one row and one handler each.

mod change;
mod connection;
mod info;
mod inspect;
mod rows;

use rondo_resp::{Arguments, Output, Reply};

use self::rows::ROWS;
use crate::Sentinel;
use crate::client::Client;
use crate::error::Error;
use crate::group::MasterGroup;
use crate::host::{Setup, SocketId};
use crate::local::LocalSentinel;
use crate::text::{keyword, shown};

type CommandResult = Result<(), Error>;

/// One request being answered.
struct Call<'a> {
    socket: SocketId,
    name: &'static str,
    /// The arguments after the command's name. Their number has been checked against its arity.
    arguments: &'a [Vec<u8>],
    reply: Reply<'a>,
}

struct Row {
    name: &'static str,
    /// As in Redis: the number of words, or its negative if there may be more.
    arity: isize,
    handler: fn(&mut Sentinel, &mut Call) -> CommandResult,
    syntax: &'static str,
    summary: &'static str,
}

impl Row {
    fn find(words: &[Vec<u8>], setup: &Setup) -> Result<&'static Row, Error> {
        let named = |name: &str| ROWS.iter().find(|row| row.name == name);
        let first = setup.original_name(&words[0]).unwrap_or_default();
        let container = ["sentinel", "client", "command"].into_iter().find(|name| *name == first);
        let row = match (container, words.get(1)) {
            (Some(name), None) => return Err(Error::Arity(name)),
            (Some(name), Some(second)) => named(&format!("{name}|{}", keyword(second)))
                .ok_or_else(|| Error::UnknownSubcommand(shown(second), name.to_uppercase()))?,
            (None, _) => named(&first).filter(|_| !first.contains('|')).ok_or_else(|| {
                let rest = words[1..].iter().take(8).map(|word| format!("'{}' ", shown(word)));
                Error::UnknownCommand(shown(&words[0]), rest.collect())
            })?,
        };
        let least = row.arity.unsigned_abs();
        let fits = words.len() == least || (row.arity < 0 && words.len() > least);
        if fits { Ok(row) } else { Err(Error::Arity(row.name)) }
    }
}

impl Setup {
    /// Undoes `rename-command`. Gives `None` if `word` is the old name of a renamed command.
    fn original_name(&self, word: &[u8]) -> Option<String> {
        let is_named = |(_, new): &(_, &Vec<u8>)| !new.is_empty() && new.eq_ignore_ascii_case(word);
        match self.renames.iter().find(is_named) {
            Some((original, _)) => Some((*original).to_owned()),
            None => Some(keyword(word)).filter(|name| !self.renames.contains_key(&**name)),
        }
    }

    fn has_removed(&self, row: &Row) -> bool {
        let command = row.name.split('|').next().unwrap_or_default();
        self.renames.get(command).is_some_and(Vec::is_empty)
    }
}

impl Sentinel {
    pub(crate) fn execute(&mut self, socket: SocketId, request: Arguments) {
        let words: Vec<_> = request.clone().map(<[u8]>::to_vec).collect();
        let Some(client) = self.local.clients.get(&socket).filter(|_| !words.is_empty()) else {
            return;
        };
        // A web page can make a browser send these, with commands in the body.
        if matches!(&*keyword(&words[0]), "post" | "host:") {
            return self.local.drop_client(socket);
        }
        let (mut output, protocol) = (Output::default(), client.protocol);
        let outcome = Row::find(&words, &self.local.setup).and_then(|row| {
            self.admit(socket, row.name, request)?;
            let arguments = &words[row.name.split('|').count()..];
            let reply = Reply::new(&mut output, protocol);
            (row.handler)(self, &mut Call { socket, name: row.name, arguments, reply })
        });
        if let Err(error) = outcome {
            Reply::new(&mut output, protocol).error(error.to_string());
        }
        self.local.send_to_client(socket, &mut output);
    }

    fn admit(&mut self, socket: SocketId, name: &'static str, request: Arguments) -> CommandResult {
        let local = &mut self.local;
        let client = local.clients.get_mut(&socket).ok_or(Error::NoSuchClient)?;
        (client.active_ms, client.last_command) = (local.now_ms, name);
        if !matches!(name, "auth" | "hello" | "quit") {
            let user = client.user.as_ref().ok_or(Error::NoAuth)?;
            if let Some(refusal) = local.host.refusal(user, name, request) {
                return Err(Error::Denied(refusal));
            }
        }
        let suits_listener = name.ends_with("subscribe") || matches!(name, "ping" | "quit");
        if client.is_only_listening() && !suits_listener {
            return Err(Error::Subscribed(name));
        }
        local.command_count += 1;
        Ok(())
    }

    fn client(&mut self, call: &Call) -> Result<&mut Client, Error> {
        self.local.clients.get_mut(&call.socket).ok_or(Error::NoSuchClient)
    }

    pub(crate) fn group(
        &mut self,
        name: &[u8],
    ) -> Result<(&mut MasterGroup, &mut LocalSentinel), Error> {
        let group = str::from_utf8(name).ok().and_then(|name| self.groups.get_mut(name));
        Ok((group.ok_or(Error::NoSuchMaster)?, &mut self.local))
    }

    pub(crate) fn insert(&mut self, group: MasterGroup) -> CommandResult {
        if self.groups.contains_key(&group.name) {
            return Err(Error::DuplicateMaster);
        }
        self.groups.insert(group.name.clone(), group);
        Ok(())
    }
}

fn help(_: &mut Sentinel, call: &mut Call) -> CommandResult {
    let prefix = call.name.trim_end_matches("help");
    let container = prefix.trim_end_matches('|').to_uppercase();
    let mut lines =
        vec![format!("{container} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")];
    for row in ROWS {
        if let Some(word) = row.name.strip_prefix(prefix) {
            lines.push(format!("{} {}", word.to_uppercase(), row.syntax).trim_end().to_owned());
            lines.push(format!("    {}", row.summary));
        }
    }
    call.reply.array(lines.len());
    lines.iter().for_each(|line| call.reply.status(line));
    Ok(())
}

fn list_commands(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let rows = ROWS.iter().filter(|row| !sentinel.local.setup.has_removed(row));
    call.reply.bulks(Vec::from_iter(rows.map(|row| row.name)));
    Ok(())
}

/// A map whose values are all text.
fn reply_fields(reply: &mut Reply, fields: &[(&str, impl AsRef<[u8]>)]) {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
