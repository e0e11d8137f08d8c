//! Channels, patterns, shard channels and keyspace notifications.

use crate::support::*;

#[test]
fn channels_patterns_and_shard_channels_are_apart() {
    with_clients(|[listener, speaker]| {
        listener.check_all(
            "SUBSCRIBE news => [subscribe, news, :1]
             PSUBSCRIBE n* => [psubscribe, n*, :2]
             SSUBSCRIBE news => [ssubscribe, news, :1]
             PING => [pong, \"\"]
             GET a => -ERR Can't execute 'get': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
        );
        speaker.check_all(
            "PUBLISH news one => :2
             SPUBLISH news two => :1
             PUBSUB NUMSUB news other => [news, :1, other, :0]
             PUBSUB CHANNELS n* => [news]
             PUBSUB SHARDCHANNELS x* => []
             PUBSUB NUMPAT => :1",
        );
        listener.expect("[message, news, one]");
        listener.expect("[pmessage, n*, news, one]");
        listener.expect("[smessage, news, two]");
        listener.check_all(
            "UNSUBSCRIBE => [unsubscribe, news, :1]
             UNSUBSCRIBE => [unsubscribe, nil, :1]
             RESET => +RESET
             PUBLISH news three => :0",
        );
    });
}

#[test]
fn a_client_gets_its_own_message_after_the_reply() {
    with_server(|server| {
        let mut client = server.resp3_client();
        client.check_all("SUBSCRIBE news\nMULTI\nPUBLISH news one\nPING\nEXEC => [:1, +PONG]");
        client.expect(">[message, news, one]");
    });
}

#[test]
fn events_of_all_shards_come_in_the_order_of_their_commands() {
    with_clients(|[listener, writer]| {
        writer.check_all("CONFIG SET notify-keyspace-events E$x");
        listener.check_all("PSUBSCRIBE __keyevent@0__:*");
        writer.pipeline(
            (0..300).map(|key| format!("MSET a{key} 1 b{key} 1")).chain(["PEXPIRE a0 1".into()]),
        );
        for key in (0..300).flat_map(|key| [format!("a{key}"), format!("b{key}")]) {
            assert_eq!(listener.read().texts()[2..], ["__keyevent@0__:set", &key]);
        }
        assert_eq!(listener.read().texts()[2..], ["__keyevent@0__:expired", "a0"]);
    });
}

#[test]
fn a_subscriber_over_its_limit_is_dropped_and_the_others_get_everything() {
    with_clients(|[deaf, listener, speaker]| {
        speaker.check_all("CONFIG SET client-output-buffer-limit 'pubsub 1mb 0 0'");
        deaf.check_all("SUBSCRIBE news");
        listener.check_all("SUBSCRIBE news");
        let message = "x".repeat(200_000);
        wait_until(|| {
            let count = speaker.call_args(&["PUBLISH", "news", &message]).integer();
            assert_eq!(listener.read().items()[2].bytes().len(), message.len());
            count == 1
        });
        assert_eq!(speaker.info("client_output_buffer_limit_disconnections"), "1");
    });
}
