//! Errors of the commands that inspect and steer the server and its connections.

use super::Quoted;

#[derive(Clone, Debug, thiserror::Error)]
pub enum AdminError {
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolNotInteger,
    #[error("NOPROTO unsupported protocol version")]
    NoSuchProtocol,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(Quoted),
    #[error("ERR Client names cannot contain spaces, newlines or special characters.")]
    ClientName,
    #[error("ERR {0} cannot contain spaces, newlines or special characters.")]
    ClientLabel(Quoted),
    #[error("ERR Unrecognized option '{0}'")]
    UnknownLabel(Quoted),
    #[error("ERR Unknown client type '{0}'")]
    ClientType(Quoted),
    #[error("ERR Invalid client ID")]
    ClientId,
    #[error("ERR client-id should be greater than 0")]
    ClientIdNotPositive,
    #[error("ERR maxage is not an integer or out of range")]
    MaxAgeNotInteger,
    #[error("ERR maxage should be greater than 0")]
    MaxAgeNotPositive,
    #[error("ERR No such user '{0}'")]
    NoSuchUser(Quoted),
    #[error("ERR No such client")]
    NoSuchClient,

    #[error("ERR Invalid command specified")]
    InvalidCommand,
    #[error("ERR The command has no key arguments")]
    NoKeyArguments,
    #[error("ERR Invalid number of arguments specified for command")]
    InvalidArgumentCount,
    #[error("ERR Invalid arguments specified for command")]
    InvalidArguments,

    #[error("ERR MONITOR isn't allowed for DENY BLOCKING client")]
    MonitorInTransaction,
    #[error("ERR count should be greater than or equal to -1")]
    SlowLogCount,
    #[error("ERR type should be one of the following: slow, large-request, large-reply")]
    CommandLogType,
    #[error("ERR No samples available for event '{0}'")]
    NoSamples(Quoted),
    #[error("ERR Error loading the extension. Rondo does not load modules.")]
    ModuleLoad,
    #[error("ERR Error unloading module: no such module with that name")]
    NoSuchModule,

    #[error("ERR No shutdown in progress.")]
    NoShutdown,
    #[error("ERR SHUTDOWN FAILOVER is only supported in cluster mode.")]
    FailoverWithoutCluster,

    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    UnknownDirective(Quoted),
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    ConfigSet { name: Quoted, reason: Box<str> },
    #[error("ERR The server is running without a config file")]
    NoConfigFile,
    #[error("ERR Rewriting config file: {0}")]
    Rewrite(Box<str>),
    #[error("ERR {0}")]
    Prefix(Box<str>),

    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try DEBUG HELP.")]
    DebugSubcommand(Quoted),
    #[error(
        "ERR Wrong protocol type name. Please use one of the following: string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false"
    )]
    ProtocolType,
    #[error("ERR RESP2 is not supported by this command")]
    PushInResp2,
    #[error("ERR DEBUG POPULATE makes at most 16 GiB, in values of at most proto-max-bulk-len")]
    PopulateSize,
}
