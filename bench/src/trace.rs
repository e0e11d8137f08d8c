//! Reads recorded traffic: traces of keys, and captures of `MONITOR`.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;

use rondo_resp::words;

use crate::template::{Command, Template};
use crate::{Error, Result, files};

/// These set up the captured client's connection, which a replay does not have.
const CONNECTION_COMMANDS: [&str; 11] = [
    "AUTH", "HELLO", "SELECT", "CLIENT", "QUIT", "RESET", "WATCH", "UNWATCH", "READONLY", "ASKING",
    "MONITOR",
];
/// These would hold up a connection that carries the commands of all the captured clients.
#[rustfmt::skip]
const WAITING_COMMANDS: [&str; 11] = [
    "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "BLPOP", "BRPOP", "BLMOVE", "BRPOPLPUSH", "BLMPOP",
    "BZPOPMIN", "BZPOPMAX", "BZMPOP",
];

/// The key numbers of a trace, in order. A `.trace` file is a run of big-endian 32-bit numbers.
/// Any other has one key on each line, less the spaces around it.
pub fn read_trace(path: &Path) -> Result<Vec<u32>> {
    let keys: Vec<_> = if path.to_string_lossy().trim_end_matches(".xz").ends_with(".trace") {
        let bytes = files::read(path)?;
        let (numbers, []) = bytes.as_chunks() else {
            return Err(Error::file(path, "a trace is a run of big-endian 32-bit key numbers"));
        };
        numbers.iter().copied().map(u32::from_be_bytes).collect()
    } else {
        let text = files::read_text(path)?;
        // Each line of a capture has its own time, so it would pass for a key that never repeats.
        if files::filled_lines(&text).take(2).any(|line| parse_line(line).is_some()) {
            return Err(Error::file(path, "it is a capture of MONITOR, not one key on each line"));
        }
        number_keys(files::filled_lines(&text).map(<[u8]>::trim_ascii))
    };
    if keys.is_empty() { Err(Error::file(path, "it holds no keys")) } else { Ok(keys) }
}

/// Gives each key a number, counting from 0 in the order in which they first appear.
pub fn number_keys<K: Eq + Hash>(keys: impl IntoIterator<Item = K>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    keys.into_iter().map(number).collect()
}

/// The operations of a capture, in order. A transaction is one, and stands where its `EXEC` did.
pub fn read_capture(path: &Path, dbnum: u32) -> Result<Vec<Template>> {
    parse_capture(&files::read_text(path)?, dbnum).map_err(|reason| Error::file(path, reason))
}

fn parse_capture(bytes: &[u8], dbnum: u32) -> std::result::Result<Vec<Template>, String> {
    let (mut operations, mut transactions) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (number, line) in (1..).zip(bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)) {
        if matches!(line, b"" | b"OK" | b"+OK") {
            continue;
        }
        let (database, client, command) =
            parse_line(line).ok_or_else(|| format!("line {number} is not from MONITOR"))?;
        let name = command.name.as_str();
        if client == "lua" || CONNECTION_COMMANDS.contains(&name) {
            continue;
        }
        let blocks = name.starts_with("XREAD") && command.words.iter().any(|w| w.name() == "BLOCK");
        if blocks || WAITING_COMMANDS.contains(&name) {
            return Err(format!("{name} on line {number} would wait; remove such lines"));
        }
        match (name, transactions.get_mut(client)) {
            ("MULTI", _) => drop(transactions.insert(client, vec![command])),
            ("EXEC" | "DISCARD", _) => {
                // A capture may begin in the middle of a transaction.
                if let Some(mut commands) = transactions.remove(client) {
                    commands.push(command);
                    operations.push((database, commands));
                }
            }
            (_, Some(commands)) => commands.push(command),
            (_, None) => operations.push((database, vec![command])),
        }
    }
    if operations.is_empty() {
        return Err("it holds no commands".into());
    }
    let selects = operations.iter().any(|(database, _)| *database != "0");
    if selects && dbnum != 0 {
        return Err("it names its own databases, so it does not go with --dbnum".into());
    }
    let template = |(database, commands): (&str, Vec<_>)| {
        let select = selects.then(|| Command::literal(["SELECT", database]));
        Template::new(select.into_iter().chain(commands).collect())
    };
    Ok(operations.into_iter().map(template).collect())
}

/// Reads `TIME [DATABASE CLIENT] "WORD"...`.
fn parse_line(line: &[u8]) -> Option<(&str, &str, Command)> {
    let (_, rest) = str::from_utf8(line).ok()?.split_once(" [")?;
    let (database, rest) = rest.split_once(' ')?;
    let (client, rest) = rest.split_at(rest.find("] \"")?);
    Some((database, client, Command::literal(words::split(&rest.as_bytes()[1..]).ok()?)))
}
