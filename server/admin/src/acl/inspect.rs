//! What users may do, and what they were denied.

use rondo_config::acl;
use rondo_config::acl::{AclLogEntry, Selector};

use crate::prelude::*;

const LOG_ENTRIES_DEFAULT: usize = 10;

pub fn who_am_i(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk(cx.users().of(cx.client()).name());
    Ok(())
}

pub fn names(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulks(cx.users().all().iter().map(|user| user.name()));
    Ok(())
}

pub fn list(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulks(cx.users().all().iter().map(|user| user.line()));
    Ok(())
}

pub fn get_user(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let Some(user) = cx.users().find(args.bytes()) else {
        reply.null();
        return Ok(());
    };
    let flags = user.flags();
    reply.map(6);
    reply.field("flags").set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.field("passwords").bulks(user.password_hashes());
    selector_fields(user.root(), reply);
    reply.field("selectors").array(user.selectors().len());
    for selector in user.selectors() {
        reply.map(3);
        selector_fields(selector, reply);
    }
    Ok(())
}

fn selector_fields(selector: &Selector, reply: &mut Reply) {
    reply.field("commands").bulk(selector.command_rules().join(&b' '));
    reply.field("keys").bulk(selector.key_rules().join(&b' '));
    reply.field("channels").bulk(selector.channel_rules().join(&b' '));
}

pub fn categories(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let names: Vec<String> = match (args.optional(), args.optional()) {
        (None, _) => Categories::all().iter_names().map(|(name, _)| name.to_lowercase()).collect(),
        (Some(name), None) => {
            let wanted =
                acl::category(name).ok_or_else(|| AclError::NoSuchCategory(name.into()))?;
            let members = COMMANDS.iter().filter(|command| command.categories.contains(wanted));
            members.map(|command| command.name.to_owned()).collect()
        }
        _ => return Err(args.wrong_subcommand()),
    };
    reply.bulks(names);
    Ok(())
}

pub fn dry_run(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (name, request) = (args.bytes(), args.rest());
    let user = cx.users().find(name).ok_or_else(|| AclError::NoSuchUser(Quoted::whole(name)))?;
    let unknown = |_| AclError::NoSuchCommand(Quoted::whole(request.get(0).unwrap_or_default()));
    let command = cx.server.commands.resolve(&request).map_err(unknown)?;
    if !command.accepts(request.len()) {
        return Err(Error::WrongArity(command.name));
    }
    match user.check(command, &request) {
        Ok(()) => reply.ok(),
        Err(selector_denial) => reply.bulk(selector_denial.explain(user)),
    }
    Ok(())
}

pub fn log(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let count = match args.len() {
        0 => LOG_ENTRIES_DEFAULT,
        1 if args.flag("reset") => {
            cx.server.acl_log.clear();
            reply.ok();
            return Ok(());
        }
        1 => usize::try_from(args.integer()?).unwrap_or(0),
        _ => return Err(args.wrong_subcommand()),
    };
    let entries = cx.server.acl_log.latest(count);
    reply.array(entries.len());
    entries.iter().for_each(|entry| log_entry(entry, cx.now_ms(), reply));
    Ok(())
}

fn log_entry(entry: &AclLogEntry, now_ms: u64, reply: &mut Reply) {
    let denial = &entry.denial;
    reply.map(10);
    reply.field("count").integer(entry.count);
    reply.field("reason").bulk(denial.reason.name());
    reply.field("context").bulk(denial.context.name());
    reply.field("object").bulk(&denial.object);
    reply.field("username").bulk(&denial.username);
    reply.field("age-seconds").double(now_ms.saturating_sub(entry.updated_ms) as f64 / 1000.0);
    reply.field("client-info").bulk(&entry.client_info);
    reply.field("entry-id").integer(entry.id);
    reply.field("timestamp-created").integer(entry.created_ms);
    reply.field("timestamp-last-updated").integer(entry.updated_ms);
}
