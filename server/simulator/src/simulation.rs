//! Many cores, of which the seed picks one at a time.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use rondo_config::settings::Settings;
use rondo_engine::io::Driver;
use rondo_engine::{Core, Server, Task};
use rondo_model::SocketId;

use crate::host::SimulatedServer;
use crate::scheduler::ScheduledThread;

/// A simulation that has not come to rest after this many steps never will.
const STEPS_MAX: usize = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    core: usize,
    id: SocketId,
}

/// The client and the time of each command that has run, by round and index.
type Trace = BTreeMap<(u64, u32), (Socket, u64)>;

pub struct Simulation {
    pub rng: fastrand::Rng,
    /// A step lets up to this much time pass. With long steps, whatever waits is soon late.
    pub step_max_us: u64,
    host: SimulatedServer,
    cores: Vec<ScheduledThread>,
    /// A core that is picked seldom, so that it lags and fills the ring.
    laggard: usize,
    trace: Arc<Mutex<Trace>>,
}

impl Simulation {
    /// Every command that can leave its shard does.
    pub fn new(seed: u64, shards: usize, ring_capacity: usize) -> Simulation {
        Simulation::on(SimulatedServer::new(shards, 0, ring_capacity, seed), seed)
    }

    pub fn with_settings(seed: u64, settings: Settings, ring_capacity: usize) -> Simulation {
        Simulation::on(SimulatedServer::with_settings(settings, ring_capacity, seed), seed)
    }

    fn on(host: SimulatedServer, seed: u64) -> Simulation {
        let trace = Arc::<Mutex<Trace>>::default();
        let record = Arc::clone(&trace);
        host.server.trace(Box::new(move |position, time_us, address| {
            let socket = Socket { core: address.core, id: address.socket };
            record
                .lock()
                .expect("no core panics with the lock")
                .insert((position.round, position.index), (socket, time_us));
        }));
        let spawn = |index: usize| {
            let (server, mut driver) = (Arc::clone(&host.server), host.drivers[index].clone());
            ScheduledThread::spawn(move || {
                let mut core = Core::new(&server, index);
                while !server.is_stopping() {
                    core.turn(&mut driver);
                }
            })
        };
        let cores = (0..host.drivers.len()).map(spawn).collect();
        let rng = fastrand::Rng::with_seed(seed);
        Simulation { rng, step_max_us: 20, host, cores, laggard: 0, trace }
    }

    pub fn server(&self) -> &Arc<Server> {
        &self.host.server
    }

    /// Has every value compressed from the next round on, under dictionaries that keep changing.
    pub fn force_compression(&mut self) {
        self.server().submit(Task::with_all_shards(self.server(), |cx| {
            cx.change_settings(|settings| {
                Arc::make_mut(&mut settings.config).memory.compresses_values = true;
                settings.forces_compression = true;
            });
        }));
    }

    /// Opens a connection on any core.
    pub fn connect(&mut self) -> Socket {
        let core = self.rng.usize(..self.cores.len());
        Socket { core, id: self.host.drivers[core].state().open() }
    }

    pub fn write(&mut self, socket: Socket, bytes: &[u8]) {
        self.host.drivers[socket.core].state().write(socket.id, bytes);
    }

    pub fn read(&mut self, socket: Socket) -> Vec<u8> {
        self.host.drivers[socket.core].state().read(socket.id)
    }

    pub fn cut(&mut self, socket: Socket) {
        self.host.drivers[socket.core].state().cut(socket.id);
    }

    pub fn let_pass(&mut self, time: std::time::Duration) {
        self.host.clock_us.fetch_add(time.as_micros() as u64, Ordering::Relaxed);
    }

    /// The time on a clock that never steps.
    pub fn monotonic_us(&self) -> u64 {
        self.host.clock_us.load(Ordering::Relaxed)
    }

    pub fn wall_us(&self) -> u64 {
        self.host.drivers[0].now_us()
    }

    pub fn step_wall_clock(&mut self, step_ms: i64) {
        self.host.wall_offset_us.fetch_add(step_ms * 1000, Ordering::Relaxed);
    }

    /// Runs one core up to its next chance to be interrupted, or a worker's job. Returns false if all sleep.
    pub fn step(&mut self) -> bool {
        let now_us =
            self.host.clock_us.fetch_add(self.rng.u64(..self.step_max_us), Ordering::Relaxed);
        if self.rng.u8(..) == 0 {
            self.laggard = self.rng.usize(..self.cores.len());
        }
        let is_runnable = |&core: &usize| self.host.drivers[core].state().is_runnable(now_us);
        let mut runnable: Vec<_> = (0..self.cores.len()).filter(is_runnable).collect();
        if runnable.len() > 1 && self.rng.u8(..16) > 0 {
            runnable.retain(|&core| core != self.laggard);
        }
        if (runnable.is_empty() || self.rng.u8(..32) == 0)
            && self.host.jobs.run_one(|count| self.rng.usize(..count))
        {
            return true;
        }
        self.rng.choice(runnable).inspect(|&core| self.cores[core].resume()).is_some()
    }

    /// Steps, and lets time pass, until all cores sleep with no alarm. A wake-up that was lost
    /// then shows as a reply that never came.
    pub fn settle(&mut self) {
        for _ in 0..STEPS_MAX {
            if self.step() {
                continue;
            }
            let alarms = self.host.drivers.iter().filter_map(|driver| driver.state().alarm_us);
            let Some(alarm_us) = alarms.min().filter(|&alarm_us| alarm_us < u64::MAX) else {
                return;
            };
            self.host.clock_us.fetch_max(alarm_us, Ordering::Relaxed);
        }
        panic!("the cores never come to rest");
    }

    /// The client and the time of each command that has run, in position order. Commands that
    /// were only queued have no position.
    pub fn history(&self) -> Vec<(Socket, u64)> {
        self.trace.lock().expect("no core panics with the lock").values().copied().collect()
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.host.server.stop();
        let threads: Vec<_> = self.cores.drain(..).map(ScheduledThread::release).collect();
        // A core's panic has already failed the step that ran it.
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
