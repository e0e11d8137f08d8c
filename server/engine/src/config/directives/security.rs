//! Who may do what.

use super::Directive;
use crate::config::Permission;
use crate::config::format::Choice;

const PERMISSION: Choice<Permission> =
    Choice(&[("no", Permission::No), ("yes", Permission::Yes), ("local", Permission::Local)]);

pub const ROWS: &[Directive] = directives! {
    "enable-debug-command" => enable_debug_command: PERMISSION, Immutable,
        "Who may run `DEBUG`: `no`, `yes`, or `local` for clients on loopback.";
    "enable-protected-configs" => enable_protected_configs: PERMISSION, Immutable,
        "Who may set the directives that choose where files are written, in the same terms.";
};
