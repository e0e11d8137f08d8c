//! Masters that resign: to shut down, or because they have come back with less than a replica has.

use rondo_cluster::protocol::BusRules;

use crate::network::Weather;
use crate::world::{World, rules};

/// So long that nobody notices a restart.
const TIMEOUT_MS: u64 = 15_000;

fn cluster(master_count: usize, replica_count: usize, seed: u64) -> World {
    let mut world = World::cluster(master_count, replica_count, rules(TIMEOUT_MS), seed);
    world.run(3000);
    world
}

/// The first master comes back with this offset.
fn restart_at(world: &mut World, offset: u64) {
    world.crash(0);
    world.hosts[0].offset = offset;
    world.start(0);
}

fn await_hand_over(world: &mut World) -> u64 {
    world.run_until(|world| {
        assert!(!world.bus(0).me().is_voter() || !world.bus(0).is_up(), "it served old data");
        world.master_of(0).is_some() && world.agree(&world.running())
    })
}

#[test]
fn a_master_that_has_lost_writes_hands_over_to_the_replica_with_most() {
    for seed in 0..12 {
        let master_count = [1, 2, 3][seed as usize % 3];
        let (laggard, heir) = (master_count, 2 * master_count);
        let mut world = cluster(master_count, master_count + 1, seed);
        world.network.weather = Weather { most_delay_ms: 1 + 5 * seed, ..Weather::CALM };
        world.hosts[laggard].is_lagging = true;
        world.run(1000);
        let kept = world.hosts[heir].offset;
        restart_at(&mut world, [0, kept - 1][seed as usize % 2]);
        assert!(await_hand_over(&mut world) < 3000, "seed {seed}");
        assert_eq!([0, laggard].map(|index| world.master_of(index)), [Some(heir); 2]);
        assert!(world.hosts[heir].offset >= kept);
    }
}

#[test]
fn a_master_with_all_its_data_stays_and_waits_no_longer_than_before() {
    let mut world = cluster(3, 3, 1);
    let offset = world.hosts[0].offset;
    restart_at(&mut world, offset);
    assert!(world.settle() < 2500 && world.winners.is_empty());
}

#[test]
fn a_silent_replica_is_awaited_for_the_node_timeout() {
    for returns in [true, false] {
        let mut world = cluster(3, 3, 2);
        world.network.move_hosts([3], 1);
        restart_at(&mut world, 0);
        world.run(TIMEOUT_MS / 3);
        assert!(!world.bus(0).is_up());
        if returns {
            world.network.move_hosts([3], 0);
            await_hand_over(&mut world);
        } else {
            assert!(world.run_until(|world| world.bus(0).is_up()) < TIMEOUT_MS);
        }
    }
}

#[test]
fn the_wait_for_an_election_goes_on_while_the_majority_is_missing() {
    let mut world = World::cluster(3, 3, rules(1000), 3);
    world.run(1000);
    world.network.move_hosts([1, 2], 1);
    restart_at(&mut world, 0);
    world.run(12_000);
    // By now the replica's data is too old for an election, unless that does not count.
    let rules = BusRules { validity_factor: 0, ..world.bus(3).rules().clone() };
    world.command(3, |bus| bus.set_rules(rules));
    world.network.move_hosts([1, 2], 0);
    await_hand_over(&mut world);
}

#[test]
fn a_master_whose_replica_never_stands_serves_in_the_end() {
    let mut world = World::cluster(3, 3, rules(1000), 4);
    world.run(1000);
    world.hosts[3].is_lagging = true;
    world.run(22_000);
    restart_at(&mut world, 0);
    assert!(world.settle() > 5000 && world.winners.is_empty());
}

#[test]
fn a_master_that_resigns_holds_its_writes_until_it_is_replaced() {
    for master_count in [1, 3] {
        let mut world = cluster(master_count, master_count, 5);
        world.command(0, |bus| bus.resign(6000));
        let span_ms = world.run_until(|world| {
            assert!(world.bus(0).hold().is_some() || world.master_of(0).is_some());
            world.master_of(0) == Some(master_count) && world.agree(&world.running())
        });
        assert!(span_ms < 2000 && world.bus(0).hold().is_none(), "{span_ms}");
    }
}

#[test]
fn a_master_that_crashes_again_in_the_election_is_still_replaced_soon() {
    for seed in 0..12 {
        let mut world = cluster(1 + seed as usize % 2, 2, seed);
        restart_at(&mut world, 0);
        world.run(100 + 40 * seed);
        world.crash(0);
        world.run(700);
        world.start(0);
        assert!(await_hand_over(&mut world) < 5000, "seed {seed}");
    }
}

#[test]
fn a_replica_that_was_ahead_of_its_serving_master_does_not_count() {
    let mut world = cluster(3, 3, 6);
    world.hosts[0].offset = 1_000_000;
    world.run(1000);
    world.hosts[3].is_lagging = true;
    world.network.move_hosts([3], 1);
    restart_at(&mut world, 0);
    world.run_until(|world| world.bus(0).is_up());
    world.network.move_hosts([3], 0);
    world.run(TIMEOUT_MS);
    let offset = world.hosts[0].offset;
    restart_at(&mut world, offset);
    assert!(world.settle() < 2500 && world.winners.is_empty());
}
