//! Holding, releasing, muting, redirecting and resetting connections.

use rondo_config::settings::Pause;
use rondo_model::client::Labels;
use rondo_model::command::Control;
use rondo_resp::Protocol;

use super::tracking;
use crate::prelude::*;

pub fn family() -> Family {
    let anytime = Flags::NOSCRIPT | Flags::LOADING | Flags::STALE;
    let ends = anytime
        | Flags::FAST
        | Flags::NO_AUTH
        | Flags::ALLOW_BUSY
        | Flags::ALLOW_SUBSCRIBED
        | Flags::SESSION;
    let commands = vec![
        all_shards_row("client|pause", -3, pause)
            .about(
                "3.0.0",
                "timeout:int [WRITE|ALL]",
                "Holds all commands, or all writes, for a time.",
            )
            .flags(anytime | Flags::ADMIN | Flags::ALONE),
        all_shards_row("client|unpause", 2, unpause)
            .about("6.2.0", "", "Ends a pause.")
            .flags(anytime | Flags::ADMIN | Flags::ALONE),
        all_shards_row("client|unblock", -3, unblock)
            .about(
                "5.0.0",
                "client-id:int [TIMEOUT|ERROR]",
                "Ends another client's blocking command.",
            )
            .flags(anytime | Flags::ADMIN),
        session_row("client|reply", 3, reply_mode)
            .about("3.2.0", "(ON|OFF|SKIP)", "Turns this connection's replies on or off.")
            .flags(anytime | Flags::SESSION | Flags::ALWAYS_REPLIES),
        session_row("client|capa", -3, declare_capabilities)
            .about(
                "8.0.0",
                "capability...",
                "With `redirect`, has a replica send this connection to its master.",
            )
            .flags(anytime | Flags::SESSION),
        session_row("reset", 1, reset)
            .about("6.2.0", "", "Makes the connection as new.")
            .flags(ends | Flags::ALWAYS_REPLIES)
            .route(Route::AllShards)
            .control(Control::Reset),
        session_row("quit", -1, quit)
            .about("1.0.0", "", "Closes the connection.")
            .flags(ends)
            .control(Control::Quit),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}

fn pause(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.len() > 2 {
        return Err(args.wrong_subcommand());
    }
    let (now_ms, mut timeout) = (cx.now_ms(), Args::new(args.command(), args.split(1)));
    let holds_reads = args.is_empty()
        || args.choice(&[("all", true), ("write", false)]).ok_or(SessionError::PauseMode)?;
    let until_ms = timeout.timeout_ms(now_ms)?.unwrap_or(0);
    cx.change_settings(|settings| {
        let old = Some(settings.pause).filter(|old| now_ms < old.until_ms).unwrap_or_default();
        settings.pause = Pause {
            until_ms: until_ms.max(old.until_ms),
            holds_reads: holds_reads || old.holds_reads,
            ..settings.pause
        };
    });
    reply.ok();
    Ok(())
}

fn unpause(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.change_settings(|settings| settings.pause.until_ms = 0);
    reply.ok();
    Ok(())
}

fn unblock(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.len() > 2 {
        return Err(args.wrong_subcommand());
    }
    let mut id = Args::new(args.command(), args.split(1));
    let reasons = [("timeout", false), ("error", true)];
    let fails = !args.is_empty() && args.choice(&reasons).ok_or(SessionError::UnblockReason)?;
    reply.integer(cx.unblock(id.integer()? as u64, fails.then(|| SessionError::Unblocked.into())));
    Ok(())
}

fn reply_mode(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let client = cx.client();
    let modes = [
        ("on", None),
        ("off", Some(ClientFlags::REPLY_OFF)),
        ("skip", Some(ClientFlags::SKIP_NEXT)),
    ];
    match args.choice(&modes).ok_or(Error::Syntax)? {
        None => _ = client.set_flags(ClientFlags::REPLY_OFF, false),
        Some(mode) => _ = client.set_flags(mode, true),
    }
    // Inside `EXEC` the array's length is already written, so this command must reply.
    if cx.is_nested() || !client.flags().intersects(ClientFlags::REPLY_OFF | ClientFlags::SKIP_NEXT)
    {
        reply.ok();
    }
    Ok(())
}

fn reset(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let client = cx.client().clone();
    if client.flags().intersects(ClientFlags::LISTENING)
        && let Some(mut all) = cx.all_shards()
    {
        all.change_subscribers(|subscriber_table| {
            subscriber_table.forget(client.address);
            tracking::stop_tracking(subscriber_table, &client);
            subscriber_table.recount(&client, Topic::Channel);
        });
    }
    let modes =
        ClientFlags::RESP3 | ClientFlags::REPLY_OFF | ClientFlags::NO_TOUCH | ClientFlags::NO_EVICT;
    client.set_flags(modes | ClientFlags::MONITOR | ClientFlags::READS_REPLICA, false);
    client.db.set(0);
    cx.users().log_out(&client);
    client.labels.rcu(|labels| Labels { name: String::new(), ..Labels::clone(labels) });
    reply.set_protocol(Protocol::Resp2);
    reply.status("RESET");
    Ok(())
}

fn quit(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.kill(&cx.client().clone());
    reply.ok();
    Ok(())
}

/// As in Valkey, a capability that the server does not know is passed over.
fn declare_capabilities(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.rest().any(|name| name.eq_ignore_ascii_case(b"redirect")) {
        cx.client().set_flags(ClientFlags::FOLLOWS_REDIRECT, true);
    }
    reply.ok();
    Ok(())
}
