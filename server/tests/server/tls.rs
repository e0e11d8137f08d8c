//! TLS: handshakes, client certificates, large replies, and changing certificates.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use crate::support::*;
use openssl::ssl::{Ssl, SslContext, SslFiletype, SslMethod, SslStream, SslVerifyMode};

pub type Stream = SslStream<TcpStream>;

/// A server that shows the identity of `authority` and trusts it.
fn command(authority: &Authority, port: &Port) -> Command {
    let mut command = Server::command(BINARY, 2);
    command.args(authority.arguments(&["--tls-port", &port.number().to_string()]));
    command
}

/// A client that trusts `authority`.
pub fn trusting(authority: &Authority, identity: Option<&Authority>) -> SslContext {
    let mut builder = SslContext::builder(SslMethod::tls()).unwrap();
    builder.set_verify(SslVerifyMode::PEER);
    builder.set_ca_file(authority.path("ca.pem")).unwrap();
    if let Some(identity) = identity {
        builder.set_certificate_chain_file(identity.path("cert.pem")).unwrap();
        builder.set_private_key_file(identity.path("key.pem"), SslFiletype::PEM).unwrap();
    }
    builder.build()
}

pub fn start(extra_args: &[&str]) -> (Authority, Port, Server) {
    let (authority, port) = (Authority::generate(), Port::reserve());
    let server = Server::from_command(command(&authority, &port), extra_args);
    (authority, port, server)
}

pub fn open(port: &Port, config: &SslContext) -> Stream {
    let socket = TcpStream::connect(("127.0.0.1", port.number())).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut ssl = Ssl::new(config).unwrap();
    ssl.set_connect_state();
    Stream::new(ssl, socket).unwrap()
}

/// A connection that has answered a `PING`.
fn connect(port: &Port, config: &SslContext) -> io::Result<Stream> {
    let mut stream = open(port, config);
    assert_eq!(call_on(&mut stream, "PING")?.text(), "PONG");
    Ok(stream)
}

fn start_node_open_to_anonymous_clients() -> (Authority, Port, Port, Server) {
    let bus_port = Port::reserve();
    let arguments = format!(
        "--tls-auth-clients no --cluster-enabled yes --tls-cluster yes --cluster-port {}",
        bus_port.number()
    );
    let (authority, port, server) = start(&Vec::from_iter(arguments.split(' ')));
    (authority, port, bus_port, server)
}

#[test]
fn the_cluster_bus_demands_a_certificate_although_clients_need_none() {
    let (authority, port, bus_port, server) = start_node_open_to_anonymous_clients();
    let anonymous = trusting(&authority, None);
    connect(&port, &anonymous).unwrap();
    let error = call_on(&mut open(&bus_port, &anonymous), "PING").unwrap_err();
    assert!(!server.log().contains("bad packet"), "{error}");

    // With one it gets as far as the parser.
    call_on(&mut open(&bus_port, &trusting(&authority, Some(&authority))), "PING").unwrap_err();
    server.await_log("bad packet");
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
    let root = openssl::x509::X509::from_pem(&fs::read(hashed.path("ca.pem")).unwrap()).unwrap();
    let name = format!("{:08x}.0", root.subject_name_hash());
    fs::rename(hashed.path("ca.pem"), unhashed.path(&name)).unwrap();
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
        let words = "--tls --cacert ca.pem --cert cert.pem --key key.pem PING".split(' ');
        assert_eq!(
            output_of(redis_cli(port.number()).args(words).current_dir(ours.path(""))),
            "PONG\n"
        );
    }
}

/// What `openssl s_client` prints about a connection that sends `QUIT`.
fn s_client(ours: &Authority, port: &Port, options: &str) -> String {
    fs::write(ours.path("request"), "QUIT\r\n").unwrap();
    let output = Command::new(Server::peer("redis/bin/openssl"))
        .args(["s_client", "-ign_eof", "-connect", &format!("127.0.0.1:{}", port.number())])
        .args(options.split_whitespace())
        .current_dir(ours.path(""))
        .stdin(fs::File::open(ours.path("request")).unwrap())
        .output();
    String::from_utf8_lossy(&output.unwrap().stdout).into()
}

