//! The position at which the wall clock steps back.

use super::Context;

impl Context<'_> {
    /// Takes on a new sum of the wall clock's steps back, unless another core's task has done so.
    /// Pauses and leases were given as lengths of time, so they move with the clock. The task has
    /// all shards.
    pub(crate) fn set_clock_back(&mut self, set_back_ms: u64) {
        let step_ms = set_back_ms.saturating_sub(self.settings().clock_set_back_ms);
        if step_ms == 0 {
            return;
        }
        log::warn!("The system clock was set back by {step_ms} ms");
        self.set_time(self.time_us - step_ms * 1000);
        for shard in self.shards.iter_mut() {
            shard.leases.set_back(step_ms);
            shard.note_due(shard.leases.next_lapse_ms());
        }
        self.change_settings(|settings| {
            settings.clock_set_back_ms = set_back_ms;
            settings.pause.until_ms = settings.pause.until_ms.saturating_sub(step_ms);
        });
    }

    #[inline]
    pub(super) fn set_time(&mut self, wall_us: u64) {
        (self.time_us, self.now_ms, self.expiry_clock_ms) =
            (wall_us, wall_us / 1000, wall_us / 1000);
    }

    /// A Unix time on the steady clock that timers and idle times go by.
    #[inline]
    pub(super) fn steady_ms(&self, wall_ms: u64) -> u64 {
        wall_ms.saturating_add(self.settings().clock_set_back_ms)
    }
}
