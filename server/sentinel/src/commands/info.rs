//! `INFO`.

use super::{Call, Outcome};
use crate::Sentinel;
use crate::instance::Role;
use crate::node::Node;
use crate::text::keyword;

type Section = fn(&Sentinel) -> Vec<String>;

const SECTIONS: [(&str, Section); 4] =
    [("Server", server), ("Clients", clients), ("Stats", stats), ("Sentinel", masters)];

pub(super) fn info(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let is_named = |name: &str| call.arguments.iter().any(|it| keyword(it) == name.to_lowercase());
    let wants_all =
        call.arguments.is_empty() || ["all", "default", "everything"].into_iter().any(is_named);
    let wanted = SECTIONS.iter().filter(|(name, _)| wants_all || is_named(name));
    let sections: Vec<_> = wanted
        .map(|(name, lines)| format!("# {name}\r\n{}\r\n", lines(sentinel).join("\r\n")))
        .collect();
    call.reply.bulk(sections.join("\r\n"));
    Ok(())
}

fn server(Sentinel { node, .. }: &Sentinel) -> Vec<String> {
    let mut lines = vec![
        format!("redis_version:{}", node.setup.redis_version),
        "redis_mode:sentinel".to_owned(),
        format!("run_id:{}", node.run_id),
        format!("tcp_port:{}", node.setup.port),
        format!("uptime_in_seconds:{}", node.now_ms / 1000),
        format!("uptime_in_days:{}", node.now_ms / 86_400_000),
    ];
    let facts = node.setup.facts.iter();
    lines.extend(facts.map(|(name, value)| format!("{name}:{}", value.replace(['\r', '\n'], " "))));
    lines
}

fn clients(Sentinel { node, .. }: &Sentinel) -> Vec<String> {
    let subscribers = node.clients.values().filter(|client| client.subscription_count() > 0);
    vec![
        format!("connected_clients:{}", node.clients.len()),
        format!("maxclients:{}", node.setup.max_clients),
        format!("pubsub_clients:{}", subscribers.count()),
    ]
}

fn stats(Sentinel { node, .. }: &Sentinel) -> Vec<String> {
    vec![
        format!("total_connections_received:{}", node.last_client_id),
        format!("total_commands_processed:{}", node.command_count),
    ]
}

fn masters(Sentinel { node, groups, .. }: &Sentinel) -> Vec<String> {
    let tilted_s = node.tilted_ms.map_or(-1, |then_ms| node.since(then_ms) as i64 / 1000);
    let mut lines = vec![
        format!("sentinel_masters:{}", groups.len()),
        format!("sentinel_tilt:{}", u8::from(node.is_tilted())),
        format!("sentinel_tilt_since_seconds:{tilted_s}"),
        format!("sentinel_total_tilt:{}", node.tilt_count),
        format!("sentinel_running_scripts:{}", node.running_script_count()),
        format!("sentinel_scripts_queue_length:{}", node.scripts.len()),
        format!("sentinel_simulate_failure_flags:{}", failure_flags(node)),
    ];
    lines.extend(groups.values().enumerate().map(|(index, group)| {
        let status = match (group.agreed_down_ms, group.master().is_down) {
            (Some(_), _) => "odown",
            (None, true) => "sdown",
            (None, false) => "ok",
        };
        format!(
            "master{index}:name={},status={status},address={}:{},slaves={},sentinels={}",
            group.name,
            group.master().address.announced(node),
            group.master().address.port,
            group.all(Role::Replica).count(),
            group.all(Role::Sentinel).count() + 1,
        )
    }));
    lines
}

fn failure_flags(node: &Node) -> u8 {
    u8::from(node.crashes_after_election) | u8::from(node.crashes_after_promotion) << 1
}
