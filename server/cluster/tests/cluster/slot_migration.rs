//! The real state machines of atomic slot migration on the real bus, with a fault at a random step.
//!
//! The slots' keys are modelled as a set of writes, which each host keeps across a restart. A master
//! acknowledges a write once its replica, if it has one, has it, so a plain failover loses none, and any loss is the
//! migration's. `RONDO_SEEDS` sets how many seeds are run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rondo_cluster::SlotSet;
use rondo_cluster::protocol::{Bus, FailoverMode};
use rondo_migration::protocol::{
    Export, ExportAction, ExportEvent, ExportRules, Failure, Import, ImportAction, ImportEvent,
    Message, Outcome,
};

use crate::world::{World, rules};

const TIMEOUT_MS: u64 = 1000;
const SILENCE_MS: u64 = 3000;
const SLOTS: [usize; 2] = [7, 8];
const HOST_COUNT: usize = 6;
const MIGRATION_COUNT: usize = 6;

type Writes = BTreeSet<u64>;

enum Segment {
    Writes(Writes),
    Message(Message),
    Close,
}

/// One end of a migration. Its machine is gone once it has finished or its host has crashed.
struct Side<Machine> {
    host: usize,
    machine: Option<Machine>,
    /// What it has sent, and has yet to arrive.
    sent: VecDeque<Segment>,
    /// The source holds its writes, or the target waits for its replica.
    is_waiting: bool,
}

impl<Machine> Side<Machine> {
    fn new(host: usize, machine: Machine) -> Self {
        Side { host, machine: Some(machine), sent: VecDeque::new(), is_waiting: false }
    }

    fn end(&mut self) {
        (self.machine, self.is_waiting) = (None, false);
        self.sent.push_back(Segment::Close);
    }
}

struct Migration {
    source: Side<Export>,
    target: Side<Import>,
    /// How many actions the machines have asked for, besides acknowledgements.
    step_count: usize,
}

struct Scene {
    world: World,
    data: [Writes; HOST_COUNT],
    acknowledged: Writes,
    migration: Option<Migration>,
    endings: BTreeMap<String, usize>,
}

impl Scene {
    fn owns(&self, host: usize) -> bool {
        let bus = self.world.hosts[host].bus.as_ref();
        bus.is_some_and(|bus| bus.table().owner(SLOTS[0]) == Some(bus.my_key()))
    }

    /// The replica that is in touch with `master`.
    fn replica_of(&self, master: usize) -> Option<usize> {
        let follows = |&host: &usize| self.world.master_of(host) == Some(master);
        (0..HOST_COUNT).filter(follows).find(|&host| self.world.network.reaches(host, master))
    }

    fn begin(&mut self) {
        let source =
            (0..HOST_COUNT).find(|&host| self.owns(host)).expect("the slots have an owner");
        let is_other_master =
            |&host: &usize| host != source && self.world.bus(host).me().is_master();
        let others = Vec::from_iter((0..HOST_COUNT).filter(is_other_master));
        let target = others[self.world.network.rng.usize(..others.len())];
        let (slots, now_ms) = (SlotSet::from_iter(SLOTS), self.world.network.now_ms);
        let rules = ExportRules {
            silence_timeout_ms: SILENCE_MS,
            pause_timeout_ms: SILENCE_MS,
            backlog_bytes: 0,
        };
        let export = Export::new(slots.clone(), self.world.id(target), rules, now_ms);
        let import = Import::new(slots, self.world.id(source), SILENCE_MS, now_ms);
        let (mut source, target) = (Side::new(source, export), Side::new(target, import));
        source.sent.extend(Export::GREETING.map(Segment::Message));
        source.sent.push_back(Segment::Writes(self.data[source.host].clone()));
        self.data[target.host].clear();
        self.migration = Some(Migration { source, target, step_count: 0 });
        self.tell_source(ExportEvent::SnapshotSent);
    }

    fn migration(&mut self) -> &mut Migration {
        self.migration.as_mut().expect("a migration has begun")
    }

    fn tell_source(&mut self, event: ExportEvent) {
        let Some(Migration { source, step_count, .. }) = &mut self.migration else { return };
        let Some(machine) = &mut source.machine else { return };
        let Some(action) = self.world.command(source.host, |bus| machine.handle(event, bus)) else {
            return;
        };
        *step_count += usize::from(action != ExportAction::Send(Message::Ack));
        match action {
            ExportAction::Send(message) => source.sent.push_back(Segment::Message(message)),
            ExportAction::Pause => {
                source.is_waiting = true;
                self.tell_source(ExportEvent::StreamSent);
            }
            ExportAction::Finish(outcome) => {
                *self.endings.entry(format!("{outcome:?}")).or_default() += 1;
                source.end();
            }
        }
    }

