//! Files and payloads go from a real server through this crate and back, and nothing may change.

use std::fs;
use std::process::Command;

use rondo_rdb::{Checksum, Flavor, Options, Payload, check, dump, dump_functions};
use rondo_testkit::{Client, Frame, Server};

use crate::support::{content, decoder, describe, load, save, split};

const LIBRARY: &str = "#!lua name=shop\nredis.register_function('price', function() return 7 end)";

/// Both sizes of every type, with integers of every width and strings at the formats' edges.
const FILL: &str = r#"
    local texts = {'', '007', '-0', '9223372036854775807', '-9223372036854775808'}
    for _, bits in ipairs{0, 7, 12, 15, 23, 31, 40} do
        for _, n in ipairs{2^bits - 1, 2^bits, -2^bits, -2^bits - 1} do
            table.insert(texts, string.format('%.0f', n))
        end
    end
    local short = #texts
    for _, len in ipairs{20, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16384, 150000} do
        table.insert(texts, string.rep('x', len))
    end
    for i = 1, 600 do table.insert(texts, redis.sha1hex(i)) end
    for i, text in ipairs(texts) do
        if i < 60 then redis.call('SET', text, text) end
        for _, size in ipairs(i <= short and {'small', 'large'} or {'large'}) do
            redis.call('RPUSH', 'list:' .. size, text)
            redis.call('SADD', 'set:' .. size, text)
            redis.call('ZADD', 'zset:' .. size, (i % 9 - 4) / 8, text)
            redis.call('HSET', 'hash:' .. size, text, text)
            redis.call('XADD', 'stream:' .. size, i .. '-' .. 900 - i, 'a', i, i % 3, text)
        end
    end"#;

fn fill(client: &mut Client) {
    assert_eq!(client.call_args(&["EVAL", FILL, "0"]).to_string(), "nil");
    assert_eq!(client.call_args(&["FUNCTION", "LOAD", LIBRARY]).text(), "shop");
    client.check_all(
        "SADD short 1 -2 3
         SADD wide 1 70000
         SADD widest 1 5000000000
         ZADD zset:small inf top -inf bottom 1e300 huge
         XDEL stream:large 1-899 50-850
         XADD stream:small 18446744073709551615-18446744073709551615 last one
         XGROUP CREATE empty idle $ MKSTREAM
         XGROUP CREATE stream:large lagging 70-0
         PEXPIREAT short 4000000000123
         SELECT 5
         SET elsewhere 1 PXAT 4000000000000
         SELECT 0",
    );
}

fn add_consumers(client: &mut Client) {
    client.check_all(
        "XGROUP CREATE stream:large workers 0
         XREADGROUP GROUP workers ann COUNT 3 STREAMS stream:large >
         XCLAIM stream:large workers bob 0 3-897 RETRYCOUNT 70
         XGROUP CREATECONSUMER stream:large workers never",
    );
}

fn add_field_deadlines(client: &mut Client) {
    for key in ["hash:small", "hash:large"] {
        client.check(&format!("HPEXPIREAT {key} 4000000000001 FIELDS 2 007 -0"), "[:1, :1]");
        client.check(&format!("HPEXPIREAT {key} 9000000000000 FIELDS 1 1"), "[:1]");
    }
}

/// Everything that a client can see, apart from how streams are cut into nodes.
fn state(client: &mut Client) -> Vec<Frame> {
    let mut state = client.pipeline([
        "DEBUG DIGEST",
        "FUNCTION LIST WITHCODE",
        "PEXPIRETIME short",
        "HPEXPIRETIME hash:small FIELDS 4 007 -0 1 0",
        "HPEXPIRETIME hash:large FIELDS 4 007 -0 1 0",
        "XREVRANGE stream:large + -",
    ]);
    for key in ["stream:large", "stream:small", "empty"] {
        let info = client.call(&format!("XINFO STREAM {key} FULL"));
        let names = ["length", "last-generated-id", "max-deleted-entry-id", "entries-added"];
        state.extend(names.into_iter().chain(["groups"]).map(|name| info.field(name).clone()));
    }
    state
}

fn saved_file(server: &Server) -> Vec<u8> {
    server.client().check("SAVE", "+OK");
    fs::read(server.dir().join("dump.rdb")).unwrap()
}

fn load_into(server: &Server, checker: &str, file: &[u8]) {
    let path = server.dir().join("dump.rdb");
    fs::write(&path, file).unwrap();
    let checked = Command::new(Server::peer(checker)).arg(&path).output().unwrap();
    let report = String::from_utf8_lossy(&checked.stdout);
    assert!(checked.status.success() && report.contains("RDB looks OK"), "{report}");
    server.client().check_all("FUNCTION FLUSH\nDEBUG RELOAD NOSAVE");
}

