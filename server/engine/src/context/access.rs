//! Access control for what an origin cannot judge: the commands of scripts, and those that run
//! later than they were admitted.

use rondo_resp::{Arguments, Requests};

use super::Context;
use crate::acl::{Denial, Stage, User, Users};
use crate::{Args, Command, Error, Result};

impl Context<'_> {
    #[inline]
    pub fn users(&self) -> &Users {
        &self.config().users
    }

    /// The caller's user, unless it may do everything.
    #[inline]
    pub(crate) fn restricted_user(&self) -> Option<&User> {
        self.users().restricting(self.client())
    }

    /// Whether the caller may run a whole request.
    pub fn permits(&self, command: &'static Command, request: &Arguments) -> bool {
        self.restricted_user().is_none_or(|user| user.check(command, request).is_ok())
    }

    /// The same, as an error that [`Context::refuse`] logs.
    #[inline]
    pub fn authorize(
        &self,
        command: &'static Command,
        request: &Arguments,
        stage: Stage,
    ) -> Result<()> {
        let Some(user) = self.restricted_user() else { return Ok(()) };
        user.check(command, request).map_err(|objection| objection.deny(user, stage))
    }

    /// The same, for the arguments that follow the command's name.
    pub(super) fn authorize_again(&self, args: &Args) -> Result<()> {
        if self.restricted_user().is_none() {
            return Ok(());
        }
        self.authorize(args.command(), &whole_request(args).all(), Stage::Direct)
    }

    /// Whether the command that has these arguments, all unread, may compute the names of keys
    /// to read.
    pub fn may_read_all_keys(&self, args: &Args) -> bool {
        self.restricted_user()
            .is_none_or(|user| user.may_read_all_keys(args.command(), &whole_request(args).all()))
    }

    /// Logs `error` if it is a denial. This happens as it is answered, since a round may be planned
    /// more than once.
    pub(super) fn audit(&self, command: &Command, error: &Error) {
        if let Some(denial) = Denial::behind(error) {
            let running = match denial.stage {
                Stage::Direct | Stage::Queueing => command.name,
                Stage::Exec => "exec",
                Stage::Script { runner } => runner,
            };
            let client_info = crate::commands::describe_client(self, self.client(), running);
            let client_info = client_info.trim_end().to_owned();
            let max_len = self.config().acllog_max_len;
            self.server.audit.record(denial, client_info, self.now_ms(), max_len);
        }
    }
}

fn whole_request(args: &Args) -> Requests {
    let mut request: Requests = args.command().name.split('|').collect();
    request.extend(args.clone().rest());
    request
}
