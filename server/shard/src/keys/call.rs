//! What the running command may do, what it has done, and how that is propagated.

use rondo_config::acl::{User, Users};
use rondo_model::Args;

use crate::effects::Effect;
use crate::prelude::*;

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

    /// Whether the caller may read keys whose names the command computes, as `SORT BY` does. None
    /// of `args` may have been read yet.
    pub fn may_read_all_keys(&self, args: &Args) -> bool {
        self.restricted_user()
            .is_none_or(|user| user.may_read_all_keys(args.command(), &whole_request(args).all()))
    }

    /// Propagates an effect in place of the running command, for one that a replica could not
    /// repeat exactly. A handler may call this several times. `write` runs only if effects are
    /// needed.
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

    /// Propagates the running command as it was given, even though it changed no key.
    pub fn propagate(&mut self) {
        self.count_changes(0, 1);
    }

    #[inline]
    pub fn side_effect(&mut self, write: impl FnOnce(&mut Effect)) {
        if self.settings().effect_targets.intersects(self.targets) {
            self.position.serial += 1;
            let source = (self.client().id(), self.db);
            self.effects.record(self.position, source, self.targets, write);
        }
    }

    /// Propagates a `DEL` that no client has sent, since replicas and the AOF remove no key on
    /// their own.
    pub(super) fn propagate_removal(&mut self, key: &[u8]) {
        self.side_effect(|effect| _ = effect.arg("DEL").arg(key));
    }
}

fn whole_request(args: &Args) -> Requests {
    let mut request: Requests = args.command().name.split('|').collect();
    request.extend(args.clone().rest());
    request
}
