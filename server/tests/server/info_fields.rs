//! The fields of `INFO` and of the other reports, beside those of Redis.

use std::collections::BTreeSet;

use crate::support::*;

/// The starts of the names of Redis's fields that Rondo leaves out, and why. A part of a field
/// follows its name and a space.
const LEFT_OUT: &[(&[&str], &str)] = &[
    (&["monotonic_clock", "atomicvar_api", "gcc_version"], "They describe a build of C code."),
    (&["hz", "configured_hz", "lru_clock"], "No timer ticks in an idle server."),
    (&["module"], "There are no modules."),
    (&["allocator_muzzy", "allocator.muzzy"], "They describe jemalloc."),
    (&["rss_overhead_", "rss-overhead."], "The allocator's resident memory is the process's."),
    (
        &["mem_overhead_db_hashtable_rehashing", "overhead.db.hashtable.rehashing", "db.dict."],
        "A table grows by a segment at once, and never has two copies.",
    ),
    (
        &["mem_clients_normal_unshared", "clients.normal.unshared", "omem-unshared"],
        "A reply is not told when the key of its value is deleted.",
    ),
    (
        &["mem_replica_full_sync_buffer", "replica_full_sync_buffer_", "replica.fullsync.buffer"],
        "A replica has one link, so it buffers no stream during a snapshot.",
    ),
    (&["mem_cluster_slot_migration_input_"], "An import leaves what it cannot run in its socket."),
    (
        &["cluster_slot_migration_active_trim_", "cluster_slot_migration_stats_active_trim_"],
        "A lost slot's keys are deleted in slices, which are no job that starts or is cancelled.",
    ),
    (
        &["io_threaded_", "used_cpu_sys_main_thread", "used_cpu_user_main_thread"],
        "There is no main thread that others work for.",
    ),
    (&["master_client_io_thread"], "The link to the master has a thread of its own."),
    (&["expired_stale_perc"], "Due keys are found by an index, so there is no sample."),
    (&["unexpected_error_replies"], "An error in a master's stream or in a file stops it."),
    (&["dump_payload_sanitizations"], "Every payload is decoded in full, so none needs more."),
    (&["reply_buffer_"], "Reply buffers come from a pool, and are not resized."),
    (&["acl_access_denied_tls_cert"], "A certificate does not log a client in."),
];

fn add_info_fields(names: &mut BTreeSet<String>, text: &str) {
    for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
        // The servers run different commands for a replica.
        if !(name.starts_with("cmdstat_") || name.starts_with("latency_"))
            || name.ends_with("_hset")
        {
            let parts = value.split(',').filter_map(|part| part.split_once('='));
            let parts = parts.filter(|_| !name.contains("distrib"));
            names.extend(parts.map(|(part, _)| format!("{name} {part}")).chain([name.into()]));
        }
    }
}

/// The names that a master with an append-only file, its replica and a cluster node report.
fn field_names(kind: Kind) -> BTreeSet<String> {
    let master = kind.start(&[
        "--appendonly",
        "yes",
        "--repl-diskless-sync-delay",
        "0",
        "--slowlog-log-slower-than",
        "0",
    ]);
    let replica = kind.start(&["--replicaof", "127.0.0.1", &master.port().to_string()]);
    let bus_port = Port::reserve();
    let node =
        kind.start(&["--cluster-enabled", "yes", "--cluster-port", &bus_port.number().to_string()]);
    let (mut names, mut client) = (BTreeSet::new(), master.client());
    wait_until(|| replica.client().info("master_link_status") == "up");
    client.pipeline(["SET a 1 EX 1000", "HSET h a b", "GET h", "WAIT 1 0"]);
    for server in [&master, &replica, &node] {
        add_info_fields(&mut names, &server.client().call("INFO everything").text());
    }
    add_info_fields(&mut names, &node.client().call("CLUSTER INFO").text());
    let listing = client.call("CLIENT LIST").text();
    names.extend(listing.split_whitespace().filter_map(|it| Some(it.split_once('=')?.0.into())));
    names.extend(client.call("MEMORY STATS").items().iter().step_by(2).map(Frame::text));
    names
}

