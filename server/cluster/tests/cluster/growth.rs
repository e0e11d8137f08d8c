//! How the time to converge and the traffic grow with the cluster, in simulated time.

use crate::network::Weather;
use crate::world::{World, rules};

const TIMEOUT_MS: u64 = 15_000;
const QUIET_MS: u64 = 15_000;

/// Half of the hosts are masters. Gives a row of the report.
fn measure(host_count: usize) -> String {
    let master_count = host_count / 2;
    let mut world = World::new(host_count, rules(TIMEOUT_MS), 1);
    world.network.weather = Weather { loss: 0.001, ..Weather::CALM };
    world.hosts[1..].iter_mut().for_each(|host| host.file = None);
    let join_ms = world.introduce(master_count);
    world.add_replicas(master_count);

    world.run(TIMEOUT_MS);
    (world.sent_bytes, world.sent_packets) = (0, 0);
    world.run(QUIET_MS);
    let each_second = |total: u64| total as f64 / host_count as f64 / (QUIET_MS / 1000) as f64;
    let (packets, kilobytes) =
        (each_second(world.sent_packets), each_second(world.sent_bytes) / 1e3);

    // One master in a hundred is cut off, and the first of those loses power too.
    let lost = 0..master_count.div_ceil(100);
    world.crash(0);
    world.network.move_hosts(lost.clone(), 1);
    let majority = Vec::from_iter(lost.end..host_count);
    let failover_ms = world.run_until(|world| world.agree(&majority));
    world.start(0);
    world.network.move_hosts(lost.clone(), 0);
    let heal_ms = world.settle();
    assert_eq!(world.winners.len(), lost.len());
    assert!(lost.clone().all(|index| world.master_of(index) == Some(master_count + index)));

    let [join, failover, heal] = [join_ms, failover_ms, heal_ms].map(|ms| ms as f64 / 1e3);
    let lost = lost.len();
    format!(
        "| {host_count} | {join:.1} | {packets:.1} | {kilobytes:.1} | {lost} | {failover:.1} | {heal:.1} |"
    )
}

#[test]
fn twenty_hosts_go_through_the_report() {
    println!("{}", measure(20));
}

/// `RONDO_SIZES` lists the sizes.
#[test]
#[ignore = "takes minutes and gigabytes"]
fn report() {
    let sizes = std::env::var("RONDO_SIZES").unwrap_or("6 30 100 300 1000".to_owned());
    println!(
        "| Nodes | Join, s | Packets/s sent by a node | kB/s sent by a node | Masters lost | Failover, s | Healing, s |"
    );
    println!("{}|", "|---".repeat(7));
    sizes.split_whitespace().for_each(|size| println!("{}", measure(size.parse().unwrap())));
}
