//! Runs `rondo-compare` at its smallest size, with Valkey in Rondo's place.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rondo_testkit::Server;

/// Whether it succeeded, and all that it printed.
fn compare(rondo: &Path) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_rondo-compare"))
        .args(["Scripts", "transactions", "--repeats", "1", "--size-percent", "1", "--peers"])
        .arg(Server::peer(""))
        .arg("--rondo")
        .arg(rondo)
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn runs_the_named_suites_and_goes_on_after_one_fails() {
    let dir = tempfile::tempdir().unwrap();
    let stand_in = dir.path().join("stand-in");
    let install = |arguments: &str| {
        let valkey = Server::peer("valkey/bin/valkey-server");
        // `shift` drops `--shards N`, which comes first.
        let script = format!("#!/bin/sh\nshift 2\nexec {valkey:?} \"$@\" {arguments}\n");
        fs::write(&stand_in, script).unwrap();
        fs::set_permissions(&stand_in, Permissions::from_mode(0o755)).unwrap();
    };
    let check = |should_succeed: bool, expected: &[&str]| {
        let (succeeded, text) = compare(&stand_in);
        if has_one_cpu() {
            assert!(text.contains("two CPUs are needed"), "{text}");
            return rondo_testkit::cannot_run("it needs two CPUs");
        }
        assert_eq!(succeeded, should_succeed, "{text}");
        assert!(expected.iter().all(|words| text.contains(words)), "{text}");
    };

    check(false, &["cannot run", "failed: scripts", "failed: transactions"]);
    install("--no-such-directive 1");
    check(false, &["Rondo: the server did not get ready", "no-such-directive"]);
    install("--rename-command script ''");
    check(false, &["Rondo: SCRIPT LOAD", "failed: scripts", " of 3 targets met"]);
    install("");
    check(true, &["lock and unlock", ">= 1.2x Valkey", " of 5 targets met", "a trial at 1%"]);
}

fn has_one_cpu() -> bool {
    Command::new("nproc").output().unwrap().stdout == b"1\n"
}
