//! TCP as the bus meets it. Each direction of a connection keeps its order. A lost segment is
//! late by a retransmission, and a partition holds everything up until it heals.

use std::collections::BTreeMap;
use std::mem;

use rondo_cluster::protocol::LinkId;
use rondo_resp::Chunk;
use slab::Slab;

const RETRANSMISSION_MS: u64 = 200;

#[derive(Clone, Copy)]
pub struct Weather {
    pub most_delay_ms: u64,
    /// The chances that a segment is lost, and that it breaks its connection.
    pub loss: f64,
    pub breakage: f64,
}

impl Weather {
    pub const CALM: Weather = Weather { most_delay_ms: 2, loss: 0.0, breakage: 0.0 };
}

/// A connection, and 0 for the side that has made it or 1 for the other.
pub type End = (usize, usize);

pub enum Segment {
    Open,
    Data(Chunk),
    Close,
}

pub enum Event {
    Tick(usize),
    Arrival(End, Segment),
}

pub struct Side {
    pub host: usize,
    /// While the host has this side open.
    pub link: Option<LinkId>,
    last_arrival_ms: u64,
}

struct Connection {
    sides: [Side; 2],
    segments_under_way: usize,
}

pub struct Network {
    pub now_ms: u64,
    pub weather: Weather,
    pub rng: fastrand::Rng,
    /// Hosts reach each other within a zone.
    zones: Vec<usize>,
    connections: Slab<Connection>,
    events: BTreeMap<(u64, u64), Event>,
    event_count: u64,
    held: BTreeMap<End, Vec<Segment>>,
}

impl Network {
    pub fn new(host_count: usize, seed: u64, now_ms: u64) -> Network {
        Network {
            now_ms,
            weather: Weather::CALM,
            rng: fastrand::Rng::with_seed(seed),
            zones: vec![0; host_count],
            connections: Slab::new(),
            events: BTreeMap::new(),
            event_count: 0,
            held: BTreeMap::new(),
        }
    }

    pub fn schedule(&mut self, time_ms: u64, event: Event) {
        self.event_count += 1;
        self.events.insert((time_ms, self.event_count), event);
    }

    /// Advances the clock to the next event, or to `until_ms`. After an arrival, call
    /// [`Network::sweep`].
    pub fn next(&mut self, until_ms: u64) -> Option<Event> {
        while let Some(entry) = self.events.first_entry().filter(|it| it.key().0 <= until_ms) {
            self.now_ms = entry.key().0;
            match entry.remove() {
                Event::Arrival(end, segment) if self.is_held_up(end) => {
                    self.held.entry(end).or_default().push(segment);
                }
                event => return Some(event),
            }
        }
        self.now_ms = until_ms;
        None
    }

    /// A segment has been dealt with, which may have been the last of its connection.
    pub fn sweep(&mut self, (id, _): End) {
        let connection = &mut self.connections[id];
        connection.segments_under_way -= 1;
        if connection.segments_under_way == 0 && connection.sides.iter().all(|it| it.link.is_none())
        {
            self.connections.remove(id);
        }
    }

    pub fn side(&mut self, (id, side): End) -> &mut Side {
        &mut self.connections[id].sides[side]
    }

    pub fn connect(&mut self, from: usize, link: LinkId, to: usize) -> End {
        let side = |host, link| Side { host, link, last_arrival_ms: 0 };
        let sides = [side(from, Some(link)), side(to, None)];
        let end = (self.connections.insert(Connection { sides, segments_under_way: 0 }), 0);
        self.send(end, Segment::Open);
        end
    }

    pub fn send(&mut self, from: End, mut segment: Segment) {
        if matches!(segment, Segment::Data(_)) && self.rng.f64() < self.weather.breakage {
            segment = Segment::Close;
        }
        let mut delay_ms = self.rng.u64(1..=self.weather.most_delay_ms);
        while self.rng.f64() < self.weather.loss {
            delay_ms += delay_ms.max(RETRANSMISSION_MS);
        }
        let (to, time_ms) = (other(from), self.now_ms + delay_ms);
        let time_ms = time_ms.max(self.side(to).last_arrival_ms);
        self.side(to).last_arrival_ms = time_ms;
        self.connections[to.0].segments_under_way += 1;
        self.schedule(time_ms, Event::Arrival(to, segment));
    }

    pub fn reaches(&self, one: usize, other: usize) -> bool {
        self.zones[one] == self.zones[other]
    }

    /// What was held up arrives at once, ahead of all that is under way.
    pub fn move_hosts(&mut self, hosts: impl IntoIterator<Item = usize>, zone: usize) {
        hosts.into_iter().for_each(|host| self.zones[host] = zone);
        let mut due = BTreeMap::new();
        for (end, segments) in mem::take(&mut self.held) {
            for segment in segments {
                self.event_count += 1;
                due.insert((self.now_ms, self.event_count), Event::Arrival(end, segment));
            }
        }
        self.events.append(&mut due);
    }

    fn is_held_up(&self, (id, _): End) -> bool {
        let [one, other] = &self.connections[id].sides;
        !self.reaches(one.host, other.host)
    }
}

pub fn other((id, side): End) -> End {
    (id, 1 - side)
}
