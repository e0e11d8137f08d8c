//! `MULTI`, `EXEC` and `WATCH`.

use crate::support::*;

#[test]
fn an_error_while_running_undoes_nothing() {
    check_transcript(
        "MULTI => +OK
         MSET a 1 b 2 c text => +QUEUED
         INCR c
         MGET c b missing
         RENAME a z
         EXEC => [+OK, -ERR value is not an integer or out of range, [text, 2, nil], +OK]
         GET z => 1
         MULTI
         EXEC => []",
    );
}

#[test]
fn an_error_while_queueing_aborts_all() {
    check_transcript(
        "MULTI
         SET a 1
         GET => -ERR wrong number of arguments for 'get' command
         SET b 1 => +QUEUED
         EXEC => -EXECABORT Transaction discarded because of previous errors.
         EXISTS a b => :0
         MULTI
         EXEC now => -EXECABORT Transaction discarded because of: wrong number of arguments for 'exec' command
         EXEC => -ERR EXEC without MULTI
         DISCARD => -ERR DISCARD without MULTI",
    );
}

#[test]
fn a_nested_multi_or_watch_is_refused_and_spoils_nothing() {
    check_transcript(
        "MULTI
         MULTI => -ERR MULTI calls can not be nested
         WATCH a => -ERR WATCH inside MULTI is not allowed
         UNWATCH => +QUEUED
         EXEC => [+OK]",
    );
}

#[test]
fn a_select_inside_holds_for_the_rest_of_the_pipeline() {
    with_client(|client| {
        let replies = client.pipeline([
            "MULTI", "SET a 0", "SELECT 1", "SET a 1", "EXEC", "GET a", "SELECT 0", "GET a",
        ]);
        assert_eq!((replies[5].text(), replies[7].text()), ("1".into(), "0".into()));
    });
}

#[test]
fn every_kind_of_change_to_a_watched_key_stops_exec() {
    with_clients(|[watcher, other]| {
        let changes = [
            ("SET b 1", "*nil"),
            ("DEL a", "*nil"),
            ("PEXPIRE a 100000", "*nil"),
            ("RENAME a z", "*nil"),
            ("FLUSHALL", "*nil"),
            ("SWAPDB 0 1", "*nil"),
            ("DEL b", "[+OK]"),
            ("SET z 1", "[+OK]"),
            ("SWAPDB 1 2", "[+OK]"),
        ];
        for (change, outcome) in changes {
            watcher.check_all("FLUSHALL\nSET a 1\nWATCH a b c");
            other.check_all(change);
            watcher.check_all(&format!("MULTI\nSET elsewhere 1\nEXEC => {outcome}"));
        }
    });
}

#[test]
fn a_watched_key_that_expires_unseen_stops_exec() {
    with_client(|client| {
        client.check_all("DEBUG SET-ACTIVE-EXPIRE 0");
        client.pipeline(["MULTI", "SET a 1 PX 500", "SET clock 1 PX 500", "EXEC", "WATCH a"]);
        client.await_reply("EXISTS clock", ":0");
        client.check_all("MULTI\nPING\nEXEC => *nil");
    });
}

#[test]
fn the_late_removal_of_a_key_that_was_watched_after_its_deadline_stops_nothing() {
    with_client(|client| {
        client.check_all("DEBUG SET-ACTIVE-EXPIRE 0\nSET a 1 PX 1\nDEBUG SLEEP 0.01");
        // During a pause of writes, an expired key is hidden but stays.
        client.check_all("CLIENT PAUSE 100000 WRITE\nWATCH a\nDBSIZE => :1\nCLIENT UNPAUSE");
        client.check_all("EXISTS a => :0\nDBSIZE => :0\nMULTI\nINCR a\nEXEC => [:1]");
    });
}

#[test]
fn marks_end_with_exec_discard_unwatch_reset_and_the_connection() {
    with_server(|server| {
        let mut observer = server.client();
        for ending in ["MULTI\nEXEC", "MULTI\nDISCARD", "UNWATCH", "RESET", "QUIT"] {
            let mut client = server.client();
            client.check_all("WATCH a b c d");
            assert_eq!(observer.info("total_watched_keys"), "4");
            client.check_all(ending);
            observer.await_info("total_watched_keys", 0);
        }
    });
}

#[test]
fn client_info_sees_the_watched_keys_of_every_shard_in_order() {
    with_client(|client| {
        for key in ["a", "b", "c", "d", "e"] {
            let lines =
                format!("CLIENT INFO;WATCH {key};SET {key} 1;CLIENT INFO;UNWATCH;CLIENT INFO");
            let replies = client.pipeline(lines.split(';'));
            for (place, flags, count) in [(0, 'N', 0), (3, 'd', 1), (5, 'N', 0)] {
                let line = replies[place].text();
                let fields = [format!(" flags={flags} "), format!(" watch={count} ")];
                assert!(fields.iter().all(|field| line.contains(field)), "{line}");
            }
        }
    });
}
