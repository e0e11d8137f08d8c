//! Lets a replica's link run its master's stream only while writes are allowed.
//!
//! A link submits several rounds ahead, so a pause may begin before they run. All of those rounds
//! must then be refused, even if the pause ends between two of them, or the stream would have a
//! gap. So a link gets a permit once, and the permit expires when writes are next held.

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamPermit {
    /// How many times a pause, a failover or a shutdown has begun to hold writes.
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

    /// Once a permit is invalid it stays so at every later position, so the stream gets no gap.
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
