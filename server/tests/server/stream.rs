//! Streams, without consumer groups.

use crate::support::*;

/// A transcript that gives the stream `s` the entries `1 f 1`, `2 f 2` and so on.
fn numbered_entries(count: usize) -> String {
    (1..=count).map(|id| format!("XADD s {id} f {id}\n")).collect()
}

pub fn check_on_stream(entry_count: usize, transcript: &str) {
    check_transcript(&(numbered_entries(entry_count) + transcript));
}

#[test]
fn ids_only_grow() {
    check_transcript(
        "XADD s 0-0 f v => -ERR The ID specified in XADD must be greater than 0-0
         XADD s 0-* f v => 0-1
         XADD s 5 f v => 5-0
         XADD s 5-* f v => 5-1
         XADD s 5-1 f v => -ERR The ID specified in XADD is equal or smaller than the target stream top item
         XADD s 4-* f v => -ERR The ID specified in XADD is equal or smaller than the target stream top item
         XADD s 5-x f v => -ERR Invalid stream ID specified as stream command argument
         XADD s 6 f v g => -ERR wrong number of arguments for 'xadd' command
         XADD s 99999999999999-7 f v => 99999999999999-7
         XADD s * f v => 99999999999999-8
         XADD s 18446744073709551615-18446744073709551615 f v
         XADD s * f v => -ERR The stream has exhausted the last possible ID, unable to add more items
         XLEN s => :6
         XADD other NOMKSTREAM * f v => nil
         EXISTS other => :0",
    );
}

#[test]
fn ranges_include_their_ends_unless_told_otherwise() {
    check_on_stream(
        3,
        "XRANGE s 2 + => [[2-0, [f, 2]], [3-0, [f, 3]]]
         XRANGE s (1 (3-0 => [[2-0, [f, 2]]]
         XREVRANGE s + - COUNT 1 => [[3-0, [f, 3]]]
         XRANGE s 3 1 => []
         XRANGE s - + COUNT 0 => *nil
         XRANGE s - (0-0 => -ERR invalid end ID for the interval
         XRANGE missing - + => []
         XDEL s 2 2 9 => :1
         XRANGE s - + => [[1-0, [f, 1]], [3-0, [f, 3]]]",
    );
}

#[test]
fn an_approximate_trim_takes_whole_nodes() {
    let entries = numbered_entries(9);
    check_transcript(&format!(
        "CONFIG SET stream-node-max-entries 3
         {entries}
         XTRIM s MAXLEN ~ 7 => :0
         XTRIM s MAXLEN ~ 0 LIMIT 5 => :3
         XTRIM s MINID 5 => :1
         XTRIM s MINID ~ 6 DELREF => :1
         XADD s MAXLEN 1 10 f 10 => 10-0
         XRANGE s - + => [[10-0, [f, 10]]]
         XTRIM s MAXLEN -1 => -ERR The MAXLEN argument must be >= 0.
         XTRIM s MAXLEN 1 LIMIT 1 => -ERR syntax error, LIMIT cannot be used without the special ~ option
         XTRIM s MAXLEN 0 => :1
         EXISTS s => :1"
    ));
}

#[test]
fn the_last_id_can_be_set_but_not_below_an_entry() {
    check_on_stream(3, "XSETID s 2 => -ERR The ID specified in XSETID is smaller than the target stream top item
         XSETID s 9 ENTRIESADDED 2 => -ERR The entries_added specified in XSETID is smaller than the target stream length
         XSETID s 9 MAXDELETEDID 10 => -ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id
         XSETID s 9 ENTRIESADDED 7 MAXDELETEDID 8 => +OK
         XSETID s 7 => -ERR The ID specified in XSETID is smaller than current max_deleted_entry_id
         XADD s 9-* f v => 9-1
         XSETID missing 1 => -ERR no such key",
    );
}

#[test]
fn several_streams_are_read_at_once() {
    check_transcript(
        "XADD s 1 f 1
         XADD s 2 f 2
         XADD t 7 g 7
         XREAD COUNT 1 STREAMS s missing t 0 0 0 => [[s, [[1-0, [f, 1]]]], [t, [[7-0, [g, 7]]]]]
         XREAD STREAMS s t + $ => [[s, [[2-0, [f, 2]]]]]
         XREAD STREAMS s 2 => *nil
         XREAD NOACK STREAMS s 0 => -ERR The NOACK option is only supported by XREADGROUP. You called XREAD instead.
         SET text x
         XREAD STREAMS s text 0 0 => -WRONGTYPE Operation against a key holding the wrong kind of value
         HELLO 3
         XREAD STREAMS s t 1 0 => {s: [[2-0, [f, 2]]], t: [[7-0, [g, 7]]]}
         XREAD BLOCK 1 STREAMS s $ => nil",
    );
}

#[test]
fn a_producer_is_remembered_for_as_long_as_its_stream_says() {
    with_client(|client| {
        client.check_all("XADD s 1 f v\nXCFGSET s IDMP-DURATION 1 => +OK");
        let first_id = client.call("XADD s IDMP p i * f v");
        wait_until(|| client.call("XADD s IDMP p i * f v") != first_id);
        client.check("XLEN s", ":3");
        assert_eq!(client.call("XINFO STREAM s").field("iids-added").integer(), 2);
    });
}

#[test]
fn info_describes_the_log() {
    with_client(|client| {
        client.pipeline(["XADD s 1 f 1", "XADD s 2 f 2", "XADD s 3 f 3", "XDEL s 1"]);
        let info = client.call("XINFO STREAM s");
        assert_eq!(info.field("length").integer(), 2);
        assert_eq!(info.field("entries-added").integer(), 3);
        assert_eq!(info.field("max-deleted-entry-id").text(), "1-0");
        assert_eq!(info.field("last-entry").to_string(), "[3-0, [f, 3]]");
        let full = client.call("XINFO STREAM s FULL COUNT 1");
        assert_eq!(full.field("entries").to_string(), "[[2-0, [f, 2]]]");
    });
}

#[test]
fn every_waiting_reader_gets_what_was_added_since_it_asked() {
    with_server(|server| {
        let mut writer = server.client();
        writer.check("XADD b 1 f old", "1-0");
        let mut readers = server.blocked_clients(["XREAD BLOCK 0 STREAMS a b c $ $ $"; 2]);
        writer.pipeline(["MULTI", "XADD b 2 f x", "XADD b 3 f y", "EXEC"]);
        for reader in &mut readers {
            reader.expect("[[b, [[2-0, [f, x]], [3-0, [f, y]]]]]");
        }
    });
}
