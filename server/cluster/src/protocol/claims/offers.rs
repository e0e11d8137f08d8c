//! The last step of an atomic slot migration, in which the source offers its slots and the target
//! takes them.
//!
//! A source stops claiming the slots that it has offered, and yields them to the target in any
//! epoch. So the target's claim wins even if the source takes a new epoch for some other reason.

use crate::packet::NodeFlags;
use crate::protocol::{Bus, Node, NodeKey};
use crate::{Id, SlotSet};

pub(crate) struct Offer {
    slots: SlotSet,
    target: Id,
    is_claimed_again: bool,
}

impl Bus {
    /// What this node's packets say of the slots of its master, or of its own.
    pub(crate) fn claimed_slots(&self, master: NodeKey) -> SlotSet {
        let mut slots = self.table.slots_of(master);
        let offers = self.table.offers.iter().filter(|it| !it.is_claimed_again);
        for offer in offers.filter(|_| master == self.myself) {
            offer.slots.iter().for_each(|slot| slots.set(slot, false));
        }
        slots
    }

    pub(super) fn is_offered(&self, slot: usize, claimant: NodeKey) -> bool {
        let names = |it: &Offer| it.slots.contains(slot) && it.target == self.table[claimant].id;
        self.table.offers.iter().any(names) && self.table.owner(slot) == Some(self.myself)
    }

    /// Whether a node's own packets show that it has reached the epoch of this node's claims.
    pub fn knows_my_epoch(&self, id: &Id) -> bool {
        let epoch = self.me().config_epoch;
        self.table.find(id).is_some_and(|key| self.table[key].current_epoch >= epoch)
    }

    pub fn offer_slots(&mut self, slots: &SlotSet, target: Id) {
        self.table.offers.push(Offer { slots: slots.clone(), target, is_claimed_again: false });
    }

    pub fn end_offer(&mut self, slots: &SlotSet) {
        self.table.offers.retain(|offer| offer.slots != *slots);
        self.owes_broadcast = true;
    }

    /// Claims the slots again in the old epoch, which any node that knows better will correct.
    pub fn probe_offer(&mut self, slots: &SlotSet) {
        let offers = self.table.offers.iter_mut().filter(|offer| offer.slots == *slots);
        offers.for_each(|offer| offer.is_claimed_again = true);
        self.ping_masters();
    }

    /// Whether `target` is known to have served no write: a majority has spoken after `since_ms`,
    /// and so has the target unless it has failed. A node in a minority knows nothing.
    pub fn has_offer_lapsed(&self, target: &Id, since_ms: u64) -> bool {
        let has_spoken = |node: &Node| node.heard_ms > since_ms;
        let target = self.table.find(target).map(|key| &self.table[key]);
        target.is_none_or(|node| has_spoken(node) || node.is_failed())
            && self.is_majority(has_spoken)
    }

    /// A target that has crashed may have its claim on disk, in the epoch after the current one.
    /// This node takes the one after that, so that the claim loses when the target returns.
    pub fn reclaim_slots(&mut self, slots: &SlotSet) {
        self.end_offer(slots);
        self.claim_after(self.current_epoch.saturating_add(1));
    }

    /// `source_epoch` is the source's current epoch, which gossip may not have brought yet. Returns
    /// the epoch of the claim.
    pub fn take_slots(&mut self, slots: &SlotSet, source_epoch: u64) -> u64 {
        slots.iter().for_each(|slot| self.give_slot(slot, self.myself));
        self.claim_after(source_epoch);
        self.ping_masters();
        self.current_epoch
    }

    /// Whether the source, or a majority that it would have to ask, has reached a claim's epoch.
    pub fn is_claim_known(&self, epoch: u64, source: &Id) -> bool {
        let knows = |node: &Node| node.current_epoch >= epoch;
        self.table.find(source).is_some_and(|key| knows(&self.table[key]))
            || self.is_majority(knows)
    }

    /// How many of this master's replicas could be elected in its place.
    pub fn electable_replica_count(&self) -> usize {
        let replicas = self.table.replicas_of(self.myself).into_iter().map(|key| &self.table[key]);
        replicas.filter(|node| !node.is_in_doubt() && !node.is(NodeFlags::NO_FAILOVER)).count()
    }

    /// This node counts whatever `agrees` says.
    fn is_majority(&self, agrees: impl Fn(&Node) -> bool) -> bool {
        let voters = self.table.iter().filter(|(_, node)| node.is_voter());
        let count = voters.filter(|(key, node)| *key == self.myself || agrees(node)).count();
        count >= self.health_counts().quorum()
    }

    pub fn ping_masters(&mut self) {
        self.peers(|_, node| node.is_master()).into_iter().for_each(|key| self.ping(key));
    }

    fn claim_after(&mut self, epoch: u64) {
        self.current_epoch = self.current_epoch.max(epoch);
        self.me_mut().config_epoch = self.next_epoch();
        self.inform_all();
    }
}
