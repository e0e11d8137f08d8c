//! What happens to the server while its clients work. Each may begin while any other lasts.

use rondo_simulator::Faults;

use crate::history::ROUNDING_US;
use crate::world::{Standstill, World};

/// An event that is listed twice is twice as likely.
const EVENTS: &[fn(&mut World)] = &[
    World::pause,
    World::pause,
    World::unpause,
    World::change_role,
    World::promote,
    World::promote,
    World::save,
    World::rewrite,
    World::break_disk,
    World::stall_disk,
    World::repair_disk,
    World::repair_disk,
    World::step_clock,
    World::step_clock,
    World::take_image,
];

impl World {
    pub fn cause_event(&mut self) {
        self.rng.choice(EVENTS).unwrap()(self);
    }

    pub fn end_faults(&mut self) {
        self.unpause();
        self.promote();
        self.repair_disk();
        self.take_image();
    }

    fn pause(&mut self) {
        let (ms, mode) = (self.rng.u64(5..80), self.rng.choice(["WRITE", "WRITE", "ALL"]).unwrap());
        let until_us = self.now().us + ms * 1000 - ROUNDING_US;
        self.check(&format!("CLIENT PAUSE {ms} {mode}"), "+OK");
        self.pause = Some(Standstill { until_us, appended_bytes: self.appended_bytes() });
    }

    fn unpause(&mut self) {
        self.pause = None;
        self.check("CLIENT UNPAUSE", "+OK");
    }

    fn change_role(&mut self) {
        if self.replica.is_some() {
            return self.promote();
        }
        self.check("REPLICAOF 127.0.0.1 1", "+OK");
        self.replica =
            Some(Standstill { until_us: u64::MAX, appended_bytes: self.appended_bytes() });
    }

    fn promote(&mut self) {
        if self.replica.take().is_some() {
            self.check("REPLICAOF NO ONE", "+OK");
        }
    }

    /// The image keeps the snapshot that this one replaces.
    fn save(&mut self) {
        self.take_image();
        self.call("BGSAVE SCHEDULE");
    }

    fn rewrite(&mut self) {
        self.call("BGREWRITEAOF");
    }

    /// The fault ends by itself, since even the operator's replies may have to wait for the disk.
    fn break_disk(&mut self) {
        let is_full = self.rng.bool();
        println!("  the disk {}", if is_full { "is full" } else { "fails to sync" });
        self.history.is_disk_broken = true;
        self.disk.set_faults(Faults { is_full, fails_syncs: !is_full, ..Faults::default() });
        self.disk_heals_at_us = Some(self.now().us + self.rng.u64(5_000..100_000));
    }

    /// The server would try again by itself, but only after seconds of real time.
    fn repair_disk(&mut self) {
        self.disk.set_faults(Faults::default());
        self.run_until(|world| {
            let report = world.machine.call("INFO persistence").text();
            if report.contains("_in_progress:1") {
                return None;
            } else if report.contains("aof_last_write_status:err") {
                world.machine.call("BGREWRITEAOF");
            } else if report.contains("rdb_last_bgsave_status:err") {
                world.machine.call("BGSAVE");
            } else if !world.machine.refuses_writes() {
                return Some(());
            }
            None
        });
        self.history.is_disk_broken = false;
    }

    /// A read of a key that nobody writes is answered meanwhile, and no reply shows too much.
    fn stall_disk(&mut self) {
        self.repair_disk();
        println!("  the disk stalls");
        self.disk_heals_at_us = None;
        self.disk.set_faults(Faults { stalls_syncs: true, ..Faults::default() });
        self.serve_clients();
        self.check("GET unwritten", "nil");
        self.take_image();
        self.disk.set_faults(Faults::default());
    }

    /// A step forward may cut short what began before it, as in Redis. A step back may not.
    pub fn step_clock(&mut self) {
        let step_ms = self.rng.choice([-86_400_000, -5_000, -20, 20, 3_600_000]).unwrap();
        println!("  the clock steps by {step_ms} ms");
        self.machine.simulation.step_wall_clock(step_ms);
        self.history.note_clock_step(step_ms);
        self.pause.take_if(|_| step_ms > 0);
        self.pause.iter_mut().for_each(|pause| pause.until_us -= ROUNDING_US);
    }

    /// A server refuses a file with records after a hole, so such a disk keeps only what is synced.
    fn take_image(&mut self) {
        println!("  image {}", self.images.len());
        let image = self.disk.after_power_loss();
        let image = if self.disk.has_holes() { self.disk.only_synced() } else { image };
        let now = self.now();
        self.images.push((image, now));
    }
}
