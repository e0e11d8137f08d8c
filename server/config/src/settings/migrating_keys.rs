//! The keys that `MIGRATE` is sending, which may be read but not changed.

use foldhash::HashSet;

use super::Settings;
use crate::prelude::*;

/// The names of the keys that `MIGRATE` is sending.
pub struct MigratingKeys {
    pub keys: HashSet<Box<[u8]>>,
}

impl MigratingKeys {
    /// Whether a request has to wait. Databases are not told apart, since some commands span two.
    pub fn holds(&self, settings: &Settings, command: &Command, request: Arguments) -> bool {
        settings.may_change(command, request, |key| self.keys.contains(key))
    }
}
