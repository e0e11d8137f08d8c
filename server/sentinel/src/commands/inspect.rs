//! The commands that show what a Sentinel knows.

use rondo_resp::Reply;

use super::{Call, CommandResult, reply_fields};
use crate::Sentinel;
use crate::error::Error;
use crate::group::{FailoverKind, MasterGroup};
use crate::instance::{Instance, ReconfState, Role};
use crate::local::LocalSentinel;

type Fields = Vec<(&'static str, String)>;

pub(super) fn role(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    call.reply.array(2);
    call.reply.bulk("sentinel");
    call.reply.bulks(sentinel.groups.keys());
    Ok(())
}

pub(super) fn id(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    call.reply.bulk(&sentinel.local.id);
    Ok(())
}

pub(super) fn master_address(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    if let Ok((group, local)) = sentinel.group(&call.arguments[0]) {
        let address = group.current_address();
        call.reply.bulks([address.announced(local), address.port.to_string()]);
    } else {
        call.reply.null_array();
    }
    Ok(())
}

pub(super) fn master(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let (group, local) = sentinel.group(&call.arguments[0])?;
    describe(&mut call.reply, local, group, group.master());
    Ok(())
}

pub(super) fn masters(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    call.reply.array(sentinel.groups.len());
    for group in sentinel.groups.values() {
        describe(&mut call.reply, &sentinel.local, group, group.master());
    }
    Ok(())
}

pub(super) fn replicas(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    describe_all(sentinel, call, Role::Replica)
}

pub(super) fn sentinels(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    describe_all(sentinel, call, Role::Sentinel)
}

fn describe_all(sentinel: &mut Sentinel, call: &mut Call, role: Role) -> CommandResult {
    let (group, local) = sentinel.group(&call.arguments[0])?;
    let members: Vec<_> = group.all(role).filter(|member| member.report.is_announced).collect();
    call.reply.array(members.len());
    members.iter().for_each(|member| describe(&mut call.reply, local, group, member));
    Ok(())
}

fn describe(reply: &mut Reply, local: &LocalSentinel, group: &MasterGroup, member: &Instance) {
    let is_master = member.role == Role::Master;
    let mut fields = vec![
        ("name", group.name_of(local, member)),
        ("ip", member.address.announced(local)),
        ("port", member.address.port.to_string()),
        ("runid", member.run_id.clone().unwrap_or_default()),
        ("flags", flags(group, member)),
        ("link-pending-commands", member.pending_count().to_string()),
        ("link-refcount", "1".to_owned()),
    ];
    let failover = group.failover.filter(|_| is_master);
    fields.extend(failover.map(|failover| ("failover-state", failover.stage.name().to_owned())));
    let age = |then_ms| local.since(then_ms).to_string();
    let times = [
        ("last-ping-sent", member.unanswered_ms.or(Some(local.now_ms))),
        ("last-ok-ping-reply", Some(member.available_ms)),
        ("last-ping-reply", Some(member.replied_ms)),
        ("s-down-time", member.went_down_ms.filter(|_| member.is_down)),
        ("o-down-time", group.odown_since_ms.filter(|_| is_master)),
    ];
    fields.extend(times.into_iter().filter_map(|(name, then_ms)| Some((name, age(then_ms?)))));
    fields.push(("down-after-milliseconds", group.settings.down_after_ms.to_string()));
    if member.role != Role::Sentinel {
        fields.extend([
            ("info-refresh", age(member.info_ms.unwrap_or(local.now_ms))),
            ("role-reported", member.reported_role.name().to_owned()),
            ("role-reported-time", age(member.role_changed_ms)),
        ]);
    }
    fields.extend(match member.role {
        Role::Master => master_fields(group),
        Role::Replica => replica_fields(member),
        Role::Sentinel => vec![
            ("last-hello-message", age(member.hello_ms)),
            ("voted-leader", member.vote.leader.as_deref().unwrap_or("?").to_owned()),
            ("voted-leader-epoch", member.vote.epoch.to_string()),
        ],
    });
    reply_fields(reply, &fields);
}

fn flags(group: &MasterGroup, member: &Instance) -> String {
    let is_master = member.role == Role::Master;
    let failover = group.failover.filter(|_| is_master);
    let all = [
        ("s_down", member.is_down),
        ("o_down", is_master && group.odown_since_ms.is_some()),
        (member.role.name(), true),
        ("disconnected", !member.is_connected()),
        ("master_down", member.sees_master_down),
        ("failover_in_progress", failover.is_some()),
        ("promoted", member.reconf == ReconfState::Promoted),
        ("reconf_sent", matches!(member.reconf, ReconfState::Sent { .. })),
        ("reconf_inprog", member.reconf == ReconfState::Syncing),
        ("reconf_done", member.reconf == ReconfState::Done),
        ("force_failover", is_master && group.is_of_kind(FailoverKind::Forced)),
        ("coordinated_failover", is_master && group.is_of_kind(FailoverKind::Coordinated)),
        ("script_kill_sent", member.was_told_to_kill_script),
        ("master_reboot", member.rebooted_ms.is_some()),
    ];
    Vec::from_iter(all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))).join(",")
}

