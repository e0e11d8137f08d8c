//! Runs the cluster protocol in a server, and keeps the engine in line with it.
//!
//! The control thread and the cores share the [`Bus`] under a lock that neither holds while it
//! waits or touches keys. The control thread only leaves jobs for the cores, so a node whose
//! cores are busy goes on answering pings and voting.

mod changes;
mod control;
mod hand_over;
mod install;
mod reports;
mod requests;
mod resolver;
mod setup;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rondo_engine::io::Waker;
use rondo_engine::services::cluster::{Cluster, LoadedData};
use rondo_engine::{AllShards, Context, Server};
use rondo_model::{Args, Result};
use rondo_resp::Reply;
use rondo_shard::subscriber_table::Topic;

use self::requests::{Postponed, SaveWaiter};
use self::setup::{BusClock, rules_of};
pub use self::setup::{LoadedState, bus_port};
use crate::Id;
use crate::protocol::{Bus, BusStats};

/// Gives `nodes.conf` new content, wholly or not at all. With `true` it also syncs the file.
pub type SaveFile = Box<dyn FnMut(&[u8], bool) -> io::Result<()> + Send>;

pub struct ClusterRuntime {
    this: Weak<ClusterRuntime>,
    server: Arc<Server>,
    bus: Mutex<Bus>,
    /// Taken before the bus, so that the states are written in their order.
    store: Mutex<SaveFile>,
    save_waiters: Mutex<Vec<SaveWaiter>>,
    /// Why the last write of the file has failed.
    save_failure: Mutex<Option<String>>,
    postponed: Mutex<Vec<Postponed>>,
    /// The master that the cores follow, which may not be the bus's yet.
    followed: Mutex<Option<Id>>,
    /// Ends the control thread's wait.
    waker: Box<dyn Waker>,
    clock: BusClock,
    bus_port: u16,
    is_install_queued: AtomicBool,
    /// The keys that the node has started with are checked against its slots.
    has_accounted: AtomicBool,
    has_stale_keys: AtomicBool,
    /// Messages were dropped, and the subscribers have yet to be disconnected for it.
    has_dropped_messages: AtomicBool,
    /// The size of the messages from other nodes that the cores have yet to take.
    undelivered_bytes: AtomicUsize,
}

impl ClusterRuntime {
    /// Call this before the cores start.
    pub fn attach(
        server: &Arc<Server>,
        LoadedState { bus, clock, bus_port }: LoadedState,
        store: SaveFile,
        waker: Box<dyn Waker>,
    ) -> Arc<ClusterRuntime> {
        let runtime = Arc::new_cyclic(|this| ClusterRuntime {
            this: this.clone(),
            server: Arc::clone(server),
            followed: Mutex::new(bus.my_master().map(|master| master.id)),
            bus: Mutex::new(bus),
            store: Mutex::new(store),
            save_waiters: Mutex::default(),
            save_failure: Mutex::default(),
            postponed: Mutex::default(),
            waker,
            clock,
            bus_port,
            is_install_queued: AtomicBool::new(false),
            has_accounted: AtomicBool::new(false),
            has_stale_keys: AtomicBool::new(false),
            has_dropped_messages: AtomicBool::new(false),
            undelivered_bytes: AtomicUsize::new(0),
        });
        server.set_cluster(Arc::clone(&runtime) as _);
        runtime
    }

    /// Writes `nodes.conf` on the calling thread.
    pub fn save(&self) -> io::Result<()> {
        let mut store = lock(&self.store);
        let text = self.bus().file_text();
        store(text.as_bytes(), true)
    }

    fn shared(&self) -> Arc<ClusterRuntime> {
        self.this.upgrade().expect("the server holds its cluster runtime")
    }

    /// Locks the bus, and brings its time up to date.
    fn bus(&self) -> MutexGuard<'_, Bus> {
        let mut bus = lock(&self.bus);
        bus.now_ms = self.clock.now_ms();
        bus
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

impl Cluster for ClusterRuntime {
    fn answer(&self, cx: &Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
        let answer = reports::find(args.command().last_word());
        answer.ok_or_else(|| args.wrong_subcommand())?(&mut self.informed_bus(), cx, args, reply)
    }

    fn info(&self, cx: &Context) -> String {
        reports::info_text(&self.informed_bus(), cx)
    }

    fn execute(&self, cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
        if cx.is_replayed() {
            self.copy_change(cx, args, reply)
        } else {
            self.request_change(cx, args, reply)
        }
    }

    fn forward(&self, topic: Topic, channel: &[u8], message: &[u8]) {
        let mut bus = self.bus();
        let was_idle = !bus.has_actions();
        bus.publish(channel, message, topic == Topic::ShardChannel);
        if was_idle && bus.has_actions() {
            self.waker.wake();
        }
    }

    fn follow_config(&self, cx: &mut AllShards) {
        self.bus().set_rules(rules_of(cx.config(), self.bus_port));
        self.install(cx);
    }

    /// Ignored for the snapshot that is loaded at startup, which may be older than `nodes.conf`.
    fn copy_open_slots(&self, states: &[u8]) {
        if self.has_accounted.load(Ordering::Acquire) {
            self.bus().copy_open_slots(&String::from_utf8_lossy(states));
            self.waker.wake();
        }
    }

    fn node_id(&self) -> String {
        self.bus().me().id.to_string()
    }

    fn is_voter(&self) -> bool {
        self.bus().me().is_voter()
    }

    fn successors(&self) -> Vec<String> {
        self.bus().successors().map(|replica| replica.id.to_string()).collect()
    }

    fn resign(&self, span_ms: u64) {
        self.bus().resign(span_ms);
        self.waker.wake();
    }

    fn note_loaded(&self, data: LoadedData) {
        self.bus().note_loaded(data);
    }

    fn link_count(&self) -> usize {
        self.bus().links().count()
    }

    fn link_bytes(&self) -> usize {
        self.bus().link_bytes()
    }

    fn reset_stats(&self) {
        self.bus().counts = BusStats::default();
    }
}
