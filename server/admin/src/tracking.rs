//! Client-side caching: `CLIENT TRACKING` and its companions.

use rondo_shard::subscriber_table::{Names, SubscriberTable};

use crate::prelude::*;

const MODES: [(&str, ClientFlags); 4] = [
    ("bcast", ClientFlags::BROADCAST),
    ("optin", ClientFlags::OPT_IN),
    ("optout", ClientFlags::OPT_OUT),
    ("noloop", ClientFlags::NO_LOOP),
];
const OPT_EITHER: ClientFlags = ClientFlags::OPT_IN.union(ClientFlags::OPT_OUT);

pub fn family() -> Family {
    let anytime = Flags::NOSCRIPT | Flags::LOADING | Flags::STALE;
    let commands = vec![
        all_shards_row("client|tracking", -3, tracking)
            .about(
                "6.0.0",
                "(ON|OFF) [REDIRECT client-id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
                "Asks to be told when cached keys change.",
            )
            .flags(anytime | Flags::SESSION),
        session_row("client|caching", 3, caching)
            .about("6.0.0", "(YES|NO)", "Says whether the keys of the next command are cached.")
            .flags(anytime | Flags::SESSION),
        session_row("client|getredir", 2, getredir)
            .about("6.0.0", "", "Names the client that gets this one's invalidations.")
            .flags(anytime),
        session_row("client|trackinginfo", 2, trackinginfo)
            .about("6.2.0", "", "Shows how this connection is tracked.")
            .flags(anytime),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}

fn tracking(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let switch = args.bytes();
    let (mut modes, mut redirect, mut prefixes) = (ClientFlags::empty(), 0, Vec::new());
    while !args.is_empty() {
        if args.len() > 1 && args.flag("redirect") {
            if redirect != 0 {
                return Err(SessionError::SecondRedirect.into());
            }
            let target = cx.server.client(args.integer()? as u64);
            let target = target.ok_or(SessionError::NoRedirectTarget)?;
            target.set_flags(ClientFlags::REDIRECT_TARGET, true);
            redirect = target.id();
        } else if args.flag("prefix") {
            prefixes.push(args.value()?);
        } else {
            modes |= args.choice(&MODES).ok_or(Error::Syntax)?;
        }
    }
    let client = cx.client().clone();
    if switch.eq_ignore_ascii_case(b"off") {
        cx.change_subscribers(|subscriber_table| stop_tracking(subscriber_table, &client));
    } else if switch.eq_ignore_ascii_case(b"on") {
        check_modes(client.flags(), modes, !prefixes.is_empty())?;
        check_prefixes(own_prefixes(cx), &prefixes)?;
        if modes.contains(ClientFlags::BROADCAST) && prefixes.is_empty() {
            prefixes.push(b"");
        }
        cx.change_subscribers(|subscriber_table| subscriber_table.track(&client, &prefixes));
        client.set_flags(OPT_EITHER | ClientFlags::NO_LOOP | ClientFlags::BROKEN_REDIRECT, false);
        client.set_flags(modes | ClientFlags::TRACKING, true);
        client.activity.redirect.set(redirect);
    } else {
        return Err(Error::Syntax);
    }
    reply.ok();
    Ok(())
}

pub fn stop_tracking(subscriber_table: &mut SubscriberTable, client: &Client) {
    subscriber_table.untrack(client.id());
    let states = ClientFlags::TRACKING
        | ClientFlags::BROKEN_REDIRECT
        | ClientFlags::CACHING
        | ClientFlags::CACHING_NEXT;
    client.set_flags(MODES.iter().fold(states, |all, (_, mode)| all | *mode), false);
    client.activity.redirect.set(0);
}

fn check_modes(old: ClientFlags, new: ClientFlags, has_prefixes: bool) -> Result<()> {
    let broadcasts = new.contains(ClientFlags::BROADCAST);
    let refusal = if has_prefixes && !broadcasts {
        SessionError::PrefixWithoutBroadcast
    } else if old.contains(ClientFlags::TRACKING)
        && old.contains(ClientFlags::BROADCAST) != broadcasts
    {
        SessionError::BroadcastSwitch
    } else if broadcasts && new.intersects(OPT_EITHER) {
        SessionError::OptionWithBroadcast
    } else if new.contains(OPT_EITHER) {
        SessionError::OptInAndOut
    } else if (old | new).contains(OPT_EITHER) {
        SessionError::OptionSwitch
    } else {
        return Ok(());
    };
    Err(refusal.into())
}

fn check_prefixes(existing: Option<&Names>, given: &[&[u8]]) -> Result<()> {
    for (index, &prefix) in given.iter().enumerate() {
        let quoted = || Quoted::whole(prefix);
        let overlaps = |other: &&[u8]| prefix.starts_with(other) || other.starts_with(prefix);
        if let Some(other) = existing.into_iter().flatten().map(|other| &**other).find(overlaps) {
            return Err(SessionError::OverlapsExistingPrefix(quoted(), Quoted::whole(other)).into());
        }
        if let Some(other) = given[index + 1..].iter().copied().find(overlaps) {
            return Err(SessionError::OverlapsProvidedPrefix(quoted(), Quoted::whole(other)).into());
        }
    }
    Ok(())
}

fn own_prefixes<'c>(cx: &'c Context) -> Option<&'c Names> {
    Some(&cx.subscriber_table()?.trackers().get(&cx.client().id())?.prefixes)
}

