//! Who waits for whom on a master: writers for a slow replica, and readers for no script.

use std::io::Read;
use std::thread;
use std::time::Duration;

use super::*;

/// A replica that takes the stream slowly, while a client writes as fast as it can. Returns whether it was dropped.
fn drops_slow_replica(throttles: &str) -> bool {
    let master = rondo(2, &["--repl-throttle-writes", throttles]);
    let [mut writer, mut replica] = master.clients();
    writer.check("CONFIG SET client-output-buffer-limit \"replica 8mb 0 0\"", "+OK");
    replica.send_raw("PSYNC ? -1\r\n");
    await_info(&master, "state=online");
    replica.send_raw("REPLCONF ACK 0\r\n");
    let (socket, value) = (replica.stream(), "v".repeat(100_000));
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut rest = Read::take(socket, 0);
            loop {
                rest.set_limit(100_000);
                if std::io::copy(&mut rest, &mut std::io::sink()).unwrap_or(0) == 0 {
                    return;
                }
                thread::sleep(Duration::from_millis(5));
            }
        });
        while writer.info_number("total_repl_throttled_ms") < 300
            && writer.info_number("connected_slaves") == 1
        {
            (0..10).for_each(|_| _ = writer.call_args(&["SET", "k", &value]));
        }
        let is_dropped = writer.info_number("replica_output_buffer_limit_disconnections") > 0;
        _ = socket.shutdown(std::net::Shutdown::Both);
        reader.join().unwrap();
        is_dropped
    })
}

#[test]
fn writers_are_slowed_for_a_slow_replica_unless_that_is_turned_off() {
    assert_eq!(["yes", "no"].map(drops_slow_replica), [false, true]);
}

/// If the kernel took megabytes at a time, a slow replica would seem frozen in between.
#[test]
fn a_replica_s_socket_takes_little_more_than_the_replica_has_read() {
    for backend in ["auto", "epoll"] {
        let master = rondo(2, &["--io-backend", backend]);
        let [mut writer, mut replica] = master.clients();
        replica.send_raw("PSYNC ? -1\r\n");
        await_info(&master, "state=online");
        replica.send_raw("REPLCONF ACK 0\r\n");
        let value = "v".repeat(100_000);
        (0..40).for_each(|_| _ = writer.call_args(&["SET", "k", &value]));
        let listing = writer.call("CLIENT LIST TYPE replica").to_string();
        let sent = listing.split_whitespace().find_map(|it| it.strip_prefix("tot-net-out="));
        assert!(sent.unwrap().parse::<usize>().unwrap() < 3 << 19, "{listing}");
    }
}

#[test]
fn wait_counts_the_writes_of_its_own_round_and_answers_a_client_that_has_closed_its_end() {
    let (master, replica) = linked(rondo(4, &[]), rondo(2, &[]));
    let (mut writer, mut reader) = (master.client(), replica.client());
    for number in 0..50 {
        let replies = writer.pipeline([format!("SET k{number} 1"), "WAIT 1 0".into()]);
        assert_eq!(replies[1].integer(), 1);
        reader.check(&format!("GET k{number}"), "1");
    }
    reader.check("CLIENT PAUSE 100000 WRITE", "+OK");
    writer.send_raw("SET late 1\r\nWAIT 1 10\r\nSET later 1\r\nWAIT 0 0\r\n");
    ["+OK", ":0", "+OK", ":0"].into_iter().for_each(|reply| writer.expect(reply));
    writer.send_raw("PING\r\nWAIT 0 0\r\n");
    writer.stream().shutdown(std::net::Shutdown::Write).unwrap();
    ["+PONG", ":0"].into_iter().for_each(|reply| writer.expect(reply));
}

#[test]
fn a_read_does_not_wait_for_the_stream_to_pass_a_script_on_another_shard() {
    let args = ["--appendonly", "yes", "--busy-reply-threshold", "100000"];
    let (master, _replica) = linked(rondo(2, &args), rondo(1, &[]));
    // The cores take turns at new connections, and `a` is on shard 1 and `b` on shard 0.
    let mut clients: [Client; 4] = master.clients();
    let (spinner, others) = clients.split_first_mut().unwrap();
    spinner.check("SET a 1", "+OK");
    let script = "\"redis.log(redis.LOG_WARNING, 'spins') while true do end\"";
    spinner.call(&format!("SCRIPT LOAD {script}"));
    spinner.send(&format!("EVAL {script} 1 b"));
    master.await_log("spins");
    others.iter_mut().for_each(|reader| reader.send("GET a"));
    wait_until(|| others.iter_mut().any(Client::has_input));
}
