//! Two network namespaces with a wire between them, and no other way out.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::cannot_run;

/// The addresses are from a range that is kept for examples.
pub const WEST: &str = "192.0.2.1";
pub const EAST: &str = "192.0.2.2";

/// Lasts as long as the process that holds it.
pub struct Namespace(Child);

impl Namespace {
    fn make(mut unshare: Command) -> Option<Namespace> {
        unshare.args(["--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]);
        let mut holder =
            Namespace(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?);
        BufReader::new(holder.0.stdout.take()?).lines().next().map(|_| holder)
    }

    pub fn enter(&self, program: Command) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target"]);
        command.arg(self.0.id().to_string()).arg(program.get_program());
        command.args(program.get_args());
        command
    }

    pub fn ip(&self, line: &str) -> Option<()> {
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

/// Gives `None`, through [`cannot_run`], if this host does not let a test make them.
#[track_caller]
pub fn linked_namespaces() -> Option<(Namespace, Namespace)> {
    let namespaces = make_and_link();
    if namespaces.is_none() {
        cannot_run("it needs user and network namespaces, veth, unshare, nsenter and ip");
    }
    namespaces
}

fn make_and_link() -> Option<(Namespace, Namespace)> {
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
