//! Random faults, then healing. `RONDO_SEEDS` sets how many seeds are run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::simulation::{SERVER_COUNT, Simulation};

#[test]
fn an_epoch_has_one_leader_and_healing_leaves_one_master() {
    let seed_count = std::env::var("RONDO_SEEDS").map_or(12, |count| count.parse().unwrap());
    let elections: usize = (0..seed_count).map(run_seed).sum();
    assert!(elections as u64 >= seed_count, "only {elections} elections were won");
}

/// Returns how many elections were won.
fn run_seed(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let sentinel_count = random.usize(3..=5);
    let mut simulation = Simulation::new(seed, sentinel_count, random.usize(1..=2), "");
    simulation.sentinels().for_each(|machine| shorten_tilt(&mut simulation, machine));
    for _ in 0..30 {
        strike(&mut simulation, &mut random);
        simulation.run(random.u64(100..5000));
    }
    heal(&mut simulation);
    // What was held back arrives first, and may start one more failover.
    simulation.run(15_000);
    let has_settled = (0..30).any(|_| {
        let master = simulation.only_master();
        simulation.run(5000);
        master.is_some() && simulation.only_master() == master
    });
    assert!(has_settled, "seed {seed} did not end with one master");
    check_elections(&simulation, seed)
}

fn shorten_tilt(simulation: &mut Simulation, machine: usize) {
    assert_eq!(simulation.call(machine, "SENTINEL DEBUG tilt-period 4000"), "+OK");
}

fn strike(simulation: &mut Simulation, random: &mut Rng) {
    let sentinel = random.usize(simulation.sentinels());
    let anyone = random.usize(..simulation.sentinels().end);
    let master = simulation.models.iter().position(|model| model.master.is_none()).unwrap_or(0);
    let mut network = simulation.network();
    match random.u8(..13) {
        0 | 1 => network.machines.iter_mut().for_each(|machine| machine.side = random.u8(..2)),
        2 => network.machines[master].side = 2,
        3 => network.crash(master),
        4 => network.crash(anyone),
        5 => network.most_delay_ms = random.u64(..900),
        6 => network.machines[sentinel].clock_offset_ms += random.i64(-100_000..100_000),
        7 => network.machines[anyone].stalled_until_ms = network.now_ms + random.u64(..5000),
        8 => network.machines[sentinel].is_disk_full = true,
        9 | 10 => {
            drop(network);
            restart(simulation, anyone);
        }
        _ => {
            drop(network);
            heal(simulation);
        }
    }
}

fn restart(simulation: &mut Simulation, machine: usize) {
    simulation.network().crash(machine);
    repair(simulation, machine);
}

fn repair(simulation: &mut Simulation, index: usize) {
    let mut network = simulation.network();
    let machine = &mut network.machines[index];
    (machine.is_disk_full, machine.stalled_until_ms, machine.side) = (false, 0, 0);
    if !machine.is_up {
        drop(network);
        simulation.boot(index).unwrap();
        if index >= SERVER_COUNT {
            shorten_tilt(simulation, index);
        }
    }
}

fn heal(simulation: &mut Simulation) {
    simulation.network().most_delay_ms = 10;
    (0..simulation.sentinels().end).for_each(|machine| repair(simulation, machine));
}

/// A leader's epoch is that of its last vote, which was for itself.
fn check_elections(simulation: &Simulation, seed: u64) -> usize {
    let log = simulation.network().log.clone();
    let (mut epochs, mut leaders) = (BTreeMap::new(), BTreeMap::new());
    for (machine, line) in &log {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["+vote-for-leader", _, epoch] => _ = epochs.insert(machine, epoch),
            ["+elected-leader", ..] => {
                let epoch = epochs[machine];
                assert_eq!(leaders.insert(epoch, machine), None, "seed {seed}, epoch {epoch}");
            }
            _ => {}
        }
    }
    leaders.len()
}
