//! Roles and the ownership of slots. Of two claims on a slot, the one with the greater config
//! epoch wins, and no two masters keep the same epoch.

mod offers;

pub(super) use self::offers::Offer;
use super::{Bus, NodeKey, OpenSlot};
use crate::packet::{Body, Header, Kind, NodeFlags};
use crate::{Id, SlotSet};

impl Bus {
    pub(super) fn accept_role(&mut self, sender: NodeKey, header: &Header) {
        let Some(master) = &header.master else {
            // This node may have taken an epoch without a vote, unheard of by the masters that then
            // elected its replica in the same one. The replica has the newer data.
            let wins_tie = self.table[sender].master == Some(self.myself)
                && header.config_epoch == self.me().config_epoch;
            self.make_master(sender);
            let epoch = header.config_epoch.saturating_add(wins_tie.into());
            self.accept_claim(sender, epoch, &header.slots);
            self.correct_claim(sender, header);
            return self.settle_collision(sender, header.config_epoch);
        };
        let master = self.table.find(master).filter(|&master| master != sender);
        // A master may die as it takes new slots, and its replica must claim those too.
        let has_news = |&key: &NodeKey| {
            self.table[key].is_voter() && self.table[key].config_epoch > header.config_epoch
        };
        if let Some(master) = master.filter(|&key| key != self.myself).filter(has_news) {
            self.send_update(sender, master);
        }
        let node = &self.table[sender];
        if node.is_replica() && (master.is_none() || master == node.master) {
            return;
        }
        let is_successor = |key: &NodeKey| self.table[*key].shard == node.shard;
        if let Some(successor) = master.filter(is_successor).filter(|_| node.is_voter()) {
            if header.config_epoch > node.config_epoch && successor != self.myself {
                // Its slots have gone to its new master, whose own packet may come later.
                self.accept_newer_claim(successor, header.config_epoch, &header.slots);
            } else if self.table[successor].master == Some(sender) {
                // The packet is from before its promotion, and the other link has overtaken it.
                return;
            }
        }
        if master == Some(self.myself) {
            self.note_new_replica(sender);
        }
        self.make_replica(sender, master);
        self.follow_chain();
    }

    pub(super) fn accept_update(&mut self, owner: &Id, epoch: u64, slots: &SlotSet) {
        let is_news = |&key: &NodeKey| key != self.myself && self.table[key].config_epoch < epoch;
        if let Some(owner) = self.table.find(owner).filter(is_news) {
            self.accept_newer_claim(owner, epoch, slots);
        }
    }

    fn accept_newer_claim(&mut self, owner: NodeKey, epoch: u64, slots: &SlotSet) {
        if epoch >= self.table[owner].config_epoch {
            self.make_master(owner);
            self.table[owner].config_epoch = epoch;
            self.note_change();
            self.accept_claim(owner, epoch, slots);
        }
    }

