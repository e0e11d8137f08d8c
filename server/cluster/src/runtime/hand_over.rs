//! What an atomic slot migration needs of the bus.

use std::sync::mpsc::{self, Receiver};

use rondo_engine::AllShards;

use super::ClusterRuntime;
use crate::protocol::Bus;

impl ClusterRuntime {
    /// Lends the bus to `act`, which must neither wait nor touch keys.
    pub fn with_bus<T>(&self, act: impl FnOnce(&mut Bus) -> T) -> T {
        let mut bus = self.bus();
        let result = act(&mut bus);
        if bus.has_actions() {
            self.waker.wake();
        }
        result
    }

    /// Brings the engine in line with the bus. The caller must be alone in its round.
    pub fn follow_bus(&self, cx: &mut AllShards) {
        self.install(cx);
    }

    /// Gives `None` once `nodes.conf` holds all changes so far, or else why it does not.
    pub fn when_saved(&self) -> Receiver<Option<String>> {
        let (sender, outcome) = mpsc::channel();
        self.request_save(Box::new(move |failure| _ = sender.send(failure)));
        outcome
    }
}
