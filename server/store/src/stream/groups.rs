//! A stream's consumer groups, by name.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Group, Name, Progress, StreamId, tree_bytes};
use crate::Garbage;

#[derive(Clone, Default)]
pub struct Groups(OrdMap<Name, Arc<Group>>);

impl Groups {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The groups, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Group)> {
        self.0.iter().map(|(name, group)| (name, &**group))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Group> {
        self.0.get(name).map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut Group> {
        self.0.get_mut(name).map(Arc::make_mut)
    }

    /// Adds a group, unless there is one of that name.
    pub fn create(&mut self, name: &[u8], progress: Progress) -> Option<&mut Group> {
        if self.0.contains_key(name) {
            return None;
        }
        self.0.insert(name.into(), Arc::new(Group::new(progress)));
        self.get_mut(name)
    }

    pub fn destroy(&mut self, name: &[u8]) -> Option<Garbage> {
        let group = self.0.remove(name)?;
        let cost = group.drop_cost();
        Some(Garbage::new(group, cost))
    }

    /// Whether some group has yet to read or to acknowledge `id`.
    pub fn need(&self, id: StreamId) -> bool {
        self.0.values().any(|group| group.progress.last_id < id || group.delivery(id).is_some())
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
        let own_bytes =
            |(name, group): (&Name, &Group)| name.len() + size_of::<Group>() + group.heap_bytes();
        tree_bytes::<(Name, Arc<Group>)>(self.len()) + self.iter().map(own_bytes).sum::<usize>()
    }

    /// To keep this in constant time, only the first few groups are asked. The rest are presumed
    /// big, which at worst sends a cheap drop to another thread.
    pub(super) fn drop_cost(&self) -> usize {
        const ASKED_GROUPS: usize = 16;
        const PRESUMED_COST: usize = 1 << 16;
        if self.is_empty() {
            return 0;
        }
        self.0.values().take(ASKED_GROUPS).map(|group| group.drop_cost()).sum::<usize>()
            + self.len().saturating_sub(ASKED_GROUPS) * PRESUMED_COST
    }
}
