//! The process, its threads and its log.

use super::Directive;
use crate::config::MAX_SHARDS;
use crate::format::{Choice, FilePath, Integer, YesNo};
use crate::sections::host::CpuList;
use crate::{LogLevel, Supervisor};

const LOG_LEVEL: Choice<LogLevel> = Choice(&[
    ("debug", LogLevel::Debug),
    ("verbose", LogLevel::Verbose),
    ("notice", LogLevel::Notice),
    ("warning", LogLevel::Warning),
    ("nothing", LogLevel::Nothing),
]);
const SUPERVISOR: Choice<Supervisor> = Choice(&[
    ("upstart", Supervisor::Upstart),
    ("systemd", Supervisor::Systemd),
    ("auto", Supervisor::Auto),
    ("no", Supervisor::No),
]);

pub const ROWS: &[Directive] = directives! {
    "dir" => dir: FilePath, Protected,
        "The working directory.";
    "shards" => shards: Integer(1, MAX_SHARDS as i64), Immutable,
        "Threads that serve clients, each with its share of the keys. At most 256.";
    "server-cpulist" | "server_cpulist" => server_cpulist: CpuList, Immutable,
        "The CPUs that the shards run on, such as `0-3,8`. It also gives `shards` its default.";
    "busy-poll-us" => busy_poll_us: Integer(0, 1000), Mutable,
        "How long a shard polls, before it sleeps, for the next request of a connection that has had it to itself. It backs off when that is in vain. 0 is never.";
    "disable-thp" => disable_thp: YesNo, Immutable,
        "Whether to do without transparent huge pages. They save TLB misses, and cost resident memory.";
    "daemonize" => daemonize: YesNo, Immutable,
        "Whether to go into the background once the server listens. A supervised server never does.";
    "supervised" => supervised: SUPERVISOR, Immutable,
        "Whom to tell that the server is ready: `no`, `systemd`, `upstart` or `auto`.";
    "pidfile" => pidfile: FilePath, Immutable,
        "A file that holds the process id while the server runs. A daemon defaults to `/var/run/redis.pid`.";
    "logfile" => logfile: FilePath, Immutable,
        "The file to append the log to. It is opened for each line, so rotation needs no signal. Empty is standard output.";
    "loglevel" => loglevel: LOG_LEVEL, Mutable,
        "`debug`, `verbose`, `notice`, `warning` or `nothing`.";
};
