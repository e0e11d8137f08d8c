//! What a user's rules have against a request.

use rondo_model::Error;
use rondo_model::error::{Denial, DenialContext, Reason};

use super::User;

/// What a selector has against a request. Of two, the greater came later in the checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SelectorDenial<'a> {
    pub reason: Reason,
    /// How many keys, or channels, were allowed before this one.
    pub place: usize,
    /// The name of the command, the key or the channel.
    pub object: &'a [u8],
}

impl SelectorDenial<'_> {
    /// In full, as only an administrator may see it.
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
