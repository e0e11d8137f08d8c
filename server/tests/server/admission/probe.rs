//! Sends each command to both servers, and reduces each reply to whether the command was admitted.

use rondo_admin::install_commands;
use rondo_model::{Command, Flags};

use super::Staging;
use super::side::{Side, shared_names};
use crate::support::*;

pub const RAN: &str = "ran";
pub const HELD: &str = "held";

/// An error that holds none of these comes from the command itself, which has therefore run.
const REFUSALS: &[&str] = &[
    "NOAUTH Auth",
    "NOPERM",
    "OOM ",
    "MISCONF",
    "NOREPLICAS",
    "READONLY ",
    "MASTERDOWN",
    "LOADING",
    "BUSY Redis",
    "CLUSTERDOWN",
    "EXECABORT",
    "UNBLOCKED",
    "Can't execute",
    "Replica can't",
    "ommand not allowed",
    "not allowed from",
    "Can not ",
    "ACL failure",
    "Script attempted",
];
/// These would end the state that is being tested or the connection, or answer with a snapshot.
const SPARED: &[&str] = &["client|unpause", "script|kill", "sync", "psync", "cluster|syncslots"];
const SHEBANGS: &[&str] = &[
    "",
    "#!lua",
    "#!lua flags=no-writes",
    "#!lua flags=allow-oom",
    "#!lua flags=allow-stale",
    "#!lua flags=no-writes,allow-stale",
    "#!lua flags=no-cluster",
];
/// Each blocked request, and how to make what it waits for under another name.
const WAITERS: &[(&str, &str)] = &[
    ("BLPOP KEY other 0", "RPUSH KEY job"),
    ("BRPOP KEY 0", "RPUSH KEY job"),
    ("BLMPOP 0 2 other KEY LEFT", "RPUSH KEY job"),
    ("BLMOVE KEY done LEFT LEFT 0", "RPUSH KEY job"),
    ("BRPOPLPUSH KEY done 0", "RPUSH KEY job"),
    ("BZPOPMIN KEY other 0", "ZADD KEY 1 job"),
    ("BZPOPMAX KEY 0", "ZADD KEY 1 job"),
    ("BZMPOP 0 1 KEY MIN", "ZADD KEY 1 job"),
    ("XREAD BLOCK 0 STREAMS KEY other 0 0", "XADD KEY 1-1 job 1"),
    ("XREADGROUP GROUP g c BLOCK 0 STREAMS KEY >", "XADD KEY 1-1 job 1"),
];

#[derive(Debug)]
pub struct Outcome {
    case: String,
    pub of_redis: String,
    of_rondo: String,
}

impl Outcome {
    /// Redis 8.8 misses two checks that it has errors for, and Rondo gives those errors. It lets
    /// `EXEC` touch keys that the user has lost since they were queued, and finds no slot for a
    /// script's `MSETEX`.
    pub fn differs(&self) -> bool {
        let is_missed_by_redis = self.of_rondo.ends_with("to touch the specified keys")
            || self.of_rondo.contains("Script attempted") && self.case.contains(" msetex ");
        self.of_rondo != self.of_redis && !(self.of_redis == RAN && is_missed_by_redis)
    }
}

type Pair = [Client; 2];

/// Redis comes first in `sides`.
pub fn all(sides: &mut [Side; 2]) -> Vec<Outcome> {
    let state = sides[0].state;
    let is_of_server = !state.entry.is_empty() || state.staging == Staging::BusyScript;
    let transactions = if is_of_server { queue_transactions(sides) } else { Vec::new() };
    let can_feed = matches!(state.staging, Staging::None | Staging::Lasting) && is_of_server;
    let (waiters, feed) = if can_feed { block_waiters(sides) } else { Default::default() };
    sides.iter_mut().for_each(|side| side.enter(&feed));

    let mut prober = Prober::new(sides);
    for (line, mut pair) in waiters {
        prober.note(format!("woken {line}"), &mut pair);
    }
    for (line, mut pair) in transactions {
        prober.ask(&format!("{line}, queued earlier: "), &mut pair, "EXEC");
    }
    // A second `MONITOR` has no reply.
    for command in rows().filter(|row| row.name != "monitor" || state.session != ["MONITOR"]) {
        let line = request(command);
        let changes_connection =
            command.flags.contains(Flags::SESSION) || command.control.is_some();
        prober.try_out(&[], &line, changes_connection);
        // Past their names, renamed commands take the same paths.
        if !sides[0].is_renamed {
            prober.try_queueing(&line, changes_connection);
            for shebang in ["", "#!lua flags=allow-stale,allow-oom"] {
                // So many arguments end the connection of a client that has not logged in.
                let is_long = line.split(' ').count() > 7;
                prober.try_out(&[], &format!("{} {line}", script("EVAL", shebang, CALL)), is_long);
            }
        }
    }
    for line in programs() {
        prober.try_out(&[], &line, false);
    }
    for (number, shebang) in SHEBANGS.iter().enumerate() {
        prober.try_new_script(&format!("{shebang}\\nreturn {number}"));
    }
    prober.outcomes
}

