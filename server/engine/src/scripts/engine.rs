//! One core's interpreter.

use rondo_lua::{Interpreter, Library, Random, Script};

use super::{Programs, key_positions};
use crate::prelude::*;
use crate::{Context, Server};

pub struct ScriptEngine {
    interpreter: Interpreter,
    /// This core's own reference. Taking one for each run would have all cores write one counter.
    programs: Arc<Programs>,
}

impl ScriptEngine {
    /// Frees what has been flushed, also on a core that runs no more scripts.
    #[inline]
    pub fn follow(&mut self, settings: &Settings, server: &Server, core: usize) {
        if std::ptr::addr_eq(Arc::as_ptr(&self.programs), Arc::as_ptr(&settings.scripts)) {
            return;
        }
        let old = std::mem::replace(&mut self.programs, Programs::shared(settings));
        if old.scripts.flush_count() < self.programs.scripts.flush_count() {
            self.interpreter.forget_scripts();
        }
        if old.libraries.flush_count() < self.programs.libraries.flush_count() {
            self.interpreter.forget_libraries();
        }
        self.report(server, core);
    }

    #[inline]
    fn report(&self, server: &Server, core: usize) {
        let heaps = &server.scripts.heaps[core];
        heaps.script_bytes.set(self.interpreter.script_bytes() as u64);
        heaps.function_bytes.set(self.interpreter.function_bytes() as u64);
    }
}

impl Context<'_> {
    /// Lends the core's interpreter, with the programs at this position.
    #[inline]
    pub fn with_lua<T>(
        &mut self,
        body: impl FnOnce(&mut Self, &mut Interpreter, &Programs) -> T,
    ) -> T {
        let mut engine = self.lua.take().unwrap_or_else(|| {
            let seeded = || Arc::new(Random::new(self.server.seed as u32));
            let random = self.server.scripts.random.get_or_init(seeded);
            let interpreter = Interpreter::new(Arc::clone(random));
            Box::new(ScriptEngine { interpreter, programs: Programs::shared(self.settings()) })
        });
        engine.follow(self.settings(), self.server, self.core);
        engine.interpreter.set_allowance(self.config().script_memory_limit);
        let result = body(self, &mut engine.interpreter, &engine.programs);
        engine.report(self.server, self.core);
        *self.lua = Some(engine);
        result
    }

    pub fn compile_script(&mut self, source: &[u8]) -> Result<Arc<Script>> {
        let script = self.with_lua(|_, lua, _| lua.load_script(source, key_positions));
        Ok(script.map_err(|error| ScriptError::Load(error.to_string().into()))?)
    }

    /// Runs a library's top level. The caller adds the result to [`Programs::libraries`].
    pub fn compile_library(&mut self, source: &[u8]) -> Result<Arc<Library>> {
        // A library from a file or a master has been accepted once, perhaps by a faster machine.
        let is_timed = !(self.is_replayed() || self.settings().is_loading);
        let library = self.with_lua(|_, lua, _| lua.load_library(source, key_positions, is_timed));
        Ok(library.map_err(|error| ScriptError::Load(error.to_string().into()))?)
    }
}
