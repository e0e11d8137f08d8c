//! All that replication has to carry over, as text that is the same on every kind of server.

use std::collections::BTreeMap;

use rondo_testkit::{Client, Frame, Server};

/// The functions, and each key's deadline and value, with the deadlines of fields and the state of
/// groups. With `is_exact` that includes idle consumers and counts of deliveries, which the peers do
/// not always propagate.
pub fn everything(server: &Server, is_exact: bool) -> BTreeMap<String, String> {
    let (client, mut all) = (&mut server.client(), BTreeMap::new());
    for library in client.call("FUNCTION LIST WITHCODE").items() {
        let [name, code] = ["library_name", "library_code"].map(|name| library.field(name).text());
        all.insert(format!("library {name}"), code);
    }
    for db in 0..3 {
        client.check(&format!("SELECT {db}"), "+OK");
        for key in client.call("KEYS *").items() {
            all.insert(
                format!("{db} {key}"),
                Key { client, name: key.bytes(), is_exact }.describe(),
            );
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

    fn describe(mut self) -> String {
        let deadline = self.ask("PEXPIRETIME", &[]);
        let value = match &*self.ask("TYPE", &[]).text() {
            "string" => self.ask("GET", &[]),
            "list" => self.ask("LRANGE", &[b"0", b"-1"]),
            "set" => self.ask("SMEMBERS", &[]).sorted(),
            "zset" => self.sorted_set(),
            "hash" => self.hash(),
            "stream" => self.stream(),
            _ => return "gone".into(),
        };
        format!("{deadline} {value}")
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
        let mut facts = Vec::new();
        for field in self.ask("HKEYS", &[]).sorted().items() {
            let deadline = match self.ask("HPEXPIRETIME", &[b"FIELDS", b"1", field.bytes()]) {
                // Redis 7.0 has none.
                Frame::Error(_) => Frame::Array(vec![Frame::Integer(-1)]),
                deadline => deadline,
            };
            facts.extend([field.clone(), self.ask("HGET", &[field.bytes()]), deadline]);
        }
        Frame::Array(facts)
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