    fn accept_claim(&mut self, claimant: NodeKey, epoch: u64, slots: &SlotSet) {
        let (shard_master, mut held_count, mut lost) =
            (self.master_or_self(self.myself), 0, Vec::new());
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
            let is_importing = matches!(self.table.moves.get(&slot), Some(OpenSlot::From(_)));
            if self.standing_claim(slot).is_some_and(|(_, standing)| standing >= epoch)
                && !self.is_offered(slot, claimant)
                || is_importing && shard_master == self.myself && predecessor.is_none()
            {
                continue;
            }
            if claimant == shard_master {
                self.table.moves.remove(&slot);
            }
            lost.extend((owner == Some(shard_master)).then_some(slot));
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
    fn yield_to(&mut self, claimant: NodeKey, epoch: u64, lost: &[usize], claimed_count: usize) {
        let shard_master = self.master_or_self(self.myself);
        if lost.is_empty() {
            return;
        }
        let is_failover =
            self.table[claimant].shard == self.me().shard || lost.len() == claimed_count;
        if self.table[shard_master].slot_count == 0 && (is_failover || self.rules.allows_migration)
        {
            log::info!("{} has this shard's slots, in epoch {epoch}", self.table[claimant]);
            // A replica that has replaced this node may have taken the other slots already.
            let shard = self.me().shard;
            let successors = self.table.keys_where(|node| node.is_voter() && node.shard == shard);
            self.follow(successors.first().copied().unwrap_or(claimant));
        } else {
            for &slot in lost {
                self.lost_slots.set(slot, true);
                self.table.moves.remove(&slot);
            }
        }
    }

    /// The owner of `slot` and its epoch, unless it has given the slot up.
    pub(super) fn standing_claim(&self, slot: usize) -> Option<(NodeKey, u64)> {
        let owner = self.table.owner(slot).filter(|_| !self.table.disowned.contains(slot))?;
        Some((owner, self.table[owner].config_epoch))
    }

    /// An owner of one of these slots whose claim is newer than `epoch`.
    pub(super) fn newer_owner(
        &self,
        slots: &SlotSet,
        epoch: u64,
        besides: NodeKey,
    ) -> Option<NodeKey> {
        let mut claims = slots.iter().filter_map(|slot| self.standing_claim(slot));
        claims.find(|&(owner, newer)| owner != besides && newer > epoch).map(|(owner, _)| owner)
    }

    /// Tells a master that was away who has its slots now, since that node may be out of reach.
    fn correct_claim(&mut self, sender: NodeKey, header: &Header) {
        if let Some(key) = self.newer_owner(&header.slots, header.config_epoch, sender) {
            self.send_update(sender, key);
        }
    }

    pub(super) fn send_update(&mut self, to: NodeKey, about: NodeKey) {
        let (owner, config_epoch) = (self.table[about].id, self.table[about].config_epoch);
        // A slot that its owner has stopped claiming must not get that owner's newer epoch.
        let mut slots = Box::new(self.claimed_slots(about));
        self.table.disowned.iter().for_each(|slot| slots.set(slot, false));
        self.send(&[to], Kind::Update, Body::Update { owner, config_epoch, slots });
    }

    /// Of two masters with one epoch, the one with the lesser id takes a new one. One that has just
    /// started or rejoined waits, since the new epoch would revive claims that it has lost meanwhile.
    fn settle_collision(&mut self, other: NodeKey, epoch: u64) {
        let me = self.me();
        let is_mine = me.is_master() && me.config_epoch == epoch && me.id < self.table[other].id;
        if is_mine && (epoch == 0 || !self.is_rejoining()) {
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
    pub(super) fn give_slot(&mut self, slot: usize, owner: NodeKey) {
        if self.table[owner].slot_count == 0 && self.table.iter().any(|(_, it)| it.master.is_some())
        {
            self.table[owner].flags.insert(NodeFlags::WANTS_REPLICA);
        }
        self.table.assign(slot, Some(owner));
        if self.table.moves.get(&slot) == Some(&OpenSlot::To(owner)) {
            // This is the last step of a move, whether gossip or `CLUSTER SETSLOT` brings it first.
            (self.output.must_save, self.output.has_news) = (true, true);
        } else {
            self.note_change();
        }
    }

    pub(super) fn make_master(&mut self, key: NodeKey) {
        let node = &mut self.table[key];
        if !node.is_master() {
            node.flags.set(NodeFlags::WANTS_REPLICA, node.master.take().is_some());
            node.flags = (node.flags - NodeFlags::REPLICA) | NodeFlags::MASTER;
            self.note_change();
        }
    }

    /// Its master may not be known yet.
    fn make_replica(&mut self, key: NodeKey, master: Option<NodeKey>) {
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
    pub(super) fn follow(&mut self, master: NodeKey) {
        log::info!("This node is now a replica of {}", self.table[master]);
        self.make_replica(self.myself, Some(master));
        self.table.moves.clear();
        self.lost_slots = SlotSet::EMPTY;
        (self.election, self.failover, self.progress.silence_ms) = (None, None, None);
        self.owes_broadcast = true;
    }

    /// A replica of a replica would never be elected, so it goes to that one's master.
    fn follow_chain(&mut self) {
        let its_master = self.my_master().and_then(|master| master.master);
        if let Some(key) = its_master.filter(|&key| self.table[key].is_master()) {
            self.follow(key);
        }
    }

    /// A master's replicas are in its shard.
    pub(super) fn set_shard(&mut self, key: NodeKey, shard: Id) {
        if self.table[key].shard != shard {
            for member in self.table.replicas_of(key).into_iter().chain([key]) {
                self.table[member].shard = shard;
            }
            self.is_unsaved = true;
        }
    }
}
