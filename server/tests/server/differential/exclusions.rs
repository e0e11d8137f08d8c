//! What is not compared with Redis, and why. Every other row of the table is generated.

use rondo_admin::install_commands;
use rondo_model::{Command, Flags};

use super::request::Request;
use super::vocabulary::LONG_IDLE_MS;

/// A container's name stands for its subcommands too.
const EXCLUDED_ROWS: &[(&str, &str)] = &[
    ("acl auth client hello quit reset", "changes or describes the connection"),
    ("command config info latency lolwut module role slowlog time", "describes the server"),
    ("function|stats hotkeys lastsave", "describes the server"),
    ("wait waitaof", "waits for replicas or a log, and there are none"),
    ("cluster asking readonly readwrite trimslots", "is always refused outside a cluster"),
    (
        "dump restore restore-asking function|dump function|restore",
        "equal values may have different payloads",
    ),
    ("migrate", "connects to another server"),
    ("lease.get lease.release lease.set prefix unlink.match", "only Rondo has it"),
    ("delifeq script|show", "Valkey has it, and Redis does not"),
    ("memory object|freq object|idletime object|refcount", "describes the memory of one server"),
    ("object|encoding", "depends on a value's past, so it is compared only while keys grow"),
    ("function|kill script|kill", "needs a busy script"),
    ("script|debug", "there is no debugger"),
    (
        "bf.add bf.card bf.exists bf.info bf.insert bf.loadchunk bf.madd bf.mexists bf.reserve \
         bf.scandump",
        "the packaged Redis has no Bloom module",
    ),
];

fn exclusion(command: &Command) -> Option<&'static str> {
    let container = command.name.split('|').next().unwrap();
    let names_it =
        |names: &str| names.split(' ').any(|name| name == command.name || name == container);
    if command.flags.contains(Flags::ADMIN) {
        Some("administers the server, and could stop it or connect it to another")
    } else if command.last_word() == "help" {
        Some("the text is Rondo's own")
    } else {
        EXCLUDED_ROWS.iter().find(|(names, _)| names_it(names)).map(|(_, reason)| *reason)
    }
}

/// A container is generated through its subcommands.
pub fn generated_rows() -> impl Iterator<Item = &'static Command> {
    install_commands().iter().filter(|row| row.subcommands.is_empty() && exclusion(row).is_none())
}

/// Whether Rondo may rightly answer differently, in a way that no comparison can allow for.
pub fn is_unrepeatable(request: &Request) -> bool {
    match request.command.name {
        // Only Rondo has it.
        _ if request.has("JITTER") => true,
        // The ID comes from the clock.
        "xadd" => request.has("*") && !request.is_idempotent(),
        // Entries are claimed in the order of their delivery times. Redis also forgets `CLAIM` for
        // the streams after one that is read from its history.
        "xreadgroup" if request.has("CLAIM") => {
            let mixes_history = request.key_places.len() > 1
                && request.words.iter().rev().take(2).any(|id| id != b">");
            mixes_history || request.after("CLAIM").any(|idle| idle != LONG_IDLE_MS.as_bytes())
        }
        // Given a malformed digest, Redis sends two replies: the old value and then the error.
        "set" if request.has("GET") => {
            request.after("IFDEQ").chain(request.after("IFDNE")).any(|digest| digest.len() != 16)
        }
        // With a deadline in the past, Redis stores the keys and removes them some time later.
        "msetex" => request.after("EXAT").chain(request.after("PXAT")).any(|time| time.len() < 10),
        // Redis cuts the index of a packed list to 32 bits.
        "lset" => request.words.get(2).is_some_and(|index| index.len() > 10),
        // Elements of equal weight come in any order.
        "sort" | "sort_ro" => request.has("BY") && request.has("ALPHA"),
        _ => false,
    }
}

#[test]
fn every_exclusion_names_a_row() {
    for name in EXCLUDED_ROWS.iter().flat_map(|(names, _)| names.split(' ')) {
        assert!(install_commands().iter().any(|row| row.name == name), "{name} is not a command");
    }
}
