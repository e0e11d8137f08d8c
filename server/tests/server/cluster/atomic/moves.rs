//! Migrations that succeed.

use std::process::Command;

use super::super::ledger::{tags_of, under_load};
use super::*;

/// Every type in one slot, small and large, with deadlines.
fn fill_slot(client: &mut Client) {
    client.check_all(
        r#"SET {b}text "two\r\nlines \xff" PXAT 4102444800000
        SET {b}number 12345
        SETRANGE {b}sparse 200000 end
        RPUSH {b}list a 1 b
        SADD {b}integers 1 2 3
        HSET {b}hash f v n 1
        HPEXPIREAT {b}hash 4102444800001 FIELDS 1 f
        PEXPIREAT {b}hash 4102444800002
        ZADD {b}ranks 1.5 a -inf b
        XADD {b}stream 1-1 f v
        XADD {b}stream 2-1 f w
        XGROUP CREATE {b}stream group 0
        XREADGROUP GROUP group consumer COUNT 1 STREAMS {b}stream >"#,
    );
    let members = |member: fn(usize) -> String| Vec::from_iter((0..2000).map(member)).join(" ");
    client.pipeline([
        format!("RPUSH {{b}}long-list {}", members(|n| format!("{n:0100}"))),
        format!("SADD {{b}}long-set {}", members(|n| format!("member{n}"))),
        format!("HSET {{b}}long-hash {}", members(|n| format!("field{n} {n}"))),
        format!("ZADD {{b}}long-ranks {}", members(|n| format!("{n}.1 member{n}"))),
        "HPEXPIREAT {b}long-hash 4102444800003 FIELDS 2 field1 field7".to_owned(),
        "PEXPIREAT {b}long-set 4102444800004".to_owned(),
    ]);
}

fn held_by(node: &Node) -> std::collections::BTreeMap<String, String> {
    let mut client = node.server.client();
    client.check("READONLY", "+OK");
    node_contents(&mut client)
}

/// The slots go to a node of `kind` and come back. Each master has a replica of the other's kind.
fn move_there_and_back(kind: Kind) {
    let mut nodes = cluster(&[Rondo, kind], &[kind, Rondo], &["--appendonly", "yes"]);
    let mut client = nodes[0].server.client();
    client.check("DEBUG FORCE-COMPRESSION 1", "+OK");
    client.call(r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)""##);
    fill_slot(&mut client);
    let expected = held_by(&nodes[0]);
    let is_moving = |name: &String| !name.contains("{b}") && !name.starts_with("library");
    let unwritten = |node: &Node| {
        let mut held = held_by(node);
        held.retain(|name, _| !is_moving(name));
        held
    };
    let ports = [0, 1].map(|index| nodes[index].server.port());
    let written = under_load(&ports, &tags_of(0..8), |progress| {
        for (source, target) in [(0, 1), (1, 0)] {
            move_slots(&nodes[source], &nodes[target], "3000 3400 0 7");
            progress.await_more();
            nodes[source].check("DBSIZE", ":0");
            assert!(unwritten(&nodes[target]) == expected);
            wait_until(|| nodes[source + 2].shows("DBSIZE", ":0"));
            wait_until(|| nodes[target + 2].shows("INFO keyspace", "db0"));
            wait_until(|| nodes[target + 2].sees_owner(&nodes[target]));
            wait_until(|| unwritten(&nodes[target + 2]) == expected);
        }
    });
    for node in &nodes[..2] {
        assert!(
            !node.shows("INFO errorstats", "ASK") && !node.shows("INFO errorstats", "TRYAGAIN")
        );
    }
    let key_count = written + expected.len() as i64 - 1;
    for (node, key_count) in nodes.iter_mut().zip([key_count, 0]) {
        node.restart(Rondo);
        node.check("DBSIZE", &format!(":{key_count}"));
    }
}

#[test]
fn slots_move_between_rondo_nodes_under_writes() {
    move_there_and_back(Rondo);
}

#[test]
fn slots_move_to_and_from_valkey_under_writes() {
    move_there_and_back(Valkey);
}

