//! Notifications that name the fields of a hash which an event touched.

use rondo_model::{Event, EventClasses};

use super::Keys;
use crate::subscriber_table::Topic;

const CHANNEL_CLASSES: EventClasses = EventClasses::SUBKEYSPACE
    .union(EventClasses::SUBKEYEVENT)
    .union(EventClasses::SUBKEYSPACE_ITEM)
    .union(EventClasses::SUBKEYSPACE_EVENT);

impl Keys<'_> {
    /// Publishes which fields an event touched. Call it after [`Keys::notify`] for that event.
    #[inline]
    pub(super) fn notify_subkeys<'s>(
        &mut self,
        key: &[u8],
        event: Event,
        subkeys: impl IntoIterator<Item = &'s [u8]>,
    ) {
        if self.names_subkeys(event) {
            let classes = self.config().notify_keyspace_events;
            self.publish_subkeys(classes, key, event.name.as_bytes(), &Vec::from_iter(subkeys));
        }
    }

    /// Whether anybody may hear which fields this event touches.
    #[inline]
    pub(super) fn names_subkeys(&self, event: Event) -> bool {
        self.subscriber_table().is_some() && {
            let classes = self.config().notify_keyspace_events;
            classes.contains(event.class) && classes.intersects(CHANNEL_CLASSES)
        }
    }

    fn publish_subkeys(
        &mut self,
        classes: EventClasses,
        key: &[u8],
        name: &[u8],
        subkeys: &[&[u8]],
    ) {
        let list = subkeys.iter().copied().map(with_length).collect::<Vec<_>>().join(&b',');
        let mut publish = |prefix: &str, subject: &[&[u8]], message: &[&[u8]]| {
            let channel = self.event_channel(prefix, &subject.concat());
            self.publish(Topic::Channel, &channel, &message.concat());
        };
        if classes.contains(EventClasses::SUBKEYSPACE) {
            publish("subkeyspace", &[key], &[name, b"|", &list]);
        }
        if classes.contains(EventClasses::SUBKEYEVENT) {
            publish("subkeyevent", &[name], &[&with_length(key), b"|", &list]);
        }
        // A line feed in the key would make the channel that of another key.
        if classes.contains(EventClasses::SUBKEYSPACE_ITEM) && !key.contains(&b'\n') {
            for subkey in subkeys {
                publish("subkeyspaceitem", &[key, b"\n", subkey], &[name]);
            }
        }
        if classes.contains(EventClasses::SUBKEYSPACE_EVENT) {
            publish("subkeyspaceevent", &[name, b"|", key], &[&list]);
        }
    }
}

/// The length in front keeps a name that holds a separator whole.
fn with_length(name: &[u8]) -> Vec<u8> {
    [itoa::Buffer::new().format(name.len()).as_bytes(), b":", name].concat()
}
