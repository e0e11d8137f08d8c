//! A replica's election. A master votes once in an epoch, and a winner needs a majority of the
//! masters, so an epoch has at most one winner, which takes it as its config epoch.

use std::collections::BTreeSet;

use super::{Bus, NodeKey};
use crate::Id;
use crate::packet::{Body, Header, Kind, MessageFlags, NodeFlags};

/// Time for the replicas to tell each other their offsets. The `FAIL` message needs no time to
/// spread, since it is sent again ahead of the vote request.
const LEAST_DELAY_MS: u64 = 100;
/// Keeps the replicas of different masters from asking in the same epoch.
const JITTER_MS: u64 = 400;
/// The wait for each replica that has more of the stream.
const RANK_DELAY_MS: u64 = 1000;
const LEAST_BALLOT_MS: u64 = 2000;
/// In node timeouts: how long votes are waited for, and how long a voter stays with its choice.
const BALLOT_TIMEOUTS: u64 = 2;

pub(super) struct Election {
    start_ms: u64,
    rank: u64,
    /// Set when the votes are asked for.
    epoch: Option<u64>,
    voters: BTreeSet<Id>,
}

impl Bus {
    pub(super) fn advance_election(&mut self) {
        let Some(master) = self.me().master.filter(|&master| self.may_start_election(master))
        else {
            return;
        };
        let ballot_ms = self.rules.timeouts_ms(BALLOT_TIMEOUTS).max(LEAST_BALLOT_MS);
        let current = (self.election.take()).filter(|it| self.since(it.start_ms) / 2 <= ballot_ms);
        let mut election = current.unwrap_or_else(|| self.schedule_election(master));
        match election.epoch {
            None => {
                let rank = self.rank(master).max(election.rank);
                election.start_ms += (rank - election.rank) * RANK_DELAY_MS;
                election.rank = rank;
                if self.now_ms >= election.start_ms || self.may_take_over() {
                    election.start_ms = self.now_ms;
                    election.epoch = Some(self.ask_for_votes(master));
                }
            }
            Some(_) if self.since(election.start_ms) > ballot_ms => {}
            Some(epoch) if election.voters.len() >= self.health_counts().quorum() => {
                log::info!("Failover election won for epoch {epoch}");
                self.me_mut().config_epoch = self.me().config_epoch.max(epoch);
                return self.replace_master();
            }
            // Another node has won this epoch, so there is nothing to wait for.
            Some(epoch) if self.table.iter().any(|(_, node)| node.config_epoch == epoch) => return,
            Some(_) => {}
        }
        self.election = Some(election);
    }

    fn may_start_election(&self, master: NodeKey) -> bool {
        let master = &self.table[master];
        let is_needed = master.is_failed() && !self.abstains() && self.has_fresh_data();
        master.slot_count > 0 && (is_needed || self.may_take_over())
    }

    fn abstains(&self) -> bool {
        self.rules.never_fails_over || self.progress.has_stopped
    }

    /// Tells the cluster whether this replica will start elections, so that other replicas do not
    /// wait for one that will not.
    pub(super) fn announce_candidacy(&mut self) {
        let abstains = self.abstains();
        if abstains != self.me().is(NodeFlags::NO_FAILOVER) {
            self.me_mut().flags.set(NodeFlags::NO_FAILOVER, abstains);
            self.owes_broadcast = true;
        }
    }

    /// The master was silent for one timeout before anyone could know that it had failed.
    fn has_fresh_data(&self) -> bool {
        let rules = &self.rules;
        let allowed_ms = (rules.timeouts_ms(rules.validity_factor.saturating_add(1)))
            .saturating_add(rules.replication_ping_ms);
        rules.validity_factor == 0 || self.progress.silence_ms.is_some_and(|ms| ms <= allowed_ms)
    }

    /// How many working replicas should go first. Among equals the lesser id does.
    fn rank(&self, master: NodeKey) -> u64 {
        let (offset, id) = (self.progress.offset, self.me().id);
        let unfit = NodeFlags::MYSELF | NodeFlags::NO_FAILOVER | NodeFlags::FAILED;
        let rivals = self.table.keys_where(|node| {
            node.master == Some(master)
                && !node.is(unfit)
                && (node.offset > offset || node.offset == offset && node.id < id)
        });
        rivals.len() as u64
    }

