//! The subcommands of `CLUSTER` that report what the bus knows.

use std::collections::BTreeMap;

use rondo_config::EndpointType;
use rondo_engine::Context;
use rondo_model::error::TopologyError;
use rondo_model::{Args, Result, Transport};
use rondo_resp::Reply;

use crate::packet::{Kind, NodeFlags};
use crate::protocol::{Bus, Node, NodeKey};

type ReportHandler = fn(&mut Bus, &Context, &mut Args, &mut Reply) -> Result<()>;

pub fn find(subcommand: &str) -> Option<ReportHandler> {
    Some(match subcommand {
        "count-failure-reports" => count_failure_reports,
        "info" => info,
        "links" => links,
        "myid" => my_id,
        "myshardid" => my_shard_id,
        "nodes" => nodes,
        "replicas" | "slaves" => replicas,
        "shards" => shards,
        "slots" => slots,
        _ => return None,
    })
}

fn my_id(bus: &mut Bus, _: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk(bus.me().id.as_bytes());
    Ok(())
}

fn my_shard_id(bus: &mut Bus, _: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk(bus.me().shard.as_bytes());
    Ok(())
}

fn count_failure_reports(
    bus: &mut Bus,
    _: &Context,
    args: &mut Args,
    reply: &mut Reply,
) -> Result<()> {
    reply.integer(bus.count_reports(bus.named(args.bytes())?));
    Ok(())
}

fn nodes(bus: &mut Bus, cx: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.verbatim(bus.describe(&bus.table().keys_where(|_| true), uses_tls(cx)));
    Ok(())
}

fn replicas(bus: &mut Bus, cx: &Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let master = bus.named(args.bytes())?;
    if bus.table()[master].is_replica() {
        return Err(TopologyError::NotMaster.into());
    }
    let replicas = bus.table().replicas_of(master);
    reply.array(replicas.len());
    bus.describe(&replicas, uses_tls(cx)).lines().for_each(|line| reply.bulk(line));
    Ok(())
}

fn info(bus: &mut Bus, cx: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.verbatim(info_text(bus, cx));
    Ok(())
}

/// The state is the one that commands are admitted by, which may be a moment behind the bus's.
pub fn info_text(bus: &Bus, cx: &Context) -> String {
    let (health_counts, is_up) = (bus.health_counts(), cx.slot_map().is_some_and(|map| map.is_up));
    let mut text = format!("cluster_state:{}\r\n", if is_up { "ok" } else { "fail" });
    let mut add = |name: &str, value: u64| text += &format!("{name}:{value}\r\n");
    let sound_slots =
        health_counts.assigned_slots - health_counts.suspected_slots - health_counts.failed_slots;
    add("cluster_slots_assigned", health_counts.assigned_slots as u64);
    add("cluster_slots_ok", sound_slots as u64);
    add("cluster_slots_pfail", health_counts.suspected_slots as u64);
    add("cluster_slots_fail", health_counts.failed_slots as u64);
    add("cluster_known_nodes", bus.table().count() as u64);
    add("cluster_size", health_counts.voters as u64);
    add("cluster_current_epoch", bus.current_epoch());
    add("cluster_my_epoch", bus.epoch_of(bus.my_key()));
    for (way, counts) in [("sent", bus.counts.sent), ("received", bus.counts.received)] {
        for ((_, kind), count) in Kind::ALL.iter().zip(counts).filter(|(_, count)| *count > 0) {
            add(&format!("cluster_stats_messages_{kind}_{way}"), count);
        }
        add(&format!("cluster_stats_messages_{way}"), counts.iter().sum());
    }
    add("total_cluster_links_buffer_limit_exceeded", bus.counts.overflows);
    let migration_count = cx.server.slot_migration().map_or(0, |it| it.running_count());
    add("cluster_slot_migration_active_tasks", migration_count as u64);
    text
}

fn links(bus: &mut Bus, _: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let links = Vec::from_iter(bus.links().filter_map(|link| Some((link, link.node?))));
    reply.array(links.len());
    for (link, node) in links {
        reply.map(6);
        text_field(reply, "direction", if link.is_inbound() { "from" } else { "to" });
        text_field(reply, "node", bus.table()[node].id.as_bytes());
        number_field(reply, "create-time", link.created_ms);
        text_field(reply, "events", if link.unsent_bytes > 0 { "rw" } else { "r" });
        number_field(reply, "send-buffer-allocated", link.unsent_bytes);
        number_field(reply, "send-buffer-used", link.unsent_bytes);
    }
    Ok(())
}

