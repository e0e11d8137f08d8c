//! `WAIT` and `WAITAOF`. A client that has to wait is answered by the row's timeout handler, also
//! when it has got what it asked for.

use rondo_engine::journal::{WaitDemand, WaitGoal};

use crate::prelude::*;

pub fn wait_for_replicas(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if cx.settings().is_replica() {
        return Err(ReplicationError::WaitOnReplica.into());
    }
    let replica_count = args.integer()?.max(0) as usize;
    let deadline_ms = args.timeout_ms(cx.now_ms())?;
    let demand = WaitDemand { replica_count, needs_replica_sync: false, needs_local_sync: false };
    if let Some(goal) = cx.wait_for(demand, deadline_ms) {
        reply.integer(goal.count_replicas(cx.server, false));
    }
    Ok(())
}

pub fn answer_for_replicas(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.take_wait_goal(args)?.map_or(0, |goal| goal.count_replicas(cx.server, false)));
    Ok(())
}

pub fn wait_for_logs(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (needs_local_sync, replica_count) = (args.integer_between(0, 1)? == 1, args.count()?);
    let deadline_ms = args.timeout_ms(cx.now_ms())?;
    if cx.settings().is_replica() {
        return Err(ReplicationError::WaitForLogOnReplica.into());
    }
    if needs_local_sync && !cx.config().appendonly {
        return Err(PersistenceError::WaitWithoutLog.into());
    }
    let demand = WaitDemand { replica_count, needs_replica_sync: true, needs_local_sync };
    if let Some(goal) = cx.wait_for(demand, deadline_ms) {
        describe_logs(cx, Some(goal), reply);
    }
    Ok(())
}

pub fn answer_for_logs(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    describe_logs(cx, cx.take_wait_goal(args)?, reply);
    Ok(())
}

fn describe_logs(cx: &Context, goal: Option<WaitGoal>, reply: &mut Reply) {
    let is_synced = cx.config().appendonly && goal.is_some_and(|goal| goal.is_synced(cx.server));
    reply.array(2);
    reply.integer(u8::from(is_synced));
    reply.integer(goal.map_or(0, |goal| goal.count_replicas(cx.server, true)));
}
