//! Commands about the connection itself.

use super::prelude::*;
use crate::client::ClientFlags;

pub fn family() -> Family {
    let commands = vec![
        Command::container("client", "2.4.0", "Inspects and steers connections."),
        Command::new("ping", -1, ping)
            .about("1.0.0", "[message]", "Shows that the server answers.")
            .flags(Flags::FAST | Flags::ALLOW_SUBSCRIBED)
            .tips("request_policy:all_shards response_policy:all_succeeded"),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}

fn ping(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (message, None) = (args.optional(), args.optional()) else {
        return Err(args.wrong_arity());
    };
    match message {
        _ if cx.client().flags().contains(ClientFlags::SUBSCRIBED) && !reply.is_resp3() => {
            reply.bulks([b"pong", message.unwrap_or_default()]);
        }
        Some(message) => reply.bulk(message),
        None => reply.status("PONG"),
    }
    Ok(())
}
