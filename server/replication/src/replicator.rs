//! What the threads of replication share, and their ways into the sequence.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rondo_engine::IncomingNames;
use rondo_engine::services::replication::Feed;
use rondo_engine::{AllShards, Server, Task};
use rondo_model::client::{Client, ClientFlags, ClientId};
use rondo_net::TlsContext;
use rondo_shard::write_hold::WriteHold;

use crate::failover::PendingFailover;
use crate::protocol::{Peer, ReplicationStream, ResumePoint, StreamRules};
use crate::shutdown::Shutdown;
use crate::stop_file::StopFile;
use crate::traffic::LinkTraffic;

/// How often a thread that waits looks at the clock and at the server.
pub(crate) const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LinkState {
    #[default]
    Down,
    Connecting,
    Syncing,
    Up,
}

/// The counters that outlast a change of master.
#[derive(Default)]
pub(crate) struct LinkTotals {
    pub attempt_count: u64,
    /// The length of the outages that have ended.
    pub down_ms: u64,
}

/// The link to the master, for other threads.
#[derive(Default)]
pub(crate) struct LinkStatus {
    /// The number of the current link. Older links may not change this status.
    pub number: u64,
    pub stage: LinkState,
    pub socket: Option<TcpStream>,
    pub heard_ms: u64,
    pub down_since_ms: Option<u64>,
    pub up_since_ms: Option<u64>,
    /// The attempts to connect to this master.
    pub attempt_count: u64,
    /// The end of the bytes that are read, some of which may not have run.
    pub read_offset: u64,
    pub snapshot_bytes: u64,
    /// Why it will not be tried again, or not soon.
    pub stop_reason: Option<String>,
    /// This link or an earlier one has stopped, and no snapshot has loaded since.
    pub has_stopped: bool,
    /// What the master calls the commands, once a snapshot has come from it.
    pub incoming_names: Option<IncomingNames>,
}

impl LinkStatus {
    /// How long the link has been lost, or 0 if it is up or never was.
    pub fn outage_ms(&self, now_ms: u64) -> u64 {
        let since_ms = self.down_since_ms.filter(|_| self.up_since_ms.is_none());
        since_ms.map_or(0, |since_ms| now_ms.saturating_sub(since_ms))
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub link: LinkStatus,
    pub link_totals: LinkTotals,
    pub failover: Option<PendingFailover>,
    pub shutdown: Option<Shutdown>,
    /// A link, which may since have been superseded, is loading a snapshot.
    pub is_loading: bool,
    /// Where the stream stands, while the last snapshot is saved.
    pub final_point: Option<ResumePoint>,
}

/// Keeps a server's links. Neither of its locks is taken while the other is held.
pub struct Replicator {
    this: Weak<Replicator>,
    pub(crate) server: Arc<Server>,
    pub(crate) tls: TlsContext,
    pub(crate) traffic: LinkTraffic,
    pub(crate) cron_thread: OnceLock<Thread>,
    stream: Mutex<ReplicationStream<ClientConnection>>,
    state: Mutex<State>,
    started: Instant,
    /// Since when writes wait for a slow replica. It is taken under the stream's lock.
    throttled_since: Mutex<Option<(Instant, WriteHold)>>,
    /// The replication thread will flush the stream soon. It changes under the stream's lock.
    pub(crate) is_flush_due: AtomicBool,
}

impl Replicator {
    /// Call this before the cores start. `seed` makes the replication ids.
    pub fn attach(server: &Arc<Server>, tls: TlsContext, seed: u64) -> Arc<Replicator> {
        let config = server.config();
        let has_stopped = config.replication.master.is_some() && StopFile::of(&config).exists;
        let link = LinkStatus { has_stopped, ..LinkStatus::default() };
        let replicator = Arc::new_cyclic(|this| Replicator {
            this: this.clone(),
            server: Arc::clone(server),
            tls,
            traffic: LinkTraffic::default(),
            cron_thread: OnceLock::new(),
            stream: Mutex::new(ReplicationStream::new(StreamRules::of(&config), seed)),
            state: Mutex::new(State { link, ..State::default() }),
            started: Instant::now(),
            throttled_since: Mutex::default(),
            is_flush_due: AtomicBool::new(false),
        });
        server.set_replication(Arc::clone(&replicator) as _);
        replicator
    }

