//! Sends the same requests to an oracle and to some subjects, and finds the first difference.

use std::collections::BTreeSet;

use super::replies::agree;
use super::request::Request;
use super::vocabulary::DATABASES;
use crate::support::*;

/// Describes a difference.
pub type Outcome<T = ()> = Result<T, String>;

const SHOWN_REQUESTS: usize = 8;
const SHOWN_CHARACTERS: usize = 600;

pub struct Comparison {
    pub oracle: Client,
    pub subjects: Vec<Client>,
    /// All that was sent.
    pub history: Vec<Request>,
    /// The rows to which the oracle has answered anything but an error.
    pub accepted_rows: BTreeSet<&'static str>,
    /// What the next `EXEC` answers for.
    queued: Vec<Request>,
}

impl Comparison {
    pub fn new(oracle: &Server, subjects: &[Server], connect: fn(&Server) -> Client) -> Self {
        Comparison {
            oracle: connect(oracle),
            subjects: subjects.iter().map(connect).collect(),
            history: Vec::new(),
            accepted_rows: BTreeSet::new(),
            queued: Vec::new(),
        }
    }

    /// Sends the requests in one write, and returns the oracle's replies.
    pub fn pipeline(&mut self, requests: &[Request]) -> Outcome<Vec<Frame>> {
        self.send(requests);
        requests.iter().map(|request| self.compare_next(request)).collect()
    }

    /// Like [`Comparison::pipeline`], and also compares how many changes the `save` rules see.
    pub fn counted_pipeline(&mut self, requests: &[Request]) -> Outcome {
        let before = self.change_counts();
        self.pipeline(requests)?;
        let after = self.change_counts();
        let counts = Vec::from_iter(after.iter().zip(before).map(|(after, before)| after - before));
        if counts.iter().all(|count| *count == counts[0]) {
            return Ok(());
        }
        let requests =
            String::from_iter(requests.iter().map(|line| format!("  request: {line}\n")));
        Err(format!("{requests}  changes counted by the oracle and the subjects: {counts:?}\n"))
    }

    fn change_counts(&mut self) -> Vec<i64> {
        let clients = [&mut self.oracle].into_iter().chain(&mut self.subjects);
        clients.map(change_count).collect()
    }

    pub fn call(&mut self, request: Request) -> Outcome<Frame> {
        Ok(self.pipeline(&[request])?.remove(0))
    }

    fn send(&mut self, requests: &[Request]) {
        let bytes = Vec::from_iter(requests.iter().flat_map(|request| encode(request.sent())));
        self.oracle.send_raw(&bytes);
        self.subjects.iter_mut().for_each(|subject| subject.send_raw(&bytes));
    }

    fn compare_next(&mut self, request: &Request) -> Outcome<Frame> {
        let expected = reply_to(request, &mut self.oracle);
        self.record(request, &expected);
        for index in 0..self.subjects.len() {
            let actual = reply_to(request, &mut self.subjects[index]);
            match (request.command.name, &expected, &actual) {
                ("exec", Frame::Array(left), Frame::Array(right)) if left.len() == right.len() => {
                    for ((queued, left), right) in self.queued.iter().zip(left).zip(right) {
                        self.require(agree(queued, left, right), queued, index, left, right)?;
                    }
                }
                _ => {
                    let is_same = agree(request, &expected, &actual);
                    self.require(is_same, request, index, &expected, &actual)?;
                }
            }
        }
        match &expected {
            Frame::Status(status) if status == "QUEUED" => self.queued.push(request.clone()),
            Frame::Status(_) if request.command.name == "multi" => self.queued.clear(),
            _ => {}
        }
        Ok(expected)
    }

    pub fn record(&mut self, request: &Request, expected: &Frame) {
        self.history.push(request.clone());
        if !matches!(expected, Frame::Error(_)) && *expected != Frame::Status("QUEUED".into()) {
            self.accepted_rows.insert(request.command.name);
        }
    }

    /// Unless `is_met`, describes the difference and the last requests on the same keys.
    pub fn require(
        &self,
        is_met: bool,
        request: &Request,
        subject: usize,
        expected: &Frame,
        actual: &Frame,
    ) -> Outcome {
        if is_met {
            return Ok(());
        }
        let shares_key = |earlier: &&Request| earlier.keys().any(|key| request.words.contains(key));
        let related = self.history.iter().rev().filter(shares_key).take(SHOWN_REQUESTS);
        let mut lines = Vec::from_iter(related.map(|earlier| format!("  before:    {earlier}")));
        lines.reverse();
        lines.push(format!("  request:   {request}"));
        lines.push(format!("  oracle:    {expected}"));
        lines.push(format!("  subject {subject}: {actual}"));
        Err(lines.iter().map(|line| format!("{line:.SHOWN_CHARACTERS$}\n")).collect())
    }

    /// Compares every key's type, deadline and value.
    pub fn contents(&mut self) -> Outcome {
        for database in 0..DATABASES {
            self.call(Request::new("select", &[]).and(&database.to_string()))?;
            self.call(Request::new("dbsize", &[]))?;
            for key in self.call(Request::new("keys", &[b"*"]))?.sorted().items() {
                self.compare_key(key.bytes())?;
            }
        }
        Ok(())
    }

    fn compare_key(&mut self, key: &[u8]) -> Outcome {
        let on_key = |name| Request::new(name, &[key]);
        let mut reads = vec![on_key("pexpiretime")];
        match &*self.call(on_key("type"))?.text() {
            "string" => reads.push(on_key("get")),
            "list" => reads.push(on_key("lrange").and("0 -1")),
            "set" => reads.push(on_key("smembers")),
            "zset" => reads.push(on_key("zrange").and("0 -1 WITHSCORES")),
            "stream" => reads.push(on_key("xinfo|stream").and("FULL COUNT 0")),
            "hash" => {
                let fields = self.call(on_key("hkeys"))?.sorted();
                let count = fields.items().len();
                let mut deadlines = on_key("hpexpiretime").and(&format!("FIELDS {count}"));
                deadlines.words.extend(fields.items().iter().map(|field| field.bytes().into()));
                reads.extend([on_key("hgetall"), deadlines]);
            }
            other => panic!("say here how to read a {other}"),
        }
        self.pipeline(&reads).map(drop)
    }
}

/// One section is much cheaper than all of `INFO`.
fn change_count(client: &mut Client) -> i64 {
    let info = client.call("INFO persistence").text();
    let count = info.lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:"));
    count.unwrap().parse().unwrap()
}

#[track_caller]
fn reply_to(request: &Request, client: &mut Client) -> Frame {
    client.try_read().unwrap_or_else(|error| panic!("no reply to {request}: {error}"))
}
