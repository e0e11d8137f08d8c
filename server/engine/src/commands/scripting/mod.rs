//! `EVAL`, `FCALL`, and the commands that manage scripts and functions.

mod eval;
mod function;
mod script;

use eval::{inspect_eval, inspect_evalsha, inspect_fcall};

use super::prelude::*;
use crate::command::Handler;
use crate::scripts::Kind;

const BROADCAST: &str = "request_policy:all_nodes response_policy:all_succeeded";
const TO_EACH_MASTER: &str = "request_policy:all_shards response_policy:all_succeeded";
const UNTIL_ONE_SUCCEEDS: &str = "request_policy:all_shards response_policy:one_succeeded";
const FLUSH_SYNTAX: &str = "[(ASYNC|SYNC)]";
const CALL_FLAGS: Flags =
    Flags::NOSCRIPT.union(Flags::STALE).union(Flags::SKIP_MONITOR).union(Flags::NO_MANDATORY_KEYS);

pub fn family() -> Family {
    let commands = [calls(), script_rows(), function_rows()].concat();
    Family { group: "scripting", categories: Categories::SCRIPTING, commands }
}

fn calls() -> Vec<Command> {
    const EVAL: &str = "script numkeys:int [key...] [arg...]";
    const EVALSHA: &str = "sha1 numkeys:int [key...] [arg...]";
    const FCALL: &str = "function numkeys:int [key...] [arg...]";
    let writing = |name, handler: Handler| {
        Command::new(name, -3, handler)
            .flags(CALL_FLAGS | Flags::MAY_REPLICATE)
            .keys(KeySpec::counted(2, KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE))
    };
    let reading = |name, handler: Handler| {
        Command::new(name, -3, handler)
            .flags(CALL_FLAGS | Flags::READONLY)
            .keys(KeySpec::counted(2, KeyFlags::RO | KeyFlags::ACCESS))
    };
    let [by_source, by_digest, by_name] =
        [inspect_eval::<false>, inspect_evalsha::<false>, inspect_fcall::<false>]
            .map(Way::Inspected);
    let [ro_by_source, ro_by_digest, ro_by_name] =
        [inspect_eval::<true>, inspect_evalsha::<true>, inspect_fcall::<true>].map(Way::Inspected);
    vec![
        writing("eval", eval::eval).way(by_source).about("2.6.0", EVAL, "Runs a Lua script."),
        reading("eval_ro", eval::eval).way(ro_by_source).about(
            "7.0.0",
            EVAL,
            "Runs a Lua script that may not write.",
        ),
        writing("evalsha", eval::evalsha).way(by_digest).about(
            "2.6.0",
            EVALSHA,
            "Runs a cached script.",
        ),
        reading("evalsha_ro", eval::evalsha).way(ro_by_digest).about(
            "7.0.0",
            EVALSHA,
            "Runs a cached script that may not write.",
        ),
        writing("fcall", eval::fcall).way(by_name).about("7.0.0", FCALL, "Runs a function."),
        reading("fcall_ro", eval::fcall).way(ro_by_name).about(
            "7.0.0",
            FCALL,
            "Runs a function that has the flag no-writes.",
        ),
    ]
}

fn script_rows() -> Vec<Command> {
    vec![
        Command::container("script", "2.6.0", "Manages the script cache."),
        Command::new("script|debug", 3, script::debug)
            .about("3.2.0", "(YES|SYNC|NO)", "Refuses to start a debugger, since there is none.")
            .flags(Flags::NOSCRIPT),
        Command::new("script|exists", -3, script::exists)
            .about("2.6.0", "sha1...", "Tells which scripts are cached.")
            .flags(Flags::NOSCRIPT)
            .tips("request_policy:all_shards response_policy:agg_logical_and"),
        Command::new("script|flush", -2, script::flush)
            .about("2.6.0", FLUSH_SYNTAX, "Empties the script cache.")
            .flags(Flags::NOSCRIPT | Flags::ALONE)
            .way(Way::AllShards)
            .tips(BROADCAST),
        while_busy("script|kill", |cx, _, reply| kill(cx, Kind::Script, reply))
            .about("2.6.0", "", "Stops the busy scripts that have not written.")
            .tips(UNTIL_ONE_SUCCEEDS),
        Command::new("script|load", 3, script::load)
            .about("2.6.0", "script", "Caches a script until SCRIPT FLUSH, and gives its digest.")
            .flags(Flags::NOSCRIPT | Flags::STALE | Flags::ALONE)
            .way(Way::AllShards)
            .tips(BROADCAST),
    ]
}

fn function_rows() -> Vec<Command> {
    let changing = |name, arity, handler: Handler| {
        Command::new(name, arity, handler)
            .flags(Flags::WRITE | Flags::NOSCRIPT | Flags::ALONE)
            .way(Way::AllShards)
            .tips(TO_EACH_MASTER)
    };
    vec![
        Command::container("function", "7.0.0", "Manages libraries of functions."),
        changing("function|delete", 3, function::delete).about(
            "7.0.0",
            "library-name",
            "Removes a library.",
        ),
        Command::new("function|dump", 2, function::dump)
            .about("7.0.0", "", "Returns all libraries as a payload for `FUNCTION RESTORE`.")
            .flags(Flags::NOSCRIPT),
        changing("function|flush", -2, function::flush).about(
            "7.0.0",
            FLUSH_SYNTAX,
            "Removes all libraries.",
        ),
        while_busy("function|kill", |cx, _, reply| kill(cx, Kind::Function, reply))
            .about("7.0.0", "", "Stops the busy functions that have not written.")
            .tips(UNTIL_ONE_SUCCEEDS),
        Command::new("function|list", -2, function::list)
            .about("7.0.0", "[LIBRARYNAME name:pattern] [WITHCODE]", "Describes the libraries.")
            .flags(Flags::NOSCRIPT)
            .tips("nondeterministic_output_order"),
        changing("function|load", -3, function::load)
            .about("7.0.0", "[REPLACE] function-code", "Adds a library, and gives its name.")
            .flags(Flags::DENYOOM),
        changing("function|restore", -3, function::restore)
            .about(
                "7.0.0",
                "serialized-value [(FLUSH|APPEND|REPLACE)]",
                "Adds the libraries of a payload, all or none.",
            )
            .flags(Flags::DENYOOM),
        while_busy("function|stats", function::stats)
            .about("7.0.0", "", "Describes the busy function, and counts the loaded ones.")
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
    ]
}

/// Such a command waits behind every running script, until that ends or becomes busy.
fn while_busy(name: &'static str, handler: Handler) -> Command {
    Command::new(name, 2, handler)
        .flags(Flags::NOSCRIPT | Flags::ALLOW_BUSY | Flags::ALONE)
        .way(Way::AllShards)
}

fn kill(cx: &mut Context, kind: Kind, reply: &mut Reply) -> Result<()> {
    cx.server.scripts.kill(kind)?;
    reply.ok();
    Ok(())
}

/// Skips `SYNC` or `ASYNC`, and returns whether that was all. Either way the programs are gone at
/// once, and each core frees its own Lua state afterwards.
fn skip_flush_mode(args: &mut Args) -> bool {
    args.choice(&[("SYNC", ()), ("ASYNC", ())]);
    args.is_empty()
}
