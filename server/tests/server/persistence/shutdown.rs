//! The last snapshot is saved once, whatever comes together with the request to shut down.

use super::*;
use std::io::Write;

const ARGS: &[&str] = &["--save", "3600 1", "--busy-reply-threshold", "1"];
/// It is past the busy threshold for most of its 30 ms.
const SLOW_SCRIPT: &str = r#"EVAL "local t = os.clock() while os.clock() - t < 0.03 do end redis.call('SET', 'last', 1)" 0"#;

#[track_caller]
fn assert_saved_once(mut server: Server, folder: &Folder, key: &str) {
    assert!(server.wait_for_exit().success());
    assert_eq!(server.log().matches("Saving the final RDB").count(), 1);
    folder.start(2, &[]).client().check(&format!("EXISTS {key}"), ":1");
}

/// Returns when the script is busy, or has ended.
fn start_slow_script(server: &Server) -> Client {
    let mut runner = server.client();
    runner.send(SLOW_SCRIPT);
    wait_until(|| {
        server.log().contains("is still running")
            || server.client().call("EXISTS last").to_string() == ":1"
    });
    runner
}

#[test]
fn further_signals_during_the_last_save_change_nothing() {
    let folder = Folder::new();
    let server = folder.start(2, ARGS);
    server.client().check_all("DEBUG POPULATE 50000\nSET last 1");
    server.signal("SIGTERM");
    server.await_log("Saving the final RDB");
    ["SIGTERM", "SIGINT", "SIGINT"].into_iter().for_each(|name| server.signal(name));
    assert_saved_once(server, &folder, "last");
}

#[test]
fn a_signal_waits_for_a_busy_script() {
    let folder = Folder::new();
    let server = folder.start(2, ARGS);
    let _runner = start_slow_script(&server);
    ["SIGTERM", "SIGINT"].into_iter().for_each(|name| server.signal(name));
    assert_saved_once(server, &folder, "last");
}

#[test]
fn shutdown_as_a_busy_script_ends_is_refused_or_saves() {
    for _ in 0..5 {
        let folder = Folder::new();
        let server = folder.start(2, ARGS);
        let (_runner, operator) = (start_slow_script(&server), server.client());
        let requests = "SHUTDOWN\r\n".repeat(500);
        std::thread::scope(|scope| {
            let mut stream = operator.stream();
            scope.spawn(move || while stream.write_all(requests.as_bytes()).is_ok() {});
            // The server may end with a reset, since it has not read all requests.
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        });
        assert_saved_once(server, &folder, "last");
    }
}
