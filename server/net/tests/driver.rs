//! The io_uring driver on real loopback sockets.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rondo_engine::config::Config;
use rondo_engine::io::{Driver, Endpoints, Events, SocketId, Waker};
use rondo_net::uring::UringDriver;
use rondo_net::{Dealer, Listener};
use rondo_resp::Output;
use rondo_testkit::{PATIENCE, Port};

#[derive(Default)]
struct Log {
    opened: Vec<SocketId>,
    received: HashMap<SocketId, Vec<u8>>,
    sent_bytes: usize,
    ended: Vec<SocketId>,
    failed: Vec<SocketId>,
}

impl Events for Log {
    fn opened(&mut self, socket: SocketId, _: Endpoints) {
        self.opened.push(socket);
        self.received.insert(socket, Vec::new());
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        self.received.get_mut(&socket).unwrap().extend_from_slice(bytes);
    }

    fn sent(&mut self, _: SocketId, byte_count: usize) {
        self.sent_bytes += byte_count;
    }

    fn ended(&mut self, socket: SocketId) {
        self.ended.push(socket);
    }

    fn failed(&mut self, socket: SocketId) {
        self.failed.push(socket);
    }
}

fn listen(core_count: usize) -> (Port, Vec<Core>) {
    let (port, dealer) = (Port::reserve(), Dealer::new(core_count).unwrap());
    let config = Config { port: port.number(), ..Config::default() };
    let listener = Listener::bind_all(&config).unwrap().remove(0);
    let cores = dealer.mailboxes().iter().map(|mailbox| Core {
        driver: UringDriver::new(mailbox.clone()).unwrap(),
        log: Log::default(),
        port: port.number(),
    });
    let cores = cores.collect();
    thread::spawn(move || listener.serve(&dealer));
    (port, cores)
}

fn one_core() -> Core {
    listen(1).1.remove(0)
}

struct Core {
    driver: UringDriver,
    log: Log,
    port: u16,
}

impl Core {
    /// Fails if a wait runs out, so an event that does not end the wait is caught.
    fn poll_until(&mut self, condition: impl Fn(&Log) -> bool) {
        let start = Instant::now();
        while !condition(&self.log) {
            self.driver.poll(Some(PATIENCE), &mut self.log);
            assert!(start.elapsed() < PATIENCE);
        }
    }

    fn poll_briefly(&mut self) {
        self.driver.poll(Some(Duration::from_millis(2)), &mut self.log);
    }

    /// Connects, and expects this core to be dealt the connection.
    fn connect(&mut self) -> (TcpStream, SocketId) {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        self.poll_until(|log| !log.opened.is_empty());
        (stream, self.log.opened.remove(0))
    }

    fn send(&mut self, socket: SocketId, bytes: &[u8]) {
        let mut output = Output::default();
        output.push(bytes);
        self.driver.send(socket, &mut output);
    }
}

#[test]
fn a_round_trip_takes_one_poll() {
    let mut core = one_core();
    let (mut stream, socket) = core.connect();
    core.poll_briefly();
    thread::spawn(move || std::io::copy(&mut stream.try_clone().unwrap(), &mut stream));
    for count in 1..=50 {
        core.send(socket, b"x");
        core.driver.poll(None, &mut core.log);
        assert_eq!((core.log.sent_bytes, core.log.received[&socket].len()), (count, count));
    }
}

#[test]
fn a_backlog_waits_for_a_slow_reader_and_arrives_whole() {
    let mut core = one_core();
    let (mut stream, socket) = core.connect();
    let mut expected = Vec::new();
    for index in 0..200u8 {
        let mut output = Output::default();
        output.push(&vec![index; 50_000]);
        if index > 100 {
            output.push_chunk(&Arc::new(vec![!index; 100_000]));
        }
        expected.extend_from_slice(&output.contiguous());
        core.driver.send(socket, &mut output);
        core.driver.poll(Some(Duration::ZERO), &mut core.log);
    }
    assert!(core.log.sent_bytes < expected.len());
    let reader = thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        bytes
    });
    core.driver.set_receiving(socket, false);
    core.poll_until(|log| log.sent_bytes == expected.len());
    core.driver.close(socket);
    assert!(reader.join().unwrap() == expected);
}

