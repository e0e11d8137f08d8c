//! The slow log, latency, `MONITOR` and the metrics port.

use crate::support::*;
use std::io::{Read, Write};

const PING_SCRIPT: &str = "EVAL \"redis.call('ping')\" 0";

/// Oldest first.
fn slow_log(client: &mut Client) -> Vec<String> {
    let entries = client.call("SLOWLOG GET -1");
    entries.items().iter().rev().map(|entry| entry.items()[3].texts().join(" ")).collect()
}

#[test]
fn a_threshold_of_zero_logs_every_command_once_and_in_order() {
    with_client(|client| {
        let mut lines =
            vec!["CONFIG SET slowlog-log-slower-than 0".to_owned(), "SLOWLOG RESET".to_owned()];
        lines.extend((0..40).map(|number| format!("GET k{number}")));
        lines.extend(
            ["MSET a 1 b 2 c 3 d 4", "DBSIZE", "MULTI", "INCR a", "INCR b"].map(String::from),
        );
        client.pipeline(lines.iter().map(String::as_str).chain(["EXEC"]));
        client.call(PING_SCRIPT);
        lines.extend(["ping", "EVAL redis.call('ping') 0"].map(String::from));
        assert_eq!(slow_log(client), lines[1..]);

        let entries = client.call("SLOWLOG GET 2");
        let ids = Vec::from_iter(entries.items().iter().map(|entry| entry.items()[0].integer()));
        assert_eq!(ids[0], ids[1] + 1);
    });
}

#[test]
fn entries_are_bounded_and_hold_no_password() {
    with_client(|client| {
        client.call(
            "CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3 slowlog-entry-max-argc 4",
        );
        client.pipeline((0..20).map(|number| format!("GET k{number}")));
        client.pipeline([&format!("SADD s {} b c", "a".repeat(130)), "AUTH secret"]);
        client.call("CONFIG SET slowlog-max-len 99 slowlog-log-slower-than -1");
        let long = format!("SADD s {}... (2 more bytes) ... (2 more arguments)", "a".repeat(128));
        assert_eq!(slow_log(client), ["GET k19", &long, "AUTH (redacted)"]);
    });
}

#[test]
fn a_slow_command_shows_in_the_log_and_as_a_spike() {
    with_client(|client| {
        client.check_all(
            "CONFIG SET latency-monitor-threshold 20 \n MULTI \n DEBUG SLEEP 0.03 \n EXEC",
        );
        let log = slow_log(client);
        assert!(log.contains(&"DEBUG SLEEP 0.03".to_owned()) && !log.contains(&"EXEC".to_owned()));
        let spikes = client.call("LATENCY HISTORY command");
        assert!(spikes.items().iter().any(|spike| spike.items()[1].integer() >= 30));
        assert!(client.call("LATENCY GRAPH command").text().starts_with("command - high "));
        assert!(client.call("LATENCY DOCTOR").text().contains("command: "));
        wait_until(|| client.call("LATENCY DOCTOR").text().contains("event-loop: "));
        client.check_all(
            "CONFIG SET latency-monitor-threshold 0
             LATENCY RESET command nothing => :1
             LATENCY HISTORY command => []",
        );
    });
}

#[test]
fn histograms_count_each_call_once() {
    with_server(|server| {
        let mut client = server.resp3_client();
        client.pipeline((0..200).map(|number| format!("GET k{number}")));
        client.pipeline(["MGET a b c d", "MGET e", "EVAL \"redis.call('get','k')\" 0"]);
        let histograms = client.call("LATENCY HISTOGRAM get mget");
        assert_eq!(
            ["get", "mget"].map(|name| histograms.field(name).field("calls").integer()),
            [201, 2]
        );
        assert!(histograms.field("get").field("histogram_usec").to_string().ends_with(":201}"));
        assert!(client.info("latency_percentiles_usec_get").contains(",p99.9="));
    });
}

