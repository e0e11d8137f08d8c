//! The changes that an operator asks for with `CLUSTER`. A refused one changes nothing.

use std::net::IpAddr;

use rondo_model::error::{Quoted, TopologyError as Error};

use super::{Bus, NodeKey, OpenSlot};
use crate::packet::{NodeFlags, Ports};
use crate::{Id, SlotSet};

type Result<T = ()> = std::result::Result<T, Error>;

/// `redis-cli --cluster fix` gives a half-moved slot to one node, and only then tells the other to
/// keep its keys. A broadcast in between would make that one delete them.
const CLAIM_DELAY_MS: u64 = 1000;

/// The action of `CLUSTER SETSLOT`, with a node's name as the client gave it.
#[derive(Clone, Copy)]
pub enum SlotChange<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    Node(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailoverMode {
    Orderly,
    /// Without the master's consent.
    Force,
    /// Without an election too.
    Takeover,
}

impl Bus {
    pub fn named(&self, name: &[u8]) -> Result<NodeKey> {
        let key = Id::parse(name).and_then(|id| self.table.find(&id));
        key.ok_or_else(|| Error::UnknownNode(Quoted::from(name)))
    }

    pub fn meet(&mut self, ip: IpAddr, port: u16, bus_port: u16) {
        self.begin_handshake(&ip.to_string(), Ports { main: port, other: 0, bus: bus_port }, true);
    }

    /// `slots` may be endless, since it is read only up to the first that is refused.
    pub fn change_slots(&mut self, slots: impl Iterator<Item = usize>, adds: bool) -> Result {
        let mut all = SlotSet::EMPTY;
        for slot in slots {
            match self.table.owner(slot) {
                Some(_) if adds => return Err(Error::SlotBusy(slot)),
                None if !adds => return Err(Error::SlotUnassigned(slot)),
                _ if all.contains(slot) => return Err(Error::SlotRepeated(slot)),
                _ => all.set(slot, true),
            }
        }
        if adds && self.me().is_replica() {
            return Err(Error::SlotsOnReplica);
        }
        for slot in all.iter() {
            self.table.moves.remove(&slot);
            if adds { self.give_slot(slot, self.myself) } else { self.table.assign(slot, None) }
        }
        self.note_change();
        (self.owes_broadcast, self.broadcast_due_ms) = (true, self.now_ms + CLAIM_DELAY_MS);
        Ok(())
    }

    pub fn flush_slots(&mut self, has_keys: bool) -> Result {
        if has_keys {
            return Err(Error::FlushWithKeys);
        }
        self.change_slots(self.table.slots_of(self.myself).iter(), false)
    }

    /// A move takes four of these for each slot. So the file need not be written for one that
    /// gossip has overtaken, nor synced unless an epoch or this node's role has changed too.
    pub fn set_slot(&mut self, slot: usize, change: SlotChange, has_keys: bool) -> Result {
        let slot_state = |bus: &Bus| (bus.table.owner(slot), bus.table.moves.get(&slot).copied());
        let node_state = |bus: &Bus| (bus.current_epoch, bus.me().master);
        let (old_slot, old_node, was_unsaved) =
            (slot_state(self), node_state(self), self.is_unsaved);
        self.apply_slot_change(slot, change, has_keys)?;
        self.is_unsaved = was_unsaved || node_state(self) != old_node;
        self.output.must_save |= slot_state(self) != old_slot;
        Ok(())
    }

    fn apply_slot_change(&mut self, slot: usize, change: SlotChange, has_keys: bool) -> Result {
        let is_mine = self.table.owner(slot) == Some(self.myself);
        let master = |key: NodeKey| match self.table[key].is_replica() {
            true => Err(Error::TargetNotMaster),
            false => Ok(key),
        };
        let peer = |name| master(self.named(name).map_err(|_| Error::UnknownPeer(name.into()))?);
        match change {
            SlotChange::Migrating(_) if !is_mine => return Err(Error::NotOwner(slot)),
            SlotChange::Importing(_) if is_mine => return Err(Error::AlreadyOwner(slot)),
            SlotChange::Migrating(name) => {
                _ = self.table.moves.insert(slot, OpenSlot::To(peer(name)?))
            }
            SlotChange::Importing(name) => {
                _ = self.table.moves.insert(slot, OpenSlot::From(peer(name)?));
            }
            SlotChange::Stable => _ = self.table.moves.remove(&slot),
            SlotChange::Node(name) => {
                let owner = master(self.named(name)?)?;
                if is_mine && owner != self.myself && has_keys {
                    return Err(Error::SlotHasKeys(slot));
                }
                self.hand_slot_to(slot, owner, has_keys);
            }
        }
        self.note_change();
        Ok(())
    }

    /// The importer takes the greatest epoch, so that its claim wins everywhere.
    fn hand_slot_to(&mut self, slot: usize, owner: NodeKey, has_keys: bool) {
        let was_mine = self.table.owner(slot) == Some(self.myself);
        self.give_slot(slot, owner);
        match self.table.moves.get(&slot) {
            Some(OpenSlot::To(_)) if !has_keys => _ = self.table.moves.remove(&slot),
            Some(OpenSlot::From(_)) if owner == self.myself => {
                self.table.moves.remove(&slot);
                self.bump_epoch();
                self.inform_all();
            }
            _ => {}
        }
        if was_mine && self.me().slot_count == 0 && self.rules.allows_migration {
            self.follow(owner);
        }
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result {
        let master = self.named(name)?;
        if master == self.myself {
            return Err(Error::ReplicateMyself);
        } else if self.table[master].is_replica() {
            return Err(Error::ReplicateReplica);
        } else if self.me().is_master() && (self.me().slot_count > 0 || has_keys) {
            return Err(Error::ReplicateNotEmpty);
        } else if self.table[master].is(NodeFlags::HANDSHAKE) {
            return Err(Error::UnknownNode(name.into()));
        } else if self.me().master != Some(master) {
            self.follow(master);
        }
        Ok(())
    }

    pub fn fail_over(&mut self, mode: FailoverMode) -> Result {
        if self.me().is_master() {
            return Err(Error::FailoverOnMaster);
        }
        let master = self.me().master.ok_or(Error::MasterUnknown)?;
        let is_reachable = !self.table[master].is_failed() && self.is_connected(master);
        match mode {
            FailoverMode::Orderly if self.progress.has_stopped => {
                return Err(Error::ReplicaStopped);
            }
            FailoverMode::Orderly if !is_reachable => return Err(Error::MasterDown),
            FailoverMode::Takeover => {
                log::info!("Taking over the master (user request)");
                self.bump_epoch();
                self.replace_master();
            }
            _ => {
                log::info!("Manual failover user request accepted");
                self.begin_manual_failover(master, mode == FailoverMode::Force);
            }
        }
        Ok(())
    }

    /// A node that is already forgotten is no error, since the news travels by gossip too.
    pub fn forget(&mut self, name: &[u8]) -> Result {
        if Id::parse(name).is_some_and(|id| self.banned.contains_key(&id))
            && self.named(name).is_err()
        {
            return Ok(());
        }
        match self.named(name)? {
            key if key == self.myself => return Err(Error::ForgetMyself),
            key if Some(key) == self.me().master => return Err(Error::ForgetMaster),
            key => self.forget_node(key),
        }
        Ok(())
    }

    /// The caller deletes a replica's keys.
    pub fn reset(&mut self, is_hard: bool, has_keys: bool) -> Result {
        if self.me().is_master() && has_keys {
            return Err(Error::ResetWithKeys);
        }
        if is_hard || self.me().is_replica() {
            self.me_mut().shard = Id::random(&mut self.rng);
        }
        self.make_master(self.myself);
        self.me_mut().flags.remove(NodeFlags::WANTS_REPLICA);
        for key in self.table.keys_where(|node| !node.is(NodeFlags::MYSELF)) {
            self.remove_node(key);
        }
        self.table.release_slots(self.myself);
        self.table.moves.clear();
        self.banned.clear();
        (self.election, self.failover) = (None, None);
        if is_hard {
            (self.current_epoch, self.last_vote_epoch, self.me_mut().config_epoch) = (0, 0, 0);
            self.table.rename(self.myself, Id::random(&mut self.rng));
            log::info!("Node hard reset, now I'm {}", self.me().id);
        }
        self.note_change();
        Ok(())
    }

    pub fn set_config_epoch(&mut self, epoch: u64) -> Result {
        if self.table.count() > 1 {
            return Err(Error::EpochNotAlone);
        } else if self.me().config_epoch != 0 {
            return Err(Error::EpochNotZero);
        }
        self.me_mut().config_epoch = epoch;
        self.current_epoch = self.current_epoch.max(epoch);
        self.note_change();
        Ok(())
    }

    /// A master has loaded keys of this slot. If the slot is nobody's it takes it. If it is
    /// another's and is not being imported, the keys are left from before the slot was lost.
    pub fn account_for_keys(&mut self, slot: usize) {
        match self.table.owner(slot) {
            _ if self.table.moves.contains_key(&slot) => {}
            None => self.give_slot(slot, self.myself),
            Some(owner) if owner != self.myself => {
                log::warn!("Deleting the keys of slot {slot}, which is another node's");
                self.lost_slots.set(slot, true);
            }
            Some(_) => {}
        }
    }
}
