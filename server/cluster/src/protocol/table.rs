//! The known nodes, and which of them owns each slot.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, RangeInclusive};

use foldhash::HashMap;
use rondo_engine::slot::SLOT_COUNT;
use slab::Slab;

use super::Node;
use crate::{Id, SlotSet};

/// Names a node for as long as it is in the table.
pub type Key = usize;

/// Enough for a master for each slot. It bounds what gossip can make a node remember.
const MOST_NODES: usize = SLOT_COUNT;

/// What `CLUSTER SETSLOT` has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    To(Key),
    From(Key),
}

pub struct Table {
    nodes: Slab<Node>,
    keys: HashMap<Id, Key>,
    /// All keys, in the order that the last sample left them.
    deck: Vec<Key>,
    owners: Vec<Option<u16>>,
    /// The slots of the node that was last asked for, which every packet carries.
    cached: Option<(Key, SlotSet)>,
    /// Slots that their owner has stopped claiming. Any claim wins these.
    pub(super) disowned: SlotSet,
    pub moves: BTreeMap<usize, Move>,
}

impl Table {
    pub(super) fn new() -> Table {
        Table {
            nodes: Slab::new(),
            keys: HashMap::default(),
            deck: Vec::new(),
            owners: vec![None; SLOT_COUNT],
            cached: None,
            disowned: SlotSet::EMPTY,
            moves: BTreeMap::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn find(&self, id: &Id) -> Option<Key> {
        self.keys.get(id).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Node)> {
        self.nodes.iter()
    }

    pub fn keys_where(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<Key> {
        self.iter().filter(|(_, node)| is_wanted(node)).map(|(key, _)| key).collect()
    }

    pub fn replicas_of(&self, master: Key) -> Vec<Key> {
        self.keys_where(|node| node.master == Some(master))
    }

    /// Up to `count` different nodes, at random, of those that are wanted.
    pub(super) fn sample(
        &mut self,
        rng: &mut fastrand::Rng,
        count: usize,
        is_wanted: impl Fn(Key, &Node) -> bool,
    ) -> Vec<Key> {
        let (deck, nodes) = (&mut self.deck, &self.nodes);
        let shuffled = (0..deck.len()).map(|index| {
            let other = rng.usize(index..deck.len());
            deck.swap(index, other);
            deck[index]
        });
        shuffled.filter(|&key| is_wanted(key, &nodes[key])).take(count).collect()
    }

    /// Gives `None` if the table is full.
    pub(super) fn insert(&mut self, node: Node) -> Option<Key> {
        let key = (self.count() < MOST_NODES).then(|| self.nodes.insert(node))?;
        self.keys.insert(self.nodes[key].id, key);
        self.deck.push(key);
        Some(key)
    }

    pub(super) fn rename(&mut self, key: Key, id: Id) {
        self.keys.remove(&std::mem::replace(&mut self.nodes[key].id, id));
        self.keys.insert(id, key);
    }

    /// Also removes all that refers to it, since its key will be used again.
    pub(super) fn remove(&mut self, key: Key) {
        self.release_slots(key);
        self.moves.retain(|_, (Move::To(peer) | Move::From(peer))| *peer != key);
        self.keys.remove(&self.nodes.remove(key).id);
        self.deck.retain(|&other| other != key);
        for (_, node) in &mut self.nodes {
            node.master.take_if(|master| *master == key);
            node.reports.retain(|(reporter, _)| *reporter != key);
        }
    }

    pub fn owner(&self, slot: usize) -> Option<Key> {
        self.owners[slot].map(Key::from)
    }

    pub(super) fn assign(&mut self, slot: usize, owner: Option<Key>) {
        if let Some(old) = self.owner(slot) {
            self.nodes[old].slot_count -= 1;
        }
        if let Some(new) = owner {
            self.nodes[new].slot_count += 1;
        }
        self.owners[slot] = owner.map(|key| key as u16);
        self.disowned.set(slot, false);
        if let Some((key, slots)) = &mut self.cached {
            slots.set(slot, owner == Some(*key));
        }
    }

    pub(super) fn release_slots(&mut self, key: Key) {
        self.slots_of(key).iter().for_each(|slot| self.assign(slot, None));
    }

    pub fn slots_of(&self, key: Key) -> SlotSet {
        match &self.cached {
            Some((cached, slots)) if *cached == key => slots.clone(),
            _ => {
                let slots = (0..SLOT_COUNT).filter(|&slot| self.owner(slot) == Some(key));
                slots.take(self[key].slot_count).collect()
            }
        }
    }

    /// Makes [`Table::slots_of`] quick for this node.
    pub(super) fn cache_slots_of(&mut self, key: Key) {
        if self.cached.as_ref().is_none_or(|(cached, _)| *cached != key) {
            self.cached = Some((key, self.slots_of(key)));
        }
    }

    /// The longest runs of slots that have one owner, in order.
    pub fn runs(&self) -> impl Iterator<Item = (RangeInclusive<usize>, Key)> {
        let mut end = 0;
        self.owners.chunk_by(|one, next| one == next).filter_map(move |run| {
            end += run.len();
            Some((end - run.len()..=end - 1, Key::from(run[0]?)))
        })
    }

    /// The runs of each node that has any.
    pub fn runs_by_owner(&self) -> BTreeMap<Key, Vec<RangeInclusive<usize>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        self.runs().for_each(|(run, owner)| all.entry(owner).or_default().push(run));
        all
    }
}

impl Index<Key> for Table {
    type Output = Node;

    fn index(&self, key: Key) -> &Node {
        &self.nodes[key]
    }
}

impl IndexMut<Key> for Table {
    fn index_mut(&mut self, key: Key) -> &mut Node {
        &mut self.nodes[key]
    }
}