#[test]
fn a_monitor_sees_commands_in_the_order_in_which_they_ran() {
    with_clients(|[monitor, client]| {
        monitor.check("MONITOR", "+OK");
        let mut lines: Vec<_> =
            (0..30).map(|number| format!(r#""set" "k{number}" "\r\n\xff""#)).collect();
        let rest =
            [r#""mget" "a" "b" "c""#, r#""multi""#, r#""incr" "a""#, r#""incr" "b""#, r#""exec""#];
        lines.extend(rest.map(String::from));
        client.pipeline(&lines);
        client.pipeline(["CONFIG GET port", "AUTH secret", PING_SCRIPT]);
        lines.extend(
            [r#""AUTH" "(redacted)""#, r#""EVAL" "redis.call('ping')" "0""#].map(String::from),
        );
        let source = client.stream().local_addr().unwrap();
        let mut next = || monitor.read().text().split_once(' ').unwrap().1.to_owned();
        lines.iter().for_each(|line| assert_eq!(next(), format!("[0 {source}] {line}")));
        assert_eq!(next(), r#"[0 lua] "ping""#);

        monitor
            .check_all("GET a => -ERR Replica can't interact with the keyspace \n RESET => +RESET");
        client.call("PING");
        monitor.check("GET a", "1");
    });
}

pub fn http(port: &Port, request: &str) -> String {
    let (client, mut response) = (Client::connect(port.number()).unwrap(), String::new());
    // A request that is refused may end in a reset.
    let _ = client.stream().write_all(request.as_bytes());
    let _ = client.stream().read_to_string(&mut response);
    response
}

#[test]
fn a_stall_that_no_command_caused_shows_as_a_spike_and_in_the_metrics() {
    let port = Port::reserve();
    let number = port.number().to_string();
    let server =
        Server::start(BINARY, 1, &["--metrics-port", &number, "--latency-monitor-threshold", "30"]);
    let mut client = server.client();
    // The deadline bounds the core's wait, so the rest of the stop cannot pass for idleness.
    wait_until(|| {
        client.check("SET key value PX 30", "+OK");
        server.signal("SIGSTOP");
        std::thread::sleep(std::time::Duration::from_millis(100));
        server.signal("SIGCONT");
        !client.call("LATENCY HISTORY event-loop").items().is_empty()
    });
    wait_until(|| {
        let metrics = http(&port, "GET /metrics HTTP/1.1\r\n\r\n");
        metrics.contains("\nredis_latency_spike_duration_seconds{event_name=\"event-loop\"} ")
            && metrics.contains("\nrondo_shard_stalled_seconds_total{shard=\"0\"} ")
            && !metrics.contains("\nrondo_shard_stalls_total{shard=\"0\"} 0\n")
    });
}

#[test]
fn the_metrics_port_answers_while_a_script_holds_every_core() {
    let port = Port::reserve();
    let number = port.number().to_string();
    let server =
        Server::start(BINARY, 2, &["--metrics-port", &number, "--busy-reply-threshold", "1"]);
    let get = |path: &str| http(&port, &format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n"));
    let (mut client, _stalled) = (server.client(), Client::connect(port.number()).unwrap());
    client.call("MSET a 1 b 2");
    let keys = "\nredis_db_keys{db=\"db0\"} 2\n";
    wait_until(|| get("/metrics").contains(keys) && get("/ready").starts_with("HTTP/1.1 200"));
    assert!(get("/other").starts_with("HTTP/1.1 404"));
    assert!(http(&port, "POST /metrics HTTP/1.1\n\n").starts_with("HTTP/1.1 405"));
    assert_eq!(http(&port, &"x".repeat(20_000)), "");

    client.send("EVAL \"while true do redis.call('get', 'a' .. 1) end\" 0");
    wait_until(|| get("/ready").starts_with("HTTP/1.1 503"));
    assert!(get("/health").starts_with("HTTP/1.1 200"));
    let metrics = get("/metrics");
    assert!(
        metrics.contains(keys) && metrics.contains("\nrondo_shards_answering 0\n"),
        "{metrics}"
    );
    server.client().check("SCRIPT KILL", "+OK");
    wait_until(|| get("/ready").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_plain_info_counts_each_key_once_and_replication_traffic_apart() {
    let master = Server::start(BINARY, 3, &["--repl-diskless-sync-delay", "0"]);
    let replica =
        Server::start(BINARY, 1, &["--replicaof", "127.0.0.1", &master.port().to_string()]);
    let mut client = master.client();
    wait_until(|| replica.client().info("master_link_status") == "up");
    client.call_args(&["SET", "k", &"v".repeat(100_000)]);
    (0..3).for_each(|_| _ = client.call("GET k"));
    wait_until(|| client.info_number("total_net_repl_output_bytes") > 100_000);
    assert!(client.info_number("total_net_repl_output_bytes") < 110_000);
    assert_eq!(client.call("INFO").text().matches("keys=").count(), 1);
    client.check("CONFIG RESETSTAT", "+OK");
    assert!(client.info_number("total_net_repl_output_bytes") < 100_000);
}

#[test]
fn info_tells_of_background_expiry_timeouts_and_the_peak() {
    let server = Server::start(BINARY, 3, &[]);
    let mut client = server.client();
    client.check_all("SET a 1 PX 1\nHSET h f 1 g 2 => :2\nHPEXPIRE h 20 FIELDS 1 f => [:1]");
    client.await_info("expired_keys_active", 1);
    client.await_info("expired_subkeys_active", 1);
    let _blocked = server.blocked_clients(["BLPOP b c d e 100", "BLPOP b 0"]);
    assert_eq!(client.info("clients_in_timeout_table"), "1");
    let peak_s = client.info_number("used_memory_peak_time");
    assert!(peak_s.abs_diff(client.info_number("server_time_usec") / 1_000_000) < 600);
}
