//! Runs scripts and functions, and tells the planner which shards and rights each needs.

use std::sync::Arc;

use rondo_lua::{Digest, Flags as Declared, Invocation};
use rondo_resp::Arguments;
use rondo_resp::number::parse_i64;

use crate::command::Inspection;
use crate::commands::prelude::*;
use crate::error::ScriptError;
use crate::scripts::{Program, Retention, flags_for, key_positions};
use crate::settings::Settings;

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

/// A new script has all shards. One that was evicted since it was planned may not, and stays out.
#[cold]
fn compile_and_cache(cx: &mut Context, source: &[u8]) -> Result<Arc<rondo_lua::Script>> {
    let script = cx.compile_script(source)?;
    if cx.holds_all_shards() {
        let mut evicts = false;
        cx.amend_settings(|settings| {
            evicts = settings.programs_mut().scripts.insert(&script, Retention::Evictable);
        });
        cx.stats().evicted_scripts += u64::from(evicts);
    }
    Ok(script)
}

pub fn evalsha(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (request, digest) = (args.clone(), args.bytes());
    if digest.len() != size_of::<Digest>() {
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

pub fn inspect_eval<const IS_RO: bool>(settings: &Settings, request: Arguments) -> Inspection {
    let source = request.get(1).unwrap_or_default();
    match settings.programs.scripts.with_source(source) {
        Some(cached) => inspect(Some(Program::Script(cached.script())), request, IS_RO),
        None => {
            let declared = Declared::of_script(source).ok().flatten();
            Inspection { keeps_to_its_keys: false, flags: flags_of(declared, IS_RO) }
        }
    }
}

pub fn inspect_evalsha<const IS_RO: bool>(settings: &Settings, request: Arguments) -> Inspection {
    let cached = settings.programs.scripts.named(request.get(1).unwrap_or_default());
    inspect(cached.map(|cached| Program::Script(cached.script())), request, IS_RO)
}

pub fn inspect_fcall<const IS_RO: bool>(settings: &Settings, request: Arguments) -> Inspection {
    let function = settings.programs.libraries.function(request.get(1).unwrap_or_default());
    inspect(function.map(|(library, index)| Program::Function(library, index)), request, IS_RO)
}

/// An unknown program gets all shards, since a command ahead of this one may load it.
#[inline]
fn inspect(program: Option<Program>, mut request: Arguments, is_ro_command: bool) -> Inspection {
    let flags = flags_of(program.and_then(Program::declared), is_ro_command);
    let key_count = request.get(2).and_then(parse_i64).unwrap_or(0);
    request.split_front(3 + usize::try_from(key_count).unwrap_or(0));
    let keeps_to_its_keys = program
        .is_some_and(|program| program.key_use().keeps_to_declared_keys(&request, key_positions));
    Inspection { keeps_to_its_keys, flags }
}

/// The effective flags of a call: its program's if that declares any, and otherwise its row's.
#[inline]
fn flags_of(declared: Option<Declared>, is_ro_command: bool) -> Flags {
    let mut flags = super::CALL_FLAGS;
    flags.set(Flags::READONLY, is_ro_command);
    flags.set(Flags::MAY_REPLICATE, declared.is_none() && !is_ro_command);
    declared.map_or(flags, |declared| (flags - Flags::STALE) | flags_for(declared))
}
