//! What happened to a key, under the name that keyspace notifications give it.

use crate::config::EventClasses;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub class: EventClasses,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Event = Event::new(EventClasses::GENERIC, "del");
    pub const EXPIRE: Event = Event::new(EventClasses::GENERIC, "expire");
    pub const PERSIST: Event = Event::new(EventClasses::GENERIC, "persist");
    pub(crate) const EVICTED: Event = Event::new(EventClasses::EVICTED, "evicted");
    pub(crate) const EXPIRED: Event = Event::new(EventClasses::EXPIRED, "expired");
    pub(crate) const FIELDS_EXPIRED: Event = Event::new(EventClasses::HASH, "hexpired");
    pub(crate) const MISS: Event = Event::new(EventClasses::KEY_MISS, "keymiss");
    pub(crate) const NEW: Event = Event::new(EventClasses::NEW, "new");
    pub(crate) const OVERWRITTEN: Event = Event::new(EventClasses::OVERWRITTEN, "overwritten");
    pub(crate) const RETYPED: Event = Event::new(EventClasses::TYPE_CHANGED, "type_changed");

    pub const fn new(class: EventClasses, name: &'static str) -> Event {
        Event { class, name }
    }
}
