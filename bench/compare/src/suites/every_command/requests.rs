//! Makes a `rondo-bench` template for a command, from the arguments that `COMMAND DOCS` gives.
//!
//! The templates here have further marks, which a [`Size`] fills in:
//!
//! | Mark | Stands for |
//! |---|---|
//! | `{…}` | Its words, once for each repeat |
//! | `#` | A digit, which differs from repeat to repeat |
//! | `%` | The number of repeats |
//! | `@` and a digit | A key that holds data of the command's type |
//! | `@own` | A key that starts empty, and that no other connection uses |

use anyhow::{Result, bail};
use rondo_harness::Frame;

use crate::collections::GROUP;

pub struct Size {
    pub name: &'static str,
    pub repeats: u64,
    pub value_bytes: u64,
    /// The indexes that a load draws from. Each has one group of elements.
    pub indexes: u64,
    /// Whether all groups lie in one collection, and not each in its own.
    pub is_one_collection: bool,
}

pub const SIZES: [Size; 2] = [
    Size { name: "small", repeats: 1, value_bytes: 16, indexes: 200, is_one_collection: false },
    Size { name: "large", repeats: 10, value_bytes: 1024, indexes: 100, is_one_collection: true },
];

const MEMBER: &str = "m#:__index__";
const ID: &str = "1__index__#-1";

/// Operations around a command, which is `$`, for those whose row does not say enough. Most put
/// back what the command takes or adds, so that each call has the same work to do.
#[rustfmt::skip]
const OPERATIONS: &[(&str, &str)] = &[
    ("append", "APPEND @own __value__ ; APPEND @own __value__ ; DEL @own"),
    ("getdel del unlink delex", "$ ; MSET {@# __value__}"),
    ("incr decr", "$name @own"),
    ("incrby decrby incrbyfloat", "$name @own 5"),
    ("increx", "INCREX @own BYINT 5"),
    ("lcs", "SETRANGE @own 31 x ; LCS @own @5"),
    ("scan hscan sscan zscan", "$ COUNT 100"),
    ("copy", "$ REPLACE"),
    ("rename renamenx", "$name @5 @own ; $name @own @5"),
    ("move", "SET @own __value__ ; MOVE @own 1 ; SELECT 1 ; DEL @own ; SELECT 0"),
    ("persist", "EXPIRE @5 1000 ; $"),
    ("sort sort_ro", "$ ALPHA"),
    ("bitfield", "$ {INCRBY u8 1#0 1}"),
    ("bitfield_ro", "$ {GET u8 1#0}"),
    ("hdel hgetdel", "$ ; HSET @5 {m#:__index__ value}"),
    ("hincrby hincrbyfloat", "$name @5 count 5"),
    ("hrandfield srandmember zrandmember", "$ %"),
    ("lpush lpushx", "$ ; RPOP @5 %"),
    ("rpush rpushx", "$ ; LPOP @5 %"),
    ("lpop rpop", "$ % ; RPUSH @5 {m#:__index__}"),
    ("blpop brpop lmpop blmpop", "$ ; RPUSH @5 m#:__index__"),
    ("lmove blmove rpoplpush brpoplpush", "$ ; RPOPLPUSH @own @5"),
    ("linsert", "LINSERT @5 BEFORE m#:__index__ new ; LREM @5 1 new"),
    ("lrem", "LREM @5 1 m#:__index__ ; RPUSH @5 m#:__index__"),
    ("ltrim", "RPUSH @5 {m#:__index__} ; LTRIM @5 % -1"),
    ("srem", "$ ; SADD @5 {m#:__index__}"),
    ("spop", "$ % ; SADD @5 {n#:__random__:__random__:__random__}"),
    ("smove", "$ ; SMOVE @own @5 m#:__index__"),
    ("zrem", "$ ; ZADD @5 {1__index__# m#:__index__}"),
    ("zpopmin zpopmax", "$ % ; ZADD @5 {1__index__# n#:__random__:__random__:__random__}"),
    ("bzpopmin bzpopmax zmpop bzmpop", "$ ; ZADD @5 1__index__# n:__random__:__random__:__random__"),
    ("zremrangebyrank", "ZADD @5 {9e20 n#} ; $name @5 -% -1"),
    ("zremrangebyscore", "ZADD @5 {-1 n#} ; $name @5 -1 -1"),
    ("zremrangebylex", "ZADD @own {0 m#} ; $name @own [m (n"),
    ("geopos geohash", "$ {m#:__index__}"),
    ("pfadd", "$ {n#:__index__}"),
    ("pfmerge", "$ @5 @6"),
    ("xadd", "XADD @own MAXLEN ~ 100 * {field# __value__}"),
    ("xack", "$ ; XCLAIM @5 group consumer 0 {1__index__#-1} FORCE JUSTID"),
    ("xdel", "{XADD @own 1-* field value ;} XDEL @own 1-0 {1-#} ; DEL @own"),
    ("xdelex", "{XADD @own 1-* field value ;} XDELEX @own IDS 1 1-0 ; DEL @own"),
    ("xtrim", "{XADD @own * field value ;} XTRIM @own MAXLEN 0"),
    ("xread", "XREAD COUNT % STREAMS @5 0"),
    ("xreadgroup", "XGROUP SETID @5 group 0 ; XREADGROUP GROUP group consumer COUNT % STREAMS @5 >"),
    ("xautoclaim", "$name @5 group consumer 0 0 COUNT %"),
    ("xsetid", "$name @5 99999999999999-0"),
    ("xgroup|create xgroup|destroy", "XGROUP CREATE @own new 0 MKSTREAM ; XGROUP DESTROY @own new"),
    ("xgroup|createconsumer xgroup|delconsumer",
        "XGROUP CREATECONSUMER @5 group new ; XGROUP DELCONSUMER @5 group new"),
    ("bf.reserve", "BF.RESERVE @own 0.01 100 ; DEL @own"),
];

