//! Runs the machines: first the data servers, then the Sentinels. Server 0 starts as the master.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use rondo_sentinel::{Endpoints, Sentinel, Setup, StartError};

use crate::model::{self, Model};
use crate::network::{End, FIRST_PORT, Guest, Machine, Network, Packet, Payload};

pub const SERVER_COUNT: usize = 3;
const STEP_MS: u64 = 20;

pub struct Simulation {
    network: Rc<RefCell<Network>>,
    pub models: Vec<Model>,
    sentinels: BTreeMap<usize, Sentinel>,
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
        let mut models = vec![Model::default(); SERVER_COUNT];
        for (index, model) in models.iter_mut().enumerate() {
            (model.master, model.priority) = ((index > 0).then_some(0), 100);
        }
        let network = Rc::new(RefCell::new(network));
        let mut simulation = Simulation { network, models, sentinels: BTreeMap::new() };
        (0..SERVER_COUNT + sentinel_count).for_each(|machine| simulation.boot(machine).unwrap());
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
        if let Some(model) = self.models.get_mut(machine) {
            model.boot_count += 1;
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
            model::replicate(&mut self.models, &self.network.borrow());
            let packets = self.network().take_due();
            packets.into_iter().for_each(|packet| self.deliver(packet));
            for (&machine, sentinel) in &mut self.sentinels {
                let network = self.network.borrow();
                let Machine { is_up, stalled_until_ms, .. } = network.machines[machine];
                let runs = is_up && stalled_until_ms <= network.now_ms;
                drop(network);
                if runs {
                    sentinel.tick();
                }
            }
        }
    }

    fn deliver(&mut self, Packet { to: socket, payload, .. }: Packet) {
        let mut network = self.network.borrow_mut();
        let End { machine, is_open } = network.ends[socket];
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
            (Payload::Data(bytes), None) => {
                model::answer(&mut self.models, &mut network, socket, &bytes);
            }
            (payload, Some(sentinel)) => {
                drop(network);
                match payload {
                    Payload::Data(bytes) => sentinel.received(socket, &bytes),
                    _ => sentinel.failed(socket),
                }
            }
        }
    }

    /// A Sentinel's reply to an inline command, with spaces for line ends.
    pub fn call(&mut self, machine: usize, line: &str) -> String {
        let socket = self.network().ends.len();
        self.network().ends.extend([true, false].map(|is_open| End { machine, is_open }));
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
        let master = servers.clone().find(|&server| self.models[server].master.is_none())?;
        let is_followed = servers.all(|it| it == master || self.models[it].master == Some(master));
        let is_named = self.sentinels().filter(|&machine| is_up[machine]).all(|machine| {
            let address = self.call(machine, "SENTINEL GET-MASTER-ADDR-BY-NAME main");
            address.ends_with(&format!(" {}", FIRST_PORT + master))
        });
        (is_followed && is_named).then_some(master)
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.network().log.iter().for_each(|(machine, line)| eprintln!("{machine}: {line}"));
        }
    }
}
