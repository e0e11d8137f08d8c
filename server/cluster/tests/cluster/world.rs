//! Hosts that run the real bus, each with a disk and a model of its replication stream. Every
//! packet and every promotion is checked as it happens.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use rondo_cluster::Id;
use rondo_cluster::packet::{Kind, Packet, Ports};
use rondo_cluster::protocol::{Bus, BusRules, FailoverMode, LinkAction, LinkId, Message, TICK_MS};
use rondo_engine::services::replication::ReplicationProgress;
use rondo_resp::slot::SLOT_COUNT;

use crate::network::{End, Event, Network, Segment, other};

pub const START_MS: u64 = 1_800_000_000_000;
const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
const KIND_OFFSET: usize = 13;

pub fn rules(node_timeout_ms: u64) -> BusRules {
    BusRules {
        node_timeout_ms,
        validity_factor: 10,
        replication_ping_ms: 10_000,
        migration_barrier: 1,
        allows_migration: true,
        requires_full_coverage: true,
        backlog_limit_bytes: 1 << 20,
        ..BusRules::default()
    }
}

#[derive(Default)]
pub struct Host {
    pub bus: Option<Bus>,
    /// `None` for a host that is never restarted, which spares a large world the text.
    pub file: Option<String>,
    pub messages: Vec<Message>,
    pub offset: u64,
    /// Its replication link is down, although the bus works.
    pub is_lagging: bool,
    /// It has met a command of its master's that it cannot run.
    pub has_stopped: bool,
    /// The master whose stream it has, and when it last heard it.
    source: Option<(Id, u64)>,
    ends: BTreeMap<LinkId, End>,
    was_replica: bool,
}

pub struct World {
    pub network: Network,
    pub hosts: Vec<Host>,
    pub rules: BusRules,
    /// The chance that a host dies after it has saved, and before it has sent.
    pub fragility: f64,
    pub sent_bytes: u64,
    pub sent_packets: u64,
    /// By epoch.
    pub winners: BTreeMap<u64, usize>,
    votes: BTreeSet<(u64, usize)>,
    hosts_by_id: HashMap<Id, usize>,
}

impl World {
    /// Hosts that do not know each other yet. A host's ports are its index plus one.
    pub fn new(host_count: usize, rules: BusRules, seed: u64) -> World {
        let mut world = World {
            network: Network::new(host_count, seed, START_MS),
            hosts: Vec::new(),
            rules,
            fragility: 0.0,
            sent_bytes: 0,
            sent_packets: 0,
            winners: BTreeMap::new(),
            votes: BTreeSet::new(),
            hosts_by_id: HashMap::new(),
        };
        for index in 0..host_count {
            world.hosts.push(Host { file: Some(String::new()), ..Host::default() });
            world.start(index);
            let phase_ms = world.network.rng.u64(..TICK_MS);
            world.network.schedule(START_MS + phase_ms, Event::Tick(index));
        }
        world
    }

    /// A cluster that is up. The first hosts are the masters, and get their replicas in turn.
    pub fn cluster(master_count: usize, replica_count: usize, rules: BusRules, seed: u64) -> World {
        let mut world = World::new(master_count + replica_count, rules, seed);
        world.introduce(master_count);
        world.add_replicas(master_count);
        world
    }

    /// All meet the first host, as `redis-cli --cluster create` has them do. Returns the time
    /// until all know all.
    pub fn introduce(&mut self, master_count: usize) -> u64 {
        for index in 0..self.hosts.len() {
            let slots = index * SLOT_COUNT / master_count..(index + 1) * SLOT_COUNT / master_count;
            self.command(index, |bus| {
                bus.set_config_epoch(index as u64 + 1).unwrap();
                bus.change_slots(slots.filter(|_| index < master_count), true).unwrap();
                (index > 0).then(|| bus.meet(LOOPBACK, 1, 1));
            });
        }
        self.settle()
    }

    pub fn add_replicas(&mut self, master_count: usize) {
        for index in master_count..self.hosts.len() {
            let master = self.id(index % master_count);
            self.command(index, |bus| bus.replicate(master.as_bytes(), false)).unwrap();
            self.run(10);
        }
        self.run(2 * TICK_MS);
        self.settle();
    }

    pub fn bus(&self, index: usize) -> &Bus {
        self.hosts[index].bus.as_ref().expect("the host should be running")
    }

    pub fn id(&self, index: usize) -> Id {
        self.bus(index).me().id
    }

    pub fn master_of(&self, index: usize) -> Option<usize> {
        self.hosts[index].bus.as_ref()?.my_master().map(|master| self.hosts_by_id[&master.id])
    }

