//! A chain of three servers on a seeded network that delays, splits and cuts. The data is a list,
//! so any record that is lost, repeated or run in the wrong database shows.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use rondo_engine::command::{Renames, Table};
use rondo_engine::config::Config;
use rondo_engine::replication::{Acknowledgement, Feed, Introduction, Resumption};
use rondo_resp::{Parser, Requests};

use super::*;

#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    delivered_bytes: Cell<u64>,
    is_cut: Cell<bool>,
}

impl Peer for Rc<Pipe> {
    fn id(&self) -> u64 {
        Rc::as_ptr(self) as u64
    }

    fn feed(&self, feed: Feed) {
        match feed {
            Feed::Bytes(bytes) => self.bytes.borrow_mut().extend(bytes.contiguous().iter()),
            Feed::End | Feed::Close => self.is_cut.set(true),
        }
    }

    fn sent_bytes(&self) -> u64 {
        self.delivered_bytes.get()
    }

    fn received_bytes(&self) -> u64 {
        0
    }

    fn is_closed(&self) -> bool {
        self.is_cut.get()
    }
}

enum Step {
    Verdict(Handshake),
    Announcement(Point),
    Snapshot(Point, Payload, Vec<u8>),
    Stream(Box<Follower>),
}

struct Node {
    hub: Hub<Rc<Pipe>>,
    /// `db:word,` for each write.
    data: Vec<u8>,
    /// The database that its own stream has selected.
    selected: Option<usize>,
    link: Option<(Rc<Pipe>, Step)>,
    input: Vec<u8>,
}

impl Node {
    fn new(seed: u64, is_master: bool) -> Node {
        let mut config = Config::default();
        config.replication.diskless_delay_s = 0;
        config.replication.is_diskless = seed.is_multiple_of(2);
        let mut hub = Hub::new(Rules::of(&config), seed);
        (hub.is_master, hub.rules.backlog_bytes) = (is_master, 600);
        Node { hub, data: Vec::new(), selected: None, link: None, input: Vec::new() }
    }

    fn write(&mut self, rng: &mut Rng) {
        let (db, count) = (rng.usize(..2), rng.usize(1..4));
        let mut records = Output::default();
        if self.selected.replace(db) != Some(db) {
            records.push_all(&request(&["SELECT", &db.to_string()]));
        }
        records.push_all(&request(&["MULTI"]));
        for word in (0..count).map(|_| rng.u32(..).to_string()) {
            records.push_all(&request(&["RPUSH", "list", &word]));
            self.data.extend(format!("{db}:{word},").bytes());
        }
        records.push_all(&request(&["EXEC"]));
        self.hub.append(&records);
    }

    fn serve(&mut self) {
        self.hub.tick(0);
        if !self.hub.wants_transfer(0) {
            return;
        }
        let shipment = self.hub.begin_transfer();
        self.selected = None;
        let snapshot = [&[shipment.point.db as u8], &self.data[..]].concat();
        let size =
            shipment.mark.as_ref().map_or(snapshot.len().to_string(), |m| format!("EOF:{m}"));
        self.hub.transfer(&[format!("${size}\r\n").as_bytes(), &snapshot].concat());
        self.hub.end_transfer(&shipment);
    }

    fn connect(&mut self, master: &mut Node) {
        let point = self.hub.history.known_point();
        let mut handshake = Handshake::new(&Config::default(), point.as_ref(), false);
        let resumption = loop {
            let mut words = Requests::default();
            Parser::default().parse(&handshake.request().contiguous(), 99, &mut words).unwrap();
            if let [b"PSYNC", id, offset] = Vec::from_iter(words.all())[..] {
                let next_offset = rondo_resp::number::parse_i64(offset).unwrap();
                break Resumption { id: String::from_utf8_lossy(id).into(), next_offset };
            }
            assert_eq!(handshake.answer(b"+OK").unwrap(), None);
        };
        let pipe = Rc::new(Pipe::default());
        let able = Introduction { takes_marked: true, takes_new_id: true, ..Default::default() };
        let replica = Replica::new(Rc::clone(&pipe), "replica".into(), able, 0);
        master.hub.attach(replica, Some(&resumption));
        (self.link, self.input) = (Some((pipe, Step::Verdict(handshake))), Vec::new());
    }

    fn follow(&mut self, master: &mut Node, byte_count: usize, commands: &Table) {
        let Some((pipe, step)) = self.link.take().filter(|(pipe, _)| !pipe.is_closed()) else {
            if master.hub.is_master || matches!(master.link, Some((_, Step::Stream(_)))) {
                self.connect(master);
            }
            return;
        };
        let len = byte_count.min(pipe.bytes.borrow().len());
        self.input.extend(pipe.bytes.borrow_mut().drain(..len));
        pipe.delivered_bytes.set(pipe.sent_bytes() + len as u64);
        let step = self.read(step, commands);
        if matches!(step, Step::Stream(_)) {
            let news =
                Acknowledgement { offset: self.hub.history.point.offset, synced_offset: None };
            master.hub.acknowledge(pipe.id(), news, 0);
        }
        self.link = Some((pipe, step));
    }

