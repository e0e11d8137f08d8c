//! Whether a command may run now.
//!
//! [`Admission::admit`] holds every rule, for every way in which a command comes to run. An origin
//! asks it under the settings of the round that it plans, and a shard under those at its position.

mod request;
mod welcome;

pub(crate) use request::{AdmissionInput, Mask, Request};
use rondo_config::acl::User;
use rondo_model::error::CacheError;
pub(crate) use welcome::{is_http, welcome};

use crate::prelude::*;
use crate::scripts::ScriptStatus;

/// The way in which a command comes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallSource {
    /// A client has sent it.
    Direct,
    /// A client has sent it after `MULTI`.
    Queueing,
    /// It runs within an `EXEC`, which was admitted on behalf of all its commands.
    Exec,
    /// It was blocked, and one of its keys has changed.
    Waiter,
    /// It is a script that is about to start. Only now are its flags certain, since a command
    /// just ahead of it may have loaded it.
    ScriptStart { in_transaction: bool },
    /// A running script has called it.
    ScriptCall(ScriptState),
}

/// What a running script may still do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScriptState {
    /// The command that started it.
    pub runner: &'static str,
    pub is_read_only: bool,
    /// A script must not stop half-way for lack of memory. One that declares its flags was
    /// admitted as a whole, and any other is refused only until its first write.
    pub ignores_maxmemory: bool,
}

/// Why a command does not run now.
pub(crate) enum NotAdmitted {
    Refused(Error),
    /// It has to be admitted again later.
    Postponed,
}

impl<E: Into<Error>> From<E> for NotAdmitted {
    #[cold]
    fn from(error: E) -> Self {
        NotAdmitted::Refused(error.into())
    }
}

/// The cluster slot of a command that is admitted.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub number: usize,
    /// The command may run only if its keys are still here, which its shard has to check.
    pub is_moving: bool,
}

/// The state of a connection and of the server, as far as the rules depend on it.
pub(crate) struct Admission<'a> {
    pub settings: &'a Settings,
    pub client: &'a Client,
    pub client_flags: ClientFlags,
    /// The client's user, unless that may do everything.
    pub user: Option<&'a User>,
    pub now_ms: u64,
    /// The memory limit is passed, and nothing can be evicted.
    pub is_out_of_memory: bool,
    /// The scripts that hold the shards, if any has passed the busy threshold.
    pub busy_scripts: Option<&'a ScriptStatus>,
    /// A buffer is full, so new writes wait for it to drain.
    pub is_backed_up: bool,
    /// The command comes from a master or a file, which have already decided that it runs.
    pub is_replayed: bool,
}

