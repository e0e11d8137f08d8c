//! Every error that a client can get, in Redis's words. Those that belong to one family of
//! commands stand in that family's file here.

mod acl;
mod admin;
mod bitmap;
mod cache;
mod cluster;
mod collection;
mod denial;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod migration;
mod persistence;
mod replication;
mod script;
mod session;
mod sorted_set;
mod stream;
mod string;
mod topology;

use std::fmt;

use rondo_resp::ProtocolError;

pub use acl::{AclError, FileError, LineError, RuleError, UserError};
pub use admin::AdminError;
pub use bitmap::BitmapError;
pub use cache::CacheError;
pub use cluster::ClusterError;
pub use collection::CollectionError;
pub use denial::{Denial, DenialContext, Reason};
pub use generic::GenericError;
pub use geo::GeoError;
pub use hash::HashError;
pub use hyperloglog::HyperLogLogError;
pub use migration::MigrationError;
pub use persistence::PersistenceError;
pub use replication::ReplicationError;
pub use script::ScriptError;
pub use session::SessionError;
pub use sorted_set::SortedSetError;
pub use stream::StreamError;
pub use string::StringError;
pub use topology::TopologyError;

pub type Result<T> = std::result::Result<T, Error>;

/// Each text starts with the error's code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("ERR Protocol error: {0}")]
    Protocol(ProtocolError),
    #[error("ERR unknown command '{name}'{arguments}")]
    UnknownCommand { name: Quoted, arguments: Box<str> },
    #[error("ERR unknown subcommand '{name}'. Try {} HELP.", .container.to_uppercase())]
    UnknownSubcommand { name: Quoted, container: &'static str },
    #[error("ERR unknown subcommand or wrong number of arguments for '{name}'. Try {} HELP.", .container.to_uppercase())]
    WrongSubcommand { name: Quoted, container: &'static str },
    #[error("ERR wrong number of arguments for '{0}' command")]
    WrongArity(&'static str),
    #[error("ERR syntax error")]
    Syntax,
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR value is out of range, must be positive")]
    NotPositive,
    #[error("ERR value is out of range, value must between {least} and {most}")]
    NotBetween { least: i64, most: i64 },
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR increment would produce NaN or Infinity")]
    NotFinite,
    #[error("ERR invalid expire time in '{0}' command")]
    ExpireTime(&'static str),
    #[error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")]
    StringTooLong,
    #[error("ERR DB index is out of range")]
    NoSuchDatabase,
    #[error("ERR timeout is not a float or out of range")]
    TimeoutNotFloat,
    #[error("ERR timeout is not an integer or out of range")]
    TimeoutNotInteger,
    #[error("ERR timeout is negative")]
    TimeoutNegative,
    #[error("ERR timeout is out of range")]
    TimeoutOutOfRange,
    /// A handler's way to ask that it be run off its shard. No client sees it.
    #[error("ERR the command is too slow to run in place")]
    TooSlow,

    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Acl(#[from] AclError),
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    Collection(#[from] CollectionError),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Persistence(#[from] PersistenceError),
    #[error(transparent)]
    Replication(#[from] ReplicationError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Geo(#[from] GeoError),
    #[error(transparent)]
    SortedSet(#[from] SortedSetError),
    #[error(transparent)]
    String(#[from] StringError),
    #[error(transparent)]
    Generic(#[from] GenericError),
    #[error(transparent)]
    Hash(#[from] HashError),
    #[error(transparent)]
    Bitmap(#[from] BitmapError),
    #[error(transparent)]
    HyperLogLog(#[from] HyperLogLogError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Topology(#[from] TopologyError),
    #[error(transparent)]
    Migration(#[from] MigrationError),
}

impl Error {
    /// Redis names a subcommand as the client wrote it, which a handler does not see.
    #[cold]
    pub fn spelled(self, subcommand: Option<&[u8]>) -> Error {
        match (self, subcommand) {
            (Error::WrongSubcommand { container, .. }, Some(name)) => {
                Error::WrongSubcommand { name: name.into(), container }
            }
            (error, _) => error,
        }
    }
}

/// A client's bytes within an error's text, cut to the length at which Redis cuts them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quoted(Box<str>);

impl Quoted {
    pub(crate) const MAX_BYTES: usize = 128;

    /// Quotes without cutting, for the errors in which Redis shows a name of any length.
    pub fn whole(bytes: &[u8]) -> Self {
        // Redis quotes C strings, which end at a zero byte.
        let len = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
        Quoted(String::from_utf8_lossy(&bytes[..len]).into())
    }
}

impl From<&[u8]> for Quoted {
    fn from(bytes: &[u8]) -> Self {
        Quoted::whole(&bytes[..bytes.len().min(Self::MAX_BYTES)])
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