#[test]
fn versions_suites_and_resumption_follow_the_settings() {
    let (ours, port, server) = start(&["--tls-ciphersuites", "TLS_AES_128_GCM_SHA256"]);
    let check = |options: &str, expected: &str| {
        let report = s_client(&ours, &port, &format!("-cert cert.pem -key key.pem {options}"));
        assert!(report.contains(expected) && report.contains("+OK"), "{report}");
    };
    check("-sess_out session", "New, TLSv1.3, Cipher is TLS_AES_128_GCM_SHA256");
    check("-sess_in session", "Reused, TLSv1.3");
    server.client().check(
        "CONFIG SET tls-protocols 'TLSv1.1 TLSv1.2' tls-ciphers CHACHA20:HIGH \
         tls-prefer-server-ciphers yes tls-session-cache-timeout 77",
        "+OK",
    );
    check("-sess_out session", "New, TLSv1.2, Cipher is ECDHE-ECDSA-CHACHA20-POLY1305");
    check("-sess_in session", "Reused, TLSv1.2");
    check("", "lifetime hint: 77 ");
    server.client().check("CONFIG SET tls-session-caching no", "+OK");
    check("-sess_out session", "Session-ID: \n");
    check("-sess_in session", "New, TLSv1.2");
    server.client().check("CONFIG SET tls-protocols TLSv1.1 tls-ciphers ALL:@SECLEVEL=0", "+OK");
    check("-tls1_1 -cipher ALL:@SECLEVEL=0", "Protocol  : TLSv1.1");
}

#[test]
fn every_suite_carries_long_values_through_padding_short_records_and_key_updates() {
    let (_ours, port, server) = start(&["--tls-auth-clients", "no"]);
    let ccm = "TLS_AES_128_CCM_SHA256";
    let suites = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
    server.client().check(&format!("CONFIG SET tls-ciphersuites {suites}:{ccm}"), "+OK");
    let choices = suites.split(':').chain([ccm]).map(|suite| ["-ciphersuites", suite]);
    for options in choices.chain([["-record_padding", "4096"], ["-maxfraglen", "512"]]) {
        let mut client = Command::new("timeout")
            .arg(PATIENCE.as_secs().to_string())
            .arg(Server::peer("redis/bin/openssl"))
            .args(["s_client", "-brief", "-connect", &format!("127.0.0.1:{}", port.number())])
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = client.stdin.take().unwrap();
        let mut replies = BufReader::new(client.stdout.take().unwrap());
        let mut notices = BufReader::new(client.stderr.take().unwrap()).lines();
        // The program takes `k` as an order to update its keys, and `K` to ask for the same.
        for order in ["k", "K", "K"] {
            writeln!(input, "{order}").unwrap();
            assert!(notices.any(|line| line.unwrap() == "KEYUPDATE"), "{options:?}");
            let value = "v".repeat(40_000);
            input.write_all(format!("echo {value}\r\n").as_bytes()).unwrap();
            assert!(Frame::read(&mut replies).unwrap().text() == value, "{options:?}");
        }
        drop(input);
        client.wait().unwrap();
    }
}

#[test]
fn a_session_without_a_certificate_is_not_resumed_on_the_bus() {
    let (ours, port, bus_port, _server) = start_node_open_to_anonymous_clients();
    s_client(&ours, &port, "-sess_out session");
    assert!(s_client(&ours, &port, "-sess_in session").contains("Reused"));
    assert!(!s_client(&ours, &bus_port, "-sess_in session").contains("Reused"));
}

