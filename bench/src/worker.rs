//! One thread's loop: give batches to idle connections, wait, take replies.
//!
//! In a cluster, what the options call a connection is a *client* with one connection to each master.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rondo_resp::slot::slot_of;

use crate::cluster::{Address, Redirection, Topology};
use crate::connection::{ClusterRequest, Connection, Redirected};
use crate::ring::Ring;
use crate::scanner::{Reply, Scanner};
use crate::schedule::Schedule;
use crate::stream::{Connector, Stream};
use crate::workload::{Mix, Workload};
use crate::{Error, Options, Report, Result, handshake};

/// Ends a subscription. Its reply follows every message published before it, and is the only
/// plain text that a subscriber gets.
const RESET: &[u8] = b"*1\r\n$5\r\nRESET\r\n";

pub struct Worker<'a> {
    options: &'a Options,
    workload: Workload<'a>,
    schedule: Schedule,
    /// The sockets of `connections` and then those of `subscribers`, until the ring takes them.
    streams: Vec<Stream>,
    /// Each client has `node_count` of them in a row.
    connections: Vec<Connection<'a>>,
    node_count: usize,
    topology: Option<Topology>,
    redirected: Vec<Redirected<'a>>,
    /// The clients with nothing in flight.
    idle: VecDeque<usize>,
    subscribers: Vec<Scanner>,
    subscribed: usize,
    start: Instant,
    /// When the server last sent something, or last had no request to answer.
    heard_ns: u64,
    report: Report,
}

