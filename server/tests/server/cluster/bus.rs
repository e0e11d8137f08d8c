//! What travels on the bus besides gossip, TLS on it, bad packets, and a real partition.

use super::*;
use rondo_testkit::namespace::{EAST, WEST, linked_namespaces};

#[test]
fn messages_reach_every_node_or_the_shard_once_and_in_order() {
    let nodes = cluster(&[Rondo, Redis, Valkey], &[Redis, Rondo], &[]);
    let subscribe = |node: &Node, line: &str| {
        let mut client = node.server.client();
        assert_eq!(client.call(line).items()[2].integer(), 1);
        client
    };
    let mut listeners = Vec::from_iter(nodes.iter().map(|node| subscribe(node, "SUBSCRIBE news")));
    for node in &nodes {
        let texts = [node.id.clone(), "x".repeat(300_000), "''".to_owned()];
        node.server.client().pipeline(texts.iter().map(|text| format!("PUBLISH news {text}")));
        for listener in &mut listeners {
            texts
                .iter()
                .for_each(|text| assert!(listener.read().texts()[2] == text.replace('\'', "")));
        }
    }
    for (master, replica, channel) in [(0, 3, KEYS[0]), (1, 4, KEYS[1])] {
        let mut listener = subscribe(&nodes[replica], &format!("SSUBSCRIBE {channel}"));
        for text in ["one", "two"] {
            nodes[master].check(&format!("SPUBLISH {channel} {text}"), ":0");
            assert_eq!(listener.read().texts(), ["smessage", channel, text]);
        }
    }
}

#[test]
fn messages_from_different_shards_reach_other_nodes_in_the_order_sent() {
    let nodes = cluster(&[Rondo], &[Rondo], &[]);
    let (mut client, mut listener) = (nodes[0].server.client(), nodes[1].server.client());
    listener.call("SUBSCRIBE news");
    let source = "for i = 1, 1e4 do end return redis.call('publish', 'news', KEYS[1])";
    let sha = client.call_args(&["SCRIPT", "LOAD", source]).text();
    let lines = (0..40).map(|number| match number % 2 {
        0 => format!("EVALSHA {sha} 1 {number}"),
        _ => format!("PUBLISH news {number}"),
    });
    client.pipeline(lines);
    (0..40).for_each(|number| assert_eq!(listener.read().texts()[2], number.to_string()));

    // A script that publishes more than may wait loses nothing either.
    let source = "for i = 1, 80 do redis.call('publish', 'large', ARGV[1]) \
                  redis.call('publish', 'news', i) end";
    client.call_args(&["EVAL", source, "0", &"x".repeat(1 << 20)]);
    (1..=80).for_each(|number| assert_eq!(listener.read().texts()[2], number.to_string()));
}

#[test]
fn a_peer_that_reads_nothing_loses_its_link() {
    lose_link(&["--cluster-link-sendbuf-limit", "1mb"]);
}

#[test]
fn maxmemory_bounds_a_link_by_default() {
    lose_link(&["--maxmemory", "16mb", "--cluster-node-timeout", "60000"]);
}

fn lose_link(arguments: &[&str]) {
    let nodes = cluster(&[Rondo, Rondo], &[], arguments);
    nodes[1].server.signal("SIGSTOP");
    let (mut client, message) = (nodes[0].server.client(), vec![b'x'; 4_000_000]);
    wait_until(|| {
        client.call_args(&[&b"PUBLISH"[..], b"news", &message]);
        !nodes[0].shows("CLUSTER INFO", "buffer_limit_exceeded:0")
    });
    nodes[1].server.signal("SIGCONT");
    wait_until(|| nodes[0].view_of(&nodes[1]).unwrap()[7] == "connected");
}

#[test]
fn subscribers_that_would_miss_messages_are_disconnected() {
    let nodes = cluster(&[Rondo, Rondo], &[], &["--busy-reply-threshold", "10"]);
    let (mut listener, mut looper) = (nodes[1].server.client(), nodes[1].server.client());
    listener.call("SUBSCRIBE small");
    looper.send("EVAL 'while true do redis.call(\"DBSIZE\") end' 0");
    wait_until(|| nodes[1].shows("PING", "-BUSY"));
    let (mut client, message) = (nodes[0].server.client(), vec![b'x'; 16 << 20]);
    for _ in 0..18 {
        client.call_args(&[&b"PUBLISH"[..], b"large", &message]);
    }
    nodes[1].server.await_log("Disconnecting all subscribers");
    nodes[1].check("SCRIPT KILL", "+OK");
    listener.expect_closed();
}

