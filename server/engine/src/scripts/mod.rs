//! What the server keeps about Lua: the programs that all cores share, each core's interpreter,
//! and the scripts that have run past the busy threshold.

mod cache;
mod keys;
mod libraries;
mod monitor;
mod run;
mod runner;

pub use cache::{Retention, ScriptCache};
pub use keys::key_positions;
pub use libraries::Libraries;
pub use monitor::{Kind, Monitor};
pub use run::{Program, flags_for};
pub use runner::Runner;

pub(crate) type SharedMap<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// The scripts and functions at one position. A copy shares nearly all its memory.
#[derive(Clone, Default)]
pub struct Programs {
    pub scripts: ScriptCache,
    pub libraries: Libraries,
}

impl crate::settings::Settings {
    pub fn programs_mut(&mut self) -> &mut Programs {
        std::sync::Arc::make_mut(&mut self.programs)
    }
}
