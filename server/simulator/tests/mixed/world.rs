//! The server and its clients, and the rules that are watched while they run.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rondo_config::{Config, Fsync};
use rondo_replication::Replicator;
use rondo_simulator::{Connection, Faults, Machine, MemoryDisk};
use rondo_testkit::{Frame, PATIENCE};

use crate::contents::Contents;
use crate::history::{History, Moment};
use crate::requests::{self, Kind, RENAMABLE, Request, STREAMS};

type Workload = fn(&str, &mut Rng) -> Request;

/// What clients send, how many such clients there are, and how many requests each has open at most.
const CLIENTS: [(Workload, usize, usize); 4] = [
    (requests::producer, 3, 4),
    (requests::consumer, 5, 2),
    (requests::patient_consumer, 2, 1),
    (requests::reader, 2, 1),
];

struct Client {
    connection: Connection,
    workload: Workload,
    depth: usize,
    rng: Rng,
    sent_count: usize,
    /// The requests that await replies, and the replies so far to the first.
    open: VecDeque<(Request, Moment)>,
    replies: Vec<Frame>,
}

/// A time in which nothing may enter the stream of effects.
pub struct Standstill {
    pub until_us: u64,
    pub appended_bytes: u64,
}

pub struct World {
    /// It is for the events alone, so that they do not depend on the schedule.
    pub rng: Rng,
    pub machine: Machine,
    pub disk: MemoryDisk,
    pub history: History,
    pub pause: Option<Standstill>,
    pub replica: Option<Standstill>,
    pub disk_heals_at_us: Option<u64>,
    /// What a loss of power would have left at various moments.
    pub images: Vec<(MemoryDisk, Moment)>,
    seed: u64,
    config: Config,
    renamed: Vec<&'static str>,
    operator: Connection,
    clients: Vec<Client>,
}

impl World {
    pub fn new(seed: u64) -> World {
        rondo_admin::install_commands();
        let mut rng = Rng::with_seed(seed);
        let (shards, ring_capacity) = rng.choice([(1, 64), (2, 2), (3, 4), (5, 64)]).unwrap();
        let mut config =
            Config { shards, appendonly: true, dir: "/data".into(), ..Config::default() };
        config.offload_threshold_us = 0;
        config.disk.appendfsync =
            rng.choice([Fsync::Always, Fsync::EverySecond, Fsync::No]).unwrap();
        let renamed = Vec::from_iter(RENAMABLE.into_iter().filter(|_| rng.bool()));
        for name in &renamed {
            config.renamed_commands.rename(name.as_bytes(), alias(name).as_bytes()).unwrap();
        }
        println!("  {shards} shards, fsync {:?}, renamed {renamed:?}", config.disk.appendfsync);

        let disk = MemoryDisk::new(seed);
        let mut machine = Machine::with_config(seed, &disk, config.clone(), ring_capacity);
        // Its thread is not started, so a replica never connects to its master.
        Replicator::attach(machine.simulation.server(), rondo_net::TlsContext::default(), seed);
        machine.await_load();
        if seed.is_multiple_of(2) {
            machine.simulation.force_compression();
        }
        machine.check(&requests::library(), "calls");
        for stream in STREAMS {
            machine.check(&format!("XGROUP CREATE {stream} workers 0 MKSTREAM"), "+OK");
        }
        machine.check("SAVE", "+OK");
        machine.check("WAITAOF 1 0 0", "[:1, :0]");
        let mut clients = Vec::new();
        for (workload, count, depth) in CLIENTS {
            clients.extend((0..count).map(|_| Client {
                connection: machine.connect(),
                workload,
                depth,
                rng: rng.fork(),
                sent_count: 0,
                open: VecDeque::new(),
                replies: Vec::new(),
            }));
        }
        World {
            operator: machine.connect(),
            history: History::default(),
            pause: None,
            replica: None,
            disk_heals_at_us: None,
            images: Vec::new(),
            rng,
            machine,
            disk,
            seed,
            config,
            renamed,
            clients,
        }
    }

    pub fn now(&mut self) -> Moment {
        self.history.now(&self.machine.simulation)
    }

    pub fn appended_bytes(&self) -> u64 {
        self.machine.simulation.server().storage().unwrap().appended_bytes()
    }

    /// A line under the names that this server knows.
    pub fn spell(&self, line: &str) -> String {
        let spell =
            |word: &str| if self.renamed.contains(&word) { alias(word) } else { word.into() };
        Vec::from_iter(line.split(' ').map(spell)).join(" ")
    }

    /// Lets clients send for a while, and leaves their last requests under way.
    pub fn serve_clients(&mut self) {
        for _ in 0..self.rng.usize(..60) {
            let (index, burst) = (self.rng.usize(..self.clients.len()), self.rng.usize(1..4));
            (0..burst).for_each(|_| self.send_request(index));
            for _ in 0..self.rng.usize(..30) {
                if !self.step() {
                    self.machine.simulation.let_pass(Duration::from_micros(200));
                }
            }
        }
    }

