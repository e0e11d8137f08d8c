//! Clients' buffers are counted and bounded, and ordinary clients meet no bound.

use crate::support::*;
use std::io::Write;

const MIB: usize = 1 << 20;
const OUTPUT_DISCONNECTIONS: &str = "client_output_buffer_limit_disconnections";

/// A field of `CLIENT LIST`.
fn listed(admin: &mut Client, id: i64, field: &str) -> usize {
    let line = admin.call(&format!("CLIENT LIST ID {id}")).text();
    let value = line.split(' ').find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='));
    value.unwrap().parse().unwrap()
}

fn identified(server: &Server) -> (Client, i64) {
    let mut client = server.client();
    let id = client.call("CLIENT ID").integer();
    (client, id)
}

/// Makes `page` a list of a megabyte.
fn push_page(client: &mut Client) {
    client.check(&format!("RPUSH page {}", ("x".repeat(1000) + " ").repeat(1000)), ":1000");
}

fn with_cache(test: impl Fn(&Server)) {
    on_shard_counts(BINARY, &["--maxmemory", "128mb", "--maxmemory-policy", "allkeys-lru"], test);
}

#[test]
fn a_reply_in_the_making_is_held_to_every_limit() {
    let requests = [
        format!("MGET {}\r\n", "a b c ".repeat(10_000)).into_bytes(),
        encode(&[vec!["MGET"], vec!["wide"; 100_000]].concat()),
        encode(&[vec!["HMGET", "hash"], vec!["f"; 100_000]].concat()),
        format!("MULTI\r\n{}EXEC\r\n", "LRANGE page 0 -1\r\nGET a\r\n".repeat(200)).into_bytes(),
        format!("WATCH x\r\nMULTI\r\n{}EXEC\r\n", "GET wide\r\n".repeat(9999)).into_bytes(),
    ];
    with_server(|server| {
        let admin = &mut server.client();
        push_page(admin);
        admin.check_all("SETRANGE a 3000 x\n SETRANGE b 3000 x\n SETRANGE c 3000 x");
        admin.check("SETRANGE wide 50000 x", ":50001");
        admin.check(&format!("HSET hash f {}", "x".repeat(50_000)), ":1");
        for (setting, counter) in [
            ("client-output-buffer-limit 'normal 4mb 0 0'", OUTPUT_DISCONNECTIONS),
            ("client-output-buffer-limit 'normal 0 0 0' maxmemory-clients 4mb", "evicted_clients"),
        ] {
            admin.check(&format!("CONFIG SET {setting}"), "+OK");
            for (index, request) in requests.iter().enumerate() {
                let mut greedy = server.client();
                greedy.send_raw(request);
                admin.await_info(counter, index + 1);
                admin.await_info("connected_clients", 1);
            }
        }
    });
}

#[test]
fn a_string_stays_whole_as_it_grows_toward_the_script_s_limit() {
    let server = Server::start(BINARY, 1, &["--script-memory-limit", "64mb"]);
    let script = "local unit = string.rep('0123456789', 1e5) local text = unit
        for i = 2, 12 do text = text .. unit collectgarbage() end
        for i = 0, 11 do assert(text:sub(i * 1e6 + 1, (i + 1) * 1e6) == unit) end
        return #text";
    assert_eq!(server.client().call_args(&["EVAL", script, "0"]).integer(), 12_000_000);
}

#[test]
fn a_reply_within_a_script_is_held_to_the_script_s_limit() {
    let server = Server::start(BINARY, 2, &["--script-memory-limit", "4mb"]);
    let client = &mut server.client();
    client.check(&format!("HSET hash f {}", "x".repeat(50_000)), ":1");
    let call = "\"return redis.call('hmget', 'hash', unpack(ARGV))\"";
    let error = client.call(&format!("EVAL {call} 0 {}", "f ".repeat(1000))).to_string();
    assert!(error.contains("is larger than script-memory-limit"), "{error}");
    assert_eq!(client.call(&format!("EVAL {call} 0 f f")).items().len(), 2);
}

