//! Whether a request may run. Origins decide this under the settings of the round they plan.

use rondo_resp::Arguments;

use crate::acl::{Stage, User};
use crate::client::{Client, ClientFlags};
use crate::config::Config;
use crate::error::{AclError, CacheError, PersistenceError, SessionError};
use crate::eviction::Room;
use crate::scripts::Monitor;
use crate::settings::Settings;
use crate::{Command, Flags, Result};

/// A connection that asks to run commands, and the state of the server as it does.
pub(crate) struct Applicant<'a> {
    pub settings: &'a Settings,
    pub client: &'a Client,
    /// Its user, unless that may do everything.
    pub user: Option<&'a User>,
    pub flags: ClientFlags,
    /// A script keeps the sequence, so nothing that needs a shard can run.
    pub is_busy: bool,
    pub scripts: &'a Monitor,
    /// A buffer is full, so writes wait as in a pause.
    pub holds_writes: bool,
    pub room: Room,
    pub now_ms: u64,
}

impl Applicant<'_> {
    /// Whether nothing in the state of the connection or the server can refuse or hold a command,
    /// so that the planner may skip all checks but [`Applicant::is_allowed`] and
    /// [`Applicant::starved_flags`] for one that has a key.
    pub fn is_unrestricted(&self) -> bool {
        !(self.is_busy
            || self.must_log_in()
            || self.is_in_subscribed_mode()
            || self.holds_writes
            || self.settings.is_loading
            || self.settings.transit.is_some()
            || self.settings.is_bound_by_replication()
            || self.settings.write_fault.is_some()
            || self.settings.pause.is_on(self.now_ms))
    }

    /// Whether a command that is admitted has to wait.
    pub fn must_wait(&self, flags: Flags) -> bool {
        !self.is_busy && self.settings.pause.holds(flags, self.now_ms)
            || (self.holds_writes || self.settings.standing.holds_writes())
                && flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }

    #[inline]
    pub fn must_log_in(&self) -> bool {
        self.settings.config.users.demands_login(self.flags)
    }

    /// Whether its user may run a whole request.
    #[inline]
    pub fn is_allowed(&self, command: &'static Command, request: &Arguments) -> bool {
        self.user.is_none_or(|user| user.check(command, request).is_ok())
    }

    /// The flags of the commands for which there is no memory.
    #[inline]
    pub fn starved_flags(&self) -> Flags {
        if self.room.is_exhausted { Flags::DENYOOM } else { Flags::empty() }
    }

    /// The checks follow Redis's order. `flags` are those of the request, or for `EXEC` those of
    /// all that it runs.
    pub fn check_state(&self, command: &'static Command, flags: Flags) -> Result<()> {
        if flags.intersects(self.starved_flags()) && !self.is_busy {
            return Err(CacheError::OutOfMemory.into());
        }
        self.check_storage(command, flags)?;
        self.settings.check_replication(flags)?;
        let refusal =
            if self.is_in_subscribed_mode() && !command.flags.contains(Flags::ALLOW_SUBSCRIBED) {
                SessionError::Subscribed(command.name)
            } else if self.flags.intersects(ClientFlags::MONITOR | ClientFlags::REPLICA)
                && flags.intersects(Flags::READONLY | Flags::WRITE | Flags::MAY_REPLICATE)
            {
                SessionError::Monitoring
            } else if self.is_busy && !command.runs_while_busy() {
                self.scripts.busy_error()
            } else {
                return Ok(());
            };
        Err(refusal.into())
    }

    /// `PING` fails with the writes, so that health checks notice.
    fn check_storage(&self, command: &Command, flags: Flags) -> Result<()> {
        match &self.settings.write_fault {
            Some(fault) if flags.contains(Flags::WRITE) || command.name == "ping" => {
                Err(fault.clone().into())
            }
            _ if self.settings.is_loading && !command.flags.contains(Flags::LOADING) => {
                Err(PersistenceError::Loading.into())
            }
            _ => Ok(()),
        }
    }

    fn is_in_subscribed_mode(&self) -> bool {
        self.flags & (ClientFlags::SUBSCRIBED | ClientFlags::RESP3) == ClientFlags::SUBSCRIBED
    }

    /// These checks come first.
    pub fn check_access(
        &self,
        command: &'static Command,
        request: &Arguments,
        flags: Flags,
        in_transaction: bool,
    ) -> Result<()> {
        if command.flags.contains(Flags::PROTECTED) {
            self.check_enabled(command)?;
        }
        if self.must_log_in() && !command.flags.contains(Flags::NO_AUTH) {
            return Err(AclError::NoLogin.into());
        }
        if in_transaction && flags.contains(Flags::NO_MULTI) {
            return Err(SessionError::NotInTransaction.into());
        }
        let Some(user) = self.user else { return Ok(()) };
        let stage = if in_transaction { Stage::Queueing } else { Stage::Direct };
        user.check(command, request).map_err(|objection| objection.deny(user, stage))
    }

    fn check_enabled(&self, command: &Command) -> Result<()> {
        let config = &self.settings.config;
        let (permission, command, directive) = if command.name.starts_with("module") {
            (config.enable_module_command, "MODULE", "enable-module-command")
        } else {
            (config.enable_debug_command, "DEBUG", "enable-debug-command")
        };
        let is_enabled = permission.allows(&self.client.endpoints);
        is_enabled.then_some(()).ok_or(SessionError::Disabled { command, directive }.into())
    }
}

/// Gives a new connection the default user, unless it is turned away.
pub(crate) fn welcome(config: &Config, client: &Client, client_count: usize) -> Result<()> {
    config.users.log_out(client);
    let is_protected = config.protected_mode && config.users.default_user().takes_any_password();
    if client_count >= config.maxclients {
        Err(SessionError::TooManyClients.into())
    } else if is_protected && !client.endpoints.is_local {
        Err(AclError::ProtectedMode.into())
    } else {
        Ok(())
    }
}

/// Whether this is a line of an HTTP request. A web page can make a browser send one to a port on
/// its own host, with commands as its body.
#[cold]
pub(crate) fn is_http(request: &Arguments) -> bool {
    let name = request.get(0).unwrap_or_default();
    name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
}

impl Command {
    /// Such a command then runs outside the sequence, with an empty shard at hand. Redis also
    /// allows `WATCH` and `RESET`, which need the real ones.
    fn runs_while_busy(&self) -> bool {
        use crate::command::Control::{Reset, Watch};
        self.flags.contains(Flags::ALLOW_BUSY) && !matches!(self.control, Some(Watch | Reset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Address;
    use crate::io::Endpoints;

    fn is_welcome(config: &Config, is_local: bool) -> bool {
        let client =
            Client::new(Address::default(), Endpoints { is_local, ..Endpoints::default() });
        let refusal = welcome(config, &client, 0).err();
        refusal.inspect(|error| assert!(error.to_string().starts_with("DENIED "))).is_none()
    }

    #[test]
    fn protected_mode_keeps_other_hosts_out_until_there_is_a_password() {
        let mut config = Config::default();
        assert!(is_welcome(&config, true) && !is_welcome(&config, false));
        assert!(is_welcome(&Config { protected_mode: false, ..Config::default() }, false));
        config.users.require_password(b"secret");
        assert!(is_welcome(&config, false));
    }
}
