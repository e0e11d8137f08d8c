//! A data server: the real state machines of replication, and the commands that a Sentinel sends.
//!
//! Its data is one list, so any record that is lost, repeated or run in the wrong database shows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rondo_config::Config;
use rondo_engine::services::replication::{Acknowledgement, Feed, PsyncArgs};
use rondo_model::client::ReplConf;
use rondo_replication::protocol::{
    Peer, Replica, ReplicationStream, ResumePoint, StreamRules, request,
};
use rondo_resp::{Output, Parser, Protocol, Reply, Requests};
use rondo_sentinel::SocketId;

use crate::link::Link;
use crate::network::{FIRST_PORT, Network, Payload};

pub const TIMEOUT_S: u64 = 4;

/// A replica's connection.
pub struct Pipe(Rc<RefCell<Network>>, SocketId);

impl Peer for Pipe {
    fn id(&self) -> u64 {
        self.1 as u64
    }

    fn feed(&self, feed: Feed) {
        match feed {
            _ if self.is_closed() => {}
            Feed::Bytes(bytes) => self.0.borrow_mut().post_in_pieces(self.1, &bytes.contiguous()),
            Feed::Divert(_) => unreachable!("only a slot migration diverts a connection"),
            Feed::End | Feed::Close => self.0.borrow_mut().close(self.1),
        }
    }

    fn sent_bytes(&self) -> u64 {
        self.0.borrow().ends[self.1 ^ 1].received_bytes
    }

    fn received_bytes(&self) -> u64 {
        self.0.borrow().ends[self.1].received_bytes
    }

    fn is_closed(&self) -> bool {
        !self.0.borrow().ends[self.1].is_open
    }
}

/// What outlasts a crash.
#[derive(Clone, Default)]
pub struct Disk {
    pub master: Option<usize>,
    pub priority: u64,
    data: Vec<u8>,
    /// Only the snapshot of a clean shutdown has it.
    point: Option<ResumePoint>,
}

pub struct DataServer {
    pub network: Rc<RefCell<Network>>,
    pub index: usize,
    pub config: Config,
    pub disk: Disk,
    pub stream: ReplicationStream<Pipe>,
    pub link: Link,
    /// `db:word,` for each write.
    pub data: Vec<u8>,
    run_id: String,
    /// The database that its own stream has selected.
    selected: Option<usize>,
    subscribers: Vec<SocketId>,
    replconfs: BTreeMap<SocketId, ReplConf>,
    /// The master that each open transaction will set.
    queued: BTreeMap<SocketId, Option<usize>>,
}

impl DataServer {
    pub fn boot(network: &Rc<RefCell<Network>>, index: usize, disk: Disk) -> DataServer {
        let (seed, now_ms) = {
            let mut network = network.borrow_mut();
            (network.random.u64(..), network.now_ms)
        };
        rondo_admin::install_commands();
        let mut config = Config { port: (FIRST_PORT + index) as u16, ..Config::default() };
        let own = &mut config.replication;
        (own.timeout_s, own.ping_period_s, own.diskless_delay_s) = (TIMEOUT_S, 1, 0);
        own.is_diskless = seed.is_multiple_of(2);
        let mut stream = ReplicationStream::new(StreamRules::of(&config), seed);
        (stream.is_master, stream.rules.backlog_bytes) = (disk.master.is_none(), 2000);
        disk.point.iter().for_each(|point| stream.resume(point.clone(), now_ms));
        DataServer {
            network: Rc::clone(network),
            index,
            config,
            stream,
            link: Link::default(),
            data: disk.data.clone(),
            disk,
            run_id: format!("{index:020}{seed:020}"),
            selected: None,
            subscribers: Vec::new(),
            replconfs: BTreeMap::new(),
            queued: BTreeMap::new(),
        }
    }

    pub fn now_ms(&self) -> u64 {
        self.network.borrow().now_ms
    }

    pub fn save(&mut self, is_last: bool) {
        self.disk.data.clone_from(&self.data);
        self.disk.point = self.stream.history.known_point().filter(|_| is_last);
    }

    /// A replica refuses it.
    pub fn write(&mut self) {
        if self.disk.master.is_some() {
            return;
        }
        let mut random = self.network.borrow_mut().random.fork();
        let (db, mut records) = (random.usize(..2), Output::default());
        if self.selected.replace(db) != Some(db) {
            records.push_all(&request(&["SELECT", &db.to_string()]));
        }
        records.push_all(&request(&["MULTI"]));
        for word in (0..random.u8(1..4)).map(|_| random.u16(..).to_string()) {
            records.push_all(&request(&["RPUSH", "list", &word]));
            self.data.extend(format!("{db}:{word},").bytes());
        }
        records.push_all(&request(&["EXEC"]));
        self.stream.append(&records);
    }

