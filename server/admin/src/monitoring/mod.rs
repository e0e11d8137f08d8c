//! Watching the server work: `SLOWLOG`, `COMMANDLOG`, `LATENCY` and `MONITOR`.

mod latency;

pub(crate) use latency::latency_events;
use rondo_shard::monitoring::LogKind;

use crate::prelude::*;

const ADMIN: Flags = Flags::ADMIN.union(Flags::LOADING).union(Flags::STALE);

pub fn family() -> Family {
    let row = |name, arity, handler| all_shards_row(name, arity, handler).flags(ADMIN);
    let mut commands = vec![
        row("monitor", 1, monitor)
            .about("1.0.0", "", "Streams every command that the server runs.")
            .flags(Flags::NOSCRIPT | Flags::SESSION),
        Row::container("slowlog", "2.2.12", "Shows the commands that were slow."),
        row("slowlog|get", -2, slowlog_get)
            .about("2.2.12", "[count:int]", "Returns the newest entries: 10, or all for -1.")
            .tips("request_policy:all_nodes nondeterministic_output"),
        row("slowlog|len", 2, |cx, _, reply| len(cx, LogKind::Slow, reply))
            .about("2.2.12", "", "Counts the entries.")
            .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        row("slowlog|reset", 2, |cx, _, reply| reset(cx, LogKind::Slow, reply))
            .about("2.2.12", "", "Removes all entries.")
            .tips(ON_ALL_NODES),
        Row::container("commandlog", "8.1.0", "Shows the commands that were slow or large."),
        row("commandlog|get", 4, commandlog_get)
            .about("8.1.0", "count:int type", "Returns the newest entries of `slow`, `large-request` or `large-reply`, or all for -1.")
            .tips("request_policy:all_nodes nondeterministic_output"),
        row("commandlog|len", 3, |cx, args, reply| len(cx, read_kind(args)?, reply))
        .about("8.1.0", "type", "Counts the entries.")
        .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        row("commandlog|reset", 3, |cx, args, reply| reset(cx, read_kind(args)?, reply))
        .about("8.1.0", "type", "Removes all entries.")
        .tips(ON_ALL_NODES),
    ];
    commands.extend(latency::rows());
    Family { group: "server", categories: Categories::empty(), commands }
}

/// As in Redis, a client that already monitors gets no reply.
fn monitor(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    if cx.is_nested() {
        return Err(AdminError::MonitorInTransaction.into());
    }
    if cx.client().set_flags(ClientFlags::MONITOR, true) {
        let address = cx.client().address;
        cx.change_subscribers(|subscriber_table| subscriber_table.monitors.push(address));
        reply.ok();
    }
    Ok(())
}

fn slowlog_get(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let count = match args.len() {
        0 => 10,
        1 => entry_count(args)?,
        _ => return Err(args.wrong_subcommand()),
    };
    write_entries(cx, LogKind::Slow, count, reply);
    Ok(())
}

fn commandlog_get(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let count = entry_count(args)?;
    write_entries(cx, read_kind(args)?, count, reply);
    Ok(())
}

fn entry_count(args: &mut Args) -> Result<usize> {
    if args.flag("-1") { Ok(usize::MAX) } else { args.integer_or(AdminError::SlowLogCount) }
}

fn read_kind(args: &mut Args) -> Result<LogKind> {
    args.choice(&LogKind::ALL).ok_or(AdminError::CommandLogType.into())
}

fn write_entries(cx: &mut AllShards, kind: LogKind, count: usize, reply: &mut Reply) {
    let entries = cx.command_log(kind).entries().take(count);
    reply.array(entries.len());
    for (id, call) in entries {
        reply.array(6);
        [id, call.time_s, call.amount].into_iter().for_each(|number| reply.integer(number));
        reply.bulks(call.request.all());
        reply.bulk(&call.peer);
        reply.bulk(&call.client_name);
    }
}

fn len(cx: &mut AllShards, kind: LogKind, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.command_log(kind).entries().len());
    Ok(())
}

fn reset(cx: &mut AllShards, kind: LogKind, reply: &mut Reply) -> Result<()> {
    cx.command_log(kind).clear();
    reply.ok();
    Ok(())
}
