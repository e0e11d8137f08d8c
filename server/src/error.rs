//! Why the server could not start, or could not take on a setting.

use std::io;
use std::path::Path;

use rondo_config::ConfigError;
use rondo_model::error::FileError;
use rondo_net::{ListenError, TlsError, Unavailable};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Bad configuration in {0}")]
    Config(#[from] ConfigError),
    #[error("Bad access control: {0}")]
    Users(#[from] FileError),
    #[error(transparent)]
    ReplicaInCluster(#[from] rondo_config::ReplicaInCluster),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("Configured to listen nowhere: see bind, port, tls-port and unixsocket")]
    ListensNowhere,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Uring(#[from] Unavailable),
    #[error(transparent)]
    Files(#[from] rondo_persist::Error),
    #[error("A Sentinel needs a file for its state: rondo-server FILE --sentinel")]
    SentinelUsage,
    #[error("Bad configuration in {file}, {cause}")]
    Sentinel { file: String, cause: rondo_sentinel::StartError },
    #[error("The cluster bus has no port: set cluster-port, or a client port of 1 to 55535")]
    NoBusPort,
    #[error("Bad cluster configuration in {file}: {cause}")]
    Nodes { file: String, cause: rondo_cluster::protocol::FileError },
    #[error("{0} is in use by another node: give each its own cluster-config-file")]
    NodesInUse(String),
    #[error("The check failed")]
    Unsound,
    #[error("Usage: rondo-server --check FILE [--fix] [--DIRECTIVE VALUE...]...")]
    CheckUsage,
    #[error("A trial needs a --dir and a --port other than those of the configuration file")]
    TrialUsage,
    #[error("A limit of {0} open files leaves no room for clients: raise `ulimit -n`")]
    DescriptorLimit(usize),
    #[error("Could not {action}: {cause}")]
    System { action: String, cause: io::Error },
}

impl Error {
    pub fn doing<E: Into<io::Error>>(action: &str) -> impl Fn(E) -> Error {
        move |cause| Error::System { action: action.to_owned(), cause: cause.into() }
    }

    pub fn about(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::System { action: format!("{action} {}", path.display()), cause }
    }
}
