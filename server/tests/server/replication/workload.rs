//! The differential test's random commands, with scripts, transactions, waiters and short deadlines.

use crate::differential::generator::Generator;
use crate::differential::request::Request;
use crate::support::*;

const BATCH_LEN: usize = 25;
const WAITS_PER_WAITER: usize = 12;
/// They wait on the generator's keys, on one shard and on several.
const WAITS: &[&str] = &[
    "BLPOP list:1 list:2 0",
    "BLMOVE list:3 list:0 LEFT RIGHT 0",
    "BLMPOP 0 1 list:2 RIGHT COUNT 2",
    "BZPOPMIN sorted-set:1 sorted-set:3 0",
    "BZMPOP 0 1 sorted-set:2 MAX COUNT 2",
    "XREADGROUP GROUP g1 dave COUNT 2 BLOCK 0 STREAMS stream:0 >",
];

pub struct Workload<'a> {
    generator: Generator,
    /// Whether a server of the chain lacks what a request needs.
    is_left_out: &'a dyn Fn(&Request) -> bool,
    writer: Client,
    /// Dropping them ends their waits.
    _waiters: Vec<Client>,
    /// The commands that were sent, for whoever looks into a failure.
    pub history: Vec<String>,
}

impl<'a> Workload<'a> {
    pub fn new(master: &Server, seed: u64, is_left_out: &'a dyn Fn(&Request) -> bool) -> Self {
        let mut writer = master.client();
        writer.check_all("FLUSHALL\nFUNCTION FLUSH\nXGROUP CREATE stream:0 g1 0 MKSTREAM");
        let wait = |line: &&str| {
            let mut waiter = master.client();
            waiter.send_raw(format!("{line}\r\n").repeat(WAITS_PER_WAITER));
            waiter
        };
        let _waiters = WAITS.iter().map(wait).collect();
        let generator = Generator::new(seed);
        Workload { generator, is_left_out, writer, _waiters, history: Vec::new() }
    }

    pub fn write_batch(&mut self) {
        let mut batch = Vec::new();
        while batch.len() < BATCH_LEN {
            let mut request = self.generator.request();
            if request.command.name.ends_with("subscribe") || (self.is_left_out)(&request) {
                continue;
            }
            let brief = self.generator.chance(2).then(|| brief_deadline(&request)).flatten();
            if self.generator.chance(15) {
                self.generator.wrap(&mut request);
            }
            batch.push(request);
            batch.extend(brief.filter(|brief| !(self.is_left_out)(brief)));
        }
        if self.generator.chance(30) {
            batch.insert(BATCH_LEN - 5, Request::new("multi", &[]));
            batch.push(Request::new("exec", &[]));
        }
        self.history.extend(batch.iter().map(Request::to_string));
        batch.push(Request::new("echo", &[b"the batch is over"]));
        self.writer.send_raw(Vec::from_iter(batch.iter().flat_map(|it| encode(it.sent()))));
        while self.writer.read() != Frame::Bulk(b"the batch is over".into()) {}
    }
}

/// Has the request's key, or some of its fields, expire among the next commands.
fn brief_deadline(request: &Request) -> Option<Request> {
    let key = request.keys().next()?;
    Some(match request.command.group {
        "hash" => Request::new("hpexpire", &[key]).and("2 FIELDS 3 0 1 m2"),
        _ => Request::new("pexpire", &[key]).and("2"),
    })
}
