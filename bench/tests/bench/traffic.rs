//! Loads that model or replay real traffic.

use std::fs;

use rondo_testkit::Server;

use crate::{check_failure, monitored, report};

#[test]
fn counts_misses_inside_replies_and_latency_for_each_command() {
    let server = Server::redis(&[]);
    let mix = "--command 'MGET a __key__' --command 'MULTI ; GET a ; EXEC'";
    let report = report(&server, &format!("-n 500 -P 8 --threads 2 {mix}"));
    let [reads, transactions] = ["MGET", "MULTI+GET+EXEC"]
        .map(|name| report["commands"][name]["operations"].as_u64().unwrap());
    assert_eq!(reads + transactions, 500);
    assert_eq!(report["misses"], 2 * reads + transactions);
}

#[test]
fn sizes_and_deadlines_follow_their_spreads_and_read_back() {
    let server = Server::redis(&[]);
    let values = "--keys 400 --value-sizes 3:5,1:900-1100 --incompressible";
    report(&server, &format!("{values} --ttls 1000,9000 --fill"));
    assert_eq!(report(&server, &format!("{values} -n 500 --set-percent 0"))["misses"], 0);
    let each = |name| server.client().pipeline((0..400).map(|n| format!("{name} key:{n:012}")));
    let count = |name, low, high| {
        each(name).iter().filter(|reply| (low..=high).contains(&reply.integer())).count()
    };
    let (small, short) = (count("STRLEN", 5, 5), count("TTL", 900, 1000));
    assert!((260..340).contains(&small) && (160..240).contains(&short), "{small} {short}");
    assert_eq!(count("STRLEN", 900, 1100), 400 - small);
    assert_eq!(count("TTL", 8900, 9000), 400 - short);
    server.client().check("SAVE", "+OK");
    let saved = fs::metadata(server.dir().join("dump.rdb")).unwrap().len();
    assert!(saved as usize > 900 * (400 - small));
}

#[test]
fn takes_values_from_a_file_and_ids_as_plain_numbers() {
    let server = Server::redis(&[]);
    let path = server.dir().join("values");
    fs::write(&path, "\u{feff}one\r\n \r\nand two \n").unwrap();
    let load = "--fill --keys 3 --command 'SET v:__id__ __value__ ; SADD ids __id__'";
    report(&server, &format!("{load} --values-from {}", path.display()));
    server.client().check_all("GET v:2 => one\nSTRLEN v:1 => :8\nOBJECT ENCODING ids => intset");
}

#[test]
fn drawn_keys_are_skewed_and_differ_within_an_operation() {
    let server = Server::redis(&[]);
    let uniform = "--zipf-exponent 1 --command 'SET a:__random__ __value__'";
    check_failure(server.port(), uniform, "no command would follow");
    let load = "--keys 2 --zipf-exponent 3 -n 900 --command 'INCR a__drawn__ ; INCR b__drawn__'";
    report(&server, load);
    let [a, b] = ["a", "b"]
        .map(|name| server.client().call(&format!("INCRBY {name}000000000001 0")).integer());
    assert!(a != b && [a, b].iter().all(|count| (60..140).contains(count)), "{a} {b}");
}

#[test]
fn reads_through_a_preset_and_a_trace() {
    let server = Server::redis(&[]);
    let preset = report(&server, "--preset twitter-52 --keys 10 --read-through -c 1 -n 1000");
    assert!(preset["hit_ratio"].as_f64().unwrap() > 0.98, "{preset}");
    server.client().check_all("DBSIZE => :10\nSTRLEN kkkkkey:000000000009 => :273");

    let numbers = [7u32, 9, 7, 7].map(u32::to_be_bytes).concat();
    for (name, bytes) in
        [("keys.txt", "\u{feff}a\r\nb c\n \n\na \ra".as_bytes()), ("keys.trace", &numbers)]
    {
        let path = server.dir().join(name);
        fs::write(&path, bytes).unwrap();
        let report = report(&server, &format!("-c 1 --trace {}", path.display()));
        assert_eq!(
            [&report["operations"], &report["hit_ratio"]].map(|it| it.as_f64()),
            [Some(4.0), Some(0.5)]
        );
    }
    server.client().check("EXISTS key:000000000001 key:000000000009", ":2");

    let path = server.dir().join("keys.txt");
    for (text, reason) in
        [("a\0\n\0", "not plain text"), ("OK\n1 [0 a] \"get\" \"k\"", "a capture")]
    {
        fs::write(&path, text).unwrap();
        check_failure(server.port(), &format!("--trace {}", path.display()), reason);
    }
}

#[test]
fn a_replayed_capture_leaves_the_same_data() {
    let (source, target) = (Server::redis(&[]), Server::redis(&[]));
    let [mut first, mut second] = source.clients();
    let capture = monitored(&source, || {
        first.call_args(&[&b"SET"[..], b"a] \"b", b"\0\xff ; __key__\r\n"]);
        first.check_all("MULTI\nINCR n");
        second.check_all("SELECT 3\nRPUSH l 1 2\nEVAL \"return redis.call('INCR', 'm')\" 0");
        first.check_all("INCR n\nEXEC");
    });
    let path = source.dir().join("capture");
    let replay = format!("-P 2 --replay {}", path.display());
    fs::write(&path, format!("\u{feff}OK\r\n{}\r\n \r\n", capture.join("\r\n"))).unwrap();
    check_failure(target.port(), &format!("{replay} --dbnum 1"), "names its own databases");
    assert_eq!(report(&target, &replay)["operations"], 4);
    assert_eq!(target.client().call("DEBUG DIGEST"), first.call("DEBUG DIGEST"));

    for (text, reason) in [("hello", "line 1 is not from"), (r#"1 [0 a] "blpop""#, "would wait")] {
        fs::write(&path, text).unwrap();
        check_failure(target.port(), &replay, reason);
    }
}