#[test]
fn maxmemory_alone_bounds_a_reply_unless_that_is_turned_off() {
    let server = Server::start(BINARY, 2, &["--maxmemory", "32mb"]);
    let [admin, greedy] = &mut server.clients();
    admin.check("CONFIG GET maxmemory-clients", "[maxmemory-clients, auto]");
    admin.check(&format!("HSET hash f {}", "x".repeat(50_000)), ":1");
    let request = format!("HMGET hash {}", "f ".repeat(3000));
    greedy.send(&request);
    greedy.expect_closed();
    assert_eq!(admin.info_number("evicted_clients"), 1);
    admin.check("CONFIG SET maxmemory-clients 0", "+OK");
    assert_eq!(admin.call(&request).items().len(), 3000);
}

#[test]
fn a_client_that_does_not_read_waits_and_may_still_write_its_whole_pipeline() {
    const READS: usize = 150;
    const WRITES: usize = 200;
    with_cache(|server| {
        let (admin, (mut late, id)) = (&mut server.client(), identified(server));
        push_page(admin);
        late.send_raw("LRANGE page 0 -1\r\n".repeat(READS));
        late.send_raw(encode(&["SET", "filler", &"x".repeat(100_000)]).repeat(WRITES));
        late.send("SET done 1");
        wait_until(|| listed(admin, id, "qbuf") > WRITES * 100_000);
        assert!(listed(admin, id, "omem") < 32 * MIB);
        admin.check("EXISTS done", ":0");
        (0..READS).for_each(|_| assert_eq!(late.read().items().len(), 1000));
        (0..=WRITES).for_each(|_| late.expect("+OK"));
        assert_eq!(
            [admin.info_number("evicted_clients"), admin.info_number("evicted_keys")],
            [0, 0]
        );
    });
}

#[test]
fn large_requests_take_turns_and_a_silent_sender_holds_nobody_up() {
    with_cache(|server| {
        let request = encode(&["SET", "large", &"x".repeat(4 * MIB)]);
        let mut silent = server.clients::<2>();
        silent.iter_mut().for_each(|client| client.send_raw(&request[..MIB]));
        in_parallel(8, |_| {
            let mut client = server.client();
            client.send_raw(request.repeat(2));
            (0..2).for_each(|_| client.expect("+OK"));
        });
        for client in &mut silent {
            client.send_raw(&request[MIB..]);
            client.expect("+OK");
        }
    });
}

#[test]
fn a_lowered_limit_disconnects_the_largest_at_once() {
    on_shard_counts(BINARY, &["--maxmemory-clients", "100mb"], |server| {
        let (admin, (mut small, id)) = (&mut server.client(), identified(server));
        let mut large = server.client();
        small.call_args(&["WATCH", &"n".repeat(MIB / 4)]);
        large.call_args(&["WATCH", &"n".repeat(MIB)]);
        admin.check("CONFIG SET maxmemory-clients 1mb", "+OK");
        large.expect_closed();
        assert!(listed(admin, id, "tot-mem") > MIB / 4);
    });
}

#[test]
fn the_soft_limit_needs_no_traffic() {
    let server = Server::start(BINARY, 2, &["--client-output-buffer-limit", "pubsub 0 1mb 1"]);
    let [speaker, stuck] = &mut server.clients();
    stuck.call("SUBSCRIBE news");
    speaker.call_args(&["PUBLISH", "news", &"x".repeat(20 * MIB)]);
    server.await_log("reached client-output-buffer-limit");
    assert_eq!(speaker.info_number(OUTPUT_DISCONNECTIONS), 1);
}

#[test]
fn stalled_subscribers_are_disconnected_but_for_one() {
    let server = Server::start(BINARY, 2, &["--maxmemory", "32mb"]);
    let [speaker, stuck @ ..] = &mut server.clients::<4>();
    stuck.iter_mut().for_each(|client| _ = client.call("SUBSCRIBE news"));
    speaker.call_args(&["PUBLISH", "news", &"x".repeat(30 * MIB)]);
    speaker.await_reply("PUBSUB NUMSUB news", "[news, :1]");
    assert_eq!(speaker.info_number("evicted_clients"), 2);
}

