//! One run of a script or function: which commands it may call, and what happens when it is slow.

use std::sync::Arc;

use rondo_lua::{
    Flags as Declared, Host, Interpreter, Invocation, KeyUse, Killed, Library, Permission,
    Propagation, RunError, Script,
};
use rondo_resp::{Arguments, Reply, Requests};

use super::Kind;
use super::monitor::BusyRun;
use crate::acl::Stage;
use crate::effects::Targets;
use crate::error::{CacheError, ScriptError};
use crate::slot::slot_of;
use crate::{Args, Command, Context, Flags, Result};

/// How often a busy script lets its core serve sockets.
const ATTEND_INTERVAL_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum Program<'a> {
    Script(&'a Arc<Script>),
    /// A library, and a place among its functions.
    Function(&'a Arc<Library>, usize),
}

impl<'a> Program<'a> {
    /// `None` for a script without a shebang.
    #[inline]
    pub fn declared(self) -> Option<Declared> {
        match self {
            Program::Script(script) => script.flags,
            Program::Function(library, index) => Some(library.functions[index].flags),
        }
    }

    #[inline]
    pub fn key_use(self) -> &'a KeyUse {
        match self {
            Program::Script(script) => &script.key_use,
            Program::Function(library, index) => &library.functions[index].key_use,
        }
    }

    fn identity(self) -> (Kind, &'a [u8]) {
        match self {
            Program::Script(script) => (Kind::Script, script.digest.as_ref()),
            Program::Function(library, index) => {
                (Kind::Function, library.functions[index].name.as_bytes())
            }
        }
    }

    /// Runs it and replies. `request` is what the client sent, for `FUNCTION STATS`.
    #[inline]
    pub fn run(
        self,
        cx: &mut Context,
        lua: &mut Interpreter,
        request: &Args,
        invocation: Invocation,
        reply: &mut Reply,
    ) -> Result<()> {
        let is_ro_command = request.command().flags.contains(Flags::READONLY);
        let declares_no_writes = self.declared().map(|flags| flags.contains(Declared::NO_WRITES));
        if is_ro_command && declares_no_writes == Some(false) {
            return Err(ScriptError::WriterCalledReadOnly.into());
        }
        let is_read_only = is_ro_command || declares_no_writes == Some(true);
        let mut slot = None;
        if cx.slot_map().is_some() && !cx.is_replayed() {
            if self.declared().is_some_and(|flags| flags.contains(Declared::NO_CLUSTER)) {
                return Err(ScriptError::NoCluster.into());
            }
            slot = invocation.keys.get(0).map(slot_of);
        }
        let outcome = cx.nested(|cx| {
            let mut run = Run {
                cx,
                program: self,
                request,
                is_read_only,
                has_written: false,
                slot,
                pace: Pace::Unmeasured,
            };
            let outcome = match self {
                Program::Script(script) => lua.run_script(script, invocation, &mut run, reply),
                Program::Function(library, index) => {
                    lua.run_function(library, index, invocation, &mut run, reply)
                }
            };
            run.finish();
            outcome
        });
        if let Err(error) = outcome {
            fail(cx, request.command(), &error, reply);
        }
        Ok(())
    }
}

/// A script's error is its own bytes, and may be one that a command in it has been counted for.
#[cold]
fn fail(cx: &mut Context, command: &Command, error: &RunError, reply: &mut Reply) {
    cx.stats().commands[command.id].failed_calls += 1;
    if !error.is_counted {
        cx.stats().count_error(&String::from_utf8_lossy(&error.text));
    }
    reply.error(&error.text);
}

enum Pace {
    /// Most scripts end before their first poll, and never read the clock.
    Unmeasured,
    Timed {
        started_ns: u64,
    },
    Busy {
        run: Arc<BusyRun>,
        attended_ns: u64,
    },
}

struct Run<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    program: Program<'a>,
    request: &'a Args<'a>,
    is_read_only: bool,
    has_written: bool,
    /// In a cluster, that of its first key.
    slot: Option<usize>,
    pace: Pace,
}

