//! Leases: one client fills a missing key, and only if nobody has written or deleted it since.
//! `LEASE.GET`, which grants them, is in `rondo-admin`.

use rondo_resp::number::parse_i64;
use rondo_shard::keys::Deadline;

use super::string::{Options, OptionsOf, store_until};
use crate::common::rows::*;
use crate::prelude::*;

const FLAGS: Flags = Flags::WRITE.union(Flags::FAST);

pub fn family() -> Family {
    let commands = vec![
        Row::new("lease.set", -4, set)
            .about(
                "8.0.0",
                "key token value [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time\
                 |PXAT unix-milliseconds:time] [JITTER jitter-ms:int]",
                "Stores a string, if the lease on it still holds.",
            )
            .flags(FLAGS | Flags::DENYOOM)
            .keys(KeySpec::at(1, KeyFlags::OW | KeyFlags::INSERT))
            .cost(Cost::Bounded),
        Row::new("lease.release", 3, release)
            .about("8.0.0", "key token", "Gives up a lease.")
            .flags(FLAGS)
            .keys(KeySpec::at(1, UPDATE))
            .cost(Cost::Bounded),
    ];
    Family { group: "string", categories: Categories::STRING, commands }
}

/// What is no number matches no lease, and is not an error.
fn token(args: &mut Args) -> Option<u64> {
    parse_i64(args.bytes()).map(|token| token as u64)
}

fn set(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, token, value) = (args.key(), token(args), args.bytes());
    let deadline = Options::parse(cx, args, OptionsOf::LeaseSet)?.deadline(cx, args)?;
    if cx.redeem_lease(key, token) {
        store_until(cx, key, value, deadline.unwrap_or(Deadline::Never));
        reply.ok();
    } else {
        reply.null();
    }
    Ok(())
}

fn release(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, token) = (args.key(), token(args));
    reply.integer(token.is_some_and(|token| cx.release_lease(key, token)));
    Ok(())
}
