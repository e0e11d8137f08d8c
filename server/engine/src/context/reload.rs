//! What a load does to all shards at once.

use crate::AllShards;
use crate::prelude::*;
use crate::scripts::HasPrograms;

impl AllShards<'_, '_> {
    /// Lets `load` fill the shards, after emptying them of keys and functions if it `flushes`.
    /// None of it is propagated.
    pub fn reloading<T>(&mut self, flushes: bool, load: impl FnOnce(&mut Self) -> T) -> T {
        let call = self.call;
        if flushes {
            let is_lazy = self.settings().is_replica().then_some(self.config().replica_lazy_flush);
            self.flush(None, is_lazy);
            self.forget_migrations();
            self.change_settings(|settings| settings.programs_mut().libraries.flush());
        }
        let outcome = load(self);
        // A master's file may name an import that has long ended, and the flush ends any other.
        if flushes && !self.settings().is_replica() && !self.abandon_imports().is_empty() {
            self.delete_stale_keys();
        }
        self.call = call;
        outcome
    }

    pub fn load_library(&mut self, source: &[u8], replaces: bool) -> Result<()> {
        let library = self.compile_library(source)?;
        let libraries = self.settings().programs().libraries.with(&library, replaces)?;
        self.change_settings(|settings| settings.programs_mut().libraries = libraries);
        Ok(())
    }
}
