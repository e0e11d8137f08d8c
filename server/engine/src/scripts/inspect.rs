//! Tells the planner which shards and flags a call of a script has.

use super::run::flags_for;
use super::{Program, Programs, key_positions};
use crate::prelude::*;
use rondo_config::settings::Scripts;
use rondo_lua::Flags as Declared;
use rondo_model::command::{EffectiveFlags, ScriptName};

impl Scripts for Programs {
    fn inspect(
        &self,
        command: &Command,
        kind: ScriptName,
        mut request: Arguments,
    ) -> EffectiveFlags {
        let name = request.get(1).unwrap_or_default();
        let program = match kind {
            ScriptName::Source => {
                self.scripts.with_source(name).map(|it| Program::Script(it.script()))
            }
            ScriptName::Digest => self.scripts.named(name).map(|it| Program::Script(it.script())),
            ScriptName::Function => self
                .libraries
                .function(name)
                .map(|(library, index)| Program::Function(library, index)),
        };
        let declared = match (program, kind) {
            (None, ScriptName::Source) => Declared::of_script(name).ok().flatten(),
            _ => program.and_then(Program::declared),
        };
        let mut flags = declared.map_or(command.flags, |declared| {
            (command.flags - Flags::MAY_REPLICATE - Flags::STALE) | flags_for(declared)
        });
        flags.set(Flags::PUBLISHES, program.is_none_or(|program| program.key_use().may_publish()));
        let key_count = request.get(2).and_then(parse_i64).unwrap_or(0);
        request.split_front(3 + usize::try_from(key_count).unwrap_or(0));
        // An unknown script gets all shards, which caching it also needs.
        let keeps_to_its_keys = program.is_some_and(|program| {
            program.key_use().keeps_to_declared_keys(&request, key_positions)
        });
        EffectiveFlags { keeps_to_its_keys, flags }
    }
}
