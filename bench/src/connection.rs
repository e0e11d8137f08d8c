//! One connection's operations in flight, and the checking and timing of their replies.

use std::collections::VecDeque;

use crate::cluster::ClusterRequest;
use crate::error::excerpt;
use crate::pattern::{Digits, Source, digits};
use crate::scanner::{Reply, Scanner};
use crate::workload::{Operation, Workload};
use crate::{Error, Report, Result};

/// An operation whose replies have all come, but which has more to send.
pub struct Unfinished<'a> {
    /// After a miss, this is the write that follows.
    pub operation: Operation<'a>,
    pub due_ns: u64,
    pub redirected: Option<ClusterRequest>,
}

impl<'a> Unfinished<'a> {
    #[cold]
    fn new(mut operation: Operation<'a>, due_ns: u64, routed: Option<ClusterRequest>) -> Self {
        let redirected = routed.filter(ClusterRequest::is_redirected);
        if let (None, Some(write)) = (&redirected, &operation.template.on_miss) {
            operation.template = write;
        }
        Self { operation, due_ns, redirected }
    }
}

pub struct Connection<'a> {
    scanner: Scanner,
    number: Digits,
    /// Each operation has the time that its latency counts from.
    in_flight: VecDeque<(Operation<'a>, u64)>,
    /// How many of the oldest operation's commands have their reply.
    answered: usize,
    /// In a cluster there is one for each operation in flight. Otherwise there are none.
    cluster_requests: VecDeque<ClusterRequest>,
    /// A Sentinel named this master, so `READONLY` tells of a failover and is no wrong reply.
    may_be_demoted: bool,
}

impl<'a> Connection<'a> {
    pub fn new(number: u64, scanner: Scanner, may_be_demoted: bool) -> Self {
        Self {
            scanner,
            number: digits(number),
            in_flight: VecDeque::new(),
            answered: 0,
            cluster_requests: VecDeque::new(),
            may_be_demoted,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    #[inline]
    pub fn issue(&mut self, workload: &mut Workload<'a>, due_ns: u64, output: &mut Vec<u8>) {
        self.in_flight.push_back((workload.write_next(self.number, output), due_ns));
    }

    pub fn number(&self) -> Digits {
        self.number
    }

    /// Awaits the replies of an operation that the caller has written.
    pub fn expect(
        &mut self,
        operation: Operation<'a>,
        due_ns: u64,
        routed: Option<ClusterRequest>,
    ) {
        self.in_flight.push_back((operation, due_ns));
        self.cluster_requests.extend(routed);
    }

    /// Gives up the operations in flight.
    pub fn abandon(&mut self, now_ns: u64, report: &mut Report) {
        self.in_flight.drain(..).for_each(|(_, due_ns)| report.count_lost(now_ns - due_ns));
    }

    /// Takes bytes from the server, and enters the operations that they finish in `report`.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        now_ns: u64,
        report: &mut Report,
        unfinished: &mut Vec<Unfinished<'a>>,
    ) -> Result<()> {
        // Operations that were due together and end together are recorded in one step.
        let (mut group_due_ns, mut group_size) = (0, 0);
        let outcome = self.scanner.feed(bytes, |reply| {
            if reply == Reply::Push {
                report.messages += 1;
                return Ok(());
            }
            let Some((operation, due_ns)) = self.in_flight.front() else {
                return Err(Error::Unsolicited);
            };
            let mut sent = &operation.template.commands[..];
            let (mut is_redirected, mut has_more) = (false, false);
            if let Some(routed) = self.cluster_requests.front_mut() {
                if std::mem::take(&mut routed.asks) {
                    return Ok(());
                }
                sent = &sent[routed.sent.clone()];
                is_redirected = routed.note(&reply, &sent[self.answered].group);
                has_more = routed.is_redirected();
            }
            let command = &sent[self.answered];
            match (reply, &command.expected) {
                _ if is_redirected => {}
                (Reply::Null, _) => {
                    report.misses += 1;
                    has_more |= operation.template.on_miss.is_some();
                }
                (Reply::Aggregate { nulls }, None) => report.nested_misses += nulls,
                (Reply::Error(text), _) if self.may_be_demoted && text.starts_with(b"READONLY") => {
                    return Err(Error::Demoted);
                }
                (Reply::Error(text), _) => {
                    report.count_wrong(|| {
                        format!("{} got the error {}", command.name, excerpt(text))
                    });
                }
                (_, None) => {}
                (reply, Some(expected)) => {
                    let number = |source| match source {
                        Source::Connection => &self.number,
                        _ => &operation.index,
                    };
                    if !matches!(reply, Reply::Text(text) if expected.matches(text, number)) {
                        report.count_wrong(|| {
                            mismatch(&command.name, &reply, &expected.text(number))
                        });
                    }
                }
            }

            self.answered += 1;
            if self.answered == sent.len() {
                if has_more {
                    let routed = self.cluster_requests.pop_front();
                    unfinished.push(Unfinished::new(*operation, *due_ns, routed));
                } else {
                    if *due_ns != group_due_ns {
                        report.count_operations(now_ns - group_due_ns, group_size);
                        (group_due_ns, group_size) = (*due_ns, 0);
                    }
                    group_size += 1;
                    self.cluster_requests.pop_front();
                    report.note_finished(operation.template.tally);
                }
                self.answered = 0;
                self.in_flight.pop_front();
            }
            Ok(())
        });
        report.count_operations(now_ns - group_due_ns, group_size);
        outcome
    }
}

fn mismatch(command: &str, reply: &Reply, expected: &[u8]) -> String {
    let got = if let Reply::Text(text) = reply { excerpt(text) } else { "an aggregate".into() };
    format!("{command} got {got}, not {}", excerpt(expected))
}
