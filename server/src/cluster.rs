//! Cluster mode in the process: `nodes.conf`, the bus's listeners and the control thread.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use rondo_cluster::{ClusterRuntime, LoadedState, SaveFile};
use rondo_config::{Config, given};
use rondo_engine::Server;
use rondo_migration::Migrator;
use rondo_net::{Balancer, ListenError, Listeners, TlsContext, TlsError};

use crate::backend::Backend;
use crate::error::Error;
use crate::{files, threads};

/// Each takes one of the descriptors that are kept back from clients.
const MOST_UNCLOSED_FILES: usize = 4;

/// A node that has its file and its port, and no server yet.
pub struct ClusterSetup {
    loaded: LoadedState,
    store: SaveFile,
    path: PathBuf,
    port: u16,
    balancer: Balancer,
    listeners: Listeners,
}

/// A node with a control thread.
pub struct ClusterThread {
    runtime: Arc<ClusterRuntime>,
    path: PathBuf,
    starter: Sender<()>,
}

impl ClusterSetup {
    /// Gives `None` outside cluster mode.
    pub fn open(config: &mut Config) -> Result<Option<ClusterSetup>, Error> {
        if !config.cluster.is_enabled {
            return Ok(None);
        }
        let port = rondo_cluster::bus_port(config).ok_or(Error::NoBusPort)?;
        let authorities = given(&config.tls.ca_cert_file).or(given(&config.tls.ca_cert_dir));
        if config.cluster.uses_tls && authorities.is_none() {
            return Err(TlsError::Missing("tls-ca-cert-file or tls-ca-cert-dir for the bus").into());
        }
        let path = config.dir.join(&config.cluster.file);
        let locked = lock(&path)?;
        let content = files::read_bounded(&locked).map_err(Error::about("read", &path))?;
        let loaded = LoadedState::read(&content, config, port, crate::random_seed())
            .map_err(|cause| Error::Nodes { file: path.display().to_string(), cause })?;
        let store = saver(path.clone(), locked)?;
        let balancer = Balancer::new(1).map_err(Error::doing("make an eventfd"))?;
        let mut listeners = Listeners::new(balancer.clone());
        listen(&mut listeners, config, port)?;
        Ok(Some(ClusterSetup { loaded, store, path, port, balancer, listeners }))
    }

    /// The control thread has its driver on return, and waits for [`ClusterThread::start`].
    pub fn attach(
        self,
        server: &Arc<Server>,
        backend: Backend,
        tls: TlsContext,
    ) -> Result<ClusterThread, Error> {
        let ClusterSetup { loaded, store, path, port, balancer, mut listeners } = self;
        let handle = balancer.handles()[0].clone();
        let runtime = ClusterRuntime::attach(server, loaded, store, Box::new(handle.clone()));
        let ((starter, start), (reporter, report)) = (mpsc::channel(), mpsc::channel());
        let cluster_thread = ClusterThread { runtime: Arc::clone(&runtime), path, starter };
        cluster_thread.save()?;
        let launcher = Migrator::attach(server, &runtime, tls.clone(), crate::random_seed());
        threads::spawn("migration".to_owned(), launcher)?;

        let server = Arc::clone(server);
        threads::spawn("control".to_owned(), move || {
            let mut driver = match backend.open(handle, tls.strict()) {
                Ok(driver) => driver,
                Err(error) => return drop(reporter.send(error)),
            };
            drop(reporter);
            let Ok(()) = start.recv() else { return };
            let mut applied = server.config();
            runtime.run(&mut *driver, || {
                let old = std::mem::replace(&mut applied, server.config());
                if !Arc::ptr_eq(&old, &applied)
                    && let Err(error) = listen(&mut listeners, &applied, port)
                {
                    log::warn!("{error}");
                }
            });
        })?;
        report.recv().map_or(Ok(cluster_thread), Err)
    }
}

impl ClusterThread {
    pub fn start(&self) {
        self.starter.send(()).expect("the control thread waits for this");
    }

    pub fn save(&self) -> Result<(), Error> {
        self.runtime.save().map_err(Error::about("write", &self.path))
    }
}

/// A version that is a new file is locked before it takes the name. Closing the old one frees
/// its blocks, which may wait for the disk, so another thread does that.
fn saver(path: PathBuf, mut locked: File) -> Result<SaveFile, Error> {
    let (closer, old_files) = mpsc::sync_channel(MOST_UNCLOSED_FILES);
    threads::spawn("closer".to_owned(), move || old_files.into_iter().for_each(drop))?;
    Ok(Box::new(move |content, syncs| {
        let new = files::replace_with(&path, content, syncs, |file| Ok(file.try_lock()?))?;
        let Some(new) = new else { return Ok(()) };
        closer.send(std::mem::replace(&mut locked, new)).map_err(io::Error::other)
    }))
}

fn lock(path: &Path) -> Result<File, Error> {
    let opened = File::options().read(true).append(true).create(true).open(path);
    let file = opened.map_err(Error::about("open", path))?;
    match file.try_lock().map_err(io::Error::from) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(Error::NodesInUse(path.display().to_string()))
        }
        outcome => outcome.map(|()| file).map_err(Error::about("lock", path)),
    }
}

/// The bus listens on the addresses that clients use, with one port of one kind.
fn listen(listeners: &mut Listeners, config: &Config, port: u16) -> Result<(), ListenError> {
    let mut bus = Config { unixsocket: PathBuf::new(), ..config.clone() };
    (bus.port, bus.tls.port) = if config.cluster.uses_tls { (0, port) } else { (port, 0) };
    listeners.apply(&bus)
}
