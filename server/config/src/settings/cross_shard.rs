//! The keys whose blocked clients may need other shards.
//!
//! Redis serves a blocked client right after the write that feeds it. For a client that is blocked
//! on keys of several shards, that write has to borrow all of them, which only its origin can
//! arrange. So such keys are listed in the settings, and planners look writes up in the list.
//!
//! Adding a key takes all shards. It therefore stays listed after its waiters have gone, since a
//! worker usually blocks on the same queues again.

use rondo_model::slot::shard_of;
use rondo_sequence::ShardSet;

use super::SharedMap;
use crate::prelude::*;
use crate::settings::Settings;

/// Keys that nobody waits for are dropped when the list has doubled and grown by this many.
const SLACK_KEYS: usize = 256;

/// What serving the waiters of a key may touch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct WaiterScope {
    shards: ShardSet,
    /// A waiter such as `BLMOVE` feeds another key, whose own waiters are then served too.
    feeds_others: bool,
}

impl WaiterScope {
    /// The scope of a blocking request, or `None` if serving it can only ever touch one shard.
    fn of(command: &Command, request: Arguments, shard_count: usize) -> Option<WaiterScope> {
        let mut reach = WaiterScope::default();
        command.for_each_key(request, |key, flags| {
            reach.shards.insert(shard_of(key, shard_count));
            reach.feeds_others |= flags.contains(KeyFlags::INSERT);
        });
        (reach.shards.len() > 1 || reach.feeds_others).then_some(reach)
    }

    fn union(self, other: WaiterScope) -> WaiterScope {
        let feeds_others = self.feeds_others || other.feeds_others;
        WaiterScope { shards: self.shards.union(other.shards), feeds_others }
    }
}

/// Visits the keys that a blocking request may wait for, which leaves out its destination.
fn for_each_awaited_key<'a>(
    command: &Command,
    request: Arguments<'a>,
    mut visit: impl FnMut(&'a [u8]),
) {
    command.for_each_key(request, |key, flags| {
        if !flags.contains(KeyFlags::INSERT) {
            visit(key);
        }
    });
}

/// The listed keys, by name alone: some commands span two databases, so those are not told apart.
#[derive(Clone, Default)]
pub struct CrossShardKeys {
    by_name: SharedMap<Box<[u8]>, WaiterScope>,
    /// The shards of all blocked requests that span several. No chain of waiters can leave them.
    spanned: ShardSet,
    pruned_len: usize,
    pub version: u64,
}

impl CrossShardKeys {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.by_name.contains_key(key)
    }

    pub fn is_due_for_pruning(&self) -> bool {
        self.by_name.len() >= 2 * self.pruned_len + SLACK_KEYS
    }

    /// Keeps only the keys of the requests that are `blocked` now.
    pub fn prune<'a>(
        &mut self,
        blocked: impl Iterator<Item = (&'static Command, Arguments<'a>)>,
        shard_count: usize,
    ) {
        *self = CrossShardKeys { version: self.version + 1, ..CrossShardKeys::default() };
        blocked.for_each(|(command, request)| self.add(command, request, shard_count));
        self.pruned_len = self.by_name.len();
    }

    pub fn add(&mut self, command: &Command, request: Arguments, shard_count: usize) {
        let Some(reach) = WaiterScope::of(command, request.clone(), shard_count) else { return };
        self.version += 1;
        if reach.shards.len() > 1 {
            self.spanned = self.spanned.union(reach.shards);
        }
        for_each_awaited_key(command, request, |key| {
            let known = self.by_name.entry(key.into()).or_default();
            *known = known.union(reach);
        });
    }

    fn shards_to_serve(&self, key: &[u8]) -> ShardSet {
        match self.by_name.get(key) {
            Some(reach) if reach.feeds_others => reach.shards.union(self.spanned),
            Some(reach) => reach.shards,
            None => ShardSet::default(),
        }
    }
}

impl Settings {
    /// Whether a blocking request has keys that must first be added to [`CrossShardKeys`]. In a
    /// cluster it never has, since all its keys share one slot.
    pub fn must_list_keys(&self, command: &'static Command, request: &Arguments) -> bool {
        let shard_count = self.config.shards;
        if shard_count == 1
            || self.routing.is_some()
            || !self.inspect(command, request.clone()).flags.contains(Flags::BLOCKING)
        {
            return false;
        }
        let Some(reach) = WaiterScope::of(command, request.clone(), shard_count) else {
            return false;
        };
        let (listed, mut is_listed) = (&self.cross_shard_keys.by_name, true);
        for_each_awaited_key(command, request.clone(), |key| {
            is_listed &= listed.get(key).is_some_and(|known| known.union(reach) == *known);
        });
        !is_listed
    }

    /// The shards that a request needs on account of blocked clients, besides those of its keys.
    #[inline]
    pub fn shards_for_waiters(
        &self,
        command: &'static Command,
        request: Arguments,
        in_transaction: bool,
    ) -> ShardSet {
        let all_shards = || (0..self.config.shards).collect();
        let may_block = command.flags.contains(Flags::BLOCKING) && !in_transaction;
        if may_block && self.must_list_keys(command, &request) {
            return all_shards();
        }
        let (listed, mut shards) = (&self.cross_shard_keys, ShardSet::default());
        if listed.is_empty() || !command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            return shards;
        }
        if !self.inspect(command, request.clone()).keeps_to_its_keys {
            return all_shards();
        }
        command.for_each_key(request, |key, _| shards = shards.union(listed.shards_to_serve(key)));
        shards
    }
}
