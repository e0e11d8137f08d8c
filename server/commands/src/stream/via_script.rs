//! Propagating the commands that only Redis 8.8 and Rondo know.
//!
//! All replicas get the same bytes, and an older one drops a whole transaction for one command that
//! it lacks. So such a command reaches replicas inside a script, whose `pcall` every server runs.
//! The append-only file gets it as it is, and so do replicas where `EVAL` has been removed.

use rondo_config::Config;
use rondo_model::Targets;
use rondo_shard::effects::Effect;
use rondo_shard::keys::Edit;
use rondo_store::Stream;

/// The targets that get the script. All others get the command itself.
pub fn script_targets(config: &Config) -> Targets {
    let mut changes = config.renamed_commands.changes();
    let lacks_eval = changes.any(|(name, command)| name.is_empty() && command.name == "eval");
    if lacks_eval { Targets::empty() } else { Targets::PEERS }
}

/// A command's name as a Lua string. A script on a replica reaches a renamed command only by its
/// new name, which may hold any bytes.
pub fn quoted_name(config: &Config, original: &str) -> String {
    let mut renamed = config.renamed_commands.recorded();
    let found = renamed.find(|(_, command)| command.name.eq_ignore_ascii_case(original));
    let Some((name, _)) = found else { return format!("'{original}'") };
    format!("'{}'", String::from_iter(name.iter().map(|byte| format!("\\{byte}"))))
}

/// Propagates `name key arguments...`.
pub fn propagate(stream: &mut Edit<Stream>, name: &str, key: &[u8], arguments: &[&[u8]]) {
    let plain = |effect: &mut Effect| _ = effect.arg(name).arg(key).args(arguments);
    propagate_as(stream, plain, [name], |effect, [name]| write(effect, &name, key, arguments));
}

/// Propagates a command in both forms. The script gets the `names` that it calls, quoted.
pub fn propagate_as<const N: usize>(
    stream: &mut Edit<Stream>,
    plain: impl FnOnce(&mut Effect),
    names: [&str; N],
    script: impl FnOnce(&mut Effect, [String; N]),
) {
    // Most servers have no replica, and need not look for a renamed command.
    if !stream.propagates_to(Targets::PEERS) {
        return stream.effect(plain);
    }
    let scripted = script_targets(stream.config());
    stream.effect_for(!scripted, plain);
    let names = names.map(|name| quoted_name(stream.config(), name));
    stream.effect_for(scripted, |effect| script(effect, names));
}

/// Writes the script that runs `name key arguments...` on the servers that can. The name comes from
/// [`quoted_name`].
pub fn write(effect: &mut Effect, name: &str, key: &[u8], arguments: &[&[u8]]) {
    let terms: String = (1..=arguments.len()).map(|number| format!(", ARGV[{number}]")).collect();
    write_script(effect, &format!("redis.pcall({name}, KEYS[1]{terms})"), key, arguments);
}

pub fn write_script(effect: &mut Effect, script: &str, key: &[u8], arguments: &[&[u8]]) {
    effect.args(["EVAL", script, "1"]).arg(key).args(arguments);
}
