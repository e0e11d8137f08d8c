//! The packets of the cluster bus, version 1. Numbers are big-endian, and text is padded with
//! zeros.
//!
//! | Offset | Bytes | Header field |
//! |---|---|---|
//! | 0 | 4, 4, 2 | `RCmb`, the packet's length, the version |
//! | 10 | 2, 2, 2 | the main client port, the kind, the count of gossip entries |
//! | 16 | 8, 8, 8 | the current epoch, the config epoch, the replication offset |
//! | 40 | 40, 2048, 40 | the sender, its shard's slots, its master |
//! | 2168 | 46, 2, 30 | the announced address, the count of extensions, nothing |
//! | 2246 | 2, 2, 2 | the other client port, the bus port, the sender's flags |
//! | 2252 | 1, 3 | whether the cluster is down, the packet's marks |

mod decode;
mod encode;

use bitflags::bitflags;

pub use self::decode::{Malformed, PREFIX_BYTES, Prefix};
use crate::{Id, SlotSet};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
const HEADER_BYTES: usize = 2256;
const HOST_BYTES: usize = 46;
const GOSSIP_ENTRY_BYTES: usize = 104;
const EXTENSION_HEADER_BYTES: usize = 8;
const HOSTNAME_MAX_BYTES: usize = 255;

const HOSTNAME: u16 = 0;
const HUMAN_NAME: u16 = 1;
const FORGOTTEN: u16 = 2;
const SHARD: u16 = 3;

/// In the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ping,
    Pong,
    Meet,
    Fail,
    Publish,
    VoteRequest,
    Vote,
    Update,
    PauseRequest,
    Module,
    ShardPublish,
}

impl Kind {
    /// Each with its name in `CLUSTER INFO`.
    pub const ALL: [(Kind, &str); 11] = [
        (Kind::Ping, "ping"),
        (Kind::Pong, "pong"),
        (Kind::Meet, "meet"),
        (Kind::Fail, "fail"),
        (Kind::Publish, "publish"),
        (Kind::VoteRequest, "auth-req"),
        (Kind::Vote, "auth-ack"),
        (Kind::Update, "update"),
        (Kind::PauseRequest, "mfstart"),
        (Kind::Module, "module"),
        (Kind::ShardPublish, "publishshard"),
    ];
}

bitflags! {
    /// Redis and Valkey give the higher bits different meanings, so those are dropped.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct NodeFlags: u16 {
        const MASTER = 1;
        const REPLICA = 1 << 1;
        /// `PFAIL`: it has not answered this node within the timeout.
        const SUSPECTED = 1 << 2;
        /// `FAIL`: a majority of the masters has suspected it.
        const FAILED = 1 << 3;
        const MYSELF = 1 << 4;
        /// Its id is a placeholder until it answers.
        const HANDSHAKE = 1 << 5;
        const NO_ADDRESS = 1 << 6;
        /// A master that is meant to have replicas, so one may migrate to it.
        const WANTS_REPLICA = 1 << 8;
        const NO_FAILOVER = 1 << 9;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MessageFlags: u8 {
        /// The sender holds its writes for a manual failover, so its offset is final.
        const PAUSED = 1;
        /// The vote is asked for although the master is up.
        const FORCED = 1 << 1;
        /// The sender reads extensions, and the header's count of them is valid.
        const EXTENDED = 1 << 2;
    }
}

/// The main port is the TLS one if the bus uses TLS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports {
    pub main: u16,
    pub other: u16,
    pub bus: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub header: Header<'a>,
    pub body: Body<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub kind: Kind,
    pub sender: Id,
    pub master: Option<Id>,
    pub current_epoch: u64,
    /// Like the slots, it is the master's if the sender is a replica.
    pub config_epoch: u64,
    pub slots: SlotSet,
    pub offset: u64,
    /// Empty unless `cluster-announce-ip` is set.
    pub host: &'a str,
    pub ports: Ports,
    pub flags: NodeFlags,
    pub is_down: bool,
    pub marks: MessageFlags,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// For votes, the request to pause, and a module's message, which nobody here reads.
    Empty,
    Gossip(Vec<GossipEntry<'a>>, Extensions<'a>),
    Fail(Id),
    Message {
        channel: &'a [u8],
        payload: &'a [u8],
    },
    Update {
        owner: Id,
        config_epoch: u64,
        slots: Box<SlotSet>,
    },
}

/// What the sender knows of a third node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GossipEntry<'a> {
    pub id: Id,
    pub ping_sent_s: u32,
    pub pong_received_s: u32,
    pub host: &'a str,
    pub ports: Ports,
    pub flags: NodeFlags,
}

/// Types from 4 on mean one thing to Redis and another to Valkey, and are skipped. Redis's 4 is
/// a secret that each of its nodes tells all others directly, so it needs no relay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions<'a> {
    pub hostname: &'a str,
    pub human_name: &'a str,
    /// Each with the seconds for which it stays banned.
    pub forgotten: Vec<(Id, u64)>,
    pub shard: Option<Id>,
}

/// Whether an address or a name can stand in a line of `nodes.conf` and mean only itself.
pub fn is_plain(text: &str) -> bool {
    let is_separator = |byte| matches!(byte, b',' | b'=' | b'@' | b'"' | b'\'' | b'\\');
    text.len() <= HOSTNAME_MAX_BYTES
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !is_separator(byte))
}
