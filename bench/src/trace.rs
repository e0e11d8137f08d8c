//! Reads recorded traffic: traces of keys, and captures of `MONITOR`.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, process};

use rondo_resp::words;

use crate::template::{Command, Template};
use crate::values::lines_of;
use crate::{Error, Result};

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
/// Any other has one key on each line, and these are numbered as they first appear.
pub fn read_trace(path: &Path) -> Result<Vec<u32>> {
    let bytes = read(path)?;
    let name = path.to_string_lossy();
    let keys: Vec<_> = if name.trim_end_matches(".xz").ends_with(".trace") {
        let (numbers, []) = bytes.as_chunks() else {
            return Err(Error::file(path, "a trace is a run of big-endian 32-bit key numbers"));
        };
        numbers.iter().copied().map(u32::from_be_bytes).collect()
    } else if bytes.contains(&0) {
        return Err(Error::file(path, "it is not text, and its name does not end in .trace"));
    } else {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        lines_of(&bytes).filter(|line| !line.is_empty()).map(number).collect()
    };
    if keys.is_empty() { Err(Error::file(path, "it holds no keys")) } else { Ok(keys) }
}

/// The operations of a capture, in order. A transaction is one, and stands where its `EXEC` did.
pub fn read_capture(path: &Path) -> Result<Vec<Template>> {
    parse_capture(&read(path)?).map_err(|reason| Error::file(path, reason))
}

fn parse_capture(bytes: &[u8]) -> std::result::Result<Vec<Template>, String> {
    let (mut operations, mut transactions) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (number, line) in (1..).zip(lines_of(bytes)) {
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

fn read(path: &Path) -> Result<Vec<u8>> {
    if path.extension().is_none_or(|extension| extension != "xz") {
        return fs::read(path).map_err(|cause| Error::file(path, cause));
    }
    let output = process::Command::new("xz").args(["-dc", "--"]).arg(path).output();
    match output.map_err(|cause| Error::file(path, format!("cannot run xz: {cause}")))? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(Error::file(path, String::from_utf8_lossy(&output.stderr).trim())),
    }
}
