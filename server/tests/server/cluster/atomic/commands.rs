//! The commands' replies, beside those of the servers that they come from.

use super::*;

/// The names of the fields of the first entry, and the kinds of their values.
fn shape(list: &Frame) -> Vec<(String, std::mem::Discriminant<Frame>)> {
    let pairs = list.items()[0].items().chunks(2);
    pairs.map(|pair| (pair[0].text(), std::mem::discriminant(&pair[1]))).collect()
}

#[test]
fn valkeys_commands_answer_as_in_valkey() {
    let answers = [Rondo, Valkey].map(|kind| {
        let nodes = cluster(&[kind, kind], &[], &[]);
        let (own, other, unknown) = (&nodes[0].id, &nodes[1].id, "a".repeat(40));
        let lines = format!(
            "MIGRATESLOTS SLOTSRANGE 1
             MIGRATESLOTS SLOTSRANGE 1 2
             MIGRATESLOTS SLOTSRANGE 1 2 NODE
             MIGRATESLOTS SLOTSRANGE 1 2 NODE x
             MIGRATESLOTS SLOTSRANGE 1 2 NODE {unknown}
             MIGRATESLOTS SLOTSRANGE 1 2 NODE {own}
             MIGRATESLOTS SLOTSRANGE 2 1 NODE {other}
             MIGRATESLOTS SLOTSRANGE 1 16384 NODE {other}
             MIGRATESLOTS SLOTSRANGE 1 2 3 NODE {other}
             MIGRATESLOTS SLOTSRANGE 1 2 2 3 NODE {other}
             MIGRATESLOTS SLOTSRANGE 9000 9001 NODE {other}
             MIGRATESLOTS SLOTSRANGE 8000 9001 NODE {other}
             MIGRATESLOTS SLOTSRANGE NODE {other}
             MIGRATESLOTS RANGE 1 2 NODE {other}
             MIGRATESLOTS SLOTSRANGE 1 2 NODE {other} SLOTSRANGE 2 3 NODE {other}
             MIGRATESLOTS SLOTSRANGE 1 2 NODE {other} more
             CANCELSLOTMIGRATIONS
             GETSLOTMIGRATIONS
             SYNCSLOTS ACK
             SYNCSLOTS other
             SYNCSLOTS ESTABLISH SOURCE {other} NAME x SLOTSRANGE 9000 9001
             SYNCSLOTS ESTABLISH SOURCE {other} NAME {unknown} SLOTSRANGE 1 2
             SYNCSLOTS ESTABLISH SOURCE {unknown} NAME {unknown} SLOTSRANGE 9000 9001
             SETSLOT 7 MIGRATING {other}
             MIGRATESLOTS SLOTSRANGE 1 2 NODE {other}
             SETSLOT 7 STABLE
             DELSLOTS 8
             MIGRATESLOTS SLOTSRANGE 8 9 NODE {other}
             ADDSLOTS 8"
        );
        let call = |line: &str| nodes[0].call(&format!("CLUSTER {}", line.trim())).to_string();
        let replies = Vec::from_iter(lines.lines().map(call));
        move_slots(&nodes[0], &nodes[1], "5 6 1 2");
        let list = nodes[1].call("CLUSTER GETSLOTMIGRATIONS");
        let facts = ["operation", "slot_ranges"].map(|name| list.items()[0].field(name).text());
        move_slots(&nodes[0], &nodes[1], "9 9");
        nodes[0].check("CONFIG SET cluster-slot-migration-log-max-len 1", "+OK");
        wait_until(|| nodes[0].call("CLUSTER GETSLOTMIGRATIONS").items().len() == 1);
        (replies, shape(&list), facts)
    });
    assert_eq!(answers[0], answers[1]);
}

#[test]
fn rediss_commands_answer_as_in_redis() {
    let answers = [Rondo, Redis].map(|kind| {
        let nodes = cluster(&[kind, kind], &[], &[]);
        let (source, target) = (&nodes[0], &nodes[1]);
        let call = |line: &str| target.call(&format!("CLUSTER MIGRATION {line}"));
        let lines = "other x, IMPORT 1 2 3, IMPORT 2 1, IMPORT 1 x, IMPORT 1 3 2 4, IMPORT 9000 9001, \
                     IMPORT 8000 9000, STATUS x, STATUS ID, STATUS ID x, STATUS ALL x, STATUS ALL, \
                     CANCEL x, CANCEL ID x, CANCEL ALL";
        let replies = Vec::from_iter(lines.split(", ").map(call));
        add_keys(source);
        source.check("CONFIG SET rdb-key-save-delay 10000000", "+OK");
        let id = call("IMPORT 3300 3300").text();
        let overlap = call("IMPORT 3300 3300");
        // A source that has yet to hear of the import would have nothing to fail.
        wait_until(|| source.shows("CLUSTER MIGRATION STATUS ALL", "operation, migrate"));
        assert_eq!(call(&format!("CANCEL ID {id}")).integer(), 1);
        assert_eq!(call(&format!("STATUS ID {id}")).items()[0].field("state").text(), "canceled");
        wait_until(|| source.shows("CLUSTER MIGRATION STATUS ALL", "state, failed"));
        speed_up(source);

        let status = format!("STATUS ID {}", call("IMPORT 3300 3300 3 4 1 2").text());
        wait_until(|| call(&status).items()[0].field("state").text() == "completed");
        assert_eq!(target.slot_len(), KEY_COUNT);
        let list = call(&status);
        let facts = ["operation", "slots"].map(|name| list.items()[0].field(name).text());
        (replies, overlap, shape(&list), facts)
    });
    assert_eq!(answers[0], answers[1]);
}

#[test]
fn an_import_can_be_asked_of_valkey_and_is_refused_with_redis() {
    let nodes = cluster(&[Valkey, Rondo, Redis], &[], &[]);
    let (valkey, rondo, redis) = (&nodes[0], &nodes[1], &nodes[2]);
    add_keys(valkey);
    assert_eq!(rondo.call("CLUSTER MIGRATION IMPORT 3300 3300").text().len(), 40);
    await_end(rondo, "success", "");
    assert_eq!(rondo.slot_len(), KEY_COUNT);

    assert!(rondo.shows("CLUSTER MIGRATION IMPORT 16000 16000", "move the slots key by key"));
    migrate(rondo, redis, "3300 3300");
    await_end(rondo, "failed", "move the slots key by key");

    let replica = Node::start(Redis, &[]);
    replica.meet(rondo);
    wait_until(|| replica.sees_flag(rondo, "master"));
    replica.replicate(rondo);
    assert!(rondo.shows("CLUSTER MIGRATION IMPORT 1 1", "is neither Rondo nor Valkey 9"));
    move_slots(rondo, valkey, "3300 3300");
    wait_until(|| replica.slot_len() == 0);
}
