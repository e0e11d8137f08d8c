//! Lines that were written for `redis-benchmark`.

use std::process::Command;

use rondo_testkit::Server;

use crate::{bench, command, monitored, report};

#[test]
fn sends_and_prints_what_redis_benchmark_does() {
    let server = Server::redis(&[]);
    server.client().check("ACL SETUSER ann on >p@ss ~* +@all", "+OK");
    let uri = format!("-u redis://ann:p%40ss@127.0.0.1:{}/2", server.port());
    for line in [
        "-h 127.0.0.1".into(),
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
