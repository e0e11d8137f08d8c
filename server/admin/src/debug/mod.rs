//! `DEBUG`, with what test suites use. As in Redis, its subcommands are not rows of the command
//! table, so they have a small table of their own.

mod digest;
mod samples;

use std::ops::RangeInclusive;
use std::time::Duration;

use rondo_resp::number::{parse_f64, parse_i64};

use crate::prelude::*;

struct Subcommand {
    /// The subcommand's name and arguments, as `DEBUG HELP` shows them.
    usage: &'static str,
    argument_count: RangeInclusive<usize>,
    handler: AllShardsHandler,
    summary: &'static str,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        usage: "DIGEST",
        argument_count: 0..=0,
        handler: digest::all,
        summary: "Gives a fingerprint of all data, the same as Redis's.",
    },
    Subcommand {
        usage: "DIGEST-VALUE <key> [<key> ...]",
        argument_count: 0..=usize::MAX,
        handler: digest::values,
        summary: "Gives a fingerprint of each value.",
    },
    Subcommand {
        usage: "ERROR <text>",
        argument_count: 1..=1,
        handler: error,
        summary: "Replies with this error.",
    },
    Subcommand {
        usage: "FORCE-COMPRESSION (0|1)",
        argument_count: 1..=1,
        handler: force_compression,
        summary: "With 1, value-compression takes every value, and keeps replacing dictionaries.",
    },
    Subcommand {
        usage: "LOADAOF",
        argument_count: 0..=0,
        handler: super::persistence::reload_log,
        summary: "Drops all data, and loads the append-only file.",
    },
    Subcommand {
        usage: "LOG <message>",
        argument_count: 1..=1,
        handler: log,
        summary: "Writes a line to the log.",
    },
    Subcommand {
        usage: "OBJECT <key>",
        argument_count: 1..=1,
        handler: object,
        summary: "Describes how a value is stored.",
    },
    Subcommand {
        usage: "POPULATE <count> [<prefix> [<size>]]",
        argument_count: 1..=3,
        handler: samples::populate,
        summary: "Makes the strings key:0, key:1 and so on, where they are missing.",
    },
    Subcommand {
        usage: "PROTOCOL <type>",
        argument_count: 1..=1,
        handler: samples::protocol,
        summary: "Replies with a sample of a RESP3 type, such as map or attrib.",
    },
    Subcommand {
        usage: "RELOAD [NOSAVE] [NOFLUSH] [MERGE]",
        argument_count: 0..=usize::MAX,
        handler: super::persistence::reload_snapshot,
        summary: "Saves a snapshot, drops all data, and loads the snapshot.",
    },
    Subcommand {
        usage: "SET-ACTIVE-EXPIRE (0|1)",
        argument_count: 1..=1,
        handler: set_active_expire,
        summary: "With 0, keys expire only when a command looks at them.",
    },
    Subcommand {
        usage: "SLEEP <seconds>",
        argument_count: 1..=1,
        handler: sleep,
        summary: "Holds up all shards. The seconds may have a fraction.",
    },
    Subcommand {
        usage: "HELP",
        argument_count: 0..=0,
        handler: help,
        summary: "Prints this help.",
    },
];

pub fn family() -> Family {
    let commands = vec![
        all_shards_row("debug", -2, debug)
            .about("1.0.0", "action [arg...]", "Serves tests. `DEBUG HELP` lists its actions.")
            .flags(Flags::ADMIN | Flags::NOSCRIPT | Flags::LOADING | Flags::STALE)
            .flags(Flags::PROTECTED | Flags::ALONE),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn debug(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let name = args.bytes();
    let fits = |subcommand: &&Subcommand| {
        let own_name = subcommand.usage.split(' ').next().unwrap_or_default();
        own_name.as_bytes().eq_ignore_ascii_case(name)
            && subcommand.argument_count.contains(&args.len())
    };
    let subcommand = SUBCOMMANDS.iter().find(fits);
    (subcommand.ok_or_else(|| AdminError::DebugSubcommand(name.into()))?.handler)(cx, args, reply)
}

fn help(_: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.array(1 + 2 * SUBCOMMANDS.len());
    reply.status("DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    for subcommand in SUBCOMMANDS {
        reply.status(subcommand.usage);
        reply.status(format!("    {}", subcommand.summary));
    }
    Ok(())
}

fn error(_: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.error(args.bytes());
    Ok(())
}

fn log(_: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let message = String::from_utf8_lossy(args.bytes());
    log::warn!("DEBUG LOG: {}", message.replace(char::is_control, " "));
    reply.ok();
    Ok(())
}

fn object(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    /// The type before the value, and the version and checksum after it.
    const FRAME_BYTES: usize = 11;
    let key = args.key();
    cx.peek(key).ok_or(Error::NoSuchKey)?;
    let entry = cx.inspect_value(key).ok_or(Error::NoSuchKey)?;
    let (encoding, access) = (entry.encoding(), entry.access());
    let payload = rondo_rdb::dump(entry.content(), rondo_rdb::Options::default());
    let len = payload.map_or(0, |payload| payload.len() - FRAME_BYTES);
    let idle_s = cx.idle_seconds(access);
    reply.status(format!(
        "Value at:0x0 refcount:1 encoding:{encoding} serializedlength:{len} lru:{access} \
         lru_seconds_idle:{idle_s}"
    ));
    Ok(())
}

fn set_active_expire(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let is_on = parse_i64(args.bytes()).ok_or(Error::NotInteger)? != 0;
    cx.change_settings(|settings| settings.expires_actively = is_on);
    reply.ok();
    Ok(())
}

fn force_compression(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let is_on = args.integer()? != 0;
    cx.change_settings(|settings| settings.forces_compression = is_on);
    reply.ok();
    Ok(())
}

fn sleep(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let seconds = parse_f64(args.bytes()).ok_or(Error::NotFloat)?;
    let duration = Duration::try_from_secs_f64(seconds).map_err(|_| Error::TimeoutOutOfRange)?;
    cx.server.platform.sleep(duration);
    reply.ok();
    Ok(())
}
