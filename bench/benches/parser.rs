//! How fast requests are parsed.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rondo_resp::{Parser, Requests};
use rondo_testkit::{encode, words};

const DEPTH: usize = 64;
const BULK_MAX_BYTES: usize = 512 << 20;
const PACKET_BYTES: usize = 1460;

/// Parses all of `input`, which arrives `packet_bytes` at a time.
fn parse(input: &[u8], packet_bytes: usize, requests: &mut Requests) -> usize {
    let mut parser = Parser::default();
    let (mut start, mut end) = (0, 0);
    requests.clear();
    while end < input.len() {
        end = input.len().min(end + packet_bytes);
        while let Some(length) =
            parser.parse(&input[start..end], BULK_MAX_BYTES, requests).expect("the input is sound")
        {
            start += length;
        }
    }
    requests.len()
}

fn pipelines(criterion: &mut Criterion) {
    let key = "key:000000123456";
    let set = |value_bytes| encode(&["SET", key, &"x".repeat(value_bytes)]);
    let cases = [
        ("get", encode(&["GET", key])),
        ("set 32 B", set(32)),
        ("set 16 KiB", set(16 << 10)),
        ("mget of 100", encode(&words(&format!("MGET{}", format!(" {key}").repeat(100))))),
        ("inline get", format!("GET {key}\r\n").into_bytes()),
    ];
    let mut group = criterion.benchmark_group("parser");
    group.throughput(Throughput::Elements(DEPTH as u64));
    let mut requests = Requests::default();
    for (name, request) in cases {
        let input = request.repeat(DEPTH);
        for (arrival, packet_bytes) in [("whole", input.len()), ("in packets", PACKET_BYTES)] {
            group.bench_function(format!("{name}, {arrival}"), |bencher| {
                bencher.iter(|| parse(black_box(&input), packet_bytes, &mut requests));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, pipelines);
criterion_main!(benches);
