//! `--check`, with a server of its own that listens nowhere and keeps no files.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use rondo_config::Config;
use rondo_config::settings::Settings;
use rondo_engine::Server;
use rondo_engine::io::Waker;
use rondo_net::Balancer;
use rondo_persist::disk::{Disk, SystemDisk};

use crate::backend::Backend;
use crate::error::Error;
use crate::platform::{Network, Process};
use crate::threads::{self, Cores};
use crate::workers::Workers;

pub fn run(path: &Path, fixes: bool, config: Config) -> Result<(), Error> {
    let (disk, server): (Arc<dyn Disk>, _) = (Arc::new(SystemDisk), start_server(config)?);
    let report = rondo_persist::check(&disk, &server, path, fixes)?;
    writeln!(io::stdout(), "{}", report.lines.join("\n")).map_err(Error::doing("print"))?;
    if report.is_sound { Ok(()) } else { Err(Error::Unsound) }
}

/// Its threads end with the process.
fn start_server(mut config: Config) -> Result<Arc<Server>, Error> {
    config.settle_cluster()?;
    let backend = Backend::Epoll;
    let balancer = Balancer::new(1).map_err(Error::doing("make an eventfd"))?;
    let network = Network::closed(balancer.clone());
    let cores = Cores::prepare(backend, &balancer, &network.tls, None)?;
    let waker: Box<dyn Waker> = Box::new(balancer.handles()[0].clone());
    let settings =
        Settings { is_loading: true, ..Server::first_settings(Config { shards: 1, ..config }) };
    let process = Box::new(Process::new(network, Workers::start(1, false)?, backend.name(), 0));
    let server = Server::new(settings, vec![waker], process, crate::random_seed());
    threads::start_lazyfree(&server)?;
    cores.start(&server);
    Ok(server)
}
