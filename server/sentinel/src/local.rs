//! This Sentinel's own state, which all of its masters share: identity, epoch, time and events.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::client::Client;
use crate::group::MasterGroup;
use crate::host::{Host, Level, Setup, SocketId};
use crate::link::Link;
use crate::options::SentinelOptions;
use crate::scripts::ScriptJob;
use crate::timing::{DEFAULT_TIMING, Period, Timing};

pub const ID_LEN: usize = 40;

pub struct LocalSentinel {
    pub host: Box<dyn Host>,
    pub setup: Setup,
    pub options: SentinelOptions,
    pub timing: Timing,
    pub random: Rng,
    pub id: String,
    pub run_id: String,
    pub current_epoch: u64,
    /// Whether the file lacks a change. No vote is given or asked for meanwhile, because a crash
    /// would forget it.
    pub is_unsaved: bool,
    pub denies_script_changes: bool,

    /// Time since the start. It follows the clock forwards only, so that timers survive a jump.
    pub now_ms: u64,
    clock_ms: u64,
    pub tilted_ms: Option<u64>,
    pub tilt_count: u64,

    pub clients: BTreeMap<SocketId, Client>,
    pub last_client_id: u64,
    pub command_count: u64,
    /// The name of the master that each link belongs to.
    pub links: BTreeMap<SocketId, String>,
    pub scripts: Vec<ScriptJob>,

    pub crashes_after_election: bool,
    pub crashes_after_promotion: bool,
    pub is_crashing: bool,
    pub is_stopping: bool,
}

impl LocalSentinel {
    pub fn new(setup: Setup, host: Box<dyn Host>) -> LocalSentinel {
        let mut random = Rng::with_seed(setup.seed);
        let mut new_id = || (0..ID_LEN).map(|_| random.digit(16)).collect();
        LocalSentinel {
            id: new_id(),
            run_id: new_id(),
            clock_ms: host.clock_ms(),
            host,
            setup,
            options: SentinelOptions::default(),
            timing: DEFAULT_TIMING,
            random,
            current_epoch: 0,
            is_unsaved: false,
            denies_script_changes: true,
            now_ms: 0,
            tilted_ms: None,
            tilt_count: 0,
            clients: BTreeMap::new(),
            last_client_id: 0,
            command_count: 0,
            links: BTreeMap::new(),
            scripts: Vec::new(),
            crashes_after_election: false,
            crashes_after_promotion: false,
            is_crashing: false,
            is_stopping: false,
        }
    }

    pub fn period_ms(&self, period: Period) -> u64 {
        self.timing[period as usize].1
    }

    pub fn since(&self, then_ms: u64) -> u64 {
        self.now_ms.saturating_sub(then_ms)
    }

    /// Whether something is recent: it has happened, and at most `age_ms` ago.
    pub fn is_within(&self, then_ms: Option<u64>, age_ms: u64) -> bool {
        then_ms.is_some_and(|then_ms| self.since(then_ms) <= age_ms)
    }

    /// After a jump of the clock or a stall, every instance looks as if it had been silent. In
    /// TILT a Sentinel goes on asking, but draws no conclusions.
    pub fn read_clock(&mut self) {
        let earlier_ms = std::mem::replace(&mut self.clock_ms, self.host.clock_ms());
        let passed_ms = self.clock_ms.checked_sub(earlier_ms);
        self.now_ms += passed_ms.unwrap_or(0);
        if passed_ms.is_none_or(|passed_ms| passed_ms > self.period_ms(Period::TiltTrigger)) {
            self.tilted_ms = Some(self.now_ms);
            self.tilt_count += 1;
            self.emit(Level::Warning, "+tilt", "#tilt mode entered");
        }
    }

    pub fn end_tilt_if_due(&mut self) {
        if self.is_tilted() && !self.is_within(self.tilted_ms, self.period_ms(Period::Tilt)) {
            self.tilted_ms = None;
            self.emit(Level::Warning, "-tilt", "#tilt mode exited");
        }
    }

    pub fn is_tilted(&self) -> bool {
        self.tilted_ms.is_some()
    }

    /// Logs an event, and publishes it on the channel of its kind.
    pub fn emit(&mut self, level: Level, kind: &str, text: &str) {
        self.host.log(level, &format!("{kind} {text}"));
        self.publish(kind, text);
    }

    pub fn group_of<'a>(
        &self,
        socket: SocketId,
        groups: &'a mut BTreeMap<String, MasterGroup>,
    ) -> Option<&'a mut MasterGroup> {
        groups.get_mut(self.links.get(&socket)?)
    }

    pub fn close_link(&mut self, link: Option<Link>) {
        if let Some(Link { socket, .. }) = link {
            self.links.remove(&socket);
            self.host.close(socket);
        }
    }
}