#[test]
fn protected_mode_keeps_other_hosts_off_the_bus() {
    let Some((west, east)) = linked_namespaces() else { return };
    let guarded = Node::from_command(west.enter(Rondo.command()), &["--bind", WEST]);
    let arguments = ["--bind", EAST, "--protected-mode", "no"];
    let stranger = Node::from_command(east.enter(Rondo.command()), &arguments);
    stranger.meet(&guarded);
    guarded.server.await_log("Protected mode keeps");
    assert!(guarded.shows("CLUSTER INFO", "cluster_stats_messages_received:0"));

    guarded.check("CONFIG SET requirepass secret", "+OK");
    stranger.meet(&guarded);
    wait_until(|| stranger.view_of(&guarded).is_some());
}

#[test]
fn a_malformed_packet_costs_only_its_link() {
    let nodes = cluster(&[Rondo, Redis], &[], &[]);
    let ages = || {
        let links = nodes[0].call("CLUSTER LINKS");
        Vec::from_iter(links.items().iter().map(|link| link.field("create-time").integer()))
    };
    let before = ages();
    for packet in [&b"PING\r\n"[..], &[&b"RCmb"[..], &[0xff; 100]].concat()] {
        let mut stranger = Client::connect(nodes[0].bus_port.number()).unwrap();
        stranger.send_raw(packet);
        stranger.expect_closed();
    }
    assert_eq!((before.len(), ages()), (2, before));
    assert!(nodes[0].is_up());
}

#[test]
fn the_bus_and_replication_run_over_tls() {
    let (authority, ports) = (Authority::generate(), [(); 3].map(|()| Port::reserve()));
    let nodes = [Rondo, Redis, Rondo].into_iter().zip(&ports).map(|(kind, port)| {
        let port = port.number().to_string();
        let own = ["--tls-port", &port, "--tls-cluster", "yes", "--tls-replication", "yes"];
        Node::start(kind, &authority.arguments(&own))
    });
    let nodes = Vec::from_iter(nodes);
    join(&nodes, 2);
    // A client without TLS is sent to the plain port.
    wait_until(|| nodes[0].shows(&format!("GET {}", KEYS[2]), &nodes[1].address()));
    wait_until(|| nodes[1].shows(&format!("GET {}", KEYS[0]), &nodes[0].address()));
    nodes[2].fail_over("");
    wait_until(|| nodes[0].follows(&nodes[2]));
}

#[test]
fn a_master_in_a_minority_stops_taking_writes_and_rejoins() {
    let Some((west, east)) = linked_namespaces() else { return };
    let places = [(&west, WEST), (&east, EAST), (&east, EAST), (&east, EAST)];
    let nodes = places.map(|(side, ip)| {
        Node::from_command(side.enter(Rondo.command()), &["--bind", ip, "--protected-mode", "no"])
    });
    join(&nodes, 3);
    let (master, heir, key) = (&nodes[0], &nodes[3], KEYS[0]);
    master.check(&format!("SET {key} before"), "+OK");
    wait_until(|| heir.shows("DBSIZE", ":1"));

    west.ip("link set wire down").unwrap();
    master.check(&format!("SET {key} lost"), "+OK");
    lose_patience(&nodes);
    wait_until(|| master.shows(&format!("SET {key} lost"), "-CLUSTERDOWN"));
    wait_until(|| heir.shows(&format!("GET {key}"), "before"));
    regain_patience(&nodes[1..]);

    west.ip("link set wire up").unwrap();
    wait_until(|| {
        assert!(!master.shows(&format!("SET {key} lost"), "+OK"));
        master.sees_replica(master, heir)
    });
    regain_patience([master]);
    wait_until(|| master.follows(heir) && nodes.iter().all(Node::is_up));
    assert_eq!(master.call("DEBUG DIGEST").to_string(), heir.call("DEBUG DIGEST").to_string());
}