#[test]
fn more_connections_than_buffers_and_queue_entries_are_all_served() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let mut core = one_core();
    let mut peers: Vec<_> = (0..600).map(|_| core.connect()).collect();
    for (stream, socket) in &mut peers {
        core.driver.set_receiving(*socket, false);
        core.driver.poll(Some(Duration::ZERO), &mut core.log);
        stream.write_all(&socket.to_le_bytes()).unwrap();
    }
    for (_, socket) in &peers {
        core.driver.set_receiving(*socket, true);
        core.send(*socket, &socket.to_le_bytes());
    }
    core.poll_until(|log| {
        log.received.iter().all(|(socket, bytes)| *bytes == socket.to_le_bytes())
    });
    for (stream, socket) in &mut peers {
        let mut bytes = [0; size_of::<SocketId>()];
        stream.read_exact(&mut bytes).unwrap();
        assert_eq!(bytes, socket.to_le_bytes());
    }
}

#[test]
fn a_paused_socket_reports_nothing_until_it_is_resumed() {
    let mut core = one_core();
    let (mut stream, socket) = core.connect();
    core.poll_briefly();
    core.driver.set_receiving(socket, false);
    core.poll_briefly();
    stream.write_all(b"later").unwrap();
    core.poll_briefly();
    assert_eq!(core.log.received[&socket], b"");
    core.driver.set_receiving(socket, true);
    core.poll_until(|log| log.received[&socket] == b"later");
}

#[test]
fn a_half_closed_peer_is_still_answered() {
    let mut core = one_core();
    let (mut stream, socket) = core.connect();
    stream.shutdown(Shutdown::Write).unwrap();
    core.poll_until(|log| log.ended == [socket]);
    core.send(socket, b"bye");
    core.poll_until(|log| log.sent_bytes == 3);
    core.driver.close(socket);
    assert_eq!(std::io::read_to_string(&mut stream).unwrap(), "bye");
}

#[test]
fn a_peer_that_dies_behind_a_backlog_fails_once() {
    let mut core = one_core();
    let (stream, socket) = core.connect();
    core.send(socket, &vec![0; 32 << 20]);
    core.poll_until(|log| log.sent_bytes > 0);
    drop(stream);
    core.poll_until(|log| !log.failed.is_empty());
    core.poll_briefly();
    assert_eq!(core.log.failed, [socket]);
}

#[test]
fn a_reused_id_hears_nothing_of_its_last_connection() {
    let mut core = one_core();
    let (mut first, socket) = core.connect();
    core.poll_briefly();
    first.write_all(b"stale").unwrap();
    core.send(socket, b"unsent");
    core.driver.close(socket);
    let (mut second, reused) = core.connect();
    second.write_all(b"fresh").unwrap();
    core.poll_until(|log| log.received[&socket] == b"fresh");
    assert_eq!((reused, core.log.sent_bytes, core.log.ended.len()), (socket, 0, 0));
}

#[test]
fn a_connection_goes_to_the_core_with_the_fewest() {
    let (_port, mut cores) = listen(3);
    let peers: Vec<_> = (0..6).map(|index| cores[index % 3].connect()).collect();
    cores[1].driver.close(peers[1].1);
    cores[1].driver.close(peers[4].1);
    let _refilled = [cores[1].connect(), cores[1].connect(), cores[0].connect()];
}

#[test]
fn every_wake_ends_a_wait() {
    let dealer = Dealer::new(1).unwrap();
    let mailbox = &dealer.mailboxes()[0];
    let mut driver = UringDriver::new(mailbox.clone()).unwrap();
    let start = Instant::now();
    for _ in 0..100 {
        thread::scope(|scope| {
            scope.spawn(|| mailbox.wake());
            driver.poll(Some(PATIENCE), &mut Log::default());
        });
        assert!(start.elapsed() < PATIENCE);
    }
}
