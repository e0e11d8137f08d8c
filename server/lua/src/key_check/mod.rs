//! Proves, before it runs, that a script touches only the keys that it is given.
//!
//! Such a script needs only the shards of those keys. The proof follows values through the
//! bytecode to every `redis.call`, and gives up on whatever it cannot follow.

mod flow;

use rondo_resp::Arguments;

use crate::bytecode::Prototype;
use flow::{CallSite, CommandName, Fact};

/// Which arguments of a command are keys, counting its name as 0, as `COMMAND INFO` gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyPositions {
    None,
    /// It has no keys, and sends a message to a channel.
    Publishes,
    /// A negative `last` counts from the end, with -1 for the last argument.
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
}

/// Gives the keys of a command from its name and, if that is known, its first argument. `None`
/// stands for a command that is unknown or may touch anything more than those keys.
pub type KeyTable = fn(&[u8], Option<&[u8]>) -> Option<KeyPositions>;

/// What is known about the keys that a script touches.
#[derive(Debug)]
pub struct KeyUse(Option<Proof>);

#[derive(Debug, Default)]
struct Proof {
    /// It holds on condition that these calls, whose command is named in `ARGV` as in Redisson's
    /// unlock script, keep to declared keys too.
    open_calls: Vec<(usize, CallSite)>,
    /// Whether one of the other calls publishes.
    publishes: bool,
}

impl KeyUse {
    pub(crate) const UNKNOWN: KeyUse = KeyUse(None);

    pub(crate) fn of_script(bytecode: &[u8], table: KeyTable) -> KeyUse {
        KeyUse(prove(bytecode, &[], table))
    }

    /// For a function whose upvalues are all constant numbers, strings, booleans or nil.
    pub(crate) fn of_function(bytecode: &[u8], table: KeyTable) -> KeyUse {
        KeyUse(prove(bytecode, &[Fact::Keys, Fact::Arguments], table))
    }

    /// Whether a run with these `ARGV` is sure to touch no key outside `KEYS`.
    #[inline]
    pub fn keeps_to_declared_keys(&self, arguments: &Arguments, table: KeyTable) -> bool {
        self.0.as_ref().is_some_and(|proof| {
            proof.open_calls.iter().all(|(index, call)| {
                arguments.get(*index).is_some_and(|name| keeps_to_keys(call, name, table))
            })
        })
    }

    /// Whether a run may send a message to a channel. A command that `ARGV` names counts as one.
    #[inline]
    pub fn may_publish(&self) -> bool {
        self.0.as_ref().is_none_or(|proof| proof.publishes || !proof.open_calls.is_empty())
    }
}

fn prove(bytecode: &[u8], parameters: &[Fact], table: KeyTable) -> Option<Proof> {
    let mut proof = Proof::default();
    for (name, call) in flow::find_calls(&Prototype::read(bytecode)?, parameters)? {
        match name {
            CommandName::Constant(name) if keeps_to_keys(&call, name, table) => {
                proof.publishes |= table(name, None) == Some(KeyPositions::Publishes)
            }
            CommandName::Constant(_) => return None,
            CommandName::Argument(index) => proof.open_calls.push((index, call)),
        }
    }
    Some(proof)
}

fn keeps_to_keys(call: &CallSite, name: &[u8], table: KeyTable) -> bool {
    let (first, last, step) = match table(name, call.subcommand.as_deref()) {
        None => return false,
        Some(KeyPositions::None | KeyPositions::Publishes) => return true,
        Some(KeyPositions::Range { first, last, step }) => (first, last, step),
    };
    let count = call.is_key.len();
    let last = match (usize::try_from(last), call.rest_is_keys) {
        (Ok(last), _) => last,
        (Err(_), None) => count.saturating_add_signed(last),
        (Err(_), Some(_)) => usize::MAX,
    };
    (last < count || call.rest_is_keys != Some(false))
        && (first..=last.min(count - 1)).step_by(step.max(1)).all(|position| call.is_key[position])
}
