//! What the server keeps about Lua: the programs that all cores share, each core's interpreter,
//! and the scripts that have run past the busy threshold.

mod cache;
mod engine;
mod inspect;
mod keys;
mod libraries;
mod run;
mod status;

use std::any::Any;

pub use cache::{Retention, ScriptCache};
pub use engine::ScriptEngine;
use keys::key_positions;
pub use libraries::Libraries;

use crate::prelude::*;
pub use run::Program;
pub use status::{Kind, ScriptStatus};

/// The scripts and functions at one position. A copy shares nearly all its memory.
#[derive(Clone, Default)]
pub struct Programs {
    pub scripts: ScriptCache,
    pub libraries: Libraries,
}

/// The programs in the settings, which hold them without knowing their type.
pub trait HasPrograms {
    fn programs(&self) -> &Programs;
    fn programs_mut(&mut self) -> &mut Programs;
}

const ONLY_KIND: &str = "`Programs` is the only type that implements `Scripts`";

impl Programs {
    fn shared(settings: &Settings) -> Arc<Programs> {
        let scripts: Arc<dyn Any + Send + Sync> = settings.scripts.clone();
        scripts.downcast().expect(ONLY_KIND)
    }
}

impl HasPrograms for Settings {
    fn programs(&self) -> &Programs {
        (&*self.scripts as &dyn Any).downcast_ref().expect(ONLY_KIND)
    }

    fn programs_mut(&mut self) -> &mut Programs {
        self.scripts = Arc::new(self.programs().clone());
        let copy = Arc::get_mut(&mut self.scripts);
        copy.and_then(|copy| (copy as &mut dyn Any).downcast_mut()).expect(ONLY_KIND)
    }
}
