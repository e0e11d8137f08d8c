//! Errors of logging in, of access control, and of the rules and files that define users.

use super::{Denial, Quoted};

#[derive(Clone, Debug, thiserror::Error)]
pub enum AclError {
    #[error("{0}")]
    Denied(Box<Denial>),
    #[error("NOAUTH Authentication required.")]
    NoLogin,
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
    )]
    HelloWithoutLogin,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?"
    )]
    NoPassword,
    #[error(
        "DENIED Redis is running in protected mode because protected mode is enabled and no password is set for the default user. In this mode connections are only accepted from the loopback interface. To let other hosts in, give the default user a password, or set protected-mode to no if no stranger can reach this port."
    )]
    ProtectedMode,
    #[error("ERR {0} option of SORT denied due to insufficient ACL permissions.")]
    SortPattern(&'static str),

    #[error("ERR {0}")]
    User(UserError),
    #[error("ERR The 'default' user cannot be removed")]
    RemovingDefault,
    #[error("ERR User '{0}' not found")]
    NoSuchUser(Quoted),
    #[error("ERR Command '{0}' not found")]
    NoSuchCommand(Quoted),
    #[error("ERR Unknown category '{0}'")]
    NoSuchCategory(Quoted),
    #[error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096"
    )]
    PasswordBits,
    #[error("ERR The system gave no random bytes")]
    NoRandomness,
    #[error(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store users in the Redis configuration."
    )]
    NoFile,
    #[error("ERR {0}")]
    File(Box<FileError>),
    #[error(
        "ERR There was an error trying to save the ACLs. Please check the server logs for more information"
    )]
    SaveFailed,
}

/// Why a list of rules was not applied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UserError {
    #[error("Usernames can't contain spaces or null characters")]
    Name,
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    OpenSelector(Quoted),
    #[error("Error in ACL SETUSER modifier '{rule}': {cause}")]
    Rule { rule: Quoted, cause: RuleError },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    FirstArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters"
    )]
    PasswordHash,
}

/// What is wrong with a line that declares a user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LineError {
    #[error("should start with user keyword followed by the username")]
    Keyword,
    #[error("the username contains invalid characters")]
    Name,
    #[error("Duplicate user '{0}' found")]
    Duplicate(Quoted),
    #[error("Unmatched parenthesis in selector definition")]
    OpenSelector,
    #[error("should start with user keyword followed by the username, not with '{0}'")]
    FirstWord(Quoted),
    #[error("the line has a zero byte; save the file as UTF-8, not UTF-16")]
    ZeroByte,
    #[error("Error in applying operation '{0}': {1}")]
    Rule(Quoted, RuleError),
    #[error("{1}, in word {0} after the username, which is not shown since it may be a password")]
    SecretRule(usize, RuleError),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum FileError {
    #[error("Error loading ACLs, opening file '{0}': {1}")]
    Unreadable(Box<str>, Box<str>),
    #[error(
        "{path}:{number}: {cause}. WARNING: ACL errors detected, no change to the previously active ACL rules was performed"
    )]
    Line { path: Box<str>, number: usize, cause: LineError },
    #[error("Error in user declaration '{0}': {1}")]
    Declaration(Quoted, LineError),
    #[error("Users come from `user` lines or from `aclfile`, but both are given")]
    TwoSources,
    #[error("The user '{0}' has a name or a selector that an ACL file cannot hold")]
    Unwritable(Quoted),
}
