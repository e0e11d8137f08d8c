//! Slots that are on the move while a failover happens. A Valkey master tells its replicas which
//! slots it has open, so that the one that replaces it goes on with the move.

use rondo_resp::slot::SLOT_COUNT;

use super::{Bus, NodeKey, OpenSlot, SlotChange};

impl Bus {
    /// Follows a `CLUSTER SETSLOT` of this replica's master. Owners change by gossip alone, since
    /// the stream may be far behind it, and a move that gossip has overtaken is left out.
    pub fn copy_slot_change(&mut self, slot: usize, change: SlotChange) {
        let Some(master) = self.me().master else { return };
        let is_masters = self.table.owner(slot) == Some(master);
        let open = match change {
            SlotChange::Migrating(name) if is_masters => self.named(name).ok().map(OpenSlot::To),
            SlotChange::Importing(name) if !is_masters => self.named(name).ok().map(OpenSlot::From),
            SlotChange::Node(name) if self.named(name).ok() != self.table.owner(slot) => return,
            SlotChange::Node(_) if !is_masters => return,
            _ => None,
        };
        match open {
            Some(open) => self.table.moves.insert(slot, open),
            None => self.table.moves.remove(&slot),
        };
        self.note_change();
    }

    /// Takes this replica's open slots from its master's snapshot, which lists them as
    /// `slot>target,` and `slot<source,`.
    pub fn copy_open_slots(&mut self, states: &str) {
        if self.me().is_master() {
            return;
        }
        self.table.moves.clear();
        self.note_change();
        for state in states.split_terminator(',') {
            let Some((slot, name)) = state.split_once(['<', '>']) else { continue };
            let change =
                if state.contains('>') { SlotChange::Migrating } else { SlotChange::Importing };
            if let Ok(slot @ ..SLOT_COUNT) = slot.parse() {
                self.copy_slot_change(slot, change(name.as_bytes()));
            }
        }
    }

    /// This node was a replica, and has keys of this slot that are not stale. If the slot is
    /// another's, its master was importing it, and these keys are nowhere else.
    pub fn inherit_keys(&mut self, slot: usize) {
        if let Some(owner) = self.table.owner(slot).filter(|&owner| owner != self.myself) {
            log::warn!("There are keys of slot {slot}, which is another node's: importing it");
            self.table.moves.entry(slot).or_insert(OpenSlot::From(owner));
            self.note_change();
        }
    }

    /// The moves from and to a master go on with the replica that has replaced it.
    pub(super) fn redirect_moves(&mut self, old: NodeKey, new: NodeKey) {
        for OpenSlot::To(peer) | OpenSlot::From(peer) in self.table.moves.values_mut() {
            if *peer == old {
                *peer = new;
            }
        }
    }
}
