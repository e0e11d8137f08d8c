//! A shutdown holds the writes, or a master's stream, and waits for the server's replicas, so that
//! promoting any of them loses nothing.

use rondo_config::ShutdownOptions;
use rondo_engine::{AllShards, Deferral};
use rondo_model::error::PersistenceError;

use crate::Replicator;

pub struct Shutdown {
    options: ShutdownOptions,
    pub deadline_ms: u64,
    callers: Vec<Deferral>,
}

impl Replicator {
    /// Returns whether the shutdown has to wait. A second one joins the first, with its options.
    pub(crate) fn await_replicas(
        &self,
        cx: &mut AllShards,
        options: ShutdownOptions,
        caller: fn(&mut AllShards) -> Option<Deferral>,
    ) -> bool {
        let timeout_ms = cx.config().replication.shutdown_timeout_s * 1000;
        if timeout_ms == 0 || self.stream().replicas.is_empty() {
            return false;
        }
        cx.drain_journal();
        if self.stream().lagging().next().is_none() {
            return false;
        }
        log::info!("Waiting for replicas before shutting down.");
        let (deadline_ms, caller) = (self.now_ms() + timeout_ms, caller(cx));
        {
            let mut state = self.state();
            let shutdown = state.shutdown.get_or_insert(Shutdown {
                options,
                deadline_ms,
                callers: Vec::new(),
            });
            shutdown.options = options;
            shutdown.callers.extend(caller);
        }
        cx.change_settings(|settings| settings.replication_state.is_shutting_down = true);
        self.stream().ask_for_acknowledgements();
        self.wake_cron();
        true
    }

    /// The replication thread calls this. The state may change before the task runs, so the task
    /// decides again.
    pub(crate) fn advance_shutdown(&self) {
        if self.due_shutdown().is_none() {
            return;
        }
        self.in_sequence(|this, cx| {
            cx.drain_journal();
            let Some(options) = this.due_shutdown() else { return };
            for replica in this.stream().lagging() {
                log::warn!("Replica {} may lack the last writes", replica.address);
            }
            if cx.shut_down(options).is_err() {
                this.give_up_shutdown(cx);
            }
        });
    }

    fn due_shutdown(&self) -> Option<ShutdownOptions> {
        let (options, deadline_ms) =
            self.state().shutdown.as_ref().map(|it| (it.options, it.deadline_ms))?;
        (self.now_ms() >= deadline_ms || self.stream().lagging().next().is_none())
            .then_some(options)
    }

    /// Returns whether there was one.
    pub(crate) fn give_up_shutdown(&self, cx: &mut AllShards) -> bool {
        let Some(Shutdown { callers, .. }) = self.state().shutdown.take() else { return false };
        log::warn!("The shutdown is given up");
        cx.change_settings(|settings| settings.replication_state.is_shutting_down = false);
        for caller in callers {
            cx.resume(&caller, |reply| reply.error(PersistenceError::Shutdown.to_string()));
        }
        true
    }
}
