//! A server's replication stream and its replicas: who gets which bytes, and who is dropped.

use std::time::Duration;

use rondo_config::{Config, OutputLimit, ReplicationConfig};
use rondo_engine::services::replication::{Acknowledgement, Feed, Memory, PsyncArgs};
use rondo_model::client::ClientId;
use rondo_model::command::OutgoingNames;
use rondo_resp::{Chunk, Output};

use super::throttle::Throttle;
use super::{Backlog, History, Peer, Replica, ReplicaState, ResumePoint, output_of, request};

const BACKLOG_MIN_BYTES: usize = 16 * 1024;
const KEEPALIVE_PERIOD_MS: u64 = 1000;

pub struct StreamRules {
    pub config: ReplicationConfig,
    pub backlog_bytes: usize,
    limit: OutputLimit,
    pub spelling: OutgoingNames,
}

impl StreamRules {
    pub fn of(config: &Config) -> StreamRules {
        let backlog_bytes = config.replication.backlog_bytes.max(BACKLOG_MIN_BYTES);
        let mut limit = config.client_output_buffer_limit.replica;
        // A hard limit below the backlog's size would drop a replica for the bytes that it is sent
        // when it resumes.
        if limit.hard_bytes > 0 {
            limit.hard_bytes = limit.hard_bytes.max(backlog_bytes);
        }
        let spelling = OutgoingNames::of(&config.renamed_commands);
        StreamRules { config: config.replication.clone(), backlog_bytes, limit, spelling }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SyncStats {
    pub full_syncs: u64,
    pub resumptions: u64,
    pub refused_resumptions: u64,
    pub limit_disconnections: u64,
    pub throttled: Duration,
}

/// A snapshot for the replicas that were waiting.
pub struct Transfer {
    pub point: ResumePoint,
    /// The mark that ends a diskless snapshot. Without one, the snapshot's size is sent first.
    pub mark: Option<String>,
}

pub struct ReplicationStream<P> {
    pub history: History,
    pub rules: StreamRules,
    pub replicas: Vec<Replica<P>>,
    pub counts: SyncStats,
    /// Whether the stream is this server's own. A replica adds nothing to its master's.
    pub is_master: bool,
    /// While this is set no pings are added, because a failover or a last snapshot needs the offset
    /// to stand still.
    pub is_frozen: bool,
    /// Where the last write ends. Redis acknowledges no more than precedes the request for it, so
    /// a wait for a later offset would last until its next regular acknowledgement.
    pub written_offset: u64,
    /// The `written_offset` at the last `REPLCONF GETACK`.
    asked_offset: Option<u64>,
    throttle: Throttle,
    pinged_ms: u64,
    kept_alive_ms: u64,
    /// When it last had a replica or a master.
    needed_ms: u64,
}

impl<P: Peer> ReplicationStream<P> {
    pub fn new(rules: StreamRules, seed: u64) -> Self {
        ReplicationStream {
            history: History::new(seed),
            is_master: rules.config.master.is_none(),
            rules,
            replicas: Vec::new(),
            counts: SyncStats::default(),
            is_frozen: false,
            written_offset: 0,
            asked_offset: None,
            throttle: Throttle::default(),
            pinged_ms: 0,
            kept_alive_ms: 0,
            needed_ms: 0,
        }
    }

    /// Adds whole records to the stream.
    pub fn append(&mut self, records: &Output) {
        self.send(records);
        self.written_offset = self.history.point.offset;
    }

    /// Adds a request of the master's own, which is no write.
    fn send_command(&mut self, words: &[&str]) {
        debug_assert!(self.is_master, "a replica adds nothing to the stream of its master");
        let mut record = request(words);
        self.rules.spelling.apply(&mut record);
        self.send(&record);
        self.flush();
    }

    fn send(&mut self, records: &Output) {
        if self.history.backlog.is_some() {
            self.history.append(records);
            let takers = self.replicas.iter_mut().filter(|replica| replica.takes_stream());
            takers.for_each(|replica| replica.held_bytes += records.len());
            self.distribute();
        }
    }

    /// Whether a replica lags, and waits for a [`ReplicationStream::flush`] to be fed the stream's
    /// last bytes.
    pub fn wants_flush(&self) -> bool {
        self.replicas.iter().any(Replica::awaits_seal)
    }

    /// Feeds all of the stream to all replicas that are online, by reference to those that lag.
    pub fn flush(&mut self) {
        if self.wants_flush() {
            self.history.backlog.iter_mut().for_each(Backlog::seal);
        }
        self.distribute();
    }

    /// Feeds the replicas, and frees the blocks that nobody needs any more.
    fn distribute(&mut self) {
        self.enforce_hard_limit();
        let Some(backlog) = &mut self.history.backlog else { return };
        self.replicas.iter_mut().for_each(|replica| replica.catch_up(backlog));
        let lags = self.replicas.iter().map(Replica::lag_bytes);
        backlog.trim(lags.fold(self.rules.backlog_bytes, usize::max));
    }

    /// For how many more milliseconds new writes have to wait, so that slow replicas keep up.
    pub fn throttle(&mut self, now_ms: u64) -> Option<u64> {
        let (limit, is_on) =
            (self.rules.limit, self.is_master && self.rules.config.throttles_writes);
        let replicas = self.replicas.iter_mut().filter(|_| is_on);
        let allowances = replicas.filter_map(|replica| replica.allowance(limit, now_ms));
        let least = allowances.reduce(|least, other| if other < least { other } else { least });
        self.throttle.charge(self.history.point.offset, least, now_ms)
    }

    pub fn memory(&self) -> Memory {
        let stream_bytes = self.history.backlog.as_ref().map_or(0, Backlog::heap_bytes);
        let lags_beyond = self.replicas.iter().any(|r| r.lag_bytes() > self.rules.backlog_bytes);
        let snapshot_bytes = self.replicas.iter().map(Replica::unsent_snapshot_bytes).max();
        Memory {
            stream_bytes,
            backlog_bytes: if lags_beyond { self.rules.backlog_bytes } else { stream_bytes },
            snapshot_bytes: snapshot_bytes.unwrap_or(0),
        }
    }

    /// Makes this server a master, under a new id. Its replicas are disconnected, so that they
    /// learn that id.
    pub fn promote(&mut self, now_ms: u64) {
        if self.history.known_point().is_some() {
            let id = self.history.random_id();
            self.history.rename(id);
        }
        self.history.open();
        (self.is_master, self.needed_ms) = (true, now_ms);
        (self.written_offset, self.asked_offset) = (self.history.point.offset, None);
        self.drop_all("this server has become a master");
    }

    /// The data is that of a clean shutdown's snapshot at `point`.
    pub fn resume(&mut self, point: ResumePoint, now_ms: u64) {
        self.history.restart_at(point);
        // The old stream may have gone on after the snapshot, so a master starts another.
        if self.is_master {
            self.promote(now_ms);
        }
    }

    /// The master goes on from this server's point, perhaps under another id.
    pub fn continue_as(&mut self, id: Option<String>) {
        if let Some(id) = id.filter(|id| *id != self.history.point.id) {
            self.history.rename(id);
            self.drop_all("the replication id has changed");
        }
    }

    /// The data no longer matches any stream.
    pub fn forget(&mut self) {
        self.history.forget();
        self.drop_all("this server's data is no longer what they follow");
    }

    /// Answers `PSYNC`, or without `resumption` `SYNC`.
    pub fn attach(&mut self, mut replica: Replica<P>, resumption: Option<&PsyncArgs>) {
        if self.is_master {
            self.history.open();
        }
        replica.acknowledges = resumption.is_some();
        let address = &replica.address;
        let resumption = resumption.filter(|_| !replica.replconf.wants_snapshot_only);
        let missed = |resumption| self.history.missed_bytes(resumption, self.rules.backlog_bytes);
        if let Some(missed_bytes) = resumption.and_then(missed) {
            log::info!("Partial resynchronization request from {address} accepted");
            self.counts.resumptions += 1;
            replica.send(output_of(match replica.replconf.takes_new_id {
                true => format!("+CONTINUE {}\r\n", self.history.point.id),
                false => "+CONTINUE\r\n".to_owned(),
            }));
            (replica.phase, replica.held_bytes) = (ReplicaState::Online, missed_bytes);
        } else {
            log::info!("Full resync requested by replica {address}");
            self.counts.full_syncs += 1;
            self.counts.refused_resumptions += u64::from(resumption.is_some_and(|r| r.id != "?"));
        }
        self.replicas.push(replica);
        self.flush();
    }

    pub fn acknowledge(&mut self, id: ClientId, news: Acknowledgement, now_ms: u64) {
        let Some(replica) = self.replicas.iter_mut().find(|r| r.peer.id() == id) else { return };
        let Acknowledgement { offset, synced_offset } = &mut replica.acknowledged;
        (*offset, *synced_offset) =
            (news.offset.max(*offset), news.synced_offset.max(*synced_offset));
        (replica.acknowledged_ms, replica.has_acknowledged) = (now_ms, true);
        if replica.phase == ReplicaState::Loading {
            replica.phase = ReplicaState::Online;
            self.flush();
        }
    }

    pub fn ask_for_acknowledgements(&mut self) {
        if self.may_send_commands() && self.asked_offset != Some(self.written_offset) {
            self.send_command(&["REPLCONF", "GETACK", "*"]);
            self.asked_offset = Some(self.written_offset);
        }
    }

    /// Valkey adds `FORCE`. Without it the replica runs a manual failover, which loses nothing
    /// however late the request arrives.
    pub fn ask_to_take_over(&mut self, node_id: &str) {
        if self.may_send_commands() {
            self.send_command(&["CLUSTER", "FAILOVER", "REPLICAID", node_id]);
        }
    }

    pub fn connected(&self) -> impl Iterator<Item = &Replica<P>> {
        self.replicas.iter().filter(|replica| !replica.peer.is_closed())
    }

    pub fn online(&self) -> impl Iterator<Item = &Replica<P>> {
        self.connected().filter(|replica| replica.is_online())
    }

    pub fn count_at(&self, offset: u64, needs_sync: bool) -> usize {
        let reached = |news: Acknowledgement| match needs_sync {
            true => news.synced_offset,
            false => Some(news.offset),
        };
        self.online().filter(|replica| reached(replica.acknowledged) >= Some(offset)).count()
    }

    /// The replicas that send acknowledgements, and have not yet acknowledged all writes.
    pub fn lagging(&self) -> impl Iterator<Item = &Replica<P>> {
        let end = if self.is_master { self.written_offset } else { self.history.point.offset };
        self.connected().filter(move |replica| {
            let tells = replica.acknowledges && !replica.replconf.wants_snapshot_only;
            let has_caught_up = replica.is_online() && replica.acknowledged.offset >= end;
            tells && !has_caught_up
        })
    }

    /// A master's replicas that have acknowledged all its writes.
    pub fn caught_up(&self) -> impl Iterator<Item = &Replica<P>> {
        self.online().filter(|replica| {
            replica.acknowledges && replica.acknowledged.offset >= self.written_offset
        })
    }

    pub fn count_good(&self, now_ms: u64) -> usize {
        self.online().filter(|replica| replica.lag_s(now_ms) <= self.rules.config.max_lag_s).count()
    }

    /// Drops the replicas that are gone, silent or too far behind, and keeps the others awake.
    pub fn tick(&mut self, now_ms: u64) {
        let StreamRules { limit, ref config, .. } = self.rules;
        let (timeout_ms, ping_period_ms) = (config.timeout_s * 1000, config.ping_period_s * 1000);
        self.drop_if("its connection is closed", |replica| replica.peer.is_closed());
        self.drop_if("it has reached repl-timeout", |r| r.silence_ms(now_ms) > timeout_ms);
        self.drop_at_limit(|replica| replica.outstays_soft_limit(limit, now_ms));
        self.flush();
        if !self.replicas.is_empty() || !self.is_master {
            self.needed_ms = now_ms;
        }
        if !self.may_send_commands() {
            self.pinged_ms = now_ms;
        } else if now_ms >= self.pinged_ms + ping_period_ms {
            self.pinged_ms = now_ms;
            self.send_command(&["PING"]);
        }
        if now_ms >= self.kept_alive_ms + KEEPALIVE_PERIOD_MS {
            self.kept_alive_ms = now_ms;
            let waits = |r: &&mut Replica<P>| {
                matches!(r.phase, ReplicaState::Waiting | ReplicaState::Preparing)
            };
            self.replicas.iter_mut().filter(waits).for_each(|r| r.send(output_of("\n")));
        }
    }

    /// Whether a master has kept its backlog for nobody for `repl-backlog-ttl`.
    pub fn has_stale_backlog(&self, now_ms: u64) -> bool {
        self.is_master
            && self.replicas.is_empty()
            && self.history.backlog_len().is_some()
            && (1..=now_ms.saturating_sub(self.needed_ms) / 1000)
                .contains(&self.rules.config.backlog_ttl_s)
    }

    /// Whether replicas wait for a snapshot, and have waited long enough for others to share it.
    pub fn wants_transfer(&self, now_ms: u64) -> bool {
        let Some(waited_s) = self.waiting().map(|replica| replica.lag_s(now_ms)).max() else {
            return false;
        };
        let config = &self.rules.config;
        !self.may_go_diskless()
            || waited_s >= config.diskless_delay_s
            || (1..=self.waiting().count()).contains(&config.diskless_max_replicas)
    }

    /// Whether all who wait for a snapshot read Valkey's form.
    pub fn may_use_valkey_flavor(&self) -> bool {
        self.waiting().all(|replica| replica.replconf.takes_valkey_flavor)
    }

    pub fn may_use_newest_streams(&self) -> bool {
        self.waiting().all(|replica| replica.replconf.takes_newest_streams)
    }

    /// A snapshot begins at this point of the stream, for all who wait. No other is under way.
    pub fn begin_transfer(&mut self) -> Transfer {
        let mark = self.may_go_diskless().then(|| self.history.random_id());
        let point = self.history.point.clone();
        for replica in
            self.replicas.iter_mut().filter(|replica| replica.phase == ReplicaState::Waiting)
        {
            replica.phase = ReplicaState::Preparing;
            if replica.acknowledges {
                replica.send(output_of(format!("+FULLRESYNC {} {}\r\n", point.id, point.offset)));
            }
        }
        Transfer { point, mark }
    }

    /// Sends the next bytes of the snapshot, with its framing.
    pub fn transfer(&mut self, bytes: &[u8]) {
        let mut piece = Output::default();
        piece.push_chunk(&Chunk::new(bytes.to_vec()));
        let takers = self.replicas.iter_mut().filter(|replica| replica.is_in_transfer());
        takers.for_each(|replica| replica.send_snapshot(piece.clone()));
        self.enforce_hard_limit();
    }

    /// What the slowest replica of the transfer has yet to take, if any is left.
    pub fn transfer_lag_bytes(&self) -> Option<u64> {
        self.connected().filter(|r| r.is_in_transfer()).map(Replica::unsent_bytes).max()
    }

    pub fn end_transfer(&mut self, transfer: &Transfer) {
        transfer.mark.iter().for_each(|mark| self.transfer(mark.as_bytes()));
        self.replicas.retain_mut(|replica| {
            if !replica.is_in_transfer() {
                return true;
            }
            if replica.replconf.wants_snapshot_only {
                replica.peer.feed(Feed::End);
                return false;
            }
            replica.phase =
                if transfer.mark.is_some() { ReplicaState::Loading } else { ReplicaState::Online };
            true
        });
        self.flush();
    }

    pub fn fail_transfer(&mut self) {
        self.drop_if("its snapshot has failed", |replica| replica.is_in_transfer());
    }

    fn waiting(&self) -> impl Iterator<Item = &Replica<P>> {
        self.connected().filter(|replica| replica.phase == ReplicaState::Waiting)
    }

    fn may_go_diskless(&self) -> bool {
        self.rules.config.is_diskless && self.waiting().all(|r| r.replconf.takes_marked)
    }

    fn may_send_commands(&self) -> bool {
        self.is_master && !self.is_frozen && !self.replicas.is_empty()
    }

    fn enforce_hard_limit(&mut self) {
        let limit = self.rules.limit;
        self.drop_at_limit(|replica| replica.is_over_hard_limit(limit));
    }

    fn drop_at_limit(&mut self, is_over: impl FnMut(&mut Replica<P>) -> bool) {
        let count = self.drop_if("it has reached client-output-buffer-limit", is_over);
        self.counts.limit_disconnections += count as u64;
    }

    fn drop_all(&mut self, reason: &str) {
        self.drop_if(reason, |_| true);
    }

    fn drop_if(&mut self, reason: &str, is_due: impl FnMut(&mut Replica<P>) -> bool) -> usize {
        let close = |replica: &Replica<P>| {
            log::warn!("Connection with replica {} lost: {reason}", replica.address);
            replica.peer.feed(Feed::Close);
        };
        self.replicas.extract_if(.., is_due).inspect(close).count()
    }
}
