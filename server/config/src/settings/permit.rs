//! Holds a master's stream to the rules at its own position.
//!
//! A link submits several rounds ahead, so a pause may begin before they run. All those rounds then
//! have to stay out, even if the pause ends between two of them. So a link is admitted once, and
//! its permit is good until the settings next change in a way that concerns it.

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamPermit {
    /// How often writes have begun to be held.
    hold_count: u64,
    /// Clients have been free to write on this replica, so any of the master's commands may meet a
    /// key of another type.
    pub has_own_writes: bool,
}

impl StreamPermit {
    /// A permit, unless the stream has to wait.
    pub fn ask(settings: &Settings, now_ms: u64) -> Option<StreamPermit> {
        (!settings.holds_writes(now_ms)).then(|| StreamPermit::under(settings))
    }

    /// Once the answer is no, it is no at every later position.
    pub fn is_valid(self, settings: &Settings) -> bool {
        self == StreamPermit::under(settings)
    }

    /// The permit of the settings `new`, which replace `old`.
    pub fn after_change(old: &Settings, new: &Settings) -> StreamPermit {
        let mut permit = StreamPermit::under(old);
        let begins_hold = new.pause.end_ms() > old.pause.end_ms()
            || new.replication_state.holds_writes() && !old.replication_state.holds_writes();
        permit.hold_count += u64::from(begins_hold);
        permit
    }

    fn under(settings: &Settings) -> StreamPermit {
        let mut permit = settings.stream_permit;
        permit.has_own_writes |= settings.is_replica() && !settings.config.replication.is_read_only;
        permit
    }
}
