//! Facts about a key. Asking for one is not a use of the key.

use crate::commands::prelude::*;

pub fn type_name(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.status(cx.peek(args.key()).map_or("none", |entry| entry.content().kind().name()));
    Ok(())
}

pub fn encoding(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk_or_null(cx.peek(args.key()).map(|entry| entry.encoding()));
    Ok(())
}

pub fn idletime(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match cx.peek(args.key()).map(|entry| entry.access()) {
        Some(access) => reply.integer(cx.idle_seconds(access)),
        None => reply.null(),
    }
    Ok(())
}

/// Each key owns its value.
pub fn refcount(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match cx.peek(args.key()) {
        Some(_) => reply.integer(1),
        None => reply.null(),
    }
    Ok(())
}
