//! The commands that change what a Sentinel watches, believes or does.

use std::collections::BTreeSet;

use rondo_resp::glob;

use super::{Call, Outcome, reply_fields};
use crate::Sentinel;
use crate::address::Address;
use crate::error::Error;
use crate::group::{Group, MASTER};
use crate::hello::HELLO_CHANNEL;
use crate::host::Level;
use crate::instance::{Role, Vote};
use crate::options::Settings;
use crate::text::{self, keyword, shown};

/// Says `OK` only once the state is in the file.
pub(super) fn save(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    sentinel.save()?;
    call.reply.ok();
    Ok(())
}

pub(super) fn monitor(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let group = Group::parse(&mut sentinel.node, call.arguments)?;
    group.master().address.ip.ok_or(Error::Host)?;
    sentinel.insert(group)?;
    let (group, node) = sentinel.group(&call.arguments[0])?;
    group.announce_monitoring(node);
    save(sentinel, call)
}

pub(super) fn remove(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let (group, node) = sentinel.group(&call.arguments[0])?;
    group.warn(node, "-monitor", MASTER);
    group.disconnect(node, |_| true);
    let name = group.name.clone();
    sentinel.groups.remove(&name);
    save(sentinel, call)
}

pub(super) fn reset(Sentinel { groups, node, .. }: &mut Sentinel, call: &mut Call) -> Outcome {
    let mut count = 0;
    for group in groups.values_mut() {
        if glob::matches(&call.arguments[0], group.name.as_bytes()) {
            group.reset(node, group.current_address().clone(), false);
            group.warn(node, "+reset-master", MASTER);
            count += 1;
        }
    }
    call.reply.integer(count);
    Ok(())
}

pub(super) fn failover(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let (group, node) = sentinel.group(&call.arguments[0])?;
    if group.failover.is_some() {
        return Err(Error::InProgress);
    }
    group.best_replica(node).ok_or(Error::NoGoodReplica)?;
    node.host.log(Level::Notice, &format!("A client asked for a failover of '{}'", group.name));
    group.stand(node, true);
    save(sentinel, call)
}

/// Changes all that it names or nothing.
pub(super) fn set(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let (group, node) = sentinel.group(&call.arguments[0])?;
    let (mut settings, mut details) = (group.settings.clone(), Vec::new());
    let mut rest = &call.arguments[1..];
    while let Some(name) = rest.split_off_first() {
        let values = rest.split_off(..Settings::value_count(name)).unwrap_or_default();
        let option = keyword(name);
        let is_script = matches!(&*option, "notification-script" | "client-reconfig-script");
        if is_script && node.denies_script_changes {
            return Err(Error::ScriptsDenied);
        }
        settings.set(&*node.host, name, values)?;
        let values = if option == "auth-pass" { "******".into() } else { values.join(&b' ') };
        details.push(format!("{} {}", shown(name), String::from_utf8_lossy(&values)));
    }
    let old = std::mem::replace(&mut group.settings, settings);
    if old.user != group.settings.user || old.password != group.settings.password {
        group.disconnect(node, |role| role != Role::Sentinel);
    }
    details.iter().for_each(|detail| group.detail(node, Level::Warning, "+set", MASTER, detail));
    save(sentinel, call)
}

pub(super) fn config(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    match (&*keyword(&call.arguments[0]), &call.arguments[1..]) {
        (_, []) => Err(Error::Arity(call.name)),
        ("get", patterns) => {
            let node = &sentinel.node;
            let level = node.options.log_level.as_ref().unwrap_or(&node.setup.log_level);
            let mut fields = node.options.values().to_vec();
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

fn set_options(Sentinel { groups, node, .. }: &mut Sentinel, pairs: &[Vec<u8>]) -> Outcome {
    let (mut options, mut named) = (node.options.clone(), BTreeSet::new());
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
    if options.user != node.options.user || options.password != node.options.password {
        groups.values_mut().for_each(|group| group.disconnect(node, |role| role == Role::Sentinel));
    }
    if let Some(level) = &options.log_level {
        node.host.set_log_level(level);
    }
    node.options = options;
    Ok(())
}

pub(super) fn debug(Sentinel { node, .. }: &mut Sentinel, call: &mut Call) -> Outcome {
    if call.arguments.is_empty() {
        reply_fields(&mut call.reply, &node.timing.map(|(name, ms)| (name, ms.to_string())));
        return Ok(());
    }
    let mut timing = node.timing;
    for pair in call.arguments.chunks(2) {
        let name = shown(&pair[0]);
        let period = timing.iter_mut().find(|period| period.0.eq_ignore_ascii_case(&name));
        let (Some(period), Some(value)) = (period, pair.get(1)) else {
            return Err(Error::Setting("DEBUG", name));
        };
        let invalid = Error::SettingValue { command: "DEBUG", name, value: shown(value) };
        period.1 = text::positive(value).ok_or(invalid)?;
    }
    node.timing = timing;
    call.reply.ok();
    Ok(())
}

pub(super) fn simulate_failure(Sentinel { node, .. }: &mut Sentinel, call: &mut Call) -> Outcome {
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
    (node.crashes_after_election, node.crashes_after_promotion) = (after_election, after_promotion);
    call.reply.ok();
    Ok(())
}

pub(super) fn is_master_down(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let [host, port, epoch, candidate] = call.arguments else { return Err(Error::Syntax) };
    let port: i64 = text::number(port).ok_or(Error::NotInteger)?;
    let epoch: u64 = text::number(epoch).ok_or(Error::NotInteger)?;
    let node = &mut sentinel.node;
    let address = port.try_into().ok().and_then(|port| Address::new(node, host, port));
    let group = address.and_then(|address| {
        sentinel.groups.values_mut().find(|group| group.master().address.is(&address))
    });
    let (mut is_down, mut vote) = (false, Vote::default());
    if let Some(group) = group {
        is_down = group.master().is_down && !node.is_tilted();
        if let Some(candidate) = text::word(candidate).filter(|candidate| *candidate != "*") {
            group.consider(node, candidate, epoch);
            vote = group.vote.clone();
        }
    }
    // After a crash, a vote that was not saved could be cast again for someone else.
    if vote.leader.is_some() && sentinel.node.is_unsaved && sentinel.save().is_err() {
        vote = Vote::default();
    }
    call.reply.array(3);
    call.reply.integer(is_down);
    call.reply.bulk(vote.leader.as_deref().unwrap_or("*"));
    call.reply.integer(vote.epoch);
    Ok(())
}

pub(super) fn publish(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    if call.arguments[0] != HELLO_CHANNEL.as_bytes() {
        return Err(Error::NotHello);
    }
    sentinel.hear_hello(&call.arguments[1]);
    call.reply.integer(1);
    Ok(())
}

pub(super) fn shutdown(sentinel: &mut Sentinel, call: &mut Call) -> Outcome {
    let is_known = |word: &Vec<u8>| matches!(&*keyword(word), "nosave" | "save" | "now" | "force");
    if !call.arguments.iter().all(is_known) {
        return Err(Error::Syntax);
    }
    sentinel.node.is_stopping = true;
    Ok(())
}
