//! Consumer groups.

use crate::stream::check_on_stream;
use crate::support::*;

#[test]
fn groups_and_consumers_come_and_go() {
    check_transcript(
        "XGROUP CREATE s g bad MKSTREAM => -ERR Invalid stream ID specified as stream command argument
         EXISTS s => :0
         XGROUP CREATE s g $ MKSTREAM => +OK
         XGROUP CREATE s g 0 => -BUSYGROUP Consumer Group name already exists
         XGROUP CREATECONSUMER s g ann => :1
         XGROUP CREATECONSUMER s g ann => :0
         XGROUP SETID s other 0 => -NOGROUP No such consumer group 'other' for key name 's'
         XADD s 1 f v
         XREADGROUP GROUP g ann STREAMS s >
         XGROUP DELCONSUMER s g ann => :1
         XPENDING s g => [:0, nil, nil, *nil]
         XGROUP DESTROY s g => :1
         XGROUP DESTROY s g => :0",
    );
}

#[test]
fn an_entry_is_pending_until_it_is_acknowledged() {
    check_on_stream(
        4,
        "XGROUP CREATE s g 0
         XREADGROUP GROUP g ann COUNT 2 STREAMS s > => [[s, [[1-0, [f, 1]], [2-0, [f, 2]]]]]
         XREADGROUP GROUP g bob COUNT 1 STREAMS s > => [[s, [[3-0, [f, 3]]]]]
         XREADGROUP GROUP g bob NOACK STREAMS s > => [[s, [[4-0, [f, 4]]]]]
         XREADGROUP GROUP g bob STREAMS s > => *nil
         XPENDING s g => [:3, 1-0, 3-0, [[ann, 2], [bob, 1]]]
         XDEL s 1
         XREADGROUP GROUP g ann STREAMS s 0 => [[s, [[1-0, *nil], [2-0, [f, 2]]]]]
         XACK s g 1 bad => -ERR Invalid stream ID specified as stream command argument
         XACK s g 1 2 4 => :2
         XREADGROUP GROUP g ann STREAMS s 0 => [[s, []]]
         XPENDING s g + - 10 => []",
    );
}

#[test]
fn a_group_may_be_named_like_an_option() {
    check_transcript(
        "XADD s 1 f v
         XGROUP CREATE s STREAMS 0
         XREADGROUP COUNT 1 GROUP STREAMS STREAMS STREAMS s > => [[s, [[1-0, [f, v]]]]]",
    );
}

#[test]
fn claims_move_entries_and_drop_deleted_ones() {
    check_on_stream(
        4,
        "XGROUP CREATE s g 0
         XREADGROUP GROUP g ann COUNT 3 STREAMS s >
         XCLAIM s g bob 3600000 1 => []
         XCLAIM s g bob 0 1 4 IDLE 7200000 => [[1-0, [f, 1]]]
         XCLAIM s g bob 0 4 FORCE JUSTID => [4-0]
         XDEL s 2
         XAUTOCLAIM s g eve 3600000 - COUNT 2 => [3-0, [[1-0, [f, 1]]], [2-0]]
         XAUTOCLAIM s g eve 0 3 JUSTID => [0-0, [3-0, 4-0], []]
         XPENDING s g => [:3, 1-0, 4-0, [[eve, 3]]]
         XAUTOCLAIM s g eve 0 - COUNT 9223372036854775807 => -ERR COUNT must be > 0
         XCLAIM s g bob 0 1 SOON => -ERR Unrecognized XCLAIM option 'SOON'",
    );
}

#[test]
fn deletions_can_mind_the_groups() {
    check_on_stream(
        5,
        "XGROUP CREATE s g 0
         XGROUP CREATE s h 0
         XREADGROUP GROUP g ann STREAMS s >
         XREADGROUP GROUP h bob COUNT 4 STREAMS s >
         XACKDEL s g ACKED IDS 3 1 5 9 => [:2, :2, :-1]
         XACKDEL s h ACKED IDS 1 1 => [:1]
         XDELEX s ACKED IDS 2 2 5 => [:2, :2]
         XDELEX s DELREF IDS 2 2 9 => [:1, :-1]
         XACK s g 4
         XACK s h 4
         XTRIM s MAXLEN 0 ACKED => :1
         XRANGE s - + => [[3-0, [f, 3]], [5-0, [f, 5]]]
         XTRIM s MAXLEN 0 DELREF => :2
         XPENDING s h => [:0, nil, nil, *nil]
         XDELEX s IDS 2 1 => -ERR The `numids` parameter must match the number of arguments",
    );
}