/// Each node is a source and a target at once, so their claims race for epochs.
#[test]
fn several_migrations_cross_under_writes() {
    let nodes = cluster(&[Rondo, Rondo, Rondo], &[], &[]);
    let firsts = [0, 6000, 12000];
    let tags = tags_of(firsts.into_iter().flat_map(|first| [first, first + 1]));
    let written =
        under_load(&Vec::from_iter(nodes.iter().map(|it| it.server.port())), &tags, |_| {
            for (index, first) in firsts.into_iter().enumerate() {
                let [next, last] = [1, 2].map(|step| &nodes[(index + step) % 3]);
                let second = first + 1;
                let ranges =
                    format!("{first} {first} NODE {} SLOTSRANGE {second} {second}", next.id);
                migrate(&nodes[index], last, &ranges);
            }
            let success_count = |node: &Node| {
                node.call("CLUSTER GETSLOTMIGRATIONS").to_string().matches("success").count()
            };
            wait_until(|| nodes.iter().all(|node| success_count(node) == 4));
        });
    assert_eq!(nodes.iter().map(|node| node.call("DBSIZE").integer()).sum::<i64>(), written);
}

/// The slot takes several slices, and the writes read keys on both sides of the cursor.
#[test]
fn a_slot_that_changes_while_it_is_copied_arrives_whole() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    let (source, target) = (&nodes[0], &nodes[1]);
    add_keys(source);
    begin_slowly(source, target);
    let mut client = source.server.client();
    let mut rng = fastrand::Rng::with_seed(1);
    client.pipeline((0..400).map(|number| {
        let [one, other] = [(); 2].map(|()| format!("{{b}}{}", rng.i64(0..KEY_COUNT + 50)));
        match number % 4 {
            0 => format!("APPEND {one} {number}"),
            1 => format!("COPY {one} {other} REPLACE"),
            2 => format!("RENAME {one} {other}"),
            _ => format!("PEXPIREAT {one} 410244480{number:04}"),
        }
    }));
    client.check_all(
        "XADD {b}stream IDMP producer 1 * f v
         XGROUP CREATE {b}stream group 0 => +OK
         BF.ADD {b}filter item => :1",
    );
    let digest = source.call("DEBUG DIGEST");
    speed_up(source);
    await_end(source, "success", "");
    assert_eq!(target.call("DEBUG DIGEST"), digest);
    let mut client = target.server.client();
    client.call("XADD {b}stream IDMP producer 1 * f v");
    client.check("XLEN {b}stream", ":1");
}

#[test]
fn the_target_hides_the_keys_until_it_has_the_slot() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    let (source, target) = (&nodes[0], &nodes[1]);
    source.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
    source.check("SET {b}due 1 PX 1", "+OK");
    source.check("SET {b}kept 1", "+OK");
    let [mut waiter] = source.server.blocked_clients(["BLPOP {b}list 0"]);
    let mut subscriber = source.server.client();
    subscriber.call("SSUBSCRIBE b");
    begin_slowly(source, target);
    wait_until(|| target.slot_len() == 2);

    let moved = |node: &Node| format!("-MOVED {KEY_SLOT} {}", node.address());
    let mut client = target.server.client();
    client.check("RANDOMKEY", "nil");
    client.check_all(
        "SET a 1 => +OK
         DBSIZE => :1
         KEYS * => [a]
         SCAN 0 => [0, [a]]
         SCAN 0 COUNT 5000 => [0, [a]]
         RANDOMKEY => a
         UNLINK.MATCH {b}* => :0
         CONFIG SET offload-threshold 1 => +OK
         KEYS * => [a]",
    );
    assert!(client.info("db0").starts_with("keys=1,"));
    assert_eq!(client.pipeline(["ASKING", "GET {b}kept"])[1].to_string(), moved(source));
    client.check("CONFIG SET maxmemory-policy allkeys-random maxmemory 1", "+OK");
    client.await_reply("DBSIZE", ":0");
    client.check("CONFIG SET maxmemory 0", "+OK");
    assert_eq!(target.slot_len(), 2);
    source.check("CLUSTER SETSLOT 1 STABLE", "-ERR Slot export in progress.");
    target.check("CLUSTER SETSLOT 1 STABLE", "-ERR Slot import in progress.");

    speed_up(source);
    await_end(source, "success", "");
    waiter.expect(&moved(target));
    subscriber.expect("[sunsubscribe, b, :0]");
    client.await_reply("DBSIZE", ":1");
    client.check("GET {b}kept", "1");
}

