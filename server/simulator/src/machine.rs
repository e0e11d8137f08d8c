//! The real engine and persistence, on simulated cores and a simulated disk. The seed picks the
//! order of the cores; the persistence threads run freely beside them.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rondo_config::settings::Settings;
use rondo_config::{Config, Fsync};
use rondo_engine::Server;
use rondo_persist::{Error, Persistence};
use rondo_testkit::{Frame, PATIENCE, encode, words};

use crate::{MemoryDisk, Simulation, Socket};

pub struct Machine {
    pub simulation: Simulation,
    loader: Option<JoinHandle<Result<(), Error>>>,
}

pub struct Connection {
    socket: Socket,
    input: Vec<u8>,
}

impl Machine {
    /// With no `fsync` there is no append-only file, but a rule for snapshots.
    pub fn power_on(seed: u64, disk: &MemoryDisk, fsync: Option<Fsync>) -> Machine {
        let (shards, appendonly) = (1 + seed as usize % 3, fsync.is_some());
        let mut config = Config { shards, appendonly, dir: "/data".into(), ..Config::default() };
        config.disk.appendfsync = fsync.unwrap_or(Fsync::No);
        Machine::with_config(seed, disk, config, 64)
    }

    pub fn with_config(
        seed: u64,
        disk: &MemoryDisk,
        config: Config,
        ring_capacity: usize,
    ) -> Machine {
        let persistence = Persistence::new(&config, Arc::new(disk.clone())).unwrap();
        let settings = Settings { is_loading: true, ..Server::first_settings(config) };
        let simulation = Simulation::with_settings(seed, settings, ring_capacity);
        persistence.attach(simulation.server());
        for work in [Persistence::run_storage, Persistence::run_append, Persistence::run_sync] {
            let persistence = Arc::clone(&persistence);
            thread::spawn(move || work(&persistence));
        }
        Machine { simulation, loader: Some(thread::spawn(move || persistence.load())) }
    }

    #[track_caller]
    pub fn start(seed: u64, disk: &MemoryDisk, fsync: Option<Fsync>) -> Machine {
        let mut machine = Machine::power_on(seed, disk, fsync);
        machine.await_load();
        machine
    }

    #[track_caller]
    pub fn await_load(&mut self) {
        let loader = self.loader.take().unwrap();
        self.run_until(|_| loader.is_finished().then_some(()));
        loader.join().unwrap().unwrap();
    }

    #[track_caller]
    pub fn run_until<T>(&mut self, mut outcome: impl FnMut(&mut Machine) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(outcome) = outcome(self) {
                return outcome;
            }
            assert!(start.elapsed() < PATIENCE, "it did not come about");
            if !self.simulation.step() {
                let rest = Duration::from_micros(200).max(start.elapsed() / 50);
                thread::sleep(rest);
                self.simulation.let_pass(rest);
            }
        }
    }

    pub fn refuses_writes(&self) -> bool {
        self.simulation.server().has_write_fault()
    }

    pub fn connect(&mut self) -> Connection {
        Connection { socket: self.simulation.connect(), input: Vec::new() }
    }

    pub fn send(&mut self, connection: &Connection, lines: &[impl AsRef<str>]) {
        let requests = lines.iter().flat_map(|line| encode(&words(line.as_ref())));
        self.simulation.write(connection.socket, &Vec::from_iter(requests));
    }

    pub fn try_read(&mut self, connection: &mut Connection) -> Option<Frame> {
        connection.input.extend(self.simulation.read(connection.socket));
        let mut rest = &connection.input[..];
        let frame = Frame::read(&mut rest).ok()?;
        connection.input = rest.to_vec();
        Some(frame)
    }

    /// Runs one command on a new connection.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> Frame {
        let mut connection = self.connect();
        self.send(&connection, &[line]);
        let reply = self.run_until(|machine| machine.try_read(&mut connection));
        self.simulation.cut(connection.socket);
        reply
    }

    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.call(line).to_string(), expected, "the reply to {line}");
    }

    /// Repeats a command until its reply holds `text`.
    #[track_caller]
    pub fn await_reply(&mut self, line: &str, text: &str) {
        let start = Instant::now();
        self.run_until(|machine| {
            thread::sleep(start.elapsed() / 10);
            machine.call(line).to_string().contains(text).then_some(())
        });
    }
}
