//! `EVAL`, `FCALL`, and the commands that manage scripts and functions.

mod eval;
mod function;
mod script;

use rondo_engine::scripts::Kind;
use rondo_model::command::ScriptName;

use crate::prelude::*;

const UNTIL_ONE_SUCCEEDS: &str = "request_policy:all_shards response_policy:one_succeeded";
const FLUSH_SYNTAX: &str = "[(ASYNC|SYNC)]";
const CALL_FLAGS: Flags =
    Flags::NOSCRIPT.union(Flags::STALE).union(Flags::SKIP_MONITOR).union(Flags::NO_MANDATORY_KEYS);

pub fn family() -> Family {
    let commands = [calls(), script_rows(), function_rows()].concat();
    Family { group: "scripting", categories: Categories::SCRIPTING, commands }
}

fn calls() -> Vec<Row> {
    const EVAL: &str = "script numkeys:int [key...] [arg...]";
    const EVALSHA: &str = "sha1 numkeys:int [key...] [arg...]";
    const FCALL: &str = "function numkeys:int [key...] [arg...]";
    let writing = |name, handler| {
        session_row(name, -3, handler)
            .flags(CALL_FLAGS | Flags::MAY_REPLICATE)
            .keys(KeySpec::counted(2, KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE))
    };
    let reading = |name, handler| {
        session_row(name, -3, handler)
            .flags(CALL_FLAGS | Flags::READONLY)
            .keys(KeySpec::counted(2, KeyFlags::RO | KeyFlags::ACCESS))
    };
    let [by_source, by_digest, by_name] =
        [ScriptName::Source, ScriptName::Digest, ScriptName::Function].map(Route::Script);
    vec![
        writing("eval", eval::eval).route(by_source).about("2.6.0", EVAL, "Runs a Lua script."),
        reading("eval_ro", eval::eval).route(by_source).about(
            "7.0.0",
            EVAL,
            "Runs a Lua script that may not write.",
        ),
        writing("evalsha", eval::evalsha).route(by_digest).about(
            "2.6.0",
            EVALSHA,
            "Runs a cached script.",
        ),
        reading("evalsha_ro", eval::evalsha).route(by_digest).about(
            "7.0.0",
            EVALSHA,
            "Runs a cached script that may not write.",
        ),
        writing("fcall", eval::fcall).route(by_name).about("7.0.0", FCALL, "Runs a function."),
        reading("fcall_ro", eval::fcall).route(by_name).about(
            "7.0.0",
            FCALL,
            "Runs a function that has the flag no-writes.",
        ),
    ]
}

fn script_rows() -> Vec<Row> {
    vec![
        Row::container("script", "2.6.0", "Manages the script cache."),
        session_row("script|debug", 3, script::debug)
            .about("3.2.0", "(YES|SYNC|NO)", "Refuses to start a debugger, since there is none.")
            .flags(Flags::NOSCRIPT),
        session_row("script|exists", -3, script::exists)
            .about("2.6.0", "sha1...", "Tells which scripts are cached.")
            .flags(Flags::NOSCRIPT)
            .tips("request_policy:all_shards response_policy:agg_logical_and"),
        session_row("script|show", 3, script::show)
            .about("8.0.0", "sha1", "Returns the source of a cached script.")
            .flags(Flags::NOSCRIPT | Flags::STALE),
        all_shards_row("script|flush", -2, script::flush)
            .about("2.6.0", FLUSH_SYNTAX, "Empties the script cache.")
            .flags(Flags::NOSCRIPT | Flags::ALONE)
            .tips(ON_ALL_NODES),
        while_busy("script|kill", |cx, _, reply| kill(cx, Kind::Script, reply))
            .about("2.6.0", "", "Stops the busy scripts that have not written.")
            .tips(UNTIL_ONE_SUCCEEDS),
        all_shards_row("script|load", 3, script::load)
            .about("2.6.0", "script", "Caches a script until SCRIPT FLUSH, and gives its digest.")
            .flags(Flags::NOSCRIPT | Flags::STALE | Flags::ALONE)
            .tips(ON_ALL_NODES),
    ]
}

fn function_rows() -> Vec<Row> {
    let changing = |name, arity, handler| {
        all_shards_row(name, arity, handler)
            .flags(Flags::WRITE | Flags::NOSCRIPT | Flags::ALONE)
            .tips(ON_ALL_MASTERS)
    };
    vec![
        Row::container("function", "7.0.0", "Manages libraries of functions."),
        changing("function|delete", 3, function::delete).about(
            "7.0.0",
            "library-name",
            "Removes a library.",
        ),
        session_row("function|dump", 2, function::dump)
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
        session_row("function|list", -2, function::list)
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

/// The row of a command that also runs while a script is busy. Until then it waits its turn.
fn while_busy(name: &'static str, handler: SessionHandler) -> Row {
    session_row(name, 2, handler)
        .flags(Flags::NOSCRIPT | Flags::ALLOW_BUSY | Flags::ALONE)
        .route(Route::AllShards)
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
