//! Clients that reset, half-close or stall, over TCP and TLS.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;
use crate::tls::{open, start, trusting};

#[test]
fn commands_that_arrived_before_a_reset_run() {
    const ROUNDS: usize = 20;
    let (ours, port, server) = start(&[]);
    let (mut observer, config) = (server.client(), trusting(&ours, Some(&ours)));
    for (is_secure, depth) in [(false, 1), (false, 2000), (true, 1), (true, 2000)] {
        observer.check("SET count 0", "+OK");
        for _ in 0..ROUNDS {
            // Closing a socket that holds an unread reply resets the connection.
            let send = |stream: &mut dyn Write, socket: TcpStream| {
                socket.set_nodelay(true).unwrap();
                stream.write_all(b"PING\r\n").unwrap();
                socket.peek(&mut [0]).unwrap();
                stream.write_all(&b"INCR count\r\n".repeat(depth)).unwrap();
            };
            if is_secure {
                let mut stream = open(&port, &config);
                let socket = stream.get_ref().try_clone().unwrap();
                send(&mut stream, socket);
            } else {
                let socket = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
                send(&mut socket.try_clone().unwrap(), socket);
            }
        }
        observer.await_info("connected_clients", 1);
        assert_eq!(observer.call("GET count").text(), (ROUNDS * depth).to_string());
    }
}

/// Waits for a moment in which the cores take no turns but those that answer `observer`.
#[track_caller]
fn wait_for_rest(observer: &mut Client) {
    let mut turns = || observer.info("eventloop_cycles").parse::<u64>().unwrap();
    wait_until(|| {
        let before = turns();
        sleep(Duration::from_millis(200));
        turns() - before < 30
    });
}

#[test]
fn stalled_and_half_closed_clients_leave_the_cores_asleep() {
    let (ours, port, server) = start(&["--busy-poll-us", "0"]);
    let (mut observer, config) = (server.client(), trusting(&ours, Some(&ours)));
    observer.check("SETRANGE large 1000000 x", ":1000001");
    observer.check("CLIENT PAUSE 600000 WRITE", "+OK");
    let backlog = "GET large\r\n".repeat(12);
    let states = ["", "GET unfinis", "BLPOP list 0\r\n", "SET paused 1\r\n", "SUBSCRIBE a\r\n"];
    let mut sockets = Vec::new();
    for half_closes in [false, true] {
        let first = sockets.len();
        for requests in states.iter().flat_map(|last| [last.to_string(), backlog.clone() + last]) {
            let mut plain = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
            plain.write_all(requests.as_bytes()).unwrap();
            let mut secure = open(&port, &config);
            call_on(&mut secure, "PING").unwrap();
            secure.write_all(requests.as_bytes()).unwrap();
            sockets.extend([plain, secure.get_ref().try_clone().unwrap()]);
        }
        let mut mid_handshake = TcpStream::connect(("127.0.0.1", port.number())).unwrap();
        mid_handshake.write_all(b"\x16\x03\x01\x01").unwrap();
        sockets.push(mid_handshake);
        for socket in sockets[first..].iter().filter(|_| half_closes) {
            socket.shutdown(Shutdown::Write).unwrap();
        }
    }
    wait_for_rest(&mut observer);
    observer.check("CLIENT UNPAUSE", "+OK");
    wait_for_rest(&mut observer);
    drop(sockets);
    observer.await_info("connected_clients", 1);
}

#[test]
fn a_half_closed_client_that_is_slow_to_read_gets_all_its_replies() {
    let (ours, port, server) = start(&[]);
    let mut observer = server.client();
    observer.check("SETRANGE large 1000000 x", ":1000001");
    let mut stream = open(&port, &trusting(&ours, Some(&ours)));
    stream.write_all(&b"GET large\r\n".repeat(12)).unwrap();
    stream.shutdown().unwrap();
    stream.get_ref().shutdown(Shutdown::Write).unwrap();
    wait_for_rest(&mut observer);
    let mut reader = std::io::BufReader::new(stream);
    for _ in 0..12 {
        assert_eq!(Frame::read(&mut reader).unwrap().bytes().len(), 1_000_001);
    }
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}
