//! Lines that were written for `redis-benchmark`.

use std::fs;
use std::process::Command;

use rondo_testkit::{Authority, Port, Server};

use crate::{bench, check_failure, command, monitored, report};

#[test]
fn sends_and_prints_what_redis_benchmark_does() {
    let server = Server::redis(&[]);
    server.client().check("ACL SETUSER ann on >p@ss ~* +@all", "+OK");
    let uri = format!("-u redis://ann:p%40ss@127.0.0.1:{}/2", server.port());
    for line in [
        "-h 127.0.0.1".into(),
        "-t set, -d 0 -P 0".into(),
        "-t ZADD,lrange_300,mset -r 1 -d 40 --dbnum 3 -3 --user ann -a p@ss".into(),
        format!("{uri} -r 1 RPUSH l:__rand_int__ ';' __key__ '' -1 --csv"),
    ] {
        let line = format!("--csv -n 2 -c 1 {line}");
        let mut real = Command::new(Server::peer("redis/bin/redis-benchmark"));
        real.args(["-p", &server.port().to_string()]).args(shell_words::split(&line).unwrap());
        let [ours, theirs] = [command(server.port(), &line), real].map(|mut program| {
            let mut csv = String::new();
            let lines = monitored(&server, || {
                csv = String::from_utf8(program.output().unwrap().stdout).unwrap();
            });
            // The two differ in how they ready a connection.
            let is_load = |line: &String| {
                !["PING", "AUTH", "SELECT", "HELLO"].iter().any(|name| line.contains(name))
            };
            let database_and_words = |line: String| {
                let (_, rest) = line.split_once('[').unwrap();
                format!("{} {}", &rest[..1], rest.split_once("] ").unwrap().1)
            };
            let sent = Vec::from_iter(lines.into_iter().filter(is_load).map(database_and_words));
            let titles = csv.lines().map(|row| row.split(',').next().unwrap().to_string());
            (sent, Vec::from_iter(titles))
        });
        assert!(!ours.0.is_empty(), "{line}");
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn spreads_keys_over_the_range_of_r() {
    let server = Server::redis(&[]);
    let text = String::from_utf8(bench(server.port(), "-t set -r 20 -n 2000 -P 9 -q").stdout);
    assert!(text.unwrap().starts_with("SET: "));
    server.client().check_all("DBSIZE => :20\nGET key:000000000019 => VXK");
}

#[test]
fn its_connection_flags_serve_an_own_load_and_stay_out_of_the_report() {
    let server = Server::redis(&[]);
    server.client().check("ACL SETUSER ann on >secret ~* +@all", "+OK");
    let line = "-h 127.0.0.1 --user ann -a secret --setup 'auth ann secret' --fill --keys 5";
    let report = report(&server, line);
    server.client().check("DBSIZE", ":5");
    assert_eq!(report["options"]["keys"], 5);
    assert_eq!(report["server"]["name"], "redis");
    assert_eq!(report["server"]["version"], server.client().info("redis_version"));
    assert!(!report.to_string().contains("secret"), "{report}");
}

#[test]
fn a_user_needs_no_command_but_those_of_the_load() {
    let server = Server::redis(&[]);
    server.client().check("ACL SETUSER ann on >secret ~* +set", "+OK");
    let report = report(&server, "--user ann -a secret -t set -n 3 -c 2");
    assert_eq!((&report["operations"], report["server"]["name"].is_null()), (&3.into(), true));
    check_failure(server.port(), "--user ann -a secret -t set --dbnum 1", "NOPERM");
}

#[test]
fn prints_no_terse_rate_for_error_replies() {
    let server = Server::redis(&["--maxmemory", "1"]);
    for form in ["-q", "--csv"] {
        let output = bench(server.port(), &format!("-t ping,set -n 3 -c 1 {form}"));
        let [rates, errors] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(rates.contains("PING") && !rates.contains("SET"), "{rates}");
        assert!(errors.contains("wrong replies  3") && errors.contains("OOM"), "{errors}");
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn shows_its_certificate_and_names_a_file_that_it_cannot_use() {
    let (authority, port) = (Authority::generate(), Port::reserve());
    let _server = Server::redis(&authority.arguments(&["--tls-port", &port.number().to_string()]));
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| authority.path(name));
    let folder = authority.path("trusted");
    fs::create_dir(&folder).unwrap();
    fs::copy(&ca, format!("{folder}/ca.pem")).unwrap();
    authority.openssl(&format!("rehash {folder}"));
    let line = |more: &str| format!("--tls -t ping -n 1 -c 1 {more}");
    for more in [
        format!("--cacert {ca} --sni localhost --tls-ciphersuites TLS_AES_128_GCM_SHA256"),
        format!("--cacertdir {folder} --tls-ciphers HIGH"),
    ] {
        let output = bench(port.number(), &line(&format!("--cert {cert} --key {key} {more}")));
        assert!(output.status.success(), "{output:?}");
    }
    for (more, reason) in [
        ("--cacert missing.pem".into(), "missing.pem: cannot read certificates"),
        ("--cacertdir missing".into(), "missing: No such file"),
        (format!("--cert {cert}"), "cert.pem: cannot read the certificate's key"),
        ("--tls-ciphers none".into(), "no cipher match"),
        // The server hangs up, so the text depends on what the client is doing at that moment.
        (format!("--cacert {ca}"), "rondo-bench: "),
    ] {
        check_failure(port.number(), &line(&more), reason);
    }
}
