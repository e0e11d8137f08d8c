//! `math.random` on POSIX's `lrand48`, so that a seed gives the same numbers as in Redis.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::binding::{Lua, Native};
use crate::error::LuaError;
use crate::session::Session;

pub const FUNCTIONS: &[(&str, Native)] = &[("random", random), ("randomseed", seed)];

/// The one generator of a server.
pub struct Random(AtomicU64);

impl Random {
    pub fn new(seed: u32) -> Self {
        Random(AtomicU64::new(seeded(seed)))
    }

    /// Goes on from where a run that set a seed has left off.
    pub(crate) fn resume(&self, state: u64) {
        self.0.store(state, Relaxed);
    }
}

fn seeded(seed: u32) -> u64 {
    u64::from(seed) << 16 | 0x330e
}

/// At least 0 and less than 1. A run that has set a seed draws alone, so that scripts on other
/// cores take nothing out of its sequence.
fn draw(session: &mut Session) -> f64 {
    const MAX: u64 = i32::MAX as u64;
    let step = |state: u64| state.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
    let before = match &mut session.seeded_state {
        Some(state) => std::mem::replace(state, step(*state)),
        None => session.scratch.random.0.update(Relaxed, Relaxed, step),
    };
    ((step(before) >> 17) % MAX) as f64 / MAX as f64
}

fn random(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    let fraction = draw(session);
    let count = lua.argument_count();
    let bound = |position| lua.number_argument(position).map(f64::trunc);
    let (low, high) = match count {
        0 => {
            lua.push_number(fraction);
            return Ok(1);
        }
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(LuaError::message("wrong number of arguments")),
    };
    if low > high {
        return Err(LuaError::argument(count, "interval is empty"));
    }
    lua.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

fn seed(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    session.seeded_state = Some(seeded(lua.integer_argument(1)? as u32));
    Ok(0)
}
