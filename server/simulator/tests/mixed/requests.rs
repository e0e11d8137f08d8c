//! What clients send. Every write leaves tokens that no other does, so the data shows which ran.

use fastrand::Rng;

pub const HASHES: [&str; 4] = ["h0", "h1", "h2", "h3"];
pub const LISTS: [&str; 4] = ["l0", "l1", "l2", "l3"];
pub const STREAMS: [&str; 2] = ["s0", "s1"];

/// The commands that a seed may rename, including some that only the effects contain.
pub const RENAMABLE: [&str; 12] = [
    "HINCRBY",
    "RPUSH",
    "XADD",
    "EVAL",
    "FCALL",
    "EXEC",
    "BLPOP",
    "BLMOVE",
    "XREADGROUP",
    "LPOP",
    "LMOVE",
    "XCLAIM",
];

/// A script's body that runs the calls in its arguments, each of which is preceded by its length.
const INTERPRETER: &str = "local at = 1 while at < #ARGV do \
    redis.call(unpack(ARGV, at + 1, at + ARGV[at])) at = at + ARGV[at] + 1 end return 1";

pub fn library() -> String {
    format!(
        r##"FUNCTION LOAD "#!lua name=calls\nredis.register_function('calls', function(KEYS, ARGV) {INTERPRETER} end)""##
    )
}

#[derive(Debug)]
pub enum Kind {
    /// It leaves all these tokens, or none.
    Write(Vec<String>),
    Pop {
        lists: String,
    },
    ReadGroup,
    /// It shows the tokens in a hash.
    ReadHash,
    Time,
    Other,
}

/// One command, or a transaction. Its last reply tells the outcome.
#[derive(Debug)]
pub struct Request {
    pub lines: Vec<String>,
    pub kind: Kind,
    pub timeout_ms: Option<u64>,
}

fn pick(names: &[&'static str], rng: &mut Rng) -> &'static str {
    names[rng.usize(..names.len())]
}

fn command(line: String, kind: Kind, timeout_ms: Option<u64>) -> Request {
    Request { lines: vec![line], kind, timeout_ms }
}

/// `name` is unique.
pub fn producer(name: &str, rng: &mut Rng) -> Request {
    let (key, ms) = (rng.u8(..4), rng.u8(1..30));
    match rng.u8(..12) {
        0 => command("TIME".into(), Kind::Time, None),
        1 => command(format!("SET brief{key} 1 PX {ms}"), Kind::Other, None),
        2 => command(format!("GET brief{key}"), Kind::Other, None),
        3 => command(format!("LRANGE l{key} 0 -1"), Kind::Other, None),
        4 => command(format!("SORT l{key} ALPHA STORE sorted{key}"), Kind::Other, None),
        _ => write(name, rng),
    }
}

fn write(name: &str, rng: &mut Rng) -> Request {
    let tokens = Vec::from_iter((0..rng.u8(1..4)).map(|index| format!("{name}.{index}")));
    let calls = Vec::from_iter(tokens.iter().map(|token| match rng.u8(..4) {
        0 => format!("HINCRBY {} {token} 1", pick(&HASHES, rng)),
        1 => format!("XADD {} * job {token}", pick(&STREAMS, rng)),
        _ => format!("RPUSH {} {token}", pick(&LISTS, rng)),
    }));
    let keys = Vec::from_iter(calls.iter().map(|call| call.split(' ').nth(1).unwrap())).join(" ");
    let counted = calls.iter().map(|call| format!("{} {call}", call.split(' ').count()));
    let arguments = format!("{} {keys} {}", calls.len(), Vec::from_iter(counted).join(" "));
    let mut lines = match rng.u8(..8) {
        0 => vec![format!(r#"EVAL "{INTERPRETER}" {arguments}"#)],
        1 => vec![format!(r##"EVAL "#!lua\n{INTERPRETER}" {arguments}"##)],
        2 => vec![format!("FCALL calls {arguments}")],
        _ => calls,
    };
    if lines.len() > 1 || rng.u8(..4) == 0 {
        lines = [vec!["MULTI".into()], lines, vec!["EXEC".into()]].concat();
    }
    Request { lines, kind: Kind::Write(tokens), timeout_ms: None }
}

pub fn reader(_: &str, rng: &mut Rng) -> Request {
    command(format!("HKEYS {}", pick(&HASHES, rng)), Kind::ReadHash, None)
}

/// Waits for a short while.
pub fn consumer(name: &str, rng: &mut Rng) -> Request {
    let (list, other, ms) = (pick(&LISTS, rng), pick(&LISTS, rng), rng.u64(2..30));
    let seconds = ms as f64 / 1000.0;
    match rng.u8(..6) {
        0 | 1 => pop(Some(ms), rng),
        2 => command(format!("BLMOVE {list} {other} LEFT RIGHT {seconds}"), Kind::Other, Some(ms)),
        3 => command(format!("LEASE.GET page{} 8 WAIT {ms}", rng.u8(..2)), Kind::Other, None),
        _ => {
            let streams = pick(&["s0 >", "s1 >", "s0 s1 > >"], rng);
            let claim = pick(&["", "CLAIM 15"], rng);
            let consumer = name.split('.').next().unwrap();
            let line = format!(
                "XREADGROUP GROUP workers {consumer} COUNT 3 BLOCK {ms} {claim} STREAMS {streams}"
            );
            command(line, Kind::ReadGroup, Some(ms))
        }
    }
}

/// Waits for ever, so that no timeout hides a wake-up that was lost.
pub fn patient_consumer(_: &str, rng: &mut Rng) -> Request {
    pop(None, rng)
}

fn pop(timeout_ms: Option<u64>, rng: &mut Rng) -> Request {
    let lists = Vec::from_iter((0..rng.u8(1..4)).map(|_| pick(&LISTS, rng))).join(" ");
    let line = format!("BLPOP {lists} {}", timeout_ms.unwrap_or(0) as f64 / 1000.0);
    command(line, Kind::Pop { lists }, timeout_ms)
}
