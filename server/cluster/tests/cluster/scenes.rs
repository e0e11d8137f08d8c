//! One rule of the protocol at a time.

use rondo_cluster::protocol::{Bus, BusRules, FailoverMode, SlotChange};

use crate::world::{World, rules};

const TIMEOUT_MS: u64 = 1000;

fn cluster(master_count: usize, replica_count: usize) -> World {
    World::cluster(master_count, replica_count, rules(TIMEOUT_MS), 7)
}

fn is_master(world: &World, index: usize) -> bool {
    world.bus(index).me().is_voter()
}

#[test]
fn the_replica_with_most_of_the_stream_takes_over_and_the_rest_follow() {
    for (laggard, heir) in [(3, 6), (6, 3)] {
        let mut world = cluster(3, 4);
        world.hosts[laggard].is_lagging = true;
        world.run(TIMEOUT_MS);
        world.crash(0);
        let span_ms = world.settle();
        assert!((TIMEOUT_MS..2 * TIMEOUT_MS).contains(&span_ms), "{span_ms}");
        world.start(0);
        world.settle();
        assert_eq!([0, laggard].map(|index| world.master_of(index)), [Some(heir); 2]);
    }
}

#[test]
fn a_replica_with_old_data_or_that_is_told_not_to_stays_a_replica() {
    let mut world = cluster(3, 4);
    let rules = BusRules { never_fails_over: true, ..world.bus(6).rules().clone() };
    world.command(6, |bus| bus.set_rules(rules));
    world.hosts[3].is_lagging = true;
    world.run(22 * TIMEOUT_MS);
    world.crash(0);
    world.run(6 * TIMEOUT_MS);
    assert!(world.winners.is_empty() && !world.bus(1).is_up());
    assert!(world.command(3, |bus| bus.fail_over(FailoverMode::Orderly)).is_err());
    world.command(3, |bus| bus.fail_over(FailoverMode::Force)).unwrap();
    world.settle();
    assert!(is_master(&world, 3));
}

#[test]
fn a_replica_that_has_stopped_neither_stands_nor_delays_another() {
    for (stopped, heir) in [(3, 6), (6, 3)] {
        let mut world =
            World::cluster(3, 4, BusRules { validity_factor: 0, ..rules(TIMEOUT_MS) }, 7);
        // With more of the stream, it would otherwise go first.
        (world.hosts[stopped].has_stopped, world.hosts[heir].is_lagging) = (true, true);
        world.run(TIMEOUT_MS);
        assert!(world.command(stopped, |bus| bus.fail_over(FailoverMode::Orderly)).is_err());
        world.crash(0);
        let span_ms = world.settle();
        assert!(span_ms < 2 * TIMEOUT_MS, "{span_ms}");
        assert_eq!(world.master_of(stopped), Some(heir));
    }
}

#[test]
fn a_minority_goes_down_and_elects_nobody_unless_it_is_ordered_to() {
    let mut world = cluster(3, 3);
    world.network.move_hosts([0, 4], 1);
    let span_ms = world.run_until(|world| !world.bus(0).is_up());
    assert!((TIMEOUT_MS..2 * TIMEOUT_MS).contains(&span_ms), "{span_ms}");
    world.run(6 * TIMEOUT_MS);
    assert!(is_master(&world, 3) && !is_master(&world, 4));
    world.take_over(4);
    assert!(is_master(&world, 4));

    world.network.move_hosts([0, 4], 0);
    world.run_until(|world| {
        assert!(!is_master(world, 0) || !world.bus(0).is_up(), "the old master took writes");
        world.agree(&world.running())
    });
    assert_eq!([0, 1].map(|index| world.master_of(index)), [Some(3), Some(4)]);
}

#[test]
fn without_full_coverage_the_other_slots_stay_up() {
    let rules = BusRules { requires_full_coverage: false, ..rules(TIMEOUT_MS) };
    let mut world = World::cluster(3, 0, rules, 7);
    world.crash(0);
    world.run_until(|world| world.bus(1).health_counts().failed_slots == 5461);
    assert!(world.bus(1).is_up());
}

#[test]
fn a_manual_failover_waits_for_the_whole_stream_or_gives_up() {
    let mut world = cluster(3, 3);
    world.hosts[3].is_lagging = true;
    world.run(TIMEOUT_MS);
    world.command(3, |bus| bus.fail_over(FailoverMode::Orderly)).unwrap();
    world.run_until(|world| world.bus(0).hold().is_some());
    world.run_until(|world| world.bus(0).hold().is_none());
    assert!(is_master(&world, 0));

    world.command(3, |bus| bus.fail_over(FailoverMode::Orderly)).unwrap();
    world.run(TIMEOUT_MS);
    let final_offset = world.hosts[0].offset;
    world.hosts[3].is_lagging = false;
    world.run_until(|world| is_master(world, 3));
    assert_eq!(world.hosts[3].offset, final_offset);
    world.settle();
    assert_eq!((world.master_of(0), world.bus(0).hold()), (Some(3), None));
}