impl Size {
    /// Fills in the marks of a template for a command of `group`. The first repeat is of the
    /// middle element, so that a search is neither at its best nor at its worst.
    pub fn expand(&self, template: &str, group: &str) -> String {
        self.expand_with(5, self.repeats, template, group)
    }

    /// The same with a repeat for each element of an index, in order.
    pub fn expand_for_all(&self, template: &str, group: &str) -> String {
        self.expand_with(0, GROUP, template, group)
    }

    fn expand_with(&self, first: u64, repeats: u64, template: &str, group: &str) -> String {
        let digit = |repeat: u64| ((first + repeat) % GROUP).to_string();
        let mut text = String::new();
        for (place, piece) in template.split(['{', '}']).enumerate() {
            for repeat in 0..if place % 2 == 1 { repeats } else { 1 } {
                text += &piece.replace('#', &digit(repeat));
                text.push(' ');
            }
        }
        let is_shared = self.is_one_collection && !holds_strings(group);
        text.replace('%', &repeats.to_string())
            .replace("@own", "own:__connection__")
            .replace('@', if is_shared { "key:" } else { "key:__index__:" })
    }
}

fn holds_strings(group: &str) -> bool {
    ["string", "generic", "bitmap"].contains(&group)
}

/// The operations that give a group's keys their data, in the order to run them. Each is for all
/// elements of one index.
pub fn fill(group: &str, name: &str) -> Vec<String> {
    let templates: &[&str] = match group {
        _ if holds_strings(group) => return vec!["MSET {@# __value__}".into()],
        "hash" => &["HSET @ {m#:__index__ v#:__index__}"],
        "list" => &["RPUSH @ {m#:__index__}"],
        "set" => &["SADD @ {m#:__index__}"],
        "sorted-set" if name.contains("lex") => &["ZADD @ {0 m#:__index__}"],
        "sorted-set" => &["ZADD @ {1__index__# m#:__index__}"],
        "geo" => &["GEOADD @ {13.#__random__ 52.0# m#:__index__}"],
        "hyperloglog" => &["PFADD @ {m#:__index__}"],
        "bf" => &["BF.MADD @ {m#:__index__}"],
        "stream" => &[
            "{XADD @ 1__index__#-1 field m#:__index__ ;} PING",
            "EVAL \"redis.pcall('XGROUP', 'CREATE', KEYS[1], 'group', 0)\" 1 @",
            "XREADGROUP GROUP group consumer STREAMS @ >",
        ],
        _ => &[],
    };
    let for_key = |key| templates.iter().map(move |template| template.replace('@', key));
    ["@5", "@6"].into_iter().flat_map(for_key).collect()
}

