//! Random faults, then healing. `RONDO_SEEDS` sets how many seeds are run.

use rondo_cluster::protocol::FailoverMode;

use crate::network::Weather;
use crate::world::{World, rules};

const TIMEOUT_MS: u64 = 1000;
const FAULT_COUNT: usize = 14;

fn strike(world: &mut World) {
    let (rng, count) = (&mut world.network.rng, world.hosts.len());
    let (fault, index) = (rng.u8(..10), rng.usize(..count));
    let is_running = world.hosts[index].bus.is_some();
    match fault {
        0..3 if is_running => {
            world.crash(index);
            // It may lose none, half or all of its data.
            world.hosts[index].offset = world.hosts[index].offset * u64::from(fault) / 2;
        }
        3 | 4 => {
            let hosts = rng.choose_multiple(0..count, 1 + index / 2);
            world.network.move_hosts(hosts, fault.into());
        }
        5 | 6 => heal(world),
        // It is refused on a master.
        7 if is_running => _ = world.command(index, |bus| bus.fail_over(FailoverMode::Orderly)),
        8 if is_running => _ = world.command(index, |bus| bus.fail_over(FailoverMode::Force)),
        _ => restart_all(world),
    }
}

fn restart_all(world: &mut World) {
    for index in 0..world.hosts.len() {
        if world.hosts[index].bus.is_none() {
            world.start(index);
        }
    }
}

fn heal(world: &mut World) {
    world.network.move_hosts(0..world.hosts.len(), 0);
    restart_all(world);
}

#[test]
fn an_epoch_has_one_winner_and_each_slot_one_owner_after_healing() {
    let seed_count = std::env::var("RONDO_SEEDS").map_or(6, |count| count.parse().unwrap());
    let mut election_count = 0;
    for seed in 0..seed_count {
        println!("seed {seed}");
        let (masters, replicas) = [(3, 3), (3, 6), (5, 7)][seed as usize % 3];
        let mut world = World::cluster(masters, replicas, rules(TIMEOUT_MS), seed);
        let most_delay_ms = [5, 60][seed as usize % 2];
        world.network.weather = Weather { most_delay_ms, loss: 0.03, breakage: 0.005 };
        world.fragility = 0.005;
        for _ in 0..FAULT_COUNT {
            strike(&mut world);
            let span_ms = world.network.rng.u64(..3 * TIMEOUT_MS);
            world.run(span_ms);
        }

        (world.network.weather, world.fragility) = (Weather::CALM, 0.0);
        heal(&mut world);
        world.run(TIMEOUT_MS);
        world.settle();
        let owners = world.running().into_iter().filter(|&it| world.bus(it).me().is_voter());
        assert_eq!(owners.count(), masters);
        election_count += world.winners.len() as u64;
    }
    assert!(election_count >= seed_count, "only {election_count} elections were won");
}
