//! The reason why a user's rules refuse a request.

use rondo_model::Error;
use rondo_model::error::{Denial, DenialContext, Reason};

use super::User;

/// Why one selector refuses a request. The greater of two denials passed more checks first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SelectorDenial<'a> {
    pub reason: Reason,
    /// How many keys, or channels, were allowed before this one.
    pub place: usize,
    /// The name of the command, the key or the channel.
    pub object: &'a [u8],
}

impl SelectorDenial<'_> {
    /// Describes the denial for `ACL DRYRUN`. It names the key, which a client's error does not.
    pub fn explain(&self, user: &User) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let middle = format!(" has no permissions to {verb} the '");
        let kind = self.reason.name().as_bytes();
        [b"User ", user.name(), middle.as_bytes(), self.object, b"' ", kind].concat()
    }

    #[cold]
    pub fn deny(&self, user: &User, context: DenialContext) -> Error {
        Denial::new(self.reason, self.object, user.name(), context).into()
    }
}