    fn read(&mut self, step: Step, commands: &Table) -> Step {
        let line_end = self.input.iter().position(|&byte| byte == b'\n');
        let mut line = |end| self.input.drain(..=end).as_slice().trim_ascii_end().to_vec();
        match (step, line_end) {
            (Step::Verdict(mut handshake), Some(end)) => {
                match handshake.answer(&line(end)).unwrap().unwrap() {
                    Verdict::Full { id, offset } => {
                        return Step::Announcement(Point { id, offset, db: 0 });
                    }
                    Verdict::Continue(id) => self.hub.continue_as(id),
                }
                Step::Stream(Box::new(Follower::new(&self.hub.history.point, 16)))
            }
            (Step::Announcement(point), Some(end)) => {
                Step::Snapshot(point, Payload::open(&line(end)).unwrap(), Vec::new())
            }
            (Step::Snapshot(point, mut payload, mut snapshot), _) => {
                let (bytes, is_last) = payload.take(&mut self.input);
                snapshot.extend(bytes);
                if !is_last {
                    return Step::Snapshot(point, payload, snapshot);
                }
                self.hub.forget();
                self.hub.history.restart_at(Point { db: snapshot.remove(0).into(), ..point });
                self.data = snapshot;
                Step::Stream(Box::new(Follower::new(&self.hub.history.point, 16)))
            }
            (Step::Stream(mut follower), _) => {
                follower.feed(&std::mem::take(&mut self.input), commands).unwrap();
                if let Some((passage, excerpt)) = follower.take() {
                    for (db, request) in passage.commands() {
                        let word = request.get(2).unwrap().escape_ascii();
                        self.data.extend(format!("{db}:{word},").bytes());
                    }
                    excerpt.pass_on(&mut self.hub);
                }
                Step::Stream(follower)
            }
            (step, None) => step,
        }
    }

    fn cut(&mut self) {
        self.link.take().inspect(|(pipe, _)| pipe.is_cut.set(true));
    }
}

fn advance(chain: &mut [Node; 3], place: usize, byte_count: usize, commands: &Table) {
    let [master, replica] = chain.get_disjoint_mut([place - 1, place]).unwrap();
    master.serve();
    replica.follow(master, byte_count, commands);
}

#[test]
fn replicas_end_equal_to_their_master_after_cuts_delays_and_promotions() {
    let commands = Table::new(&Renames::default());
    let (mut resumption_count, mut full_count) = (0, 0);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut chain = [0, 1, 2].map(|place| Node::new(rng.u64(..), place == 0));
        for _ in 0..600 {
            let place = rng.usize(1..3);
            match rng.u8(..200) {
                0 => {
                    chain.iter_mut().for_each(Node::cut);
                    chain[0].hub.is_master = false;
                    chain.swap(0, place);
                    chain[0].hub.promote(0);
                    chain[0].selected = None;
                }
                1..5 => chain[place].cut(),
                5..25 => chain[0].write(&mut rng),
                _ => advance(&mut chain, place, rng.usize(..200), &commands),
            }
        }
        (0..40).for_each(|turn| advance(&mut chain, 1 + turn % 2, usize::MAX, &commands));
        for pair in chain.windows(2) {
            let [master, replica] = pair else { unreachable!() };
            assert_eq!(replica.data, master.data, "seed {seed}");
            assert_eq!(master.hub.count_at(master.hub.history.point.offset, false), 1);
            resumption_count += master.hub.counts.resumptions;
            full_count += master.hub.counts.full_syncs;
        }
    }
    assert!(resumption_count > 200 && full_count > 200);
}

#[test]
fn the_backlog_serves_exactly_the_offsets_that_it_holds() {
    let mut history = History::new(1);
    history.open();
    ["abc", "defgh", "ij"].iter().for_each(|bytes| history.append(&output_of(bytes), 4));
    let since = |next_offset| {
        let missed = history.since(&Resumption { id: history.point.id.clone(), next_offset })?;
        String::from_utf8(missed.contiguous().into_owned()).ok()
    };
    assert_eq!([7, 10, 11].map(|offset| since(offset).unwrap()), ["ghij", "j", ""]);
    assert!([i64::MIN, 0, 6, 12, i64::MAX].into_iter().all(|offset| since(offset).is_none()));
}