#[test]
fn an_encrypted_key_and_dh_parameters_are_read() {
    let (ours, port) = (Authority::generate(), Port::reserve());
    // Not every system's OpenSSL has the DHE suites, and the one that comes with Redis does.
    let mut command = command(&ours, &port);
    command.env("LD_LIBRARY_PATH", Server::peer("redis/lib"));
    let server = Server::from_command(command, &["--tls-auth-clients", "no"]);
    ours.openssl("req -x509 -newkey rsa:2048 -subj /CN=a -passout pass:s3cret -keyout k -out c");
    ours.openssl("genpkey -genparam -algorithm DH -pkeyopt group:ffdhe3072 -out dh");
    let set =
        |settings: String| server.client().call(&format!("CONFIG SET {settings}")).to_string();
    let files = format!("tls-cert-file {} tls-key-file {}", ours.path("c"), ours.path("k"));
    for passphrase in ["''", "wrong"] {
        assert!(set(format!("{files} tls-key-file-pass {passphrase}")).starts_with("-ERR"));
    }
    assert_eq!(set(format!("{files} tls-key-file-pass s3cret")), "+OK");
    let exchange = || s_client(&ours, &port, "-tls1_2 -cipher kDHE");
    assert!(exchange().contains("DH, 2048 bits"));
    assert_eq!(set(format!("tls-dh-params-file {}", ours.path("dh"))), "+OK");
    assert!(exchange().contains("DH, 3072 bits"));
}

#[test]
fn a_directive_that_tls_is_safe_without_does_not_stop_the_start_and_cannot_be_set() {
    for (directive, warning, refused_version) in [
        ("tls-dh-params-file", "Could not read DH parameters", None),
        ("tls-ciphers", "tls-ciphers names no cipher suite", Some("-tls1_2")),
        ("tls-ciphersuites", "tls-ciphersuites names no cipher suite", Some("-tls1_3")),
    ] {
        let (ours, port, server) =
            start(&[&format!("--{directive}"), "none", "--tls-auth-clients", "no"]);
        assert!(server.log().contains(warning));
        for version in ["-tls1_2", "-tls1_3"] {
            let is_served = s_client(&ours, &port, version).contains("+OK");
            assert_eq!(is_served, refused_version != Some(version), "{directive} {version}");
        }
        for value in ["other", r#""a\x00b""#] {
            let reply = server.client().call(&format!("CONFIG SET {directive} {value}"));
            assert!(reply.to_string().ends_with("Check server logs."));
        }
    }
}

#[test]
fn a_path_that_is_not_text_is_refused() {
    let (_ours, _port, server) = start(&[]);
    for directive in ["cert-file", "key-file", "ca-cert-file", "ca-cert-dir"] {
        for path in [r#""a\x00b""#, r#""\xff""#] {
            let reply = server.client().call(&format!("CONFIG SET tls-{directive} {path}"));
            assert!(reply.to_string().ends_with("Check server logs."));
        }
    }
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
    assert!(connect(&port, &trusting(&new, None)).is_ok());
    assert!(connect(&port, &trusting(&old, None)).is_err());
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
    let mut plain = TcpStream::connect(("127.0.0.1", port.number())).unwrap();
    assert!(call_on(&mut plain, "SET key 1").is_err());
    let mut abandoned = open(&port, &trusting(&ours, None));
    abandoned.get_ref().set_nonblocking(true).unwrap();
    // Whether or not the server's answer is in time for this call, no certificate follows it.
    let _ = abandoned.do_handshake();
    drop(abandoned);
    let mut client = server.client();
    client.await_info("connected_clients", 1);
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
        ("--tls-cert-file", &*ours.path("junk.pem"), "Could not read a certificate"),
        ("--tls-cert-file", "", "TLS needs tls-cert-file"),
        ("--tls-cert-file", "none.pem", "Could not read a certificate from none.pem"),
        ("--tls-key-file", &*ours.path("cert.pem"), "Could not read the certificate's private key"),
        ("--tls-ca-cert-file", "", "unless tls-auth-clients is no"),
        ("--tls-ca-cert-file", &*ours.path("key.pem"), "Could not read a certificate"),
    ] {
        let error = startup_error(command(&ours, &port), &[directive, value]);
        assert!(error.contains(expected), "{error}");
    }
}
