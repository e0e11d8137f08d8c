//! What clients were told, and whether the replies and the data agree with it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rondo_simulator::Simulation;
use rondo_testkit::Frame;

use crate::contents::Contents;
use crate::requests::{Kind, Request};

/// The server counts whole milliseconds, at a timer's start and at each step of the clock.
pub const ROUNDING_US: u64 = 1000;

/// The only errors that the events give cause for.
const REFUSALS: [&str; 4] = ["READONLY", "MISCONF", "UNBLOCKED", "EXECABORT"];

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// It orders all moments.
    number: u64,
    pub us: u64,
    wall_us: u64,
    clock_step_count: usize,
}

struct Write {
    client: usize,
    tokens: Vec<String>,
    span: Range<Moment>,
}

#[derive(Default)]
pub struct History {
    moment_count: u64,
    clock_steps_ms: Vec<i64>,
    /// The acknowledged writes. Each client's are in the order sent.
    writes: Vec<Write>,
    refused_count: usize,
    popped: BTreeMap<String, Range<Moment>>,
    delivered: BTreeSet<String>,
    /// When a reader was first shown each token, while the disk was sound.
    shown: BTreeMap<String, Moment>,
    pub is_disk_broken: bool,
}

impl History {
    pub fn now(&mut self, simulation: &Simulation) -> Moment {
        self.moment_count += 1;
        Moment {
            number: self.moment_count,
            us: simulation.monotonic_us(),
            wall_us: simulation.wall_us(),
            clock_step_count: self.clock_steps_ms.len(),
        }
    }

    pub fn note_clock_step(&mut self, step_ms: i64) {
        self.clock_steps_ms.push(step_ms);
    }

    pub fn summary(&self) -> String {
        let counts =
            [self.writes.len(), self.refused_count, self.popped.len(), self.delivered.len()];
        format!("written, refused, popped and delivered: {counts:?}")
    }

    pub fn record(
        &mut self,
        client: usize,
        request: Request,
        span: Range<Moment>,
        replies: &[Frame],
    ) {
        let reply = replies.last().unwrap();
        if is_refusal(&request, reply) {
            self.refused_count += 1;
            return;
        }
        let steps_ms = &self.clock_steps_ms[span.start.clock_step_count..];
        if let (Some(timeout_ms), Frame::Null | Frame::NullArray) = (request.timeout_ms, reply) {
            let waited_us = span.end.us - span.start.us + (1 + steps_ms.len() as u64) * ROUNDING_US;
            let is_in_time = waited_us >= timeout_ms * 1000 || steps_ms.iter().any(|&ms| ms > 0);
            return assert!(is_in_time, "{request:?} timed out early: {span:?}");
        }
        match request.kind {
            Kind::Write(tokens) => self.writes.push(Write { client, tokens, span }),
            Kind::Pop { .. } => {
                let earlier = self.popped.insert(reply.items()[1].text(), span);
                assert!(earlier.is_none(), "{reply} was popped twice");
            }
            Kind::ReadGroup => reply.items().iter().for_each(|stream| self.note_entries(stream)),
            Kind::ReadHash if self.is_disk_broken => {}
            Kind::ReadHash => reply
                .items()
                .iter()
                .for_each(|it| _ = self.shown.entry(it.text()).or_insert(span.end)),
            Kind::Time if steps_ms.is_empty() => {
                let [seconds, us] =
                    [0, 1].map(|at| reply.items()[at].text().parse::<u64>().unwrap());
                let wall_us = span.start.wall_us - ROUNDING_US..=span.end.wall_us + ROUNDING_US;
                assert!(wall_us.contains(&(seconds * 1_000_000 + us)), "TIME is {reply}: {span:?}");
            }
            Kind::Time | Kind::Other => {}
        }
    }

    fn note_entries(&mut self, stream: &Frame) {
        let [name, entries] = stream.items() else { panic!("{stream}") };
        for entry in entries.items() {
            let is_claimed = entry.items().get(3).is_some_and(|count| count.integer() > 0);
            let id = format!("{name} {}", entry.items()[0]);
            assert!(is_claimed || self.delivered.insert(id), "{entry} was new twice");
        }
    }

    /// Exactly the acknowledged writes have taken effect, and each job is in one place.
    pub fn check_final_state(&self, contents: &Contents, now: Moment) {
        self.check_past_state(contents, Some(now), now);
        let written = BTreeSet::from_iter(self.writes.iter().flat_map(|write| &write.tokens));
        let found = BTreeSet::from_iter(contents.tokens.iter().chain(self.popped.keys()));
        let odd = Vec::from_iter(written.symmetric_difference(&found));
        assert!(odd.is_empty(), "these were lost, or refused and written: {odd:?}");
        assert_eq!(contents.pending, self.delivered);
    }

    /// Looks for one moment, from `earliest` to `latest`, at which the server held `contents`.
    pub fn check_past_state(&self, contents: &Contents, earliest: Option<Moment>, latest: Moment) {
        let (mut from, mut until) = (earliest.map_or(0, |it| it.number), latest.number);
        for (token, _) in self.shown.iter().filter(|(_, shown)| shown.number <= from) {
            assert!(contents.tokens.contains(token), "a reader was shown {token}, which is lost");
        }
        let mut unexplained = contents.tokens.clone();
        let mut cut_off_clients = BTreeSet::new();
        for Write { client, tokens, span } in &self.writes {
            let is_lost =
                |token| !contents.tokens.contains(token) && !self.popped.contains_key(token);
            let has_run = tokens.iter().any(|token| contents.tokens.contains(token));
            if tokens.iter().any(is_lost) {
                assert!(!has_run, "only a part of {tokens:?} is there");
                cut_off_clients.insert(client);
                until = until.min(span.end.number);
            } else if has_run {
                assert!(!cut_off_clients.contains(client), "{tokens:?} overtook its pipeline");
                from = from.max(span.start.number);
                for (token, pop) in tokens.iter().filter_map(|it| self.popped.get_key_value(it)) {
                    if contents.tokens.contains(token) {
                        until = until.min(pop.end.number);
                    } else {
                        from = from.max(pop.start.number);
                    }
                }
            }
            tokens.iter().for_each(|token| _ = unexplained.remove(token));
            assert!(from <= until, "no moment fits {tokens:?} and the writes before it");
        }
        assert!(unexplained.is_empty(), "these were refused and written: {unexplained:?}");
    }
}

/// A transaction whose commands were all refused as they ran counts as refused.
fn is_refusal(request: &Request, reply: &Frame) -> bool {
    match reply {
        Frame::Error(text) => {
            assert!(REFUSALS.iter().any(|code| text.starts_with(code)), "{request:?} gave {text}");
            true
        }
        Frame::Array(replies) if request.lines.len() > 1 => {
            replies.iter().all(|reply| is_refusal(request, reply))
        }
        _ => false,
    }
}
