//! Starts cluster nodes of any kind, and joins them.

use crate::support::*;
use std::process::Command;
use std::time::{Duration, Instant};

const SLOT_COUNT: usize = 16384;
/// So long that a slow machine starts no failover. See [`lose_patience`].
const NODE_TIMEOUT_MS: &str = "30000";
/// A key of each master, in a cluster of three.
pub const KEYS: [&str; 3] = ["b", "c", "a"];
/// The slot of the first of them, which is the first master's in a cluster of two as well.
pub const KEY_SLOT: usize = 3300;

/// Without the argument, Redis and Valkey tell of a change only a fraction of the timeout later.
fn node_command(kind: Kind) -> Command {
    let mut command = kind.command();
    if matches!(kind, Kind::Redis | Kind::Valkey) {
        command.args(["--cluster-ping-interval", "200"]);
    }
    command
}

/// The test steers it by a Unix socket, which needs no TLS and reaches any network namespace.
pub struct Node {
    pub server: Server,
    pub id: String,
    pub bus_port: Port,
    arguments: Vec<String>,
}

impl Node {
    #[track_caller]
    pub fn start(kind: Kind, extra_args: &[&str]) -> Node {
        Node::from_command(node_command(kind), extra_args)
    }

    #[track_caller]
    pub fn from_command(command: Command, extra_args: &[&str]) -> Node {
        let bus_port = Port::reserve();
        let own = format!(
            "--cluster-enabled yes --cluster-port {} --cluster-node-timeout {NODE_TIMEOUT_MS} \
             --unixsocket socket --repl-diskless-sync-delay 0",
            bus_port.number()
        );
        let arguments = Vec::from_iter(own.split(' ').chain(extra_args.iter().copied()));
        let server = Server::from_command(command, &arguments);
        let arguments = arguments.into_iter().map(String::from).collect();
        let mut node = Node { server, id: String::new(), bus_port, arguments };
        node.id = node.call("CLUSTER MYID").text();
        node
    }

    /// Kills it if it runs, and starts a server of this kind on its files.
    #[track_caller]
    pub fn restart(&mut self, kind: Kind) {
        let arguments = Vec::from_iter(self.arguments.iter().map(String::as_str));
        self.server.restart(node_command(kind), &arguments);
    }

    /// They apply from the next restart on.
    pub fn add_arguments(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().copied().map(String::from));
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host(), self.server.port())
    }

    /// One command on a new connection.
    #[track_caller]
    pub fn call(&self, line: &str) -> Frame {
        self.server.call_by_socket(self.argument("--requirepass"), line).unwrap()
    }

    #[track_caller]
    pub fn check(&self, line: &str, expected: &str) {
        assert_eq!(self.call(line).to_string(), expected, "{line}");
    }

    pub fn shows(&self, line: &str, part: &str) -> bool {
        self.call(line).to_string().contains(part)
    }

    /// The fields of `other`'s line in this node's `CLUSTER NODES`, if it has one.
    pub fn view_of(&self, other: &Node) -> Option<Vec<String>> {
        let nodes = self.call("CLUSTER NODES").text();
        let line = nodes.lines().find(|line| line.starts_with(&other.id))?;
        Some(line.split(' ').map(String::from).collect())
    }

    pub fn sees_flag(&self, other: &Node, flag: &str) -> bool {
        self.view_of(other).is_some_and(|fields| fields[2].split(',').any(|it| it == flag))
    }

    pub fn sees_replica(&self, replica: &Node, master: &Node) -> bool {
        self.view_of(replica).is_some_and(|fields| fields[3] == master.id)
    }

    /// Whether it takes `owner` for the master of [`KEY_SLOT`].
    pub fn sees_owner(&self, owner: &Node) -> bool {
        let covers = |run: &String| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let ends = first.parse().ok().zip(last.parse().ok());
            ends.is_some_and(|(first, last)| (first..=last).contains(&KEY_SLOT))
        };
        self.view_of(owner).is_some_and(|fields| fields[8..].iter().any(covers))
    }

    /// How many keys it has in [`KEY_SLOT`], or -1 while it is loading.
    pub fn slot_len(&self) -> i64 {
        match self.call(&format!("CLUSTER COUNTKEYSINSLOT {KEY_SLOT}")) {
            Frame::Integer(len) => len,
            _ => -1,
        }
    }

    pub fn is_up(&self) -> bool {
        self.shows("CLUSTER INFO", "cluster_state:ok")
    }

    pub fn follows(&self, master: &Node) -> bool {
        self.sees_replica(self, master)
            && self.shows("ROLE", &format!(":{}, connected", master.client_port()))
    }

    #[track_caller]
    pub fn meet(&self, other: &Node) {
        let (host, port, bus_port) = (other.host(), other.client_port(), other.bus_port.number());
        self.check(&format!("CLUSTER MEET {host} {port} {bus_port}"), "+OK");
    }

    /// Waits until it is in step with `master`.
    #[track_caller]
    pub fn replicate(&self, master: &Node) {
        self.check(&format!("CLUSTER REPLICATE {}", master.id), "+OK");
        wait_until(|| self.follows(master));
    }

    #[track_caller]
    pub fn set_slot(&self, slot: usize, state: &str, node: &Node) {
        self.check(&format!("CLUSTER SETSLOT {slot} {state} {}", node.id), "+OK");
    }

    /// Opens a slot on both sides, for moving its keys to `target`.
    #[track_caller]
    pub fn open_slot(&self, slot: usize, target: &Node) {
        target.set_slot(slot, "IMPORTING", self);
        self.set_slot(slot, "MIGRATING", target);
    }

    /// Claims [`KEY_SLOT`] without moving the keys that `owner` has in it.
    #[track_caller]
    pub fn take_slot(&self, owner: &Node) {
        self.set_slot(KEY_SLOT, "IMPORTING", owner);
        self.set_slot(KEY_SLOT, "NODE", self);
    }

    /// Has a replica join again, and so load a new snapshot.
    #[track_caller]
    pub fn sync_anew(&self, master: &Node) {
        let link_count = || self.call("CLUSTER NODES").text().matches(" connected").count();
        let old_count = link_count();
        self.check("CLUSTER RESET", "+OK");
        self.meet(master);
        wait_until(|| link_count() == old_count && self.sees_flag(master, "master"));
        self.replicate(master);
    }

    /// A manual failover gives up after five seconds, so on a slow machine it is asked for again.
    #[track_caller]
    pub fn fail_over(&self, option: &str) {
        let mut asked: Option<Instant> = None;
        wait_until(|| {
            if asked.is_none_or(|time| time.elapsed() > Duration::from_secs(7)) {
                self.call(&format!("CLUSTER FAILOVER {option}"));
                asked = Some(Instant::now());
            }
            self.sees_flag(self, "master")
        });
    }

    /// Holds the cores of a node with one shard for good, and gives the connection that does.
    #[track_caller]
    pub fn keep_busy(&self) -> Client {
        let (mut sleeper, mut probe) = (self.server.client(), self.server.client());
        sleeper.send("DEBUG SLEEP 1000");
        wait_until(|| {
            probe.send("PING");
            probe.read_within(Duration::from_millis(500)).is_none()
        });
        sleeper
    }

    fn host(&self) -> &str {
        self.argument("--bind").unwrap_or("127.0.0.1")
    }

    fn client_port(&self) -> u16 {
        self.argument("--tls-port").map_or(self.server.port(), |port| port.parse().unwrap())
    }

    fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.iter().skip_while(|word| *word != name).nth(1).map(String::as_str)
    }
}

