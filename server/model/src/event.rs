//! What happened to a key, under the name that keyspace notifications give it.

bitflags::bitflags! {
    /// Which events are published, and on which channels.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        /// What the letter `A` stands for: all the classes above.
        const ALL = (1 << 11) - 1;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const KEY_MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub class: EventClasses,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Event = Event::new(EventClasses::GENERIC, "del");
    pub const EXPIRE: Event = Event::new(EventClasses::GENERIC, "expire");
    pub const PERSIST: Event = Event::new(EventClasses::GENERIC, "persist");
    pub const EVICTED: Event = Event::new(EventClasses::EVICTED, "evicted");
    pub const EXPIRED: Event = Event::new(EventClasses::EXPIRED, "expired");
    pub const FIELDS_EXPIRED: Event = Event::new(EventClasses::HASH, "hexpired");
    pub const MISS: Event = Event::new(EventClasses::KEY_MISS, "keymiss");
    pub const NEW: Event = Event::new(EventClasses::NEW, "new");
    pub const OVERWRITTEN: Event = Event::new(EventClasses::OVERWRITTEN, "overwritten");
    pub const RETYPED: Event = Event::new(EventClasses::TYPE_CHANGED, "type_changed");

    pub const fn new(class: EventClasses, name: &'static str) -> Event {
        Event { class, name }
    }
}
