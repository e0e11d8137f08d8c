//! The commands that change what a Sentinel watches, believes or does.

use std::collections::BTreeSet;

use rondo_resp::glob;

use super::{Call, CommandResult, reply_fields};
use crate::Sentinel;
use crate::address::Address;
use crate::error::Error;
use crate::group::{FailoverKind, MASTER, MasterGroup};
use crate::hello::HELLO_CHANNEL;
use crate::host::Level;
use crate::instance::{Role, Vote};
use crate::options::MasterSettings;
use crate::text::{self, keyword, shown};

/// Says `OK` only once the state is in the file.
pub(super) fn save(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    sentinel.save()?;
    call.reply.ok();
    Ok(())
}

pub(super) fn monitor(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let group = MasterGroup::parse(&mut sentinel.local, call.arguments)?;
    group.master().address.ip.ok_or(Error::Host)?;
    sentinel.insert(group)?;
    let (group, local) = sentinel.group(&call.arguments[0])?;
    group.announce_monitoring(local);
    save(sentinel, call)
}

pub(super) fn remove(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let (group, local) = sentinel.group(&call.arguments[0])?;
    group.warn(local, "-monitor", MASTER);
    group.disconnect(local, |_| true);
    let name = group.name.clone();
    sentinel.groups.remove(&name);
    save(sentinel, call)
}

pub(super) fn reset(
    Sentinel { groups, local, .. }: &mut Sentinel,
    call: &mut Call,
) -> CommandResult {
    let mut count = 0;
    for group in groups.values_mut() {
        if glob::matches(&call.arguments[0], group.name.as_bytes()) {
            group.reset(local, group.current_address().clone(), false);
            group.warn(local, "+reset-master", MASTER);
            count += 1;
        }
    }
    call.reply.integer(count);
    Ok(())
}

pub(super) fn failover(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let kind = match &call.arguments[1..] {
        [] => FailoverKind::Forced,
        [option] if keyword(option) == "coordinated" => FailoverKind::Coordinated,
        [_] => return Err(Error::FailoverOption),
        _ => return Err(Error::Arity(call.name)),
    };
    let (group, local) = sentinel.group(&call.arguments[0])?;
    if group.failover.is_some() {
        return Err(Error::InProgress);
    } else if kind == FailoverKind::Coordinated && !group.master_can_hand_over() {
        return Err(Error::NoGoodMaster);
    }
    group.best_replica(local).ok_or(Error::NoGoodReplica)?;
    local.host.log(Level::Notice, &format!("A client asked for a failover of '{}'", group.name));
    group.start_failover(local, kind);
    save(sentinel, call)
}

/// `SENTINEL SET` applies all of its options, or none if one is invalid.
pub(super) fn set(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let (group, local) = sentinel.group(&call.arguments[0])?;
    let (mut settings, mut details) = (group.settings.clone(), Vec::new());
    let mut rest = &call.arguments[1..];
    while let Some(name) = rest.split_off_first() {
        let values = rest.split_off(..MasterSettings::value_count(name)).unwrap_or_default();
        let option = keyword(name);
        let is_script = matches!(&*option, "notification-script" | "client-reconfig-script");
        if is_script && local.denies_script_changes {
            return Err(Error::ScriptsDenied);
        }
        settings.set(&*local.host, name, values)?;
        let values = if option == "auth-pass" { "******".into() } else { values.join(&b' ') };
        details.push(format!("{} {}", shown(name), String::from_utf8_lossy(&values)));
    }
    let old = std::mem::replace(&mut group.settings, settings);
    if old.user != group.settings.user || old.password != group.settings.password {
        group.disconnect(local, |role| role != Role::Sentinel);
    }
    details.iter().for_each(|detail| group.detail(local, Level::Warning, "+set", MASTER, detail));
    save(sentinel, call)
}

pub(super) fn config(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    match (&*keyword(&call.arguments[0]), &call.arguments[1..]) {
        (_, []) => Err(Error::Arity(call.name)),
        ("get", patterns) => {
            let local = &sentinel.local;
            let level = local.options.log_level.as_ref().unwrap_or(&local.setup.log_level);
            let mut fields = local.options.values().to_vec();
            fields.push(("loglevel", level.clone().into()));
            fields.retain(|(name, _)| {
                patterns.iter().any(|it| glob::matches_ignoring_case(it, name.as_bytes()))
            });
            reply_fields(&mut call.reply, &fields);
            Ok(())
        }
        ("set", pairs @ [_, _, ..]) => {
            set_options(sentinel, pairs)?;
            save(sentinel, call)
        }
        _ => Err(Error::ConfigUsage),
    }
}

