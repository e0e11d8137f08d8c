//! The values of arguments, chosen by their names and types in a row's syntax.
//!
//! The pools are small, so that commands meet each other's data. No outcome depends on the clock:
//! a deadline is past or far away, and two deadlines are equal by their text or far apart.

use fastrand::Rng;
use rondo_model::command::syntax::ValueKind;
use rondo_model::{Command, Flags};

/// The start of 2100. Absolute deadlines lie after it, and relative ones before.
pub const FAR_FUTURE_S: i64 = 4_102_444_800;
/// Relative times are multiples of this.
pub const TIME_STEP_S: i64 = 1000;
/// Half-way between two steps.
pub const LONG_IDLE_MS: &str = "500000500000";
pub const DATABASES: i64 = 3;

const KEY_POOLS: &[&str] =
    &["string", "bitmap", "hyperloglog", "list", "set", "sorted-set", "geo", "hash", "stream"];
const SCRIPTS: &[&str] = &[
    "return 1",
    "return {KEYS, ARGV, 1.5, false, {ok = 'fine'}, {err = 'BAD luck'}}",
    "return redis.call('incr', KEYS[1]) + redis.call('del', KEYS[2])",
    "#!lua flags=no-writes\nreturn redis.call('type', KEYS[1])",
    "return (",
];
/// Of the first script, and of none.
const SCRIPT_HASHES: &[&str] =
    &["e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "ffffffffffffffffffffffffffffffffffffffff"];
const LIBRARIES: &[&str] = &[
    "#!lua name=a\nredis.register_function('f', function(k, v) return redis.call('incr', k[1]) end)",
    "#!lua name=a\nredis.register_function{function_name = 'f', flags = {'no-writes'}, \
     callback = function(k, v) return {k, v} end}",
    "#!lua name=b\nreturn",
];

pub struct Vocabulary {
    pub rng: Rng,
    /// About how many elements a collection reaches.
    pub scale: usize,
    /// Ranges by name mean something only among equal scores.
    has_flat_scores: bool,
    /// Only these make sets of integers and lists that `SORT` takes.
    has_only_integers: bool,
    newest_stream_ms: u64,
}

impl Vocabulary {
    pub fn new(seed: u64) -> Vocabulary {
        let mut rng = Rng::with_seed(seed);
        Vocabulary {
            scale: rng.choice([4, 8, 8, 30, 30, 600]).unwrap(),
            has_flat_scores: rng.u8(..3) == 0,
            has_only_integers: rng.u8(..3) == 0,
            // Ahead of the clock, `*` gives the same id everywhere, and no producer is forgotten.
            newest_stream_ms: FAR_FUTURE_S as u64 * 1000,
            rng,
        }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// One of the words of `choices`.
    pub fn pick(&mut self, choices: &str) -> String {
        self.one_of(&Vec::from_iter(choices.split(' ')))
    }

    fn one_of(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    /// A word to put in the place of any other. None is a short time, or a count that would make
    /// Redis reply without end.
    pub fn junk(&mut self) -> Vec<u8> {
        let words = " x 0 -1 1.5 +1 01 nan 9223372036854775807 -9223372036854775808 \
                     99999999999999999999";
        self.pick(words).into()
    }

    /// Whether junk could make the command wait, or start a scan in the middle.
    pub fn is_delicate(command: &Command, name: &str) -> bool {
        let is_timeout = matches!(name, "timeout" | "milliseconds");
        name == "cursor" || is_timeout && command.flags.contains(Flags::BLOCKING)
    }

    pub fn value(&mut self, command: &Command, name: &str, kind: ValueKind) -> Vec<u8> {
        match (kind, name) {
            (ValueKind::Key, _) => self.key(command).into(),
            (ValueKind::Integer, _) => self.integer(command, name).into(),
            (ValueKind::Double, _) => self.double(command, name).into(),
            (ValueKind::Time, _) => self.absolute_time(name).to_string().into(),
            (ValueKind::Pattern, "by-pattern" | "get-pattern") => {
                self.pick("string:* string:* hash:*->1 # nosort").into()
            }
            (ValueKind::Pattern, _) => self.pick("* * 1* ? *:[01] [^a]* s*t:? \\a c*").into(),
            (_, "value" | "element" | "pivot" | "message" | "arg") => self.element(),
            (_, "field" | "member" | "member1" | "member2") => self.element(),
            _ if command.group == "stream" => self.stream_word(command, name).into(),
            _ => self.text(command, name).into(),
        }
    }

    /// Mostly a key that commands of this group fill.
    fn key(&mut self, command: &Command) -> String {
        let pool = match command.group {
            _ if self.chance(6) => self.one_of(KEY_POOLS),
            "sorted-set" if command.syntax.contains("numkeys") && self.chance(20) => "set".into(),
            "string" if self.chance(10) => "bitmap".into(),
            group if KEY_POOLS.contains(&group) => group.into(),
            _ if command.name.starts_with("sort") => self.pick("list set sorted-set"),
            _ => self.one_of(KEY_POOLS),
        };
        format!("{pool}:{}", self.pick("0 0 0 1 1 2 3"))
    }

    fn element(&mut self) -> Vec<u8> {
        let number = self.rng.usize(..self.scale);
        match self.rng.u8(..100) {
            0..2 => self.wide_integer().into(),
            _ if self.has_only_integers => number.to_string().into(),
            2..60 => number.to_string().into(),
            60..90 => format!("m{number}").into(),
            90..95 => self.pick(" a ab 1.5 -0 007 1e2 é").into(),
            95..97 => b"z\0\xff\r\n".into(),
            _ => "long".repeat(self.rng.choice([3, 11, 16, 17, 80]).unwrap()).into(),
        }
    }

    fn wide_integer(&mut self) -> String {
        let number = self.rng.choice([127, 4095, 32767, 1 << 31, 1 << 53, i64::MAX - 1]).unwrap();
        ((number + self.rng.i64(0..2)) * self.rng.choice([1, -1]).unwrap()).to_string()
    }

    fn integer(&mut self, command: &Command, name: &str) -> String {
        let scale = self.scale as i64;
        let is_text = matches!(command.group, "bitmap" | "string");
        let number = match name {
            "cursor" => return self.pick("0 0 0 0 0 0 0 x"),
            "milliseconds" if Self::is_delicate(command, name) => return self.pick("1 1 1 -1 x"),
            "min-idle-time" => return self.one_of(&["0", "0", LONG_IDLE_MS]),
            "duration" | "maxsize" => return self.pick("1 2 3 100 100 0 86401"),
            "seconds" => self.relative_time_s(),
            "milliseconds" | "ms" => self.relative_time_s() * 1000,
            "db" | "index1" | "index2" => self.rng.i64(0..DATABASES),
            "index" if command.name == "select" => self.rng.i64(0..DATABASES),
            "bit" | "value" if !command.name.starts_with("bitfield") => self.rng.i64(0..2),
            "increment" | "decrement" | "value" if self.chance(30) => return self.wide_integer(),
            "offset" if command.name.starts_with("bitfield") && self.chance(30) => {
                return format!("#{}", self.rng.u8(..5));
            }
            // Far enough to make a string of several chunks.
            "offset" if command.group == "bitmap" && self.chance(2) => self.rng.i64(0..1_200_000),
            "offset" if is_text => self.rng.i64(0..scale * 4),
            "count" | "limit" | "length" | "offset" if self.chance(70) => self.rng.i64(1..6),
            _ if self.chance(60) => self.rng.i64(-4..5),
            _ => self.rng.i64(-scale..scale * 2),
        };
        number.to_string()
    }

    fn relative_time_s(&mut self) -> i64 {
        if self.chance(10) { self.rng.i64(-1..1) } else { self.rng.i64(1..1 << 20) * TIME_STEP_S }
    }

    fn absolute_time(&mut self, name: &str) -> i64 {
        let seconds =
            if self.chance(15) { self.rng.i64(1..1000) } else { FAR_FUTURE_S + self.rng.i64(0..3) };
        if name.contains("milli") { seconds * 1000 + self.rng.i64(0..3) * 499 } else { seconds }
    }

    fn double(&mut self, command: &Command, name: &str) -> String {
        match name {
            "timeout" => self.pick("0.001 0.001 0.001 0.001 -1 x"),
            "longitude" if self.chance(5) => self.pick("180 -180 179.99 181"),
            "latitude" if self.chance(5) => self.pick("85.05 -85.05 0 86"),
            "longitude" | "latitude" => format!("{:.5}", 40.0 + self.rng.f64()),
            "radius" | "width" | "height" => self.pick("0 20 50 100 30000 200000"),
            "min" | "max" => self.score_bound(),
            _ if self.has_flat_scores && command.group == "sorted-set" => "0".into(),
            _ => self.score(),
        }
    }

    fn score(&mut self) -> String {
        match self.rng.u8(..10) {
            0 => self.pick("inf -inf -0 1e17 1e-7 1.7e308 0x10 3.0e3"),
            1 | 2 => format!("{:.2}", self.rng.f64() * 10.0 - 5.0),
            _ => self.rng.isize(-2..self.scale as isize).to_string(),
        }
    }

    fn score_bound(&mut self) -> String {
        if self.chance(30) { self.pick("-inf +inf") } else { self.pick("  (") + &self.score() }
    }

    fn name_bound(&mut self) -> String {
        let number = self.rng.usize(..self.scale);
        if self.chance(30) {
            self.pick("- +")
        } else {
            self.pick("[ ( [m (m") + &number.to_string()
        }
    }

    fn text(&mut self, command: &Command, name: &str) -> String {
        match name {
            "min" | "max" => self.name_bound(),
            "start" | "stop" if self.has_flat_scores && self.chance(60) => self.name_bound(),
            "start" | "stop" if self.chance(20) => self.score_bound(),
            "start" | "stop" => self.integer(command, name),
            "encoding" => self.pick("i1 u1 i5 u8 i16 u31 i32 u63 i64 u64"),
            // The first is that of "1".
            "digest" => self.pick("65cd25028f98f158 0123456789abcdef abc"),
            "type" => self.pick("string list set zset hash stream other"),
            "channel" | "shardchannel" => self.pick("c1 c2 news"),
            "script" => self.one_of(SCRIPTS),
            "sha1" => self.one_of(SCRIPT_HASHES),
            "function-code" => self.one_of(LIBRARIES),
            "function" => self.pick("f f g"),
            "library-name" => self.pick("a b"),
            _ => panic!("give {}'s <{name}> some values here, or exclude the row", command.name),
        }
    }

    fn stream_word(&mut self, command: &Command, name: &str) -> String {
        match (command.name, name) {
            (_, "group") => self.pick("g1 g1 g1 g2"),
            (_, "pid") => self.pick("p1 p1 p2"),
            (_, "iid") => self.pick("i1 i2 i3 i4"),
            (_, "consumer") => self.pick("alice bob carol"),
            ("xadd", "id") if self.chance(90) => {
                self.newest_stream_ms += 1;
                self.newest_stream_ms.to_string() + &self.pick(" -0 -* -* -1")
            }
            ("xidmprecord" | "xnack", "id") if self.chance(80) => {
                (self.newest_stream_ms - self.rng.u64(..6)).to_string()
            }
            ("xreadgroup", "id") if self.chance(70) => ">".into(),
            ("xread", "id") if self.chance(30) => self.pick("$ +"),
            (_, "start") if self.chance(50) => "-".into(),
            (_, "end") if self.chance(50) => "+".into(),
            (_, "start" | "end") if self.chance(30) => format!("({}", self.recent_stream_id()),
            _ => self.recent_stream_id(),
        }
    }

    fn recent_stream_id(&mut self) -> String {
        let age_ms = self.rng.u64(..self.scale.min(30) as u64 * 2);
        self.newest_stream_ms.saturating_sub(age_ms).to_string() + &self.pick(" -0 -0 -1")
    }
}