#[test]
fn info_tells_how_far_a_group_lags() {
    with_client(|client| {
        client.pipeline(["XADD s 1 f v", "XADD s 2 f v", "XADD s 3 f v", "XGROUP CREATE s g 0"]);
        client.call("XREADGROUP GROUP g ann COUNT 1 STREAMS s >");
        let groups = client.call("XINFO GROUPS s");
        let number = |name| groups.items()[0].field(name).integer();
        assert_eq!(["consumers", "pending", "entries-read", "lag"].map(number), [1, 1, 1, 2]);
        assert_eq!(client.call("XINFO CONSUMERS s g").items()[0].field("name").text(), "ann");
    });
}

#[test]
fn waiting_consumers_are_served_in_turn() {
    with_server(|server| {
        let mut writer = server.client();
        writer.pipeline(["a", "b", "c"].map(|key| format!("XGROUP CREATE {key} g $ MKSTREAM")));
        let [mut first, mut second] = server.blocked_clients([
            "XREADGROUP GROUP g ann BLOCK 0 STREAMS a b c > > >",
            "XREADGROUP GROUP g bob BLOCK 0 STREAMS b >",
        ]);
        writer.check("XADD b 1 f x", "1-0");
        first.expect("[[b, [[1-0, [f, x]]]]]");
        writer.check("XADD b 2 f y", "2-0");
        second.expect("[[b, [[2-0, [f, y]]]]]");
    });
}

#[test]
fn losing_the_key_or_the_group_ends_a_wait() {
    const NO_GROUP: &str =
        "-NOGROUP No such key 's' or consumer group 'g' in XREADGROUP with GROUP option";
    const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value";
    with_server(|server| {
        let mut writer = server.client();
        for (loss, error) in
            [("XGROUP DESTROY s g", NO_GROUP), ("DEL s", NO_GROUP), ("SET s x", WRONG_TYPE)]
        {
            writer.check("XGROUP CREATE s g $ MKSTREAM", "+OK");
            let [mut reader] =
                server.blocked_clients(["XREADGROUP GROUP g ann BLOCK 0 STREAMS s >"]);
            assert_eq!(writer.info("total_blocking_keys_on_nokey"), "1");
            writer.call(loss);
            reader.expect(error);
            assert_eq!(writer.info("total_blocking_keys_on_nokey"), "0");
        }
    });
}

#[test]
fn a_deleted_consumer_stays_deleted_while_it_waits() {
    with_server(|server| {
        let mut writer = server.client();
        writer.check("XGROUP CREATE s g $ MKSTREAM", "+OK");
        let [_reader] = server.blocked_clients(["XREADGROUP GROUP g ann BLOCK 0 STREAMS s >"]);
        writer.check("XGROUP DELCONSUMER s g ann", ":0");
        writer.check("XINFO CONSUMERS s g", "[]");
    });
}

#[test]
fn a_waiting_consumer_claims_an_entry_once_it_is_idle() {
    with_server(|server| {
        let mut writer = server.client();
        writer.check("XGROUP CREATE s g $ MKSTREAM", "+OK");
        let [mut heir] =
            server.blocked_clients(["XREADGROUP GROUP g bob BLOCK 0 CLAIM 30 STREAMS s >"]);
        writer.pipeline(["MULTI", "XADD s 1 f v", "XREADGROUP GROUP g ann STREAMS s >", "EXEC"]);
        let streams = heir.read();
        let entry = streams.items()[0].items()[1].items()[0].items();
        assert_eq!((entry[0].text(), entry[3].integer()), ("1-0".into(), 1));
        assert!(entry[2].integer() >= 30);
        writer.check("XPENDING s g", "[:1, 1-0, 1-0, [[bob, 1]]]");
    });
}

#[test]
fn the_work_of_groups_does_not_disturb_a_watcher() {
    check_transcript(
        "XADD s 1 f v
         WATCH s
         XGROUP CREATE s g 0
         XREADGROUP GROUP g ann STREAMS s >
         XACK s g 1
         MULTI
         EXEC => []",
    );
}

#[test]
fn a_released_entry_goes_to_one_who_waits_to_claim() {
    with_server(|server| {
        let mut holder = server.client();
        holder.check_all("XADD s 1 f v\nXGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
        let line = "XREADGROUP GROUP g bob BLOCK 0 CLAIM 900000 STREAMS s >";
        let [mut waiter] = server.blocked_clients([line]);
        holder.check("XNACK s g FAIL IDS 1 1", ":1");
        assert!(waiter.read().to_string().starts_with("[[s, [[1-0, [f, v], "));
        holder.check("XPENDING s g", "[:1, 1-0, 1-0, [[bob, 1]]]");
    });
}