/// Each peer, with deep checks on what it loads, and the checker for its files.
fn peers() -> [(Server, &'static str, Flavor); 2] {
    let deep = ["--sanitize-dump-payload", "yes"];
    [
        (Server::redis(&deep), "redis/bin/redis-check-rdb", Flavor::Redis),
        (Server::valkey(&deep), "valkey/bin/valkey-check-rdb", Flavor::Valkey),
    ]
}

#[test]
fn files_come_back_unchanged_in_the_lowest_version() {
    for (server, checker, flavor) in peers() {
        let mut client = server.client();
        let highest = if flavor == Flavor::Redis { "REDIS0012" } else { "VALKEY080" };
        let stages: [(fn(&mut Client), _); 3] =
            [(fill, "REDIS0010"), (add_consumers, "REDIS0011"), (add_field_deadlines, highest)];
        for (add, header) in stages {
            add(&mut client);
            let before = state(&mut client);
            let options = Options { flavor, ..Options::default() };
            let file = save(&split(&saved_file(&server), 4096).unwrap(), options).unwrap();
            assert_eq!(check(&*file).unwrap().version.to_string(), header);
            load_into(&server, checker, &file);
            assert!(state(&mut client) == before, "{flavor:?} changed at {header}");
        }
    }
}

#[test]
fn data_moves_between_the_peers_with_its_field_deadlines() {
    let [(redis, redis_checker, _), (valkey, valkey_checker, _)] = peers();
    for add in [fill, add_consumers, add_field_deadlines] {
        add(&mut redis.client());
    }
    let (before, first) = (state(&mut redis.client()), saved_file(&redis));
    let plain = Options {
        flavor: Flavor::Valkey,
        compresses: false,
        has_checksum: false,
        ..Options::default()
    };
    load_into(&valkey, valkey_checker, &save(&split(&first, 1 << 20).unwrap(), plain).unwrap());
    let second = saved_file(&valkey);
    assert!(load(&first, 1 << 20).unwrap() == load(&second, 7).unwrap());
    let third = save(&split(&second, 1 << 20).unwrap(), Options::default()).unwrap();
    load_into(&redis, redis_checker, &third);
    assert!(state(&mut redis.client()) == before);
}

#[test]
fn payloads_come_back_unchanged() {
    for (server, _, flavor) in peers() {
        let (mut client, mut decoder) = (server.client(), decoder());
        for add in [fill, add_consumers, add_field_deadlines] {
            add(&mut client);
        }
        client.check("PERSIST short", ":1");
        let (before, options) = (state(&mut client), Options { flavor, ..Options::default() });
        for key in client.call("KEYS *").items().iter().map(Frame::bytes) {
            let theirs = client.call_args(&[b"DUMP", key]);
            let payload = Payload::open(theirs.bytes(), Checksum::Verify).unwrap();
            let ours = dump(content(&payload.decode(&mut decoder).unwrap()), options).unwrap();
            let reply = client.call_args(&[b"RESTORE", key, b"0", &ours, b"REPLACE"]);
            assert_eq!(reply.to_string(), "+OK");
        }
        let theirs = client.call("FUNCTION DUMP");
        let libraries = Payload::open(theirs.bytes(), Checksum::Verify).unwrap().functions();
        assert_eq!(libraries, Ok(vec![LIBRARY.into()]));
        let ours = dump_functions([LIBRARY], options);
        let reply = client.call_args(&[&b"FUNCTION"[..], b"RESTORE", &ours, b"FLUSH"]);
        assert_eq!(reply.to_string(), "+OK");
        assert!(state(&mut client) == before, "{flavor:?} changed");
    }
}

#[test]
fn a_cluster_node_with_eviction_data_loads() {
    let args = ["--cluster-enabled", "yes", "--maxmemory-policy", "allkeys-lfu"];
    // The bus needs a port too, and the default one may be out of range.
    let bus = rondo_testkit::Port::reserve();
    let server =
        Server::redis(&[&args[..], &["--cluster-port", &bus.number().to_string()]].concat());
    let mut client = server.client();
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    rondo_testkit::wait_until(|| client.call("SET a 1").to_string() == "+OK");
    assert_eq!(load(&saved_file(&server), 1).unwrap(), ["0 a Frequency(5): string 1"]);
}

#[test]
fn released_entries_and_producers_are_read() {
    let server = Server::redis(&[]);
    let mut client = server.client();
    let id = client.call("XADD s IDMP producer first * f v").text();
    client.check_all("XGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
    client.check(&format!("XNACK s g FAIL IDS 1 {id}"), ":1");
    let expected =
        format!("stream {id} f=v group g read Some(1) {id}:released producer/first={id}");
    assert_eq!(load(&saved_file(&server), 1).unwrap(), [format!("0 s: {expected}")]);
    let dumped = client.call("DUMP s");
    let payload = Payload::open(dumped.bytes(), Checksum::Verify).unwrap();
    assert_eq!(describe(&payload.decode(&mut decoder()).unwrap()), expected);
}

#[test]
fn a_foreign_type_is_refused_by_name() {
    let server = Server::redis(&[]);
    for (command, expected) in [
        ("ARSET \"odd\\nkey\" 0 x", r#"in key "odd\nkey": the type array is not supported"#),
        ("VADD v VALUES 1 1 e", r#"in key "v": the module type vectorset is not supported"#),
    ] {
        server.client().check_all(&format!("FLUSHALL\n{command}"));
        let error = load(&saved_file(&server), 1).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
    }
}
