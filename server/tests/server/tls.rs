//! TLS: handshakes, client certificates, large replies, and changing certificates.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use rondo_testkit::{
    Authority, Frame, PATIENCE, Port, Server, call_on, encode, startup_error, wait_until,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CipherSuite, ClientConfig, ClientConnection, HandshakeKind, RootCertStore};

use crate::BINARY;

type Stream = rustls::StreamOwned<ClientConnection, TcpStream>;

/// A server that shows the identity of `authority` and trusts it.
fn command(authority: &Authority, port: &Port) -> Command {
    let mut command = Server::command(BINARY, 2);
    command.args(["--tls-port", &port.number().to_string()]);
    command.args(["--tls-cert-file", &authority.path("cert.pem")]);
    command.args(["--tls-key-file", &authority.path("key.pem")]);
    command.args(["--tls-ca-cert-file", &authority.path("ca.pem")]);
    command
}

/// A client that trusts `authority`.
fn trusting(authority: &Authority, identity: Option<&Authority>) -> Arc<ClientConfig> {
    let certificate = |path| CertificateDer::from_pem_file(path).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate(authority.path("ca.pem"))).unwrap();
    // Deprecated for choosing the provider by itself, where this build has only one.
    #[allow(deprecated)]
    let builder = ClientConfig::builder().with_root_certificates(roots);
    let Some(identity) = identity else { return builder.with_no_client_auth().into() };
    let key = PrivateKeyDer::from_pem_file(identity.path("key.pem")).unwrap();
    let chain = vec![certificate(identity.path("cert.pem"))];
    builder.with_client_auth_cert(chain, key).unwrap().into()
}

fn start(extra_args: &[&str]) -> (Authority, Port, Server) {
    let (authority, port) = (Authority::generate(), Port::reserve());
    let server = Server::from_command(command(&authority, &port), extra_args);
    (authority, port, server)
}

fn open(port: &Port, config: &Arc<ClientConfig>) -> Stream {
    let socket = TcpStream::connect(("127.0.0.1", port.number())).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let name = "localhost".try_into().unwrap();
    Stream::new(ClientConnection::new(Arc::clone(config), name).unwrap(), socket)
}

/// A connection that has answered a `PING`.
fn connect(port: &Port, config: &Arc<ClientConfig>) -> io::Result<Stream> {
    let mut stream = open(port, config);
    assert_eq!(call_on(&mut stream, "PING")?.text(), "PONG");
    Ok(stream)
}

#[test]
fn the_cluster_bus_demands_a_certificate_although_clients_need_none() {
    let bus_port = Port::reserve();
    let arguments = format!(
        "--tls-auth-clients no --cluster-enabled yes --tls-cluster yes --cluster-port {}",
        bus_port.number()
    );
    let (authority, port, server) = start(&Vec::from_iter(arguments.split(' ')));
    let anonymous = trusting(&authority, None);
    connect(&port, &anonymous).unwrap();
    let error = call_on(&mut open(&bus_port, &anonymous), "PING").unwrap_err();
    assert!(!server.log().contains("bad packet"), "{error}");

    // With one it gets as far as the parser.
    call_on(&mut open(&bus_port, &trusting(&authority, Some(&authority))), "PING").unwrap_err();
    wait_until(|| server.log().contains("bad packet"));
}

#[test]
fn client_certificates_are_checked_as_tls_auth_clients_says() {
    let (ours, port, server) = start(&[]);
    let stranger = Authority::generate();
    let admitted = || {
        [Some(&ours), None, Some(&stranger)]
            .map(|who| connect(&port, &trusting(&ours, who)).is_ok())
    };
    assert_eq!(admitted(), [true, false, false]);
    server.client().check("CONFIG SET tls-auth-clients optional", "+OK");
    assert_eq!(admitted(), [true, true, false]);
    server.client().check("CONFIG SET tls-auth-clients no", "+OK");
    assert_eq!(admitted(), [true, true, true]);
}

#[test]
fn only_hashed_names_in_a_directory_are_trusted() {
    let (hashed, unhashed) = (Authority::generate(), Authority::generate());
    fs::rename(hashed.path("ca.pem"), unhashed.path("0a1b2c3d.0")).unwrap();
    let (ours, port, _server) = start(&["--tls-ca-cert-dir", &unhashed.path("")]);
    assert!(connect(&port, &trusting(&ours, Some(&hashed))).is_ok());
    assert!(connect(&port, &trusting(&ours, Some(&unhashed))).is_err());
}

#[test]
fn a_backlog_of_large_and_small_replies_arrives_whole_before_an_orderly_end() {
    let (ours, port, _server) = start(&[]);
    let mut stream = open(&port, &trusting(&ours, Some(&ours)));
    let mut value = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    stream.write_all(&encode(&[b"SET", b"key", &value[..]])).unwrap();
    stream.write_all(&[&b"GET key\r\nPING\r\n".repeat(5)[..], b"QUIT\r\n"].concat()).unwrap();
    let mut reader = BufReader::new(stream);
    let mut read = || Frame::read(&mut reader).unwrap();
    assert_eq!(read().to_string(), "+OK");
    for _ in 0..5 {
        assert!(read().bytes() == value);
        assert_eq!(read().text(), "PONG");
    }
    assert_eq!(read().to_string(), "+OK");
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}

