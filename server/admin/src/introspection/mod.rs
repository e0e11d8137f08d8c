//! `COMMAND`: the command table, as clients read it.

mod docs;
mod info;

use crate::prelude::*;

pub fn family() -> Family {
    let unordered = "nondeterministic_output_order";
    let commands = [
        session_row("command", -1, describe)
            .about("2.8.13", "subcommand", "Describes the commands.")
            .tips(unordered),
        session_row("command|count", 2, count).about("2.8.13", "", "Counts the commands."),
        session_row("command|list", -2, list)
            .about(
                "7.0.0",
                "[FILTERBY (MODULE module-name|ACLCAT category|PATTERN pattern:pattern)]",
                "Names the commands and subcommands.",
            )
            .tips(unordered),
        session_row("command|info", -2, describe)
            .about("2.8.13", "[command-name...]", "Returns commands' arity, flags and keys.")
            .tips(unordered),
        session_row("command|docs", -2, document)
            .about("7.0.0", "[command-name...]", "Returns commands' summaries and arguments.")
            .tips(unordered),
        session_row("command|getkeys", -3, get_keys).about(
            "2.8.13",
            "command [arg...]",
            "Returns the keys of a request.",
        ),
        session_row("command|getkeysandflags", -3, get_keys_and_flags).about(
            "7.0.0",
            "command [arg...]",
            "Returns the keys of a request, and what it does with each.",
        ),
    ];
    let commands = commands.map(|command| command.flags(Flags::LOADING | Flags::STALE)).into();
    Family { group: "server", categories: Categories::CONNECTION, commands }
}

fn top_level() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(|command| command.depth == 1)
}

/// The rows that the arguments name, or all if there are none.
fn named(cx: &Context, args: &mut Args) -> Vec<Option<&'static Command>> {
    if args.is_empty() {
        return top_level().map(Some).collect();
    }
    args.rest().map(|name| cx.server.commands.find_full_name(name)).collect()
}

fn count(_: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(top_level().count());
    Ok(())
}

fn describe(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let commands = named(cx, args);
    reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => info::describe(command, reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn document(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    docs::document(&Vec::from_iter(named(cx, args).into_iter().flatten()), reply);
    Ok(())
}

fn list(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    type Filter = fn(&Command, &[u8]) -> bool;
    let filters: [(&str, Filter); _] = [
        ("module", |_, _| false),
        ("aclcat", |command, wanted| {
            let mut names = command.categories.iter_names();
            names.any(|(name, _)| name.as_bytes().eq_ignore_ascii_case(wanted))
        }),
        ("pattern", |command, glob| glob::matches_ignoring_case(glob, command.name.as_bytes())),
    ];
    let mut commands: Vec<_> = COMMANDS.iter().collect();
    if args.flag("filterby") {
        let (passes, argument) = (args.choice(&filters).ok_or(Error::Syntax)?, args.value()?);
        commands.retain(|command| passes(command, argument));
    }
    args.finish()?;
    reply.bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn get_keys(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulks(keys_of(cx, args.rest())?.iter().map(|(key, _)| key));
    Ok(())
}

fn get_keys_and_flags(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let keys = keys_of(cx, args.rest())?;
    reply.array(keys.len());
    for (key, flags) in keys {
        reply.array(2);
        reply.bulk(key);
        info::key_flags(flags, reply);
    }
    Ok(())
}

fn keys_of<'a>(cx: &Context, request: Arguments<'a>) -> Result<Vec<(&'a [u8], KeyFlags)>> {
    let command = cx.server.commands.resolve(&request).map_err(|_| AdminError::InvalidCommand)?;
    if command.keys.iter().all(|spec| spec.flags.contains(KeyFlags::NOT_KEY)) {
        return Err(AdminError::NoKeyArguments.into());
    }
    if !command.accepts(request.len()) {
        return Err(AdminError::InvalidArgumentCount.into());
    }
    let mut keys = Vec::new();
    command.for_each_key_use(request, |key, flags| keys.push((key, flags)));
    if keys.is_empty() && !command.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(AdminError::InvalidArguments.into());
    }
    Ok(keys)
}

/// The `HELP` of any container.
pub fn help(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let container = &COMMANDS[args.command().id - 1];
    let name = container.name.to_uppercase();
    reply.array(1 + 2 * container.subcommands.len());
    reply.status(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    let mut rows: Vec<_> = container.subcommands().collect();
    rows.sort_by_key(|row| (row.id == args.command().id, row.name));
    for row in rows {
        reply.status(format!("{} {}", row.last_word().to_uppercase(), row.arguments()).trim_end());
        reply.status(format!("    {}", row.summary));
    }
    Ok(())
}
