//! The alert rules and the dashboard in `tuning/monitoring`, under a real Prometheus.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::eviction::{fill_keys, for_each, limit};
use crate::monitoring::http;
use crate::support::*;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn program(name: &str) -> Command {
    let default = || Path::new(PROJECT).join("target/prometheus");
    let path = env::var_os("RONDO_PROMETHEUS").map_or_else(default, Into::into).join(name);
    assert!(path.exists(), "{} is missing: run scripts/install-prometheus", path.display());
    Command::new(path)
}

fn shipped(name: &str) -> PathBuf {
    Path::new(PROJECT).join("tuning/monitoring").join(name)
}

#[test]
fn the_alert_rules_pass_their_tests() {
    output_of(program("promtool").args(["check", "rules"]).arg(shipped("alerts.yml")));
    output_of(program("promtool").args(["test", "rules"]).arg(shipped("alerts.test.yml")));
    let names = |file: &str, lead: &str| {
        let text = fs::read_to_string(shipped(file)).unwrap();
        BTreeSet::from_iter(text.lines().filter_map(|it| Some(it.split_once(lead)?.1.to_owned())))
    };
    assert_eq!(names("alerts.yml", "- alert: "), names("alerts.test.yml", "- alertname: "));
}

/// A master that has used every feature, its replica, and a cluster node that has no slots.
fn start_servers(metrics_ports: &[Port; 3]) -> [Server; 3] {
    let start = |port: &Port, line: &str| {
        let line = format!("--metrics-port {} {line}", port.number());
        Server::start(BINARY, 2, &Vec::from_iter(line.split(' ')))
    };
    let options = "--appendonly yes --repl-diskless-sync-delay 0 --slowlog-log-slower-than 0";
    let master = start(&metrics_ports[0], options);
    let replica = start(&metrics_ports[1], &format!("--replicaof 127.0.0.1 {}", master.port()));
    let client = &mut master.client();
    client.check_all(
        r#"PREFIX SET key => +OK
           PREFIX SET "a \"b\"\n\\" => +OK
           LEASE.GET page 100000
           LEASE.SET page 0 stale => nil"#,
    );
    client.check_start("NONSENSE", "-ERR");
    limit(client, 600_000, "allkeys-lru");
    fill_keys(client, "key", 0..200, "");
    for_each(client, 0..2000, |number| format!("GET key{}", number % 200));
    [master, replica, start(&metrics_ports[2], "--cluster-enabled yes")]
}

/// The answer to a request for Prometheus's API, or null while that is not up.
fn ask(port: &Port, path: &str) -> Value {
    if Client::connect(port.number()).is_err() {
        return Value::Null;
    }
    let response = http(port, &format!("GET /api/v1/{path} HTTP/1.0\r\n\r\n"));
    let body = response.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    serde_json::from_str(body).unwrap_or_default()
}

/// Waits until a query finds some series, and returns the labels of the first.
#[track_caller]
fn await_series(port: &Port, query: &str) -> Value {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let started = Instant::now();
    loop {
        let answer = ask(port, &format!("query?query={escaped}"));
        if let Some(series) = answer["data"]["result"].get(0) {
            return series["metric"].clone();
        }
        assert!(
            answer["errorType"] != "bad_data" && started.elapsed() < PATIENCE,
            "{query}: {answer}"
        );
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn every_query_of_the_dashboard_and_the_rules_finds_its_series() {
    let (folder, port, metrics_ports) =
        (Folder::new(), Port::reserve(), [(); 3].map(|()| Port::reserve()));
    let address = |port: &Port| format!("127.0.0.1:{}", port.number());
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [shipped("alerts.yml")],
        "scrape_configs": [
            {"job_name": "rondo", "static_configs": [{"targets": metrics_ports.each_ref().map(address)}]},
        ],
    });
    fs::write(folder.path("prometheus.yml"), config.to_string()).unwrap();
    let mut command = program("prometheus");
    command.current_dir(folder.path("")).stderr(Stdio::null());
    command.args(["--config.file=prometheus.yml", "--web.listen-address", &address(&port)]);
    // Debian's build would otherwise keep its data under /var/lib.
    command.arg("--storage.tsdb.path=data");
    let _prometheus = scopeguard::guard(command.spawn().unwrap(), |mut child| {
        _ = (child.kill(), child.wait());
    });
    let _servers = start_servers(&metrics_ports);

    let dashboard = fs::read_to_string(shipped("dashboard.json")).unwrap();
    let dashboard = dashboard.replace("$instance", ".+").replace("$__rate_interval", "5m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = Vec::from_iter(panels.filter_map(|panel| panel["targets"].as_array()).flatten());
    assert!(targets.len() > 40);
    for target in targets {
        await_series(&port, target["expr"].as_str().unwrap());
    }

    let rules = ask(&port, "rules");
    let queries = rules["data"]["groups"][0]["rules"].as_array().unwrap().iter();
    let queries =
        queries.map(|rule| &rule["query"]).chain([&dashboard["templating"]["list"][1]["query"]]);
    let words = queries.flat_map(|query| {
        query.as_str().unwrap().split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
    });
    for metric in words.filter(|word| word.starts_with("redis_") || word.starts_with("rondo_")) {
        await_series(&port, metric);
    }

    let alert = await_series(&port, r#"ALERTS{alertname="RondoClusterDown"}"#);
    assert_eq!(alert["instance"], address(&metrics_ports[2]));
    let replica = await_series(
        &port,
        r#"redis_instance_info{role="slave"} and on (instance) redis_master_link_up == 1"#,
    );
    assert_eq!(replica["instance"], address(&metrics_ports[1]));
    let prefix = await_series(&port, r#"rondo_prefix_keys{prefix=~"(?s)a.*"}"#);
    assert_eq!(prefix["prefix"], "a \"b\"\n\\");
    for query in [
        r#"redis_latency_percentiles_usec{cmd="get",quantile="99.9"} > 0"#,
        r#"redis_commands_latencies_usec_bucket{cmd="get",le="+Inf"} == 2000"#,
        "redis_slowlog_length == 128 and rondo_slow_commands_total > 2000",
        "rondo_active_leases == 1 and rondo_refused_lease_fills_total == 1",
    ] {
        await_series(&port, query);
    }
}
