//! `REPLICAOF`, `FAILOVER` and `ROLE`.

use rondo_config::{HostPort, parse_host};
use rondo_engine::services::replication::FailoverArgs;

use crate::prelude::*;

pub fn describe(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.server.replication()?.describe_role(cx, reply);
    Ok(())
}

pub fn follow(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.settings().forbid_in_cluster(ClusterError::Replicaof)?;
    refuse_while_loading(cx)?;
    if cx.settings().replication_state.is_failing_over {
        return Err(ReplicationError::FollowWhileFailingOver.into());
    }
    let mut words = args.clone();
    let master = if words.flag("NO") && words.flag("ONE") {
        None
    } else if cx.client().flags().contains(ClientFlags::REPLICA) {
        return Err(ReplicationError::CallerIsReplica.into());
    } else {
        Some(host_and_port(args, ReplicationError::MasterPort)?)
    };
    let is_promotion = master.is_none();
    let replication = cx.server.replication()?;
    // A Sentinel promotes in a transaction, and may have chosen by an `INFO` from before the stop.
    if is_promotion && cx.is_nested() && replication.progress().has_stopped {
        return Err(ReplicationError::PromotionOfStopped.into());
    }
    if replication.follow(cx, master) || is_promotion {
        reply.ok();
    } else {
        reply.status("OK Already connected to specified master");
    }
    Ok(())
}

pub fn fail_over(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.settings().forbid_in_cluster(ClusterError::Failover)?;
    refuse_while_loading(cx)?;
    let replication = cx.server.replication()?;
    let is_failing_over = cx.settings().replication_state.is_failing_over;
    if args.len() == 1 && args.flag("ABORT") {
        if !is_failing_over {
            return Err(ReplicationError::NoFailover.into());
        }
        replication.abort_failover(cx, "it was asked to stop");
    } else {
        let failover_args = read_failover_args(args)?;
        if is_failing_over {
            return Err(ReplicationError::FailoverInProgress.into());
        }
        if cx.settings().is_replica() {
            return Err(ReplicationError::FailoverOnReplica.into());
        }
        replication.start_failover(cx, failover_args)?;
    }
    reply.ok();
    Ok(())
}

fn read_failover_args(args: &mut Args) -> Result<FailoverArgs> {
    let mut failover_args = FailoverArgs::default();
    while !args.is_empty() {
        if args.len() > 1 && failover_args.timeout_ms.is_none() && args.flag("TIMEOUT") {
            let timeout_ms @ 1.. = args.integer()? else {
                return Err(ReplicationError::FailoverTimeout.into());
            };
            failover_args.timeout_ms = Some(timeout_ms as u64);
        } else if args.len() > 2 && failover_args.target.is_none() && args.flag("TO") {
            failover_args.target = Some(host_and_port(args, Error::NotInteger)?);
        } else if !failover_args.is_forced && args.flag("FORCE") {
            failover_args.is_forced = true;
        } else {
            return Err(Error::Syntax);
        }
    }
    Ok(failover_args)
}

fn host_and_port(args: &mut Args, bad_port: impl Into<Error>) -> Result<HostPort> {
    let (host, port) = (parse_host(args.bytes()), args.integer_or(bad_port)?);
    Ok(HostPort { host: host.ok_or(ReplicationError::Host)?, port })
}
