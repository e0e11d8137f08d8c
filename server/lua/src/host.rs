//! What a running script needs from the server.

use rondo_resp::{Arguments, Reply};

/// The server, as one run of a script sees it.
pub trait ScriptHost {
    /// Runs a command, which has at least its name, and writes exactly one reply.
    fn call(&mut self, command: Arguments<'_>, reply: &mut Reply<'_>);

    /// The memory that the server needs to pass on what the script has changed so far.
    fn effect_bytes(&self) -> usize;

    /// Whether the script's user may run a command.
    fn permission(&mut self, command: Arguments<'_>) -> AclCheck;

    /// Chooses where the effects of later commands go.
    fn set_propagation(&mut self, propagation: Propagation);

    /// Called every thousand Lua instructions, or as much other work. An error ends the script,
    /// whatever it catches.
    fn poll(&mut self) -> Result<(), Killed>;
}

/// The script must stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Killed;

/// The answer to `redis.acl_check_cmd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclCheck {
    Granted,
    Denied,
    UnknownCommand,
    WrongArity,
}

bitflags::bitflags! {
    /// The argument of `redis.set_repl`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Propagation: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}