const CALL: &str = "return redis.pcall(unpack(ARGV))";

fn rows() -> impl Iterator<Item = &'static Command> {
    let is_tried =
        |row: &&Command| shared_names().contains(&row.name) && !SPARED.contains(&row.name);
    install_commands().iter().filter(is_tried)
}

/// A request of the right arity that has keys where it should, and does little harm if it runs:
/// most fail on their arguments, none blocks, and none names a host.
fn request(command: &Command) -> String {
    let has_keys = !command.keys.is_empty() && command.name != "migrate";
    let count = command.arity.unsigned_abs() as usize - command.depth;
    let mut arguments = vec![if has_keys { "1" } else { "x" }; count];
    if command.arity < 0 && command.subcommands.is_empty() {
        arguments.push("1");
    }
    if let Some(last) = arguments.last_mut().filter(|_| command.flags.contains(Flags::BLOCKING)) {
        *last = "x";
    }
    format!("{} {}", command.name.replace('|', " "), arguments.join(" "))
}

fn script(runner: &str, shebang: &str, body: &str) -> String {
    format!("{runner} \"{shebang}\\n{body}\" 0")
}

fn programs() -> impl Iterator<Item = String> {
    let with_each_shebang = |runner| SHEBANGS.iter().map(move |it| script(runner, it, "return 1"));
    ["EVAL", "EVAL_RO"].into_iter().flat_map(with_each_shebang)
}

/// Opens a transaction for each set of flags in the table, before the state is entered.
fn queue_transactions(sides: &[Side; 2]) -> Vec<(String, Pair)> {
    let mut seen = Vec::new();
    let is_new_kind = |row: &&Command| {
        let flags = row.flags & Flags::PUBLIC;
        !seen.contains(&flags) && {
            seen.push(flags);
            true
        }
    };
    let queueable =
        rows().filter(|row| row.control.is_none() && !row.flags.contains(Flags::NO_MULTI));
    let queue = |line: String| {
        let pair = sides.each_ref().map(|side| {
            let mut client = side.client();
            ["MULTI", &line].iter().for_each(|line| _ = side.call(&mut client, line));
            client
        });
        (line, pair)
    };
    let quiet = queueable
        .filter(|row| !row.flags.contains(Flags::ALLOW_SUBSCRIBED) && row.name != "monitor");
    quiet.filter(is_new_kind).map(request).chain(programs()).map(queue).collect()
}

/// Also returns the commands that feed them, which need no memory.
fn block_waiters(sides: &mut [Side; 2]) -> (Vec<(String, Pair)>, Vec<String>) {
    let (mut waiters, mut feed) = (Vec::new(), Vec::new());
    for (number, (wait, make)) in WAITERS.iter().enumerate() {
        let (key, source) = (format!("awaited{number}"), format!("source{number}"));
        let wait = wait.replace("KEY", &key);
        let pair = sides.each_mut().map(|side| {
            side.order(&make.replace("KEY", &source));
            if wait.starts_with("XREADGROUP") {
                side.order(&format!("XGROUP CREATE {source} g 0"));
                side.order(&format!("XGROUP CREATE {key} g 0 MKSTREAM"));
            }
            let mut client = side.client();
            client.send_raw(encode(&side.spell(&wait)));
            let blocked = format!("blocked_clients:{}\r", number + 1);
            wait_until(|| side.order("INFO clients").text().contains(&blocked));
            client
        });
        waiters.push((wait, pair));
        feed.push(format!("RENAME {source} {key}"));
    }
    (waiters, feed)
}

struct Prober<'a> {
    sides: &'a [Side; 2],
    /// The connections of the last probe, if it has left them as they were.
    spare: Option<Pair>,
    /// For telling that a server has dealt with all that it was sent.
    barriers: Pair,
    outcomes: Vec<Outcome>,
}

