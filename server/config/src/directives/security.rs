//! Who may do what.

use super::{COUNT, Change, Directive, RENAME_COMMAND, USER};
use crate::acl::Channels;
use crate::config::Permission;
use crate::format::{Choice, FilePath, YesNo};

const PERMISSION: Choice<Permission> =
    Choice(&[("no", Permission::No), ("yes", Permission::Yes), ("local", Permission::Local)]);
const CHANNELS: Choice<Channels> =
    Choice(&[("allchannels", Channels::All), ("resetchannels", Channels::None)]);

pub const SECRET_NAMES: &[&str] = &[
    "requirepass",
    "masterauth",
    "primaryauth",
    "masteruser",
    "primaryuser",
    "tls-key-file-pass",
    "tls-client-key-file-pass",
    USER,
    RENAME_COMMAND,
    super::SENTINEL,
];

pub const ROWS: &[Directive] = directives! {
    "protected-mode" => protected_mode: YesNo, Mutable,
        "Refuses clients from other hosts while the default user has no password.";
    "aclfile" => aclfile: FilePath, Immutable,
        "The file of users, read at the start and by `ACL LOAD`, and written by `ACL SAVE`.";
    "acllog-max-len" => acllog_max_len: COUNT, Mutable,
        "How many entries `ACL LOG` keeps.";
    "acl-pubsub-default" => acl_pubsub_default: CHANNELS, Mutable,
        "The channels of a new user or selector: `resetchannels` for none, or `allchannels`.";
    "enable-debug-command" => enable_debug_command: PERMISSION, Immutable,
        "Who may run `DEBUG`: `no`, `yes`, or `local` for clients on loopback.";
    "enable-module-command" => enable_module_command: PERMISSION, Immutable,
        "Who may try `MODULE LOAD` and `MODULE UNLOAD`, in the same terms.";
    "enable-protected-configs" => enable_protected_configs: PERMISSION, Immutable,
        "Who may set the directives that choose where files are written, in the same terms.";
};

/// As in Redis, setting the same password again leaves alone what `ACL SETUSER` has changed.
pub const REQUIREPASS: Directive = Directive {
    name: "requirepass",
    aliases: &[],
    change: Change::Mutable,
    help: "The default user's only password. Empty is none.",
    is_list: false,
    parse: |config, password| {
        if config.requirepass.0 != password {
            config.requirepass.0 = password.to_vec();
            config.users.require_password(password);
        }
        Ok(())
    },
    print: |config| String::from_utf8_lossy(&config.requirepass.0).into(),
};
