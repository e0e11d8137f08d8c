//! Who listens: subscribers, tracking clients and monitors.
//!
//! All shards share one subscriber table, which changes only under a loan of all of them. So any
//! shard can publish, and knows exactly who listens at its position.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use rondo_model::client::registration_bytes;

use crate::prelude::*;

/// The subscribers of one name on one core.
pub type Recipients = IndexSet<Address, RandomState>;
pub type Names = IndexSet<Box<[u8]>, RandomState>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

/// The subscribers of one name, by core. A delivery shares its core's list, so that publishing
/// costs nothing for each subscriber.
#[derive(Clone, Default)]
pub struct Subscribers(SmallVec<[(usize, Arc<Recipients>); 1]>);

impl Subscribers {
    pub fn count(&self) -> usize {
        self.by_core().map(|(_, recipients)| recipients.len()).sum()
    }

    pub fn by_core(&self) -> impl Iterator<Item = &(usize, Arc<Recipients>)> {
        self.0.iter()
    }

    fn on_core(&mut self, core: usize) -> &mut Recipients {
        let known = self.0.iter().position(|(known, _)| *known == core);
        let index = known.unwrap_or_else(|| {
            self.0.push((core, Arc::default()));
            self.0.len() - 1
        });
        Arc::make_mut(&mut self.0[index].1)
    }
}

#[derive(Clone)]
pub struct Tracker {
    pub client: Arc<Client>,
    pub prefixes: Names,
}

#[derive(Clone, Default)]
struct Subscriptions {
    client: Arc<Client>,
    names: [Names; 3],
}

#[derive(Clone, Default)]
pub struct SubscriberTable {
    pub monitors: Vec<Address>,
    topics: [IndexMap<Box<[u8]>, Subscribers, RandomState>; 3],
    subscriptions: HashMap<ClientId, Subscriptions>,
    trackers: IndexMap<ClientId, Tracker, RandomState>,
    prefixes: IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState>,
}

impl SubscriberTable {
    pub fn is_empty(&self) -> bool {
        self.subscriptions.is_empty() && self.trackers.is_empty() && self.monitors.is_empty()
    }

    pub fn topic(&self, topic: Topic) -> &IndexMap<Box<[u8]>, Subscribers, RandomState> {
        &self.topics[topic as usize]
    }

    pub fn subscriptions(&self, id: ClientId, topic: Topic) -> Option<&Names> {
        self.subscriptions.get(&id).map(|own| &own.names[topic as usize])
    }

    pub fn subscribe(&mut self, client: &Arc<Client>, topic: Topic, name: &[u8]) {
        let address = client.address;
        let new = || Subscriptions { client: Arc::clone(client), names: Default::default() };
        let own = self.subscriptions.entry(address.id).or_insert_with(new);
        if own.names[topic as usize].insert(name.into()) {
            client.buffers.registered_bytes.add(registration_bytes(name));
            let subscribers = self.topics[topic as usize].entry(name.into()).or_default();
            subscribers.on_core(address.core).insert(address);
        }
    }

    pub fn unsubscribe(&mut self, address: Address, topic: Topic, name: &[u8]) {
        let Some(Subscriptions { client, names }) = self.subscriptions.get_mut(&address.id) else {
            return;
        };
        if !names[topic as usize].swap_remove(name) {
            return;
        }
        client.buffers.registered_bytes.subtract(registration_bytes(name));
        if names.iter().all(Names::is_empty) {
            self.subscriptions.remove(&address.id);
        }
        let topics = &mut self.topics[topic as usize];
        let subscribers = &mut topics[name];
        subscribers.on_core(address.core).swap_remove(&address);
        subscribers.0.retain(|(_, recipients)| !recipients.is_empty());
        if subscribers.0.is_empty() {
            topics.swap_remove(name);
        }
    }

    pub fn trackers(&self) -> &IndexMap<ClientId, Tracker, RandomState> {
        &self.trackers
    }

    /// Each broadcast prefix, with the clients that asked for it.
    pub fn prefixes(&self) -> &IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState> {
        &self.prefixes
    }

    pub fn track(&mut self, client: &Arc<Client>, prefixes: &[&[u8]]) {
        let new = || Tracker { client: Arc::clone(client), prefixes: Names::default() };
        let tracker = self.trackers.entry(client.id()).or_insert_with(new);
        for &prefix in prefixes {
            if tracker.prefixes.insert(prefix.into()) {
                client.buffers.registered_bytes.add(registration_bytes(prefix));
            }
            self.prefixes.entry(prefix.into()).or_default().insert(client.id());
        }
    }

    pub fn untrack(&mut self, id: ClientId) {
        let Some(Tracker { client, prefixes }) = self.trackers.swap_remove(&id) else { return };
        for prefix in prefixes {
            client.buffers.registered_bytes.subtract(registration_bytes(&prefix));
            let clients = &mut self.prefixes[&prefix];
            clients.swap_remove(&id);
            if clients.is_empty() {
                self.prefixes.swap_remove(&prefix);
            }
        }
    }

    /// Ends a client's subscriptions, tracking and monitoring.
    pub fn forget(&mut self, address: Address) {
        self.untrack(address.id);
        self.monitors.retain(|monitor| *monitor != address);
        for topic in Topic::ALL {
            for name in self.subscriptions(address.id, topic).cloned().unwrap_or_default() {
                self.unsubscribe(address, topic, &name);
            }
        }
    }

    /// Updates a client's subscription counts and its `SUBSCRIBED` flag. Returns the count for the
    /// reply to a command about `topic`.
    pub fn recount(&self, client: &Client, topic: Topic) -> usize {
        let counts = Topic::ALL
            .map(|topic| self.subscriptions(client.id(), topic).map_or(0, |names| names.len()));
        for (gauge, count) in client.activity.subscriptions.iter().zip(counts) {
            gauge.set(count as u64);
        }
        client.set_flags(ClientFlags::SUBSCRIBED, counts != [0; 3]);
        let [channels, patterns, shard_channels] = counts;
        if topic == Topic::ShardChannel { shard_channels } else { channels + patterns }
    }
}