#[test]
fn the_link_uses_tls_and_the_masters_user() {
    let (authority, ports) = (Authority::generate(), [(); 2].map(|()| Port::reserve()));
    let nodes = [Rondo, Valkey].into_iter().zip(&ports).map(|(kind, port)| {
        let own = format!(
            "--tls-port {} --tls-cluster yes --tls-replication yes --requirepass secret \
             --masteruser mover --masterauth word",
            port.number()
        );
        let node = Node::start(kind, &authority.arguments(&Vec::from_iter(own.split(' '))));
        node.check("ACL SETUSER mover on >word +cluster|syncslots +select +@write ~*", "+OK");
        node
    });
    let nodes = Vec::from_iter(nodes);
    join(&nodes, 2);
    nodes[0].check("SET b 1", "+OK");
    move_slots(&nodes[0], &nodes[1], "3300 3300");
    nodes[0].check("ACL SETUSER mover resetkeys ~other", "+OK");
    migrate(&nodes[1], &nodes[0], "3300 3300");
    await_end(&nodes[1], "failed", "");
    await_end(&nodes[0], "failed", "the link's user may not run 'set'");
    nodes[0].check("ACL SETUSER mover ~*", "+OK");
    move_slots(&nodes[1], &nodes[0], "3300 3300");
    nodes[0].check("GET b", "1");

    nodes[0].check("CONFIG SET masterauth wrong", "+OK");
    migrate(&nodes[0], &nodes[1], "3300 3300");
    await_end(&nodes[0], "failed", "WRONGPASS");
}

/// `PFCOUNT` is a read that is propagated when it caches its result.
#[test]
fn a_count_of_a_hyperloglog_does_not_end_a_migration() {
    let nodes = cluster(&[Rondo, Valkey], &[], &[]);
    for node in &nodes {
        node.check("ACL SETUSER mover on >word +cluster|syncslots +select +@write ~*", "+OK");
        node.check("CONFIG SET masteruser mover masterauth word", "+OK");
    }
    nodes[0].check("PFADD b 0", ":1");
    for (count, source, target) in [(2, &nodes[0], &nodes[1]), (3, &nodes[1], &nodes[0])] {
        source.check("CONFIG SET rdb-key-save-delay 500000", "+OK");
        migrate(source, target, "3300 3300");
        wait_until(|| matches!(&*newest(source).0, "snapshotting" | "success"));
        std::thread::sleep(std::time::Duration::from_millis(100));
        // The source may be done by now on a slow machine, and then the target takes the commands.
        for line in [format!("PFADD b {count}"), "PFCOUNT b".to_owned()] {
            wait_until(|| nodes.iter().any(|node| !matches!(node.call(&line), Frame::Error(_))));
        }
        [source, target].into_iter().for_each(|node| await_end(node, "success", ""));
        target.check("PFCOUNT b", &format!(":{count}"));
    }
}

#[test]
fn moved_keys_are_not_announced_as_deleted_nor_hidden_by_a_reload() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    let (source, target) = (&nodes[0], &nodes[1]);
    source.check("SET b 1", "+OK");
    source.check("CONFIG SET notify-keyspace-events EA", "+OK");
    let mut subscriber = source.server.client();
    subscriber.call("SUBSCRIBE __keyevent@0__:del __keyevent@0__:set");
    subscriber.expect("[subscribe, __keyevent@0__:set, :2]");
    begin_slowly(source, target);
    target.check("SAVE", "+OK");
    speed_up(source);
    [source, target].into_iter().for_each(|node| await_end(node, "success", ""));
    source.check("SET c 1", "+OK");
    subscriber.expect("[message, __keyevent@0__:set, c]");
    target.check("DEBUG RELOAD NOSAVE", "+OK");
    target.check("KEYS *", "[b]");
}

/// The source becomes a replica when its last slot has gone.
#[test]
fn the_stock_tool_empties_a_node() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    add_keys(&nodes[0]);
    let words = format!(
        "--cluster reshard {} --cluster-from {} --cluster-to {} --cluster-slots 8192 \
         --cluster-yes --cluster-use-atomic-slot-migration",
        nodes[0].address(),
        nodes[0].id,
        nodes[1].id
    );
    let mut command = Command::new("timeout");
    command.arg(PATIENCE.as_secs().to_string()).arg(Server::peer("valkey/bin/valkey-cli"));
    assert!(output_of(command.args(words.split(' '))).contains("via atomic slot migration"));
    assert_eq!(nodes[1].slot_len(), KEY_COUNT);
    wait_until(|| nodes[0].follows(&nodes[1]));
    nodes[0].check("DBSIZE", &format!(":{KEY_COUNT}"));
}
