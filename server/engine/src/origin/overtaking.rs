//! Lets messages and the answers of blocked clients pass a slow round, such as a script on another
//! shard.
//!
//! A connection still gets all that is for it in position order. A delivery passes only rounds that
//! cannot send anything to its recipients: those that do not publish, when the recipients hear
//! nothing of changed keys.

use std::collections::HashSet;

use super::Origin;
use crate::prelude::*;

impl Origin {
    /// The complete rounds past `frontier` that follow no incomplete round which may publish. The
    /// mailbox has to be emptied after this, so that their deliveries are all here.
    pub(super) fn overtaking_rounds(&self, frontier: u64) -> Vec<u64> {
        let sequence = self.server.scheduler.sequence();
        let rounds = Vec::from_iter(sequence.complete_before_barrier(frontier));
        // Under newer settings, the rounds that are passed might send notifications.
        let is_current = self.server.settings.load().version == self.settings.version;
        if is_current { rounds } else { Vec::new() }
    }

    /// Removes the deliveries of `rounds` that may go once all before `frontier` have, in order.
    /// This core's complete rounds must be finished.
    pub(super) fn take_overtaking_deliveries(
        &mut self,
        frontier: u64,
        rounds: &[u64],
    ) -> Vec<QueuedDelivery> {
        let is_ahead =
            |queued: &QueuedDelivery| rounds.binary_search(&queued.position.round).is_ok();
        if !self.deliveries.iter().any(is_ahead) {
            return Vec::new();
        }
        let mut deliveries = std::mem::take(&mut self.deliveries).into_vec();
        deliveries.sort_by_key(|queued| queued.position);
        let mut behind = HashSet::new();
        let ahead = Vec::from_iter(deliveries.extract_if(.., |queued| {
            if queued.position.round < frontier {
                return false;
            }
            let may_get = |to| !behind.contains(&to) && self.may_get_early(to, &queued.delivery);
            let goes = is_ahead(queued) && addressees(&queued.delivery).all(may_get);
            if !goes {
                behind.extend(addressees(&queued.delivery));
            }
            goes
        }));
        self.deliveries = deliveries.into();
        ahead
    }

    /// Whether no incomplete round can have anything for a connection, unless it publishes.
    fn may_get_early(&mut self, to: Address, delivery: &Delivery) -> bool {
        let mut hears_of_keys =
            ClientFlags::TRACKING | ClientFlags::REDIRECT_TARGET | ClientFlags::MONITOR;
        hears_of_keys
            .set(ClientFlags::NOTIFIED, !self.settings.config.notify_keyspace_events.is_empty());
        let is_for_waiter = matches!(delivery, Delivery::Answer(..) | Delivery::Alarm(..));
        self.connections.find(to).is_none_or(|connection| {
            !connection.is_in_flight
                && (is_for_waiter || connection.waiter.is_none())
                && !connection.client.flags().intersects(hears_of_keys | ClientFlags::CLOSING)
        })
    }
}

/// The connections for which a delivery has a place among the others.
fn addressees(delivery: &Delivery) -> impl Iterator<Item = Address> {
    let silent = match delivery {
        Delivery::Alarm(to, _) | Delivery::Close(to) => Some(*to),
        _ => None,
    };
    delivery.recipients().chain(silent)
}
