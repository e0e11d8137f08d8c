//! The orderly end of the server.

use super::Deferral;
use crate::prelude::*;
use crate::services::replication::Replication;
use crate::{AllShards, Server};

impl AllShards<'_, '_> {
    /// Shuts down now, or once the replicas have all writes. See [`Replication::delay_shutdown`]
    /// for `caller`.
    pub fn begin_shutdown(
        &mut self,
        options: ShutdownOptions,
        caller: fn(&mut AllShards) -> Option<Deferral>,
    ) -> Result<()> {
        let replication = self.server.replication();
        let is_delayed = replication.is_ok_and(|it| it.delay_shutdown(self, options, caller));
        if is_delayed { Ok(()) } else { self.shut_down(options) }
    }

    /// Saves what has to be saved and stops the server. The caller must be alone in its round.
    pub fn shut_down(&mut self, options: ShutdownOptions) -> Result<()> {
        self.server.check_safe_shutdown(options)?;
        let replication = self.server.replication().ok();
        replication.inspect(|replication| replication.prepare_to_stop(self));
        if let Ok(storage) = self.server.storage() {
            let carry_on = |_: &_| replication.into_iter().for_each(Replication::carry_on);
            storage.prepare_to_stop(self, options).inspect_err(carry_on)?;
        }
        // No core may acknowledge a write that the last snapshot lacks.
        let forever = Pause { until_ms: u64::MAX, holds_reads: true, ..Pause::default() };
        self.change_settings(|settings| settings.pause = forever);
        self.server.stop();
        Ok(())
    }
}

impl Server {
    /// `SAFE` keeps a cluster master with slots running, unless `FORCE` is given too.
    pub fn check_safe_shutdown(&self, options: ShutdownOptions) -> Result<()> {
        let is_asked =
            options & (ShutdownOptions::SAFE | ShutdownOptions::FORCE) == ShutdownOptions::SAFE;
        if is_asked && self.cluster().is_ok_and(|cluster| cluster.is_voter()) {
            log::warn!("This master has slots, so a safe shutdown can't exit");
            return Err(rondo_model::error::PersistenceError::Shutdown.into());
        }
        Ok(())
    }

    /// Ends the server as a signal asks. If saving fails, it goes on.
    pub fn request_shutdown(&self, options: ShutdownOptions) {
        // With nothing to save and no slots to mind, there is no need to wait for a script.
        let minds_slots = options.intersects(ShutdownOptions::SAFE | ShutdownOptions::FAILOVER)
            && self.cluster().is_ok_and(|cluster| cluster.is_voter());
        if self.is_busy() && !options.saves(&self.config()) && !minds_slots {
            return self.stop();
        }
        self.in_sequence(move |cx| {
            // A further signal must neither save again nor replace the options of the first.
            let has_begun =
                cx.server.is_stopping() || cx.settings().replication_state.is_shutting_down;
            if !has_begun && cx.begin_shutdown(options, |_| None).is_err() {
                log::warn!(
                    "Errors trying to shut down the server. Check the logs for more information."
                );
            }
        });
    }
}
