//! Why a request is not allowed, and how a client is told.

use std::fmt;

use crate::Error;
use crate::error::{AclError, Quoted};

/// `ACL LOG` keeps a name long after its request, so longer names are cut to this.
const KEPT_BYTES: usize = 4096;

/// What was denied. The variants are in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Login,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Reason::Login => "auth",
            Reason::Command => "command",
            Reason::Key => "key",
            Reason::Channel => "channel",
        }
    }
}

/// Where a request was when it was denied, which `ACL LOG` shows as its `context`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DenialContext {
    Direct,
    Queueing,
    /// `EXEC` checked the queued command again.
    Exec,
    /// A script called the command. `runner` is the command that started the script.
    Script {
        runner: &'static str,
    },
}

impl DenialContext {
    pub fn name(self) -> &'static str {
        match self {
            DenialContext::Direct => "toplevel",
            DenialContext::Queueing | DenialContext::Exec => "multi",
            DenialContext::Script { .. } => "lua",
        }
    }
}

/// A request that access control refused. Its `Display` is the error that the client gets.
#[derive(Clone, Debug)]
pub struct Denial {
    pub reason: Reason,
    pub object: Box<[u8]>,
    pub username: Box<[u8]>,
    pub context: DenialContext,
}

impl Denial {
    pub fn new(reason: Reason, object: &[u8], username: &[u8], context: DenialContext) -> Self {
        let cut = |name: &[u8]| name[..name.len().min(KEPT_BYTES)].into();
        Denial { reason, object: cut(object), username: cut(username), context }
    }

    /// The denial that `error` reports, if any.
    pub fn behind(error: &Error) -> Option<&Denial> {
        match error {
            Error::Acl(AclError::Denied(denial)) => Some(denial),
            Error::Session(crate::error::SessionError::ExecRefused(cause)) => Denial::behind(cause),
            _ => None,
        }
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        AclError::Denied(Box::new(denial)).into()
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let lead = match self.context {
            DenialContext::Direct | DenialContext::Queueing => "NOPERM",
            DenialContext::Script { .. } => "ERR ACL failure in script:",
            DenialContext::Exec => {
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and \
                 the EXEC call. This command is no longer allowed for the following reason:"
            }
        };
        let cause = match (self.reason, self.context) {
            (Reason::Login, _) => {
                let text = "WRONGPASS invalid username-password pair or user is disabled.";
                return formatter.write_str(text);
            }
            (Reason::Command, DenialContext::Exec) => {
                "no permission to execute the command or subcommand"
            }
            (Reason::Key, DenialContext::Exec) => "no permission to touch the specified keys",
            (Reason::Channel, DenialContext::Exec) => {
                "no permission to access one of the channels used as arguments"
            }
            (Reason::Command, _) => &format!(
                "User {} has no permissions to run the '{}' command",
                Quoted::whole(&self.username),
                Quoted::whole(&self.object)
            ),
            (Reason::Key, _) => "No permissions to access a key",
            (Reason::Channel, _) => "No permissions to access a channel",
        };
        write!(formatter, "{lead} {cause}")
    }
}
