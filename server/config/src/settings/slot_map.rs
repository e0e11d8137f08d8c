//! Who serves each slot, as this node sees it.

use std::collections::{BTreeMap, BTreeSet};

use rondo_model::slot::shard_of_slot;
use rondo_resp::slot::{SLOT_COUNT, slot_of};
use smart_default::SmartDefault;

/// A place in [`SlotMap::nodes`].
pub type NodeIndex = u16;

/// Where clients reach a node. A port that it lacks is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub ip: String,
    pub hostname: String,
    pub port: u16,
    pub tls_port: u16,
}

/// The default is the map of a new node: alone, with no slots, and down.
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct SlotMap {
    /// This node, and then every node that the other fields name.
    #[default(vec![Endpoint::default()])]
    pub nodes: Vec<Endpoint>,
    /// For each slot its master, or [`SlotMap::NOBODY`].
    #[default(Box::new([SlotMap::NOBODY; SLOT_COUNT]))]
    pub owners: Box<[NodeIndex; SLOT_COUNT]>,
    /// The master that this node replicates.
    pub master: Option<NodeIndex>,
    /// Own slots on their way out, with their targets.
    pub migrating: BTreeMap<usize, NodeIndex>,
    pub importing: BTreeSet<usize>,
    pub is_up: bool,
    /// Until a master that has started knows that no replica has more, nobody may read its data.
    pub has_checked_data: bool,
}

impl SlotMap {
    pub const MYSELF: NodeIndex = 0;
    pub const NOBODY: NodeIndex = NodeIndex::MAX;

    /// Whether this node or its master owns the slot.
    pub fn is_in_group(&self, slot: usize) -> bool {
        self.owners[slot] == self.master.unwrap_or(SlotMap::MYSELF)
    }

    /// Whether the slot's keys and channels have no place on this node.
    pub fn has_left(&self, slot: usize) -> bool {
        !(self.is_in_group(slot) || self.importing.contains(&slot))
    }
}

const WORD_BITS: usize = u64::BITS as usize;

/// A slot map, with one bit for each slot that is served here with no further check. The bits are
/// small enough to stay in the CPU's cache.
#[derive(Debug)]
pub struct Routing {
    pub map: SlotMap,
    settled: [u64; SLOT_COUNT / WORD_BITS],
}

impl Routing {
    pub fn new(map: SlotMap) -> Self {
        let mut settled = [0; SLOT_COUNT / WORD_BITS];
        for (word, owners) in settled.iter_mut().zip(map.owners.as_chunks::<WORD_BITS>().0) {
            let is_served = |bit: usize| u64::from(map.is_up && owners[bit] == SlotMap::MYSELF);
            // Nearly all words have one owner, and comparing them whole is far quicker.
            *word = match owners[1..] == owners[..WORD_BITS - 1] {
                true => is_served(0) * u64::MAX,
                false => (0..WORD_BITS).fold(0, |word, bit| word | is_served(bit) << bit),
            };
        }
        for slot in map.migrating.keys().chain(&map.importing) {
            settled[slot / WORD_BITS] &= !(1 << (slot % WORD_BITS));
        }
        Routing { map, settled }
    }

    /// The shard of a key whose slot is settled.
    #[inline(always)]
    pub fn settled_shard(&self, key: &[u8], shard_count: usize) -> Option<usize> {
        let slot = slot_of(key);
        self.is_settled(slot)
            .then(|| if shard_count == 1 { 0 } else { shard_of_slot(slot, shard_count) })
    }

    /// Whether any command for this slot runs here with no further check.
    #[inline]
    pub(crate) fn is_settled(&self, slot: usize) -> bool {
        self.settled[slot / WORD_BITS] >> (slot % WORD_BITS) & 1 == 1
    }
}
