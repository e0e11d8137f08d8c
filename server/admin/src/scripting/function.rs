//! The subcommands of `FUNCTION`.

use rondo_engine::scripts::{Kind, Libraries};
use rondo_lua::Library;
use rondo_rdb::{Checksum, ErrorKind, Payload};

use super::skip_flush_mode;
use crate::prelude::*;

const ENGINE: &str = "LUA";

pub fn load(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let replaces = args.len() > 1;
    while args.len() > 1 {
        if !args.flag("REPLACE") {
            return Err(ScriptError::LoadOption(Quoted::whole(args.bytes())).into());
        }
    }
    let library = cx.compile_library(args.bytes())?;
    let libraries = cx.settings().programs().libraries.with(&library, replaces)?;
    install(cx, libraries);
    reply.bulk(&library.name);
    Ok(())
}

pub fn delete(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut libraries = cx.settings().programs().libraries.clone();
    if !libraries.remove(args.bytes()) {
        return Err(ScriptError::NoLibrary.into());
    }
    install(cx, libraries);
    reply.ok();
    Ok(())
}

pub fn flush(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.len() > 1 {
        return Err(args.wrong_subcommand());
    }
    if !skip_flush_mode(args) {
        return Err(ScriptError::FunctionFlushMode.into());
    }
    let mut libraries = cx.settings().programs().libraries.clone();
    libraries.flush();
    install(cx, libraries);
    reply.ok();
    Ok(())
}

pub fn dump(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let sources = cx.settings().programs().libraries.iter().map(|library| &library.source);
    reply.bulk(rondo_rdb::dump_functions(sources, cx.config().disk.rdb));
    Ok(())
}

pub fn restore(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.len() > 2 {
        return Err(args.wrong_subcommand());
    }
    let bytes = args.bytes();
    let policies =
        [("APPEND", (false, false)), ("REPLACE", (false, true)), ("FLUSH", (true, false))];
    let (flushes, replaces) = args.choice(&policies).unwrap_or_default();
    args.finish().or(Err(PersistenceError::RestorePolicy))?;
    let payload = Payload::open(bytes, Checksum::Verify).or(Err(PersistenceError::PayloadSeal))?;
    let sources = payload.functions().map_err(|error| match error.fault {
        ErrorKind::Truncated => PersistenceError::PayloadBody,
        fault => PersistenceError::failed(fault),
    })?;
    let mut incoming = Libraries::default();
    for source in &sources {
        incoming = incoming.with(&cx.compile_library(source)?, false)?;
    }
    let mut libraries = cx.settings().programs().libraries.clone();
    if flushes {
        libraries.flush();
    }
    // All old versions go first, since a function may have moved from one library to another.
    for library in incoming.iter() {
        if libraries.remove(library.name.as_bytes()) && !replaces {
            return Err(PersistenceError::LibraryInTheWay(library.name.as_str().into()).into());
        }
    }
    install(cx, incoming.iter().try_fold(libraries, |all, library| all.with(library, false))?);
    // A replica refuses a payload of a newer version than its own.
    let options = cx.config().disk.rdb;
    cx.effect(|effect| {
        effect.args(["FUNCTION", "RESTORE"]).arg(rondo_rdb::dump_functions(sources, options));
        effect.arg(if flushes { "FLUSH" } else { "REPLACE" });
    });
    reply.ok();
    Ok(())
}

fn install(cx: &mut AllShards, libraries: Libraries) {
    cx.change_settings(|settings| settings.programs_mut().libraries = libraries);
    cx.propagate();
}

pub fn list(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (mut pattern, mut with_code) = (None, false);
    while !args.is_empty() {
        if !with_code && args.flag("WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && args.flag("LIBRARYNAME") {
            pattern = Some(args.optional().ok_or(ScriptError::MissingPattern)?);
        } else {
            return Err(ScriptError::ListOption(Quoted::whole(args.bytes())).into());
        }
    }
    let is_wanted = |name: &str| {
        pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes()))
    };
    let libraries = cx.settings().programs().libraries.iter();
    let libraries: Vec<_> = libraries.filter(|library| is_wanted(&library.name)).collect();
    reply.array(libraries.len());
    libraries.into_iter().for_each(|library| describe(library, with_code, reply));
    Ok(())
}

fn describe(library: &Library, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    for text in ["library_name", &library.name, "engine", ENGINE, "functions"] {
        reply.bulk(text);
    }
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        reply.field("name").bulk(&function.name);
        reply.field("description").bulk_or_null(function.description.as_ref());
        reply.field("flags").set(function.flags.names().count());
        function.flags.names().for_each(|name| reply.status(name));
    }
    if with_code {
        reply.field("library_code").bulk(&library.source);
    }
}

pub fn stats(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.map(2);
    reply.bulk("running_script");
    match cx.server.scripts.busy_run() {
        None => reply.null(),
        Some(run) if run.kind == Kind::Script => return Err(cx.server.scripts.busy_error().into()),
        Some(run) => {
            reply.map(3);
            reply.field("name").bulk(&run.name);
            reply.field("command").bulks(run.request.all());
            let elapsed_ns = cx.server.platform.monotonic_ns() - run.started_ns;
            reply.field("duration_ms").integer(elapsed_ns / 1_000_000);
        }
    }
    let libraries = &cx.settings().programs().libraries;
    reply.field("engines").map(1);
    reply.field(ENGINE).map(2);
    reply.field("libraries_count").integer(libraries.iter().len());
    reply.field("functions_count").integer(libraries.function_count());
    Ok(())
}