#[test]
fn one_spare_replica_moves_to_a_master_that_has_lost_its_own() {
    let mut world = cluster(3, 5);
    world.crash(5);
    world.run(15 * TIMEOUT_MS);
    let mut masters = [3, 4, 6, 7].map(|index| world.master_of(index).unwrap());
    masters.sort_unstable();
    assert!(masters == [0, 0, 1, 2] || masters == [0, 1, 1, 2], "{masters:?}");
}

#[test]
fn masters_that_claim_one_slot_in_one_epoch_settle_it() {
    let mut world = World::new(3, rules(TIMEOUT_MS), 7);
    for (index, slots) in [0..6000, 5000..12000, 11000..16384].into_iter().enumerate() {
        world.command(index, |bus| bus.change_slots(slots, true)).unwrap();
        world.command(index, |bus| bus.meet([127, 0, 0, 1].into(), 1, 1));
    }
    world.settle();
    let [one, two, three] = [0, 1, 2].map(|index| world.bus(index).me().config_epoch);
    assert!(one != two && two != three && one != three);
    let lost = [0, 1, 2].map(|index| world.command(index, Bus::take_lost_slots).len());
    assert_eq!(lost.iter().sum::<usize>(), 2000);
}

#[test]
fn a_moved_slot_reaches_a_replica_that_missed_it_before_that_one_is_elected() {
    let mut world = cluster(3, 3);
    let (source, target) = (world.id(0), world.id(1));
    world.network.move_hosts([3], 1);
    for change in [SlotChange::Importing(source.as_bytes()), SlotChange::Node(target.as_bytes())] {
        world.command(1, |bus| bus.set_slot(9, change, false)).unwrap();
    }
    world.run(100);
    assert_eq!(Vec::from_iter(world.command(0, Bus::take_lost_slots).iter()), [9]);
    world.crash(0);
    world.network.move_hosts([3], 0);
    world.settle();
    assert_eq!(world.bus(3).me().slot_count(), 5460);
}

#[test]
fn a_source_saves_the_end_of_a_move_that_gossip_brings() {
    let mut world = cluster(3, 0);
    let (source, target) = (world.id(0), world.id(1));
    world.command(1, Bus::bump_epoch);
    world.run(TIMEOUT_MS);
    world
        .command(0, |bus| bus.set_slot(0, SlotChange::Migrating(target.as_bytes()), true))
        .unwrap();
    for change in [SlotChange::Importing(source.as_bytes()), SlotChange::Node(target.as_bytes())] {
        world.command(1, |bus| bus.set_slot(0, change, false)).unwrap();
    }
    world.run(100);
    let file = world.hosts[0].file.as_ref().unwrap();
    assert!(file.contains(" connected 1-5460\n"), "{file}");
}

#[test]
fn a_forgotten_node_is_forgotten_by_all_and_can_meet_again() {
    let mut world = cluster(3, 1);
    let id = world.id(3);
    world.command(1, |bus| bus.forget(id.as_bytes())).unwrap();
    world.command(3, |bus| bus.reset(false, true)).unwrap();
    world.run(5 * TIMEOUT_MS);
    let knows = |index| world.bus(index).table().find(&id).is_some();
    assert_eq!([0, 1, 2].map(knows), [false; 3]);
    world.run(60_000);
    world.command(3, |bus| bus.meet([127, 0, 0, 1].into(), 1, 1));
    world.settle();
}

#[test]
fn messages_reach_all_or_the_shard_and_a_backlog_costs_its_link() {
    let mut world = cluster(3, 4);
    world.command(3, |bus| bus.publish(b"news", b"all", false));
    world.command(3, |bus| bus.publish(b"b", b"shard", true));
    world.run(100);
    let counts = Vec::from_iter(world.hosts.iter().map(|host| host.messages.len()));
    assert_eq!(counts, [2, 1, 1, 0, 1, 1, 2]);

    world.network.move_hosts([6], 1);
    for _ in 0..3 {
        world.command(3, |bus| bus.publish(b"b", &[0; 700_000], true));
    }
    world.run(100);
    assert_eq!((world.bus(3).counts.overflows, world.hosts[0].messages.len()), (1, 5));
}
