//! The real engine under random schedules. `RONDO_SEEDS` sets how many seeds each test tries.

mod memory;
mod one_order;
mod waiters;
mod walks;

use rondo_simulator::{Simulation, Socket};
use rondo_testkit::{Frame, encode, words};

/// Shard counts and ring capacities. A ring of two is nearly always full.
const MACHINES: [(usize, usize); 4] = [(2, 2), (5, 4), (5, 1024), (70, 8)];

fn for_each_simulation(test: impl Fn(&mut Simulation)) {
    on_machines(&MACHINES, test);
}

fn on_machines(machines: &[(usize, usize)], test: impl Fn(&mut Simulation)) {
    let seed_count = std::env::var("RONDO_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seed_count {
        for &(shards, ring_capacity) in machines {
            println!("seed {seed}, {shards} shards, a ring of {ring_capacity}");
            test(&mut Simulation::new(seed, shards, ring_capacity));
        }
    }
}

fn frames(lines: &[String]) -> Vec<u8> {
    lines.iter().flat_map(|line| encode(&words(line))).collect()
}

fn replies(simulation: &mut Simulation, socket: Socket) -> Vec<Frame> {
    let bytes = simulation.read(socket);
    let mut rest = bytes.as_slice();
    std::iter::from_fn(|| Frame::read(&mut rest).ok()).collect()
}

fn send(simulation: &mut Simulation, line: &str) -> Socket {
    let socket = simulation.connect();
    simulation.write(socket, &frames(&[line.to_owned()]));
    simulation.settle();
    socket
}

fn ask(simulation: &mut Simulation, line: &str) -> Frame {
    let socket = send(simulation, line);
    replies(simulation, socket).remove(0)
}

/// Sends each client's commands in packets of any size, with the cores running in between.
fn play(simulation: &mut Simulation, programs: &[Vec<String>]) -> Vec<Socket> {
    let sockets: Vec<_> = programs.iter().map(|_| simulation.connect()).collect();
    let mut unsent: Vec<_> = programs.iter().map(|program| frames(program)).zip(&sockets).collect();
    while !unsent.is_empty() {
        let index = simulation.rng.usize(..unsent.len());
        let (bytes, socket) = &mut unsent[index];
        let len = simulation.rng.usize(1..200).min(bytes.len());
        simulation.write(**socket, bytes.drain(..len).as_slice());
        unsent.retain(|(bytes, _)| !bytes.is_empty());
        for _ in 0..simulation.rng.usize(..30) {
            simulation.step();
        }
    }
    simulation.settle();
    sockets
}

/// Replaces `K` with a key, `L` with a list, `C` with a channel and `N` with a number.
fn fill(template: &str, rng: &mut fastrand::Rng) -> String {
    let word = |word: &str| match word {
        "K" | "L" | "C" => format!("{word}{}", rng.u8(..6)),
        "N" => rng.u8(1..9).to_string(),
        _ => word.to_owned(),
    };
    template.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// `len` picks from `templates`, each of which is commands joined by `; `.
fn program(templates: &[&str], len: usize, rng: &mut fastrand::Rng) -> Vec<String> {
    let picks: Vec<_> = (0..len).map(|_| *rng.choice(templates).unwrap()).collect();
    picks.iter().flat_map(|pick| pick.split("; ")).map(|line| fill(line, rng)).collect()
}