fn master_fields(group: &MasterGroup) -> Fields {
    let settings = &group.settings;
    let mut fields = vec![
        ("config-epoch", group.config_epoch.to_string()),
        ("num-slaves", group.all(Role::Replica).count().to_string()),
        ("num-other-sentinels", group.all(Role::Sentinel).count().to_string()),
        ("quorum", settings.quorum.to_string()),
        ("failover-timeout", settings.failover_timeout_ms.to_string()),
        ("parallel-syncs", settings.parallel_syncs.to_string()),
        ("notification-script", settings.notification_script.clone()),
        ("client-reconfig-script", settings.reconfiguration_script.clone()),
    ];
    fields.retain(|(_, value)| !value.is_empty());
    fields
}

fn replica_fields(Instance { report, .. }: &Instance) -> Fields {
    vec![
        ("master-link-down-time", report.link_down_ms.to_string()),
        ("master-link-status", if report.is_link_up { "ok" } else { "err" }.to_owned()),
        ("master-host", report.master_host.as_deref().unwrap_or("?").to_owned()),
        ("master-port", report.master_port.to_string()),
        ("slave-priority", report.priority.to_string()),
        ("slave-repl-offset", report.offset.to_string()),
        ("replica-announced", u8::from(report.is_announced).to_string()),
    ]
}

pub(super) fn check_quorum(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let (group, _) = sentinel.group(&call.arguments[0])?;
    let usable = 1 + group.all(Role::Sentinel).filter(|peer| !peer.is_down).count();
    let needs = [
        (group.settings.quorum as usize, "specified quorum for this master"),
        (group.majority(), "majority and authorize a failover"),
    ];
    let unmet = needs.iter().filter(|(needed, _)| usable < *needed);
    let unmet: Vec<_> = unmet
        .map(|(_, aim)| format!("Not enough available Sentinels to reach the {aim}"))
        .collect();
    if !unmet.is_empty() {
        return Err(Error::NoQuorum(usable, unmet.join(". ")));
    }
    let verdict = "Quorum and failover authorization can be reached";
    call.reply.status(format!("OK {usable} usable Sentinels. {verdict}"));
    Ok(())
}

pub(super) fn info_cache(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let Call { arguments: names, reply, .. } = call;
    let is_wanted = |group: &&MasterGroup| {
        names.is_empty() || names.iter().any(|it| it == group.name.as_bytes())
    };
    let groups: Vec<_> = sentinel.groups.values().filter(is_wanted).collect();
    reply.array(2 * groups.len());
    for group in groups {
        reply.bulk(&group.name);
        reply.array(1 + group.all(Role::Replica).count());
        for server in group.members.iter().filter(|member| member.role != Role::Sentinel) {
            reply.array(2);
            reply.integer(server.info_ms.map_or(0, |then_ms| sentinel.local.since(then_ms)));
            reply.bulk_or_null(server.info.as_ref());
        }
    }
    Ok(())
}

pub(super) fn scripts(Sentinel { local, .. }: &mut Sentinel, call: &mut Call) -> CommandResult {
    let reply = &mut call.reply;
    reply.array(local.scripts.len());
    for job in &local.scripts {
        let (state, timer) = if job.process.is_some() {
            ("running", "run-time")
        } else {
            ("scheduled", "run-delay")
        };
        let time_ms = match job.process {
            Some(_) => local.since(job.start_ms),
            None => job.start_ms.saturating_sub(local.now_ms),
        };
        reply.map(5);
        reply.bulk("argv");
        reply.bulks(&job.words);
        let (process, attempts) = (job.process.unwrap_or(0).to_string(), job.attempts.to_string());
        for text in ["flags", state, "pid", &process, timer, &time_ms.to_string()] {
            reply.bulk(text);
        }
        reply.bulk("retry-num");
        reply.bulk(attempts);
    }
    Ok(())
}
