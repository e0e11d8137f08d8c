//! Which certificates get in. Each case runs on Redis too, so the table is Redis's behaviour.

use crate::support::*;
use std::fs;

const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
const LEAF: &str = "basicConstraints=CA:FALSE";
const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

/// The name, the signer, the extensions, the kind of key, and options for signing.
const CERTIFICATES: [[&str; 5]; 16] = [
    ["root", "root", AUTHORITY, P256, ""],
    ["middle", "root", AUTHORITY, P256, ""],
    ["retired", "retired", AUTHORITY, P256, "-days -1"],
    ["shared", "shared", AUTHORITY, "rsa:2048", ""],
    ["plain", "root", LEAF, P256, ""],
    ["deep", "middle", LEAF, P256, ""],
    ["stale", "retired", LEAF, P256, ""],
    ["expired", "root", LEAF, P256, "-days -1"],
    ["grandchild", "plain", LEAF, P256, ""],
    ["p521", "root", LEAF, "ec -pkeyopt ec_paramgen_curve:P-521", ""],
    ["ed25519", "root", LEAF, "ed25519", ""],
    ["sha512", "root", LEAF, P256, "-sha512"],
    ["bare", "root", "", P256, ""],
    ["serving", "root", "extendedKeyUsage=serverAuth", P256, ""],
    ["calling", "root", "extendedKeyUsage=clientAuth", P256, ""],
    ["critical", "root", "1.2.3.4=critical,ASN1:NULL", P256, ""],
];

/// The certificate shown, the content of the CA file, and whether it passes as a client's and as
/// a server's.
const CASES: [(&str, &str, [bool; 2]); 15] = [
    ("plain", "root", [true, true]),
    ("shared", "shared", [true, true]),
    ("shared", "root", [false, false]),
    ("deep", "middle root", [true, true]),
    ("deep", "middle", [false, false]),
    ("stale", "root retired", [false, false]),
    ("expired", "root", [false, false]),
    ("grandchild", "root plain", [false, false]),
    ("p521", "root", [true, true]),
    ("ed25519", "root", [true, true]),
    ("sha512", "root", [true, true]),
    ("bare", "root", [true, true]),
    ("serving", "root", [false, true]),
    ("calling", "root", [true, false]),
    ("critical", "root", [false, false]),
];

fn issue_all() -> Authority {
    let files = Authority::generate();
    for [name, signer, extensions, key, options] in CERTIFICATES {
        files.openssl(&format!(
            "req -new -nodes -newkey {key} -keyout {name}.key -subj /CN={name} -out request"
        ));
        fs::write(files.path("extensions"), extensions).unwrap();
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        let signing = match name == signer {
            true => format!("-signkey {name}.key"),
            false => format!("-CA {signer} -CAkey {signer}.key"),
        };
        files.openssl(&format!(
            "x509 -req -in request -out {name} {extensions} {signing} {options}"
        ));
    }
    files
}

#[test]
fn the_certificates_that_redis_trusts_get_in_and_no_others() {
    let files = issue_all();
    let identity = |name: &str| format!("tls-cert-file {0} tls-key-file {0}.key", files.path(name));
    let listen = |server: &Server, port: &Port| {
        let (plain, root, port) = (identity("plain"), files.path("root"), port.number());
        let settings = format!("CONFIG SET {plain} tls-ca-cert-file {root}");
        server.client().check(&settings, "+OK");
        server.client().check(&format!("CONFIG SET tls-port {port}"), "+OK");
    };
    let (target, first_port) = (Server::redis(&["--tls-auth-clients", "no"]), Port::reserve());
    listen(&target, &first_port);
    let cluster = files.arguments(&["--tls-cluster", "yes"]);
    for server in [Server::redis(&cluster), Server::start(BINARY, 1, &cluster)] {
        let (port, mut client) = (Port::reserve(), server.client());
        listen(&server, &port);
        for (index, (shown, trusted, expected)) in CASES.into_iter().enumerate() {
            let trusted = trusted.split(' ').flat_map(|name| fs::read(files.path(name)).unwrap());
            let ca_file = files.path(&format!("trusted-{index}"));
            fs::write(&ca_file, Vec::from_iter(trusted)).unwrap();
            client.check(&format!("CONFIG SET tls-ca-cert-file {ca_file}"), "+OK");

            let ping = redis_cli(port.number())
                .args([
                    "--tls",
                    "--insecure",
                    "--cert",
                    shown,
                    "--key",
                    &format!("{shown}.key"),
                    "PING",
                ])
                .current_dir(files.path(""))
                .output();
            let is_client_let_in = ping.unwrap().stdout == b"PONG\n";

            // `MIGRATE` keeps its connection, so only a new port gets a new handshake.
            let target_port = Port::reserve();
            let settings = format!("{} tls-port {}", identity(shown), target_port.number());
            target.client().check(&format!("CONFIG SET {settings}"), "+OK");
            client.check("SET key value", "+OK");
            let migrate = format!("MIGRATE 127.0.0.1 {} key 0 30000 REPLACE", target_port.number());
            let is_target_trusted = client.call(&migrate).to_string() == "+OK";

            assert_eq!([is_client_let_in, is_target_trusted], expected, "case {index}, {shown}");
        }
    }
}

#[test]
fn one_self_signed_certificate_serves_for_replication() {
    let (files, port) = (Authority::generate(), Port::reserve());
    files
        .openssl("req -x509 -nodes -newkey rsa:2048 -subj /CN=cache -keyout key.pem -out cert.pem");
    fs::copy(files.path("cert.pem"), files.path("ca.pem")).unwrap();
    let shared = files.arguments(&["--tls-replication", "yes", "--repl-diskless-sync-delay", "0"]);
    let start = |more: &[&str]| Server::start(BINARY, 1, &[&shared, more].concat());
    let number = port.number().to_string();
    let master = start(&["--tls-port", &number]);
    master.client().check("SET greeting hello", "+OK");
    let replica = start(&["--replicaof", "127.0.0.1", &number]);
    wait_until(|| replica.client().call("GET greeting") == master.client().call("GET greeting"));
}
