//! Files and payloads go to real Redis and Valkey and come back, and old files stay readable.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::support::Kind::{Redis, Valkey};

fn change(client: &mut Client) {
    client.check_all(
        "MULTI
        INCR number
        MSET a 1 b 2 c 3
        EXEC
        SPOP long-set 2
        XADD stream * f x
        HPEXPIRE hash 9999999 FIELDS 1 f",
    );
}

#[test]
fn a_folder_goes_from_a_peer_to_rondo_and_back() {
    for (name, kind) in [("redis", Redis), ("valkey", Valkey)] {
        for (args, command) in [(&[][..], "SAVE"), (LOGGED, "PING"), (LOGGED, "BGREWRITEAOF")] {
            let folder = Folder::new();
            let hand_over = |server: Server| {
                let client = &mut server.client();
                change(client);
                client.check_all(command);
                await_jobs(client);
                contents(client)
            };
            let peer = kind.start(&folder.args(args));
            fill(&mut peer.client());
            let expected = hand_over(peer);

            let server = folder.start(3, &[args, &["--rdb-flavor", name]].concat());
            assert_holds(&mut server.client(), &expected);
            let expected = hand_over(server);
            let (tool, file) =
                if args.is_empty() { ("rdb", "dump.rdb") } else { ("aof", MANIFEST) };
            let tool = Server::peer(&format!("{name}/bin/{name}-check-{tool}"));

            // Valkey's tool takes a base in Valkey's own format for commands, and refuses it.
            if kind == Redis || args.is_empty() {
                output_of(Command::new(tool).arg(folder.path(file)));
            }

            assert_holds(&mut kind.start(&folder.args(args)).client(), &expected);
        }
    }
}

#[test]
fn payloads_go_both_ways() {
    let copy = |from: &mut Client, to: &mut Client| {
        for key in from.call("KEYS *").texts() {
            let payload = from.call(&format!("DUMP {key}"));
            let deadline_ms = from.call(&format!("PEXPIRETIME {key}")).integer().max(0).to_string();
            let request = ["RESTORE", &key, &deadline_ms].map(str::as_bytes);
            let request = [&request[..], &[payload.bytes(), b"ABSTTL"]].concat();
            assert_eq!(to.call_args(&request).text(), "OK", "{key}");
        }
        let payload = from.call("FUNCTION DUMP");
        assert_eq!(to.call_args(&[b"FUNCTION", &b"RESTORE"[..], payload.bytes()]).text(), "OK");
        from.check_all("FLUSHALL\nFUNCTION FLUSH");
    };
    for kind in [Redis, Valkey] {
        let (server, peer) = (Server::start(BINARY, 3, &[]), kind.start(&[]));
        let (ours, theirs) = (&mut server.client(), &mut peer.client());
        fill(ours);
        ours.check_all("SELECT 3\nFLUSHDB");
        let expected = contents(ours);
        copy(ours, theirs);
        assert_holds(theirs, &expected);
        copy(theirs, ours);
        assert_holds(ours, &expected);
    }
}

/// Each folder in `fixtures` was written by the version that it is named after, and never changes.
#[test]
fn the_files_of_every_version_open() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    for version in fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()) {
        for args in [&[][..], LOGGED] {
            let folder = Folder::new();
            output_of(Command::new("cp").arg("-r").arg(version.join(".")).arg(folder.path("")));
            let transcript = fs::read_to_string(version.join("transcript.txt")).unwrap();
            folder.start(3, args).client().check_all(&transcript);
        }
    }
}
