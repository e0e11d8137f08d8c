//! Commands about the connection itself, and about the other connections.

mod filter;
mod handshake;
mod listing;

use crate::prelude::*;

pub fn family() -> Family {
    let anytime = Flags::LOADING | Flags::STALE;
    let direct = anytime | Flags::NOSCRIPT;
    let commands = vec![
        session_row("ping", -1, ping)
            .about("1.0.0", "[message]", "Shows that the server answers.")
            .flags(Flags::FAST | Flags::ALLOW_SUBSCRIBED)
            .tips(ON_ALL_MASTERS),
        session_row("echo", 2, echo)
            .about("1.0.0", "message", "Returns its argument.")
            .flags(anytime | Flags::FAST),
        session_row("select", 2, select)
            .about("1.0.0", "index:int", "Chooses the connection's database.")
            .flags(anytime | Flags::FAST | Flags::SESSION),
        session_row("hello", -1, handshake::hello)
            .about(
                "6.0.0",
                "[protover:int [AUTH username password] [SETNAME clientname]]",
                "Chooses the protocol's version, and describes the server.",
            )
            .flags(direct | Flags::FAST | Flags::NO_AUTH | Flags::ALLOW_BUSY | Flags::SESSION),
        session_row("auth", -2, super::acl::auth)
            .about("1.0.0", "[username] password", "Logs the connection in.")
            .flags(direct | Flags::FAST | Flags::NO_AUTH | Flags::ALLOW_BUSY | Flags::SESSION),
        Row::container("client", "2.4.0", "Inspects and steers connections."),
        session_row("client|id", 2, id)
            .about("5.0.0", "", "Returns the connection's id.")
            .flags(direct),
        session_row("client|setname", 3, handshake::set_name)
            .about("2.6.9", "connection-name", "Names the connection.")
            .flags(direct)
            .tips(ON_ALL_NODES),
        session_row("client|getname", 2, handshake::get_name)
            .about("2.6.9", "", "Returns the connection's name.")
            .flags(direct),
        session_row("client|setinfo", 4, handshake::set_info)
            .about(
                "7.2.0",
                "(LIB-NAME libname|LIB-VER libver)",
                "Records which library the client uses.",
            )
            .flags(direct)
            .tips(ON_ALL_NODES),
        session_row("client|info", 2, listing::info)
            .route(Route::Connection)
            .about("6.2.0", "", "Describes the connection.")
            .flags(direct)
            .tips("nondeterministic_output"),
        all_shards_row("client|list", -2, listing::list)
            .about(
                "2.4.0",
                "[TYPE (NORMAL|MASTER|REPLICA|PUBSUB)|ID client-id:int...]",
                "Describes the connections.",
            )
            .flags(direct | Flags::ADMIN)
            .tips("nondeterministic_output"),
        all_shards_row("client|kill", -3, filter::kill)
            .about(
                "2.4.0",
                "(address|(ID client-id:int|TYPE (NORMAL|MASTER|SLAVE|REPLICA|PUBSUB)|USER username\
                 |ADDR address|LADDR address|SKIPME (YES|NO)|MAXAGE seconds:int)...)",
                "Closes the connections that pass all the filters.",
            )
            .flags(direct | Flags::ADMIN | Flags::SESSION),
        session_row("client|no-evict", 3, |cx, args, reply| {
            switch(cx, args, reply, ClientFlags::NO_EVICT)
        })
        .about("7.0.0", "(ON|OFF)", "Spares the connection when clients are evicted.")
        .flags(direct | Flags::ADMIN),
        session_row("client|no-touch", 3, |cx, args, reply| {
            switch(cx, args, reply, ClientFlags::NO_TOUCH)
        })
        .about("7.2.0", "(ON|OFF)", "Keeps the connection's commands from counting as key uses.")
        .flags(direct | Flags::SESSION),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}

fn ping(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (message, None) = (args.optional(), args.optional()) else {
        return Err(args.wrong_arity());
    };
    match message {
        // A later `SUBSCRIBE` may already have changed the client itself, on another shard.
        _ if cx.caller.flags.contains(ClientFlags::SUBSCRIBED) && !reply.is_resp3() => {
            reply.bulks([b"pong", message.unwrap_or_default()]);
        }
        Some(message) => reply.bulk(message),
        None => reply.status("PONG"),
    }
    Ok(())
}

fn echo(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk(args.bytes());
    Ok(())
}

fn select(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let db = rondo_engine::database_to_select(cx.settings(), args)?;
    cx.select(db);
    if !cx.is_scripted() {
        cx.client().db.set(cx.db() as u64);
    }
    reply.ok();
    Ok(())
}

fn id(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.client().id());
    Ok(())
}

fn switch(cx: &mut Context, args: &mut Args, reply: &mut Reply, flag: ClientFlags) -> Result<()> {
    let is_on = args.choice(&[("on", true), ("off", false)]).ok_or(Error::Syntax)?;
    cx.client().set_flags(flag, is_on);
    reply.ok();
    Ok(())
}
