//! One seed's run: from empty servers, through pipelines, transactions, scripts and messages, to
//! a comparison of all that they hold.

use super::comparison::{Comparison, Outcome};
use super::exclusions::is_unrepeatable;
use super::generator::Generator;
use super::request::Request;
use super::undefined::{has_own_events, special_check};
use crate::support::*;

const OPENING_WRITES: usize = 40;
const MARK: &[u8] = b"all is heard";

pub struct Episode {
    generator: Generator,
    pub comparison: Comparison,
    /// A second connection to each server, for subscriptions. The oracle's is first.
    listeners: Vec<Client>,
}

impl Episode {
    pub fn new(seed: u64, oracle: &Server, subjects: &[Server]) -> Episode {
        let mut generator = Generator::new(seed);
        let connect = if generator.chance(50) { Server::client } else { Server::resp3_client };
        let listeners = [oracle].into_iter().chain(subjects).map(connect).collect();
        Episode { generator, comparison: Comparison::new(oracle, subjects, connect), listeners }
    }

    pub fn run(&mut self, command_count: usize) -> Outcome {
        let outcome = self.compare(command_count);
        // Closing would end the subscriptions too, but at no known time before the next episode.
        for listener in &mut self.listeners {
            listener.send("RESET");
            while listener.read() != Frame::Status("RESET".into()) {}
        }
        outcome
    }

    fn compare(&mut self, command_count: usize) -> Outcome {
        let events = if self.generator.chance(50) { "EAnmoc" } else { "" };
        self.comparison.pipeline(&[
            Request::new("flushall", &[]),
            Request::new("script|flush", &[]),
            Request::new("function|flush", &[]),
            Request::new("config|set", &[b"notify-keyspace-events", events.as_bytes()]),
            self.generator.thresholds(),
        ])?;
        self.listen(Request::new("psubscribe", &[b"__keyevent*"]))?;
        self.grow()?;
        while self.comparison.history.len() < command_count {
            self.step()?;
        }
        self.comparison.contents()
    }

    /// Fills the keys, and sees each collection change its encoding when Redis's does.
    fn grow(&mut self) -> Outcome {
        let mut requests = Vec::new();
        for _ in 0..OPENING_WRITES {
            let write = self.generator.filler();
            if !is_unrepeatable(&write) && special_check(&write).is_none() {
                let key = write.keys().next().cloned().unwrap_or_default();
                requests.extend([write, Request::new("object|encoding", &[&key])]);
            }
        }
        self.comparison.counted_pipeline(&requests)?;
        self.compare_messages(&requests, |heard| heard)
    }

    /// Sends a pipeline, and then the request that could not be part of it.
    fn step(&mut self) -> Outcome {
        let (mut requests, apart) = self.draw_pipeline();
        if self.generator.chance(30) {
            self.make_transaction(&mut requests);
        }
        self.comparison.counted_pipeline(&requests)?;
        self.compare_messages(&requests, |heard| heard)?;
        let Some(request) = apart else { return Ok(()) };
        let Some(check) = special_check(&request) else { return self.listen(request) };
        check(&mut self.comparison, request.clone())?;
        if has_own_events(&request) {
            self.compare_messages(&[], |_| Vec::new())?;
        }
        Ok(())
    }

    fn draw_pipeline(&mut self) -> (Vec<Request>, Option<Request>) {
        let mut requests = Vec::new();
        while self.generator.chance(93) {
            let mut request = self.generator.request();
            if is_unrepeatable(&request) {
                continue;
            }
            if request.command.name.ends_with("subscribe") || special_check(&request).is_some() {
                return (requests, Some(request));
            }
            if self.generator.chance(15) {
                self.generator.wrap(&mut request);
            }
            requests.push(request);
        }
        (requests, None)
    }

    /// Queues the later requests. The earlier ones may then touch a watched key.
    fn make_transaction(&mut self, requests: &mut Vec<Request>) {
        let end = if self.generator.chance(90) { "exec" } else { "discard" };
        requests.insert(requests.len() / 2, Request::new("multi", &[]));
        requests.push(Request::new(end, &[]));
        if self.generator.chance(10) {
            let stray = ["multi", "exec", "discard", "unwatch", "watch"];
            let name = stray[requests.len() % stray.len()];
            requests.insert(requests.len() / 3, Request::new(name, &[]));
        }
        if self.generator.chance(50) {
            let mut watch = Request::new("watch", &[]);
            watch.words.extend(requests.iter().flat_map(Request::keys).take(2).cloned());
            requests.insert(0, watch);
        }
    }

    /// Changes the listeners' subscriptions.
    fn listen(&mut self, request: Request) -> Outcome {
        self.listeners.iter_mut().for_each(|listener| listener.send_raw(encode(&request.words)));
        self.comparison.record(&request, &Frame::Null);
        // With no argument, it leaves the channels in any order.
        let is_unordered = request.words.len() == 1;
        self.compare_messages(&[request], |heard| {
            if is_unordered { vec![Frame::Integer(heard.len() as i64)] } else { heard }
        })
    }

    /// Compares the `essence` of what the listeners have heard because of `requests`.
    fn compare_messages(
        &mut self,
        requests: &[Request],
        essence: impl Fn(Vec<Frame>) -> Vec<Frame>,
    ) -> Outcome {
        self.listeners.iter_mut().for_each(|listener| listener.send_raw(encode(&[b"PING", MARK])));
        let heard = Vec::from_iter(self.listeners.iter_mut().map(read_to_mark).map(essence));
        let (expected, others) = heard.split_first().unwrap();
        let Some(index) = others.iter().position(|actual| actual != expected) else {
            return Ok(());
        };
        let same_count = expected.iter().zip(&others[index]).take_while(|(a, b)| a == b).count();
        let [expected, actual] = [expected, &others[index]]
            .map(|heard| Frame::Array(heard.iter().skip(same_count).take(4).cloned().collect()));
        let requests =
            String::from_iter(requests.iter().map(|line| format!("  request: {line}\n")));
        Err(format!("{requests}  oracle sent:    {expected}\n  subject {index} sent: {actual}\n"))
    }
}

/// The patterns that match one message get it in any order, so each one's messages come together.
fn read_to_mark(listener: &mut Client) -> Vec<Frame> {
    let mark = Frame::Bulk(MARK.into());
    let is_mark = |frame: &Frame| match frame {
        Frame::Array(items) => items.last() == Some(&mark),
        frame => *frame == mark,
    };
    let frames = std::iter::repeat_with(|| listener.read());
    let mut heard = Vec::from_iter(frames.take_while(|frame| !is_mark(frame)));
    heard.sort_by_key(|frame| match frame {
        Frame::Array(items) | Frame::Push(items) if items.len() == 4 => Some(items[1].clone()),
        _ => None,
    });
    // `SORT` looks up the keys for a set's members in the set's own order.
    let is_miss = |frame: &Frame| frame.to_string().contains("__:keymiss, ");
    heard.chunk_by_mut(|first, second| is_miss(first) && is_miss(second)).for_each(<[_]>::sort);
    heard
}
