//! A command that has left its shard, and its run on a worker.
//!
//! `executor/offload` sends it off, and `origin/offloads` takes in what it makes.

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, Weak};

use rondo_resp::{Chunk, Drain};
use rondo_shard::keys::{Computed, Handles};
use rondo_shard::monitoring::{LoggedCall, SlotUsage};
use rondo_shard::state::Listed;

use crate::handler::Handler;
use crate::prelude::*;
use crate::{Context, Server, Task};

/// What is left to do. A reply's `Chunk` is its placeholder in the client's output.
pub(crate) enum Work {
    Read(Chunk, DetachedCall),
    /// `KEYS`, which the shards answer in slices.
    Listing(Chunk),
    Write(DetachedCall),
}

/// What an offloaded command tells its origin.
pub(crate) enum Progress {
    /// The next bytes of the reply.
    Bytes(Output),
    /// One shard has sent all its keys, which were this many.
    Listed(usize),
    /// The last bytes.
    Finished(Output),
    /// The reply cannot be finished, so the connection has to close.
    Broken,
    Computed(Box<Computed>),
}

/// What a command's origin shares with those that work on it.
pub(crate) struct Offload {
    server: Weak<Server>,
    pub id: u64,
    pub address: Address,
    pub position: Position,
    command: &'static Command,
    shards: ShardSet,
    pub is_write: bool,
    /// All the work on it so far, without the waits for its reader.
    pub elapsed_ns: Gauge,
    /// As much of the reply as has reached the origin.
    pub reply_bytes: Gauge,
    /// Its slot, if slots are counted.
    slot: Option<usize>,
    /// Its entry for the logs, until it has been accounted for.
    entry: Mutex<Option<LoggedCall>>,
    failure: OnceLock<Error>,
    flow: Mutex<Flow>,
    has_flow_changed: Condvar,
}

#[derive(Default)]
struct Flow {
    made_bytes: usize,
    allowed_bytes: usize,
    is_waiting: bool,
    is_cancelled: bool,
}

impl Offload {
    pub fn new(
        cx: &Context,
        command: &'static Command,
        entry: LoggedCall,
        slot: Option<usize>,
        is_write: bool,
    ) -> Offload {
        Offload {
            server: Arc::downgrade(&cx.server.to_arc()),
            id: cx.server.last_offload_id.add(1),
            address: cx.client().address,
            position: cx.position,
            command,
            shards: cx.held(),
            is_write,
            elapsed_ns: Gauge::default(),
            reply_bytes: Gauge::default(),
            slot,
            entry: Mutex::new(Some(entry)),
            failure: OnceLock::new(),
            flow: Mutex::default(),
            has_flow_changed: Condvar::new(),
        }
    }

    /// The id under which a write watches its sources. Clients' ids count from the other end.
    pub fn watcher(&self) -> ClientId {
        !self.id
    }

    /// Lets the reply grow to this length.
    pub fn allow(&self, allowed_bytes: usize) {
        let mut flow = self.flow();
        flow.allowed_bytes = allowed_bytes;
        if flow.is_waiting && !flow.must_wait() {
            self.has_flow_changed.notify_one();
        }
    }

    /// Nobody wants any more of the reply.
    pub fn cancel(&self) {
        self.flow().is_cancelled = true;
        self.allow(0);
    }

    /// Has each shard list its keys, a slice at a time.
    pub fn start_listing(self: &Arc<Self>, server: &Server) {
        for shard in self.shards.iter() {
            let (offload, id, mut total_count) = (Arc::clone(self), self.id, 0);
            let receiver = move |Listed { keys, count, elapsed_ns, is_last }| {
                offload.elapsed_ns.add(elapsed_ns as usize);
                total_count += count;
                if count > 0 {
                    offload.tell(Progress::Bytes(keys));
                }
                if is_last {
                    offload.tell(Progress::Listed(total_count));
                }
                !offload.flow().is_cancelled
            };
            server.submit(Task::new(ShardSet::of(shard), move |cx| {
                if cx.shards[0].listings.attach(id, Box::new(receiver)) {
                    list_slice(cx);
                }
            }));
        }
    }

    /// Has the shards count a read's time and reply, or forget a write's watches. A write's time is counted
    /// when it runs again.
    pub fn conclude(&self) {
        let entry = self.entry.lock().expect("a panic ends the process").take();
        let Some((entry, server)) = entry.zip(self.server.upgrade()) else { return };
        let (core, command, watcher) = (self.address.core, self.command, self.watcher());
        let tasks = &server.inboxes[core].tasks;
        if self.is_write {
            for shard in self.shards.iter() {
                tasks.push(Task::new(ShardSet::of(shard), move |cx| cx.forget_watcher(watcher)));
            }
        } else {
            let (cpu_ns, bytes_out) = (self.elapsed_ns.get(), self.reply_bytes.get() as usize);
            let usage = SlotUsage { cpu_ns, bytes_in: 0, bytes_out };
            let (slot, failure) = (self.slot, self.failure.get().cloned());
            tasks.push(Task::new(ShardSet::of(core), move |cx| {
                cx.count_offloaded(command, (entry, slot), usage, failure)
            }));
        }
        server.scheduler.wake(core);
    }

