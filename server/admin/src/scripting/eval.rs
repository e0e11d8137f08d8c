//! Runs scripts and functions, and tells the planner which shards and rights each needs.

use rondo_engine::scripts::{Program, Retention};
use rondo_lua::{Invocation, ScriptSha};

use crate::prelude::*;

pub fn eval(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (request, source) = (args.clone(), args.bytes());
    let invocation = read_invocation(args, Error::NotInteger)?;
    let cached = cx.with_lua(|cx, lua, programs| {
        let script = programs.scripts.with_source(source)?.touch();
        Some(Program::Script(script).run(cx, lua, &request, invocation.clone(), reply))
    });
    cached.unwrap_or_else(|| {
        let script = compile_and_cache(cx, source)?;
        cx.with_lua(|cx, lua, _| Program::Script(&script).run(cx, lua, &request, invocation, reply))
    })
}

/// A new script is planned on all shards, so it can be cached. One that was evicted after it was
/// planned may hold fewer, and then runs without being cached.
#[cold]
fn compile_and_cache(cx: &mut Context, source: &[u8]) -> Result<Arc<rondo_lua::Script>> {
    let script = cx.compile_script(source)?;
    if let Some(mut all) = cx.all_shards() {
        let mut evicts = false;
        all.amend_settings(|settings| {
            evicts = settings.programs_mut().scripts.insert(&script, Retention::Evictable);
        });
        cx.stats().evicted_scripts += u64::from(evicts);
    }
    Ok(script)
}

pub fn evalsha(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (request, digest) = (args.clone(), args.bytes());
    if digest.len() != size_of::<ScriptSha>() {
        return Err(ScriptError::NoScript.into());
    }
    let invocation = read_invocation(args, Error::NotInteger)?;
    cx.with_lua(|cx, lua, programs| {
        let script = programs.scripts.named(digest).ok_or(ScriptError::NoScript)?.touch();
        Program::Script(script).run(cx, lua, &request, invocation, reply)
    })
}

pub fn fcall(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (request, name) = (args.clone(), args.bytes());
    cx.with_lua(|cx, lua, programs| {
        let (library, index) = programs.libraries.function(name).ok_or(ScriptError::NoFunction)?;
        let invocation = read_invocation(args, ScriptError::BadKeyCount)?;
        Program::Function(library, index).run(cx, lua, &request, invocation, reply)
    })
}

#[inline]
fn read_invocation<'a>(args: &mut Args<'a>, error: impl Into<Error>) -> Result<Invocation<'a>> {
    let key_count: i64 = args.integer_or(error)?;
    let key_count = usize::try_from(key_count).map_err(|_| ScriptError::NegativeKeyCount)?;
    if key_count > args.len() {
        return Err(ScriptError::TooManyKeys.into());
    }
    Ok(Invocation { keys: args.split(key_count), arguments: args.rest() })
}
