//! Redis Cluster's protocol as a state machine, with no I/O and no clock.
//!
//! Whoever runs a [`Bus`] tells it the time and what happens on its links, calls [`Bus::tick`]
//! every [`TICK_MS`], and carries out its [`BusOutput`].

mod admin;
mod claims;
mod cron;
mod election;
mod file;
mod gossip;
mod health;
mod links;
mod manual_failover;
mod migration;
mod node;
mod open_slots;
mod receive;
mod recovery;
mod resignation;
mod rules;
mod send;
mod table;
mod text;

use std::collections::BTreeMap;
use std::mem;

use rondo_engine::services::replication::ReplicationProgress;
use rondo_resp::Chunk;

pub use self::admin::{FailoverMode, SlotChange};
use self::election::Election;
pub use self::file::FileError;
use self::health::Health;
pub use self::health::HealthCounts;
use self::links::Links;
pub use self::links::{Link, LinkId};
use self::manual_failover::ManualFailover;
pub use self::node::Node;
use self::recovery::Recovery;
use self::resignation::Resignation;
pub use self::rules::BusRules;
pub use self::table::{NodeKey, NodeTable, OpenSlot};
use crate::packet::{Kind, NodeFlags};
use crate::{Id, SlotSet};

pub const TICK_MS: u64 = 100;

pub enum LinkAction {
    Connect { link: LinkId, host: String, port: u16 },
    Send(LinkId, Chunk),
    Close(LinkId),
}

/// What a client of another node has published.
pub struct Message {
    pub channel: Vec<u8>,
    pub payload: Vec<u8>,
    pub is_sharded: bool,
}

#[derive(Default)]
pub struct BusOutput {
    /// [`Bus::file_text`] has changed. It must be written before any of the actions is taken.
    pub must_save: bool,
    /// It must also be synced by then. Only the steps of a slot's move do without.
    pub must_sync: bool,
    pub actions: Vec<LinkAction>,
    pub messages: Vec<Message>,
    /// Something has changed that clients are routed by, or this node's role, or its pause.
    pub has_news: bool,
}

/// Packets by [`Kind`], and links that were closed for their backlog.
#[derive(Clone, Copy, Default)]
pub struct BusStats {
    pub sent: [u64; Kind::ALL.len()],
    pub received: [u64; Kind::ALL.len()],
    pub overflows: u64,
}

pub struct Bus {
    /// Since the Unix epoch, as gossip carries it. It must never go back.
    pub now_ms: u64,
    pub progress: ReplicationProgress,
    pub counts: BusStats,
    rules: BusRules,
    rng: fastrand::Rng,
    table: NodeTable,
    myself: NodeKey,
    current_epoch: u64,
    last_vote_epoch: u64,
    links: Links,
    /// Forgotten nodes, which gossip does not bring back until the given time.
    banned: BTreeMap<Id, u64>,
    /// The suspected nodes as of the last tick, which every ping names.
    suspects: Vec<NodeKey>,
    /// The nodes whose handshakes have ended since the last tick.
    newcomers: Vec<NodeKey>,
    /// Slots that another master has won from this one or from its master, whose keys are stale.
    lost_slots: SlotSet,
    health: Health,
    election: Option<Election>,
    failover: Option<ManualFailover>,
    resignation: Option<Resignation>,
    recovery: Option<Recovery>,
    first_offset: Option<u64>,
    tick_count: u64,
    output: BusOutput,
    is_unsaved: bool,
    /// The next tick tells every node of a change, which gossip would take a while to spread.
    owes_broadcast: bool,
    /// That broadcast waits until this time.
    broadcast_due_ms: u64,
}

impl Bus {
    /// A master that knows only itself and has no slots.
    pub fn new(rules: BusRules, seed: u64, now_ms: u64) -> Bus {
        let (mut rng, mut table) = (fastrand::Rng::with_seed(seed), NodeTable::new());
        let (id, shard) = (Id::random(&mut rng), Id::random(&mut rng));
        let myself = Node::new(id, shard, NodeFlags::MYSELF | NodeFlags::MASTER, now_ms);
        let mut bus = Bus {
            now_ms,
            progress: ReplicationProgress::default(),
            counts: BusStats::default(),
            rules: rules.clone(),
            rng,
            myself: table.insert(myself).expect("a new table has room"),
            table,
            current_epoch: 0,
            last_vote_epoch: 0,
            links: Links::default(),
            banned: BTreeMap::new(),
            suspects: Vec::new(),
            newcomers: Vec::new(),
            lost_slots: SlotSet::EMPTY,
            health: Health::default(),
            election: None,
            failover: None,
            resignation: None,
            recovery: None,
            first_offset: None,
            tick_count: 0,
            output: BusOutput::default(),
            is_unsaved: true,
            owes_broadcast: false,
            broadcast_due_ms: 0,
        };
        bus.announce_by(rules);
        bus
    }

    pub fn take_output(&mut self) -> BusOutput {
        self.advance_election();
        self.advance_recovery();
        self.advance_resignation();
        if self.output.has_news {
            self.judge_health();
        }
        self.output.must_sync = mem::take(&mut self.is_unsaved);
        self.output.must_save |= self.output.must_sync;
        mem::take(&mut self.output)
    }

    /// Has the file written and synced, whether or not it has changed.
    pub fn request_save(&mut self) {
        self.is_unsaved = true;
    }

    /// The engine is in line with the present state, so that is no news.
    pub fn note_installed(&mut self) {
        self.output.has_news = false;
    }

    pub fn has_actions(&self) -> bool {
        !self.output.actions.is_empty()
    }

    pub fn take_lost_slots(&mut self) -> SlotSet {
        mem::take(&mut self.lost_slots)
    }

    pub fn table(&self) -> &NodeTable {
        &self.table
    }

    pub fn rules(&self) -> &BusRules {
        &self.rules
    }

    pub fn my_key(&self) -> NodeKey {
        self.myself
    }

    pub fn me(&self) -> &Node {
        &self.table[self.myself]
    }

    pub fn my_master(&self) -> Option<&Node> {
        self.me().master.map(|master| &self.table[master])
    }

    pub fn current_epoch(&self) -> u64 {
        self.current_epoch
    }

    /// A node's config epoch. A replica reports its master's.
    pub fn epoch_of(&self, key: NodeKey) -> u64 {
        self.table[self.master_or_self(key)].config_epoch
    }

    /// The master whose slots `key` holds a copy of, which may be itself.
    fn master_or_self(&self, key: NodeKey) -> NodeKey {
        self.table[key].master.unwrap_or(key)
    }

    fn me_mut(&mut self) -> &mut Node {
        &mut self.table[self.myself]
    }

    fn since(&self, time_ms: u64) -> u64 {
        self.now_ms.saturating_sub(time_ms)
    }

    fn note_change(&mut self) {
        self.is_unsaved = true;
        self.output.has_news = true;
    }

    fn next_epoch(&mut self) -> u64 {
        self.current_epoch = self.current_epoch.saturating_add(1);
        self.is_unsaved = true;
        self.current_epoch
    }
}