/// A cluster that is up. See [`join`].
#[track_caller]
pub fn cluster(masters: &[Kind], replicas: &[Kind], extra_args: &[&str]) -> Vec<Node> {
    let nodes = masters.iter().chain(replicas).map(|&kind| Node::start(kind, extra_args));
    let nodes = Vec::from_iter(nodes);
    join(&nodes, masters.len());
    nodes
}

/// The first nodes share the slots evenly, in order. The others become their replicas, in turn.
#[track_caller]
pub fn join(nodes: &[Node], master_count: usize) {
    let (masters, replicas) = nodes.split_at(master_count);
    for (index, master) in masters.iter().enumerate() {
        let [first, end] = [index, index + 1].map(|it| it * SLOT_COUNT / master_count);
        master.check(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1), "+OK");
        master.check(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1), "+OK");
    }
    for (index, node) in nodes.iter().enumerate() {
        nodes[..index].iter().for_each(|other| node.meet(other));
    }
    wait_for_mesh(nodes);
    for (replica, master) in replicas.iter().zip(masters.iter().cycle()) {
        replica.replicate(master);
        wait_until(|| nodes.iter().all(|node| node.sees_replica(replica, master)));
    }
    wait_until(|| nodes.iter().all(Node::is_up));
}

/// Waits until each has a link to each, and has had a pong on it.
#[track_caller]
pub fn wait_for_mesh(nodes: &[Node]) {
    let is_linked = |node: &Node, other: &Node| {
        let is_heard = |fields: Vec<String>| fields[5] != "0" && fields[7] == "connected";
        node.id == other.id || node.view_of(other).is_some_and(is_heard)
    };
    for node in nodes {
        wait_until(|| nodes.iter().all(|other| is_linked(node, other)));
    }
}

/// Call this only once a node is gone.
#[track_caller]
pub fn lose_patience<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    nodes.into_iter().for_each(|node| node.check("CONFIG SET cluster-node-timeout 1500", "+OK"));
}

#[track_caller]
pub fn regain_patience<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    let line = format!("CONFIG SET cluster-node-timeout {NODE_TIMEOUT_MS}");
    nodes.into_iter().for_each(|node| node.check(&line, "+OK"));
}

/// Runs stock `redis-cli --cluster` with these words, which must succeed, and gives its output.
#[track_caller]
pub fn manage(words: &str) -> String {
    let mut command = Command::new("timeout");
    command.arg((2 * PATIENCE.as_secs()).to_string()).arg(Server::peer("redis/bin/redis-cli"));
    output_of(command.arg("--cluster").args(words.split_whitespace()).arg("--cluster-yes"))
}