impl<'a> Worker<'a> {
    pub fn connect(
        connector: &Connector<'a>,
        mix: &'a Mix,
        topology: Option<Topology>,
        thread: u64,
    ) -> Result<Self> {
        let options = connector.options;
        let (mut streams, server) = (Vec::new(), [Address::of(options)]);
        let nodes = topology.as_ref().map_or(&server[..], |topology| &topology.masters);
        let mut open = |node, number, last: &str| {
            let (stream, scanner) = handshake::open(connector, node, number, last, |_| ())?;
            streams.push(stream);
            Ok(scanner)
        };
        // The reply to PING shows that the server has accepted the connection.
        let connections = (thread..options.connections)
            .step_by(options.threads as usize)
            .flat_map(|number| nodes.iter().map(move |node| (node, number)))
            .map(|(node, number)| Ok(Connection::new(number, open(node, number, "PING")?)))
            .collect::<Result<Vec<_>>>()?;
        let subscribe = shell_words::join(["SUBSCRIBE", &options.channel]);
        let subscribers = (0..options.subscribers)
            .map(|number| open(&nodes[0], number, &subscribe))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            options,
            workload: Workload::new(options, mix, thread)?,
            schedule: Schedule::new(options, thread),
            streams,
            idle: (0..connections.len() / nodes.len()).collect(),
            connections,
            node_count: nodes.len(),
            topology,
            redirected: Vec::new(),
            subscribed: subscribers.len(),
            subscribers,
            start: Instant::now(),
            heard_ns: 0,
            report: Report::default(),
        })
    }

    pub fn run(mut self, progress: &AtomicU64, stop: &AtomicBool) -> Result<Report> {
        let mut ring = Ring::new(std::mem::take(&mut self.streams)).map_err(Error::Ring)?;
        self.start = Instant::now();
        loop {
            let now_ns = self.now_ns();
            if stop.load(Ordering::Relaxed) {
                self.schedule.cut_short(now_ns);
            }
            self.issue(&mut ring, now_ns)?;
            self.schedule.end_if_over(now_ns);
            let due_ns = self.schedule.next_due_ns(now_ns);
            if self.idle.len() * self.node_count == self.connections.len() {
                let Some(due_ns) = due_ns else { break };
                self.heard_ns = due_ns;
            }
            let before = self.report.operations;
            self.receive(&mut ring, due_ns.filter(|_| !self.idle.is_empty()))?;
            progress.fetch_add(self.report.operations - before, Ordering::Relaxed);
        }
        let end_ns = self.now_ns();
        for (due_ns, count) in self.schedule.unsent() {
            self.report.count_unsent(end_ns.saturating_sub(due_ns), count);
        }
        self.drain_subscribers(&mut ring)?;
        self.report.elapsed = self.start.elapsed().max(self.schedule.span());
        Ok(self.report)
    }

    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn sockets_of(&self, client: usize) -> Range<usize> {
        client * self.node_count..(client + 1) * self.node_count
    }

    fn is_idle(&self, client: usize) -> bool {
        self.connections[self.sockets_of(client)].iter().all(Connection::is_idle)
    }

    /// Gives each idle client up to a pipeline's worth of the operations that are due.
    fn issue(&mut self, ring: &mut Ring, now_ns: u64) -> Result<()> {
        while let Some(&client) = self.idle.front() {
            let first = client * self.node_count;
            let due_times = (0..self.options.depth).map_while(|_| self.schedule.take(now_ns));
            if let Some(topology) = &self.topology {
                for due_ns in due_times {
                    let (number, mut request) = (self.connections[first].number(), Vec::new());
                    let operation = self.workload.write_next(number, &mut request);
                    let slot = slot_of(&request[operation.template.key.clone().unwrap_or(0..0)]);
                    let routed =
                        ClusterRequest { request, slot, hops: 0, asks: false, redirection: None };
                    let socket = first + topology.owner(slot);
                    self.connections[socket]
                        .route((operation, due_ns, routed), ring.output(socket));
                }
            } else {
                let (connection, output) = (&mut self.connections[first], ring.output(first));
                due_times.for_each(|due_ns| connection.issue(&mut self.workload, due_ns, output));
            }
            if self.is_idle(client) {
                break;
            }
            self.idle.pop_front();
            self.sockets_of(client).try_for_each(|socket| ring.send(socket))?;
        }
        Ok(())
    }

    /// Sends a client's redirected operations where they belong. Their latency goes on counting.
    fn redirect(&mut self, ring: &mut Ring, client: usize) -> Result<()> {
        while let Some(topology) = &mut self.topology
            && let Some((operation, due_ns, mut routed)) = self.redirected.pop()
            && let Some(redirection) = routed.redirection.take()
        {
            let node = topology.follow(routed.slot, &redirection, self.options)?;
            (routed.hops, routed.asks) =
                (routed.hops + 1, matches!(redirection, Redirection::Ask(_)));
            let socket = client * self.node_count + node;
            self.connections[socket].route((operation, due_ns, routed), ring.output(socket));
            self.report.redirections += 1;
            ring.send(socket)?;
        }
        Ok(())
    }

    /// Waits for the server, until `wake_ns` at the latest, and takes all that has come.
    fn receive(&mut self, ring: &mut Ring, wake_ns: Option<u64>) -> Result<()> {
        let timeout = self.options.timeout();
        let give_up_ns = self.heard_ns.saturating_add(timeout.as_nanos() as u64);
        let until_ns = wake_ns.map_or(give_up_ns, |wake_ns| wake_ns.min(give_up_ns));
        let before_ns = self.now_ns();
        ring.wait(Duration::from_nanos(until_ns.saturating_sub(before_ns)))?;
        while let Some((socket, bytes)) = ring.next_received()? {
            let now_ns = self.now_ns();
            self.heard_ns = self.heard_ns.max(now_ns);
            if let Some(connection) = self.connections.get_mut(socket) {
                let was_idle = connection.is_idle();
                connection.receive(bytes, now_ns, &mut self.report, &mut self.redirected)?;
                let client = socket / self.node_count;
                self.redirect(ring, client)?;
                if self.is_idle(client) && !was_idle {
                    self.idle.push_back(client);
                    self.schedule.end_if_over(now_ns);
                    self.issue(ring, now_ns)?;
                }
            } else {
                self.count_messages(socket - self.connections.len(), bytes)?;
            }
        }
        if before_ns >= give_up_ns && self.heard_ns < before_ns {
            return Err(Error::Timeout(timeout));
        }
        Ok(())
    }

    fn count_messages(&mut self, subscriber: usize, bytes: &[u8]) -> Result<()> {
        self.subscribers[subscriber].feed(bytes, |reply| {
            match reply {
                Reply::Aggregate | Reply::Push => self.report.messages += 1,
                _ => self.subscribed = self.subscribed.checked_sub(1).ok_or(Error::Unsolicited)?,
            }
            Ok(())
        })
    }

    /// Waits for the messages that are still on their way.
    fn drain_subscribers(&mut self, ring: &mut Ring) -> Result<()> {
        for socket in (self.connections.len()..).take(self.subscribers.len()) {
            ring.output(socket).extend_from_slice(RESET);
            ring.send(socket)?;
        }
        while self.subscribed > 0 {
            self.receive(ring, None)?;
        }
        Ok(())
    }
}
