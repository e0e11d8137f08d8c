//! `nodes.conf`, as servers write it and as people save it.

use rondo_cluster::packet::Ports;
use rondo_cluster::protocol::{Bus, BusRules, FileError, SlotChange};
use rondo_resp::slot::SLOT_COUNT;

use crate::world::{START_MS, rules};

/// `<a>` stands for forty times `a`.
const FILE: &str = "\
<a> 127.0.0.1:7001@17001,,tls-port=0,shard-id=<1> myself,master - 0 0 3 disconnected 0-5 9 [5->-<b>] [7-<-<b>]
<b> ::1:7002@17002,two.example,tls-port=8002,nodename=two,shard-id=<2> master,fail - 0 0 4 disconnected 6-8
<c> 127.0.0.3:7003@17003,,tls-port=0,shard-id=<2> slave,nofailover <b> 0 0 4 disconnected
<d> :0@0,,tls-port=0,shard-id=<3> master,noaddr - 0 0 0 disconnected
vars currentEpoch 6 lastVoteEpoch 5
";

fn expand(text: &str) -> String {
    let expand = |text: String, c: char| text.replace(&format!("<{c}>"), &c.to_string().repeat(40));
    "abcd123".chars().fold(text.to_owned(), expand)
}

fn load(text: &str, uses_tls: bool) -> Result<String, FileError> {
    let rules =
        BusRules { ports: Ports { main: 7001, other: 0, bus: 17001 }, uses_tls, ..rules(1000) };
    let bus = Bus::load(text.as_bytes(), rules, 1, START_MS)?;
    Ok(bus.file_text().replace(" connected", " disconnected"))
}

#[test]
fn a_file_is_written_as_it_was_read_however_it_was_saved() {
    let file = expand(FILE);
    let windows = format!("\u{feff}\r\n{}\r\n", file.replace('\n', " \r\n\r\n"));
    let shouted = file.replace("master", "MASTER").replace("vars", "VARS").replace("aaaa", "AAAA");
    for text in [&file, &windows, &shouted, file.trim_end()] {
        assert_eq!(load(text, false).unwrap(), file);
    }
}

#[test]
fn older_and_foreign_addresses_are_understood() {
    for (address, uses_tls, written) in [
        ("127.0.0.3:7003", false, "127.0.0.3:7003@17003,,tls-port=0,"),
        ("127.0.0.3:7003@9,three", false, "127.0.0.3:7003@9,three,tls-port=0,"),
        ("h:1@9,,tcp-port=1,tls-port=2,client-ipv4=x", false, "h:1@9,,tls-port=2,"),
        ("h:1@9,,tls-port=2", true, "h:2@9,,tcp-port=1,"),
        ("h:2@9,,tcp-port=1", true, "h:2@9,,tcp-port=1,"),
    ] {
        let file = FILE.replace("127.0.0.3:7003@17003,,tls-port=0,shard-id=<2>", address);
        let text = load(&expand(&file), uses_tls).unwrap();
        assert!(text.contains(&expand(&format!("<c> {written}shard-id=<2> "))), "{text}");
    }
}

#[test]
fn a_damaged_file_is_refused_with_the_line_and_the_cause() {
    for (piece, damage, message) in [
        ("6-8", "6-16384", r#"line 2: "16384" is not a valid slot"#),
        ("6-8", "8-6", r#"line 2: "8-6" is not a valid range"#),
        ("master,fail", "master,fial", r#"line 2: "fial" is not a valid flag"#),
        ("<c>", "cc", r#"line 3: "cc" is not a valid id"#),
        (":7003", ":70003", r#"line 3: "70003" is not a valid port"#),
        (" 0 0 0 disconnected", "", "line 4: a node has at least 8 fields, and this has 4"),
        ("Epoch 5", "Epoch", r#"line 5: "" is not a valid epoch"#),
        ("myself,", "", "it must have one line with the flag 'myself', and has 0"),
    ] {
        let error = load(&expand(&FILE.replace(piece, damage)), false).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

fn loaded_bus() -> Bus {
    let mut bus =
        Bus::load(expand(FILE).replace(",fail ", " ").as_bytes(), rules(1000), 1, START_MS)
            .unwrap();
    bus.take_output();
    bus
}

#[test]
fn a_step_of_a_move_is_synced_only_with_an_epoch_or_a_role() {
    use SlotChange::{Importing, Migrating, Node, Stable};
    let (mut bus, me, other) = (loaded_bus(), [b'a'; 40], [b'b'; 40]);
    let mut step = |slot, change| {
        bus.set_slot(slot, change, false).unwrap();
        let output = bus.take_output();
        (output.must_save, output.must_sync)
    };
    let (skipped, written, synced) = ((false, false), (true, false), (true, true));
    assert_eq!(step(7, Node(&me)), synced, "it takes the greatest epoch");
    assert_eq!(step(8, Importing(&other)), written);
    assert_eq!(step(8, Node(&me)), written, "it has the greatest epoch");
    assert_eq!(step(8, Node(&me)), skipped);
    assert_eq!(step(5, Stable), written);
    assert_eq!(step(5, Stable), skipped);
    for slot in [0, 1, 2, 3, 4, 5, 7, 8] {
        assert_eq!(step(slot, Migrating(&other)), written);
        assert_eq!(step(slot, Node(&other)), written);
    }
    assert_eq!(step(9, Node(&other)), synced, "it becomes a replica");
}

#[test]
fn a_step_of_a_move_does_not_cancel_the_sync_of_an_earlier_change() {
    let mut bus = loaded_bus();
    assert!(bus.bump_epoch());
    bus.set_slot(0, SlotChange::Stable, false).unwrap();
    assert!(bus.take_output().must_sync);
}

#[test]
fn the_runs_of_slots_follow_every_change_of_owner() {
    let (mut bus, mut rng) = (loaded_bus(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let slot = (rng.usize(..10) + SLOT_COUNT - 5) % SLOT_COUNT;
        match (bus.table().owner(slot), rng.choice([b'a', b'b']).unwrap()) {
            (Some(_), b'a') => bus.change_slots([slot].into_iter(), false),
            (_, name) => bus.set_slot(slot, SlotChange::Node(&[name; 40]), false),
        }
        .unwrap();
        let runs = Vec::from_iter(bus.table().runs());
        let listed = runs.iter().flat_map(|(run, owner)| run.clone().map(|slot| (slot, *owner)));
        let near_ends = (0..10).chain(SLOT_COUNT - 5..SLOT_COUNT);
        assert!(listed.eq(near_ends.filter_map(|slot| Some((slot, bus.table().owner(slot)?)))));
        assert!(
            runs.windows(2).all(|it| it[0].1 != it[1].1 || it[0].0.end() + 1 < *it[1].0.start())
        );
    }
}
