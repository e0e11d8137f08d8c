//! `COMMANDLOG`'s logs of large requests and replies.

use crate::support::*;

const KINDS: [&str; 2] = ["large-request", "large-reply"];
const MIB: usize = 1 << 20;

/// Takes each entry's bytes and words, oldest first, but for those of `COMMANDLOG` and `CONFIG`.
fn take_log(client: &mut Client, kind: &str) -> Vec<String> {
    let entries = client.call(&format!("COMMANDLOG GET -1 {kind}"));
    client.check(&format!("COMMANDLOG RESET {kind}"), "+OK");
    let entries = entries.items().iter().rev().map(Frame::items);
    let lines = entries.map(|it| format!("{} {}", it[2].integer(), it[3].texts().join(" ")));
    lines.filter(|line| !line.contains("COMMANDLOG") && !line.contains("CONFIG")).collect()
}

#[test]
fn every_entry_is_that_of_valkey() {
    let logs = |server: &Server, threshold: usize| {
        let mut client = server.client();
        client.call(&format!(
            "CONFIG SET commandlog-request-larger-than {threshold} \
             commandlog-reply-larger-than {threshold}"
        ));
        client.pipeline(["SET a 1", "SET b 12345678901234567890", "GET a", "GET b", "GET c"]);
        let lines = "SET a; NOPE; LPUSH a 1; AUTH x y; BLPOP l 0.01; MGET a b c d; MSET c 1 d 2; \
            RENAME c e; DEL a b d e";
        lines.split("; ").for_each(|line| _ = client.call(line));
        KINDS.map(|kind| take_log(&mut client, kind))
    };
    let valkey = Server::valkey(&[]);
    let expected = [0, 27].map(|threshold| (threshold, logs(&valkey, threshold)));
    assert!(expected[1].1[1].contains(&"27 GET b".to_owned()));
    with_server(|server| {
        for (threshold, expected) in &expected {
            assert_eq!(&logs(server, *threshold), expected, "from {threshold} bytes");
        }
    });
}

#[test]
fn by_default_a_mebibyte_is_large_on_every_path() {
    with_server(|server| {
        let [client, waiter] = &mut server.clients();
        let (value, piece) = ("v".repeat(MIB), "p".repeat(4000));
        let shown = format!("{}... ({} more bytes)", &value[..128], MIB - 128);
        client.call_args(&["SET", "less", &value[100..]]);
        client.call("GET less");
        client.call_args(&["SET", "k", &value]);
        client.call("MULTI");
        client.call_args(&["RPUSH", "l", &value]);
        client.pipeline(["GET k", "EXEC", "GET k", "EVAL \"redis.call('get', 'k')\" 0"]);
        client.call_args(&["AUTH", &value]);
        let expected = [
            format!("1048608 SET k {shown}"),
            format!("1048610 RPUSH l {shown}"),
            "1048602 AUTH (redacted)".into(),
        ];
        assert_eq!(take_log(client, "large-request"), expected);
        let expected = ["1048588 GET k", "1048588 GET k", "1048588 get k"];
        assert_eq!(take_log(client, "large-reply"), expected);

        waiter.send("BLPOP m 0");
        client.await_info("blocked_clients", 1);
        client.check("RENAME l m", "+OK");
        waiter.read();
        assert_eq!(take_log(client, "large-reply"), ["1048599 BLPOP m 0"]);

        // No piece of this reply is large.
        client.call(&format!("MSET a {piece} b {piece} c {piece}"));
        client.call(&format!("MGET {}", "a b c ".repeat(100)));
        let log = take_log(client, "large-reply");
        assert!(log.len() == 1 && log[0].starts_with("1202706 MGET a b c"), "{log:?}");

        client.call(&format!("RPUSH page {}", format!("{piece} ").repeat(300)));
        client.check("CONFIG SET offload-threshold 0", "+OK");
        client.call("LRANGE page 0 -1");
        assert_eq!(client.info_number("offloaded_commands"), 1);
        assert_eq!(take_log(client, "large-reply"), ["1202706 LRANGE page 0 -1"]);

        client
            .call("CONFIG SET commandlog-large-reply-max-len 2 commandlog-request-larger-than -1");
        client.call("COMMANDLOG RESET large-request");
        client.call_args(&["SET", "k", &value]);
        client.pipeline(["GET k"; 3]);
        client.check_all("COMMANDLOG LEN large-reply => :2 \n COMMANDLOG LEN large-request => :0");
    });
}
