//! `DUMP`, `RESTORE` and their twins for functions.

use super::*;

/// Runs `line` with `payload` in place of its `#`.
fn send(client: &mut Client, line: &str, payload: &[u8]) -> String {
    let words = line.split(' ').map(|word| if word == "#" { payload } else { word.as_bytes() });
    client.call_args(&Vec::from_iter(words)).to_string()
}

#[test]
fn restore_checks_in_the_order_of_redis() {
    with_client(|client| {
        client.check_all("DUMP missing => nil\nRPUSH list a b");
        let payload = client.call("DUMP list").bytes().to_vec();
        let cases = [
            ("RESTORE list x # FREQ 256", "-ERR Invalid FREQ value, must be >= 0 and <= 255"),
            ("RESTORE list x # IDLETIME -1", "-ERR Invalid IDLETIME value, must be >= 0"),
            ("RESTORE list x # FREQ 1 IDLETIME 1", "-ERR syntax error"),
            ("RESTORE list x #", "-BUSYKEY Target key name already exists."),
            ("RESTORE new -1 #", "-ERR Invalid TTL value, must be >= 0"),
            ("RESTORE new 0 x", "-ERR DUMP payload version or checksum are wrong"),
            ("RESTORE new 0 \x01\x09\n\0\0\0\0\0\0\0\0\0", "-ERR Bad data format"),
            ("RESTORE new 9223372036854775807 #", "-ERR invalid expire time in 'restore' command"),
            ("RESTORE new 4102444800000 # ABSTTL IDLETIME 500", "+OK"),
            ("RESTORE list 1 # ABSTTL REPLACE", "+OK"),
        ];
        for (line, expected) in cases {
            assert_eq!(send(client, line, &payload), expected, "{line}");
        }
        assert!(client.call("OBJECT IDLETIME new").integer() >= 500);
        client.check_all(
            r#"EXISTS list => :0
            LRANGE new 0 -1 => [a, b]
            PEXPIRETIME new => :4102444800000"#,
        );
    });
}

#[test]
fn a_restored_deadline_is_logged_as_a_time() {
    let folder = Folder::new();
    let server = folder.start(2, LOGGED);
    let client = &mut server.client();
    client.check_all("SET a 1");
    let payload = client.call("DUMP a").bytes().to_vec();
    assert_eq!(send(client, "RESTORE b 99999 #", &payload), "+OK");
    let deadline_ms = client.call("PEXPIRETIME b").to_string();
    client.check_all("DEBUG SLEEP 0.002\nDEBUG LOADAOF");
    client.check("PEXPIRETIME b", &deadline_ms);
}

#[test]
fn functions_are_restored_all_or_none() {
    let library = |name: &str, function: &str| {
        let body = format!("redis.register_function('{function}', function() return '{name}' end)");
        format!("FUNCTION LOAD \"#!lua name={name}\\n{body}\"")
    };
    with_client(|client| {
        client.pipeline([library("one", "first"), library("two", "second")]);
        let payload = client.call("FUNCTION DUMP").bytes().to_vec();
        assert_eq!(send(client, "FUNCTION RESTORE #", &payload), "-ERR Library one already exists");
        assert_eq!(send(client, "FUNCTION RESTORE # REPLACE", &payload), "+OK");
        client.pipeline(["FUNCTION FLUSH", &library("rival", "second")]);
        let clash = send(client, "FUNCTION RESTORE # REPLACE", &payload);
        assert_eq!(clash, "-ERR Function second already exists");
        client.check_all(
            "FCALL first 0 => -ERR Function not found
            FUNCTION RESTORE x => -ERR DUMP payload version or checksum are wrong",
        );
        assert_eq!(send(client, "FUNCTION RESTORE # FLUSH", &payload), "+OK");
        client.check("FCALL second 0", "two");
    });
}
