//! Runs the machines: first the data servers, then the Sentinels. Server 0 starts as the master.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use rondo_sentinel::{Endpoints, Sentinel, Setup, StartError};

use crate::network::{End, FIRST_PORT, Guest, Machine, Network, Packet, Payload};
use crate::server::{DataServer, Disk};

pub const SERVER_COUNT: usize = 3;
const STEP_MS: u64 = 20;

pub struct Simulation {
    network: Rc<RefCell<Network>>,
    pub servers: Vec<DataServer>,
    sentinels: BTreeMap<usize, Sentinel>,
    /// Whether clients write to every server that takes writes.
    pub is_under_load: bool,
    /// The data that each id and offset of a stream has stood for.
    points: BTreeMap<(String, u64), Vec<u8>>,
    /// How many full and partial syncs the servers had served when they crashed.
    earlier_syncs: [u64; 2],
}

impl Simulation {
    /// Returns once everyone has had time to find everyone.
    pub fn new(seed: u64, sentinel_count: usize, quorum: usize, more: &str) -> Simulation {
        let file = format!(
            "sentinel monitor main 127.0.0.1 {FIRST_PORT} {quorum}\n\
             sentinel down-after-milliseconds main 2000\n\
             sentinel failover-timeout main 4000\n{more}"
        );
        let mut network = Network::default();
        network.random = Rng::with_seed(seed);
        network.machines =
            vec![Machine { file, ..Machine::default() }; SERVER_COUNT + sentinel_count];
        let network = Rc::new(RefCell::new(network));
        let server = |index| {
            let mut disk = Disk::default();
            (disk.master, disk.priority) = ((index > 0).then_some(0), 100);
            DataServer::boot(&network, index, disk)
        };
        let mut simulation = Simulation {
            servers: (0..SERVER_COUNT).map(server).collect(),
            network,
            sentinels: BTreeMap::new(),
            is_under_load: false,
            points: BTreeMap::new(),
            earlier_syncs: [0; 2],
        };
        (0..SERVER_COUNT).for_each(|machine| simulation.boot(machine).unwrap());
        simulation.run(500);
        simulation.sentinels().for_each(|machine| simulation.boot(machine).unwrap());
        simulation.run(5000);
        simulation
    }