impl<'a> Prober<'a> {
    fn new(sides: &'a [Side; 2]) -> Self {
        let barriers = sides.each_ref().map(Side::bare_client);
        Prober { sides, spare: None, barriers, outcomes: Vec::new() }
    }

    fn connect(&mut self) -> Pair {
        self.spare.take().unwrap_or_else(|| self.sides.each_ref().map(Side::client))
    }

    /// Sends `before`, and then `line` unless that has failed.
    fn try_out(&mut self, before: &[&str], line: &str, changes_connection: bool) {
        let mut pair = self.connect();
        let case = before.join(", ");
        let has_begun = before.iter().all(|line| self.ask("", &mut pair, line) == RAN);
        if has_begun && self.ask(&case, &mut pair, line) != HELD && !changes_connection {
            self.spare = Some(pair);
        }
    }

    fn try_queueing(&mut self, line: &str, changes_connection: bool) {
        self.try_out(&["MULTI"], line, changes_connection);
        if let Some(mut pair) = self.spare.take() {
            self.ask("", &mut pair, "DISCARD");
            self.spare = Some(pair);
        }
    }

    /// The flags of a script that is loaded just ahead of its call are not known any earlier.
    fn try_new_script(&mut self, source: &str) {
        for in_transaction in [false, true] {
            let source = format!("\"{source} -- {in_transaction}\"");
            let body = String::from_utf8(words(&source).remove(0)).unwrap();
            let digest = redis::Script::new(&body).get_hash().to_owned();
            let (load, call) = (format!("SCRIPT LOAD {source}"), format!("EVALSHA {digest} 0"));
            let lines = if in_transaction {
                vec!["MULTI", &load, &call, "EXEC"]
            } else {
                vec![&*load, &call]
            };
            let mut pair = self.connect();
            for (side, client) in self.sides.iter().zip(&mut pair) {
                client.send_raw(Vec::from_iter(
                    lines.iter().flat_map(|line| encode(&side.spell(line))),
                ));
            }
            for line in &lines {
                if self.note(format!("{line}, in the pipeline {lines:?}"), &mut pair) == HELD {
                    break;
                }
            }
        }
    }

    fn ask(&mut self, case: &str, pair: &mut Pair, line: &str) -> &str {
        for (side, client) in self.sides.iter().zip(&mut *pair) {
            let mut request = side.spell(line);
            if line.contains(CALL) && request.len() > 3 {
                request[3] = side.spell(&String::from_utf8_lossy(&request[3])).remove(0);
            }
            client.send_raw(encode(&request));
        }
        self.note(format!("{case} {line}"), pair)
    }

    /// Compares the next replies, and returns Redis's outcome. Rondo is waited for only where Redis
    /// has answered, so a slow machine cannot make the two differ.
    fn note(&mut self, case: String, [redis, rondo]: &mut Pair) -> &str {
        let [redis_barrier, rondo_barrier] = &mut self.barriers;
        let may_hold = self.sides[0].state.sign == HELD;
        let of_redis = next_outcome(&case, redis, may_hold.then_some(redis_barrier));
        let of_rondo = next_outcome(&case, rondo, (of_redis == HELD).then_some(rondo_barrier));
        let case = if self.sides[0].is_renamed { format!("renamed {case}") } else { case };
        &self.outcomes.push_mut(Outcome { case, of_redis, of_rondo }).of_redis
    }
}

/// With a `barrier`, a command that has no reply yet counts as held.
fn next_outcome(case: &str, client: &mut Client, barrier: Option<&mut Client>) -> String {
    if let Some(barrier) = barrier {
        // No state holds an unknown command. The second is read in a later turn than the probe.
        (0..2).for_each(|_| _ = barrier.call("unknown"));
        if !client.has_input() {
            return HELD.into();
        }
    }
    let is_monitored =
        |frame: &Frame| matches!(frame, Frame::Status(line) if line.contains(" [0 "));
    let reply = std::iter::repeat_with(|| client.try_read().expect(case))
        .find(|frame| !is_monitored(frame));
    refusal(&reply.unwrap()).unwrap_or(RAN).into()
}

/// The first refusal in a reply, or in those of a transaction.
fn refusal(reply: &Frame) -> Option<&str> {
    match reply {
        Frame::Error(error) => REFUSALS.iter().any(|sign| error.contains(sign)).then_some(error),
        Frame::Array(replies) => replies.iter().find_map(refusal),
        _ => None,
    }
}
