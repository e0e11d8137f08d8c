//! Logging in, and managing users.

mod change;
mod inspect;

use rondo_config::acl::DEFAULT_NAME;
use rondo_model::error::{Denial, DenialContext, Reason};

use crate::prelude::*;

const PASSWORD_BITS_DEFAULT: i64 = 256;
const PASSWORD_BITS_MAX: i64 = 4096;

pub fn family() -> Family {
    let anytime = Flags::NOSCRIPT | Flags::LOADING | Flags::STALE;
    let admin = anytime | Flags::ADMIN;
    let changes =
        |name, arity, handler| all_shards_row(name, arity, handler).flags(admin | Flags::ALONE);
    let commands = vec![
        Row::container("acl", "6.0.0", "Manages users and their rights."),
        changes("acl|setuser", -3, change::set_user)
            .about("6.0.0", "username [rule...]", "Makes or changes a user, by all rules or none.")
            .tips(ON_ALL_NODES),
        changes("acl|deluser", -3, change::delete_users)
            .about("6.0.0", "username...", "Removes users and closes their connections.")
            .tips(ON_ALL_NODES),
        changes("acl|load", 2, change::load).about(
            "6.0.0",
            "",
            "Replaces the users with those of the ACL file.",
        ),
        all_shards_row("acl|save", 2, change::save)
            .about("6.0.0", "", "Writes the users to the ACL file.")
            .flags(admin)
            .tips(ON_ALL_NODES),
        session_row("acl|getuser", 3, inspect::get_user)
            .about("6.0.0", "username", "Describes a user.")
            .flags(admin),
        session_row("acl|list", 2, inspect::list)
            .about("6.0.0", "", "Lists the users as the lines of an ACL file.")
            .flags(admin),
        session_row("acl|users", 2, inspect::names)
            .about("6.0.0", "", "Lists the names of the users.")
            .flags(admin),
        session_row("acl|dryrun", -4, inspect::dry_run)
            .about("7.0.0", "username command [arg...]", "Tells whether a user may run a command.")
            .flags(admin),
        all_shards_row("acl|log", -2, inspect::log)
            .about("6.0.0", "[count:int|RESET]", "Lists or forgets the latest denials.")
            .flags(admin),
        session_row("acl|whoami", 2, inspect::who_am_i)
            .about("6.0.0", "", "Returns the name of the connection's user.")
            .flags(anytime),
        session_row("acl|cat", -2, inspect::categories)
            .about("6.0.0", "[category]", "Lists the categories, or the commands of one.")
            .flags(anytime),
        session_row("acl|genpass", -2, generate_password)
            .about("6.0.0", "[bits:int]", "Returns a random password.")
            .flags(anytime),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

pub fn auth(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let name = match args.len() {
        1 if cx.users().default_user().takes_any_password() => {
            return Err(AclError::NoPassword.into());
        }
        1 => DEFAULT_NAME,
        2 => args.bytes(),
        _ => return Err(Error::Syntax),
    };
    log_in(cx, args.command(), name, args.bytes())?;
    reply.ok();
    Ok(())
}

pub fn log_in(cx: &Context, command: &Command, name: &[u8], password: &[u8]) -> Result<()> {
    if cx.users().log_in(cx.client(), name, password) {
        return Ok(());
    }
    let context = if cx.is_nested() { DenialContext::Exec } else { DenialContext::Direct };
    let object = command.name.to_ascii_uppercase();
    Err(Denial::new(Reason::Login, object.as_bytes(), name, context).into())
}

fn generate_password(_: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let bits = match args.len() {
        0 => PASSWORD_BITS_DEFAULT,
        1 => args.integer()?,
        _ => return Err(args.wrong_subcommand()),
    };
    if !(1..=PASSWORD_BITS_MAX).contains(&bits) {
        return Err(AclError::PasswordBits.into());
    }
    let digit_count = (bits as usize).div_ceil(4);
    let mut bytes = vec![0; digit_count.div_ceil(2)];
    getrandom::fill(&mut bytes).map_err(|_| AclError::NoRandomness)?;
    reply.bulk(&hex::encode(bytes)[..digit_count]);
    Ok(())
}
