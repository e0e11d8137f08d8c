//! Files that are torn or damaged, at the start and under `--check`.

use super::*;
use std::fs;

/// A folder whose log sets `a`, and that log's bytes.
pub fn logged_folder() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    folder.start(2, LOGGED).client().check_all("SET a 1");
    let sound = fs::read(folder.path(FIRST_INCREMENT)).unwrap();
    (folder, sound)
}

pub fn frames(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| encode(&words(line))).collect()
}

#[test]
fn a_torn_tail_is_cut_and_logged() {
    let (folder, sound) = logged_folder();
    let command = frames(&["SET a wrong"]);
    let tails = [
        command[..command.len() - 1].to_vec(),
        frames(&["MULTI", "SET a wrong"]),
        [&command[..command.len() - 4], &[0; 5000]].concat(),
        b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4000000000\r\nwrong".to_vec(),
    ];
    for tail in tails {
        fs::write(folder.path(FIRST_INCREMENT), [&sound[..], &tail].concat()).unwrap();
        let refusal = folder.refusal(&[LOGGED, &["--aof-load-truncated", "no"]].concat());
        assert!(refusal.contains(&format!("1.incr.aof: at offset {}:", sound.len())), "{refusal}");

        let server = folder.start(2, LOGGED);
        assert!(server.log().contains(&format!("{} bytes at offset {}", tail.len(), sound.len())));
        assert_eq!(fs::read(folder.path(FIRST_INCREMENT)).unwrap(), sound);
        server.client().check_all("GET a => 1\nINCR a\nDEBUG LOADAOF\nGET a => 2");
    }
}

#[test]
fn damage_stops_the_start_and_changes_nothing() {
    let (folder, sound) = logged_folder();
    let cases: [(&[u8], &str); 6] = [
        (b"garbage\r\n", "no command starts here"),
        (&frames(&["NONSENSE a"]), "unknown command 'NONSENSE'"),
        (&frames(&["SET a"]), "wrong number of arguments for 'set'"),
        (&frames(&["CONFIG SET port 1"]), "'config|set' cannot be replayed here"),
        (&frames(&["SELECT 16"]), "it selects a database that `databases` does not allow"),
        (b"*2\r\n$3\r\nDEL\r\n$9999\r\na\r\n", "a command's lengths do not match its bytes"),
    ];
    for (damage, cause) in cases {
        let content = [&sound, damage, &frames(&["SET later 1"])].concat();
        fs::write(folder.path(FIRST_INCREMENT), &content).unwrap();
        let refusal = folder.refusal(LOGGED);
        let expected = format!("1.incr.aof: at offset {}: {cause}", sound.len());
        assert!(refusal.contains(&expected), "{refusal}");
        assert_eq!(fs::read(folder.path(FIRST_INCREMENT)).unwrap(), content);
    }
    let server = folder.start(2, &[LOGGED, &["--aof-load-corrupt-tail-max-size", "99"]].concat());
    server.client().check("KEYS *", "[a]");
}

#[test]
fn only_the_last_file_may_be_torn_and_none_missing() {
    let (folder, sound) = logged_folder();
    let manifest = fs::read_to_string(folder.path(MANIFEST)).unwrap() + "file next seq 2 type i\n";
    fs::write(folder.path(MANIFEST), manifest).unwrap();
    assert!(folder.refusal(LOGGED).contains("appendonlydir/next: No such file"));
    fs::write(folder.path("appendonlydir/next"), frames(&["SET b 1"])).unwrap();
    folder.start(2, LOGGED).client().check("EXISTS a b", ":2");
    fs::write(folder.path(FIRST_INCREMENT), &sound[..sound.len() - 1]).unwrap();
    assert!(folder.refusal(LOGGED).contains("1.incr.aof: at offset 23: it ends in an unfinished"));
    assert!(!folder.check(MANIFEST, &["--fix"]).0);
}

#[test]
fn a_damaged_snapshot_stops_the_start() {
    let folder = Folder::new();
    folder.start(2, &[]).client().check_all("SELECT 9\nSET key value\nSAVE");
    let (is_sound, report) = folder.check("dump.rdb", &[]);
    assert!(is_sound && report.contains("db9 string keys: 1"), "{report}");
    assert!(folder.refusal(&["--databases", "4"]).contains("it has keys in database 9"));

    let sound = fs::read(folder.path("dump.rdb")).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() - 10] ^= 1;
    let cut = sound[..sound.len() - 12].to_vec();
    for (content, cause) in [(flipped, "the checksum is wrong"), (cut, "the data ends too early")] {
        fs::write(folder.path("dump.rdb"), &content).unwrap();
        let refusal = folder.refusal(&["--save", "1 1"]);
        assert!(refusal.contains("dump.rdb: at offset") && refusal.contains(cause), "{refusal}");
        let (is_sound, report) = folder.check("dump.rdb", &["--fix"]);
        assert!(!is_sound && report.contains(cause), "{report}");
        assert_eq!(fs::read(folder.path("dump.rdb")).unwrap(), content);
    }
}

#[test]
fn a_fix_cuts_at_the_last_whole_transaction_and_keeps_a_copy() {
    let (folder, sound) = logged_folder();
    let content = [&sound[..], &frames(&["MULTI", "SET b 1"]), b"garbage"].concat();
    fs::write(folder.path(FIRST_INCREMENT), &content).unwrap();
    let (is_sound, report) = folder.check(MANIFEST, &[]);
    assert!(!is_sound && report.contains("no command starts here"), "{report}");
    assert_eq!(fs::read(folder.path(FIRST_INCREMENT)).unwrap(), content);

    assert!(folder.check(MANIFEST, &["--fix"]).0);
    assert_eq!(fs::read(folder.path(FIRST_INCREMENT)).unwrap(), sound);
    assert_eq!(fs::read(folder.path(&format!("{FIRST_INCREMENT}.bak"))).unwrap(), content);
    assert!(folder.check(FIRST_INCREMENT, &[]).1.ends_with("commands: 1\nresult: sound\n"));

    fs::write(folder.path("notes.txt"), "something else").unwrap();
    assert!(!folder.check("notes.txt", &["--fix"]).0);
    assert_eq!(fs::read(folder.path("notes.txt")).unwrap(), b"something else");
}
