//! The server's threads: a core for each shard, lazyfree, three for the files, one for
//! replication, one that trains dictionaries, and one that waits for signals. `workers` has those
//! for slow commands.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::CpuSet;
use nix::sys::signal::{SigSet, Signal};
use rondo_engine::{Core, Server};
use rondo_net::{Balancer, TlsContext};
use rondo_persist::Persistence;
use rondo_replication::Replicator;

use crate::backend::Backend;
use crate::error::Error;
use crate::limits;
use crate::reclaimer::Reclaimer;

/// As much as Redis's main thread has, for scripts and patterns that recurse.
const STACK_BYTES: usize = 8 << 20;
/// How long the other cores get to stop after the first. One may be held by a script.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// Threads that each hold a driver, and wait for a server to run.
///
/// An io_uring belongs to the thread that makes it, and any one thread may hit a limit and force
/// the fallback to epoll. So the server is made only once all threads have their drivers.
pub struct Cores {
    starters: Vec<Sender<Arc<Server>>>,
    /// Each core reports once that it has a driver, and once that it has stopped.
    reports: Receiver<Result<(), Error>>,
}

impl Cores {
    pub fn prepare(
        backend: Backend,
        balancer: &Balancer,
        tls: &TlsContext,
        placement: Option<&[CpuSet]>,
    ) -> Result<Cores, Error> {
        let (reporter, reports) = mpsc::channel();
        let mut starters = Vec::new();
        for (index, handle) in balancer.handles().iter().cloned().enumerate() {
            let (starter, start) = mpsc::channel();
            let (reporter, tls) = (reporter.clone(), tls.clone());
            let cpus = placement.map(|placement| placement[index]);
            spawn(format!("shard-{index}"), move || {
                cpus.inspect(|cpus| limits::pin_this_thread(index, cpus));
                // A channel is closed only when the main thread has given these cores up.
                let mut driver = match backend.open(handle, tls) {
                    Ok(driver) => driver,
                    Err(error) => return drop(reporter.send(Err(error))),
                };
                let (Ok(()), Ok(server)) = (reporter.send(Ok(())), start.recv()) else { return };
                let (mut core, mut reclaimer) = (Core::new(&server, index), Reclaimer::new());
                rondo_store::heap::use_thread_cache(true);
                while !server.is_stopping() {
                    core.turn(&mut *driver);
                    reclaimer.after_turn(&server);
                }
                // The process is about to end, which frees a shard faster than dropping it would.
                std::mem::forget(core);
                drop(reporter.send(Ok(())));
            })?;
            starters.push(starter);
        }
        reports.iter().take(starters.len()).collect::<Result<(), _>>()?;
        Ok(Cores { starters, reports })
    }

    pub fn start(&self, server: &Arc<Server>) {
        for starter in &self.starters {
            starter.send(Arc::clone(server)).expect("a core waits for its server");
        }
    }

    pub fn wait_until_stopped(self, balancer: &Balancer) {
        drop(self.reports.recv());
        balancer.handles().iter().for_each(rondo_engine::io::Waker::wake);
        let deadline = Instant::now() + STOP_GRACE;
        for _ in 1..self.starters.len() {
            drop(self.reports.recv_timeout(deadline.saturating_duration_since(Instant::now())));
        }
    }
}

pub fn start_lazyfree(server: &Arc<Server>) -> Result<(), Error> {
    let server = Arc::clone(server);
    spawn("lazyfree".to_owned(), move || server.free_lazily())
}

pub fn start_trainer(server: &Arc<Server>) -> Result<(), Error> {
    let server = Arc::clone(server);
    spawn("compression".to_owned(), move || server.train_dictionaries())
}

pub fn start_persistence(persistence: &Arc<Persistence>, backend: Backend) -> Result<(), Error> {
    let start = |name: &'static str, work: fn(&Persistence)| {
        let persistence = Arc::clone(persistence);
        spawn(name.to_owned(), move || {
            if backend == Backend::IoUring
                && let Err(error) = rondo_persist::disk::use_io_uring()
            {
                log::info!("The {name} thread makes plain file calls: {error}");
            }
            work(&persistence);
        })
    };
    start("storage", Persistence::run_storage).and(start("sync", Persistence::run_sync))?;
    // Replies wait for this thread, and a plain call is the shortest way to the page cache.
    let persistence = Arc::clone(persistence);
    spawn("append".to_owned(), move || persistence.run_append())
}

pub fn start_migrate_worker(server: &Server, tls: TlsContext) -> Result<(), Error> {
    let (queue, work) = rondo_net::migrate_worker(tls);
    server.set_migrate_client(queue);
    spawn("courier".to_owned(), work)
}

pub fn start_replicator(replicator: Arc<Replicator>) -> Result<(), Error> {
    spawn("replication".to_owned(), move || replicator.run())
}

/// Call this before any thread is started, so that all inherit it. A hang-up is ignored as in
/// Redis, and a file that passes its size limit becomes an error of the write.
pub fn block_signals() -> Result<(), Error> {
    let signals = stop_signals() | Signal::SIGHUP | Signal::SIGXFSZ;
    signals.thread_block().map_err(Error::doing("block signals"))
}

pub fn start_signal_handler(server: &Arc<Server>) -> Result<(), Error> {
    let server = Arc::clone(server);
    spawn("signals".to_owned(), move || {
        while let Ok(signal) = stop_signals().wait() {
            log::warn!("Received {signal} scheduling shutdown...");
            let disk = &server.config().disk;
            server.request_shutdown(if signal == Signal::SIGINT {
                disk.on_sigint
            } else {
                disk.on_sigterm
            });
        }
    })
}

pub fn stop_signals() -> SigSet {
    Signal::SIGTERM | Signal::SIGINT
}

pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = thread::Builder::new().name(name).stack_size(STACK_BYTES).spawn(work);
    thread.map(drop).map_err(Error::doing("start a thread"))
}
