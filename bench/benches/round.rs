//! What a command costs in the engine, from its bytes to those of its reply, with no kernel.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rondo_simulator::SingleCore;
use rondo_testkit::encode;

const CONNECTIONS: usize = 64;
const DEPTH: usize = 16;
const KEY_COUNT: usize = 1 << 20;
const VALUE: &str = "0123456789abcdef0123456789abcdef";

fn request(key: usize, is_set: bool) -> Vec<u8> {
    let key = format!("key:{key:012}");
    if is_set { encode(&["SET", &key, VALUE]) } else { encode(&["GET", &key]) }
}

fn round(criterion: &mut Criterion) {
    let (mut single_core, mut rng) = (SingleCore::default(), SmallRng::seed_from_u64(1));
    let sockets: Vec<_> = (0..CONNECTIONS).map(|_| single_core.connect()).collect();
    let mut serve = |pipelines: &[Vec<u8>]| {
        sockets.iter().zip(pipelines).for_each(|(&socket, bytes)| single_core.write(socket, bytes));
        single_core.run();
        sockets.iter().for_each(|&socket| drop(black_box(single_core.read(socket))));
    };
    let pipelines = |request: &mut dyn FnMut(usize) -> Vec<u8>| -> Vec<Vec<u8>> {
        let requests: Vec<_> = (0..KEY_COUNT).map(request).collect();
        requests.chunks(DEPTH).map(<[_]>::concat).collect()
    };
    pipelines(&mut |key| request(key, true)).chunks(CONNECTIONS).for_each(&mut serve);

    let mixed = pipelines(&mut |_| request(rng.random_range(..KEY_COUNT), rng.random_ratio(1, 10)));
    let mut rounds = mixed.chunks(CONNECTIONS).cycle();
    criterion
        .benchmark_group("round")
        .throughput(Throughput::Elements((CONNECTIONS * DEPTH) as u64))
        .bench_function("90% GET", |bencher| bencher.iter(|| rounds.next().map(&mut serve)));
}

criterion_group!(benches, round);
criterion_main!(benches);
