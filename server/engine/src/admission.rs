//! Whether a request may run. Origins decide this under the settings of the round they plan.

use crate::client::{Client, ClientFlags};
use crate::error::SessionError;
use crate::scripts::Monitor;
use crate::settings::Settings;
use crate::{Command, Flags, Result};

/// A connection that asks to run commands, and the state of the server as it does.
pub(crate) struct Applicant<'a> {
    pub settings: &'a Settings,
    pub client: &'a Client,
    pub flags: ClientFlags,
    /// A script keeps the sequence, so nothing that needs a shard can run.
    pub is_busy: bool,
    pub scripts: &'a Monitor,
    pub now_ms: u64,
}

impl Applicant<'_> {
    /// Whether nothing in the state of the connection or the server can refuse or hold a command,
    /// so that the planner may skip all checks for one that has a key.
    pub fn is_unrestricted(&self) -> bool {
        !(self.is_busy || self.is_in_subscribed_mode() || self.settings.pause.is_on(self.now_ms))
    }

    /// The checks follow Redis's order. `flags` are those of the request, or for `EXEC` those of
    /// all that it runs.
    pub fn admit(
        &self,
        command: &'static Command,
        flags: Flags,
        in_transaction: bool,
    ) -> Result<()> {
        let refusal = if command.flags.contains(Flags::PROTECTED) && !self.may_debug() {
            SessionError::DebugDisabled
        } else if in_transaction && flags.contains(Flags::NO_MULTI) {
            SessionError::NotInTransaction
        } else if self.is_in_subscribed_mode() && !command.flags.contains(Flags::ALLOW_SUBSCRIBED) {
            SessionError::Subscribed(command.name)
        } else if self.is_busy && !command.runs_while_busy() {
            self.scripts.busy_error()
        } else {
            return Ok(());
        };
        Err(refusal.into())
    }

    fn is_in_subscribed_mode(&self) -> bool {
        self.flags & (ClientFlags::SUBSCRIBED | ClientFlags::RESP3) == ClientFlags::SUBSCRIBED
    }

    fn may_debug(&self) -> bool {
        self.settings.config.enable_debug_command.allows(&self.client.endpoints)
    }
}

impl Command {
    /// Such a command then runs outside the sequence, with an empty shard at hand. Redis also
    /// allows `WATCH` and `RESET`, which need the real ones.
    fn runs_while_busy(&self) -> bool {
        use crate::command::Control::{Reset, Watch};
        self.flags.contains(Flags::ALLOW_BUSY) && !matches!(self.control, Some(Watch | Reset))
    }
}
