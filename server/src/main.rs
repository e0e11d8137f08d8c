//! A Redis-compatible server, thread-per-core on io_uring.
//!
//! This crate is the process around the engine: arguments, the log, threads and signals.

mod allocator;
mod arguments;
mod backend;
mod check;
mod cluster;
mod error;
mod files;
mod limits;
mod logger;
mod metrics;
mod platform;
mod reclaimer;
mod sandbox;
mod sentinel;
mod service;
mod threads;
mod tls_reload;
mod trial;
mod workers;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use rondo_config::settings::Settings;
use rondo_config::{Config, given};
use rondo_engine::Server;
use rondo_engine::io::Waker;
use rondo_net::Balancer;
use rondo_persist::Persistence;
use rondo_persist::disk::SystemDisk;
use rondo_replication::Replicator;

use crate::arguments::Mode;
use crate::backend::Backend;
use crate::cluster::{ClusterSetup, ClusterThread};
use crate::error::Error;
use crate::logger::Role;
use crate::platform::{Network, Process};
use crate::service::Service;
use crate::threads::Cores;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[global_allocator]
static ALLOCATOR: allocator::Global = allocator::GLOBAL;

fn main() -> ExitCode {
    rondo_admin::install_commands();
    let outcome = arguments::read().and_then(|mode| match mode {
        Mode::Print(text) => writeln!(io::stdout(), "{text}").map_err(Error::doing("print")),
        Mode::Check { path, fixes, config } => check::run(&path, fixes, *config),
        Mode::Serve(config) => start(Role::of(&config), *config, serve),
        Mode::Trial(config) => start(Role::of(&config), *config, |it| serve(trial::seal(it))),
        Mode::Sentinel(config) => start(Role::Sentinel, *config, sentinel::serve),
    });
    if let Err(error) = &outcome {
        eprintln!("rondo-server: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn start(
    role: Role,
    mut config: Config,
    serve: fn(Config) -> Result<(), Error>,
) -> Result<(), Error> {
    platform::enter_dir(&mut config)?;
    config.settle_users(files::read)?;
    config.settle_cluster()?;
    logger::start(&config, role)?;
    let has_log_file = given(&config.logfile).is_some();
    serve(config).inspect_err(|error| {
        if has_log_file {
            log::error!("{error}");
        }
    })
}

fn serve(mut config: Config) -> Result<(), Error> {
    if config.disable_thp {
        limits::disable_huge_pages();
    }
    // These steps may fork, so they come before the first thread.
    let mut service = Service::start(&config)?;
    log::info!("Rondo {VERSION} is starting");
    platform::log_unused_lines(&config);
    platform::settle_maxmemory(&mut config);
    let client_capacity = limits::make_room_for_clients(&mut config)?;
    let placement = limits::place_shards(&config);
    let may_lower_priority = workers::may_lower_priority();
    let mut backend = Backend::first_choice(config.io_backend)?;
    threads::block_signals()?;

    let balancer = Balancer::new(config.shards).map_err(Error::doing("make an eventfd"))?;
    let network = Network::open(&config, balancer.clone())?;
    let cluster_setup = ClusterSetup::open(&mut config)?;
    let persistence = Persistence::new(&config, Arc::new(SystemDisk))?;
    let metrics_listeners = metrics::listen(&config)?;
    let prepare = |backend| Cores::prepare(backend, &balancer, &network.tls, placement.as_deref());
    let cores = prepare(backend).or_else(|error| {
        backend = Backend::fall_back(config.io_backend, error)?;
        prepare(backend)
    })?;
    log::info!(
        "Running shards={}, io-backend={}, port={}",
        config.shards,
        backend.name(),
        config.port
    );
    service.write_pid_file(&config);

    let wakers = balancer.handles().iter().map(|handle| Box::new(handle.clone()) as Box<dyn Waker>);
    let workers = workers::Workers::start(config.shards, may_lower_priority)?;
    let process = Process::new(network.clone(), workers, backend.name(), client_capacity)
        .supervised_by(service.supervisor_name());
    let ready_line = format!("Ready to accept connections {}", transports(&config));
    let is_loading = persistence.needs_load(&config)?;
    let settings = Settings { is_loading, ..Server::first_settings(config) };
    let server = Server::new(settings, wakers.collect(), Box::new(process), random_seed());
    // This counts against `maxmemory`, so it must not depend on how far other threads have got.
    server.memory.startup_bytes.set(server.used_bytes() as u64);
    logger::follow(&server);
    persistence.attach(&server);
    let replicator = Replicator::attach(&server, network.tls.clone(), random_seed());
    let cluster_thread =
        cluster_setup.map(|it| it.attach(&server, backend, network.tls.clone())).transpose()?;
    threads::start_persistence(&persistence, backend)?;
    threads::start_lazyfree(&server)?;
    threads::start_trainer(&server)?;
    threads::start_migrate_worker(&server, network.tls.clone())?;
    threads::start_signal_handler(&server)?;
    metrics::start(metrics_listeners, &server)?;
    cores.start(&server);
    if is_loading {
        persistence.load()?;
    }
    threads::start_replicator(replicator)?;
    cluster_thread.iter().for_each(ClusterThread::start);
    if !server.is_stopping() {
        log::info!("{ready_line}");
        service.announce_ready();
    }

    cores.wait_until_stopped(&balancer);
    network.close();
    persistence.close()?;
    cluster_thread.iter().try_for_each(ClusterThread::save)?;
    log::warn!("Rondo is now ready to exit, bye bye...");
    Ok(())
}

fn transports(config: &Config) -> String {
    let has_unix_socket = given(&config.unixsocket).is_some();
    let all = [("tcp", config.port != 0), ("tls", config.tls.port != 0), ("unix", has_unix_socket)];
    Vec::from_iter(all.into_iter().filter_map(|(name, is_on)| is_on.then_some(name))).join(" ")
}

/// The standard library keys its hasher from the kernel's random source.
fn random_seed() -> u64 {
    RandomState::new().hash_one(())
}
