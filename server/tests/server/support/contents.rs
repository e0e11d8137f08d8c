//! Sample data, and all that files and replication must carry over as text that is the same on every
//! kind of server.

use std::collections::BTreeMap;

use rondo_testkit::{Client, Frame, Server, encode};

/// Every type, small and large, with deadlines, in two databases, and a function.
pub fn fill(client: &mut Client) {
    client.check_all(
        r##"SET text "two\r\nlines \xff"
        SET number 12345
        SET brief v PXAT 4102444800000
        SETRANGE sparse 70000 end
        RPUSH list a 1 b
        SADD integers 1 2 3
        SADD words x y
        HSET hash f v n 1
        ZADD ranks 1.5 a -inf b
        XADD stream 1-1 f v
        XADD stream 2-1 f w
        XGROUP CREATE stream group 0
        XREADGROUP GROUP group consumer COUNT 1 STREAMS stream >
        FUNCTION LOAD "#!lua name=library\nredis.register_function('seven', function() return 7 end)"
        SELECT 3
        SET elsewhere 3
        SELECT 0"##,
    );
    let members = |member: fn(usize) -> String| Vec::from_iter((0..3000).map(member)).join(" ");
    for (command, members) in [
        ("RPUSH long-list", members(|n| format!("element{n}"))),
        ("SADD long-set", members(|n| format!("member{n}"))),
        ("HSET long-hash", members(|n| format!("field{n} {n}"))),
        ("ZADD long-ranks", members(|n| format!("{n} member{n}"))),
    ] {
        client.check(&format!("{command} {members}"), ":3000");
    }
}

/// Names the keys that differ, since all contents would fill pages.
#[track_caller]
pub fn assert_holds(client: &mut Client, expected: &BTreeMap<String, String>) {
    let found = contents(client);
    let names = found.keys().chain(expected.keys());
    let wrong =
        Vec::from_iter(names.filter(|name| found.get(*name) != expected.get(*name)).take(9));
    assert!(wrong.is_empty(), "these differ: {wrong:?}");
}

/// [`everything`] that all servers keep, on a given connection, which it leaves in database 0.
pub fn contents(client: &mut Client) -> BTreeMap<String, String> {
    read_all(client, false, 4)
}

/// The same for a node that has only database 0.
pub fn node_contents(client: &mut Client) -> BTreeMap<String, String> {
    read_all(client, false, 1)
}

/// The functions, and each key's deadline and value, with the deadlines of fields and the state of
/// groups. With `is_exact` that includes idle consumers and counts of deliveries, which the peers do
/// not always propagate.
pub fn everything(server: &Server, is_exact: bool) -> BTreeMap<String, String> {
    read_all(&mut server.client(), is_exact, 4)
}

fn read_all(client: &mut Client, is_exact: bool, db_count: usize) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for library in client.call("FUNCTION LIST WITHCODE").items() {
        let [name, code] = ["library_name", "library_code"].map(|name| library.field(name).text());
        let functions = library.field("functions").clone().sorted();
        all.insert(format!("library {name}"), format!("{functions} {code}"));
    }
    for db in (0..db_count).rev() {
        client.check(&format!("SELECT {db}"), "+OK");
        let keys = client.call("KEYS *");
        // These are asked for in one pipeline, since some tests have thousands of keys.
        let requests = keys.items().iter().flat_map(|key| {
            ["PEXPIRETIME", "TYPE"].map(|command| encode(&[command.as_bytes(), key.bytes()]))
        });
        client.send_raw(Vec::from_iter(requests.flatten()));
        let facts =
            Vec::from_iter(keys.items().iter().map(|key| (key, client.read(), client.read())));
        for (key, deadline, kind) in facts {
            let value = Key { client, name: key.bytes(), is_exact }.value(&kind.text());
            all.insert(format!("{db} {key}"), format!("{deadline} {kind} {value}"));
        }
    }
    all
}

struct Key<'a> {
    client: &'a mut Client,
    name: &'a [u8],
    is_exact: bool,
}

impl Key<'_> {
    fn ask(&mut self, before: &str, after: &[&[u8]]) -> Frame {
        let words = before.split(' ').map(str::as_bytes).chain([self.name]);
        self.client.call_args(&Vec::from_iter(words.chain(after.iter().copied())))
    }

    fn value(mut self, kind: &str) -> Frame {
        match kind {
            "string" => self.ask("GET", &[]),
            "list" => self.ask("LRANGE", &[b"0", b"-1"]),
            "set" => self.ask("SMEMBERS", &[]).sorted(),
            "zset" => self.sorted_set(),
            "hash" => self.hash(),
            "stream" => self.stream(),
            _ => Frame::Null,
        }
    }

    /// Servers print the same score with different digits, and a packed one loses its zero's sign.
    fn sorted_set(&mut self) -> Frame {
        let words = self.ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"]);
        let entry = |pair: &[Frame]| {
            let score = pair[1].text().parse::<f64>().unwrap() + 0.0;
            Frame::Bulk(format!("{} {score:e}", pair[0]).into())
        };
        Frame::Array(words.items().chunks(2).map(entry).collect())
    }

    fn hash(&mut self) -> Frame {
        let fields = self.ask("HKEYS", &[]).sorted();
        let names = Vec::from_iter(fields.items().iter().map(Frame::bytes));
        let count = names.len().to_string();
        let deadlines = match self
            .ask("HPEXPIRETIME", &[&[b"FIELDS", count.as_bytes()], &names[..]].concat())
        {
            // Redis 7.0 has none.
            Frame::Error(_) => Frame::Array(vec![Frame::Integer(-1); names.len()]),
            deadlines => deadlines,
        };
        Frame::Array(vec![self.ask("HMGET", &names), deadlines, fields])
    }

    fn stream(&mut self) -> Frame {
        let info = self.ask("XINFO STREAM", &[]);
        let Frame::Array(_) = info else { return info };
        let counters = ["last-generated-id", "entries-added", "max-deleted-entry-id"];
        let mut facts = Vec::from(counters.map(|name| info.field(name).clone()));
        facts.push(self.ask("XRANGE", &[b"-", b"+"]));
        for group in self.ask("XINFO GROUPS", &[]).items() {
            let name = group.field("name").bytes();
            facts.extend(["name", "last-delivered-id"].map(|name| group.field(name).clone()));
            if self.is_exact {
                let consumers = self.ask("XINFO CONSUMERS", &[name]);
                // On a server without `XNACK`, one with no name holds the released entries.
                let names = consumers.items().iter().map(|it| it.field("name").clone());
                facts.extend(names.filter(|name| !name.bytes().is_empty()));
            }
            for pending in self.ask("XPENDING", &[name, b"-", b"+", b"10000"]).items() {
                let [id, consumer, _idle_ms, count] = pending.items() else { unreachable!() };
                // Such a server cannot release an entry that has been deleted, and drops it.
                if consumer.bytes().is_empty()
                    && self.ask("XRANGE", &[id.bytes(); 2]).items().is_empty()
                {
                    continue;
                }
                facts.extend([id, consumer].map(Frame::clone));
                facts.extend(self.is_exact.then(|| count.clone()));
            }
        }
        Frame::Array(facts)
    }
}
