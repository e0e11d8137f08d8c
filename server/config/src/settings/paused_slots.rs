//! The slots that an atomic migration is handing over, which may be read but not changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_resp::slot::slot_of;

use super::Settings;
use crate::prelude::*;

/// One set of slots for each migration, which knows its own by its address.
#[derive(Clone, Default)]
pub struct PausedSlots(Vec<Arc<BTreeSet<usize>>>);

impl PausedSlots {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, slots: &Arc<BTreeSet<usize>>, is_paused: bool) {
        self.0.retain(|other| !Arc::ptr_eq(other, slots));
        self.0.extend(is_paused.then(|| Arc::clone(slots)));
    }

    /// Whether a request has to wait.
    pub fn holds(&self, settings: &Settings, command: &Command, request: Arguments) -> bool {
        let is_paused = |key: &[u8]| self.0.iter().any(|slots| slots.contains(&slot_of(key)));
        settings.may_change(command, request, is_paused)
    }
}
