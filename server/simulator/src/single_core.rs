//! One core on the calling thread, which runs every command in place.

use std::sync::atomic::Ordering;

use rondo_engine::Core;
use rondo_model::SocketId;

use crate::host::SimulatedServer;

pub struct SingleCore {
    host: SimulatedServer,
    core: Core,
}

impl Default for SingleCore {
    fn default() -> Self {
        let host = SimulatedServer::new(1, -1, 64, 0);
        SingleCore { core: Core::new(&host.server, 0), host }
    }
}

impl SingleCore {
    pub fn connect(&mut self) -> SocketId {
        self.host.drivers[0].state().open()
    }

    pub fn set_time_us(&mut self, time_us: u64) {
        self.host.clock_us.store(time_us, Ordering::Relaxed);
    }

    pub fn write(&mut self, socket: SocketId, bytes: &[u8]) {
        self.host.drivers[0].state().write(socket, bytes);
    }

    /// Turns the core until it would sleep.
    pub fn run(&mut self) {
        loop {
            self.core.turn(&mut self.host.drivers[0]);
            if self.core.is_idle() {
                return;
            }
        }
    }

    pub fn read(&mut self, socket: SocketId) -> Vec<u8> {
        self.host.drivers[0].state().read(socket)
    }
}
