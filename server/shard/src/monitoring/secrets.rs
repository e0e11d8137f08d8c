//! Which arguments must never be shown again.

use rondo_config::Directive;

use crate::prelude::*;

pub(super) const REDACTED: &[u8] = b"(redacted)";

/// A whole request, without its passwords. It does not have to be well formed.
pub fn redacted<'a>(command: &Command, request: Arguments<'a>) -> impl Iterator<Item = &'a [u8]> {
    let secrets = secret_places(command, request.clone());
    request.zip(secrets).map(|(argument, is_secret)| if is_secret { REDACTED } else { argument })
}

/// For each argument of a whole request, whether it has to be hidden.
pub(super) fn secret_places<'a>(
    command: &Command,
    request: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = bool> {
    let mut hidden_count = 0;
    request.enumerate().map(move |(index, argument)| {
        let is_secret = hidden_count > 0;
        hidden_count =
            if is_secret { hidden_count - 1 } else { secrets_after(command, index, argument) };
        is_secret
    })
}

fn secrets_after(command: &Command, index: usize, argument: &[u8]) -> usize {
    const MIGRATE_OPTIONS: usize = 6;
    let is = |word: &str| argument.eq_ignore_ascii_case(word.as_bytes());
    match command.name {
        "auth" | "acl|setuser" | "acl|getuser" | "acl|deluser" if index + 1 == command.depth => {
            usize::MAX
        }
        "hello" if is("auth") => 2,
        "migrate" if index >= MIGRATE_OPTIONS && is("auth") => 1,
        "migrate" if index >= MIGRATE_OPTIONS && is("auth2") => 2,
        "config|set" if Directive::is_secret(argument) => 1,
        _ => 0,
    }
}

#[test]
fn passwords_are_hidden_and_nothing_else() {
    let cases = [
        ("auth", "AUTH u p", "AUTH ? ?"),
        ("hello", "hello 3 AUTH u p SETNAME n", "hello 3 AUTH ? ? SETNAME n"),
        ("migrate", "migrate h 1 auth 0 9 auth2 u p COPY", "migrate h 1 auth 0 9 auth2 ? ? COPY"),
        ("migrate", "migrate h 1 k 0 9 AUTH p COPY", "migrate h 1 k 0 9 AUTH ? COPY"),
        ("acl|setuser", "acl setuser u >p on", "acl setuser ? ? ?"),
        ("config|set", "config set hz 1 RequirePass p hz 2", "config set hz 1 RequirePass ? hz 2"),
        ("set", "set auth p", "set auth p"),
    ];
    for (name, line, expected) in cases {
        let command = Command::new(name, -1);
        let request: rondo_resp::Requests = line.split(' ').collect();
        let shown = Vec::from_iter(redacted(&command, request.all())).join(&b' ');
        assert_eq!(String::from_utf8_lossy(&shown).replace("(redacted)", "?"), expected);
    }
}
