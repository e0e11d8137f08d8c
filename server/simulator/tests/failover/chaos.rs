//! Random faults, then healing. `RONDO_SEEDS` sets how many seeds are run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::simulation::{SERVER_COUNT, Simulation};

#[test]
fn an_epoch_has_one_leader_and_healing_leaves_one_master_with_equal_replicas() {
    let seed_count = std::env::var("RONDO_SEEDS").map_or(12, |count| count.parse().unwrap());
    let outcomes = Vec::from_iter((0..seed_count).map(run_seed));
    let total = |place: usize| outcomes.iter().map(|counts| counts[place]).sum::<u64>();
    // Each seed begins with two full syncs.
    assert!(total(0) >= seed_count && total(1) > 3 * seed_count && total(2) > 3 * seed_count);
}

/// Returns how many elections were won, and how many full and partial syncs there were.
fn run_seed(seed: u64) -> [u64; 3] {
    let mut random = Rng::with_seed(seed);
    let sentinel_count = random.usize(3..=5);
    let mut simulation = Simulation::new(seed, sentinel_count, random.usize(1..=2), "");
    simulation.sentinels().for_each(|machine| shorten_tilt(&mut simulation, machine));
    simulation.is_under_load = true;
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
    simulation.is_under_load = false;
    simulation.run(3000);
    let is_equal = simulation.servers.windows(2).all(|pair| pair[0].data == pair[1].data);
    assert!(is_equal, "seed {seed} ended with a replica that differs from its master");
    let [full_count, partial_count] = simulation.syncs();
    [check_elections(&simulation, seed), full_count, partial_count]
}

fn shorten_tilt(simulation: &mut Simulation, machine: usize) {
    assert_eq!(simulation.call(machine, "SENTINEL DEBUG tilt-period 4000"), "+OK");
}

fn strike(simulation: &mut Simulation, random: &mut Rng) {
    let sentinel = random.usize(simulation.sentinels());
    let anyone = random.usize(..simulation.sentinels().end);
    let server = random.usize(..SERVER_COUNT);
    let master = simulation.servers.iter().position(|it| it.disk.master.is_none()).unwrap_or(0);
    let mut network = simulation.network();
    match random.u8(..17) {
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
        11..=14 if network.machines[server].is_up => {
            drop(network);
            disturb(simulation, server, random);
        }
        _ => {
            drop(network);
            heal(simulation);
        }
    }
}

fn disturb(simulation: &mut Simulation, server: usize, random: &mut Rng) {
    match random.u8(..3) {
        0 => simulation.servers[server].cut_link(),
        1 => simulation.servers[server].save(false),
        _ => {
            simulation.servers[server].save(true);
            restart(simulation, server);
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
fn check_elections(simulation: &Simulation, seed: u64) -> u64 {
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
    leaders.len() as u64
}
