//! `value-compression`, with the dictionaries that the server really trains.

use std::ops::Range;

use crate::eviction::for_each;
use crate::hit_rate_curve::curve;
use crate::support::*;

const ON: &[&str] = &["--value-compression", "yes", "--enable-debug-command", "yes"];

/// A record of about 700 bytes. Those of one vocabulary are alike, and none repeats itself much.
fn record(vocabulary: u64, number: usize) -> String {
    let word = |number: u64| {
        let mut rng = fastrand::Rng::with_seed(vocabulary << 32 | number);
        String::from_iter((0..12).map(|_| rng.alphanumeric()))
    };
    let mut rng = fastrand::Rng::with_seed(number as u64);
    (0..28).map(|field| word(field) + "=" + &word(100 + 4 * field + rng.u64(..4))).collect()
}

/// Sends `request` with each number in place of `#`, and the record for it at the end.
fn write(client: &mut Client, request: &str, vocabulary: u64, numbers: Range<usize>) {
    let line = |number: usize| {
        format!("{} {}\r\n", request.replace('#', &number.to_string()), record(vocabulary, number))
    };
    client.send_raw(String::from_iter(numbers.clone().map(line)));
    numbers.for_each(|_| assert!(!matches!(client.read(), Frame::Error(_))));
}

fn usage(client: &mut Client, key: &str) -> i64 {
    client.call(&format!("MEMORY USAGE {key}")).integer()
}

fn await_compressed(client: &mut Client, keys: &[&str]) {
    wait_until(|| keys.iter().all(|key| usage(client, key) < 300));
}

fn counted_bytes(client: &mut Client) -> usize {
    let stats = client.call("MEMORY STATS");
    let number = |name| stats.field(name).integer() as usize;
    number("total.allocated") - number("buffers.not-counted")
}

#[test]
fn it_turns_on_and_off_and_no_client_can_tell() {
    let server = Server::start(BINARY, 2, &ON[2..]);
    let [mut client, mut watcher] = server.clients();
    write(&mut client, "SET page:#", 1, 0..800);
    write(&mut client, "HSET user:# name x profile", 2, 0..800);
    client.check(&format!("SET long {}", record(1, 0).repeat(100)), "+OK");
    assert!(client.call("MEMORY DOCTOR").text().contains("value-compression yes would save"));
    let (digest, dump) = (client.call("DEBUG DIGEST"), client.call("DUMP user:7"));
    let (changes, plain_bytes) =
        (client.info("rdb_changes_since_last_save"), counted_bytes(&mut client));
    watcher.check("WATCH page:7 user:7", "+OK");

    client.check("CONFIG SET value-compression yes", "+OK");
    client.await_info("compressed_values", 1601);
    await_compressed(&mut client, &["page:7", "user:7"]);
    assert!(counted_bytes(&mut client) < plain_bytes * 2 / 3);
    assert!(client.info_number("compression_dictionaries") >= 2);
    assert!(client.info_number("compressed_bytes_before") > 1600 * 700);
    assert_eq!((&client.call("DEBUG DIGEST"), client.call("DUMP user:7")), (&digest, dump));
    assert_eq!(client.info("rdb_changes_since_last_save"), changes);
    watcher.check_all("MULTI\nEXEC => []");
    client.check("GET page:7", &record(1, 7));
    client.check("HGET user:7 profile", &record(2, 7));
    client.check_all("STRLEN long => :70000\nOBJECT ENCODING user:7 => hashtable");

    client.check("CONFIG SET value-compression no", "+OK");
    client.await_info("compression_dictionary_bytes", 0);
    client.await_info("compressed_values", 0);
    assert_eq!(client.call("DEBUG DIGEST"), digest);
}

#[test]
fn hot_values_stay_plain_and_noise_is_left_alone() {
    let server = Server::start(BINARY, 1, ON);
    let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(1));
    for number in 0..300 {
        let noise = Vec::from_iter((0..700).map(|_| rng.u8(..)));
        client.call_args(&[b"SET".to_vec(), format!("image:{number}").into(), noise]);
    }
    write(&mut client, "SET page:#", 1, 0..600);
    client.await_info("compressed_values", 600);
    await_compressed(&mut client, &["page:7"]);
    (0..20).for_each(|_| client.check("GET page:7", &record(1, 7)));
    assert!(usage(&mut client, "page:7") > 700 && usage(&mut client, "image:7") > 700);
}

#[test]
fn dictionaries_follow_the_data_and_go_with_it() {
    let server = Server::start(BINARY, 1, ON);
    let mut client = server.client();
    for vocabulary in [1, 2] {
        write(&mut client, "SET page:#", vocabulary, 0..600);
        await_compressed(&mut client, &["page:0", "page:599"]);
    }
    client.await_info("compression_dictionaries", 1);
    client.check("FLUSHALL", "+OK");
    client.await_info("compression_dictionary_bytes", 0);
}

#[test]
fn no_dictionary_serves_another_database() {
    let server = Server::start(BINARY, 2, ON);
    let mut client = server.client();
    write(&mut client, "SET page:#", 1, 0..600);
    await_compressed(&mut client, &["page:0", "page:1", "page:2"]);
    client.check_all("SWAPDB 0 1\nSELECT 1\nMOVE page:0 0 => :1\nCOPY page:1 page:1 DB 0 => :1");
    client.check("SELECT 0", "+OK");
    write(&mut client, "SET page:#", 1, 2..4);
    // These are compressed after those of database 0 have had their turn.
    client.check("SELECT 1", "+OK");
    write(&mut client, "SET page:#", 1, 600..620);
    (600..620).for_each(|number| await_compressed(&mut client, &[&format!("page:{number}")]));
    client.check("SELECT 0", "+OK");
    assert!((0..4).all(|number| usage(&mut client, &format!("page:{number}")) > 500));
    client.check("GET page:0", &record(1, 0));
}