    /// With `is_fragile` the target dies as soon as it has saved a claim.
    fn tell_target(&mut self, event: ImportEvent, is_fragile: bool) {
        let Some(Migration { target, step_count, .. }) = &mut self.migration else { return };
        let Some(machine) = &mut target.machine else { return };
        let is_grant = matches!(event, ImportEvent::Received(Message::FailoverGranted { .. }));
        self.world.fragility = if is_fragile && is_grant { 1.0 } else { 0.0 };
        let action = self.world.command(target.host, |bus| machine.handle(event, bus));
        self.world.fragility = 0.0;
        let Some(action) = action else { return };
        *step_count += usize::from(action != ImportAction::Send(Message::Ack));
        match action {
            ImportAction::Send(message) => target.sent.push_back(Segment::Message(message)),
            ImportAction::Secure => target.is_waiting = true,
            ImportAction::TakeOver => {}
            ImportAction::Finish(outcome) => {
                target.sent.extend(machine.farewell(&outcome).map(Segment::Message));
                target.end();
            }
        }
        self.notice_crashes();
    }

    fn notice_crashes(&mut self) {
        let Some(Migration { source, target, .. }) = &mut self.migration else { return };
        if self.world.hosts[source.host].bus.is_none() && source.machine.is_some() {
            source.end();
        }
        if self.world.hosts[target.host].bus.is_none() && target.machine.is_some() {
            target.end();
        }
    }

    fn step(&mut self, span_ms: u64, is_fragile: bool) {
        self.world.run(span_ms);
        let Migration { source, target, .. } = self.migration();
        let (source, target) = (source.host, target.host);
        if self.world.network.reaches(source, target) {
            self.deliver(is_fragile);
        }
        self.tell_source(ExportEvent::Tick { backlog_bytes: 0 });
        self.tell_target(ImportEvent::Tick, false);
        for master in self.world.running() {
            // An import reaches the replica some time after the master.
            let is_due = self.world.network.rng.u8(..4) == 0;
            if let Some(replica) = self.replica_of(master).filter(|_| is_due) {
                self.data[replica] = self.data[master].clone();
                if master == target && std::mem::take(&mut self.migration().target.is_waiting) {
                    self.tell_target(ImportEvent::Secured, false);
                }
            }
            let needs_none = self.world.bus(master).electable_replica_count() == 0;
            if needs_none
                && master == target
                && std::mem::take(&mut self.migration().target.is_waiting)
            {
                self.tell_target(ImportEvent::Secured, false);
            }
            self.write(master);
        }
    }

    fn deliver(&mut self, is_fragile: bool) {
        let lost = || Outcome::Failed(Failure::TargetLost);
        for _ in 0..self.world.network.rng.u8(..6) {
            let target = &self.migration().target;
            let importer = target.machine.is_some().then_some(target.host);
            match self.migration().source.sent.pop_front() {
                Some(Segment::Writes(writes)) => {
                    importer.inspect(|&host| self.data[host].extend(writes));
                }
                Some(Segment::Message(it)) => {
                    self.tell_target(ImportEvent::Received(it), is_fragile)
                }
                Some(Segment::Close) => self.tell_target(ImportEvent::Stopped(lost()), false),
                None => {}
            }
        }
        match self.migration().target.sent.pop_front() {
            Some(Segment::Message(message)) => self.tell_source(ExportEvent::Received(message)),
            Some(_) => self.tell_source(ExportEvent::Stopped(lost())),
            None => {}
        }
    }

    /// A host that takes a write must have every write that was ever acknowledged.
    fn write(&mut self, host: usize) {
        let Migration { source, target, .. } = self.migration();
        let is_paused = host == source.host && source.is_waiting
            || host == target.host && target.machine.is_some();
        let serves = |bus: &Bus| bus.is_up() && bus.hold().is_none();
        if is_paused || !self.owns(host) || !serves(self.world.bus(host)) {
            return;
        }
        let (replica, bus) = (self.replica_of(host), self.world.bus(host));
        if replica.is_none() && !bus.table().replicas_of(bus.my_key()).is_empty() {
            return;
        }
        assert!(self.data[host].is_superset(&self.acknowledged), "host {host} has lost writes");
        let write = self.acknowledged.len() as u64;
        self.acknowledged.insert(write);
        self.data[host].insert(write);
        replica.inspect(|&replica| self.data[replica] = self.data[host].clone());
        let source = &mut self.migration().source;
        if host == source.host && source.machine.is_some() {
            source.sent.push_back(Segment::Writes(Writes::from([write])));
        }
    }

    /// Returns whether the target is to die between saving its claim and sending it.
    fn strike(&mut self) -> bool {
        let Migration { source, target, .. } = self.migration();
        let ends = [source.host, target.host];
        let host = ends[self.world.network.rng.usize(..2)];
        let (replica, fault) = (self.replica_of(host), self.world.network.rng.u8(..10));
        println!(
            "fault {fault} on host {host} of {ends:?} at step {}",
            self.migration().step_count
        );
        match fault {
            0 => self.tell_source(ExportEvent::Stopped(Outcome::Cancelled)),
            1 => self.tell_target(ImportEvent::Stopped(Outcome::Failed(Failure::Flushed)), false),
            2 => self.cut_link(),
            3 | 4 => self.world.crash(host),
            5 => self.world.network.move_hosts([host], 1),
            6 => self.world.network.move_hosts(replica.into_iter().chain([host]), 1),
            7 => {
                let fail_over = |bus: &mut Bus| bus.fail_over(FailoverMode::Orderly);
                replica.map(|replica| self.world.command(replica, fail_over));
            }
            8 => _ = self.world.command(ends[0], |bus| bus.bump_epoch()),
            _ => return true,
        }
        self.notice_crashes();
        false
    }

