//! A real server whose wall clock steps. The simulator checks timers and pauses more closely.

use super::*;
use std::time::SystemTime;

/// Adds as many seconds to the wall clock as the target of the link `$CLOCK_OFFSET` says.
const SHIM: &str = r#"
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    char offset[32] = "";
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && readlink(getenv("CLOCK_OFFSET"), offset, sizeof offset - 1) > 0)
        time->tv_sec += atol(offset);
    return status;
}
"#;

#[test]
fn time_follows_the_wall_and_timeouts_and_save_rules_do_not() {
    let folder = Folder::new();
    let [source, shim, link, draft] =
        ["shim.c", "shim.so", "offset", "new"].map(|it| folder.path(it));
    std::fs::write(&source, SHIM).unwrap();
    output_of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&shim, &source]));
    let mut command = Server::command(BINARY, 3);
    command.env("LD_PRELOAD", &shim).env("CLOCK_OFFSET", &link);
    let server = Server::from_command(command, &["--save", "1 1"]);
    let mut client = server.client();

    for offset_s in [-86_400, 86_400_i64] {
        client.check_all("CLIENT PAUSE 10 WRITE\nDEL none => :0");
        std::os::unix::fs::symlink(offset_s.to_string(), &draft).unwrap();
        std::fs::rename(&draft, &link).unwrap();
        let wall_s = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + offset_s;
        let is_recent = |time_s: i64| (wall_s - 1..wall_s + 100).contains(&time_s);
        assert!(is_recent(client.call("TIME").items()[0].text().parse().unwrap()));
        client.check_all("BLPOP a b c 0.01 => *nil\nSET key 1 EX 10");
        assert!(is_recent(client.call("EXPIRETIME key").integer()));
        wait_until(|| is_recent(client.call("LASTSAVE").integer()));
    }
}