fn caching(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let flags = cx.client().flags();
    if !flags.contains(ClientFlags::TRACKING) {
        return Err(SessionError::CachingWithoutTracking.into());
    }
    let answers = [
        ("yes", (ClientFlags::OPT_IN, "YES", "OPTIN")),
        ("no", (ClientFlags::OPT_OUT, "NO", "OPTOUT")),
    ];
    let (mode, answer, mode_name) = args.choice(&answers).ok_or(Error::Syntax)?;
    if !flags.contains(mode) {
        return Err(SessionError::CachingMode(answer, mode_name).into());
    }
    let flag = if cx.is_nested() { ClientFlags::CACHING } else { ClientFlags::CACHING_NEXT };
    cx.client().set_flags(flag, true);
    reply.ok();
    Ok(())
}

/// -1 if the client is not tracking, and 0 if it gets its own invalidations.
fn redirect_of(client: &Client) -> i64 {
    if client.flags().contains(ClientFlags::TRACKING) {
        client.activity.redirect.get() as i64
    } else {
        -1
    }
}

fn getredir(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(redirect_of(cx.client()));
    Ok(())
}

fn trackinginfo(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let flags = cx.client().flags();
    let states = [
        ("on", ClientFlags::TRACKING),
        ("bcast", ClientFlags::BROADCAST),
        ("optin", ClientFlags::OPT_IN),
        ("caching-yes", ClientFlags::OPT_IN | ClientFlags::CACHING),
        ("optout", ClientFlags::OPT_OUT),
        ("caching-no", ClientFlags::OPT_OUT | ClientFlags::CACHING),
        ("noloop", ClientFlags::NO_LOOP),
        ("broken_redirect", ClientFlags::BROKEN_REDIRECT),
    ];
    let off = (!flags.contains(ClientFlags::TRACKING)).then_some("off");
    let held = states.into_iter().filter(|(_, state)| flags.contains(*state)).map(|(name, _)| name);
    let names: Vec<_> = off.into_iter().chain(held).collect();
    let mut prefixes: Vec<_> = own_prefixes(cx).into_iter().flatten().collect();
    prefixes.sort();

    reply.map(3);
    reply.field("flags").set(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    reply.field("redirect").integer(redirect_of(cx.client()));
    reply.field("prefixes").bulks(prefixes);
    Ok(())
}