/// A replica is listed once it has some of the stream, and until it fails.
fn slots(bus: &mut Bus, cx: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (table, preferred) = (bus.table(), cx.config().cluster.endpoint_type);
    let mut replicas = BTreeMap::<NodeKey, Vec<NodeKey>>::new();
    for (key, node) in table.iter().filter(|(_, it)| !it.is_failed() && offset_of(bus, it) > 0) {
        node.master.into_iter().for_each(|master| replicas.entry(master).or_default().push(key));
    }
    let runs = Vec::from_iter(table.runs());
    reply.array(runs.len());
    for (run, owner) in runs {
        let replicas = replicas.get(&owner).map_or(&[][..], Vec::as_slice);
        reply.array(3 + replicas.len());
        reply.integer(*run.start());
        reply.integer(*run.end());
        for node in [owner].iter().chain(replicas).map(|&key| &table[key]) {
            reply.array(4);
            reply.bulk_or_null(endpoint_of(node, preferred));
            reply.integer(bus.rules().port_of(node, uses_tls(cx)));
            reply.bulk(node.id.as_bytes());
            let has_ip = preferred != EndpointType::Ip;
            let has_hostname = preferred != EndpointType::Hostname && !node.hostname.is_empty();
            reply.map(usize::from(has_ip) + usize::from(has_hostname));
            if has_ip {
                text_field(reply, "ip", &node.host);
            }
            if has_hostname {
                text_field(reply, "hostname", &node.hostname);
            }
        }
    }
    Ok(())
}

fn shards(bus: &mut Bus, cx: &Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (table, runs) = (bus.table(), bus.table().runs_by_owner());
    let mut shards = BTreeMap::<_, Vec<NodeKey>>::new();
    for key in table.keys_where(|node| !node.is(NodeFlags::HANDSHAKE)) {
        shards.entry(table[key].shard).or_default().push(key);
    }
    reply.array(shards.len());
    for mut members in shards.into_values() {
        members.sort_by_key(|&key| (!table[key].is_voter(), table[key].is_replica()));
        let runs = Vec::from_iter(members.iter().filter_map(|key| runs.get(key)).flatten());
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * runs.len());
        runs.iter().flat_map(|run| [*run.start(), *run.end()]).for_each(|slot| reply.integer(slot));
        reply.bulk("nodes");
        reply.array(members.len());
        members.into_iter().for_each(|key| describe_member(bus, cx, &table[key], reply));
    }
    Ok(())
}

fn describe_member(bus: &Bus, cx: &Context, node: &Node, reply: &mut Reply) {
    let ports = [("port", false), ("tls-port", true)];
    let ports = ports.map(|(name, is_tls)| (name, bus.rules().port_of(node, is_tls)));
    let ports = ports.iter().filter(|(_, port)| *port != 0);
    let (has_hostname, offset) = (!node.hostname.is_empty(), offset_of(bus, node));
    reply.map(6 + ports.clone().count() + usize::from(has_hostname));
    text_field(reply, "id", node.id.as_bytes());
    ports.for_each(|&(name, port)| number_field(reply, name, port));
    text_field(reply, "ip", &node.host);
    text_field(
        reply,
        "endpoint",
        endpoint_of(node, cx.config().cluster.endpoint_type).unwrap_or(""),
    );
    if has_hostname {
        text_field(reply, "hostname", &node.hostname);
    }
    text_field(reply, "role", if node.is_replica() { "replica" } else { "master" });
    number_field(reply, "replication-offset", offset);
    let health = match node {
        _ if node.is_failed() => "fail",
        _ if node.is_replica() && offset == 0 => "loading",
        _ => "online",
    };
    text_field(reply, "health", health);
}

fn endpoint_of(node: &Node, preferred: EndpointType) -> Option<&str> {
    match preferred {
        EndpointType::Ip => Some(&node.host),
        EndpointType::Hostname if node.hostname.is_empty() => Some("?"),
        EndpointType::Hostname => Some(&node.hostname),
        EndpointType::Unknown => None,
    }
}

fn offset_of(bus: &Bus, node: &Node) -> u64 {
    if node.is(NodeFlags::MYSELF) { bus.progress.offset } else { node.offset }
}

/// A client is given the ports of the kind that it has used.
fn uses_tls(cx: &Context) -> bool {
    cx.client().endpoints.transport == Transport::Tls
}

fn text_field(reply: &mut Reply, name: &str, text: impl AsRef<[u8]>) {
    reply.bulk(name);
    reply.bulk(text);
}

fn number_field(reply: &mut Reply, name: &str, number: impl TryInto<i64>) {
    reply.bulk(name);
    reply.integer(number);
}
