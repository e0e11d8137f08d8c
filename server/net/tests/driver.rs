//! Both drivers on real loopback sockets.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use openssl::ssl::{ErrorCode, Ssl, SslContext, SslMethod, SslStream};
use rondo_config::{Config, TlsConfig};
use rondo_engine::io::{Driver, Events, Waker};
use rondo_model::{Endpoints, SocketId};
use rondo_net::{
    Balancer, CoreHandle, EpollDriver, Listeners, TlsContext, TlsDriver, TlsSettings, UringDriver,
};
use rondo_resp::Output;
use rondo_testkit::{Authority, PATIENCE, Port, Server};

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

type Backend = fn(CoreHandle, Option<TlsContext>) -> Box<dyn Driver>;

fn layered(driver: impl Driver + 'static, tls: Option<TlsContext>) -> Box<dyn Driver> {
    match tls {
        Some(context) => Box::new(TlsDriver::new(driver, context)),
        None => Box::new(driver),
    }
}

/// Runs each scenario as a test on each back end.
macro_rules! on_both_backends {
    ($($scenario:ident,)*) => {$(
        mod $scenario {
            use super::*;

            #[test]
            fn io_uring() {
                if let Err(error) = UringDriver::probe() {
                    return rondo_testkit::cannot_run(&error.to_string());
                }
                $scenario(|handle, tls| layered(UringDriver::new(handle).unwrap(), tls));
            }

            #[test]
            fn epoll() {
                $scenario(|handle, tls| layered(EpollDriver::new(handle).unwrap(), tls));
            }
        }
    )*};
}

on_both_backends! {
    a_round_trip_takes_one_poll,
    a_backlog_waits_for_a_slow_reader_and_arrives_whole,
    more_connections_than_buffers_and_queue_entries_are_all_served,
    a_paused_socket_reports_nothing_until_it_is_resumed,
    input_in_pieces_comes_a_little_for_each_poll,
    a_half_closed_peer_is_still_answered,
    a_peer_that_dies_behind_a_backlog_fails_once,
    input_that_came_before_a_reset_is_reported_before_the_failure,
    a_half_closed_peer_that_reads_nothing_ends_no_wait,
    a_reused_id_hears_nothing_of_its_last_connection,
    a_connection_goes_to_the_core_with_the_fewest,
    a_storm_of_connections_is_opened_over_several_polls,
    a_connected_client_is_read_while_handshakes_wait_their_turn,
    every_wake_ends_a_wait,
    an_outbound_connection_sends_what_was_queued_before_it_was_made,
    an_outbound_connection_that_is_refused_fails_once,
}

fn listen(backend: Backend, core_count: usize) -> Vec<Core> {
    let (port, balancer) = (Port::reserve(), Balancer::new(core_count).unwrap());
    let mut listeners = Listeners::new(balancer.clone());
    let bind = vec!["127.0.0.1".into()];
    listeners.apply(&Config { bind, port: port.number(), ..Config::default() }).unwrap();
    let listeners = Rc::new(listeners);
    let cores = balancer.handles().iter().map(|handle| Core {
        port: port.number(),
        _listeners: Some(Rc::clone(&listeners)),
        ..Core::new(backend(handle.clone(), None))
    });
    cores.collect()
}

fn one_core(backend: Backend) -> Core {
    listen(backend, 1).remove(0)
}

struct Core {
    driver: Box<dyn Driver>,
    log: Log,
    port: u16,
    _listeners: Option<Rc<Listeners>>,
}

