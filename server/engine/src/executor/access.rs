//! Admission and access control for what an origin cannot judge: the commands of scripts, and
//! those that run later than they were sent.

use rondo_model::error::Denial;

use super::Context;
use crate::admission::{Admission, CallSource, NotAdmitted, Request};
use crate::prelude::*;

impl Context<'_> {
    /// The state that the rules of admission see at this position.
    #[inline]
    pub(crate) fn admission(&self) -> Admission<'_> {
        Admission {
            settings: self.settings(),
            client: self.client(),
            client_flags: self.caller.flags,
            user: self.restricted_user(),
            now_ms: self.now_ms,
            is_out_of_memory: self.is_out_of_memory(),
            busy_scripts: None,
            is_backed_up: false,
            is_replayed: self.is_replayed(),
        }
    }

    /// Admits a whole request whose shards are held, and returns its slot in a cluster.
    pub(super) fn admit(
        &mut self,
        source: CallSource,
        command: &'static Command,
        request: &Arguments,
        flags: Flags,
    ) -> Result<Option<usize>, NotAdmitted> {
        let slot =
            self.admission().admit(source, &Request::new(command, request.clone(), flags))?;
        if slot.is_some_and(|slot| slot.is_moving) {
            self.require_keys([(command, request.clone())]).map_err(|error| match source {
                CallSource::ScriptCall(_) => {
                    Error::from(ScriptError::in_place_of(&error, command.name))
                }
                _ => error.into(),
            })?;
        }
        Ok(slot.map(|slot| slot.number))
    }

    /// Like [`Context::admit`], within a transaction or a script, where no rule postpones a
    /// command.
    pub(crate) fn admit_now(
        &mut self,
        source: CallSource,
        command: &'static Command,
        request: &Arguments,
        flags: Flags,
    ) -> Result<Option<usize>, Error> {
        self.admit(source, command, request, flags).map_err(|reason| match reason {
            NotAdmitted::Refused(error) => error,
            NotAdmitted::Postponed => unreachable!("{source:?} is never postponed"),
        })
    }

    /// Fails as a whole request of the caller's would. Nothing runs, and it is no obstacle that the
    /// request would have to wait, or lack memory.
    pub fn check_admissible(&self, command: &'static Command, request: Arguments) -> Result<()> {
        let request = Request::new(command, request, command.flags - Flags::DENYOOM);
        match self.admission().admit(CallSource::Waiter, &request) {
            Err(NotAdmitted::Refused(error)) => Err(error),
            Ok(_) | Err(NotAdmitted::Postponed) => Ok(()),
        }
    }

    /// Logs `error` if it is a denial. This happens as it is answered, since a round may be planned
    /// more than once.
    pub(super) fn acl_log(&self, command: &Command, error: &Error) {
        if let Some(denial) = Denial::behind(error) {
            let running = match denial.context {
                DenialContext::Direct | DenialContext::Queueing => command.name,
                DenialContext::Exec => "exec",
                DenialContext::Script { runner } => runner,
            };
            let client_info = self.describe_client(self.client(), running);
            let client_info = client_info.trim_end().to_owned();
            let max_len = self.config().acllog_max_len;
            self.server.acl_log.record(denial, client_info, self.now_ms(), max_len);
        }
    }
}
