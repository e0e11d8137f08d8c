//! Watching the server work: `SLOWLOG`, `COMMANDLOG`, `LATENCY` and `MONITOR`.

mod latency;

pub(crate) use latency::latency_events;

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
        row("slowlog|len", 2, slowlog_len)
            .about("2.2.12", "", "Counts the entries.")
            .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        row("slowlog|reset", 2, slowlog_reset)
            .about("2.2.12", "", "Removes all entries.")
            .tips(ON_ALL_NODES),
        Row::container("commandlog", "8.1.0", "Shows the slow log, in Valkey's words."),
        row("commandlog|get", 4, commandlog_get)
            .about("8.1.0", "count:int SLOW", "Returns the newest entries, or all for -1.")
            .tips("request_policy:all_nodes nondeterministic_output"),
        row("commandlog|len", 3, |cx, args, reply| {
            expect_slow(args).and_then(|()| slowlog_len(cx, args, reply))
        })
        .about("8.1.0", "SLOW", "Counts the entries.")
        .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        row("commandlog|reset", 3, |cx, args, reply| {
            expect_slow(args).and_then(|()| slowlog_reset(cx, args, reply))
        })
        .about("8.1.0", "SLOW", "Removes all entries.")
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
    write_entries(cx, count, reply);
    Ok(())
}

fn commandlog_get(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let count = entry_count(args)?;
    expect_slow(args)?;
    write_entries(cx, count, reply);
    Ok(())
}

fn entry_count(args: &mut Args) -> Result<usize> {
    if args.flag("-1") { Ok(usize::MAX) } else { args.integer_or(AdminError::SlowLogCount) }
}

fn expect_slow(args: &mut Args) -> Result<()> {
    args.flag("slow").then_some(()).ok_or(AdminError::CommandLogType.into())
}

fn write_entries(cx: &mut AllShards, count: usize, reply: &mut Reply) {
    let entries = cx.slow_log().entries().take(count);
    reply.array(entries.len());
    for (id, call) in entries {
        reply.array(6);
        [id, call.time_s, call.elapsed_us].into_iter().for_each(|number| reply.integer(number));
        reply.bulks(call.request.all());
        reply.bulk(&call.peer);
        reply.bulk(&call.client_name);
    }
}

fn slowlog_len(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.slow_log().entries().len());
    Ok(())
}

fn slowlog_reset(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.slow_log().clear();
    reply.ok();
    Ok(())
}
