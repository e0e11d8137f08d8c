//! A real partition, between two network namespaces that have no other way out.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rondo_testkit::wait_until;

use super::{Member, lose_patience, monitor, rondo, wait_for_discovery, wait_for_switch};

/// The addresses are from a range that is kept for examples.
const WEST: &str = "192.0.2.1";
const EAST: &str = "192.0.2.2";

/// Lasts as long as the process that holds it.
struct Namespace(Child);

impl Namespace {
    fn make(mut unshare: Command) -> Option<Namespace> {
        unshare.args(["--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]);
        let mut holder =
            Namespace(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?);
        BufReader::new(holder.0.stdout.take()?).lines().next().map(|_| holder)
    }

    fn enter(&self, program: Command) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target"]);
        command.arg(self.0.id().to_string()).arg(program.get_program());
        command
    }

    fn ip(&self, line: &str) -> Option<()> {
        let status = self.enter(Command::new("ip")).args(line.split(' ')).status();
        status.ok()?.success().then_some(())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        let _ = self.0.wait();
    }
}

fn linked_namespaces() -> Option<(Namespace, Namespace)> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user"]);
    let west = Namespace::make(unshare)?;
    let east = Namespace::make(west.enter(Command::new("unshare")))?;
    west.ip(&format!("link add wire type veth peer name wire netns {}", east.0.id()))?;
    for (namespace, address) in [(&west, WEST), (&east, EAST)] {
        namespace.ip(&format!("address add {address}/24 dev wire"))?;
        namespace.ip("link set wire up")?;
    }
    Some((west, east))
}

#[test]
fn the_majority_replaces_a_master_that_is_cut_off() {
    let Some((west, east)) = linked_namespaces() else {
        return eprintln!("Skipped: this host does not let a test make network namespaces");
    };
    let master = Member::data_server(west.enter(rondo()), &["--bind", WEST]);
    let heir = Member::data_server(east.enter(rondo()), &["--bind", EAST]);
    master.call("SET before 1");
    heir.follow(WEST, &master);
    let sentinels =
        [(&west, WEST, 9), (&east, EAST, 2), (&east, EAST, 9)].map(|(side, ip, quorum)| {
            Member::sentinel(side.enter(rondo()), &monitor(WEST, &master, quorum), &["--bind", ip])
        });
    wait_for_discovery(&sentinels, 1);

    west.ip("link set wire down").unwrap();
    assert_eq!(master.call("SET during 1").to_string(), "+OK");
    lose_patience(&sentinels[1..]);
    wait_for_switch(&sentinels[1..], &heir);
    assert!(sentinels[0].names_as_master(&master) && master.shows("ROLE", "master"));

    // That makes it give up its stale links, and not wait for TCP to send again.
    lose_patience(&sentinels[..1]);
    west.ip("link set wire up").unwrap();
    wait_for_switch(&sentinels, &heir);
    wait_until(|| master.follows(&heir) && master.shows("MGET before during", "[1, nil]"));
}
