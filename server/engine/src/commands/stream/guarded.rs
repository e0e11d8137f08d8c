//! Propagating the commands that only Redis 8.8 and Rondo know.
//!
//! All replicas get the same bytes, and an older one drops a whole transaction for one command that
//! it lacks. So such a command reaches replicas inside a script, whose `pcall` every server runs.
//! The append-only file gets it as it is.

use rondo_store::Stream;

use crate::context::Edit;
use crate::effects::{Effect, Targets};

/// Propagates `name key arguments...`.
pub fn propagate(stream: &mut Edit<Stream>, name: &str, key: &[u8], arguments: &[&[u8]]) {
    stream.effect_for(Targets::AOF, |effect| _ = effect.arg(name).arg(key).args(arguments));
    stream.effect_for(Targets::REPLICAS, |effect| write(effect, name, key, arguments));
}

/// Writes the script that runs `name key arguments...` on the servers that can.
pub fn write(effect: &mut Effect, name: &str, key: &[u8], arguments: &[&[u8]]) {
    let terms: String = (1..=arguments.len()).map(|number| format!(", ARGV[{number}]")).collect();
    write_script(effect, &format!("redis.pcall('{name}', KEYS[1]{terms})"), key, arguments);
}

pub fn write_script(effect: &mut Effect, script: &str, key: &[u8], arguments: &[&[u8]]) {
    effect.args(["EVAL", script, "1"]).arg(key).args(arguments);
}
