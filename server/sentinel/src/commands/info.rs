//! `INFO`.

use super::{Call, CommandResult};
use crate::Sentinel;
use crate::instance::Role;
use crate::local::LocalSentinel;
use crate::text::keyword;

type Section = fn(&Sentinel) -> Vec<String>;

const SECTIONS: [(&str, Section); 4] =
    [("Server", server), ("Clients", clients), ("Stats", stats), ("Sentinel", masters)];

pub(super) fn info(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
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

fn server(Sentinel { local, .. }: &Sentinel) -> Vec<String> {
    let mut lines = vec![
        format!("redis_version:{}", local.setup.redis_version),
        "redis_mode:sentinel".to_owned(),
        format!("run_id:{}", local.run_id),
        format!("tcp_port:{}", local.setup.port),
        format!("uptime_in_seconds:{}", local.now_ms / 1000),
        format!("uptime_in_days:{}", local.now_ms / 86_400_000),
    ];
    let facts = local.setup.facts.iter();
    lines.extend(facts.map(|(name, value)| format!("{name}:{}", value.replace(['\r', '\n'], " "))));
    lines
}

fn clients(Sentinel { local, .. }: &Sentinel) -> Vec<String> {
    let subscribers = local.clients.values().filter(|client| client.subscription_count() > 0);
    vec![
        format!("connected_clients:{}", local.clients.len()),
        format!("maxclients:{}", local.setup.max_clients),
        format!("pubsub_clients:{}", subscribers.count()),
    ]
}

fn stats(Sentinel { local, .. }: &Sentinel) -> Vec<String> {
    vec![
        format!("total_connections_received:{}", local.last_client_id),
        format!("total_commands_processed:{}", local.command_count),
    ]
}

fn masters(Sentinel { local, groups, .. }: &Sentinel) -> Vec<String> {
    let tilted_s = local.tilted_ms.map_or(-1, |then_ms| local.since(then_ms) as i64 / 1000);
    let mut lines = vec![
        format!("sentinel_masters:{}", groups.len()),
        format!("sentinel_tilt:{}", u8::from(local.is_tilted())),
        format!("sentinel_tilt_since_seconds:{tilted_s}"),
        format!("sentinel_total_tilt:{}", local.tilt_count),
        format!("sentinel_running_scripts:{}", local.running_script_count()),
        format!("sentinel_scripts_queue_length:{}", local.scripts.len()),
        format!("sentinel_simulate_failure_flags:{}", failure_flags(local)),
    ];
    lines.extend(groups.values().enumerate().map(|(index, group)| {
        let status = match (group.odown_since_ms, group.master().is_down) {
            (Some(_), _) => "odown",
            (None, true) => "sdown",
            (None, false) => "ok",
        };
        format!(
            "master{index}:name={},status={status},address={}:{},slaves={},sentinels={}",
            group.name,
            group.master().address.announced(local),
            group.master().address.port,
            group.all(Role::Replica).count(),
            group.all(Role::Sentinel).count() + 1,
        )
    }));
    lines
}

fn failure_flags(local: &LocalSentinel) -> u8 {
    u8::from(local.crashes_after_election) | u8::from(local.crashes_after_promotion) << 1
}
