//! One run of a script or function: which commands it may call, and what happens when it is slow.

use rondo_lua::{
    AclCheck, Flags as Declared, Interpreter, Invocation, KeyUse, Killed, Library, Propagation,
    RunError, Script, ScriptHost,
};

use super::Kind;
use super::status::BusyRun;
use crate::Context;
use crate::admission::{CallSource, Mask, ScriptState};
use crate::prelude::*;

/// How often a busy script lets its core serve sockets.
const POLL_INTERVAL_NS: u64 = 1_000_000;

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

    /// Admits it under the flags that it declares, and returns what its calls may do.
    #[inline]
    fn admit(self, cx: &mut Context, runner: &'static Command) -> Result<ScriptState> {
        let (declared, is_ro_command) = (self.declared(), runner.flags.contains(Flags::READONLY));
        let declares = |flag| declared.is_some_and(|declared| declared.contains(flag));
        if cx.slot_map().is_some() && !cx.is_replayed() && declares(Declared::NO_CLUSTER) {
            return Err(ScriptError::NoCluster.into());
        }
        let flags = declared.map_or(Flags::empty(), flags_for);
        let source = CallSource::ScriptStart { in_transaction: cx.is_nested() };
        if cx.admission().mask(source).catches(flags) {
            let no_arguments = Requests::default();
            let verdict = cx.admit_now(source, runner, &no_arguments.all(), flags);
            // Outside a transaction, Redis knows a script's flags when it admits the command.
            let is_explained = declared.is_some() && cx.is_nested();
            verdict
                .map_err(|error| if is_explained { ScriptError::at_start(error) } else { error })?;
        }
        if is_ro_command && flags.contains(Flags::WRITE) {
            return Err(ScriptError::WriterCalledReadOnly.into());
        }
        Ok(ScriptState {
            runner: runner.name,
            is_read_only: is_ro_command || declares(Declared::NO_WRITES),
            ignores_maxmemory: declared.is_some(),
        })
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
        let script = self.admit(cx, request.command())?;
        let slot = cx.slot_map().and_then(|_| invocation.keys.get(0).map(slot_of));
        let mask = cx.admission().mask(CallSource::ScriptCall(script));
        let outcome = cx.nested(|cx| {
            let mut run = Run {
                earlier_effect_bytes: cx.effect_bytes(),
                cx,
                program: self,
                request,
                script,
                mask,
                has_written: false,
                slot,
                busy_state: BusyState::Unmeasured,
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

/// A program that declares its flags is admitted as a whole, like a command with these.
#[inline]
pub(super) fn flags_for(declared: Declared) -> Flags {
    let mut flags = Flags::empty();
    flags.set(Flags::WRITE, !declared.contains(Declared::NO_WRITES));
    flags.set(Flags::DENYOOM, !declared.intersects(Declared::NO_WRITES | Declared::ALLOW_OOM));
    flags.set(Flags::STALE, declared.contains(Declared::ALLOW_STALE));
    flags
}

/// Replies with a script's error as it is. One that a command in the script raised is already
/// counted.
#[cold]
fn fail(cx: &mut Context, command: &Command, error: &RunError, reply: &mut Reply) {
    cx.stats().commands[command.id].failed_calls += 1;
    if !error.is_counted {
        cx.stats().count_error(&String::from_utf8_lossy(&error.text));
    }
    reply.error(&error.text);
}

enum BusyState {
    /// Most scripts end before their first poll, and never read the clock.
    Unmeasured,
    /// It is still within `busy-reply-threshold`.
    Timed { started_ns: u64 },
    /// Other clients are answered `BUSY`.
    Busy { run: Arc<BusyRun>, polled_ns: u64 },
}

struct Run<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    program: Program<'a>,
    request: &'a Args<'a>,
    script: ScriptState,
    mask: Mask,
    has_written: bool,
    /// The size of the effects that earlier commands in the round have left.
    earlier_effect_bytes: usize,
    /// In a cluster, the slot of its first key.
    slot: Option<usize>,
    busy_state: BusyState,
}

impl Run<'_, '_> {
    #[inline]
    fn admit(&mut self, command: &'static Command, request: &Arguments) -> Result<()> {
        if !command.accepts(request.len()) {
            return Err(ScriptError::WrongArity.into());
        }
        // The check at load time gives a script no shards for a command that it may not call.
        if !command.flags.contains(Flags::NOSCRIPT) && !self.reaches(command, request) {
            return Err(ScriptError::OutsideLoan.into());
        }
        if self.mask.catches(command.flags) || self.cx.slot_map().is_some() {
            let source = CallSource::ScriptCall(self.script);
            let slot = self.cx.admit_now(source, command, request, command.flags)?;
            self.keep_to_slot(slot)?;
        }
        if command.flags.contains(Flags::WRITE) {
            if matches!(&self.busy_state, BusyState::Busy { run, .. } if !run.begin_writing()) {
                return Err(ScriptError::Killed.into());
            }
            (self.has_written, self.script.ignores_maxmemory) = (true, true);
        }
        Ok(())
    }

    /// A script without a shebang may use all slots of this node.
    #[inline]
    fn keep_to_slot(&mut self, slot: Option<usize>) -> Result<()> {
        if let Some(slot) = slot
            && let Some(declared) = self.program.declared()
            && !declared.contains(Declared::ALLOW_CROSS_SLOT_KEYS)
            && *self.slot.get_or_insert(slot) != slot
        {
            return Err(ScriptError::CrossSlot.into());
        }
        Ok(())
    }

    /// Whether the call's shards are held. The check at load time ensures it, and this guards that
    /// check.
    #[inline]
    fn reaches(&self, command: &Command, request: &Arguments) -> bool {
        self.cx.holds_all_shards()
            || self.cx.settings().inspect(command, request.clone()).keeps_to_its_keys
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
        self.busy_state = BusyState::Busy { run, polled_ns: now_ns };
    }

    #[inline]
    fn finish(self) {
        if let BusyState::Busy { run, .. } = &self.busy_state {
            self.cx.server.set_busy(false);
            self.cx.server.scripts.leave(run);
        }
    }
}

impl ScriptHost for Run<'_, '_> {
    fn call(&mut self, request: Arguments, reply: &mut Reply) {
        let Ok(command) = self.cx.server.commands.resolve(&request) else {
            return self.cx.refuse(None, &ScriptError::UnknownCommand.into(), reply);
        };
        if let Err(error) = self.admit(command, &request) {
            return self.cx.refuse(Some(command), &error, reply);
        }
        let start = reply.mark();
        // The buffer doubles as it grows, and is then copied into Lua's heap.
        reply.output().limit_growth(self.cx.config().script_memory_limit / 3);
        self.cx.call(command, request, reply);
        if reply.output().lift_limit() {
            reply.output().truncate(start);
            self.cx.refuse(None, &ScriptError::ReplyTooLarge.into(), reply);
        }
    }

    fn effect_bytes(&self) -> usize {
        self.cx.effect_bytes() - self.earlier_effect_bytes
    }

    fn permission(&mut self, request: Arguments) -> AclCheck {
        match self.cx.server.commands.resolve(&request) {
            Ok(command) if !command.accepts(request.len()) => AclCheck::WrongArity,
            Ok(command) if self.cx.permits(command, &request) => AclCheck::Granted,
            Ok(_) => AclCheck::Denied,
            Err(_) => AclCheck::UnknownCommand,
        }
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.cx.targets.set(Targets::AOF, propagation.contains(Propagation::AOF));
        self.cx.targets.set(Targets::REPLICAS, propagation.contains(Propagation::REPLICAS));
    }

    fn poll(&mut self) -> Result<(), Killed> {
        let server = self.cx.server;
        if server.is_stopping() {
            // Half a script must reach neither a file nor a replica.
            server.journal.end_before(self.cx.position().round);
            return Err(Killed);
        }
        let now_ns = server.platform.monotonic_ns();
        match &mut self.busy_state {
            BusyState::Unmeasured => self.busy_state = BusyState::Timed { started_ns: now_ns },
            &mut BusyState::Timed { started_ns } => {
                let elapsed_ms = (now_ns - started_ns) / 1_000_000;
                if (1..=elapsed_ms).contains(&self.cx.config().busy_reply_threshold_ms) {
                    self.become_busy(started_ns, now_ns);
                }
            }
            BusyState::Busy { run, polled_ns } => {
                if now_ns - *polled_ns >= POLL_INTERVAL_NS {
                    *polled_ns = now_ns;
                    self.cx.poll_sockets();
                }
                if run.is_killed() {
                    return Err(Killed);
                }
            }
        }
        Ok(())
    }
}