impl Admission<'_> {
    /// Applies the rules in Redis's order, so that the first error is the one that Redis gives.
    ///
    /// Each rule tests the state first and the request second. [`Admission::mask`] relies on that
    /// order to learn which command flags matter in the present state.
    #[inline]
    pub fn admit(
        &self,
        source: CallSource,
        request: &impl AdmissionInput,
    ) -> Result<Option<Slot>, NotAdmitted> {
        const MAY_WRITE: Flags = Flags::WRITE.union(Flags::MAY_REPLICATE);
        let Admission { settings, client_flags, .. } = *self;
        let is_sent = matches!(source, CallSource::Direct | CallSource::Queueing);
        let script = if let CallSource::ScriptCall(script) = source { Some(script) } else { None };
        let is_scripted = script.is_some() || matches!(source, CallSource::ScriptStart { .. });

        // May this client ask for it, and in this way?
        if is_sent && request.has(Flags::PROTECTED) {
            self.check_enabled(request.name())?;
        }
        if is_sent && self.must_log_in() && request.lacks(Flags::NO_AUTH) {
            return Err(AclError::NoLogin.into());
        }
        if source == CallSource::Queueing && request.has(Flags::NO_MULTI) {
            return Err(SessionError::NotInTransaction.into());
        }
        if script.is_some() && request.has(Flags::NOSCRIPT) {
            return Err(ScriptError::NotAllowed.into());
        }
        let is_nested =
            script.is_some() || source == CallSource::ScriptStart { in_transaction: true };
        if is_nested && !self.is_replayed && settings.is_stale() && request.lacks(Flags::STALE) {
            let in_call = script.map(|_| ScriptError::StaleCall.into());
            return Err(in_call.unwrap_or_else(|| ReplicationError::Stale.into()));
        }
        if let Some((user, context)) = self.user.zip(source.acl_context())
            && let Some((command, arguments)) = request.for_user_check()
        {
            user.check(command, arguments).map_err(|denial| denial.deny(user, context))?;
        }
        if script.is_some_and(|script| script.is_read_only) && request.has(MAY_WRITE) {
            return Err(ScriptError::WriteWhenReadOnly.into());
        }
        if source == CallSource::Exec || self.is_replayed {
            return Ok(None);
        }

        // Can this server carry it out?
        let slot = if is_scripted { None } else { self.check_slot(request)? };
        if is_sent && client_flags.contains(ClientFlags::FOLLOWS_REDIRECT) {
            self.check_role(request)?;
        }
        if self.is_out_of_memory
            && self.busy_scripts.is_none()
            && !script.is_some_and(|script| script.ignores_maxmemory)
            && request.has(Flags::DENYOOM)
        {
            return Err(CacheError::OutOfMemory.into());
        }
        if settings.may_have_full_prefix()
            && !script.is_some_and(|script| script.ignores_maxmemory)
            && request.has(Flags::DENYOOM)
            && request.calls().any(|(command, call)| settings.adds_to_full_prefix(command, call))
        {
            return Err(CacheError::PrefixOutOfMemory.into());
        }
        // `PING` fails with the writes, so that health checks notice.
        if let Some(fault) = &settings.write_fault
            && (request.has(Flags::WRITE) || is_sent && request.name() == "ping")
        {
            return Err(fault.clone().into());
        }
        if settings.lacks_replicas() && request.has(Flags::WRITE) {
            return Err(ReplicationError::TooFewReplicas.into());
        }
        if settings.is_read_only_replica() && request.has(Flags::WRITE) {
            return Err(ReplicationError::ReadOnly.into());
        }

        // Do the connection and the server take this kind of command at present?
        if is_sent && self.is_in_subscribed_mode() && request.lacks(Flags::ALLOW_SUBSCRIBED) {
            return Err(SessionError::Subscribed(request.name()).into());
        }
        if settings.is_stale() && request.lacks(Flags::STALE) {
            return Err(ReplicationError::Stale.into());
        }
        // The script as a whole has passed the remaining rules, and it cannot wait half-way.
        if is_scripted {
            let refusal = |error| ScriptError::in_place_of(&error, request.name()).into();
            return script.map_or(Ok(None), |_| self.check_slot(request).map_err(refusal));
        }
        if settings.is_loading && request.lacks(Flags::LOADING) {
            return Err(if is_sent {
                PersistenceError::Loading.into()
            } else {
                NotAdmitted::Postponed
            });
        }
        if let Some(scripts) = self.busy_scripts
            && (request.lacks(Flags::ALLOW_BUSY) || self.resets_listener(request))
        {
            return Err(scripts.busy_error().into());
        }
        let is_fed = client_flags.intersects(ClientFlags::MONITOR | ClientFlags::REPLICA);
        if is_fed && request.has(Flags::READONLY | MAY_WRITE) {
            return Err(SessionError::Monitoring.into());
        }

        // Does it have to wait? A replica's acknowledgements never do, nor does `SCRIPT KILL`.
        let may_wait = !is_fed && self.busy_scripts.is_none();
        if may_wait && settings.pause.holds_reads(self.now_ms) && request.is_any() {
            return Err(NotAdmitted::Postponed);
        }
        if (settings.holds_writes(self.now_ms) || self.is_backed_up) && request.has(MAY_WRITE) {
            return Err(NotAdmitted::Postponed);
        }
        if let Some(migrating_keys) = &settings.migrating_keys
            && request.has(MAY_WRITE)
            && (source != CallSource::Queueing || request.name() == "exec")
            && request.calls().any(|(command, call)| migrating_keys.holds(settings, command, call))
        {
            return Err(NotAdmitted::Postponed);
        }
        if !settings.paused_slots.is_empty()
            && request.has(MAY_WRITE)
            && (source != CallSource::Queueing || request.name() == "exec")
            && request.calls().any(|(it, call)| settings.paused_slots.holds(settings, it, call))
        {
            return Err(NotAdmitted::Postponed);
        }
        Ok(slot)
    }

    /// The commands that need [`Admission::admit`] in the present state. Any other is admitted.
    ///
    /// The mask leaves out a cluster's redirections, since a caller that skips the rules has to
    /// look at the key's slot anyway.
    #[inline]
    pub fn mask(&self, source: CallSource) -> Mask {
        Mask::probe(|probe| _ = self.admit(source, probe))
    }

    #[inline]
    pub fn must_log_in(&self) -> bool {
        self.settings.config.users.demands_login(self.client_flags)
    }

    #[inline]
    fn is_in_subscribed_mode(&self) -> bool {
        let mode = self.client_flags & (ClientFlags::SUBSCRIBED | ClientFlags::RESP3);
        mode == ClientFlags::SUBSCRIBED
    }

    /// A busy script's messages are not yet delivered, and must not follow the reply to `RESET`.
    fn resets_listener(&self, request: &impl AdmissionInput) -> bool {
        self.client_flags.intersects(ClientFlags::LISTENING)
            && request.whole().is_some_and(|(command, _)| command.control == Some(Control::Reset))
    }

    #[inline]
    fn check_slot(&self, request: &impl AdmissionInput) -> Result<Option<Slot>, ClusterError> {
        let router = self.settings.router(self.client, self.client_flags);
        let Some((router, flags)) = router.zip(request.unsettled_flags()) else { return Ok(None) };
        let Some(slot_request) = SlotRequest::of(request.calls())? else { return Ok(None) };
        Ok(Some(Slot { number: slot_request.slot, is_moving: router.judge(slot_request, flags)? }))
    }

    /// Outside a cluster, a replica sends a client to its master for writes, and for reads too
    /// until it has sent `READONLY`.
    #[cold]
    fn check_role(&self, request: &impl AdmissionInput) -> Result<(), NotAdmitted> {
        let config = &self.settings.config;
        let master = config.replication.master.as_ref().filter(|_| !config.cluster.is_enabled);
        let reads_here = self.client_flags.contains(ClientFlags::READS_REPLICA);
        let redirected = if reads_here { Flags::WRITE } else { Flags::WRITE | Flags::READONLY };
        match master.filter(|_| request.has(redirected)) {
            None => Ok(()),
            // The new master may not have taken over yet, and would send the client back.
            Some(_) if self.settings.replication_state.is_failing_over => {
                Err(NotAdmitted::Postponed)
            }
            Some(master) => Err(ReplicationError::Redirect(master.to_string().into()).into()),
        }
    }

    #[cold]
    fn check_enabled(&self, name: &str) -> Result<(), SessionError> {
        let config = &self.settings.config;
        let (permission, command, directive) = if name.starts_with("module") {
            (config.enable_module_command, "MODULE", "enable-module-command")
        } else {
            (config.enable_debug_command, "DEBUG", "enable-debug-command")
        };
        let is_enabled = permission.allows(&self.client.endpoints);
        is_enabled.then_some(()).ok_or(SessionError::Disabled { command, directive })
    }

    /// Whether the client's user may run a whole request.
    #[inline]
    pub fn is_allowed(&self, command: &'static Command, request: &Arguments) -> bool {
        self.user.is_none_or(|user| user.check(command, request).is_ok())
    }
}

impl CallSource {
    /// How `ACL LOG` names it. The keys of a script that starts were checked with its command.
    #[inline]
    fn acl_context(self) -> Option<DenialContext> {
        match self {
            CallSource::Direct | CallSource::Waiter => Some(DenialContext::Direct),
            CallSource::Queueing => Some(DenialContext::Queueing),
            CallSource::Exec => Some(DenialContext::Exec),
            CallSource::ScriptStart { .. } => None,
            CallSource::ScriptCall(ScriptState { runner, .. }) => {
                Some(DenialContext::Script { runner })
            }
        }
    }
}
