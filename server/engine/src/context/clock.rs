//! The position at which the wall clock steps back.

use crate::AllShards;

impl AllShards<'_, '_> {
    /// Records a new sum of the wall clock's steps back, unless another core's task has done so.
    /// Pauses and leases were given as lengths of time, so their ends move with the clock.
    pub(crate) fn set_clock_back(&mut self, set_back_ms: u64) {
        let step_ms = set_back_ms.saturating_sub(self.settings().clock_set_back_ms);
        if step_ms == 0 {
            return;
        }
        log::warn!("The system clock was set back by {step_ms} ms");
        let wall_us = self.time_us - step_ms * 1000;
        self.set_time(wall_us);
        for shard in self.shards.iter_mut() {
            shard.leases.set_back(step_ms);
            shard.note_due(shard.leases.next_lapse_ms());
        }
        self.change_settings(|settings| {
            settings.clock_set_back_ms = set_back_ms;
            settings.pause.until_ms = settings.pause.until_ms.saturating_sub(step_ms);
        });
    }
}
