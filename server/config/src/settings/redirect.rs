//! Whether this node serves a request, and where its client goes if not.

use rondo_model::error::ClusterError;
use rondo_resp::slot::slot_of;

use super::{NodeIndex, Routing, SlotMap};
use crate::prelude::*;
use crate::{ClusterConfig, EndpointType};

/// What a request, or all those of a transaction, ask of one slot.
#[derive(Clone, Copy)]
pub struct SlotRequest<'a> {
    pub slot: usize,
    first_name: &'a [u8],
    has_several_names: bool,
    /// The request names only shard channels, and no key.
    is_for_channels: bool,
    is_migration: bool,
}

impl<'a> SlotRequest<'a> {
    /// Returns `None` if the requests name no key and no shard channel.
    pub fn of(
        requests: impl IntoIterator<Item = (&'static Command, Arguments<'a>)>,
    ) -> Result<Option<Self>, ClusterError> {
        let (mut slot_request, mut crosses) = (None::<SlotRequest>, false);
        for (command, request) in requests {
            for_each_name(command, request, |name, is_channel| match &mut slot_request {
                Some(slot_request) => {
                    slot_request.is_for_channels &= is_channel;
                    if name != slot_request.first_name {
                        slot_request.has_several_names = true;
                        crosses |= slot_of(name) != slot_request.slot;
                    }
                }
                None => {
                    slot_request = Some(SlotRequest {
                        slot: slot_of(name),
                        first_name: name,
                        has_several_names: false,
                        is_for_channels: is_channel,
                        is_migration: command.name == "migrate",
                    })
                }
            });
        }
        if crosses { Err(ClusterError::CrossSlot) } else { Ok(slot_request) }
    }
}

/// Visits each key, and each shard channel with `true`. `SUNSUBSCRIBE` works on any node.
fn for_each_name<'a>(
    command: &Command,
    request: Arguments<'a>,
    mut visit: impl FnMut(&'a [u8], bool),
) {
    match command.keys.first().filter(|spec| spec.flags.contains(KeyFlags::NOT_KEY)) {
        None => command.for_each_key(request, |key, _| visit(key, false)),
        Some(_) if command.name == "sunsubscribe" => {}
        Some(spec) => spec.keys(request).into_iter().flatten().for_each(|name| visit(name, true)),
    }
}

/// Decides on redirections for one client, under one version of the settings.
pub struct Router<'a> {
    pub routing: &'a Routing,
    pub config: &'a ClusterConfig,
    pub client: &'a Client,
    pub client_flags: ClientFlags,
}

impl Router<'_> {
    /// Makes the checks that need only the slot map, in Redis's order. Returns `true` if the slot
    /// is being migrated, so that the caller must also check that the keys are here.
    pub fn judge(&self, slot_request: SlotRequest, flags: Flags) -> Result<bool, ClusterError> {
        let (map, slot) = (&self.routing.map, slot_request.slot);
        if self.routing.is_settled(slot) {
            return Ok(false);
        }
        let (owner, writes) = (self.owner(slot)?, flags.contains(Flags::WRITE));
        if !map.is_up {
            self.check_while_down(slot_request, writes)?;
        }
        let is_importing = map.importing.contains(&slot);
        let asks = self.client_flags.contains(ClientFlags::ASKING) || flags.contains(Flags::ASKING);
        let reads_replica = self.client_flags.contains(ClientFlags::READS_REPLICA);
        let needs_keys = !(slot_request.is_for_channels || slot_request.is_migration);
        if self.migration_target(slot).is_some() {
            Ok(needs_keys)
        } else if is_importing && (asks || slot_request.is_migration) {
            Ok(needs_keys && slot_request.has_several_names)
        } else if owner == SlotMap::MYSELF
            || map.master == Some(owner)
                && !writes
                && (reads_replica || slot_request.is_for_channels)
        {
            Ok(false)
        } else {
            Err(self.moved(slot, owner))
        }
    }

    /// The error for a request to a migrating slot when at least one of its keys is missing.
    pub fn judge_missing(&self, slot: usize, has_any: bool) -> ClusterError {
        match self.migration_target(slot) {
            Some(target) if !has_any => ClusterError::Ask { slot, endpoint: self.endpoint(target) },
            _ => ClusterError::TryAgain,
        }
    }

    /// Whether a blocked command may go on waiting.
    pub fn judge_waiter(&self, slot: usize, flags: Flags) -> Result<(), ClusterError> {
        let map = &self.routing.map;
        map.is_up.then_some(()).ok_or(ClusterError::Down)?;
        let owner = self.owner(slot)?;
        let reads_replica = self.client_flags.contains(ClientFlags::READS_REPLICA)
            && !flags.contains(Flags::WRITE)
            && map.master == Some(owner);
        let may_wait = owner == SlotMap::MYSELF || reads_replica || map.importing.contains(&slot);
        if may_wait { Ok(()) } else { Err(self.moved(slot, owner)) }
    }

    fn check_while_down(
        &self,
        slot_request: SlotRequest,
        writes: bool,
    ) -> Result<(), ClusterError> {
        match slot_request.is_for_channels {
            false if !self.routing.map.has_checked_data => Err(ClusterError::Down),
            true if self.config.allows_shard_channels_when_down => Ok(()),
            false if self.config.allows_reads_when_down && !writes => Ok(()),
            false if self.config.allows_reads_when_down => Err(ClusterError::DownForWrites),
            _ => Err(ClusterError::Down),
        }
    }

    fn owner(&self, slot: usize) -> Result<NodeIndex, ClusterError> {
        let owner = self.routing.map.owners[slot];
        if owner == SlotMap::NOBODY { Err(ClusterError::Unserved) } else { Ok(owner) }
    }

    fn migration_target(&self, slot: usize) -> Option<NodeIndex> {
        let map = &self.routing.map;
        map.migrating.get(&slot).copied().filter(|_| map.owners[slot] == SlotMap::MYSELF)
    }

    fn moved(&self, slot: usize, owner: NodeIndex) -> ClusterError {
        ClusterError::Moved { slot, endpoint: self.endpoint(owner) }
    }

    /// A client is sent to the kind of port that it has come in on.
    fn endpoint(&self, node: NodeIndex) -> Box<str> {
        let node = &self.routing.map.nodes[usize::from(node)];
        let host = match self.config.endpoint_type {
            EndpointType::Ip => &node.ip,
            EndpointType::Hostname if node.hostname.is_empty() => "?",
            EndpointType::Hostname => &node.hostname,
            EndpointType::Unknown => "",
        };
        let is_tls = self.client.endpoints.transport == rondo_model::Transport::Tls;
        format!("{host}:{}", if is_tls { node.tls_port } else { node.port }).into()
    }
}
