//! Runs `rondo-tune capacity` and `compare`, and holds the plans against real servers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_bench::Options;
use rondo_testkit::{Port, Server, cannot_run, wait_until};
use serde_json::Value;
use tempfile::TempDir;

const TUNE: &str = env!("CARGO_BIN_EXE_rondo-tune");

/// Gives the folder of results with the config and the messages. The exit status is not checked,
/// since whether any rate is reached depends on the machine's load.
fn capacity(arguments: &[&str], top: &str, demand: &str) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let experiment = format!(
        "repeats = 1\nseconds = 0.02\nkeys = 100\nwarmup_operations = 0\n{top}\n\
         [capacity]\np99_ms = 60000\nrate_steps = 1\nconnections = 2\nshards = 1\n{demand}"
    );
    fs::write(folder.path().join("x.toml"), experiment).unwrap();
    // Half of the reads go round 10 keys, and the others round 1,000.
    let keys = (0..4000).map(|at| format!("a{}\nb{}\n", at % 10, at % 1000));
    fs::write(folder.path().join("keys.txt"), String::from_iter(keys)).unwrap();
    let value = |at| format!("{{\"id\":{at},\"text\":\"{}\"}}\r\n", "the same words ".repeat(20));
    fs::write(folder.path().join("values.txt"), String::from_iter((0..2000).map(value))).unwrap();
    let mut command = Command::new(TUNE);
    command.args(["capacity", "x.toml", "-o", "."]).args(arguments).current_dir(&folder);
    let output = command.output().unwrap();
    let config = fs::read(folder.path().join("capacity.conf")).unwrap_or_default();
    (folder, String::from_utf8([config, output.stderr].concat()).unwrap())
}

fn plan(folder: &TempDir, printed: &str) -> Value {
    let text = fs::read_to_string(folder.path().join("capacity.json")).expect(printed);
    serde_json::from_str::<Value>(&text).unwrap()["capacity"].take()
}

fn on_redis(fill: &str, mix: &str) -> String {
    let program = Server::peer("redis/bin/redis-server");
    format!(
        "fill = '{fill}'\nmix.m = '{mix}'\nserver = {{ product = 'redis', program = {program:?} }}"
    )
}

/// Cargo builds the server beside the tool when it tests the whole workspace.
fn rondo() -> Option<PathBuf> {
    let program = Some(Path::new(TUNE).with_file_name("rondo-server")).filter(|path| path.exists());
    if program.is_none() {
        cannot_run("rondo-server is not built");
    }
    program
}

#[test]
fn the_planned_cluster_holds_its_keys() {
    let Some(program) = rondo() else { return };
    let fill = "SET __key__ __value__ EX 3600";
    let top = format!("fill = '{fill}'\nmix.m = 'GET __key__'");
    let demand = "keys = 20_000\nsample_keys = 5000\nvalue_size = 4000\nnode_memory = '100mb'";
    let (folder, text) = capacity(&["--rondo", program.to_str().unwrap()], &top, demand);
    let masters = plan(&folder, &text)["nodes"]["masters"].as_u64().unwrap();
    assert!(masters >= 3 && text.contains("\nsave \"\"\n"), "{text}");

    let buses = Vec::from_iter((0..masters).map(|_| Port::reserve()));
    let nodes = Vec::from_iter(buses.iter().map(|bus| {
        let mut command = Command::new(&program);
        command.arg(folder.path().join("capacity.conf"));
        Server::from_command(command, &["--cluster-port", &bus.number().to_string()])
    }));
    let mut create = Command::new(Server::peer("redis/bin/redis-cli"));
    create.args(["--cluster-yes", "--cluster", "create"]);
    let created = create
        .args(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port())))
        .output()
        .unwrap();
    assert!(created.status.success(), "{created:?}");
    let is_up = |node: &Server| node.client().call("CLUSTER INFO").text().contains("state:ok");
    wait_until(|| nodes.iter().all(is_up));
    let load = Options {
        port: nodes[0].port(),
        cluster: true,
        fill: true,
        commands: vec![fill.into()],
        keys: 20_000,
        value_size: 4000,
        connections: 2,
        depth: 16,
        ..Options::default()
    };
    rondo_tune::server::run_load(&load).unwrap();
    assert_eq!(
        nodes.iter().map(|node| node.client().call("DBSIZE").integer()).sum::<i64>(),
        20_000
    );
}