/// The template of the command called `name`.
pub fn operation(name: &str, group: &str, docs: &Frame) -> Result<String> {
    let words = name.replace('|', " ").to_uppercase();
    let listed = OPERATIONS.iter().find(|(names, _)| names.split(' ').any(|it| it == name));
    let around = listed.map_or("$", |(_, template)| template).replace("$name", &words);
    if !around.contains('$') {
        return Ok(around);
    }
    let arguments = Generator { name, group }.all(docs)?;
    Ok(around.replace('$', &format!("{words} {arguments}")))
}

/// The value under `name` in a map that RESP2 has made flat.
pub fn field<'a>(map: &'a Frame, name: &str) -> Option<&'a Frame> {
    let mut pairs = map.items().as_chunks().0.iter();
    pairs.find(|[key, _]| key.bytes() == name.as_bytes()).map(|[_, value]| value)
}

struct Generator<'a> {
    name: &'a str,
    group: &'a str,
}

impl Generator<'_> {
    /// The arguments under `parent` that cannot be left out.
    fn all(&self, parent: &Frame) -> Result<String> {
        let arguments = field(parent, "arguments").map_or(&[][..], Frame::items);
        let required = arguments.iter().filter(|argument| !has_flag(argument, "optional"));
        Ok(required.map(|argument| self.one(argument)).collect::<Result<Vec<_>>>()?.join(" "))
    }

    fn one(&self, argument: &Frame) -> Result<String> {
        let text = |name| field(argument, name).map(Frame::text).unwrap_or_default();
        let is_repeated = has_flag(argument, "multiple");
        let words = match &*text("type") {
            "pure-token" => String::new(),
            "oneof" => self.one(&argument.field("arguments").items()[0])?,
            "block" => self.all(argument)?,
            "key" if is_repeated && !holds_strings(self.group) => return Ok("@5 @6".into()),
            _ => self.value(&text("name"))?.into(),
        };
        let words = if is_repeated { format!("{{{words}}}") } else { words };
        Ok(format!("{} {words}", text("token")))
    }

    fn value(&self, name: &str) -> Result<&'static str> {
        let is_by_member = self.name.contains("lex");
        Ok(match (self.group, name) {
            (_, "key" | "source" | "key1") => "@#",
            (_, "key2") => "@6",
            (_, "destination" | "destkey" | "newkey") => "@own",
            ("string", "numkeys") | (_, "numfields" | "numids" | "count") => "%",
            (_, "numkeys") => "2",
            (_, "member" | "member1" | "field" | "element" | "item") => MEMBER,
            (_, "member2") => "m6:__index__",
            ("bitmap", "value" | "bit") => "1",
            (_, "value") => "__value__",
            (_, "score") => "1__index__#",
            (_, "increment" | "offset" | "index" | "timeout") => "5",
            ("stream", "id") => ID,
            ("stream", "start") => "-",
            ("stream", "end") => "+",
            (_, "start" | "cursor" | "iterator" | "min-idle-time") => "0",
            (_, "stop" | "end") => "99",
            (_, "min") if is_by_member => "[m5",
            (_, "max") if is_by_member => "(m6",
            (_, "min") => "1__index__0",
            (_, "max") => "1__index__9",
            (_, "seconds" | "milliseconds" | "lease-ms") => "1000000",
            (_, "unix-seconds" | "unix-time-seconds") => "9000000000",
            (_, "unix-milliseconds" | "unix-time-milliseconds") => "9000000000000",
            (_, "longitude") => "13.5",
            (_, "latitude") => "52.05",
            (_, "radius") => "5000",
            (_, "pattern") => "key:*1:5",
            (_, "group") => "group",
            (_, "consumer") => "consumer",
            _ => bail!("no value is known for the argument {name}"),
        })
    }
}

fn has_flag(argument: &Frame, flag: &str) -> bool {
    field(argument, "flags").is_some_and(|flags| flags.texts().iter().any(|it| it == flag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_fills_in_the_marks() {
        let expand = |size: &Size| {
            let text = size.expand("X @5 @own % {m#}", "set");
            Vec::from_iter(text.split_whitespace()).join(" ")
        };
        assert_eq!(expand(&SIZES[0]), "X key:__index__:5 own:__connection__ 1 m5");
        let large = "X key:5 own:__connection__ 10 m5 m6 m7 m8 m9 m0 m1 m2 m3 m4";
        assert_eq!(expand(&SIZES[1]), large);
    }
}