    fn send_request(&mut self, index: usize) {
        let client = &mut self.clients[index];
        if client.open.len() == client.depth {
            return;
        }
        client.sent_count += 1;
        let request =
            (client.workload)(&format!("c{index}.{}", client.sent_count), &mut client.rng);
        let lines = Vec::from_iter(request.lines.iter().map(|line| self.spell(line)));
        let (now, client) = (self.now(), &mut self.clients[index]);
        self.machine.send(&client.connection, &lines);
        client.open.push_back((request, now));
    }

    /// Runs one core for a moment, and takes in the replies. Returns false if all cores sleep.
    fn step(&mut self) -> bool {
        let has_run = self.machine.simulation.step();
        let (now, appended_bytes) = (self.now(), self.appended_bytes());
        for (standstill, name) in [(&self.pause, "in a pause"), (&self.replica, "on a replica")] {
            if let Some(standstill) = standstill.as_ref().filter(|it| now.us < it.until_us) {
                assert_eq!(
                    appended_bytes, standstill.appended_bytes,
                    "something was written {name}"
                );
            }
        }
        if self.disk_heals_at_us.take_if(|at_us| *at_us <= now.us).is_some() {
            self.disk.set_faults(Faults::default());
        }
        for (index, client) in self.clients.iter_mut().enumerate() {
            while let Some(reply) = self.machine.try_read(&mut client.connection) {
                let Some((request, _)) = client.open.front() else {
                    panic!("client {index} has asked for nothing, and got {reply}");
                };
                client.replies.push(reply);
                if client.replies.len() == request.lines.len() {
                    let (request, sent) = client.open.pop_front().unwrap();
                    let replies = std::mem::take(&mut client.replies);
                    self.history.record(index, request, sent..now, &replies);
                }
            }
        }
        has_run
    }

    /// While the cores sleep, it gives the persistence threads time.
    #[track_caller]
    pub fn run_until<T>(&mut self, mut outcome: impl FnMut(&mut World) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(outcome) = outcome(self) {
                return outcome;
            }
            let open = self.clients.iter().filter_map(|client| client.open.front());
            assert!(start.elapsed() < PATIENCE, "it hangs, with {:#?}", Vec::from_iter(open));
            if !self.step() {
                std::thread::sleep(Duration::from_micros(100).max(start.elapsed() / 50));
                self.machine.simulation.let_pass(Duration::from_millis(1));
            }
        }
    }

    /// Runs a command of the operator's.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> Frame {
        self.machine.send(&self.operator, &[line]);
        let reply = self.run_until(|world| world.machine.try_read(&mut world.operator));
        println!("  {line} -> {reply}");
        reply
    }

    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.call(line).to_string(), expected, "the reply to {line}");
    }

    /// Every request gets its reply, except that a client may go on waiting for empty lists.
    pub fn await_replies(&mut self) {
        let awaited_lists = |client: &Client| match client.open.front() {
            Some((Request { kind: Kind::Pop { lists }, timeout_ms: None, .. }, _)) => {
                Some(lists.clone())
            }
            _ => None,
        };
        let is_done = |client: &Client| client.open.is_empty() || awaited_lists(client).is_some();
        self.run_until(|world| world.clients.iter().all(is_done).then_some(()));
        for index in 0..self.clients.len() {
            self.run_until(|world| {
                let Some(lists) = awaited_lists(&world.clients[index]) else { return Some(()) };
                (world.machine.call(&format!("EXISTS {lists}")).integer() == 0).then_some(())
            });
        }
        self.check("WAITAOF 1 0 0", "[:1, :0]");
        while self.step() {}
    }

    pub fn check_data(&mut self) {
        let (live, now) = (Contents::read(&mut self.machine), self.now());
        self.history.check_final_state(&live, now);
        assert_eq!(self.load(&self.disk.only_synced(), true), live, "the final AOF differs");
        self.run_until(|world| (world.machine.call("SAVE").to_string() == "+OK").then_some(()));
        assert_eq!(self.load(&self.disk.only_synced(), false), live, "the final snapshot differs");
        for (index, (image, taken)) in self.images.iter().enumerate() {
            println!("  the snapshot of image {index}");
            self.history.check_past_state(&self.load(image, false), None, *taken);
            println!("  the AOF of image {index}");
            let durable = (self.config.disk.appendfsync == Fsync::Always).then_some(*taken);
            self.history.check_past_state(&self.load(image, true), durable, *taken);
        }
        println!("  {}", self.history.summary());
    }

    fn load(&self, disk: &MemoryDisk, appendonly: bool) -> Contents {
        let config = Config { appendonly, shards: 2, ..self.config.clone() };
        let mut machine = Machine::with_config(self.seed, disk, config, 64);
        machine.await_load();
        Contents::read(&mut machine)
    }
}

fn alias(name: &str) -> String {
    format!("my-{}", name.to_lowercase())
}
