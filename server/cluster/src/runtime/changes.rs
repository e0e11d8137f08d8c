//! The subcommands of `CLUSTER` that change something. They have all shards.

use std::ops::RangeInclusive;
use std::sync::MutexGuard;

use rondo_engine::AllShards;
use rondo_model::error::{ClusterError, Quoted, TopologyError};
use rondo_model::{Args, Error, Result};
use rondo_resp::Reply;
use rondo_resp::slot::SLOT_COUNT;

use super::setup::master_of;
use super::{ClusterRuntime, lock};
use crate::BUS_PORT_OFFSET;
use crate::protocol::{Bus, FailoverMode, SlotChange};

impl ClusterRuntime {
    /// Returns the reply, which is due once the file is written. The caller asks for that, which
    /// wakes the control thread.
    pub(super) fn change(&self, cx: &mut AllShards, args: &mut Args) -> Result<String> {
        let is_save = args.command().last_word() == "saveconfig";
        if let Some(cause) = lock(&self.save_failure).clone().filter(|_| !is_save) {
            return Err(TopologyError::Save(cause).into());
        }
        // What the bus has learnt since the last install may make keys stale.
        self.account_for_keys(cx);
        self.install_without_waking(cx);
        let status = self.change_bus(cx, args).inspect_err(|_| self.waker.wake())?;
        self.install_without_waking(cx);
        Ok(status)
    }

    /// Applies a change that has come in the master's replication stream.
    pub(super) fn copy_change(
        &self,
        cx: &mut AllShards,
        args: &mut Args,
        reply: &mut Reply,
    ) -> Result<()> {
        if args.command().last_word() == "failover" {
            self.accept_hand_over(args)?;
            reply.ok();
            return Ok(());
        } else if args.command().last_word() != "setslot" {
            return Err(args.wrong_subcommand());
        }
        let (slot, change) = slot_change(args)?;
        if matches!(change, SlotChange::Importing(_)) {
            cx.keep_slot(slot);
        }
        self.bus().copy_slot_change(slot, change);
        self.waker.wake();
        reply.ok();
        Ok(())
    }

    /// `CLUSTER FAILOVER [FORCE] REPLICAID id`, from a master that shuts down. A refusal is only
    /// logged, since an error would stop the replication.
    fn accept_hand_over(&self, args: &mut Args) -> Result<()> {
        let mode = if args.flag("FORCE") { FailoverMode::Force } else { FailoverMode::Orderly };
        let id = args.flag("REPLICAID").then(|| args.value()).ok_or(Error::Syntax)??;
        let mut bus = self.informed_bus();
        if id == bus.me().id.as_bytes() {
            if let Err(error) = bus.fail_over(mode) {
                log::warn!("Not taking over as the master has asked: {error}");
            }
            self.waker.wake();
        }
        Ok(())
    }

    fn change_bus(&self, cx: &mut AllShards, args: &mut Args) -> Result<String> {
        let (name, has_keys) = (args.command().last_word(), cx.key_count() > 0);
        match name {
            "addslots" | "delslots" | "addslotsrange" | "delslotsrange" => {
                let ranges = ranges(args, name.ends_with("range"))?;
                let is_named = |slot| ranges.iter().any(|range| range.contains(&slot));
                let mut bus = self.bus_without_stale_keys(cx, is_named)?;
                bus.change_slots(ranges.into_iter().flatten(), name.starts_with("add"))?;
            }
            "flushslots" => self.bus().flush_slots(has_keys)?,
            "setslot" => self.set_slot(cx, args)?,
            "meet" => self.meet(args)?,
            "forget" => self.bus_without_stale_keys(cx, |_| true)?.forget(args.bytes())?,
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
                return Ok(format!("{outcome} {}", bus.me().config_epoch));
            }
            "saveconfig" => self.bus().request_save(),
            _ => return Err(args.wrong_subcommand()),
        }
        Ok("OK".to_owned())
    }

    /// Locks the bus for a change that may give this node some slots back, now or at its next
    /// start. Fails while those slots still have stale keys, which would reappear, from the
    /// append-only file too.
    fn bus_without_stale_keys(
        &self,
        cx: &mut AllShards,
        may_return: impl Fn(usize) -> bool,
    ) -> Result<MutexGuard<'_, Bus>> {
        if cx.config().appendonly {
            cx.drain_journal();
        }
        let mut bus = self.bus();
        cx.lose_slots(bus.take_lost_slots().iter());
        let stale = cx.stale_slots().find(|&slot| bus.me().is_master() && may_return(slot));
        stale.map_or(Ok(bus), |slot| Err(TopologyError::StaleKeys(slot).into()))
    }

    fn set_slot(&self, cx: &mut AllShards, args: &mut Args) -> Result<()> {
        let refuse_replica = |bus: &Bus| match bus.me().is_replica() {
            true => Err(TopologyError::SetSlotOnReplica),
            false => Ok(()),
        };
        refuse_replica(&self.bus())?;
        let (slot, change) = slot_change(args)?;
        if !args.is_empty() {
            return Err(TopologyError::SetSlotAction.into());
        }
        let returns = match change {
            SlotChange::Importing(_) => true,
            SlotChange::Node(name) => name == self.bus().me().id.as_bytes(),
            SlotChange::Migrating(_) | SlotChange::Stable => false,
        };
        let mut bus = self.bus_without_stale_keys(cx, |other| returns && other == slot)?;
        // The role may have changed while the bus was unlocked.
        refuse_replica(&bus)?;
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

/// Reads the slot and the action. Any further arguments stay unread, since Valkey sends a timeout
/// there.
fn slot_change<'a>(args: &mut Args<'a>) -> Result<(usize, SlotChange<'a>)> {
    let (slot, action) = (slot(args)?, args.bytes().to_ascii_uppercase());
    let change = match &action[..] {
        b"MIGRATING" => args.optional().map(SlotChange::Migrating),
        b"IMPORTING" => args.optional().map(SlotChange::Importing),
        b"NODE" => args.optional().map(SlotChange::Node),
        b"STABLE" => Some(SlotChange::Stable),
        _ => None,
    };
    Ok((slot, change.ok_or(TopologyError::SetSlotAction)?))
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
