//! Strings.

use rondo_store::Contents;

use super::prelude::*;
use crate::context::Deadline;

const SET: Event = Event::new(EventClasses::STRING, "set");

pub fn family() -> Family {
    let commands = vec![
        Command::new("get", 2, get)
            .about("1.0.0", "key", "Reads a string.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::at(1, KeyFlags::RO | KeyFlags::ACCESS)),
        Command::new("set", -3, set)
            .about("1.0.0", "key value", "Stores a string.")
            .flags(Flags::WRITE | Flags::DENYOOM | Flags::BRIEF)
            .keys(KeySpec::at(
                1,
                KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE | KeyFlags::VARIABLE_FLAGS,
            )),
        Command::new("mget", -2, mget)
            .about("1.0.0", "key...", "Reads several strings at once.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::from(1, KeyFlags::RO | KeyFlags::ACCESS))
            .way(Way::Split { stride: 1, merge: Merge::Concatenate })
            .tips("request_policy:multi_shard"),
        Command::new("mset", -3, mset)
            .about("1.0.1", "(key value)...", "Stores several strings at once.")
            .flags(Flags::WRITE | Flags::DENYOOM)
            .keys(KeySpec::range(1, -1, 2, KeyFlags::OW | KeyFlags::UPDATE))
            .way(Way::Split { stride: 2, merge: Merge::First })
            .tips("request_policy:multi_shard response_policy:all_succeeded"),
    ];
    Family { group: "string", categories: Categories::STRING, commands }
}

fn get(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match cx.read_text(args.key())? {
        Some(text) => text.reply(reply),
        None => reply.null(),
    }
    Ok(())
}

fn set(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.key(), args.bytes());
    args.finish()?;
    cx.overwrite(key, Contents::Bytes(value), Deadline::Never, SET);
    reply.ok();
    Ok(())
}

fn mget(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let keys = args.rest();
    cx.prefetch(keys.clone());
    reply.array(keys.len());
    for key in keys {
        match cx.lookup(key).and_then(|entry| entry.text()) {
            Some(text) => text.reply(reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn mset(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let pairs = args.pairs()?;
    cx.prefetch(pairs.clone().map(|(key, _)| key));
    pairs.for_each(|(key, value)| cx.overwrite(key, Contents::Bytes(value), Deadline::Never, SET));
    reply.ok();
    Ok(())
}
