//! One thread's loop: give batches to idle connections, wait, take replies.
//!
//! In a cluster, what the options call a connection is a *client* with one connection to each master.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use crate::cluster::{ClusterRequest, Topology};
use crate::connection::{Connection, Unfinished};
use crate::interval::Intervals;
use crate::mix::Mix;
use crate::scanner::{Reply, Scanner};
use crate::schedule::Schedule;
use crate::sockets::{self, Sockets};
use crate::stream::{Connector, Stream};
use crate::workload::{Operation, Workload};
use crate::{Error, Gap, Interval, Options, Report, Result, handshake};

/// The longest wait before the loop looks at the clock and at the request to stop.
const WAIT_MAX: Duration = Duration::from_millis(100);
const RECONNECT_PAUSE: Duration = Duration::from_millis(10);
/// How long an observed run that is told to stop waits for its last replies.
const STOP_GRACE_NS: u64 = 500_000_000;

/// Ends a subscription. Its reply follows every message published before it, and is the only
/// plain text that a subscriber gets.
const RESET: &[u8] = b"*1\r\n$5\r\nRESET\r\n";

pub struct Worker<'a> {
    options: &'a Options,
    connector: &'a Connector<'a>,
    thread: u64,
    workload: Workload<'a>,
    schedule: Schedule,
    /// The sockets of `connections` and then those of `subscribers`, until the loop takes them.
    streams: Vec<Stream>,
    /// Each client has `node_count` of them in a row.
    connections: Vec<Connection<'a>>,
    node_count: usize,
    topology: Option<Topology>,
    unfinished: Vec<Unfinished<'a>>,
    /// Why and since when the connections have to be opened anew. Nothing is sent meanwhile.
    outage: Option<(Error, u64)>,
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
        connector: &'a Connector<'a>,
        mix: &'a Mix,
        topology: Option<Topology>,
        thread: u64,
        intervals: Option<Sender<Interval>>,
    ) -> Result<Self> {
        let (options, mut report) = (connector.options, Report::default());
        if intervals.is_some() || options.read_through {
            report.start_tallies(&mix.labels);
        }
        report.intervals = intervals.map(Intervals::new);
        let mut worker = Self {
            options,
            connector,
            thread,
            workload: Workload::new(options, mix, thread)?,
            schedule: Schedule::new(options, thread),
            streams: Vec::new(),
            idle: VecDeque::new(),
            connections: Vec::new(),
            node_count: 1,
            topology,
            unfinished: Vec::new(),
            outage: None,
            subscribed: 0,
            subscribers: Vec::new(),
            start: Instant::now(),
            heard_ns: 0,
            report,
        };
        worker.open_connections()?;
        Ok(worker)
    }

    fn open_connections(&mut self) -> Result<()> {
        let (options, mut streams) = (self.options, Vec::new());
        let server = [handshake::find_server(self.connector)?];
        let nodes = self.topology.as_ref().map_or(&server[..], |topology| &topology.masters);
        let mut open = |node, number, last: &[&str]| {
            let opened = handshake::open(self.connector, node, number, last)?;
            streams.push(opened.stream);
            Ok(opened.scanner)
        };
        // The reply to PING shows that the server has accepted the connection.
        self.connections = (self.thread..options.connections)
            .step_by(options.threads as usize)
            .flat_map(|number| nodes.iter().map(move |node| (node, number)))
            .map(|(node, number)| {
                let scanner = open(node, number, &["PING"])?;
                Ok(Connection::new(number, scanner, options.sentinel.is_some()))
            })
            .collect::<Result<_>>()?;
        self.subscribers = (0..options.subscribers)
            .map(|number| open(&nodes[0], number, &["SUBSCRIBE", &options.channel]))
            .collect::<Result<_>>()?;
        (self.streams, self.node_count) = (streams, nodes.len());
        self.idle = (0..self.connections.len() / nodes.len()).collect();
        self.subscribed = self.subscribers.len();
        Ok(())
    }

    pub fn run(mut self, progress: &AtomicU64, stop: &AtomicBool) -> Report {
        self.report.failure = self.run_through_outages(progress, stop).err();
        let end_ns = self.now_ns();
        self.abandon_all(end_ns);
        if self.report.failure.is_some() {
            self.schedule.cut_short(end_ns);
        }
        for (due_ns, count) in self.schedule.unsent() {
            self.report.count_unsent(end_ns.saturating_sub(due_ns), count);
        }
        if let Some(intervals) = self.report.intervals.take() {
            intervals.finish(end_ns);
        }
        self.report.elapsed = self.report.elapsed.max(self.schedule.span());
        self.report
    }

    fn run_through_outages(&mut self, progress: &AtomicU64, stop: &AtomicBool) -> Result<()> {
        let mut sockets = sockets::open(std::mem::take(&mut self.streams), self.options)?;
        self.start = Instant::now();
        loop {
            let outcome = self.load(&mut *sockets, progress, stop);
            self.report.elapsed = self.start.elapsed();
            outcome?;
            let Some((cause, since_ns)) = self.outage.take() else { return Ok(()) };
            drop(sockets);
            self.abandon_all(self.now_ns());
            let is_back = self.reconnect(stop);
            self.report.elapsed = self.start.elapsed();
            let span = Duration::from_nanos(since_ns)..self.report.elapsed;
            self.report.gaps.push(Gap { span, cause: cause.to_string() });
            if !is_back {
                return Err(cause);
            }
            sockets = sockets::open(std::mem::take(&mut self.streams), self.options)?;
            self.heard_ns = self.now_ns();
        }
    }

    /// Loads the server until the run is over, or until an outage has left nothing in flight.
    fn load(
        &mut self,
        sockets: &mut dyn Sockets,
        progress: &AtomicU64,
        stop: &AtomicBool,
    ) -> Result<()> {
        let mut stopped_ns = None;
        loop {
            let now_ns = self.tick(stop);
            if stop.load(Ordering::Relaxed)
                && self.report.intervals.is_some()
                && now_ns > *stopped_ns.get_or_insert(now_ns) + STOP_GRACE_NS
            {
                return Ok(());
            }
            self.issue(sockets, now_ns)?;
            self.schedule.end_if_over(now_ns);
            let mut due_ns = self.schedule.next_due_ns(now_ns);
            if self.outage.is_some() {
                if self.connections.iter().all(Connection::is_idle) {
                    return Ok(());
                }
                due_ns = None;
            } else if self.idle.len() * self.node_count == self.connections.len() {
                let Some(due_ns) = due_ns else { return self.drain_subscribers(sockets) };
                self.heard_ns = due_ns;
            }
            let before = self.report.operations;
            self.receive(sockets, due_ns.filter(|_| !self.idle.is_empty()))?;
            progress.fetch_add(self.report.operations - before, Ordering::Relaxed);
        }
    }

    /// Does what the time or a request to stop calls for, and gives the time.
    fn tick(&mut self, stop: &AtomicBool) -> u64 {
        let now_ns = self.now_ns();
        if stop.load(Ordering::Relaxed) {
            self.schedule.cut_short(now_ns);
        }
        if let Some(intervals) = &mut self.report.intervals {
            intervals.advance(now_ns);
        }
        now_ns
    }

    /// Notes that the connections have to be opened anew, if the options allow that.
    #[cold]
    fn begin_outage(&mut self, cause: Error) -> Result<()> {
        if self.options.reconnect_seconds == 0.0 {
            return Err(cause);
        }
        let since_ns = self.heard_ns.min(self.now_ns());
        self.outage.get_or_insert((cause, since_ns));
        Ok(())
    }

    fn abandon_all(&mut self, now_ns: u64) {
        self.connections.iter_mut().for_each(|it| it.abandon(now_ns, &mut self.report));
        self.unfinished.drain(..).for_each(|it| self.report.count_lost(now_ns - it.due_ns));
    }

    /// Says whether the server came back before the run or the time to try was over.
    fn reconnect(&mut self, stop: &AtomicBool) -> bool {
        let start = Instant::now();
        loop {
            let found = self.topology.as_ref().map(|known| known.rediscover(self.connector));
            if let Ok(topology) = found.transpose() {
                self.topology = topology;
                if self.open_connections().is_ok() {
                    return true;
                }
            }
            thread::sleep(RECONNECT_PAUSE);
            let now_ns = self.tick(stop);
            self.schedule.end_if_over(now_ns);
            if stop.load(Ordering::Relaxed)
                || self.schedule.next_due_ns(now_ns).is_none()
                || start.elapsed().as_secs_f64() > self.options.reconnect_seconds
            {
                return false;
            }
        }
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
    fn issue(&mut self, sockets: &mut dyn Sockets, now_ns: u64) -> Result<()> {
        while let (Some(&client), None) = (self.idle.front(), &self.outage) {
            let first = client * self.node_count;
            if self.topology.is_some() {
                for _ in 0..self.options.depth {
                    let Some(due_ns) = self.schedule.take(now_ns) else { break };
                    let operation = self.workload.next();
                    self.write(sockets, client, operation, due_ns);
                }
                if self.is_idle(client) {
                    break;
                }
                self.sockets_of(client).try_for_each(|socket| sockets.send(socket))?;
            } else {
                let due_times = (0..self.options.depth).map_while(|_| self.schedule.take(now_ns));
                let (connection, output) = (&mut self.connections[first], sockets.output(first));
                due_times.for_each(|due_ns| connection.issue(&mut self.workload, due_ns, output));
                if connection.is_idle() {
                    break;
                }
                sockets.send(first)?;
            }
            self.idle.pop_front();
        }
        Ok(())
    }

    /// Writes an operation to the client's connection for its key.
    fn write(
        &mut self,
        sockets: &mut dyn Sockets,
        client: usize,
        operation: Operation<'a>,
        due_ns: u64,
    ) {
        let first = client * self.node_count;
        let number = self.connections[first].number();
        let Some(topology) = &self.topology else {
            self.workload.write(&operation, number, sockets.output(first));
            return self.connections[first].expect(operation, due_ns, None);
        };
        let mut request = Vec::new();
        self.workload.write(&operation, number, &mut request);
        let slot = operation.template.slot(&request).unwrap_or_else(|| self.workload.any_slot());
        let routed = ClusterRequest::new(request, slot, operation.template.commands.len());
        let socket = first + topology.owner(slot);
        routed.write(sockets.output(socket));
        self.connections[socket].expect(operation, due_ns, Some(routed));
    }

    /// Sends a client's redirected commands, and the writes that follow its misses. The latency
    /// of their operations goes on counting.
    #[cold]
    fn continue_unfinished(
        &mut self,
        sockets: &mut dyn Sockets,
        client: usize,
        now_ns: u64,
    ) -> Result<()> {
        for Unfinished { operation, due_ns, redirected } in std::mem::take(&mut self.unfinished) {
            match (redirected, &mut self.topology) {
                _ if self.outage.is_some() => self.report.count_lost(now_ns - due_ns),
                (Some(mut routed), Some(topology)) => match routed.follow(topology, self.options) {
                    Ok(node) => {
                        let socket = client * self.node_count + node;
                        routed.write(sockets.output(socket));
                        self.connections[socket].expect(operation, due_ns, Some(routed));
                        self.report.redirections += 1;
                    }
                    Err(cause) => {
                        self.report.count_lost(now_ns - due_ns);
                        self.begin_outage(cause)?;
                    }
                },
                _ => self.write(sockets, client, operation, due_ns),
            }
        }
        Ok(self.sockets_of(client).try_for_each(|socket| sockets.send(socket))?)
    }

    /// Waits for the server, until `wake_ns` at the latest, and takes all that has come.
    fn receive(&mut self, sockets: &mut dyn Sockets, wake_ns: Option<u64>) -> Result<()> {
        let timeout = self.options.timeout();
        let give_up_ns = self.heard_ns.saturating_add(timeout.as_nanos() as u64);
        let until_ns = wake_ns.map_or(give_up_ns, |wake_ns| wake_ns.min(give_up_ns));
        let before_ns = self.now_ns();
        sockets.wait(Duration::from_nanos(until_ns.saturating_sub(before_ns)).min(WAIT_MAX))?;
        while let Some((socket, bytes)) = sockets.next_received()? {
            let now_ns = self.now_ns();
            self.heard_ns = self.heard_ns.max(now_ns);
            let Some(bytes) = bytes else {
                if let Some(connection) = self.connections.get_mut(socket) {
                    connection.abandon(now_ns, &mut self.report);
                }
                self.begin_outage(Error::Closed)?;
                continue;
            };
            if let Some(connection) = self.connections.get_mut(socket) {
                let was_idle = connection.is_idle();
                match connection.receive(bytes, now_ns, &mut self.report, &mut self.unfinished) {
                    Err(Error::Demoted) => {
                        self.abandon_all(now_ns);
                        return self.begin_outage(Error::Demoted);
                    }
                    outcome => outcome?,
                }
                let (mut client, mut is_idle) = (socket, connection.is_idle());
                if self.node_count > 1 || !self.unfinished.is_empty() {
                    client = socket / self.node_count;
                    if !self.unfinished.is_empty() {
                        self.continue_unfinished(sockets, client, now_ns)?;
                    }
                    is_idle = self.is_idle(client);
                }
                if is_idle && !was_idle {
                    self.idle.push_back(client);
                    self.schedule.end_if_over(now_ns);
                    self.issue(sockets, now_ns)?;
                }
            } else {
                self.count_messages(socket - self.connections.len(), bytes)?;
            }
        }
        if before_ns >= give_up_ns && self.heard_ns < before_ns {
            // Only a cluster or Sentinel can put another master in the place of a silent one.
            if self.topology.is_none() && self.options.sentinel.is_none() {
                return Err(Error::Timeout(timeout));
            }
            self.abandon_all(before_ns);
            self.begin_outage(Error::Timeout(timeout))?;
        }
        Ok(())
    }

    fn count_messages(&mut self, subscriber: usize, bytes: &[u8]) -> Result<()> {
        self.subscribers[subscriber].feed(bytes, |reply| {
            match reply {
                Reply::Aggregate { .. } | Reply::Push => self.report.messages += 1,
                _ => self.subscribed = self.subscribed.checked_sub(1).ok_or(Error::Unsolicited)?,
            }
            Ok(())
        })
    }

    /// Waits for the messages that are still on their way.
    fn drain_subscribers(&mut self, sockets: &mut dyn Sockets) -> Result<()> {
        for socket in (self.connections.len()..).take(self.subscribers.len()) {
            sockets.output(socket).extend_from_slice(RESET);
            sockets.send(socket)?;
        }
        while self.subscribed > 0 && self.outage.is_none() {
            self.receive(sockets, None)?;
        }
        Ok(())
    }
}
