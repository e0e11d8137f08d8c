//! Closes the connections that have been silent for `timeout` seconds.

use rondo_model::client::ClientFlags;
use rondo_sequence::NEVER;

use super::Origin;
use super::connection::{ConnectionState, IdleCheck};

/// Sweeps cost nothing on a command's path, and none is made while there is no timeout.
const SWEEP_PERIOD_MS: u64 = 500;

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
            let listens = client
                .flags()
                .intersects(ClientFlags::SUBSCRIBED | ClientFlags::MONITOR | ClientFlags::REPLICA);
            if listens || connection.holds > 0 || byte_count != idle_check.byte_count {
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
