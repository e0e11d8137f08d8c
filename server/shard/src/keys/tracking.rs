//! Tells clients that cache keys when those keys change.

use rondo_config::ClientLimit;
use rondo_model::client::registration_bytes;

use crate::delivery::Delivery;
use crate::prelude::*;
use crate::subscriber_table::Tracker;

/// What one client takes in the set of a key's readers.
const READER_BYTES: usize = 32;

impl Keys<'_> {
    pub(super) fn remember_read(&mut self, place: KeyLocation) {
        let id = self.client().id();
        let clients = self.shards[place.local_index].tracked.entry(place.key.into()).or_default();
        let is_new_key = clients.is_empty();
        if clients.insert(id) {
            let key_bytes = if is_new_key { registration_bytes(place.key) } else { 0 };
            self.shards[place.local_index].tracked_bytes += key_bytes + READER_BYTES;
            self.shared.client_budget.tracking_bytes.add(key_bytes + READER_BYTES);
            self.shared.tracked_keys.add(usize::from(is_new_key));
            self.limit_tracked_keys();
        }
    }

    /// Forgets keys of the held shards, as if they had changed, while too many are remembered.
    pub fn limit_tracked_keys(&mut self) {
        let limit = self.config().tracking_table_max_keys as u64;
        let limit_bytes = match ClientLimit::of(self.config()) {
            ClientLimit::Auto { stalled_bytes, .. } => stalled_bytes as u64,
            ClientLimit::None | ClientLimit::Fixed(_) => u64::MAX,
        };
        for local_index in 0..self.shards.len() {
            while limit > 0 && self.shared.tracked_keys.get() > limit
                || self.shared.client_budget.tracking_bytes.get() > limit_bytes
            {
                let tracked = &self.shards[local_index].tracked;
                let Some(index) = self.rng.choice(0..tracked.len()) else { break };
                self.forget_tracked(local_index, index, None);
            }
        }
    }

    pub(super) fn invalidate(&mut self, place: KeyLocation, is_by_caller: bool) {
        let author = is_by_caller.then(|| self.client().id());
        if let Some(index) = self.shards[place.local_index].tracked.get_index_of(place.key) {
            self.forget_tracked(place.local_index, index, author);
        }
        let Some(subscriber_table) = self.shards[0].subscriber_table.take() else { return };
        for (prefix, ids) in
            subscriber_table.prefixes().iter().filter(|(prefix, _)| place.key.starts_with(prefix))
        {
            for id in ids {
                if let Some(to) = self.recipient(&subscriber_table.trackers()[id], author) {
                    let (prefix, key) = (prefix.clone(), place.key.into());
                    self.post(to.core, Delivery::Broadcast { to, prefix, key });
                }
            }
        }
        self.shards[0].subscriber_table = Some(subscriber_table);
    }

    /// Tells tracking clients of a flush. Only shard 0 sends this, so that each hears it once.
    pub(super) fn invalidate_all(&mut self) {
        for shard in self.shards.iter_mut() {
            let tracked = std::mem::take(&mut shard.tracked);
            let len = tracked.len();
            self.shared.tracked_keys.subtract(len);
            let byte_count = std::mem::take(&mut shard.tracked_bytes);
            self.shared.client_budget.tracking_bytes.subtract(byte_count);
            self.shared.lazyfree().dispose(tracked, len, 0, true);
        }
        let subscriber_table =
            self.shards[0].subscriber_table.clone().filter(|_| self.shards[0].index == 0);
        for tracker in subscriber_table
            .iter()
            .flat_map(|subscriber_table| subscriber_table.trackers().values())
        {
            if let Some(to) = self.recipient(tracker, None) {
                self.post(to.core, Delivery::Invalidation(to, None));
            }
        }
    }

    fn forget_tracked(&mut self, local_index: usize, index: usize, author: Option<ClientId>) {
        let Some((key, ids)) = self.shards[local_index].tracked.swap_remove_index(index) else {
            return;
        };
        self.shared.tracked_keys.subtract(1);
        let byte_count = registration_bytes(&key) + ids.len() * READER_BYTES;
        self.shards[local_index].tracked_bytes -= byte_count;
        self.shared.client_budget.tracking_bytes.subtract(byte_count);
        let Some(subscriber_table) = self.shards[0].subscriber_table.take() else { return };
        for tracker in ids.iter().filter_map(|id| subscriber_table.trackers().get(id)) {
            if tracker.prefixes.is_empty()
                && let Some(to) = self.recipient(tracker, author)
            {
                self.post(to.core, Delivery::Invalidation(to, Some(key.clone())));
            }
        }
        self.shards[0].subscriber_table = Some(subscriber_table);
    }

    /// The connection that gets a tracking client's invalidations, if any does.
    fn recipient(
        &mut self,
        Tracker { client, .. }: &Tracker,
        author: Option<ClientId>,
    ) -> Option<Address> {
        if author == Some(client.id()) && client.flags().contains(ClientFlags::NO_LOOP) {
            return None;
        }
        let redirect = client.activity.redirect.get();
        if redirect == 0 {
            return Some(client.address);
        }
        let target = self.shared.client(redirect).map(|target| target.address);
        if target.is_none() {
            client.set_flags(ClientFlags::BROKEN_REDIRECT, true);
            if client.flags().contains(ClientFlags::RESP3) {
                let mut frame = Output::default();
                let mut push = Reply::new(&mut frame, Protocol::Resp3);
                push.push(2);
                push.bulk("tracking-redir-broken");
                push.integer(redirect);
                self.post(client.address.core, Delivery::Push(client.address, frame));
            }
        }
        target
    }
}
