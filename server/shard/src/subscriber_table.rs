//! Who listens: subscribers, tracking clients and monitors.
//!
//! All shards share one subscriber table, which changes at one position for all of them. So any
//! shard can publish, and knows exactly who listens. A changed copy shares nearly all of its memory
//! with the original, so `SUBSCRIBE` need not wait for the shards that still use that.

use foldhash::fast::RandomState;
use imbl::{OrdMap, OrdSet};
use indexmap::{IndexMap, IndexSet};
use rondo_model::client::registration_bytes;

use crate::prelude::*;

/// The subscribers of one name on one core.
pub type Recipients = OrdSet<Address>;
pub type TopicNames = OrdSet<Arc<[u8]>>;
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
    names: [TopicNames; 3],
}

#[derive(Clone, Default)]
pub struct SubscriberTable {
    pub monitors: Vec<Address>,
    topics: [OrdMap<Arc<[u8]>, Subscribers>; 3],
    subscriptions: OrdMap<ClientId, Arc<Subscriptions>>,
    tracking: Arc<Tracking>,
}

#[derive(Clone, Default)]
struct Tracking {
    trackers: IndexMap<ClientId, Tracker, RandomState>,
    prefixes: IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState>,
}

impl SubscriberTable {
    pub fn is_empty(&self) -> bool {
        self.subscriptions.is_empty() && self.trackers().is_empty() && self.monitors.is_empty()
    }

    pub fn topic(&self, topic: Topic) -> &OrdMap<Arc<[u8]>, Subscribers> {
        &self.topics[topic as usize]
    }

    pub fn subscriptions(&self, id: ClientId, topic: Topic) -> Option<&TopicNames> {
        self.subscriptions.get(&id).map(|own| &own.names[topic as usize])
    }

    pub fn subscribe(&mut self, client: &Arc<Client>, topic: Topic, name: &[u8]) {
        if may_get_notifications(topic, name) {
            client.set_flags(ClientFlags::NOTIFIED, true);
        }
        let address = client.address;
        let new = || Subscriptions { client: Arc::clone(client), names: Default::default() };
        let own = self.subscriptions.entry(address.id).or_insert_with(|| Arc::new(new()));
        let name = Arc::<[u8]>::from(name);
        if Arc::make_mut(own).names[topic as usize].insert(Arc::clone(&name)).is_none() {
            client.buffers.registered_bytes.add(registration_bytes(&name));
            let subscribers = self.topics[topic as usize].entry(name).or_default();
            subscribers.on_core(address.core).insert(address);
        }
    }

    pub fn unsubscribe(&mut self, address: Address, topic: Topic, name: &[u8]) {
        let Some(own) = self.subscriptions.get_mut(&address.id) else { return };
        let Subscriptions { client, names } = Arc::make_mut(own);
        if names[topic as usize].remove(name).is_none() {
            return;
        }
        client.buffers.registered_bytes.subtract(registration_bytes(name));
        if names.iter().all(TopicNames::is_empty) {
            self.subscriptions.remove(&address.id);
        }
        let topics = &mut self.topics[topic as usize];
        let subscribers = &mut topics[name];
        subscribers.on_core(address.core).remove(&address);
        subscribers.0.retain(|(_, recipients)| !recipients.is_empty());
        if subscribers.0.is_empty() {
            topics.remove(name);
        }
    }

    pub fn trackers(&self) -> &IndexMap<ClientId, Tracker, RandomState> {
        &self.tracking.trackers
    }

    /// Each broadcast prefix, with the clients that asked for it.
    pub fn prefixes(&self) -> &IndexMap<Box<[u8]>, IndexSet<ClientId, RandomState>, RandomState> {
        &self.tracking.prefixes
    }

    pub fn track(&mut self, client: &Arc<Client>, prefixes: &[&[u8]]) {
        let new = || Tracker { client: Arc::clone(client), prefixes: Names::default() };
        let tracking = Arc::make_mut(&mut self.tracking);
        let tracker = tracking.trackers.entry(client.id()).or_insert_with(new);
        for &prefix in prefixes {
            if tracker.prefixes.insert(prefix.into()) {
                client.buffers.registered_bytes.add(registration_bytes(prefix));
            }
            tracking.prefixes.entry(prefix.into()).or_default().insert(client.id());
        }
    }

    pub fn untrack(&mut self, id: ClientId) {
        let tracking = Arc::make_mut(&mut self.tracking);
        let Some(Tracker { client, prefixes }) = tracking.trackers.swap_remove(&id) else { return };
        for prefix in prefixes {
            client.buffers.registered_bytes.subtract(registration_bytes(&prefix));
            let clients = &mut tracking.prefixes[&prefix];
            clients.swap_remove(&id);
            if clients.is_empty() {
                tracking.prefixes.swap_remove(&prefix);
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

/// The channels of keyspace notifications all start with an underscore.
fn may_get_notifications(topic: Topic, name: &[u8]) -> bool {
    matches!(
        (topic, name),
        (Topic::Channel, [b'_', ..]) | (Topic::Pattern, [b'_' | b'*' | b'?' | b'[' | b'\\', ..])
    )
}
