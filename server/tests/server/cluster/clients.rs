//! Stock cluster clients, and the script that starts a cluster.

use std::process::Command;

use rondo_testkit::{Client, Port, Server, wait_until};

use super::support::{Kind, cluster};
use crate::BINARY;
use crate::libraries::run_tests_on;

fn run_library_tests(interpreter: &str, file: &str) {
    let nodes = cluster(&[Kind::Rondo; 3], &[], &[]);
    run_tests_on(&nodes[0].server, interpreter, file);
}

#[test]
fn redis_py_works() {
    run_library_tests("python/bin/python", "test_redis_py_cluster.py");
}

#[test]
fn ioredis_and_bullmq_work() {
    run_library_tests("bin/node", "cluster.test.mjs");
}

#[test]
fn redis_benchmark_reaches_every_master() {
    let nodes = cluster(&[Kind::Rondo; 3], &[], &[]);
    let line = "--cluster -n 600 -c 6 -r 100 -t set,get,incr,lpush,mset -q -p";
    let output = Command::new(Server::peer("redis/bin/redis-benchmark"))
        .args(line.split(' '))
        .arg(nodes[0].server.port().to_string())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("Cluster has 3 master nodes"), "{text}");
    assert_eq!(text.matches("requests per second").count(), 5, "{text}");
    assert!(nodes.iter().all(|node| !node.shows("INFO errorstats", "errorstat_")));
}

/// Stops the cluster when it is dropped.
struct Scripted {
    dir: tempfile::TempDir,
    ports: [[Port; 2]; 6],
}

impl Scripted {
    fn run(&self, words: &str) -> (bool, String) {
        let ports =
            self.ports.each_ref().map(|[port, bus]| format!("{}@{}", port.number(), bus.number()));
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/cluster"))
            .args(words.split(' '))
            .env("RONDO_SERVER", BINARY)
            .env("RONDO_CLUSTER_DIR", self.dir.path())
            .env("RONDO_CLUSTER_PORTS", ports.join(" "))
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.run("stop");
    }
}

#[test]
fn one_script_starts_stops_and_brings_back_a_cluster() {
    let ports = [(); 6].map(|()| [Port::reserve(), Port::reserve()]);
    let script = Scripted { dir: tempfile::tempdir().unwrap(), ports };
    let connect = |index: usize| Client::connect(script.ports[index][0].number());
    let succeeds = |words| assert_eq!(script.run(words), (true, String::new()));
    assert!(script.run("start --no-such-directive 1").1.contains("a node did not start"));
    succeeds("start --shards 1");
    assert!(script.run("start").1.contains("is running"));
    connect(0).unwrap().check_all("SET b 1\nWAIT 1 0 => :1");
    wait_until(|| connect(2).unwrap().call("CLUSTER NODES").text().matches("slave").count() == 3);
    succeeds("stop");
    assert!((0..6).all(|index| connect(index).is_err()));
    succeeds("start --shards 1");
    connect(0).unwrap().check("GET b", "1");
}
