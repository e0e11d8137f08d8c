//! The subcommands of `CLUSTER` that change something. They have all shards.

use std::ops::RangeInclusive;

use rondo_engine::error::{ClusterError, Quoted, TopologyError};
use rondo_engine::slot::SLOT_COUNT;
use rondo_engine::{Args, Context, Error, Result};
use rondo_resp::Reply;

use super::Agent;
use super::setup::master_of;
use crate::BUS_PORT_OFFSET;
use crate::protocol::{FailoverMode, SlotChange};

impl Agent {
    pub(super) fn change(
        &self,
        cx: &mut Context,
        args: &mut Args,
        reply: &mut Reply,
    ) -> Result<()> {
        let (name, has_keys) = (args.command().last_word(), cx.key_count() > 0);
        match name {
            "addslots" | "delslots" | "addslotsrange" | "delslotsrange" => {
                let ranges = ranges(args, name.ends_with("range"))?;
                self.bus().change_slots(ranges.into_iter().flatten(), name.starts_with("add"))?;
            }
            "flushslots" => self.bus().flush_slots(has_keys)?,
            "setslot" => self.set_slot(cx, args)?,
            "meet" => self.meet(args)?,
            "forget" => self.bus().forget(args.bytes())?,
            "replicate" => {
                self.bus().replicate(args.bytes(), has_keys)?;
                // Like `REPLICAOF`, it also restarts a link to the same master that has stopped.
                let master = master_of(&self.bus(), cx.config());
                cx.server.replication()?.follow(cx, master);
            }
            "failover" => {
                let modes = [("FORCE", FailoverMode::Force), ("TAKEOVER", FailoverMode::Takeover)];
                let mode = only_option(args, &modes)?.unwrap_or(FailoverMode::Orderly);
                self.informed_bus().fail_over(mode)?;
            }
            "reset" => {
                let is_hard = only_option(args, &[("HARD", true), ("SOFT", false)])?;
                self.bus().reset(is_hard.unwrap_or(false), has_keys)?;
                self.install(cx);
                if has_keys {
                    cx.flush(None, None);
                    cx.side_effect(|effect| _ = effect.arg("FLUSHALL"));
                }
            }
            "set-config-epoch" => {
                let epoch = args.integer()?;
                let epoch = epoch.try_into().map_err(|_| TopologyError::NegativeEpoch(epoch))?;
                self.bus().set_config_epoch(epoch)?;
            }
            "bumpepoch" => {
                let mut bus = self.bus();
                let outcome = if bus.bump_epoch() { "BUMPED" } else { "STILL" };
                reply.status(format!("{outcome} {}", bus.me().config_epoch));
                return Ok(());
            }
            "saveconfig" => self.save().map_err(|error| TopologyError::Save(error.to_string()))?,
            _ => return Err(args.wrong_subcommand()),
        }
        reply.ok();
        Ok(())
    }

    fn set_slot(&self, cx: &Context, args: &mut Args) -> Result<()> {
        let mut bus = self.bus();
        if bus.me().is_replica() {
            return Err(TopologyError::SetSlotOnReplica.into());
        }
        let (slot, action) = (slot(args)?, args.bytes().to_ascii_uppercase());
        let change = match (&action[..], args.optional(), args.is_empty()) {
            (b"MIGRATING", Some(node), true) => SlotChange::Migrating(node),
            (b"IMPORTING", Some(node), true) => SlotChange::Importing(node),
            (b"NODE", Some(node), true) => SlotChange::Node(node),
            (b"STABLE", None, _) => SlotChange::Stable,
            _ => return Err(TopologyError::SetSlotAction.into()),
        };
        Ok(bus.set_slot(slot, change, cx.slot_len(slot) > 0)?)
    }

    fn meet(&self, args: &mut Args) -> Result<()> {
        if args.len() > 3 {
            return Err(args.wrong_subcommand());
        }
        let quoted = |args: &Args| Quoted::whole(args.peek().unwrap_or_default());
        let (host, port_text) = (args.bytes(), quoted(args));
        let port: i64 = args.integer_or(TopologyError::BasePort(port_text.clone()))?;
        let bus_port = match args.is_empty() {
            true => port.saturating_add(BUS_PORT_OFFSET.into()),
            false => args.integer_or(TopologyError::BusPort(quoted(args)))?,
        };
        let ip = str::from_utf8(host).ok().and_then(|host| host.parse().ok());
        let (Some(ip), Ok(port @ 1..), Ok(bus_port @ 1..)) =
            (ip, u16::try_from(port), u16::try_from(bus_port))
        else {
            return Err(TopologyError::Address(Quoted::whole(host), port_text).into());
        };
        self.bus().meet(ip, port, bus_port);
        Ok(())
    }
}

fn slot(args: &mut Args) -> Result<usize> {
    let slot = args.integer_or(ClusterError::SlotRange)?;
    if slot < SLOT_COUNT { Ok(slot) } else { Err(ClusterError::SlotRange.into()) }
}

fn ranges(args: &mut Args, has_ends: bool) -> Result<Vec<RangeInclusive<usize>>> {
    if has_ends && !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let mut ranges = Vec::new();
    while !args.is_empty() {
        let first = slot(args)?;
        let last = if has_ends { slot(args)? } else { first };
        if first > last {
            return Err(TopologyError::BackwardRange { first, last }.into());
        }
        ranges.push(first..=last);
    }
    Ok(ranges)
}

fn only_option<T: Copy>(args: &mut Args, options: &[(&str, T)]) -> Result<Option<T>> {
    match args.len() {
        0 => Ok(None),
        1 => args.choice(options).map(Some).ok_or(Error::Syntax),
        _ => Err(args.wrong_subcommand()),
    }
}
