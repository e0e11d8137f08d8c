//! What native functions share during one call into Lua.

use std::sync::Arc;
use std::time::Instant;

use rondo_resp::{Output, Protocol, Requests};

use crate::binding::{Location, Lua, Reference};
use crate::error::{LuaError, Stopped};
use crate::libraries::Random;
use crate::{Function, ScriptHost};

/// The steps that converting one value counts as.
pub const VALUE_STEPS: usize = 4;

/// What an interpreter keeps from one run to the next.
pub struct Scratch {
    pub command: Requests,
    pub reply: Output,
    pub random: Arc<Random>,
    /// How much one call may add to the heap.
    pub allowance_bytes: usize,
}

impl Scratch {
    const KEPT_BYTES: usize = 64 * 1024;

    pub fn new(random: Arc<Random>) -> Self {
        let (command, reply) = Default::default();
        Scratch { command, reply, random, allowance_bytes: usize::MAX }
    }

    /// Lets go of what one large command or reply has left behind.
    pub fn trim(&mut self) {
        self.reply.clear();
        if self.command.capacity() + self.reply.capacity() > Self::KEPT_BYTES {
            (self.command, self.reply) = Default::default();
        }
    }
}

pub enum CallKind<'a> {
    Run(&'a mut dyn ScriptHost),
    /// The top level of a library, which registers its functions.
    Load {
        deadline: Option<Instant>,
        functions: &'a mut Vec<(Function, Reference)>,
    },
}

impl CallKind<'_> {
    pub fn host(&mut self) -> Result<&mut dyn ScriptHost, LuaError> {
        match self {
            CallKind::Run(host) => Ok(*host),
            CallKind::Load { .. } => {
                Err(LuaError::Reply("commands cannot run while a library loads"))
            }
        }
    }
}

pub struct Session<'a> {
    pub task: CallKind<'a>,
    pub scratch: &'a mut Scratch,
    /// The protocol of the replies that the script gets.
    pub protocol: Protocol,
    /// The script changed a setting of `cjson` or of the collector, which the next must not see.
    pub changed_settings: bool,
    /// The state of `math.random`, once the script has called `math.randomseed`.
    pub seeded_state: Option<u64>,
    pub is_stopped: bool,
    /// Where the script failed or was stopped.
    pub location: Option<Location>,
}

impl<'a> Session<'a> {
    pub fn new(task: CallKind<'a>, scratch: &'a mut Scratch) -> Self {
        Session {
            task,
            scratch,
            protocol: Protocol::Resp2,
            changed_settings: false,
            seeded_state: None,
            is_stopped: false,
            location: None,
        }
    }

    /// Counts work that is done outside Lua's instructions, and polls when enough has gathered. A
    /// step takes about as long as an instruction.
    #[inline]
    pub fn spend(&mut self, lua: &mut Lua, steps: usize) -> Result<(), Stopped> {
        if lua.is_poll_due(steps) { self.poll(lua) } else { Ok(()) }
    }

    /// Lets the server see that the script still runs.
    pub fn poll(&mut self, lua: &Lua) -> Result<(), Stopped> {
        if !self.is_stopped && self.must_stop() {
            (self.is_stopped, self.location) = (true, lua.location(0));
        }
        if self.is_stopped { Err(Stopped) } else { Ok(()) }
    }

    /// Whether the script has been killed or has run out of time.
    fn must_stop(&mut self) -> bool {
        match &mut self.task {
            CallKind::Run(host) => host.poll().is_err(),
            CallKind::Load { deadline, .. } => deadline.is_some_and(|limit| Instant::now() > limit),
        }
    }
}
