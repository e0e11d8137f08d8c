//! The set of listening sockets, kept in line with the configuration.

mod acceptor;
mod address;

use std::io::{self, ErrorKind};

use rondo_config::Config;

use self::acceptor::Acceptor;
use self::address::ListenAddress;
use crate::Balancer;

#[derive(Debug, thiserror::Error)]
#[error("Could not listen on {address}: {cause}")]
pub struct ListenError {
    address: ListenAddress,
    cause: io::Error,
}

pub struct Listeners {
    balancer: Balancer,
    open: Vec<Acceptor>,
}

impl Listeners {
    /// Listens nowhere until [`Listeners::apply`].
    pub fn new(balancer: Balancer) -> Listeners {
        Listeners { balancer, open: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Listens on just what `config` names, without disturbing what already matches. After an
    /// error some of it is missing: apply the previous configuration to go back.
    pub fn apply(&mut self, config: &Config) -> Result<(), ListenError> {
        let wanted = ListenAddress::all_in(config);
        // Closing comes first, since a wildcard and a single address cannot share a port.
        self.open.retain(|open| wanted.iter().any(|(address, _)| *address == open.address));
        for (address, is_optional) in wanted {
            match self.open_or_update(&address, config) {
                Ok(()) => {}
                Err(cause) if is_optional && cause.kind() != ErrorKind::AddrInUse => {
                    log::warn!("{}; going on without it", ListenError { address, cause });
                }
                Err(cause) => return Err(ListenError { address, cause }),
            }
        }
        Ok(())
    }

    /// Stops listening, and removes the Unix socket's file.
    pub fn close(&mut self) {
        self.open.clear();
    }

    fn open_or_update(&mut self, address: &ListenAddress, config: &Config) -> io::Result<()> {
        if let Some(open) = self.open.iter().find(|open| open.address == *address) {
            return address.set_keepalive(open.socket(), config);
        }
        self.open.push(Acceptor::start(address.clone(), address.listen(config)?, &self.balancer)?);
        Ok(())
    }
}
