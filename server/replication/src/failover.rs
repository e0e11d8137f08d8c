//! `FAILOVER`: hold the writes, wait until a replica has them all, then follow that replica and
//! ask it to take over.

use rondo_config::HostPort;
use rondo_engine::AllShards;
use rondo_engine::services::replication::{FailoverArgs, Replication};
use rondo_model::error::ReplicationError;

use crate::Replicator;

#[derive(Clone)]
pub struct PendingFailover {
    failover_args: FailoverArgs,
    deadline_ms: Option<u64>,
}

enum Decision {
    HandOver(HostPort),
    GiveUp,
}

impl Replicator {
    pub(crate) fn begin_failover(
        &self,
        cx: &mut AllShards,
        failover_args: FailoverArgs,
    ) -> Result<(), ReplicationError> {
        self.check_failover_args(&failover_args)?;
        log::info!("FAILOVER requested");
        let deadline_ms =
            failover_args.timeout_ms.map(|span_ms| self.now_ms().saturating_add(span_ms));
        self.state().failover = Some(PendingFailover { failover_args, deadline_ms });
        cx.change_settings(|settings| settings.replication_state.is_failing_over = true);
        self.in_stream(cx, |this| {
            let mut stream = this.stream();
            stream.ask_for_acknowledgements();
            stream.is_frozen = true;
        });
        Ok(())
    }

    fn check_failover_args(&self, failover_args: &FailoverArgs) -> Result<(), ReplicationError> {
        let stream = self.stream();
        if stream.connected().next().is_none() {
            return Err(ReplicationError::FailoverWithoutReplicas);
        }
        if failover_args.is_forced
            && (failover_args.timeout_ms.is_none() || failover_args.target.is_none())
        {
            return Err(ReplicationError::FailoverForce);
        }
        let Some(target) = &failover_args.target else { return Ok(()) };
        let replica = stream.connected().find(|replica| replica.address == *target);
        let is_online = replica.ok_or(ReplicationError::FailoverTarget)?.is_online();
        if is_online { Ok(()) } else { Err(ReplicationError::FailoverTargetOffline) }
    }

    pub(crate) fn end_failover(&self, cx: &mut AllShards) {
        if self.state().failover.take().is_some() {
            cx.change_settings(|settings| settings.replication_state.is_failing_over = false);
            self.in_stream(cx, |this| this.stream().is_frozen = false);
        }
    }

    /// The replication thread calls this. The state may change before the task runs, so the task
    /// decides again.
    pub(crate) fn advance_failover(&self) {
        if self.decide().is_none() {
            return;
        }
        self.in_sequence(|this, cx| {
            cx.drain_journal();
            match this.decide() {
                Some(Decision::HandOver(target)) => this.change_master(cx, Some(target), None),
                Some(Decision::GiveUp) => this.abort_failover(cx, "no replica caught up in time"),
                None => {}
            }
        });
    }

    fn decide(&self) -> Option<Decision> {
        let PendingFailover { failover_args, deadline_ms } = self.state().failover.clone()?;
        let stream = self.stream();
        if !(stream.is_master && stream.is_frozen) {
            return None;
        }
        let mut caught_up =
            stream.online().filter(|r| r.acknowledged.offset == stream.history.point.offset);
        match caught_up
            .find(|r| failover_args.target.as_ref().is_none_or(|target| r.address == *target))
        {
            Some(replica) => Some(Decision::HandOver(replica.address.clone())),
            None if deadline_ms.is_none_or(|deadline_ms| self.now_ms() < deadline_ms) => None,
            None => {
                let target = failover_args.target.filter(|_| failover_args.is_forced);
                Some(target.map_or(Decision::GiveUp, Decision::HandOver))
            }
        }
    }
}
