//! Runs a master's stream on the cores, and tells the master how far that has come.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rondo_engine::config::Fsync;
use rondo_engine::effects::Targets;
use rondo_engine::loading::{Damage, Passage, Witness};
use rondo_engine::{Context, Task};
use rondo_sequence::ShardSet;

use super::{Link, Result, Wire};
use crate::error::LinkError;
use crate::protocol::{Excerpt, Follower, request};
use crate::replicator::TICK;

/// Enough to keep the shards at work. Beyond them, the stream waits in the master's buffer.
const ROUNDS_IN_FLIGHT: usize = 8;
const ACKNOWLEDGEMENT_PERIOD: Duration = Duration::from_millis(900);
const HOLD_POLL: Duration = Duration::from_millis(10);
const SYNC_POLL: Duration = Duration::from_millis(2);

impl Link {
    pub(super) fn run_stream(&self, wire: &mut Wire) -> Result<Infallible> {
        let watch = Watch { link: self.clone(), failure: OnceLock::new() };
        let mut session = Session {
            link: self,
            wire,
            watch: Arc::new(watch),
            in_flight: VecDeque::new(),
            acknowledged: Instant::now(),
            synced_offset: None,
            awaited_sync: None,
            ended_pause_ms: 0,
        };
        let Err(error) = session.run();
        // A failure among the last rounds matters more than why the reading ended.
        session.settle()?;
        Err(error)
    }
}

struct Watch {
    link: Link,
    /// The first command that has failed.
    failure: OnceLock<Damage>,
}

struct Watcher(Arc<Watch>);

impl Witness for Watcher {
    fn admits(&self, cx: &Context) -> bool {
        self.0.link.is_in_force(cx) && self.0.failure.get().is_none()
    }

    fn note_failure(&self, failure: Damage) {
        self.0.failure.get_or_init(|| failure);
        // The link's thread learns of it only later, and nobody may promote the replica meanwhile.
        self.0.link.update(|status| status.has_stopped = true);
    }
}

struct Session<'a, 'link> {
    link: &'a Link,
    wire: &'a mut Wire<'link>,
    watch: Arc<Watch>,
    /// Each is disconnected when the stream has passed its round.
    in_flight: VecDeque<Receiver<()>>,
    acknowledged: Instant,
    synced_offset: Option<u64>,
    /// An offset, and how much of the append-only file has to be synced to cover it.
    awaited_sync: Option<(u64, u64)>,
    /// The end of the last pause that is known to be over.
    ended_pause_ms: u64,
}

impl Session<'_, '_> {
    fn run(&mut self) -> Result<Infallible> {
        let server = &self.link.replicator.server;
        let start = self.link.replicator.hub().history.point.clone();
        let naming = self.link.replicator.state().link.naming.clone().unwrap_or_default();
        let mut follower = Follower::new(&start, server.config().databases).with_naming(naming);
        self.link.update(|status| status.read_offset = start.offset);
        self.acknowledge(false)?;
        loop {
            let parsed = follower.feed(&self.wire.input, &server.commands);
            self.link.update(|status| status.read_offset += self.wire.input.len() as u64);
            self.wire.input.clear();
            if let Some((passage, excerpt)) = follower.take() {
                self.wait_while_held()?;
                self.submit(passage, Some(excerpt));
            }
            self.wait_for_fewer(ROUNDS_IN_FLIGHT)?;
            parsed?;
            let is_asked = follower.take_question();
            if is_asked || self.acknowledged.elapsed() >= ACKNOWLEDGEMENT_PERIOD {
                self.acknowledge(is_asked)?;
            } else if self.has_newly_synced()? {
                // Only what has settled is known to have run without a failure.
                self.settle()?;
                self.send_offsets()?;
            }
            self.wire.receive()?;
        }
    }

    /// `CLIENT PAUSE` keeps the data still, and so does a shutdown that waits for this server's own
    /// replicas. The master goes on hearing that the replica is alive.
    fn wait_while_held(&mut self) -> Result<()> {
        while self.is_held() {
            if !self.link.is_wanted() {
                return Err(LinkError::Superseded);
            }
            if self.acknowledged.elapsed() >= ACKNOWLEDGEMENT_PERIOD {
                self.acknowledge(false)?;
            }
            thread::sleep(HOLD_POLL);
            self.wire.reset_timeout();
        }
        Ok(())
    }

