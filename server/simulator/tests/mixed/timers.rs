//! How long things last around a step of the clock, on a server that has nothing else to do.

use std::time::Duration;

use rondo_testkit::Frame;

use crate::world::World;

const LENGTH_MS: u64 = 50;
/// The cores' own steps take simulated time too.
const LATENESS_MAX_MS: u64 = 20;

/// A command that starts a timer of [`LENGTH_MS`], and one that is answered when that is over.
const TIMERS: [[&str; 2]; 5] = [
    ["PING", "BLPOP none 0.05"],
    ["PING", "BLPOP none nothing never 0.05"],
    ["CLIENT PAUSE 50 ALL", "PING"],
    ["CLIENT PAUSE 50 WRITE", "DEL none"],
    ["LEASE.GET timed 50", "LEASE.GET timed 1 WAIT 0"],
];

impl World {
    pub fn check_timers(&mut self) {
        // No reply then waits for a thread that runs in real time.
        self.check("CONFIG SET appendonly no", "+OK");
        for timer in TIMERS {
            self.step_clock();
            self.assert_lasts(timer, 0);
            self.assert_lasts(timer, -3_600_000);
            // The timer is over, and another step back must not revive it.
            self.machine.simulation.step_wall_clock(-3_600_000);
            assert!(self.time_ms(|world| _ = world.call_in_silence("DEL none")) < LATENESS_MAX_MS);
        }
        self.step_clock();
        let wall_ms = self.machine.simulation.wall_us() / 1000;
        self.call_in_silence("SET relative 1 PX 50");
        self.call_in_silence(&format!("SET absolute 1 PXAT {}", wall_ms + LENGTH_MS));
        assert_eq!(self.call_in_silence("EXISTS relative absolute").integer(), 2);
        self.machine.simulation.let_pass(Duration::from_millis(LENGTH_MS + LATENESS_MAX_MS));
        assert_eq!(self.call_in_silence("EXISTS relative absolute").integer(), 0);
    }

    /// The clock steps by `step_ms` between the two commands.
    fn assert_lasts(&mut self, [start, wait]: [&str; 2], step_ms: i64) {
        self.call_in_silence("DEL timed");
        let lasted_ms = self.time_ms(|world| {
            world.call_in_silence(start);
            world.machine.simulation.step_wall_clock(step_ms);
            world.call_in_silence(wait);
        });
        let expected_ms = LENGTH_MS - 2..LENGTH_MS + LATENESS_MAX_MS;
        assert!(
            expected_ms.contains(&lasted_ms),
            "{start}, {wait}: {lasted_ms} ms, step {step_ms}"
        );
    }

    fn time_ms(&mut self, work: impl FnOnce(&mut World)) -> u64 {
        let start = self.now();
        work(self);
        (self.now().us - start.us) / 1000
    }

    /// Lets only simulated time pass, so that the load on the host does not count.
    fn call_in_silence(&mut self, line: &str) -> Frame {
        let (mut connection, line) = (self.machine.connect(), self.spell(line));
        self.machine.send(&connection, &[&line]);
        let deadline_us = self.now().us + 1_000_000;
        while self.now().us < deadline_us {
            if let Some(reply) = self.machine.try_read(&mut connection) {
                assert!(!matches!(reply, Frame::Error(_)), "{line} gave {reply}");
                return reply;
            }
            if !self.machine.simulation.step() {
                self.machine.simulation.let_pass(Duration::from_micros(200));
            }
        }
        panic!("{line} is not answered");
    }
}