#[test]
fn sizes_a_cache_by_a_trace_and_plans_for_each_named_peer() {
    let Some(program) = rondo() else { return };
    let redis = Server::peer("redis/bin/redis-server");
    let programs = ["--rondo", program.to_str().unwrap(), "--redis", redis.to_str().unwrap()];
    let run = |goal| {
        let arguments = [&programs[..], &["--trace", "keys.txt", "--hit-rate", goal]].concat();
        capacity(&arguments, "fill = 'SET __key__ __value__'\nmix.m = 'GET __key__'", "")
    };
    let (folder, text) = run("45%");
    let plan = plan(&folder, &text);
    assert_eq!((&plan["keys"], &plan["peers"][0][0]), (&20.into(), &"Redis".into()));
    let has_rate = !plan["peers"][0][1]["rate"].is_null();
    let peer = if has_rate { "# With Redis: 1 ×" } else { "# With Redis: no plan" };
    let parts = ["maxmemory-policy allkeys-lru", "allkeys-adaptive in ", peer];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(
        run("0.9")
            .1
            .contains("no cache gets 90%: each key's first read misses, which leaves 87.4%")
    );
}

#[test]
fn sizes_a_cache_by_a_live_curve_and_weighs_compression() {
    let Some(program) = rondo() else { return };
    let live = Server::start(
        &program,
        1,
        &["--requirepass", "secret", "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"],
    );
    let (address, password) = (format!("127.0.0.1:{}", live.port()), Some("secret".into()));
    let load = Options {
        port: live.port(),
        password,
        keys: 2000,
        value_size: 1000,
        operations: Some(20_000),
        read_through: true,
        connections: 2,
        depth: 64,
        ..Options::default()
    };
    rondo_tune::server::run_load(&load).unwrap();
    let run = |more: &[&str]| {
        let arguments = [&["--rondo", program.to_str().unwrap(), "-a", "secret"], more].concat();
        let top = "fill = 'SET __key__ __value__'\nmix.m = 'GET __key__'";
        capacity(&arguments, top, "value_size = 1000\nsample_keys = 2000")
    };
    let (folder, text) = run(&["--live", &address, "--hit-rate", "50%", "--values", "values.txt"]);
    // Under uniform reads, a hit rate of a half takes a little over half of the keys.
    assert!((700..2000).contains(&plan(&folder, &text)["keys"].as_u64().unwrap()), "{text}");
    let saving = text.lines().find(|line| line.contains("of the given values: ")).expect(&text);
    assert!(saving.contains("value-compression"), "{saving}");
    assert!(run(&["--live", &address, "--hit-rate", "99.9%"]).1.contains("out of reach"));
    assert!(run(&[]).1.contains("are for --live"));
}

#[test]
fn compares_with_each_named_peer_in_one_command() {
    let Some(program) = rondo() else { return };
    let folder = tempfile::tempdir().unwrap();
    let config = "port 1\r\nMAXMEMORY 100mb\r\n";
    fs::write(folder.path().join("redis.conf"), config).unwrap();
    let mut command = Command::new(TUNE);
    command.args("compare --keys 100 --seconds 0.02 --config redis.conf --rondo".split(' '));
    command.arg(program).arg("--valkey").arg(Server::peer("valkey/bin/valkey-server"));
    let output = command.current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let read = |name| fs::read_to_string(folder.path().join("compare-results").join(name)).unwrap();
    for text in [text, read("run.html")] {
        let parts = [
            "Valkey, depth 1: ",
            "Valkey, depth 16: ",
            "× that of Rondo",
            "CPU for each operation: ",
        ];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    }
    let json: Value = serde_json::from_str(&read("run.json")).unwrap();
    let cases = json["sweeps"][0]["cases"].as_array().unwrap();
    assert!(cases.len() == 4 && cases.iter().all(|case| case["maxmemory"] == 100 << 20), "{json}");
    assert!(read("twitter-52.toml").contains("\nkeys = 100\n"));
}

#[test]
fn refuses_data_that_expires_or_that_no_cluster_can_spread() {
    let expiring = on_redis(
        "SET __key__ v PX 1 ; EVAL \"for i = 1, 2e5 do end\" 0 ; GET key:000000000000",
        "PING",
    );
    let (_, text) = capacity(&[], &expiring, "keys = 100");
    assert!(text.contains("keys of fill expired"), "{text}");
    let one_slot = on_redis("SET {all}:__index__ __value__", "PING");
    let demand = "keys = 100_000\nsample_keys = 1000\nvalue_size = 4000\nnode_memory = '200mb'";
    let (_, text) = capacity(&[], &one_slot, demand);
    assert!(text.contains("is always in one slot"), "{text}");
}

#[test]
fn counts_the_deadlines_that_only_the_load_sets() {
    let counted_bytes = |mix| {
        let (folder, text) = capacity(&[], &on_redis("SET __key__ v", mix), "keys = 5000");
        let samples = plan(&folder, &text)["memory"]["samples"].take();
        samples.as_array().unwrap().last().unwrap()["counted_bytes"].as_f64().unwrap()
    };
    assert!(counted_bytes("3: GETEX __key__ EX 999") > counted_bytes("GET __key__") + 8.0 * 5000.0);
}
