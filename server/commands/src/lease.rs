//! Leases: one client fills a missing key, and only if nobody has written or deleted it since.

use rondo_model::command::EffectiveFlags;
use rondo_resp::Arguments;
use rondo_resp::number::parse_i64;
use rondo_shard::keys::{Deadline, Wait};

use super::string::{Options, OptionsOf, store_until};
use crate::common::deadline::{Time, Unit};
use crate::common::rows::*;
use crate::prelude::*;

/// All lease commands count as writes, so that no lease is granted where `LEASE.SET` would be
/// refused.
const FLAGS: Flags = Flags::WRITE.union(Flags::FAST);

pub fn family() -> Family {
    let commands = vec![
        Row::new("lease.get", -3, get)
            .about(
                "8.0.0",
                "key lease-ms:int [WAIT milliseconds:int]",
                "Reads a string, or lets exactly one caller fill it.",
            )
            .flags(FLAGS | Flags::BLOCKING)
            .keys(KeySpec::at(1, READ_AND_UPDATE))
            .route(Route::Inspected(inspect_get))
            .on_timeout(time_out)
            .tips("nondeterministic_output")
            .cost(Cost::Bounded),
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

/// `LEASE.GET` can block only with `WAIT`. Without it, the command need not break up a pipeline.
fn inspect_get(request: Arguments) -> EffectiveFlags {
    let flags = if request.len() > 3 { FLAGS | Flags::BLOCKING } else { FLAGS };
    EffectiveFlags { keeps_to_its_keys: true, flags }
}

fn get(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, time) = (args.key(), Time { unit: Unit::Milliseconds, amount: args.bytes() });
    let lapses_ms = time.positive_deadline_ms(cx, args)?;
    let wait = args.flag("WAIT").then(|| args.timeout_ms(cx.now_ms())).transpose()?;
    args.finish()?;
    cx.spare_leases();
    if let Some(text) = cx.read_text(key)? {
        start_answer("hit", reply);
        text.reply(reply);
        return Ok(());
    }
    match (cx.lease(key), wait) {
        (None, _) => {
            start_answer("fill", reply);
            reply.bulk(itoa::Buffer::new().format(cx.grant_lease(key, lapses_ms)));
        }
        (Some(lease), Some(deadline_ms)) if !cx.is_nested() => {
            let (keys, retry_ms) = ([key].into_iter().collect(), Some(lease.lapses_ms));
            cx.block(Wait { keys, kind: None, deadline_ms, retry_ms, arguments: None }, reply);
        }
        (Some(_), _) => reply_busy(cx, key, reply),
    }
    Ok(())
}

fn time_out(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply_busy(cx, args.key(), reply);
    Ok(())
}

fn start_answer(word: &str, reply: &mut Reply) {
    reply.array(2);
    reply.bulk(word);
}

fn reply_busy(cx: &mut Keys, key: &[u8], reply: &mut Reply) {
    start_answer("busy", reply);
    reply.integer(cx.lease(key).map_or(0, |lease| lease.lapses_ms - cx.now_ms()));
}

fn holds(cx: &mut Keys, key: &[u8], token: &[u8]) -> bool {
    cx.lease(key).is_some_and(|lease| parse_i64(token) == Some(lease.token as i64))
}

fn set(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, token, value) = (args.key(), args.bytes(), args.bytes());
    let deadline = Options::parse(cx, args, OptionsOf::LeaseSet)?.deadline(cx, args)?;
    if holds(cx, key, token) {
        store_until(cx, key, value, deadline.unwrap_or(Deadline::Never));
        reply.ok();
    } else {
        reply.null();
    }
    Ok(())
}

fn release(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let was_held = holds(cx, key, args.bytes());
    if was_held {
        cx.release_lease(key);
    }
    reply.integer(was_held);
    Ok(())
}
