//! `CLIENT LIST` and `CLIENT INFO`.

use super::filter::{Class, Filter};
use crate::prelude::*;

pub fn info(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.verbatim(cx.describe_client(cx.client(), args.command().name));
    Ok(())
}

pub fn list(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut clients = Vec::new();
    if args.len() == 2 && args.flag("type") {
        clients = Filter::of_class(Class::read(args)?).clients(cx);
    } else if args.len() > 1 && args.flag("id") {
        while !args.is_empty() {
            clients.extend(cx.server.client(args.integer_or::<i64>(AdminError::ClientId)? as u64));
        }
    } else {
        args.finish()?;
        clients = Filter::default().clients(cx);
    }
    let lines = clients.iter().map(|client| cx.describe_client(client, args.command().name));
    reply.verbatim(lines.collect::<String>());
    Ok(())
}