#[test]
fn redis_cli_connects_on_both_versions() {
    for version in ["TLSv1.2", "tlsv1.3"] {
        let (ours, port, _server) = start(&["--tls-protocols", version]);
        let output = Command::new(Server::peer("redis/bin/redis-cli"))
            .args(["-h", "127.0.0.1", "-p", &port.number().to_string(), "--tls"])
            .args(["--cacert", &ours.path("ca.pem"), "--cert", &ours.path("cert.pem")])
            .args(["--key", &ours.path("key.pem"), "PING"])
            .output()
            .unwrap();
        assert_eq!(output.stdout, b"PONG\n", "{output:?}");
    }
}

#[test]
fn versions_suites_and_resumption_follow_the_settings() {
    let (ours, port, server) = start(&["--tls-ciphersuites", "TLS_AES_128_GCM_SHA256"]);
    let client = trusting(&ours, Some(&ours));
    let handshake = || {
        let session = connect(&port, &client).unwrap().conn;
        (session.negotiated_cipher_suite().unwrap().suite(), session.handshake_kind().unwrap())
    };
    assert_eq!(handshake(), (CipherSuite::TLS13_AES_128_GCM_SHA256, HandshakeKind::Full));
    assert_eq!(handshake().1, HandshakeKind::Resumed);
    server.client().check(
        "CONFIG SET tls-protocols 'TLSv1.1 TLSv1.2' tls-ciphers CHACHA20:HIGH \
         tls-prefer-server-ciphers yes tls-session-caching no",
        "+OK",
    );
    let expected =
        (CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, HandshakeKind::Full);
    assert_eq!([handshake(), handshake()], [expected; 2]);
}

#[test]
fn config_set_reads_the_same_files_again_and_a_bad_one_changes_nothing() {
    let (old, port, server) = start(&["--tls-auth-clients", "no"]);
    let new = Authority::generate();
    let mut earlier = connect(&port, &trusting(&old, None)).unwrap();
    let reload =
        || server.client().call(&format!("CONFIG SET tls-cert-file {}", old.path("cert.pem")));

    fs::copy(new.path("cert.pem"), old.path("cert.pem")).unwrap();
    assert!(
        reload().to_string().ends_with("Unable to update TLS configuration. Check server logs.")
    );
    assert!(connect(&port, &trusting(&old, None)).is_ok());

    fs::copy(new.path("key.pem"), old.path("key.pem")).unwrap();
    assert_eq!(reload().to_string(), "+OK");
    assert!(
        connect(&port, &trusting(&new, None)).is_ok()
            && connect(&port, &trusting(&old, None)).is_err()
    );
    assert_eq!(call_on(&mut earlier, "PING").unwrap().text(), "PONG");
}

#[test]
fn tls_can_be_turned_on_and_off_while_the_server_runs() {
    let (ours, port, server) = start(&["--tls-port", "0"]);
    server.client().check(&format!("CONFIG SET tls-port {}", port.number()), "+OK");
    assert!(connect(&port, &trusting(&ours, Some(&ours))).is_ok());
    server.client().check("CONFIG SET tls-port 0", "+OK");
    assert!(TcpStream::connect(("127.0.0.1", port.number())).is_err());
}

#[test]
fn plain_text_and_abandoned_handshakes_leave_no_client_behind() {
    let (ours, port, server) = start(&[]);
    let mut plain = open(&port, &trusting(&ours, None)).sock;
    assert!(call_on(&mut plain, "SET key 1").is_err());
    let mut abandoned = open(&port, &trusting(&ours, None));
    abandoned.conn.write_tls(&mut abandoned.sock).unwrap();
    abandoned.sock.read_exact(&mut [0]).unwrap();
    drop(abandoned);
    let mut client = server.client();
    wait_until(|| client.info("connected_clients") == "1");
    assert_eq!(client.call("GET key"), client.call("GET never-set"));
}

#[test]
fn a_client_past_maxclients_is_told_so_over_tls() {
    let (ours, port, _server) = start(&["--maxclients", "1"]);
    let client = trusting(&ours, Some(&ours));
    let _first = connect(&port, &client).unwrap();
    let reply = Frame::read(&mut BufReader::new(open(&port, &client))).unwrap();
    assert_eq!(reply.to_string(), "-ERR max number of clients reached");
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    let (ours, port) = (Authority::generate(), Port::reserve());
    let junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    fs::write(ours.path("junk.pem"), junk).unwrap();
    for (directive, value, expected) in [
        ("--tls-cert-file", &*ours.path("junk.pem"), "not well-formed X.509 version 3"),
        ("--tls-cert-file", "", "TLS needs tls-cert-file"),
        ("--tls-cert-file", "none.pem", "Could not read a certificate from none.pem"),
        ("--tls-key-file", &*ours.path("cert.pem"), "Could not read an unencrypted private key"),
        ("--tls-ca-cert-file", "", "unless tls-auth-clients is no"),
        ("--tls-protocols", "TLSv1.1", "TLS needs TLSv1.2 or TLSv1.3"),
        ("--tls-key-file-pass", "secret", "encrypted keys cannot be read"),
    ] {
        let error = startup_error(command(&ours, &port), &[directive, value]);
        assert!(error.contains(expected), "{error}");
    }
}
