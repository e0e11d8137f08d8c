//! A stream's consumer groups, by name.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Group, Name, Progress, StreamId, tree_bytes};
use crate::Garbage;
use crate::heap::{arc_bytes, shared_bytes};

#[derive(Clone, Default)]
pub struct Groups {
    by_name: OrdMap<Name, Arc<Group>>,
    /// The group that was last handed out for changes, and so is left out of `closed_bytes`.
    open: Option<Name>,
    closed_bytes: usize,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The groups, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Group)> {
        self.by_name.iter().map(|(name, group)| (name, &**group))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Group> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut Group> {
        if self.open.as_deref() != Some(name) {
            self.closed_bytes = self.closed_bytes + self.open_bytes() - self.bytes_of(name);
            self.open = self.by_name.get_key_value(name).map(|(name, _)| name.clone());
        }
        self.by_name.get_mut(name).map(Arc::make_mut)
    }

    /// Adds a group, unless there is one of that name.
    pub fn create(&mut self, name: &[u8], progress: Progress) -> Option<&mut Group> {
        if self.by_name.contains_key(name) {
            return None;
        }
        self.by_name.insert(name.into(), Arc::new(Group::new(progress)));
        self.closed_bytes += self.bytes_of(name);
        self.get_mut(name)
    }

    pub fn destroy(&mut self, name: &[u8]) -> Option<Garbage> {
        self.closed_bytes = self.closed_bytes + self.open_bytes() - self.bytes_of(name);
        self.open = None;
        let group = self.by_name.remove(name)?;
        let cost = group.drop_cost();
        Some(Garbage::new(group, cost))
    }

    /// Whether some group has yet to read or to acknowledge `id`.
    pub fn need(&self, id: StreamId) -> bool {
        self.by_name
            .values()
            .any(|group| group.progress.last_id < id || group.delivery(id).is_some())
    }

    /// Removes `id` from every pending list, and returns the names of the groups that had it.
    pub fn acknowledge(&mut self, id: StreamId) -> Vec<Name> {
        let holders = self.iter().filter(|(_, group)| group.delivery(id).is_some());
        let names: Vec<Name> = holders.map(|(name, _)| name.clone()).collect();
        for name in &names {
            self.get_mut(name).map(|group| group.acknowledge(id));
        }
        names
    }

    pub(super) fn heap_bytes(&self) -> usize {
        tree_bytes::<(Name, Arc<Group>)>(self.len()) + self.closed_bytes + self.open_bytes()
    }

    fn open_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, |name| self.bytes_of(name))
    }

    fn bytes_of(&self, name: &[u8]) -> usize {
        let own_bytes = shared_bytes(name.len()) + arc_bytes::<Group>();
        self.get(name).map_or(0, |group| own_bytes + group.heap_bytes())
    }

    /// To keep this in constant time, only the first few groups are asked. The rest are presumed
    /// big, which at worst sends a cheap drop to another thread.
    pub(super) fn drop_cost(&self) -> usize {
        const ASKED_GROUPS: usize = 16;
        const PRESUMED_COST: usize = 1 << 16;
        if self.is_empty() {
            return 0;
        }
        self.by_name.values().take(ASKED_GROUPS).map(|group| group.drop_cost()).sum::<usize>()
            + self.len().saturating_sub(ASKED_GROUPS) * PRESUMED_COST
    }
}
