//! Where the server listens, and TLS.

use super::{Directive, NATURAL, PORT};
use crate::format::{Choice, FilePath, Integer, Text, WordList, YesNo};
use crate::sections::host::{FileMode, TlsVersions};
use crate::sections::replication::Credential;
use crate::{ClientCertificates, IoBackend};

const ANY_INTEGER: Integer = Integer(i64::MIN, i64::MAX);
const BACKEND: Choice<IoBackend> = Choice(&[
    ("auto", IoBackend::Auto),
    ("io_uring", IoBackend::IoUring),
    ("epoll", IoBackend::Epoll),
]);
const CLIENT_CERTIFICATES: Choice<ClientCertificates> = Choice(&[
    ("no", ClientCertificates::No),
    ("yes", ClientCertificates::Yes),
    ("optional", ClientCertificates::Optional),
]);

pub const ROWS: &[Directive] = directives! {
    "bind" => bind: WordList, Mutable,
        "Addresses to listen on. `*` is all of IPv4, `::*` all of IPv6, and one that starts with `-` may be missing.";
    "port" => port: PORT, Mutable,
        "The TCP port to listen on. 0 is none.";
    "tcp-backlog" => tcp_backlog: NATURAL, Immutable,
        "Connections that the kernel queues until they are accepted, up to `net.core.somaxconn`.";
    "tcp-keepalive" => tcp_keepalive_s: NATURAL, Mutable,
        "Seconds of silence before the kernel probes a new connection's peer. A dead one is dropped after twice that. 0 is never.";
    "unixsocket" => unixsocket: FilePath, Immutable,
        "A Unix socket to listen on.";
    "unixsocketperm" => unixsocketperm: FileMode, Immutable,
        "The Unix socket's permissions, in octal. 0 leaves them to the umask.";
    "availability-zone" => availability_zone: Text, Mutable,
        "A name for where the server runs, which `INFO` and `HELLO` give to clients that read from a near replica.";
    "io-backend" => io_backend: BACKEND, Immutable,
        "`io_uring`, `epoll`, or `auto` for io_uring where the host allows it.";
    "tls-port" => tls.port: PORT, Mutable,
        "The port to listen on for TLS. 0 is none.";
    "tls-cert-file" => tls.cert_file: FilePath, Mutable,
        "The server's certificate chain, in PEM. Setting any `tls-*` directive reads all the files again.";
    "tls-key-file" => tls.key_file: FilePath, Mutable,
        "The certificate's private key, in PEM.";
    "tls-key-file-pass" => tls.key_passphrase: Credential, Mutable,
        "The passphrase of that key, if it is encrypted.";
    "tls-client-cert-file" => tls.client_cert_file: FilePath, Mutable,
        "The certificate to show on links to other servers, in place of `tls-cert-file`.";
    "tls-client-key-file" => tls.client_key_file: FilePath, Mutable,
        "That certificate's private key.";
    "tls-client-key-file-pass" => tls.client_key_passphrase: Credential, Mutable,
        "The passphrase of that key, if it is encrypted.";
    "tls-dh-params-file" => tls.dh_params_file: FilePath, Mutable,
        "The parameters for DHE cipher suites, in PEM. Empty is one of OpenSSL's own groups.";
    "tls-ca-cert-file" => tls.ca_cert_file: FilePath, Mutable,
        "The authorities that may sign the certificates of clients and peers, in PEM.";
    "tls-ca-cert-dir" => tls.ca_cert_dir: FilePath, Mutable,
        "A directory of such files, under the names that `openssl rehash` gives them.";
    "tls-auto-reload-interval" => tls.auto_reload_interval_s: NATURAL, Mutable,
        "Seconds between looks at the certificates, keys and authorities, which are read again if they have changed. 0 is never.";
    "tls-auth-clients" => tls.auth_clients: CLIENT_CERTIFICATES, Mutable,
        "Whether clients must show a certificate: `yes`, `no`, or `optional` to check one if shown.";
    "tls-protocols" => tls.protocols: TlsVersions, Mutable,
        "The versions to allow, of `TLSv1` to `TLSv1.3`. Empty is `TLSv1.2 TLSv1.3`.";
    "tls-ciphers" => tls.ciphers: WordList, Mutable,
        "The cipher suites of TLS 1.2 and older, in OpenSSL's notation.";
    "tls-ciphersuites" => tls.ciphersuites: WordList, Mutable,
        "The cipher suites of TLS 1.3, separated by colons.";
    "tls-prefer-server-ciphers" => tls.prefer_server_ciphers: YesNo, Mutable,
        "Whether the server's order of cipher suites wins over the client's.";
    "tls-session-caching" => tls.session_caching: YesNo, Mutable,
        "Whether clients may resume sessions.";
    "tls-session-cache-size" => tls.session_cache_size: NATURAL, Mutable,
        "The most sessions remembered. 0 is no limit.";
    "tls-session-cache-timeout" => tls.session_timeout_seconds: ANY_INTEGER, Mutable,
        "For how many seconds a session may be resumed.";
};
