//! Hashes, and the deadlines of their fields.

use crate::support::*;

#[test]
fn a_deadline_survives_increments_but_not_a_plain_write() {
    check_transcript(
        "HSET h a 1 b 2 => :2
         HPEXPIREAT h 9000000000001 FIELDS 2 a z => [:1, :-2]
         HEXPIRE h 100 GT FIELDS 2 a b => [:0, :0]
         HINCRBY h a 2 => :3
         HINCRBYFLOAT h a 0.5 => 3.5
         HSETEX h FXX KEEPTTL FIELDS 1 a 4 => :1
         HEXPIRETIME h FIELDS 3 a b z => [:9000000001, :-1, :-2]
         HSET h a 5 => :0
         HPERSIST h FIELDS 1 a => [:-1]
         HPEXPIREAT h 70368744177664 FIELDS 1 a => -ERR invalid expire time in 'hpexpireat' command
         HGETEX h EX 0 FIELDS 2 a a => [5, nil]
         HGETDEL h FIELDS 1 b => [2]
         HSETEX h FXX FIELDS 1 a 1 => :0
         EXISTS h => :0
         HSET h a 1
         HGETEX h PERSIST FIELDS 1 a => [1]
         OBJECT ENCODING h => listpackex",
    );
}

#[test]
fn due_fields_are_hidden_while_writes_are_paused() {
    with_client(|client| {
        client.check_all(
            "HSET h due 1 kept 2\n MULTI\n HPEXPIRE h 1 FIELDS 1 due\n CLIENT PAUSE 600000 WRITE\n EXEC",
        );
        client.await_reply("HEXISTS h due", ":0");
        client.check_all(
            "HGETALL h => [kept, 2]
             HLEN h => :1
             HSCAN h 0 NOVALUES => [0, [kept]]
             HRANDFIELD h -2 WITHVALUES => [kept, 2, kept, 2]",
        );
        assert_eq!(client.info("expired_subkeys"), "0");
    });
}

#[test]
fn events_name_their_fields() {
    with_clients(|[client, listener]| {
        listener.call("PSUBSCRIBE *");
        client.check_all(
            "CONFIG SET notify-keyspace-events hSTIV
             HSET h a 1
             CONFIG SET notify-keyspace-events hT
             HSETEX h PX 1 FIELDS 1 bb 2",
        );
        for message in [
            "__subkeyspace@0__:h, hset|1:a",
            "__subkeyevent@0__:hset, 1:h|1:a",
            r"__subkeyspaceitem@0__:h\na, hset",
            "__subkeyspaceevent@0__:hset|h, 1:a",
            "__subkeyevent@0__:hset, 1:h|2:bb",
            "__subkeyevent@0__:hexpire, 1:h|2:bb",
            "__subkeyevent@0__:hexpired, 1:h|2:bb",
        ] {
            listener.expect(&format!("[pmessage, *, {message}]"));
        }
    });
}
