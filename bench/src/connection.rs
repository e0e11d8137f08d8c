//! One connection's operations in flight, and the checking and timing of their replies.

use std::collections::VecDeque;

use crate::cluster::Redirection;
use crate::error::excerpt;
use crate::pattern::{Digits, Source, digits};
use crate::scanner::{Reply, Scanner};
use crate::workload::{Operation, Workload};
use crate::{Error, Report, Result};

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";
/// An operation that is redirected more often than this counts as a wrong reply.
const HOPS_MAX: u32 = 10_000;

/// What it takes to send an operation to another node of a cluster.
pub struct ClusterRequest {
    pub request: Vec<u8>,
    pub slot: usize,
    pub hops: u32,
    /// `ASKING` goes first, and has yet to be answered.
    pub asks: bool,
    pub redirection: Option<Redirection>,
}

/// An operation whose replies have all come, and which has to be sent again.
pub type Redirected<'a> = (Operation<'a>, u64, ClusterRequest);

pub struct Connection<'a> {
    scanner: Scanner,
    number: Digits,
    /// Each operation has the time that its latency counts from.
    in_flight: VecDeque<(Operation<'a>, u64)>,
    /// How many of the oldest operation's commands have their reply.
    answered: usize,
    /// In a cluster there is one for each operation in flight. Otherwise there are none.
    cluster_requests: VecDeque<ClusterRequest>,
}

impl<'a> Connection<'a> {
    pub fn new(number: u64, scanner: Scanner) -> Self {
        Self {
            scanner,
            number: digits(number),
            in_flight: VecDeque::new(),
            answered: 0,
            cluster_requests: VecDeque::new(),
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

    /// Sends an operation to this node of a cluster.
    pub fn route(&mut self, (operation, due_ns, routed): Redirected<'a>, output: &mut Vec<u8>) {
        if routed.asks {
            output.extend_from_slice(ASKING);
        }
        output.extend_from_slice(&routed.request);
        self.in_flight.push_back((operation, due_ns));
        self.cluster_requests.push_back(routed);
    }

    /// Takes bytes from the server, and enters the operations that they finish in `report`.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        now_ns: u64,
        report: &mut Report,
        redirected: &mut Vec<Redirected<'a>>,
    ) -> Result<()> {
        // Operations that were due together and end together are recorded in one step.
        let (mut group_due_ns, mut group_size) = (0, 0);
        self.scanner.feed(bytes, |reply| {
            if reply == Reply::Push {
                report.messages += 1;
                return Ok(());
            }
            let Some((operation, due_ns)) = self.in_flight.front() else {
                return Err(Error::Unsolicited);
            };
            let command = &operation.template.commands[self.answered];
            let mut is_redirected = false;
            if let Some(routed) = self.cluster_requests.front_mut() {
                if std::mem::take(&mut routed.asks) {
                    return Ok(());
                }
                if let (Reply::Error(text), None, ..HOPS_MAX) =
                    (&reply, &routed.redirection, routed.hops)
                {
                    routed.redirection = Redirection::parse(text);
                }
                is_redirected = routed.redirection.is_some();
            }
            match (reply, &command.expected) {
                _ if is_redirected => {}
                (Reply::Null, _) => report.misses += 1,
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
                            let mut text = Vec::new();
                            expected.render(&mut text, |source| *number(source));
                            mismatch(&command.name, &reply, &text)
                        });
                    }
                }
            }

            self.answered += 1;
            if self.answered == operation.template.commands.len() {
                if let Some(routed) = self.cluster_requests.pop_front().filter(|_| is_redirected) {
                    redirected.push((*operation, *due_ns, routed));
                } else if *due_ns == group_due_ns {
                    group_size += 1;
                } else {
                    report.count_operations(now_ns - group_due_ns, group_size);
                    (group_due_ns, group_size) = (*due_ns, 1);
                }
                self.answered = 0;
                self.in_flight.pop_front();
            }
            Ok(())
        })?;
        report.count_operations(now_ns - group_due_ns, group_size);
        Ok(())
    }
}

fn mismatch(command: &str, reply: &Reply, expected: &[u8]) -> String {
    let got = if let Reply::Text(text) = reply { excerpt(text) } else { "an aggregate".into() };
    format!("{command} got {got}, not {}", excerpt(expected))
}