fn set_options(Sentinel { groups, local, .. }: &mut Sentinel, pairs: &[Vec<u8>]) -> CommandResult {
    let (mut options, mut named) = (local.options.clone(), BTreeSet::new());
    for pair in pairs.chunks(2) {
        let (option, name) = (keyword(&pair[0]), shown(&pair[0]));
        if !options.has(&option) && option != "loglevel" {
            return Err(Error::ConfigName(name));
        } else if !named.insert(option.clone()) {
            return Err(Error::ConfigDuplicate(name));
        }
        let Some(value) = pair.get(1) else { return Err(Error::ConfigMissing(name)) };
        options.set(&option, value).ok_or(Error::ConfigValue { name, value: shown(value) })?;
    }
    if options.user != local.options.user || options.password != local.options.password {
        groups
            .values_mut()
            .for_each(|group| group.disconnect(local, |role| role == Role::Sentinel));
    }
    if let Some(level) = &options.log_level {
        local.host.set_log_level(level);
    }
    local.options = options;
    Ok(())
}

pub(super) fn debug(Sentinel { local, .. }: &mut Sentinel, call: &mut Call) -> CommandResult {
    if call.arguments.is_empty() {
        reply_fields(&mut call.reply, &local.timing.map(|(name, ms)| (name, ms.to_string())));
        return Ok(());
    }
    let mut timing = local.timing;
    for pair in call.arguments.chunks(2) {
        let name = shown(&pair[0]);
        let period = timing.iter_mut().find(|period| period.0.eq_ignore_ascii_case(&name));
        let (Some(period), Some(value)) = (period, pair.get(1)) else {
            return Err(Error::Setting("DEBUG", name));
        };
        let invalid = Error::SettingValue { command: "DEBUG", name, value: shown(value) };
        period.1 = text::positive(value).ok_or(invalid)?;
    }
    local.timing = timing;
    call.reply.ok();
    Ok(())
}

pub(super) fn simulate_failure(
    Sentinel { local, .. }: &mut Sentinel,
    call: &mut Call,
) -> CommandResult {
    let (mut after_election, mut after_promotion) = (false, false);
    for argument in call.arguments {
        match &*keyword(argument) {
            "crash-after-election" => after_election = true,
            "crash-after-promotion" => after_promotion = true,
            "help" => {
                call.reply.bulks(["crash-after-election", "crash-after-promotion"]);
                return Ok(());
            }
            _ => return Err(Error::UnknownSimulation),
        }
    }
    (local.crashes_after_election, local.crashes_after_promotion) =
        (after_election, after_promotion);
    call.reply.ok();
    Ok(())
}

pub(super) fn is_master_down(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let [host, port, epoch, candidate] = call.arguments else { return Err(Error::Syntax) };
    let port: i64 = text::number(port).ok_or(Error::NotInteger)?;
    let epoch: u64 = text::number(epoch).ok_or(Error::NotInteger)?;
    let local = &mut sentinel.local;
    let address = port.try_into().ok().and_then(|port| Address::new(local, host, port));
    let group = address.and_then(|address| {
        sentinel.groups.values_mut().find(|group| group.master().address.is(&address))
    });
    let (mut is_down, mut vote) = (false, Vote::default());
    if let Some(group) = group {
        is_down = group.master().is_down && !local.is_tilted();
        if let Some(candidate) = text::word(candidate).filter(|candidate| *candidate != "*") {
            group.consider_vote(local, candidate, epoch);
            vote = group.vote.clone();
        }
    }
    // After a crash, a vote that was not saved could be cast again for someone else.
    if vote.leader.is_some() && sentinel.local.is_unsaved && sentinel.save().is_err() {
        vote = Vote::default();
    }
    call.reply.array(3);
    call.reply.integer(is_down);
    call.reply.bulk(vote.leader.as_deref().unwrap_or("*"));
    call.reply.integer(vote.epoch);
    Ok(())
}

pub(super) fn publish(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    if call.arguments[0] != HELLO_CHANNEL.as_bytes() {
        return Err(Error::NotHello);
    }
    sentinel.handle_hello(&call.arguments[1]);
    call.reply.integer(1);
    Ok(())
}

pub(super) fn shutdown(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let is_known = |word: &Vec<u8>| matches!(&*keyword(word), "nosave" | "save" | "now" | "force");
    if !call.arguments.iter().all(is_known) {
        return Err(Error::Syntax);
    }
    sentinel.local.is_stopping = true;
    Ok(())
}
