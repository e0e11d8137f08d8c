//! Replica migration: a master that has lost its last replica gets one from the master that has
//! most. Every replica works out the same choice, so they need not agree on it.

use std::collections::BTreeMap;

use super::{Bus, NodeKey};
use crate::Id;
use crate::packet::NodeFlags;

/// A failover leaves a master without replicas for a moment, until the others follow it.
const ORPHAN_DELAY_MS: u64 = 5000;

impl Bus {
    pub(super) fn consider_migration(&mut self) {
        let mut working = BTreeMap::<NodeKey, Vec<Id>>::new();
        for (_, node) in self.table.iter().filter(|(_, node)| !node.is_failed()) {
            node.master.into_iter().for_each(|it| working.entry(it).or_default().push(node.id));
        }
        let mut orphans = Vec::new();
        for key in self.table.keys_where(|node| node.is_master()) {
            let node = &mut self.table[key];
            let is_due = node.is_voter() && node.is(NodeFlags::WANTS_REPLICA) && !node.is_failed();
            if !is_due || working.contains_key(&key) {
                node.orphaned_ms = 0;
            } else if node.orphaned_ms == 0 {
                node.orphaned_ms = self.now_ms;
            } else if self.now_ms > node.orphaned_ms + ORPHAN_DELAY_MS {
                orphans.push((node.id, key));
            }
        }
        working
            .retain(|&master, _| self.table[master].is_master() && !self.table[master].is_failed());
        let most = working.values().map(Vec::len).max().unwrap_or(0);
        let chosen = working.values().filter(|replicas| replicas.len() == most).flatten().min();
        if let Some(&(_, orphan)) = orphans.iter().min()
            && self.rules.allows_migration
            && self.is_up()
            && most > self.rules.migration_barrier.max(1)
            && chosen == Some(&self.me().id)
        {
            log::info!("Migrating to orphaned master {}", self.table[orphan]);
            self.follow(orphan);
        }
    }
}
