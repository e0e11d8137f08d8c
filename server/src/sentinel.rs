//! Runs a [`Sentinel`] on one thread, with the socket driver that a core would use.

mod access;
mod system;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rondo_config::{Config, Directive};
use rondo_engine::io::Events;
use rondo_model::{Endpoints, SocketId};
use rondo_net::Balancer;
use rondo_sentinel::{Sentinel, Setup};

use self::system::System;
use crate::backend::Backend;
use crate::error::Error;
use crate::platform::{self, Network};
use crate::service::Service;
use crate::{VERSION, files, limits, threads};

pub fn serve(mut config: Config) -> Result<(), Error> {
    let path = config.file.clone().ok_or(Error::SentinelUsage)?;
    let file = files::read(&path).map_err(Error::about("read", &path))?;
    // These steps may fork, so they come before the first thread.
    let mut service = Service::start(&config)?;
    log::info!("Rondo {VERSION} is starting as a Sentinel");
    platform::log_unused_lines(&config);
    limits::make_room_for_clients(&mut config)?;
    let backend = Backend::first_choice(config.io_backend)?;
    threads::block_signals()?;

    let balancer = Balancer::new(1).map_err(Error::doing("make an eventfd"))?;
    let network = Network::open(&config, balancer.clone())?;
    let open = |backend: Backend| backend.open(balancer.handles()[0].clone(), network.tls.clone());
    let driver =
        open(backend).or_else(|error| open(Backend::fall_back(config.io_backend, error)?))?;
    let driver = Rc::new(RefCell::new(driver));
    service.write_pid_file(&config);
    let is_signalled = watch_signals()?;

    let uses_tls = value_of(&config, "tls-replication") == "yes";
    let setup = setup(&config, uses_tls);
    let system =
        System { driver: driver.clone(), config, uses_tls, path: path.clone(), file: file.clone() };
    let mut sentinel = Sentinel::new(&file, setup, Box::new(system))
        .map_err(|cause| Error::Sentinel { file: path.display().to_string(), cause })?;
    log::info!("Ready to accept connections");
    service.announce_ready();

    while !sentinel.is_stopping() && !is_signalled.load(Ordering::Relaxed) {
        let (wait, mut events) = (sentinel.tick(), EventBuffer::default());
        driver.borrow_mut().poll(Some(wait), &mut events);
        events.0.into_iter().for_each(|event| event(&mut sentinel));
    }
    network.close();
    log::warn!("Sentinel is now ready to exit, bye bye...");
    Ok(())
}

fn watch_signals() -> Result<Arc<AtomicBool>, Error> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_signalled);
    threads::spawn("signals".to_owned(), move || {
        flag.store(threads::stop_signals().wait().is_ok(), Ordering::Relaxed);
    })?;
    Ok(is_signalled)
}

fn value_of(config: &Config, name: &str) -> String {
    Directive::find(name.as_bytes()).map(|row| (row.print)(config)).unwrap_or_default()
}

fn setup(config: &Config, uses_tls: bool) -> Setup {
    let file = config.file.iter().map(|path| path.display().to_string()).collect();
    let renames = config.renamed_commands.changes();
    Setup {
        port: if uses_tls && config.tls.port != 0 { config.tls.port } else { config.port },
        max_clients: config.maxclients,
        protected_mode: config.protected_mode,
        requirepass: config.requirepass.0.clone(),
        renames: renames.map(|(name, command)| (command.name, name.to_vec())).collect(),
        log_level: value_of(config, "loglevel"),
        statements: config.sentinel_statements.clone().unwrap_or_default(),
        redis_version: rondo_model::REDIS_VERSION,
        facts: vec![
            ("rondo_version", VERSION.to_owned()),
            ("process_id", std::process::id().to_string()),
            ("config_file", file),
        ],
        seed: crate::random_seed(),
    }
}

type SocketEvent = Box<dyn FnOnce(&mut Sentinel)>;

/// Holds the events of one poll until it is over, since the Sentinel answers through the driver.
#[derive(Default)]
struct EventBuffer(Vec<SocketEvent>);

impl Events for EventBuffer {
    fn opened(&mut self, socket: SocketId, Endpoints { peer, local, is_local, .. }: Endpoints) {
        let endpoints = rondo_sentinel::Endpoints { peer, local, is_local };
        self.0.push(Box::new(move |sentinel| sentinel.opened(socket, endpoints)));
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        let bytes = bytes.to_vec();
        self.0.push(Box::new(move |sentinel| sentinel.received(socket, &bytes)));
    }

    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        self.0.push(Box::new(move |sentinel| sentinel.sent(socket, byte_count)));
    }

    fn ended(&mut self, socket: SocketId) {
        self.0.push(Box::new(move |sentinel| sentinel.ended(socket)));
    }

    fn failed(&mut self, socket: SocketId) {
        self.0.push(Box::new(move |sentinel| sentinel.failed(socket)));
    }
}
