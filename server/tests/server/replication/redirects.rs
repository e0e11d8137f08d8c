//! `CLIENT CAPA redirect` while a master hands over with `FAILOVER`.

use super::*;

/// What clients that are in the middle of something get, with `HEIR` for the new master's port.
fn replies_around_failover(master: Server) -> Vec<String> {
    let (master, heir) = linked(master, rondo(1, &[]));
    let mut clients = master.clients::<6>();
    clients.iter_mut().for_each(|client| client.check("CLIENT CAPA redirect", "+OK"));
    let [writing, reading, blocked, held, held_exec, late] = &mut clients;
    writing.check_all("MULTI\nSET a 1 => +QUEUED");
    held_exec.check_all("MULTI\nSET a 1 => +QUEUED");
    reading.check_all("MULTI\nGET a => +QUEUED");
    blocked.send("BLPOP list 0");
    master.client().await_info("blocked_clients", 1);
    heir.signal("SIGSTOP");
    master.client().check_all("SET a 0\nFAILOVER");
    held.send("SET a 2");
    held_exec.send("EXEC");
    let mut replies = vec![late.call("GET a")];
    heir.signal("SIGCONT");
    await_info(&master, "master_link_status:up");
    replies.extend([blocked.read(), held.read(), held_exec.read(), reading.call("EXEC")]);
    replies.extend(writing.pipeline(["EXEC", "EXEC"]));
    replies.extend(late.pipeline(["MULTI", "SET a 3", "PING", "EXEC", "READONLY", "GET a"]));
    let port = heir.port().to_string();
    Vec::from_iter(replies.iter().map(|reply| reply.to_string().replace(&port, "HEIR")))
}

#[test]
fn held_blocked_and_queued_commands_are_redirected_as_in_valkey() {
    let ours = replies_around_failover(rondo(3, &[]));
    assert_eq!(ours[1..6], ["-REDIRECT 127.0.0.1:HEIR"; 5]);
    assert_eq!(ours, replies_around_failover(valkey(&[])));
}