    fn tell(&self, progress: Progress) {
        if let Some(server) = self.server.upgrade() {
            server.inboxes[self.address.core].progress.push((self.address, self.id, progress));
            server.scheduler.wake(self.address.core);
        }
    }

    /// Hands over a block of the reply, and waits until the client has read enough. Returns whether
    /// more is wanted.
    fn pass_on(&self, server: &Server, block: Output) -> bool {
        let must_wait = {
            let mut flow = self.flow();
            flow.made_bytes += block.len();
            flow.is_waiting = flow.must_wait();
            flow.is_waiting
        };
        self.tell(Progress::Bytes(block));
        if must_wait {
            let started_ns = server.platform.monotonic_ns();
            server.platform.wait_in_worker(&|| {
                drop(self.has_flow_changed.wait_while(self.flow(), |flow| flow.must_wait()));
            });
            let waited_ns = server.platform.monotonic_ns().saturating_sub(started_ns);
            self.elapsed_ns.subtract(waited_ns as usize);
        }
        !self.flow().is_cancelled
    }

    fn flow(&self) -> MutexGuard<'_, Flow> {
        self.flow.lock().expect("a panic ends the process")
    }
}

/// The work for a client that has gone still counts.
impl Drop for Offload {
    fn drop(&mut self) {
        self.conclude();
    }
}

impl Flow {
    fn must_wait(&self) -> bool {
        self.made_bytes >= self.allowed_bytes && !self.is_cancelled
    }
}

fn list_slice(cx: &mut Context) {
    if cx.list_slice() {
        cx.server.submit(Task::new(cx.held(), list_slice));
    }
}

/// A whole request, with all that its handler reads.
pub(crate) struct DetachedCall {
    pub server: Arc<Server>,
    pub request: Requests,
    pub handles: Handles,
}

impl DetachedCall {
    pub fn start(self, offload: &Arc<Offload>) {
        let (server, offload) = (Arc::clone(&self.server), Arc::clone(offload));
        server.platform.run_in_worker(Box::new(move || self.run(&offload)));
    }

    fn run(mut self, offload: &Arc<Offload>) {
        let (server, command) = (Arc::clone(&self.server), offload.command);
        let Handler::Keys(handler) = server.handlers[command.id].handler else {
            unreachable!("only the handlers of data types spend a budget");
        };
        if offload.flow().is_cancelled {
            return;
        }
        let started_ns = server.platform.monotonic_ns();
        let (drain_server, drain_offload) = (Arc::clone(&server), Arc::clone(offload));
        let drain = Drain::new(move |block| drain_offload.pass_on(&drain_server, block));
        let (mut output, mut outcome) = (Output::drained_by(drain), Ok(()));
        let mut arguments = self.request.all();
        arguments.split_front(command.depth);
        let result = self.handles.run(&server, |keys| {
            output.limit_growth(keys.caller.reply_max_bytes);
            let reply = &mut Reply::new(&mut output, keys.caller.flags.protocol());
            outcome = handler(keys, &mut Args::new(command, arguments), reply);
        });
        server.lazyfree().note_freed();
        offload.elapsed_ns.add(server.platform.monotonic_ns().saturating_sub(started_ns) as usize);

        if offload.is_write {
            return offload.tell(Progress::Computed(Box::new(Computed {
                result,
                watcher: offload.watcher(),
                settings: Arc::clone(&self.handles.settings),
                elapsed_ns: offload.elapsed_ns.get(),
                is_last_attempt: false,
            })));
        }
        let mut rest = output.take_rest();
        if let Err(error) = outcome {
            let error = offload.failure.get_or_init(|| error.spelled(self.request.all().get(1)));
            // An error replaces the reply, which it cannot once some of that has left.
            rest = (offload.flow().made_bytes == 0).then(Output::default);
            if let Some(rest) = &mut rest {
                Reply::new(rest, Protocol::Resp2).error(error.to_string());
            }
        }
        let Some(rest) = rest else { return offload.tell(Progress::Broken) };
        offload.tell(Progress::Finished(rest));
    }
}

impl Drop for DetachedCall {
    fn drop(&mut self) {
        self.handles.release(&self.server);
    }
}