#[test]
fn every_field_of_redis_is_there_or_left_out_for_a_reason() {
    let (ours, theirs) = (field_names(Kind::Rondo), field_names(Kind::Redis));
    let mut missing = Vec::from_iter(theirs.difference(&ours));
    for (starts, reason) in LEFT_OUT {
        for start in *starts {
            let count = missing.extract_if(.., |name| name.starts_with(start)).count();
            assert!(count > 0, "{start} is no longer left out: {reason}");
        }
    }
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn reads_pipelines_and_slow_calls_are_counted() {
    with_client(|client| {
        client.check("CONFIG RESETSTAT", "+OK");
        (0..20).for_each(|_| client.check("PING", "+PONG"));
        assert!((20..30).contains(&client.info_number("total_reads_processed")));
        wait_until(|| client.info_number("total_writes_processed") >= 20);
        assert_eq!(client.info("avg_pipeline_length"), "1.00");
        client.send_raw("PING\r\n".repeat(100));
        (0..100).for_each(|_| client.expect("+PONG"));
        assert!(client.info("avg_pipeline_length").parse::<f64>().unwrap() > 1.0);
        assert!(client.call("CLIENT INFO").text().contains(" read-events="));
        assert_eq!(client.info_number("active_clients"), 1);

        client.pipeline([
            "CONFIG SET slowlog-log-slower-than 0",
            "CONFIG RESETSTAT",
            "GET a",
            "GET b",
        ]);
        assert_eq!(client.info_number("slowlog_commands_count"), 3);
        assert!(client.info("cmdstat_get").contains(",slowlog_count=2,"));
        (0..3).for_each(|_| _ = client.call("MGET a b c d e f"));
        assert!(client.info("cmdstat_mget").contains(",slowlog_count=3,"));
    });
}

#[test]
fn a_woken_command_does_not_count_for_the_one_that_woke_it() {
    let server = Kind::Rondo.start(&[]);
    let [client, waiter] = &mut server.clients();
    client.call(&format!("RPUSH {{q}}full{}", " x".repeat(50_000)));
    waiter.send("BLMPOP 0 1 {q} LEFT COUNT 50000");
    client.await_info("blocked_clients", 1);
    let started = std::time::Instant::now();
    client.check("RENAME {q}full {q}", "+OK");
    let elapsed_us = started.elapsed().as_micros();
    let times_us = ["cmdstat_rename", "cmdstat_blmpop"]
        .map(|name| client.info(name).split([',', '=']).nth(3).unwrap().parse::<u128>().unwrap());
    assert!(times_us[1] > 0 && times_us.iter().sum::<u128>() <= elapsed_us, "{times_us:?}");
}

#[test]
fn hashes_with_deadlines_on_fields_are_counted() {
    let steps = [
        ("HSET a f 1 g 2", 0),
        ("HEXPIRE a 1000 FIELDS 2 f g", 1),
        ("HSETEX b EX 1000 FIELDS 1 f 2", 2),
        ("COPY a c", 3),
        ("RENAME b d", 3),
        ("HPERSIST a FIELDS 1 f", 3),
        ("HDEL a g", 2),
        ("SET c text", 1),
        ("HSET d f 3", 0),
        ("HSETEX d EX 1000 FIELDS 1 f 2", 1),
        ("MOVE d 1", 0),
        ("SWAPDB 0 1", 1),
    ];
    with_client(|client| {
        for (line, count) in steps {
            client.call(line);
            assert!(client.info("db0").ends_with(&format!(",subexpiry={count}")), "{line}");
        }
        client.call("HPEXPIRE d 1 FIELDS 1 f");
        client.call("SET x 1");
        wait_until(|| client.info("db0").ends_with(",subexpiry=0"));
    });
}

#[test]
fn a_replica_counts_its_attempts_and_its_own_deadlines() {
    let master = Server::start(BINARY, 1, &["--repl-diskless-sync-delay", "0"]);
    let port = master.port().to_string();
    let replica =
        Server::start(BINARY, 2, &["--replicaof", "127.0.0.1", &port, "--replica-read-only", "no"]);
    let client = &mut replica.client();
    wait_until(|| client.info("master_link_status") == "up");
    client.pipeline(["SET a 1 EX 1000", "SET b 1 EX 1000", "SET c 1"]);
    assert_eq!(client.info_number("slave_expires_tracked_keys"), 2);
    client.check("CLIENT KILL TYPE master", ":1");
    client.await_info("master_current_sync_attempts", 2);
    client.check_all(&format!("REPLICAOF NO ONE \n REPLICAOF 127.0.0.1 {port}"));
    client.await_info("master_total_sync_attempts", 3);
    assert_eq!(client.info_number("master_current_sync_attempts"), 1);
}

#[test]
fn a_value_that_readers_share_is_not_their_memory() {
    const VALUE_BYTES: usize = 16 << 20;
    let server = Server::start(BINARY, 2, &[]);
    let [admin, readers @ ..] = &mut server.clients::<4>();
    admin.call(&format!("SETRANGE k {VALUE_BYTES} x"));
    readers.iter_mut().for_each(|reader| reader.send("GET k"));
    wait_until(|| admin.info_number("mem_clients_normal_shared") > VALUE_BYTES);
    assert!(admin.info_number("mem_clients_normal") < VALUE_BYTES);
}