    pub(crate) fn shared(&self) -> Arc<Replicator> {
        self.this.upgrade().expect("the server holds its replicator")
    }

    pub(crate) fn stream(&self) -> MutexGuard<'_, ReplicationStream<ClientConnection>> {
        self.stream.lock().expect("a panic ends the process")
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    /// On a clock that never jumps.
    pub(crate) fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Lets `append` add to the stream, and sees that replicas that lag get its last bytes soon.
    pub(crate) fn extend_stream(
        &self,
        append: impl FnOnce(&mut ReplicationStream<ClientConnection>),
    ) {
        let mut stream = self.stream();
        append(&mut stream);
        self.throttle(&mut stream);
        if stream.wants_flush() && !self.is_flush_due.swap(true, Ordering::Relaxed) {
            self.wake_cron();
        }
    }

    /// Holds or releases the writes as the stream asks, and returns how much longer they wait.
    pub(crate) fn throttle(
        &self,
        stream: &mut ReplicationStream<ClientConnection>,
    ) -> Option<Duration> {
        let pause_ms = stream.throttle(self.now_ms());
        let mut throttled_since = self.throttled_since.lock().expect("a panic ends the process");
        match (throttled_since.as_ref().map(|(since, _)| *since), pause_ms) {
            (None, Some(_)) => {
                *throttled_since = Some((Instant::now(), self.server.delay_writes()));
                self.wake_cron();
            }
            (Some(since), None) => {
                *throttled_since = None;
                stream.counts.throttled += since.elapsed();
                self.server.note_latency("repl-throttle", since.elapsed());
            }
            _ => {}
        }
        pause_ms.map(Duration::from_millis)
    }

    /// Wakes the replication thread, so that it need not wait for its next tick.
    pub(crate) fn wake_cron(&self) {
        self.cron_thread.get().inspect(|thread| thread.unpark());
    }

    /// Runs `step` when the stream has reached the context's position.
    pub(crate) fn in_stream(&self, cx: &mut AllShards, step: impl FnOnce(&Self) + Send + 'static) {
        let this = self.shared();
        cx.mark_stream(move |_| {
            step(&this);
            this.wake_cron();
        });
    }

    /// Runs `step` with all shards in a round of its own, and waits for what it sends. Gives
    /// `None` if it drops the sender.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Self, &mut AllShards, Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (this, (sender, answer)) = (self.shared(), mpsc::channel());
        let task = Task::with_all_shards(&self.server, move |cx| step(&this, cx, sender));
        self.server.submit_round(vec![task]);
        self.receive(&answer)
    }

    /// Like [`Replicator::ask`], and waits until the stream has passed the step.
    pub(crate) fn in_sequence(&self, step: impl FnOnce(&Self, &mut AllShards) + Send + 'static) {
        self.ask(|this, cx, answer| {
            step(this, cx);
            cx.mark_stream(move |_| _ = answer.send(()));
        });
    }

    pub(crate) fn receive<T>(&self, answer: &Receiver<T>) -> Option<T> {
        loop {
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if !self.server.is_stopping() => {}
                outcome => return outcome.ok(),
            }
        }
    }
}

/// A replica's connection, which one of the cores holds.
pub(crate) struct ClientConnection {
    server: Arc<Server>,
    client: Arc<Client>,
    /// What it had been sent before it became a replica.
    earlier_bytes: u64,
}

impl ClientConnection {
    pub fn core(&self) -> usize {
        self.client.address.core
    }

    pub fn new(server: &Arc<Server>, client: &Arc<Client>) -> ClientConnection {
        let earlier_bytes = client.activity.sent_bytes.get();
        ClientConnection { server: Arc::clone(server), client: Arc::clone(client), earlier_bytes }
    }
}

impl Peer for ClientConnection {
    fn id(&self) -> ClientId {
        self.client.id()
    }

    fn feed(&self, feed: Feed) {
        self.server.feed(self.client.address, feed);
    }

    fn sent_bytes(&self) -> u64 {
        self.client.activity.sent_bytes.get() - self.earlier_bytes
    }

    fn received_bytes(&self) -> u64 {
        self.client.activity.received_bytes.get()
    }

    fn is_closed(&self) -> bool {
        self.client.flags().contains(ClientFlags::CLOSING)
    }
}
