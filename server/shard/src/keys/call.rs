//! What the running command may do, what it has done, and how that is propagated.

use rondo_config::acl::{User, Users};
use rondo_model::{Args, Command};
use rondo_resp::{Arguments, Requests};

use super::Keys;
use crate::effects::Effect;

/// What the running handler has done.
#[derive(Clone, Copy, Default)]
pub struct CallState {
    pub has_changed: bool,
    pub has_effects: bool,
    pub tracks_reads: bool,
    pub voids_leases: bool,
}

impl Keys<'_> {
    #[inline]
    pub fn users(&self) -> &Users {
        &self.config().users
    }

    /// The caller's user, unless it may do everything.
    #[inline]
    pub fn restricted_user(&self) -> Option<&User> {
        self.users().restricting(self.client())
    }

    /// Whether the caller may run a whole request.
    pub fn permits(&self, command: &'static Command, request: &Arguments) -> bool {
        self.restricted_user().is_none_or(|user| user.check(command, request).is_ok())
    }

    /// Whether the command that has these arguments, all unread, may compute the names of keys
    /// to read.
    pub fn may_read_all_keys(&self, args: &Args) -> bool {
        self.restricted_user()
            .is_none_or(|user| user.may_read_all_keys(args.command(), &whole_request(args).all()))
    }

    /// Propagates this in place of the running command, which cannot be repeated as it was given.
    /// A handler may give several. `write` runs only if someone takes effects.
    #[inline]
    pub fn effect(&mut self, write: impl FnOnce(&mut Effect)) {
        self.call.has_effects = true;
        self.side_effect(write);
    }

    /// The memory that the effects of this part will take, at their peak.
    #[inline]
    pub fn effect_bytes(&self) -> usize {
        self.effects.peak_bytes()
    }

    /// Has the running command propagated as it was given, though it changes no key.
    pub fn propagate(&mut self) {
        self.count_change(0);
    }

    #[inline]
    pub fn side_effect(&mut self, write: impl FnOnce(&mut Effect)) {
        if self.settings().effect_targets.intersects(self.targets) {
            self.position.serial += 1;
            self.effects.record(self.position, self.db, self.targets, write);
        }
    }
}

fn whole_request(args: &Args) -> Requests {
    let mut request: Requests = args.command().name.split('|').collect();
    request.extend(args.clone().rest());
    request
}
