//! When a prefix's limit refuses a command.

use rondo_prefix::Prefix;

use super::Settings;
use crate::Scope;
use crate::prelude::*;

impl Settings {
    /// Whether the server or any prefix has one.
    #[inline]
    pub fn has_memory_limit(&self) -> bool {
        self.config.memory.limit_bytes > 0 || self.prefixes.least_limit_bytes.is_some()
    }

    /// Whether the policy lets any key of a prefix with a limit be evicted.
    pub fn can_evict_from(&self, prefix: &Prefix) -> bool {
        match self.config.memory.policy.scope {
            Scope::NoKeys => false,
            Scope::Volatile => prefix.usage.has_volatile_keys(),
            Scope::AllKeys => true,
        }
    }

    /// False if no request [`Settings::adds_to_full_prefix`].
    #[inline]
    pub fn may_have_full_prefix(&self) -> bool {
        self.prefixes.is_any_over_limit()
            && self.config.memory.policy.scope != Scope::AllKeys
            && !self.is_replica()
    }

    /// Whether a prefix is past its limit, with nothing to evict.
    pub fn is_prefix_full(&self, prefix: &Prefix) -> bool {
        prefix.usage.is_over_limit() && !self.can_evict_from(prefix)
    }

    /// Whether a request may add data to a full prefix.
    pub fn adds_to_full_prefix(&self, command: &Command, request: Arguments) -> bool {
        let is_full = |prefix: &Prefix| self.is_prefix_full(prefix);
        let mut adds = false;
        command.for_each_key(request.clone(), |key, flags| {
            adds |= flags.intersects(KeyFlags::INSERT | KeyFlags::UPDATE)
                && self.prefixes.table.prefix_of(key).is_some_and(is_full);
        });
        adds && self.inspect(command, request).flags.contains(Flags::DENYOOM)
    }
}
