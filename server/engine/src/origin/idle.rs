//! Closes the connections that have been silent for `timeout` seconds.

use super::Origin;
use super::connection::{ConnectionState, IdleCheck};
use crate::io::PROMPT_SEND_BYTES;
use crate::prelude::*;

/// A periodic sweep keeps timers off the path of commands. None runs while `timeout` is 0.
const SWEEP_PERIOD_MS: u64 = 500;
const NEVER_IDLE: ClientFlags =
    ClientFlags::SUBSCRIBED.union(ClientFlags::MONITOR).union(ClientFlags::REPLICA);

impl Origin {
    pub(super) fn sweep_due_ms(&self) -> u64 {
        if self.settings.config.timeout_s == 0 { NEVER } else { self.swept_ms + SWEEP_PERIOD_MS }
    }

    pub(super) fn close_idle_connections(&mut self) {
        let (now_ms, timeout_ms) = (self.steady_ms(), self.settings.config.timeout_s * 1000);
        if now_ms < self.sweep_due_ms() {
            return;
        }
        self.swept_ms = now_ms;
        let mut idle = Vec::new();
        for connection in self.connections.iter_mut() {
            let (client, idle_check) = (&connection.client, &mut connection.idle_check);
            let byte_count = client.activity.received_bytes.get() + connection.sent_bytes;
            let listens = client.flags().intersects(NEVER_IDLE);
            let is_awaiting_reply = connection.lazy_output.as_ref().is_some_and(|lazy| {
                connection.unsent_bytes - lazy.queued.total_bytes < PROMPT_SEND_BYTES
            });
            if listens
                || connection.holds > 0
                || is_awaiting_reply
                || byte_count != idle_check.byte_count
            {
                *idle_check = IdleCheck { byte_count, since_ms: None };
            }
            if now_ms.saturating_sub(*idle_check.since_ms.get_or_insert(now_ms)) >= timeout_ms {
                log::debug!("Closing idle client {}", client.id());
                idle.push(client.address.socket);
            }
        }
        idle.into_iter()
            .for_each(|socket| self.connections.wind_down(socket, ConnectionState::Dead));
    }
}
