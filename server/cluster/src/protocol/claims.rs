//! Roles and the ownership of slots. Of two claims on a slot, the one with the greater config
//! epoch wins, and no two masters keep the same epoch.

use super::{Bus, Key, Move};
use crate::wire::{Body, Header, Kind, NodeFlags};
use crate::{Id, SlotSet};

impl Bus {
    pub(super) fn accept_role(&mut self, sender: Key, header: &Header) {
        let Some(master) = &header.master else {
            self.make_master(sender);
            self.accept_claim(sender, header.config_epoch, &header.slots);
            self.correct_claim(sender, header);
            return self.settle_collision(sender, header.config_epoch);
        };
        let master = self.table.find(master).filter(|&master| master != sender);
        let node = &self.table[sender];
        if node.is_replica() && (master.is_none() || master == node.master) {
            return;
        }
        let is_heir = |key: &Key| self.table[*key].shard == node.shard;
        if let Some(heir) = master.filter(is_heir).filter(|_| node.is_voter()) {
            if header.config_epoch > node.config_epoch && heir != self.myself {
                // Its slots have gone to its new master, whose own word may come later.
                self.accept_newer_claim(heir, header.config_epoch, &header.slots);
            } else if self.table[heir].master == Some(sender) {
                // The packet is from before its promotion, and the other link has overtaken it.
                return;
            }
        }
        self.make_replica(sender, master);
        self.follow_chain();
    }

    pub(super) fn accept_update(&mut self, owner: &Id, epoch: u64, slots: &SlotSet) {
        let is_news = |&key: &Key| key != self.myself && self.table[key].config_epoch < epoch;
        if let Some(owner) = self.table.find(owner).filter(is_news) {
            self.accept_newer_claim(owner, epoch, slots);
        }
    }

    fn accept_newer_claim(&mut self, owner: Key, epoch: u64, slots: &SlotSet) {
        if epoch >= self.table[owner].config_epoch {
            self.make_master(owner);
            self.table[owner].config_epoch = epoch;
            self.note_change();
            self.accept_claim(owner, epoch, slots);
        }
    }

    fn accept_claim(&mut self, claimant: Key, epoch: u64, slots: &SlotSet) {
        let (head, mut held_count, mut lost) = (self.head_of(self.myself), 0, Vec::new());
        let mut replaced = None;
        for slot in slots.iter() {
            let owner = self.table.owner(slot);
            if owner == Some(claimant) {
                self.table.disowned.set(slot, false);
                held_count += 1;
                continue;
            }
            let predecessor =
                owner.filter(|&it| self.table[it].shard == self.table[claimant].shard);
            let is_importing = matches!(self.table.moves.get(&slot), Some(Move::From(_)));
            if self.standing_claim(slot).is_some_and(|(_, standing)| standing >= epoch)
                || is_importing && head == self.myself && predecessor.is_none()
            {
                continue;
            }
            if claimant == head {
                self.table.moves.remove(&slot);
            }
            lost.extend((owner == Some(head)).then_some(slot));
            self.give_slot(slot, claimant);
            (held_count, replaced) = (held_count + 1, predecessor.or(replaced));
        }
        replaced.into_iter().for_each(|old| self.redirect_moves(old, claimant));
        let node = &self.table[claimant];
        if held_count < node.slot_count && epoch >= node.config_epoch {
            let owned = self.table.slots_of(claimant);
            let dropped = owned.iter().filter(|&slot| !slots.contains(slot));
            dropped.for_each(|slot| self.table.disowned.set(slot, true));
        }
        self.yield_to(claimant, epoch, &lost, slots.len());
    }

    /// This node's shard has lost these slots. If they were its last, it joins the claimant.
    fn yield_to(&mut self, claimant: Key, epoch: u64, lost: &[usize], claimed_count: usize) {
        let head = self.head_of(self.myself);
        if lost.is_empty() {
            return;
        }
        let is_failover =
            self.table[claimant].shard == self.me().shard || lost.len() == claimed_count;
        if self.table[head].slot_count == 0 && (is_failover || self.rules.allows_migration) {
            log::info!("{} has this shard's slots, in epoch {epoch}", self.table[claimant]);
            self.follow(claimant);
        } else {
            for &slot in lost {
                self.lost_slots.set(slot, true);
                self.table.moves.remove(&slot);
            }
        }
    }

