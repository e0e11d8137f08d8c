//! The bytes that cross the links of replication.

use std::sync::{Arc, Mutex, MutexGuard};

use rondo_model::client::{Client, ClientFlags};
use rondo_shard::monitoring::RateCounter;

#[derive(Default)]
pub(crate) struct LinkTraffic {
    pub received_bytes: RateCounter,
    pub sent_bytes: RateCounter,
    /// Each replica, and how much of what its core has sent it is counted. Reading the cores'
    /// figures now and then spares them a test on every send.
    replicas: Mutex<Vec<(Arc<Client>, u64)>>,
}

impl LinkTraffic {
    pub fn add_replica(&self, client: &Arc<Client>) {
        let mut replicas = self.replicas();
        if !replicas.iter().any(|(known, _)| Arc::ptr_eq(known, client)) {
            replicas.push((Arc::clone(client), client.activity.sent_bytes.get()));
        }
    }

    pub fn count_sent(&self, now_ms: u64) {
        self.replicas().retain_mut(|(client, counted_bytes)| {
            let is_open = !client.flags().contains(ClientFlags::CLOSING);
            let new_bytes = client.activity.sent_bytes.get().saturating_sub(*counted_bytes);
            self.sent_bytes.add(new_bytes as usize, now_ms);
            *counted_bytes += new_bytes;
            is_open
        });
    }

    fn replicas(&self) -> MutexGuard<'_, Vec<(Arc<Client>, u64)>> {
        self.replicas.lock().expect("a panic ends the process")
    }
}