    pub fn tick(&mut self) {
        let now_ms = self.now_ms();
        self.stream.tick(now_ms);
        self.tend_link();
        if !self.stream.wants_transfer(now_ms) {
            return;
        }
        let transfer = self.stream.begin_transfer();
        self.selected = None;
        let snapshot = [&[transfer.point.db as u8], &self.data[..]].concat();
        let size =
            transfer.mark.as_ref().map_or(snapshot.len().to_string(), |mark| format!("EOF:{mark}"));
        self.stream.transfer(&[format!("${size}\r\n").as_bytes(), &snapshot].concat());
        self.stream.end_transfer(&transfer);
    }

    /// A client's packet is one request.
    pub fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        if self.link.socket() == Some(socket) {
            return self.hear_master(bytes);
        }
        let mut request = Requests::default();
        assert_eq!(Parser::default().parse(bytes, 1 << 20, &mut request), Ok(Some(bytes.len())));
        let words: Vec<_> = request.all().map(|word| str::from_utf8(word).unwrap()).collect();
        match words[..] {
            ["PING"] => return self.send(socket, |reply| reply.status("PONG")),
            ["INFO"] => return self.send(socket, |reply| reply.bulk(self.info())),
            ["PSYNC", id, next_offset] => {
                let next_offset = next_offset.parse().unwrap();
                return self.attach(socket, PsyncArgs { id: id.into(), next_offset });
            }
            ["REPLCONF", "ACK", offset] => {
                let news = Acknowledgement { offset: offset.parse().unwrap(), synced_offset: None };
                return self.stream.acknowledge(socket as u64, news, self.now_ms());
            }
            ["REPLCONF", "listening-port", port] => {
                self.replconfs.entry(socket).or_default().port = port.parse().unwrap();
            }
            ["REPLCONF", "capa", "eof", "capa", "psync2"] => {
                let replconf = self.replconfs.entry(socket).or_default();
                (replconf.takes_marked, replconf.takes_new_id) = (true, true);
            }
            ["SUBSCRIBE", _] => self.subscribers.push(socket),
            ["PUBLISH", channel, text] => {
                self.subscribers.retain(|it| self.network.borrow().ends[*it].is_open);
                for subscriber in &self.subscribers {
                    self.send(*subscriber, |reply| reply.bulks(["message", channel, text]));
                }
            }
            ["SLAVEOF", _, port] => {
                self.queued.insert(socket, port.parse().ok().map(|port: usize| port - FIRST_PORT));
            }
            ["EXEC"] => {
                let master = self.queued.remove(&socket).unwrap();
                self.follow(master);
                self.kill_clients(socket);
            }
            ["MULTI"] | ["REPLCONF", "version", _] | ["CONFIG" | "CLIENT", ..] => {}
            _ => panic!("a data server got {words:?}"),
        }
        self.send(socket, |reply| reply.ok());
    }

    fn attach(&mut self, socket: SocketId, resumption: PsyncArgs) {
        if self.disk.master.is_some() && !self.link.is_up() {
            return self.send(socket, |reply| reply.error("NOMASTERLINK"));
        }
        let pipe = Pipe(Rc::clone(&self.network), socket);
        let replconf = self.replconfs.remove(&socket).unwrap();
        let replica = Replica::new(pipe, "127.0.0.1".into(), replconf, self.now_ms());
        self.stream.attach(replica, Some(&resumption));
    }

    fn follow(&mut self, master: Option<usize>) {
        if std::mem::replace(&mut self.disk.master, master) == master {
            return;
        }
        self.cut_link();
        (self.link, self.selected, self.stream.is_master) = (Link::default(), None, false);
        if master.is_none() {
            self.stream.promote(self.now_ms());
        }
    }

    /// Spares the caller and the links of replication.
    fn kill_clients(&self, caller: SocketId) {
        let replicas = self.stream.replicas.iter().map(|replica| replica.peer.1);
        let spared = Vec::from_iter(replicas.chain(self.link.socket()).chain([caller]));
        self.network.borrow_mut().close_all(self.index, &spared);
    }

    fn send(&self, socket: SocketId, write: impl FnOnce(&mut Reply)) {
        let mut output = Output::default();
        write(&mut Reply::new(&mut output, Protocol::Resp2));
        self.network.borrow_mut().post(socket, Payload::Data(output.contiguous().into()));
    }

    fn info(&self) -> String {
        let mut info = format!("run_id:{}\r\n", self.run_id);
        for (number, replica) in self.stream.connected().enumerate() {
            info += &format!("slave{number}:ip=127.0.0.1,port={}\r\n", replica.address.port);
        }
        let Some(master) = self.disk.master else { return info + "role:master\r\n" };
        let down_s = self.link.down_since_ms.map_or(-1, |ms| (self.now_ms() - ms) as i64 / 1000);
        let link = match self.link.is_up() {
            true => "up".to_owned(),
            false => format!("down\r\nmaster_link_down_since_seconds:{down_s}"),
        };
        format!(
            "{info}role:slave\r\nmaster_host:127.0.0.1\r\nmaster_port:{}\r\n\
             master_link_status:{link}\r\nslave_repl_offset:{}\r\nslave_priority:{}\r\n",
            FIRST_PORT + master,
            self.stream.history.point.offset,
            self.disk.priority
        )
    }
}