    /// The owner of `slot` and its epoch, unless it has given the slot up.
    pub(super) fn standing_claim(&self, slot: usize) -> Option<(Key, u64)> {
        let owner = self.table.owner(slot).filter(|_| !self.table.disowned.contains(slot))?;
        Some((owner, self.table[owner].config_epoch))
    }

    /// An owner of one of these slots whose claim is newer than `epoch`.
    pub(super) fn newer_owner(&self, slots: &SlotSet, epoch: u64, besides: Key) -> Option<Key> {
        let mut claims = slots.iter().filter_map(|slot| self.standing_claim(slot));
        claims.find(|&(owner, newer)| owner != besides && newer > epoch).map(|(owner, _)| owner)
    }

    /// Tells a master that was away who has its slots now, since that node may be out of reach.
    fn correct_claim(&mut self, sender: Key, header: &Header) {
        if let Some(key) = self.newer_owner(&header.slots, header.config_epoch, sender) {
            self.send_update(sender, key);
        }
    }

    pub(super) fn send_update(&mut self, to: Key, about: Key) {
        let (owner, config_epoch) = (self.table[about].id, self.table[about].config_epoch);
        let slots = Box::new(self.table.slots_of(about));
        self.send(&[to], Kind::Update, Body::Update { owner, config_epoch, slots });
    }

    /// Of two masters with one epoch, the one with the lesser id takes a new one.
    fn settle_collision(&mut self, other: Key, epoch: u64) {
        let me = self.me();
        if me.is_master() && me.config_epoch == epoch && me.id < self.table[other].id {
            self.me_mut().config_epoch = self.next_epoch();
        }
    }

    /// Takes the greatest epoch without an election. Returns whether it had to change.
    pub fn bump_epoch(&mut self) -> bool {
        let epochs = self.table.iter().map(|(_, node)| node.config_epoch);
        self.current_epoch = epochs.fold(self.current_epoch, u64::max);
        let is_behind = self.me().config_epoch == 0 || self.me().config_epoch < self.current_epoch;
        if is_behind {
            self.me_mut().config_epoch = self.next_epoch();
        }
        is_behind
    }

    /// A master's first slot makes it due a replica, if other masters have any.
    pub(super) fn give_slot(&mut self, slot: usize, owner: Key) {
        if self.table[owner].slot_count == 0 && self.table.iter().any(|(_, it)| it.master.is_some())
        {
            self.table[owner].flags.insert(NodeFlags::WANTS_REPLICA);
        }
        self.table.assign(slot, Some(owner));
        self.note_change();
    }

    pub(super) fn make_master(&mut self, key: Key) {
        let node = &mut self.table[key];
        if !node.is_master() {
            node.flags.set(NodeFlags::WANTS_REPLICA, node.master.take().is_some());
            node.flags = (node.flags - NodeFlags::REPLICA) | NodeFlags::MASTER;
            self.note_change();
        }
    }

    /// Its master may not be known yet.
    fn make_replica(&mut self, key: Key, master: Option<Key>) {
        self.table.release_slots(key);
        let node = &mut self.table[key];
        node.flags =
            (node.flags - NodeFlags::MASTER - NodeFlags::WANTS_REPLICA) | NodeFlags::REPLICA;
        node.master = master;
        if let Some(master) = master {
            self.table[master].flags.insert(NodeFlags::WANTS_REPLICA);
            self.set_shard(key, self.table[master].shard);
        }
        self.note_change();
    }

    /// Makes this node a replica of `master`.
    pub(super) fn follow(&mut self, master: Key) {
        log::info!("This node is now a replica of {}", self.table[master]);
        self.make_replica(self.myself, Some(master));
        self.table.moves.clear();
        self.lost_slots = SlotSet::EMPTY;
        (self.election, self.handover, self.progress.silence_ms) = (None, None, None);
        self.owes_broadcast = true;
    }

    /// A replica of a replica would never be elected, so it goes to that one's master.
    fn follow_chain(&mut self) {
        let head = self.my_master().and_then(|master| master.master);
        if let Some(head) = head.filter(|&head| self.table[head].is_master()) {
            self.follow(head);
        }
    }

    /// A master's replicas are in its shard.
    pub(super) fn set_shard(&mut self, key: Key, shard: Id) {
        if self.table[key].shard != shard {
            for member in self.table.replicas_of(key).into_iter().chain([key]) {
                self.table[member].shard = shard;
            }
            self.is_unsaved = true;
        }
    }
}
