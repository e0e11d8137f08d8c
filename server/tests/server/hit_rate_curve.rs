//! `MEMORY CURVE`. `rondo-curve` tests its accuracy.

use crate::eviction::{counted_bytes, fill_keys, for_each, limit};
use crate::monitoring::http;
use crate::support::*;

const KEY_COUNT: usize = 1200;

pub fn curve(client: &mut Client) -> Vec<(usize, f64)> {
    let point = |pair: &Frame| {
        let [bytes, rate] = pair.items() else { panic!("{pair} is not a pair") };
        (bytes.integer() as usize, rate.text().parse().unwrap())
    };
    client.call("MEMORY CURVE").items().iter().map(point).collect()
}

#[test]
fn it_shows_the_size_at_which_a_loop_fits_whatever_has_been_evicted() {
    let port = Port::reserve();
    let server = Server::start(BINARY, 3, &["--metrics-port", &port.number().to_string()]);
    let client = &mut server.client();
    client.check_all(
        "MEMORY CURVE => []
         MEMORY CURVE NOW => -ERR syntax error
         MEMORY CURVE RESET NOW => -ERR syntax error",
    );
    let empty_bytes = counted_bytes(client);
    let limit_bytes = limit(client, 600_000, "allkeys-lru");
    fill_keys(client, "key", 0..KEY_COUNT, "");
    // A third of the keys are deleted, though this server has evicted most of those.
    for_each(client, 0..KEY_COUNT / 3, |n| format!("DEL key{n}"));
    // GET has a fast path and STRLEN has none.
    for (command, deleted_misses) in [("GET", 1.0 / 3.0), ("STRLEN", 0.0)] {
        client.check_all("MEMORY CURVE RESET => +OK\nMEMORY CURVE => []");
        for start in (0..KEY_COUNT).step_by(20) {
            for_each(client, start..start + 20, |n| format!("{command} key{n}"));
            fill_keys(client, "key", start..start + 20, "");
        }
        let points = curve(client);
        assert_eq!((points[0].0, points[28].0), (limit_bytes / 16, limit_bytes * 8));
        assert!(points.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1), "{points:?}");
        for &(bytes, rate) in &points {
            match bytes.saturating_sub(empty_bytes) / KEY_COUNT {
                ..600 => assert!(rate < 0.01, "{points:?}"),
                1150.. => assert!((rate + deleted_misses - 1.0).abs() < 0.01, "{points:?}"),
                _ => {}
            }
        }
    }
    wait_until(|| {
        let metrics = http(&port, "GET /metrics HTTP/1.1\r\n\r\n");
        metrics
            .contains(&format!("\nrondo_curve_maxmemory_bytes{{size=\"1.000\"}} {limit_bytes}\n"))
            && metrics.contains("\nrondo_curve_hit_ratio{size=\"8.000\"} 1\n")
    });
}

#[test]
fn keys_that_have_expired_or_were_flushed_miss_at_any_size() {
    let server = Server::start(BINARY, 2, &[]);
    let client = &mut server.client();
    limit(client, 100_000, "allkeys-lru");
    for (options, removal) in [("PX 20", "BLPOP nothing 0.05"), ("", "FLUSHDB")] {
        fill_keys(client, "key", 0..300, options);
        client.check_all(&format!("{removal}\nMEMORY CURVE RESET"));
        for_each(client, 0..KEY_COUNT, |n| format!("GET key{}", n % 300));
        assert_eq!(curve(client).last().unwrap().1, 0.0, "{removal}");
    }
}
