//! Stock cluster clients, and the script that starts a cluster.

use std::process::Command;

use super::*;
use crate::libraries::run_tests_on;

#[test]
fn redis_py_works() {
    let nodes = cluster(&[Rondo; 3], &[], &[]);
    run_tests_on(&nodes[0].server, "python/bin/python", "test_redis_py_cluster.py");
}

#[test]
fn ioredis_and_bullmq_work() {
    let nodes = cluster(&[Rondo; 3], &[], &[]);
    run_tests_on(&nodes[0].server, "bin/node", "cluster.test.mjs");
}

#[test]
fn redis_benchmark_reaches_every_master() {
    let nodes = cluster(&[Rondo; 3], &[], &[]);
    let line = "--cluster -n 600 -c 6 -r 100 -t set,get,incr,lpush,mset -q -p";
    let mut command = Command::new(Server::peer("redis/bin/redis-benchmark"));
    let text = output_of(command.args(line.split(' ')).arg(nodes[0].server.port().to_string()));
    assert!(text.contains("Cluster has 3 master nodes"), "{text}");
    assert_eq!(text.matches("requests per second").count(), 5, "{text}");
    assert!(nodes.iter().all(|node| !node.shows("INFO errorstats", "errorstat_")));
}

#[test]
fn one_script_starts_stops_and_brings_back_a_cluster() {
    let ports = [(); 6].map(|()| [Port::reserve(), Port::reserve()]);
    let dir = tempfile::tempdir().unwrap();
    let run = |words: &str| {
        let ports =
            ports.each_ref().map(|[port, bus]| format!("{}@{}", port.number(), bus.number()));
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/cluster"))
            .args(words.split(' '))
            .env("RONDO_SERVER", BINARY)
            .env("RONDO_CLUSTER_DIR", dir.path())
            .env("RONDO_CLUSTER_PORTS", ports.join(" "))
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
    };
    scopeguard::defer!(_ = run("stop"));
    let connect = |index: usize| Client::connect(ports[index][0].number());
    let succeeds = |words| assert_eq!(run(words), (true, String::new()));
    assert!(run("start --no-such-directive 1").1.contains("a node did not start"));
    succeeds("start --shards 1");
    assert!(run("start").1.contains("is running"));
    connect(0).unwrap().check_all("SET b 1\nWAIT 1 0 => :1");
    wait_until(|| connect(2).unwrap().call("CLUSTER NODES").text().matches("slave").count() == 3);
    succeeds("stop");
    assert!((0..6).all(|index| connect(index).is_err()));
    succeeds("start --shards 1");
    connect(0).unwrap().check("GET b", "1");
}