    pub fn network(&self) -> RefMut<'_, Network> {
        self.network.borrow_mut()
    }

    pub fn sentinels(&self) -> Range<usize> {
        SERVER_COUNT..self.network().machines.len()
    }

    /// Starts a machine from its file, after a crash if it is running.
    pub fn boot(&mut self, machine: usize) -> Result<(), StartError> {
        self.network().crash(machine);
        if let Some(server) = self.servers.get_mut(machine) {
            self.earlier_syncs = add_syncs(self.earlier_syncs, server);
            *server = DataServer::boot(&self.network, machine, server.disk.clone());
        } else {
            let (port, seed) = ((FIRST_PORT + machine) as u16, self.network().random.u64(..));
            let setup = Setup { port, seed, max_clients: 1000, ..Setup::default() };
            let file = self.network().machines[machine].file.clone();
            let guest = Guest { network: self.network.clone(), machine };
            self.sentinels.insert(machine, Sentinel::new(file.as_bytes(), setup, Box::new(guest))?);
        }
        self.network().machines[machine].is_up = true;
        Ok(())
    }

    pub fn run(&mut self, duration_ms: u64) {
        for _ in 0..duration_ms / STEP_MS {
            self.network().now_ms += STEP_MS;
            let packets = self.network().take_due();
            packets.into_iter().for_each(|packet| self.deliver(packet));
            (0..self.sentinels().end).for_each(|machine| self.tick(machine));
        }
    }

    fn tick(&mut self, machine: usize) {
        let Machine { is_up, stalled_until_ms, .. } = self.network().machines[machine];
        if !is_up || stalled_until_ms > self.network().now_ms {
            return;
        }
        if let Some(sentinel) = self.sentinels.get_mut(&machine) {
            sentinel.tick();
        } else if let Some(server) = self.servers.get_mut(machine) {
            if self.is_under_load && self.network.borrow_mut().random.u8(..10) == 0 {
                server.write();
            }
            server.tick();
            if let Some(point) = server.stream.history.known_point() {
                let known = self.points.entry((point.id, point.offset));
                let known = known.or_insert_with(|| server.data.clone());
                assert!(*known == server.data, "one id and offset stand for two states");
            }
        }
    }

    fn deliver(&mut self, Packet { to: socket, payload, .. }: Packet) {
        let mut network = self.network.borrow_mut();
        let End { machine, is_open, .. } = network.ends[socket];
        let sentinel = self.sentinels.get_mut(&machine);
        match (payload, sentinel) {
            (Payload::Open, _) if !network.machines[machine].is_up => network.close(socket),
            (Payload::Open, sentinel) => {
                network.ends[socket].is_open = true;
                drop(network);
                sentinel.into_iter().for_each(|it| it.opened(socket, Endpoints::default()));
            }
            _ if !is_open => {}
            (Payload::Close, None) => network.close(socket),
            (Payload::Close, Some(sentinel)) => {
                drop(network);
                sentinel.failed(socket);
            }
            (Payload::Data(bytes), sentinel) => {
                network.ends[socket].received_bytes += bytes.len() as u64;
                drop(network);
                match sentinel {
                    Some(sentinel) => sentinel.received(socket, &bytes),
                    None => self.servers[machine].received(socket, &bytes),
                }
            }
        }
    }

    /// How many full and partial syncs there have been.
    pub fn syncs(&self) -> [u64; 2] {
        self.servers.iter().fold(self.earlier_syncs, add_syncs)
    }

    /// A Sentinel's reply to an inline command, with spaces for line ends.
    pub fn call(&mut self, machine: usize, line: &str) -> String {
        let socket = self.network().pair(machine, machine);
        let delay_ms = std::mem::take(&mut self.network().most_delay_ms);
        let sentinel = self.sentinels.get_mut(&machine).unwrap();
        sentinel.opened(socket, Endpoints::default());
        sentinel.received(socket, format!("{line}\r\n").as_bytes());
        sentinel.failed(socket);
        self.network().most_delay_ms = delay_ms;
        let (mut reply, packets) = (String::new(), self.network().take_due());
        for packet in packets {
            match &packet.payload {
                Payload::Data(bytes) if packet.to == socket ^ 1 => {
                    reply += &String::from_utf8_lossy(bytes);
                }
                _ => self.deliver(packet),
            }
        }
        reply.trim_end().replace("\r\n", " ")
    }

    /// How many lines of all logs start with `prefix`.
    pub fn count(&self, prefix: &str) -> usize {
        self.network().log.iter().filter(|(_, line)| line.starts_with(prefix)).count()
    }

    /// The master, if all running servers follow it and all running Sentinels name it.
    pub fn only_master(&mut self) -> Option<usize> {
        let is_up: Vec<_> = self.network().machines.iter().map(|machine| machine.is_up).collect();
        let mut servers = (0..SERVER_COUNT).filter(|&server| is_up[server]);
        let master = servers.clone().find(|&server| self.servers[server].disk.master.is_none())?;
        let is_followed =
            servers.all(|it| it == master || self.servers[it].disk.master == Some(master));
        let is_named = self.sentinels().filter(|&machine| is_up[machine]).all(|machine| {
            let address = self.call(machine, "SENTINEL GET-MASTER-ADDR-BY-NAME main");
            address.ends_with(&format!(" {}", FIRST_PORT + master))
        });
        (is_followed && is_named).then_some(master)
    }
}

fn add_syncs([full, partial]: [u64; 2], server: &DataServer) -> [u64; 2] {
    [full + server.stream.counts.full_syncs, partial + server.stream.counts.resumptions]
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.network().log.iter().for_each(|(machine, line)| eprintln!("{machine}: {line}"));
        }
    }
}