    fn schedule_election(&mut self, master: NodeKey) -> Election {
        self.inform(|_, node| node.master == Some(master));
        let start_ms = self.now_ms + LEAST_DELAY_MS + self.rng.u64(..JITTER_MS);
        Election { start_ms, rank: 0, epoch: None, voters: BTreeSet::new() }
    }

    fn ask_for_votes(&mut self, master: NodeKey) -> u64 {
        let epoch = self.next_epoch();
        log::info!("Starting a failover election for epoch {epoch}");
        let voters = self.peers(|_, node| node.is_master());
        if self.table[master].is_failed() {
            self.send(&voters, Kind::Fail, Body::Fail(self.table[master].id));
        }
        self.send(&voters, Kind::VoteRequest, Body::Empty);
        epoch
    }

    /// A master that resigns may have been restarting when it was asked. A small cluster has no
    /// majority without it, and the next election is four node timeouts away.
    pub(super) fn ask_again_for_vote(&mut self, master: NodeKey) {
        let lacks_vote = self.election.as_ref().is_some_and(|election| {
            election.epoch == Some(self.current_epoch)
                && !election.voters.contains(&self.table[master].id)
        });
        if lacks_vote && self.me().master == Some(master) {
            self.send(&[master], Kind::VoteRequest, Body::Empty);
        }
    }

    /// A vote names no election, but its sender's epoch is the one that it has voted in.
    pub(super) fn count_vote(&mut self, voter: NodeKey, epoch: u64) {
        let voter = &self.table[voter];
        if let Some(election) = &mut self.election
            && election.epoch == Some(epoch)
            && voter.is_voter()
        {
            election.voters.insert(voter.id);
        }
    }

    pub(super) fn consider_vote(&mut self, candidate: NodeKey, request: &Header) {
        if !self.me().is_voter() {
            return;
        }
        match self.check_candidate(candidate, request) {
            Ok(master) => {
                log::info!(
                    "Failover auth granted to {} for epoch {}",
                    self.table[candidate],
                    self.current_epoch
                );
                self.last_vote_epoch = self.current_epoch;
                self.table[master].voted_ms = self.now_ms;
                self.is_unsaved = true;
                self.send(&[candidate], Kind::Vote, Body::Empty);
            }
            Err(reason) => {
                log::warn!("Failover auth denied to {}: {reason}", self.table[candidate])
            }
        }
    }

    /// Returns the candidate's master.
    fn check_candidate(
        &mut self,
        candidate: NodeKey,
        request: &Header,
    ) -> Result<NodeKey, &'static str> {
        let master = self.table[candidate].master.ok_or("it is not a replica of a known master")?;
        let has_resigned = master == self.myself && self.resignation.is_some();
        let is_failed = self.table[master].is_failed() || has_resigned;
        let voted_ms = self.table[master].voted_ms;
        let is_forced = request.marks.contains(MessageFlags::FORCED);
        if request.current_epoch < self.current_epoch {
            Err("its epoch is past")
        } else if self.last_vote_epoch >= self.current_epoch {
            Err("this node has voted in this epoch")
        } else if !is_failed && !is_forced {
            Err("its master is up")
        } else if !is_forced && self.since(voted_ms) < self.rules.timeouts_ms(BALLOT_TIMEOUTS) {
            Err("this node has just voted for a replica of that master")
        } else if let Some(owner) =
            self.newer_owner(&request.slots, request.config_epoch, candidate)
        {
            // The candidate's master is down, so it cannot tell the candidate of the newer owner.
            self.send_update(candidate, owner);
            Err("one of its slots has a newer owner")
        } else {
            Ok(master)
        }
    }

    pub(super) fn replace_master(&mut self) {
        let Some(master) = self.me().master else { return };
        self.make_master(self.myself);
        for slot in self.table.slots_of(master).iter() {
            self.table.assign(slot, Some(self.myself));
        }
        (self.election, self.failover) = (None, None);
        self.judge_health();
        self.inform_all();
    }
}
