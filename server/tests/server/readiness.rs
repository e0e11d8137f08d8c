//! `/ready`, in each state in which a server cannot serve the right data.

use super::monitoring::http;
use crate::support::*;

struct Probed {
    server: Server,
    port: Port,
}

impl Probed {
    fn start(extra_args: &[&str]) -> Probed {
        let port = Port::reserve();
        let own = ["--metrics-port", &port.number().to_string(), "--repl-diskless-sync-delay", "0"];
        Probed { server: Server::start(BINARY, 2, &[&own, extra_args].concat()), port }
    }

    #[track_caller]
    fn await_answer(&self, body: &str) {
        let status = if body == "ready" { "HTTP/1.1 200" } else { "HTTP/1.1 503" };
        wait_until(|| {
            let answer = http(&self.port, "GET /ready HTTP/1.1\r\n\r\n");
            answer.starts_with(status) && answer.ends_with(&format!("\r\n{body}\n"))
        });
    }

    fn call(&self, line: &str) {
        self.server.client().check(line, "+OK");
    }
}

#[test]
fn a_replica_is_ready_only_while_it_follows() {
    let (replica, silent) = (Probed::start(&[]), MockServer::listen());
    replica.call(&format!("REPLICAOF 127.0.0.1 {}", silent.port()));
    replica.await_answer("no link to the master");
    let master = Server::redis(&["--repl-diskless-sync-delay", "0"]);
    replica.call(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
    replica.await_answer("ready");
    master.client().call("ARSET array 0 x");
    replica.await_answer("replication has stopped");
    replica.call("REPLICAOF NO ONE");
    replica.await_answer("ready");
    replica.call("CLIENT PAUSE 100000 ALL");
    replica.await_answer("paused");
}

#[test]
fn a_node_is_ready_only_while_its_cluster_is_up() {
    let bus = Port::reserve();
    let node =
        Probed::start(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()]);
    node.await_answer("the cluster is down");
    node.call("CLUSTER ADDSLOTSRANGE 0 16383");
    node.await_answer("ready");
}

#[test]
fn a_shutdown_that_waits_for_a_replica_is_not_ready() {
    let master = Probed::start(&["--shutdown-timeout", "100"]);
    let mut replica = master.server.client();
    replica.send("PSYNC ? -1");
    master.server.client().await_info("connected_slaves", 1);
    master.call("SET a 1");
    master.server.signal("SIGTERM");
    master.await_answer("shutting down");
    master.call("SHUTDOWN ABORT");
    master.await_answer("ready");
}
