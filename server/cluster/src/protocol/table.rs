//! The known nodes, and which of them owns each slot.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, RangeInclusive};

use foldhash::HashMap;
use rondo_resp::slot::SLOT_COUNT;
use slab::Slab;

use super::Node;
use super::claims::Offer;
use crate::{Id, SlotSet};

/// Names a node for as long as it is in the table.
pub type NodeKey = usize;

/// Enough for a master for each slot. It bounds what gossip can make a node remember.
const MOST_NODES: usize = SLOT_COUNT;

/// What `CLUSTER SETSLOT` has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenSlot {
    To(NodeKey),
    From(NodeKey),
}

pub struct NodeTable {
    nodes: Slab<Node>,
    keys: HashMap<Id, NodeKey>,
    /// All keys. Sampling shuffles them in place.
    shuffled_keys: Vec<NodeKey>,
    owners: Vec<Option<u16>>,
    /// The slots whose owner is not that of the next slot, and the last slot.
    run_ends: SlotSet,
    /// The slots of the node that was last asked for, which every packet carries.
    cached: Option<(NodeKey, SlotSet)>,
    /// Slots that their owner has stopped claiming. Any claim wins these.
    pub(super) disowned: SlotSet,
    /// The slots of this node that another may take.
    pub(super) offers: Vec<Offer>,
    pub moves: BTreeMap<usize, OpenSlot>,
}

impl NodeTable {
    pub(super) fn new() -> NodeTable {
        NodeTable {
            nodes: Slab::new(),
            keys: HashMap::default(),
            shuffled_keys: Vec::new(),
            owners: vec![None; SLOT_COUNT],
            run_ends: SlotSet::from_iter([SLOT_COUNT - 1]),
            cached: None,
            disowned: SlotSet::EMPTY,
            offers: Vec::new(),
            moves: BTreeMap::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn find(&self, id: &Id) -> Option<NodeKey> {
        self.keys.get(id).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeKey, &Node)> {
        self.nodes.iter()
    }

    pub fn keys_where(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<NodeKey> {
        self.iter().filter(|(_, node)| is_wanted(node)).map(|(key, _)| key).collect()
    }

    pub fn replicas_of(&self, master: NodeKey) -> Vec<NodeKey> {
        self.keys_where(|node| node.master == Some(master))
    }

    /// Up to `count` different nodes, at random, of those that are wanted.
    pub(super) fn sample(
        &mut self,
        rng: &mut fastrand::Rng,
        count: usize,
        is_wanted: impl Fn(NodeKey, &Node) -> bool,
    ) -> Vec<NodeKey> {
        let (shuffled_keys, nodes) = (&mut self.shuffled_keys, &self.nodes);
        let shuffled = (0..shuffled_keys.len()).map(|index| {
            let other = rng.usize(index..shuffled_keys.len());
            shuffled_keys.swap(index, other);
            shuffled_keys[index]
        });
        shuffled.filter(|&key| is_wanted(key, &nodes[key])).take(count).collect()
    }

    /// Gives `None` if the table is full.
    pub(super) fn insert(&mut self, node: Node) -> Option<NodeKey> {
        let key = (self.count() < MOST_NODES).then(|| self.nodes.insert(node))?;
        self.keys.insert(self.nodes[key].id, key);
        self.shuffled_keys.push(key);
        Some(key)
    }

    pub(super) fn rename(&mut self, key: NodeKey, id: Id) {
        self.keys.remove(&std::mem::replace(&mut self.nodes[key].id, id));
        self.keys.insert(id, key);
    }

    /// Also removes all that refers to it, since its key will be used again.
    pub(super) fn remove(&mut self, key: NodeKey) {
        self.release_slots(key);
        self.moves.retain(|_, (OpenSlot::To(peer) | OpenSlot::From(peer))| *peer != key);
        self.keys.remove(&self.nodes.remove(key).id);
        self.shuffled_keys.retain(|&other| other != key);
        for (_, node) in &mut self.nodes {
            node.master.take_if(|master| *master == key);
            node.reports.retain(|(reporter, _)| *reporter != key);
        }
    }

    pub fn owner(&self, slot: usize) -> Option<NodeKey> {
        self.owners[slot].map(NodeKey::from)
    }

    pub(super) fn assign(&mut self, slot: usize, owner: Option<NodeKey>) {
        if let Some(old) = self.owner(slot) {
            self.nodes[old].slot_count -= 1;
        }
        if let Some(new) = owner {
            self.nodes[new].slot_count += 1;
        }
        self.owners[slot] = owner.map(|key| key as u16);
        for end in slot.saturating_sub(1)..=slot {
            self.run_ends.set(end, self.owners.get(end) != self.owners.get(end + 1));
        }
        self.disowned.set(slot, false);
        if let Some((key, slots)) = &mut self.cached {
            slots.set(slot, owner == Some(*key));
        }
    }

    pub(super) fn release_slots(&mut self, key: NodeKey) {
        self.slots_of(key).iter().for_each(|slot| self.assign(slot, None));
    }

    pub fn slots_of(&self, key: NodeKey) -> SlotSet {
        match &self.cached {
            Some((cached, slots)) if *cached == key => slots.clone(),
            _ => {
                let slots = (0..SLOT_COUNT).filter(|&slot| self.owner(slot) == Some(key));
                slots.take(self[key].slot_count).collect()
            }
        }
    }

    /// Makes [`NodeTable::slots_of`] quick for this node.
    pub(super) fn cache_slots_of(&mut self, key: NodeKey) {
        if self.cached.as_ref().is_none_or(|(cached, _)| *cached != key) {
            self.cached = Some((key, self.slots_of(key)));
        }
    }

    /// The longest runs of slots that have one owner, in order.
    pub fn runs(&self) -> impl Iterator<Item = (RangeInclusive<usize>, NodeKey)> {
        let mut next = 0;
        self.run_ends.iter().filter_map(move |end| {
            let start = std::mem::replace(&mut next, end + 1);
            Some((start..=end, self.owner(end)?))
        })
    }

    /// The runs of each node that has any.
    pub fn runs_by_owner(&self) -> BTreeMap<NodeKey, Vec<RangeInclusive<usize>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        self.runs().for_each(|(run, owner)| all.entry(owner).or_default().push(run));
        all
    }
}

impl Index<NodeKey> for NodeTable {
    type Output = Node;

    fn index(&self, key: NodeKey) -> &Node {
        &self.nodes[key]
    }
}

impl IndexMut<NodeKey> for NodeTable {
    fn index_mut(&mut self, key: NodeKey) -> &mut Node {
        &mut self.nodes[key]
    }
}