impl Core {
    fn new(driver: Box<dyn Driver>) -> Core {
        Core { driver, log: Log::default(), port: 0, _listeners: None }
    }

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

fn a_round_trip_takes_one_poll(backend: Backend) {
    let mut core = one_core(backend);
    let (mut stream, socket) = core.connect();
    core.poll_briefly();
    thread::spawn(move || std::io::copy(&mut stream.try_clone().unwrap(), &mut stream));
    for count in 1..=50 {
        core.send(socket, b"x");
        core.driver.poll(None, &mut core.log);
        assert_eq!((core.log.sent_bytes, core.log.received[&socket].len()), (count, count));
    }
}

fn a_backlog_waits_for_a_slow_reader_and_arrives_whole(backend: Backend) {
    let mut core = one_core(backend);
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

fn more_connections_than_buffers_and_queue_entries_are_all_served(backend: Backend) {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let mut core = one_core(backend);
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

fn a_paused_socket_reports_nothing_until_it_is_resumed(backend: Backend) {
    let mut core = one_core(backend);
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

fn input_in_pieces_comes_a_little_for_each_poll(backend: Backend) {
    let mut core = one_core(backend);
    let (mut stream, socket) = core.connect();
    core.poll_briefly();
    core.driver.set_receiving_in_pieces(socket, true);
    core.poll_briefly();
    let bytes: Vec<u8> = (0..300_000).map(|index| (index % 251) as u8).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| stream.write_all(&bytes).unwrap());
        while let len @ ..200_000 = core.log.received[&socket].len() {
            core.driver.poll(Some(Duration::from_millis(100)), &mut core.log);
            assert!(core.log.received[&socket].len() - len <= 64 << 10);
        }
        core.driver.set_receiving_in_pieces(socket, false);
        core.poll_until(|log| log.received[&socket] == bytes);
    });
}

fn a_half_closed_peer_is_still_answered(backend: Backend) {
    let mut core = one_core(backend);
    let (mut stream, socket) = core.connect();
    stream.shutdown(Shutdown::Write).unwrap();
    core.poll_until(|log| log.ended == [socket]);
    core.send(socket, b"bye");
    core.poll_until(|log| log.sent_bytes == 3);
    core.driver.close(socket);
    assert_eq!(std::io::read_to_string(&mut stream).unwrap(), "bye");
}

fn a_peer_that_dies_behind_a_backlog_fails_once(backend: Backend) {
    let mut core = one_core(backend);
    let (stream, socket) = core.connect();
    core.send(socket, &vec![0; 32 << 20]);
    core.poll_until(|log| log.sent_bytes > 0);
    drop(stream);
    core.poll_until(|log| !log.failed.is_empty());
    core.poll_briefly();
    assert_eq!(core.log.failed, [socket]);
}

fn input_that_came_before_a_reset_is_reported_before_the_failure(backend: Backend) {
    let mut core = one_core(backend);
    let (mut stream, socket) = core.connect();
    core.driver.set_receiving(socket, false);
    core.send(socket, b"unread");
    core.poll_until(|log| log.sent_bytes > 0);
    stream.peek(&mut [0]).unwrap();
    stream.write_all(&[7; 30_000]).unwrap();
    drop(stream);
    core.send(socket, &vec![0; 32 << 20]);
    core.poll_until(|log| !log.failed.is_empty());
    assert_eq!(core.log.received[&socket].len(), 30_000);
}

fn a_half_closed_peer_that_reads_nothing_ends_no_wait(backend: Backend) {
    const BACKLOG_BYTES: usize = 16 << 20;
    const WAIT: Duration = Duration::from_millis(50);
    let mut core = one_core(backend);
    let (mut stream, socket) = core.connect();
    stream.shutdown(Shutdown::Write).unwrap();
    core.send(socket, &vec![0; BACKLOG_BYTES]);
    let waits_in_full = |_| {
        let start = Instant::now();
        core.driver.poll(Some(WAIT), &mut core.log);
        start.elapsed() >= WAIT
    };
    assert!((0..1000).any(waits_in_full));
    let reader = thread::spawn(move || std::io::copy(&mut stream, &mut std::io::sink()).unwrap());
    core.poll_until(|log| log.sent_bytes == BACKLOG_BYTES);
    core.driver.close(socket);
    assert_eq!(reader.join().unwrap(), BACKLOG_BYTES as u64);
}

fn a_reused_id_hears_nothing_of_its_last_connection(backend: Backend) {
    let mut core = one_core(backend);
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

fn a_connection_goes_to_the_core_with_the_fewest(backend: Backend) {
    let mut cores = listen(backend, 3);
    let peers: Vec<_> = (0..6).map(|index| cores[index % 3].connect()).collect();
    cores[1].driver.close(peers[1].1);
    cores[1].driver.close(peers[4].1);
    let _refilled = [cores[1].connect(), cores[1].connect(), cores[0].connect()];
}

fn a_storm_of_connections_is_opened_over_several_polls(backend: Backend) {
    let mut core = one_core(backend);
    let storm = [(); 100].map(|()| TcpStream::connect(("127.0.0.1", core.port)).unwrap());
    while core.log.opened.len() < storm.len() {
        let opened_count = core.log.opened.len();
        core.poll_until(|log| log.opened.len() > opened_count);
        assert!(core.log.opened.len() - opened_count <= 16);
    }
}

fn a_connected_client_is_read_while_handshakes_wait_their_turn(backend: Backend) {
    let (authority, context) = (Authority::generate(), TlsContext::default());
    let settings = TlsSettings::load(&TlsConfig {
        cert_file: authority.path("cert.pem").into(),
        key_file: authority.path("key.pem").into(),
        ca_cert_file: authority.path("ca.pem").into(),
        ..TlsConfig::default()
    });
    context.replace(Some(settings.unwrap().0));
    let ([port, tls_port], balancer) =
        ([(); 2].map(|()| Port::reserve()), Balancer::new(1).unwrap());
    let mut config =
        Config { bind: vec!["127.0.0.1".into()], port: port.number(), ..Config::default() };
    config.tls.port = tls_port.number();
    let mut listeners = Listeners::new(balancer.clone());
    listeners.apply(&config).unwrap();
    let driver = backend(balancer.handles()[0].clone(), Some(context));
    let mut core = Core { port: port.number(), ..Core::new(driver) };
    let (mut connected, socket) = core.connect();

    core.port = tls_port.number();
    let client_context = SslContext::builder(SslMethod::tls()).unwrap().build();
    let newcomers = [(); 40].map(|()| core.connect().0).map(|stream| {
        stream.set_nonblocking(true).unwrap();
        let mut newcomer = SslStream::new(Ssl::new(&client_context).unwrap(), stream).unwrap();
        assert_eq!(newcomer.connect().unwrap_err().code(), ErrorCode::WANT_READ);
        newcomer
    });
    let is_answered = |newcomer: &SslStream<TcpStream>| newcomer.get_ref().peek(&mut [0]).is_ok();
    for count in 1..=3 {
        connected.write_all(b"x").unwrap();
        core.poll_until(|log| log.received[&socket].len() == count);
    }
    assert!(!newcomers.iter().all(is_answered));
    rondo_testkit::wait_until(|| {
        core.poll_briefly();
        newcomers.iter().all(is_answered)
    });
}

fn every_wake_ends_a_wait(backend: Backend) {
    let balancer = Balancer::new(1).unwrap();
    let handle = &balancer.handles()[0];
    let mut driver = backend(handle.clone(), None);
    let start = Instant::now();
    for _ in 0..100 {
        thread::scope(|scope| {
            scope.spawn(|| handle.wake());
            driver.poll(Some(PATIENCE), &mut Log::default());
        });
        assert!(start.elapsed() < PATIENCE);
    }
}

fn an_outbound_connection_sends_what_was_queued_before_it_was_made(backend: Backend) {
    let mut core = one_core(backend);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let socket = core.driver.connect(listener.local_addr().unwrap()).unwrap();
    core.log.received.insert(socket, Vec::new());
    core.send(socket, b"early");
    let (mut stream, _) = listener.accept().unwrap();
    thread::spawn(move || std::io::copy(&mut stream.try_clone().unwrap(), &mut stream));
    core.poll_until(|log| log.received[&socket] == b"early");
    assert_eq!((core.log.sent_bytes, core.log.opened.len()), (5, 0));
}

fn an_outbound_connection_that_is_refused_fails_once(backend: Backend) {
    let closed = Port::reserve();
    for request in [&b""[..], b"never sent"] {
        let mut core = one_core(backend);
        let socket = core.driver.connect((Ipv4Addr::LOCALHOST, closed.number()).into()).unwrap();
        core.send(socket, request);
        core.poll_until(|log| !log.failed.is_empty());
        core.poll_briefly();
        assert_eq!((core.log.failed, core.log.sent_bytes), (vec![socket], 0));
    }
}

/// The log of a TLS link that sends `PING` to a real Redis, which has the identity of `theirs`.
fn ping_over_tls(theirs: &Authority, trusted: &Authority, shown: &Authority) -> Log {
    let port = Port::reserve();
    let mut redis = Command::new(Server::peer("redis/bin/redis-server"));
    redis.args(["--tls-port", &port.number().to_string()]);
    redis.args(["--tls-cert-file", &theirs.path("cert.pem")]);
    redis.args(["--tls-key-file", &theirs.path("key.pem")]);
    let _redis = Server::from_command(redis, &["--tls-ca-cert-file", &theirs.path("ca.pem")]);

    let context = TlsContext::default();
    let settings = TlsSettings::load(&TlsConfig {
        cert_file: trusted.path("cert.pem").into(),
        key_file: trusted.path("key.pem").into(),
        ca_cert_file: trusted.path("ca.pem").into(),
        client_cert_file: shown.path("cert.pem").into(),
        client_key_file: shown.path("key.pem").into(),
        ..TlsConfig::default()
    });
    context.replace(Some(settings.unwrap().0));
    let inner = EpollDriver::new(Balancer::new(1).unwrap().handles()[0].clone()).unwrap();
    let mut core = Core::new(Box::new(TlsDriver::new(inner, context)));
    let socket = core.driver.connect_tls((Ipv4Addr::LOCALHOST, port.number()).into()).unwrap();
    core.log.received.insert(socket, Vec::new());
    core.send(socket, b"PING\r\n");
    core.poll_until(|log| !log.failed.is_empty() || log.received[&socket].ends_with(b"\n"));
    core.log
}

#[test]
fn an_outbound_tls_link_needs_trust_in_both_directions() {
    let (ours, other) = (Authority::generate(), Authority::generate());
    let log = ping_over_tls(&ours, &ours, &ours);
    assert_eq!((&log.received[&0][..], log.sent_bytes), (&b"+PONG\r\n"[..], 6));
    let log = ping_over_tls(&ours, &other, &ours);
    assert_eq!((log.failed, log.sent_bytes), (vec![0], 0));
    assert_eq!(ping_over_tls(&ours, &ours, &other).failed, [0]);
}