#[test]
fn the_messages_of_one_script_are_held_to_the_output_limit() {
    with_clients(|[speaker, listener]| {
        speaker.check("CONFIG SET client-output-buffer-limit 'pubsub 1mb 0 0'", "+OK");
        listener.call("SUBSCRIBE news");
        let script = "for i = 1, 500 do redis.call('publish', 'news', ARGV[1]) end
            return redis.call('info', 'stats')";
        let stats = speaker.call_args(&["EVAL", script, "0", &"x".repeat(50_000)]).text();
        assert!(stats.contains(&format!("{OUTPUT_DISCONNECTIONS}:1\r")), "{stats}");
        speaker.check("PING", "+PONG");
    });
}

#[test]
fn every_kind_of_buffer_is_listed_and_given_back() {
    with_server(|server| {
        let (admin, (mut client, id)) = (&mut server.client(), identified(server));
        push_page(admin);
        let name = "n".repeat(100_000);
        let unfinished = encode(&["EXISTS", &name]);
        let (start, end) = unfinished.split_at(100_010);

        let steps = [
            ("qbuf", start.to_vec(), end.to_vec(), 1),
            ("omem", b"LRANGE page 0 -1\r\n".repeat(20), vec![], 20),
            ("multi-mem", [b"MULTI\r\n", &*unfinished].concat(), encode(&["DISCARD"]), 3),
            ("tot-mem", encode(&["WATCH", &name]), encode(&["UNWATCH"]), 2),
            ("tot-mem", encode(&["SUBSCRIBE", &name]), encode(&["UNSUBSCRIBE"]), 2),
            ("argv-mem", encode(&["BLPOP", &name, "0"]), vec![], 1),
        ];
        for (field, begin, finish, reply_count) in steps {
            client.send_raw(begin);
            wait_until(|| listed(admin, id, field) >= 100_000);
            wait_until(|| listed(admin, id, "tot-mem") >= 100_000);
            assert!(admin.info_number("mem_clients_normal") >= 100_000, "{field}");
            client.send_raw(finish);
            admin.call(&format!("CLIENT UNBLOCK {id}"));
            (0..reply_count).for_each(|_| _ = client.read());
            wait_until(|| listed(admin, id, "tot-mem") < 4096);
        }

        // A few bytes must not keep the buffer of the long request before them.
        client.stream().write_all(&[&unfinished[..], b"PIN"].concat()).unwrap();
        client.expect(":0");
        wait_until(|| listed(admin, id, "qbuf") == 3 && listed(admin, id, "tot-mem") < 4096);
    });
}

#[test]
fn tracking_forgets_keys_that_take_too_much_memory() {
    let server = Server::start(BINARY, 2, &["--maxmemory", "32mb"]);
    let (client, name) = (&mut server.client(), "n".repeat(MIB));
    client.check("CLIENT TRACKING ON", "+OK");
    (0..12).for_each(|number| _ = client.call_args(&["GET", &format!("{number}{name}")]));
    assert_eq!(client.info_number("tracking_total_keys"), 7);
}

#[test]
fn requests_of_mixed_sizes_all_pass_while_large_ones_take_turns() {
    on_shard_counts(BINARY, &["--maxmemory", "16mb"], |server| {
        let [admin, stuck] = &mut server.clients();
        let unfinished = encode(&["SET", "never", &"x".repeat(3 * MIB)]);
        stuck.send_raw(&unfinished[..2 * MIB]);
        wait_until(|| admin.info_number("mem_clients_normal") > 2 * MIB);
        in_parallel(6, |key| {
            let mut client = server.client();
            for len in [600_000, 10, 300_000, 900_000, 100_000, 400_000, 1] {
                client.call_args(&["SET", &key.to_string(), &"v".repeat(len)]);
                client.check(&format!("STRLEN {key}"), &format!(":{len}"));
            }
        });
        stuck.send_raw(&unfinished[2 * MIB..]);
        stuck.expect("+OK");
    });
}
