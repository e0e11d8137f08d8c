//! `math.random` on POSIX's `lrand48`, so that a seed gives the same numbers as in Redis.

use crate::binding::{Lua, Native};
use crate::error::Fault;
use crate::session::Session;

pub const FUNCTIONS: &[(&str, Native)] = &[("random", random), ("randomseed", seed)];

pub struct Random(u64);

impl Random {
    pub fn new(seed: u32) -> Self {
        Random(u64::from(seed) << 16 | 0x330e)
    }

    /// At least 0 and less than 1.
    fn fraction(&mut self) -> f64 {
        const MAX: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
        ((self.0 >> 17) % MAX) as f64 / MAX as f64
    }
}

fn random(lua: &mut Lua, session: &mut Session) -> Result<i32, Fault> {
    let fraction = session.scratch.random.fraction();
    let count = lua.argument_count();
    let bound = |position| lua.number_argument(position).map(f64::trunc);
    let (low, high) = match count {
        0 => {
            lua.push_number(fraction);
            return Ok(1);
        }
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(Fault::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Fault::argument(count, "interval is empty"));
    }
    lua.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

fn seed(lua: &mut Lua, session: &mut Session) -> Result<i32, Fault> {
    session.scratch.random = Random::new(lua.integer_argument(1)? as u32);
    Ok(0)
}
