//! Connected and light clients are served beside storms of connections and bulk pipelines.

use std::io::{BufReader, Write};
use std::net::Shutdown;

use crate::support::*;
use crate::tls::{open, start, trusting};

/// It takes longer than a round should.
const COSTLY_INCR: &str = "EVAL \"for i = 1, 200000 do end return redis.call('incr', 'n')\" 0";

#[test]
fn a_light_client_gets_its_turns_between_the_commands_of_costly_pipelines() {
    const DEPTH: usize = 30;
    let server = Server::start(BINARY, 1, &[]);
    let ([mut light], mut bulk) = (server.clients(), server.clients::<4>());
    for client in &mut bulk {
        (0..5).for_each(|_| _ = client.call(COSTLY_INCR));
    }
    light.check("SET n 0", "+OK");
    server.signal("SIGSTOP");
    for client in &mut bulk {
        client.send_raw(encode(&words(COSTLY_INCR)).repeat(DEPTH));
    }
    // `HELLO` ends a batch, so each `INCRBY` reads the count in a round of its own.
    light.send_raw("INCRBY n 0\r\nHELLO 2\r\n".repeat(8));
    server.signal("SIGCONT");

    let mut read_count = || (light.read().integer(), light.read()).0;
    let counts: [i64; 8] = std::array::from_fn(|_| read_count());
    assert!(counts.windows(2).all(|pair| pair[1] - pair[0] < DEPTH as i64), "{counts:?}");
    assert!(counts[7] < (bulk.len() * DEPTH) as i64, "{counts:?}");
    for client in &mut bulk {
        (0..DEPTH).for_each(|_| _ = client.read().integer());
    }
}

#[test]
fn requests_behind_a_queued_handshake_are_answered_although_the_peer_has_ended() {
    let (ours, port, server) = start(&[]);
    let context = trusting(&ours, Some(&ours));
    let mut streams = Vec::from_iter((0..20).map(|_| open(&port, &context)));
    let value = "v".repeat(40_000);
    for (number, stream) in streams.iter_mut().enumerate() {
        stream.do_handshake().unwrap();
        stream.write_all(&encode(&["ECHO", &value[..number * 2000]])).unwrap();
        stream.get_ref().shutdown(Shutdown::Write).unwrap();
    }
    for (number, stream) in streams.into_iter().enumerate() {
        assert_eq!(Frame::read(&mut BufReader::new(stream)).unwrap().bytes().len(), number * 2000);
    }
    server.client().await_info("connected_clients", 1);
}