#[test]
fn data_that_fits_only_compressed_survives_loads_and_turning_it_off() {
    const COUNT: usize = 5000;
    let (folder, digest) = (Folder::new(), |client: &mut Client| client.call("DEBUG DIGEST"));
    let server = folder.start(2, &[&ON[2..], &["--aof-use-rdb-preamble", "yes"], LOGGED].concat());
    let mut client = server.client();
    let limit_bytes = counted_bytes(&mut client) + COUNT * 350;
    write(&mut client, "SET page:#", 1, 0..COUNT);
    client.check("SAVE", "+OK");
    let expected = digest(&mut client);
    drop(server);

    let limit = limit_bytes.to_string();
    let limited = [ON, &["--maxmemory", &limit, "--maxmemory-policy", "allkeys-lru"]].concat();
    let check = |client: &mut Client| {
        assert_eq!((digest(client), client.info_number("evicted_keys")), (expected.clone(), 0));
        assert!(counted_bytes(client) <= limit_bytes);
    };
    check(&mut folder.start(2, &[&limited, LOGGED].concat()).client());
    let master = folder.start(2, &[&limited[..], &["--repl-diskless-sync-delay", "0"]].concat());
    let mut client = master.client();
    check(&mut client);
    client.check("DEBUG RELOAD NOSAVE", "+OK");
    check(&mut client);

    let replica = Server::start(BINARY, 2, &limited);
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", master.port()), "+OK");
    wait_until(|| replica.client().info("master_link_status") == "up");
    check(&mut replica.client());

    client.check("CONFIG SET value-compression no", "+OK");
    wait_until(|| client.info_number("compressed_values") < COUNT - 200);
    check(&mut client);
}

#[test]
fn a_full_cache_compresses_what_it_keeps() {
    let server = Server::start(BINARY, 2, ON);
    let mut client = server.client();
    write(&mut client, "SET page:#", 1, 0..600);
    await_compressed(&mut client, &["page:0"]);
    let limit_bytes = counted_bytes(&mut client) + 300_000;
    client
        .check(&format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy allkeys-lru"), "+OK");
    write(&mut client, "SET page:#", 1, 600..6000);
    assert!(client.info_number("evicted_keys") > 0);
    let count = client.call("DBSIZE").integer() as usize;
    assert!(client.info_number("compressed_values") > count * 9 / 10);
}

fn prefix_figure(client: &mut Client, name: &str) -> usize {
    client.call("PREFIX STATS page:").field(name).integer() as usize
}

#[test]
fn a_prefix_that_fits_its_limit_only_compressed_keeps_its_keys() {
    const COUNT: usize = 1500;
    let (folder, limit) = (Folder::new(), (COUNT * 300).to_string());
    let server = folder.start(2, ON);
    let mut client = server.client();
    write(&mut client, "SET page:#", 1, 0..COUNT);
    client.await_info("compressed_values", COUNT);
    await_compressed(&mut client, &["page:0", "page:1", "page:2"]);
    client.check("SAVE", "+OK");
    drop(server);

    let limited = ["--maxmemory-policy", "allkeys-lru", "--prefix", "page:", "limit", &limit];
    let server = folder.start(2, &[ON, &limited].concat());
    let mut client = server.client();
    let check = |client: &mut Client, step: &str| {
        assert_eq!(prefix_figure(client, "keys"), COUNT, "{step}");
        assert!(prefix_figure(client, "bytes") <= COUNT * 300, "{step}");
    };
    write(&mut client, "SET page:#", 1, 0..1);
    check(&mut client, "a load");
    write(&mut client, "SET page:#", 1, 0..COUNT / 2);
    check(&mut client, "overwrites");
    for_each(&mut client, 0..16 * COUNT / 2, |n| format!("STRLEN page:{}", n / 16));
    check(&mut client, "reads");

    write(&mut client, "SET other:#", 1, 0..50);
    client.check("CONFIG SET value-compression no", "+OK");
    wait_until(|| prefix_figure(&mut client, "bytes") > COUNT * 270);
    wait_until(|| (0..50).all(|number| usage(&mut client, &format!("other:{number}")) > 700));
    check(&mut client, "turning it off");
    client.check("PREFIX SET page: LIMIT 1gb", "+OK");
    client.await_info("compressed_values", 0);
}

#[test]
fn the_curve_counts_values_at_their_stored_size() {
    const COUNT: usize = 1200;
    let server = Server::start(BINARY, 2, &ON[2..]);
    let mut client = server.client();
    let empty_bytes = counted_bytes(&mut client);
    write(&mut client, "SET page:#", 1, 0..COUNT);
    client.check("CONFIG SET value-compression yes", "+OK");
    client.await_info("compressed_values", COUNT);
    await_compressed(&mut client, &["page:0", "page:1", "page:2"]);
    for_each(&mut client, 0..COUNT, |n| format!("STRLEN page:{n}"));
    let points = curve(&mut client);
    let fitting = points.iter().find(|(_, rate)| *rate > 0.99).expect("all keys fit at some size");
    assert!(fitting.0 < empty_bytes + COUNT * 500, "{points:?}");
}