impl Run<'_, '_> {
    /// The checks follow Redis's order.
    #[inline]
    fn admit(&mut self, command: &'static Command, request: &Arguments) -> Result<()> {
        if !command.accepts(request.len()) {
            return Err(ScriptError::WrongArity.into());
        }
        if command.flags.contains(Flags::NOSCRIPT) {
            return Err(ScriptError::NotAllowed.into());
        }
        self.cx.authorize(
            command,
            request,
            Stage::Script { runner: self.request.command().name },
        )?;
        if self.is_read_only && command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(ScriptError::WriteWhenReadOnly.into());
        }
        // A script from a file or a master was admitted where it first ran.
        if !self.cx.is_replayed() {
            if self.lacks_memory(command) {
                return Err(CacheError::OutOfMemory.into());
            }
            self.cx.settings().check_replication(command.flags)?;
        }
        if !self.reaches(command, request) {
            return Err(ScriptError::OutsideLoan.into());
        }
        self.check_slot(command, request)?;
        if command.flags.contains(Flags::WRITE) {
            if let Some(fault) = &self.cx.settings().write_fault {
                return Err(fault.clone().into());
            }
            if matches!(&self.pace, Pace::Busy { run, .. } if !run.begin_writing()) {
                return Err(ScriptError::Killed.into());
            }
            self.has_written = true;
        }
        Ok(())
    }

    /// A script without a shebang may use all slots of this node.
    #[inline]
    fn check_slot(&mut self, command: &'static Command, request: &Arguments) -> Result<()> {
        let slot = self.cx.check_slot(command, request);
        let slot = slot.map_err(|error| ScriptError::in_place_of(&error, command.name))?;
        if let Some(slot) = slot
            && let Some(declared) = self.program.declared()
            && !declared.contains(Declared::ALLOW_CROSS_SLOT_KEYS)
            && *self.slot.get_or_insert(slot) != slot
        {
            return Err(ScriptError::CrossSlot.into());
        }
        Ok(())
    }

    /// A program that declares its flags was admitted as a whole. Any other is refused only until
    /// it has written, since it must not stop half-way.
    #[inline]
    fn lacks_memory(&self, command: &Command) -> bool {
        self.cx.is_out_of_memory()
            && command.flags.contains(Flags::DENYOOM)
            && !self.has_written
            && self.program.declared().is_none()
    }

    /// The check at load time promises this, and a key's shard must never be missing.
    #[inline]
    fn reaches(&self, command: &Command, request: &Arguments) -> bool {
        self.cx.holds_all_shards()
            || command.inspect(self.cx.settings(), request.clone()).keeps_to_its_keys
                && self.cx.holds_keys(command, request.clone())
    }

    #[cold]
    fn become_busy(&mut self, started_ns: u64, now_ns: u64) {
        let (kind, name) = self.program.identity();
        let mut request = Requests::from_iter([self.request.command().name]);
        request.extend(self.request.clone().rest());
        let run = Arc::new(BusyRun::new(kind, name, request, started_ns));
        if self.has_written {
            run.begin_writing();
        }
        log::warn!(
            "The script {} is still running after {} ms, so other clients are answered BUSY",
            name.escape_ascii(),
            (now_ns - started_ns) / 1_000_000
        );
        self.cx.server.scripts.enter(&run);
        self.cx.server.set_busy(true);
        self.pace = Pace::Busy { run, attended_ns: now_ns };
    }

    #[inline]
    fn finish(self) {
        if let Pace::Busy { run, .. } = &self.pace {
            self.cx.server.set_busy(false);
            self.cx.server.scripts.leave(run);
        }
    }
}

impl Host for Run<'_, '_> {
    fn call(&mut self, request: Arguments, reply: &mut Reply) {
        let Ok(command) = self.cx.server.commands.resolve(&request) else {
            return self.cx.refuse(None, &ScriptError::UnknownCommand.into(), reply);
        };
        match self.admit(command, &request) {
            Ok(()) => self.cx.call(command, request, reply),
            Err(error) => self.cx.refuse(Some(command), &error, reply),
        }
    }

    fn permission(&mut self, request: Arguments) -> Permission {
        match self.cx.server.commands.resolve(&request) {
            Ok(command) if !command.accepts(request.len()) => Permission::WrongArity,
            Ok(command) if self.cx.permits(command, &request) => Permission::Granted,
            Ok(_) => Permission::Denied,
            Err(_) => Permission::UnknownCommand,
        }
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.cx.targets.set(Targets::AOF, propagation.contains(Propagation::AOF));
        self.cx.targets.set(Targets::REPLICAS, propagation.contains(Propagation::REPLICAS));
    }

    fn poll(&mut self) -> std::result::Result<(), Killed> {
        let server = self.cx.server;
        if server.is_stopping() {
            // Half a script must reach neither a file nor a replica.
            server.journal.end_before(self.cx.position().round);
            return Err(Killed);
        }
        let now_ns = server.platform.monotonic_ns();
        match &mut self.pace {
            Pace::Unmeasured => self.pace = Pace::Timed { started_ns: now_ns },
            &mut Pace::Timed { started_ns } => {
                let elapsed_ms = (now_ns - started_ns) / 1_000_000;
                if (1..=elapsed_ms).contains(&self.cx.config().busy_reply_threshold_ms) {
                    self.become_busy(started_ns, now_ns);
                }
            }
            Pace::Busy { run, attended_ns } => {
                if now_ns - *attended_ns >= ATTEND_INTERVAL_NS {
                    *attended_ns = now_ns;
                    self.cx.attend();
                }
                if run.is_killed() {
                    return Err(Killed);
                }
            }
        }
        Ok(())
    }
}
