//! The subcommands of `SCRIPT`.

use rondo_engine::scripts::Retention;

use super::skip_flush_mode;
use crate::prelude::*;

pub fn load(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let source = args.bytes();
    let script = match cx.settings().programs().scripts.with_source(source) {
        Some(cached) => Arc::clone(cached.script()),
        None => cx.compile_script(source)?,
    };
    cx.amend_settings(|settings| {
        settings.programs_mut().scripts.insert(&script, Retention::Permanent);
    });
    reply.bulk(script.digest);
    Ok(())
}

pub fn exists(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let scripts = &cx.settings().programs().scripts;
    reply.array(args.len());
    args.rest().for_each(|digest| reply.integer(scripts.named(digest).is_some()));
    Ok(())
}

pub fn show(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let cached = cx.settings().programs().scripts.named(args.bytes());
    reply.bulk(&cached.ok_or(ScriptError::NoScript)?.script().source);
    Ok(())
}

pub fn flush(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if !skip_flush_mode(args) {
        return Err(ScriptError::ScriptFlushMode.into());
    }
    cx.change_settings(|settings| settings.programs_mut().scripts.flush());
    reply.ok();
    Ok(())
}

pub fn debug(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let wants_debugger = args.choice(&[("YES", true), ("SYNC", true), ("NO", false)]);
    if wants_debugger.ok_or(ScriptError::DebugMode)? {
        return Err(ScriptError::NoDebugger.into());
    }
    reply.ok();
    Ok(())
}
