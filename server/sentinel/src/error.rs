//! Why a command or a line of the file is refused. The texts are Redis's.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// It names the statement only by its place, since it may hold a password.
    #[error("{place}: {}", cause.to_string().trim_start_matches("ERR "))]
    Statement { place: String, cause: Error },
    #[error("the state cannot be saved there: {0}")]
    Save(#[from] io::Error),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("ERR unknown command '{0}', with args beginning with: {1}")]
    UnknownCommand(String, String),
    #[error("ERR unknown subcommand '{0}'. Try {1} HELP.")]
    UnknownSubcommand(String, String),
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("NOAUTH Authentication required.")]
    NoAuth,
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
         <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
         RESP protocol version at the same time"
    )]
    HelloNoAuth,
    #[error("WRONGPASS invalid username-password pair or user is disabled.")]
    WrongPassword,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. Are you \
         sure your configuration is correct?"
    )]
    NoPassword,
    #[error("{0}")]
    Denied(String),
    #[error("NOPROTO unsupported protocol version")]
    NoProtocol,
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolVersion,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(String),
    #[error("ERR {0} cannot contain spaces, newlines or special characters.")]
    NotOneWord(&'static str),
    #[error("ERR Unrecognized option '{0}'")]
    UnknownOption(String),
    #[error("ERR No such client")]
    NoSuchClient,
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
         allowed in this context"
    )]
    Subscribed(&'static str),
    #[error("ERR Only HELLO messages are accepted by Sentinel instances.")]
    NotHello,
    #[error("ERR No such master with that name")]
    NoSuchMaster,
    #[error("ERR Duplicate master name.")]
    DuplicateMaster,
    #[error("ERR A master's name cannot be empty, or contain commas, spaces or control characters")]
    MasterName,
    #[error("ERR Invalid quorum")]
    Quorum,
    #[error("ERR Quorum must be 1 or greater.")]
    QuorumTooSmall,
    #[error("ERR Invalid port")]
    Port,
    #[error("ERR Invalid port number.")]
    PortRange,
    #[error("ERR Invalid IP address or hostname specified")]
    Host,
    #[error("ERR Failed to save config file. Check server logs.")]
    NotSaved,
    #[error("INPROG Failover already in progress")]
    InProgress,
    #[error("NOGOODSLAVE No suitable replica to promote")]
    NoGoodReplica,
    #[error("NOGOODPRIMARY Primary does not support FAILOVER command")]
    NoGoodMaster,
    #[error("ERR Unknown failover option specified")]
    FailoverOption,
    #[error("NOQUORUM {0} usable Sentinels. {1}")]
    NoQuorum(usize, String),
    #[error("ERR Unknown option or number of arguments for SENTINEL {0} '{1}'")]
    Setting(&'static str, String),
    #[error("ERR Invalid argument '{value}' for SENTINEL {command} '{name}'")]
    SettingValue { command: &'static str, name: String, value: String },
    #[error(
        "ERR Reconfiguration of scripts path is denied for security reasons. Check the \
         deny-scripts-reconfig configuration directive in your Sentinel configuration"
    )]
    ScriptsDenied,
    #[error("ERR {0} script seems non existing or non executable")]
    NotExecutable(&'static str),
    #[error(
        "ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> [<param> \
         <value> ...] are supported."
    )]
    ConfigUsage,
    #[error("ERR Invalid argument '{0}' to SENTINEL CONFIG SET")]
    ConfigName(String),
    #[error("ERR Duplicate argument '{0}' to SENTINEL CONFIG SET")]
    ConfigDuplicate(String),
    #[error("ERR Missing argument '{0}' value")]
    ConfigMissing(String),
    #[error("ERR Invalid value '{value}' to SENTINEL CONFIG SET '{name}'")]
    ConfigValue { name: String, value: String },
    #[error("ERR Unknown failure simulation specified")]
    UnknownSimulation,
    #[error("unknown statement 'sentinel {0}', or a wrong number of arguments")]
    Statement(String),
    #[error("invalid value for 'sentinel {0}'")]
    StatementValue(String),
    #[error(transparent)]
    Quotes(#[from] rondo_resp::words::UnbalancedQuotes),
}
