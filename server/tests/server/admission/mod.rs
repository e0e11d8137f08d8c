//! Every command, in every way that it can come to run, in every state that refuses or holds
//! commands, against the real Redis.

mod probe;
mod side;

use crate::support::*;
use side::Side;

/// A state of the server or of a connection. The lines are split as `redis-cli` would.
#[derive(Clone, Copy)]
struct State {
    arguments: &'static [&'static str],
    /// What an operator sends to bring it about.
    entry: &'static [&'static str],
    /// What each connection sends first.
    session: &'static [&'static str],
    /// What else it takes.
    staging: Staging,
    /// Some command has to get an outcome that holds this, or the state was never reached.
    sign: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Staging {
    None,
    /// The entry is sent before a waiter's key is fed, and not in the same transaction.
    Lasting,
    FailedSave,
    BusyScript,
    Loading,
    Cluster,
}

const NORMAL: State =
    State { arguments: &[], entry: &[], session: &[], staging: Staging::None, sign: probe::RAN };
const AS_APP: &[&str] = &["AUTH app any"];
/// `MASTER` stands for a port on which nothing listens.
const FOLLOW: &str = "REPLICAOF 127.0.0.1 MASTER";

macro_rules! states {
    ($($name:ident: $state:expr;)*) => {$(
        #[test]
        fn $name() {
            compare($state);
        }
    )*};
}

states! {
    in_no_special_state: NORMAL;
    before_logging_in: State { entry: &["CONFIG SET requirepass secret"], sign: "NOAUTH", ..NORMAL };
    without_rights_to_commands: State {
        entry: &["ACL SETUSER app -@all +@transaction +eval"], session: AS_APP, sign: "NOPERM", ..NORMAL
    };
    without_rights_to_keys: State {
        entry: &["ACL SETUSER app resetkeys resetchannels"], session: AS_APP, sign: "NOPERM", ..NORMAL
    };
    out_of_memory: State {
        entry: &["CONFIG SET maxmemory 1"], staging: Staging::Lasting, sign: "OOM", ..NORMAL
    };
    after_a_failed_save: State {
        entry: &["CONFIG SET save '3600 1'", "BGSAVE"], staging: Staging::FailedSave, sign: "MISCONF", ..NORMAL
    };
    with_too_few_replicas: State {
        entry: &["CONFIG SET min-replicas-to-write 1"], sign: "NOREPLICAS", ..NORMAL
    };
    on_a_replica: State { entry: &[FOLLOW], sign: "READONLY", ..NORMAL };
    on_a_stale_replica: State {
        arguments: &["--replica-serve-stale-data", "no"], entry: &[FOLLOW], sign: "MASTERDOWN", ..NORMAL
    };
    while_subscribed: State { session: &["SUBSCRIBE news"], sign: "Can't execute", ..NORMAL };
    while_monitoring: State { session: &["MONITOR"], sign: "Replica can't", ..NORMAL };
    while_writes_are_paused: State { entry: &["CLIENT PAUSE 600000 WRITE"], sign: probe::HELD, ..NORMAL };
    while_all_is_paused: State { entry: &["CLIENT PAUSE 600000 ALL"], sign: probe::HELD, ..NORMAL };
    while_a_script_is_busy: State {
        arguments: &["--busy-reply-threshold", "50"], staging: Staging::BusyScript, sign: "BUSY", ..NORMAL
    };
    while_loading: State { staging: Staging::Loading, sign: "LOADING", ..NORMAL };
    in_a_cluster_that_is_down: State { staging: Staging::Cluster, sign: "CLUSTERDOWN", ..NORMAL };
}

fn compare(state: State) {
    let mut outcomes = Vec::new();
    for is_renamed in [false, true] {
        let mut sides = [Kind::Redis, Kind::Rondo].map(|kind| Side::start(kind, state, is_renamed));
        outcomes.extend(probe::all(&mut sides));
    }
    assert!(outcomes.iter().any(|outcome| outcome.of_redis.contains(state.sign)));
    let differences = outcomes.iter().filter(|outcome| outcome.differs());
    let differences = String::from_iter(differences.map(|outcome| format!("{outcome:#?}\n")));
    assert!(differences.is_empty(), "{differences}");
}