    pub fn running(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|&index| self.hosts[index].bus.is_some()).collect()
    }

    pub fn command<T>(&mut self, index: usize, run: impl FnOnce(&mut Bus) -> T) -> T {
        let bus = self.hosts[index].bus.as_mut().expect("the host should be running");
        bus.now_ms = self.network.now_ms;
        let outcome = run(bus);
        self.obey(index);
        outcome
    }

    /// This is no election, so its epoch may be another's too.
    pub fn take_over(&mut self, index: usize) {
        self.hosts[index].was_replica = false;
        self.command(index, |bus| bus.fail_over(FailoverMode::Takeover)).unwrap();
    }

    /// From its file. It has its data, and does not know how old that is.
    pub fn start(&mut self, index: usize) {
        let (host, port) = (&mut self.hosts[index], index as u16 + 1);
        let ports = Ports { main: port, other: 0, bus: port };
        let (rules, seed) = (BusRules { ports, ..self.rules.clone() }, self.network.rng.u64(..));
        let file = host.file.as_ref().expect("the host should have a disk").as_bytes();
        let bus = Bus::load(file, rules, seed, self.network.now_ms).unwrap();
        self.hosts_by_id.insert(bus.me().id, index);
        (host.was_replica, host.source) = (bus.me().is_replica(), None);
        host.bus = Some(bus);
    }

    pub fn crash(&mut self, index: usize) {
        self.hosts[index].bus = None;
        for end in std::mem::take(&mut self.hosts[index].ends).into_values() {
            self.hang_up(end);
        }
    }

    pub fn run(&mut self, span_ms: u64) {
        let until_ms = self.network.now_ms + span_ms;
        while let Some(event) = self.network.next(until_ms) {
            match event {
                Event::Tick(index) => {
                    self.network.schedule(self.network.now_ms + TICK_MS, Event::Tick(index));
                    if self.hosts[index].bus.is_some() {
                        let progress = self.advance_stream(index);
                        self.command(index, |bus| {
                            bus.progress = progress;
                            bus.tick();
                        });
                    }
                }
                Event::Arrival(end, segment) => {
                    self.arrive(end, segment);
                    self.network.sweep(end);
                }
            }
        }
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, is_done: impl Fn(&World) -> bool) -> u64 {
        let start_ms = self.network.now_ms;
        while !is_done(self) {
            if self.network.now_ms - start_ms > 60 * self.rules.node_timeout_ms {
                let views = self.running().into_iter().take(12).map(|it| self.bus(it).file_text());
                panic!("it did not come about:\n{}", Vec::from_iter(views).join("\n"));
            }
            self.run(TICK_MS / 2);
        }
        self.network.now_ms - start_ms
    }

    #[track_caller]
    pub fn settle(&mut self) -> u64 {
        self.run_until(|world| world.agree(&world.running()))
    }

    /// Whether these hosts are up, see each other as each sees itself, and name the same one of
    /// them as each slot's owner.
    pub fn agree(&self, hosts: &[usize]) -> bool {
        let owners = |bus: &Bus| {
            Vec::from_iter(bus.table().runs().map(|(run, key)| (run, bus.table()[key].id)))
        };
        let sees = |bus: &Bus, other: &Bus| {
            let (table, master) = (bus.table(), other.my_master().map(|master| master.id));
            table.find(&other.me().id).map(|key| &table[key]).is_some_and(|node| {
                node.master.map(|key| table[key].id) == master && !node.is_in_doubt()
            })
        };
        let (buses, first) =
            (hosts.iter().map(|&index| self.bus(index)), owners(self.bus(hosts[0])));
        buses.clone().all(Bus::is_up)
            && first.iter().all(|(_, owner)| hosts.contains(&self.hosts_by_id[owner]))
            && buses.clone().all(|bus| owners(bus) == first)
            && buses.clone().all(|bus| buses.clone().all(|other| sees(bus, other)))
    }

    /// A master writes a byte a tick, and a replica that reaches it has them all a tick later.
    fn advance_stream(&mut self, index: usize) -> ReplicationProgress {
        let now_ms = self.network.now_ms;
        let Some(master) = self.master_of(index) else {
            let writes = self.bus(index).is_up() && self.bus(index).hold().is_none();
            self.hosts[index].offset += u64::from(writes);
            return ReplicationProgress {
                offset: self.hosts[index].offset,
                ..ReplicationProgress::default()
            };
        };
        let id = self.bus(index).my_master().map(|master| master.id);
        let is_served = self.hosts[master].bus.as_ref().is_some_and(|bus| !bus.is_recovering());
        let is_linked = is_served && self.network.reaches(index, master);
        let (offset, host) = (self.hosts[master].offset, &mut self.hosts[index]);
        if is_linked && !host.is_lagging {
            (host.offset, host.source) = (offset, id.zip(Some(now_ms)));
        }
        let source = host.source.filter(|(source, _)| Some(*source) == id);
        let silence_ms = source.map(|(_, heard_ms)| now_ms - heard_ms);
        ReplicationProgress { offset: host.offset, silence_ms, has_stopped: host.has_stopped }
    }

    fn arrive(&mut self, end: End, segment: Segment) {
        let (index, link) = (self.network.side(end).host, self.network.side(end).link);
        match (segment, link) {
            (Segment::Open, _) if self.hosts[index].bus.is_none() => self.hang_up(end),
            (Segment::Open, _) => {
                let link = self.hosts[index].bus.as_mut().map(|bus| {
                    bus.now_ms = self.network.now_ms;
                    bus.accepted(LOOPBACK, LOOPBACK)
                });
                self.network.side(end).link = link;
                self.hosts[index].ends.extend(link.zip(Some(end)));
            }
            (Segment::Data(bytes), Some(link)) => {
                let is_cut = self.network.rng.u8(..8) == 0;
                let cut = if is_cut { self.network.rng.usize(..bytes.len()) } else { 0 };
                let (head, tail) = bytes.split_at(cut);
                self.command(index, |bus| [head, tail].map(|piece| bus.received(link, piece)));
            }
            (Segment::Close, Some(link)) => self.command(index, |bus| bus.close(link)),
            (_, None) => {}
        }
    }

    fn hang_up(&mut self, end: End) {
        self.network.side(end).link = None;
        self.network.send(end, Segment::Close);
    }

    fn obey(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let Some(bus) = &mut host.bus else { return };
        bus.hold().into_iter().for_each(|hold| bus.note_held(hold, host.offset));
        let output = bus.take_output();
        host.messages.extend(output.messages);
        if output.must_save {
            host.file.iter_mut().for_each(|file| *file = bus.file_text());
        }
        let was_replica = std::mem::replace(&mut host.was_replica, bus.me().is_replica());
        if was_replica && bus.me().is_voter() {
            let epoch = bus.me().config_epoch;
            assert_eq!(self.winners.insert(epoch, index), None, "epoch {epoch} has two winners");
        }
        if output.must_save && self.network.rng.f64() < self.fragility {
            return self.crash(index);
        }
        output.actions.into_iter().for_each(|action| self.act(index, action));
    }

    fn act(&mut self, index: usize, action: LinkAction) {
        match action {
            LinkAction::Connect { link, port, .. } => {
                let end = self.network.connect(index, link, usize::from(port) - 1);
                self.hosts[index].ends.insert(link, end);
            }
            LinkAction::Send(link, packet) => {
                self.inspect(index, &packet);
                let (host, len) = (&mut self.hosts[index], packet.len());
                let end = host.ends[&link];
                // Only what can leave counts as sent, so a backlog builds up behind a partition.
                let peer = self.network.side(other(end)).host;
                if let Some(bus) = host.bus.as_mut().filter(|_| self.network.reaches(index, peer)) {
                    bus.sent(link, len);
                }
                self.network.send(end, Segment::Data(packet));
            }
            LinkAction::Close(link) => {
                let end = self.hosts[index].ends.remove(&link).expect("a link closes once");
                self.hang_up(end);
            }
        }
    }

    /// No epoch leaves before it is on disk, and no host votes twice in one.
    fn inspect(&mut self, index: usize, bytes: &[u8]) {
        self.sent_bytes += bytes.len() as u64;
        self.sent_packets += 1;
        let is_vote = bytes[KIND_OFFSET] == Kind::Vote as u8;
        let file = self.hosts[index].file.as_ref();
        if !is_vote && file.is_none() {
            return;
        }
        let epoch = Packet::decode(bytes).unwrap().unwrap().header.current_epoch;
        if let Some((_, saved)) = file.and_then(|file| file.rsplit_once("vars ")) {
            let saved = Vec::from_iter(saved.split_whitespace().flat_map(str::parse::<u64>));
            assert!(saved[0] >= epoch && (saved[1] >= epoch || !is_vote), "{epoch}: {saved:?}");
        }
        assert!(!is_vote || self.votes.insert((epoch, index)), "{index} voted twice in {epoch}");
    }
}