    fn cut_link(&mut self) {
        self.tell_source(ExportEvent::Stopped(Outcome::Failed(Failure::TargetLost)));
        self.tell_target(ImportEvent::Stopped(Outcome::Failed(Failure::SourceLost)), false);
        let Migration { source, target, .. } = self.migration();
        (source.sent, target.sent) = Default::default();
    }

    fn is_over(&mut self) -> bool {
        let Migration { source, target, .. } = self.migration();
        source.machine.is_none() && target.machine.is_none()
    }

    fn migrate(&mut self) {
        self.begin();
        // The last steps are the ones that matter most.
        let step = [3, 5, 7, 8, 8, 9, 9, 9, 10, 10, 11][self.world.network.rng.usize(..11)];
        while self.migration().step_count < step && !self.is_over() {
            self.step(1, false);
        }
        let is_fragile = self.strike();
        (0..100).for_each(|_| self.step(2, is_fragile));
        let fault_ms = [0, 3 * TIMEOUT_MS, 8 * TIMEOUT_MS][self.world.network.rng.usize(..3)];
        (0..fault_ms / 100).for_each(|_| self.step(100, false));

        self.world.network.move_hosts(0..HOST_COUNT, 0);
        for host in 0..HOST_COUNT {
            if self.world.hosts[host].bus.is_none() {
                self.world.start(host);
            }
        }
        let (count, deadline_ms) = (self.acknowledged.len(), self.world.network.now_ms + 60_000);
        while !(self.is_over()
            && self.acknowledged.len() > count + 3
            && self.world.agree(&self.world.running()))
        {
            let view = || self.world.bus(0).file_text();
            assert!(self.world.network.now_ms < deadline_ms, "no write runs:\n{}", view());
            self.step(50, false);
        }
        assert_eq!((0..HOST_COUNT).filter(|&host| self.owns(host)).count(), 1);
    }
}

#[test]
fn a_fault_at_any_step_of_a_migration_loses_no_write_and_leaves_one_owner() {
    let seed_count = std::env::var("RONDO_SEEDS").map_or(5, |count| count.parse().unwrap());
    let mut endings = BTreeMap::new();
    for seed in 0..seed_count {
        println!("seed {seed}");
        let world = World::cluster(3, 3, rules(TIMEOUT_MS), seed);
        let (data, acknowledged) = Default::default();
        let mut scene = Scene { world, data, acknowledged, migration: None, endings };
        (0..MIGRATION_COUNT).for_each(|_| scene.migrate());
        endings = scene.endings;
    }
    println!("{endings:?}");
    assert!(endings.contains_key("Success") && endings.contains_key("Failed(NotTaken)"));
}

/// Valkey claims the slots in the epoch after the greatest that it knows, so a packet of the source
/// with a newer one would take them back.
#[test]
fn valkey_is_granted_the_slots_only_once_it_knows_the_sources_epoch() {
    let mut world = World::cluster(3, 0, rules(TIMEOUT_MS), 0);
    let owns =
        |&host: &usize| world.bus(host).table().owner(SLOTS[0]) == Some(world.bus(host).my_key());
    let source = (0..3).find(owns).unwrap();
    let target = (source + 1) % 3;
    let rules = ExportRules {
        silence_timeout_ms: SILENCE_MS,
        pause_timeout_ms: SILENCE_MS,
        backlog_bytes: 0,
    };
    let now_ms = world.network.now_ms;
    let mut export = Export::new(SlotSet::from_iter(SLOTS), world.id(target), rules, now_ms);
    let mut tell =
        |world: &mut World, event| world.command(source, |bus| export.handle(event, bus));
    let tick = || ExportEvent::Tick { backlog_bytes: 0 };
    tell(&mut world, ExportEvent::SnapshotSent);
    tell(&mut world, ExportEvent::Received(Message::RequestPause));
    assert_eq!(tell(&mut world, tick()), Some(ExportAction::Pause));
    tell(&mut world, ExportEvent::StreamSent);

    // An import into the source ends at this moment.
    let epoch = world.command(source, |bus| bus.take_slots(&SlotSet::default(), 0));
    assert_eq!(tell(&mut world, ExportEvent::Received(Message::RequestFailover)), None);
    assert_eq!(tell(&mut world, tick()), None);
    world.run(50);
    assert!(world.bus(target).current_epoch() >= epoch);
    let grant = Message::FailoverGranted { epoch: None };
    assert_eq!(tell(&mut world, tick()), Some(ExportAction::Send(grant)));
}