    fn is_held(&mut self) -> bool {
        let replicator = &self.link.replicator;
        let end_ms = replicator.server.pause().end_ms();
        // Only the sequence knows the time, and it is asked only while a pause may be on.
        if end_ms != self.ended_pause_ms {
            let is_on = replicator
                .ask(|_, cx, answer| _ = answer.send(cx.settings().pause.is_on(cx.now_ms())));
            if is_on == Some(true) {
                return true;
            }
            self.ended_pause_ms = end_ms;
        }
        replicator.server.standing().is_shutting_down
    }

    /// One round runs the commands and passes their bytes on, or does neither.
    fn submit(&mut self, passage: Passage, excerpt: Option<Excerpt>) {
        let server = &self.link.replicator.server;
        let mut tasks = passage.into_tasks(server, Targets::AOF, Watcher(Arc::clone(&self.watch)));
        let (watch, (sender, passed)) = (Arc::clone(&self.watch), mpsc::channel());
        tasks.push(Task::new(ShardSet::of(0), move |cx| {
            let excerpt = excerpt.filter(|_| watch.link.is_in_force(cx));
            cx.mark_stream(move |_| {
                if let Some(excerpt) = excerpt.filter(|_| watch.failure.get().is_none()) {
                    excerpt.pass_on(&mut watch.link.replicator.hub());
                }
                drop(sender);
            });
        }));
        server.submit_round(tasks);
        self.in_flight.push_back(passed);
    }

    fn wait_for_fewer(&mut self, count: usize) -> Result<()> {
        while self.in_flight.len() >= count
            && let Some(passed) = self.in_flight.pop_front()
        {
            self.link.replicator.receive(&passed);
        }
        self.watch.failure.get().map_or(Ok(()), |failure| Err(failure.clone().into()))
    }

    /// Waits until all that was submitted has run and is in the append-only file. A round's own
    /// marker may come before some of its effects, so an empty round follows.
    fn settle(&mut self) -> Result<()> {
        self.submit(Passage::default(), None);
        self.wait_for_fewer(1)
    }

    fn acknowledge(&mut self, is_asked: bool) -> Result<()> {
        self.settle()?;
        let (server, offset) = (&self.link.replicator.server, self.offset());
        let config = server.config();
        self.has_newly_synced()?;
        if let Ok(storage) = server.storage()
            && config.appendonly
            && (is_asked || config.disk.appendfsync != Fsync::No)
        {
            self.awaited_sync = Some((offset, storage.appended_bytes()));
            self.wire.set_patience(SYNC_POLL)?;
        }
        self.send_offsets()
    }

    fn has_newly_synced(&mut self) -> Result<bool> {
        let Some((offset, appended_bytes)) = self.awaited_sync else { return Ok(false) };
        let server = &self.link.replicator.server;
        let is_logging = server.config().appendonly;
        let is_synced = is_logging && server.storage().is_ok_and(|s| s.is_synced(appended_bytes));
        if is_synced || !is_logging {
            (self.synced_offset, self.awaited_sync) = (is_synced.then_some(offset), None);
            self.wire.set_patience(TICK)?;
        }
        Ok(is_synced)
    }

    fn offset(&self) -> u64 {
        self.link.replicator.hub().history.point.offset
    }

    fn send_offsets(&mut self) -> Result<()> {
        let offset = self.offset();
        // Once the master has changed, the offset may be that of another stream.
        if !self.link.is_wanted() {
            return Err(LinkError::Superseded);
        }
        let mut words = vec!["REPLCONF".to_owned(), "ACK".to_owned(), offset.to_string()];
        words.extend(self.synced_offset.iter().flat_map(|at| ["FACK".to_owned(), at.to_string()]));
        self.acknowledged = Instant::now();
        self.wire.send(&request(&words).contiguous())
    }
}
