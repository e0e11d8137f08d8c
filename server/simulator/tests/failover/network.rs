//! The machines, the wires between them, and the [`Host`] that a Sentinel sees of them.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use fastrand::Rng;
use rondo_resp::{Arguments, Output};
use rondo_sentinel::{Host, Level, ScriptExit, SocketId};

/// Machines differ by port, which is this plus their index.
pub const FIRST_PORT: usize = 1000;
const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

#[derive(Clone, Default)]
pub struct Machine {
    pub is_up: bool,
    /// Machines reach those on the same side.
    pub side: u8,
    pub clock_offset_ms: i64,
    pub stalled_until_ms: u64,
    pub file: String,
    pub is_disk_full: bool,
}

pub enum Payload {
    Open,
    Data(Vec<u8>),
    Close,
}

pub struct Packet {
    pub to: SocketId,
    pub payload: Payload,
    due_ms: u64,
}

/// The two ends of a connection have ids that differ in the lowest bit.
pub struct End {
    pub machine: usize,
    pub is_open: bool,
    pub received_bytes: u64,
}

#[derive(Default)]
pub struct Network {
    pub now_ms: u64,
    pub random: Rng,
    pub most_delay_ms: u64,
    pub machines: Vec<Machine>,
    pub ends: Vec<End>,
    packets: Vec<Packet>,
    /// Each line of each machine's log.
    pub log: Vec<(usize, String)>,
    /// The scripts that were started. Their index is their process id.
    pub scripts: Vec<(String, Option<ScriptExit>)>,
}

impl Network {
    /// The other end opens when the first packet arrives.
    pub fn pair(&mut self, from: usize, to: usize) -> SocketId {
        let end = |(machine, is_open)| End { machine, is_open, received_bytes: 0 };
        self.ends.extend([(from, true), (to, false)].map(end));
        self.ends.len() - 2
    }

    pub fn dial(&mut self, from: usize, to: usize) -> SocketId {
        let socket = self.pair(from, to);
        self.post(socket, Payload::Open);
        socket
    }

    pub fn post_in_pieces(&mut self, from: SocketId, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let len = self.random.usize(1..=2 * bytes.len()).min(bytes.len());
            self.post(from, Payload::Data(bytes.split_off(..len).unwrap().into()));
        }
    }

    pub fn post(&mut self, from: SocketId, payload: Payload) {
        let due_ms = self.now_ms + self.random.u64(0..=self.most_delay_ms);
        self.packets.push(Packet { to: from ^ 1, payload, due_ms });
    }

    pub fn close(&mut self, socket: SocketId) {
        self.ends[socket].is_open = false;
        self.post(socket, Payload::Close);
    }

    pub fn crash(&mut self, machine: usize) {
        self.machines[machine].is_up = false;
        self.close_all(machine, &[]);
    }

    pub fn close_all(&mut self, machine: usize, spared: &[SocketId]) {
        for socket in (0..self.ends.len()).filter(|socket| !spared.contains(socket)) {
            if self.ends[socket].machine == machine && self.ends[socket].is_open {
                self.close(socket);
            }
        }
    }

    /// As in TCP, a partition holds packets back, and none overtakes another of its connection.
    pub fn take_due(&mut self) -> Vec<Packet> {
        let mut is_held = vec![false; self.ends.len()];
        let machine = |socket: SocketId| &self.machines[self.ends[socket].machine];
        let arrives = |packet: &mut Packet| {
            let (from, to) = (machine(packet.to ^ 1), machine(packet.to));
            is_held[packet.to] |=
                from.side != to.side || packet.due_ms.max(to.stalled_until_ms) > self.now_ms;
            !is_held[packet.to]
        };
        self.packets.extract_if(.., arrives).collect()
    }
}

pub struct Guest {
    pub network: Rc<RefCell<Network>>,
    pub machine: usize,
}

impl Host for Guest {
    fn clock_ms(&self) -> u64 {
        let network = self.network.borrow();
        ((1 << 40) + network.now_ms as i64 + network.machines[self.machine].clock_offset_ms) as u64
    }

    fn log(&mut self, _: Level, text: &str) {
        self.network.borrow_mut().log.push((self.machine, text.to_owned()));
    }

    fn set_log_level(&mut self, _: &str) {}

    fn save(&mut self, state: &str) -> io::Result<()> {
        let machine = &mut self.network.borrow_mut().machines[self.machine];
        if machine.is_disk_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        machine.file = state.to_owned();
        Ok(())
    }

    fn crash(&mut self) {
        self.network.borrow_mut().crash(self.machine);
    }

    fn resolve(&mut self, name: &str) -> Option<IpAddr> {
        (name == "known.test").then_some(LOOPBACK)
    }

    fn source_ip(&mut self, _: SocketAddr) -> Option<IpAddr> {
        Some(LOOPBACK)
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        Ok(self.network.borrow_mut().dial(self.machine, address.port() as usize - FIRST_PORT))
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        let network = &mut *self.network.borrow_mut();
        assert!(network.ends[socket].is_open, "a send on a closed socket");
        network.post(socket, Payload::Data(output.contiguous().into()));
    }

    fn close(&mut self, socket: SocketId) {
        let network = &mut *self.network.borrow_mut();
        assert!(network.ends[socket].is_open, "a socket was closed twice");
        network.close(socket);
    }

    fn is_executable(&self, path: &str) -> bool {
        path.starts_with("/bin/")
    }

    fn start_script(&mut self, words: &[String]) -> io::Result<i32> {
        let scripts = &mut self.network.borrow_mut().scripts;
        scripts.push((words.join("|"), None));
        Ok(scripts.len() as i32 - 1)
    }

    fn reap_script(&mut self, process: i32) -> Option<ScriptExit> {
        self.network.borrow().scripts[process as usize].1
    }

    fn kill_script(&mut self, process: i32) {
        self.network.borrow_mut().scripts[process as usize].1 =
            Some(ScriptExit { signal: 9, status: 0 });
    }

    fn demands_login(&self) -> bool {
        false
    }

    fn accepts_login(&self, _: &[u8], _: &[u8]) -> bool {
        true
    }

    fn refusal(&self, _: &[u8], _: &str, _: Arguments) -> Option<String> {
        None
    }
}
