//! Malformed requests and misbehaving clients cost only their own connections.

use crate::support::*;
use std::io::Write;
use std::net::Shutdown;

#[test]
fn a_malformed_frame_gets_the_error_of_redis_after_the_replies_before_it() {
    let frames = [
        "*x\r\n",
        "*99999999999\r\n",
        "*1\r\n+PING\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$x\r\n",
        "*1\r\n$536870913\r\n",
        "ECHO \"open\r\n",
        "ECHO 'a'b\r\n",
    ];
    let (rondo, redis) = (Server::start(BINARY, 3, &[]), Server::redis(&[]));
    let mut bystander = rondo.client();
    for frame in frames {
        let [ours, theirs] = [&rondo, &redis].map(|server| {
            let mut client = server.client();
            client.send_raw(format!("PING\r\n{frame}"));
            client.expect("+PONG");
            let error = client.read();
            client.expect_closed();
            error
        });
        assert_eq!(ours, theirs);
        bystander.check("PING", "+PONG");
    }
}

#[test]
fn a_line_without_an_end_is_refused() {
    let cases =
        [("", "inline request"), ("*", "mbulk count string"), ("*1\r\n$", "bulk count string")];
    with_server(|server| {
        for (start, what) in cases {
            let mut client = server.client();
            client.send_raw(start.to_owned() + &"1".repeat(66_000));
            client.expect(&format!("-ERR Protocol error: too big {what}"));
            client.expect_closed();
        }
    });
}

#[test]
fn requests_may_be_cut_anywhere() {
    let requests =
        b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\na\r\nb\r\n\r\n*0\r\n  get  \"\\x6b\"\nECHO 'x y'\r\n";
    with_clients(|[client, other]| {
        let id = client.call("CLIENT ID").integer();
        let mut sent_bytes = encode(&["CLIENT", "ID"]).len();
        for cut in 1..requests.len() {
            client.send_raw(&requests[..cut]);
            let arrived = format!(" tot-net-in={} ", sent_bytes + cut);
            wait_until(|| other.call(&format!("CLIENT LIST ID {id}")).text().contains(&arrived));
            client.send_raw(&requests[cut..]);
            sent_bytes += requests.len();
            ["+OK", r"a\r\nb", "x y"].iter().for_each(|reply| client.expect(reply));
        }
    });
}

#[test]
fn an_announced_length_reserves_nothing() {
    with_server(|server| {
        let mut watcher = server.client();
        let before = watcher.info_number("used_memory");
        let _clients = ["*2000000000\r\n", "*2\r\n$4\r\nECHO\r\n$500000000\r\nx"].map(|start| {
            let mut client = server.client();
            client.send_raw(format!("PING\r\n{start}"));
            client.expect("+PONG");
            client
        });
        assert!(watcher.info_number("used_memory") < before + (16 << 20));
    });
}

#[test]
fn a_client_that_dies_mid_command_leaves_only_its_whole_commands() {
    with_clients(|[dying, other]| {
        dying.send_raw("SET a 1\r\nMULTI\r\nSET b 1\r\n*3\r\n$3\r\nSET\r\n$1\r\nc\r\n$5\r\nab");
        dying.stream().shutdown(Shutdown::Write).unwrap();
        ["+OK", "+OK", "+QUEUED"].iter().for_each(|reply| dying.expect(reply));
        dying.expect_closed();
        other.check("MGET a b c", "[1, nil, nil]");
        other.await_info("connected_clients", 1);
    });
}

#[test]
fn a_client_that_stops_reading_is_buffered_up_to_its_limit() {
    with_clients(|[slow, other]| {
        other.check("SETRANGE big 999999 x", ":1000000");
        slow.send_raw("GET big\r\n".repeat(30));
        wait_until(|| other.info_number("client_recent_max_output_buffer") > 1 << 20);
        (0..30).for_each(|_| assert_eq!(slow.read().bytes().len(), 1_000_000));

        other.check("CONFIG SET client-output-buffer-limit 'normal 10 0 0'", "+OK");
        other.check("ECHO small-replies-pass", "small-replies-pass");
        other.check("CONFIG SET client-output-buffer-limit 'normal 5mb 0 0'", "+OK");
        slow.send_raw("GET big\r\n".repeat(100));
        other.await_info("connected_clients", 1);
        assert_eq!(other.info_number("client_output_buffer_limit_disconnections"), 1);
    });
}

#[test]
fn too_much_unfinished_input_ends_the_connection() {
    on_shard_counts(BINARY, &["--client-query-buffer-limit", "1mb"], |server| {
        let mut client = server.client();
        // The server may close before all is written.
        let _ = client.stream().write_all(&encode(&["SET", "k", &"v".repeat(4 << 20)]));
        client.expect_closed();
        let mut other = server.client();
        assert_eq!(other.info_number("client_query_buffer_limit_disconnections"), 1);
        other.check("EXISTS k", ":0");
    });
}

#[test]
fn clients_past_the_limit_are_refused_until_one_leaves() {
    on_shard_counts(BINARY, &["--maxclients", "2"], |server| {
        let [mut first, second] = [(); 2].map(|()| {
            let mut client = server.client();
            client.check("PING", "+PONG");
            client
        });
        let mut third = server.client();
        third.expect("-ERR max number of clients reached");
        third.expect_closed();
        drop(second);
        first.await_info("connected_clients", 1);
        server.client().check("PING", "+PONG");
        assert_eq!(first.info_number("rejected_connections"), 1);
    });
}

#[test]
fn a_long_pipeline_is_answered_in_order() {
    with_client(|client| {
        let replies = client.pipeline((0..20_000).map(|number| format!("INCR k{}", number % 7)));
        assert!(replies.iter().zip(0..).all(|(reply, number)| reply.integer() == number / 7 + 1));
    });
}
