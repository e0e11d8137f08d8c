//! Holds a Sentinel's clients to the rules of their users.

use rondo_config::acl::{Selector, SelectorDenial, User};
use rondo_model::command::COMMANDS;
use rondo_model::error::{DenialContext, Reason};
use rondo_resp::Arguments;

/// What a rule can call any `SENTINEL` subcommand, besides its own name.
const SUBJECTS: [&[u8]; 5] = [b"sentinel", b"@all", b"@admin", b"@slow", b"@dangerous"];

/// A command that a data server has too is judged as it is there.
pub fn refusal(user: &User, name: &str, request: &Arguments) -> Option<String> {
    let mut selectors = [user.root()].into_iter().chain(user.selectors());
    let selector_denial = match COMMANDS.iter().find(|command| command.name == name) {
        Some(command) => user.check(command, request).err()?,
        None if selectors.any(|selector| allows(selector, name)) => return None,
        None => SelectorDenial { reason: Reason::Command, place: 0, object: name.as_bytes() },
    };
    Some(selector_denial.deny(user, DenialContext::Direct).to_string())
}

/// The last rule that covers the subcommand decides.
fn allows(selector: &Selector, name: &str) -> bool {
    let covers = |subject: &[u8]| subject == name.as_bytes() || SUBJECTS.contains(&subject);
    let rules = selector.command_rules();
    rules.iter().rfind(|rule| covers(&rule[1..])).is_some_and(|rule| rule[0] == b'+')
}
